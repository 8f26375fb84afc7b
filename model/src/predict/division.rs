//! Which of the fitting clusters the scheduler chooses, and how many replicas it gives each.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::state::NextBinding;
use crate::binding::{BindingSpec, Doubt, Target};
use crate::cluster::Cluster;
use crate::names;
use crate::object::Object;
use crate::placement::{Placement, StaticWeight, Strategy};

/// A cluster that passes the scheduler's filters.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub cluster: &'a Cluster,
    /// 0 in the group itself, and then the place of its overflow group.
    pub tier: usize,
    pub is_certain: bool,
}

/// `None` if the candidates are too few for a spread constraint.
pub fn assign(
    binding: &NextBinding,
    placement: &Placement,
    candidates: &[Candidate<'_>],
) -> Option<Vec<Target>> {
    let spec = &binding.spec;
    let strategy = placement.strategy();
    let is_steady = binding.applied.as_ref() == Some(placement)
        && !spec.clusters.is_empty()
        && spec.graceful_eviction_tasks.is_empty()
        && !(spec.is_workload() && placement.divides_replicas());
    let chosen = match strategy {
        Strategy::StaticWeight(_) => candidates.to_vec(),
        _ => spread(spec, placement, candidates, is_steady)?,
    };
    let each = |replicas: i32| {
        chosen
            .iter()
            .map(|candidate| target(candidate, replicas, Doubt::None))
            .collect()
    };
    let mut targets: Vec<_> = match strategy {
        _ if !spec.is_workload() => return Some(each(0)),
        _ if spec.replicas == 0 => Vec::new(),
        _ if chosen.iter().any(|candidate| candidate.tier > 0) => by_capacity(spec, &chosen, false),
        Strategy::Duplicated => each(spec.replicas),
        Strategy::StaticWeight(weights) => by_static_weight(spec, weights, &chosen),
        dynamic => by_dynamic_weight(spec, &chosen, dynamic == Strategy::Aggregated),
    };
    targets.retain(|target| target.replicas > 0);
    Some(targets)
}

fn target(candidate: &Candidate<'_>, replicas: i32, doubt: Doubt) -> Target {
    let doubt = if candidate.is_certain {
        doubt
    } else {
        Doubt::Presence
    };
    Target {
        name: candidate.cluster.name().to_owned(),
        replicas,
        doubt,
    }
}

/// Applies the spread constraints. Clusters that have the object come first; among equals, capacity decides.
///
/// With `is_steady`, the same constraints have already placed the same copies.
fn spread<'a>(
    spec: &BindingSpec,
    placement: &Placement,
    candidates: &[Candidate<'a>],
    is_steady: bool,
) -> Option<Vec<Candidate<'a>>> {
    let mut chosen = candidates.to_vec();
    let is_there =
        |candidate: &Candidate<'_>| spec.scheduled_in(candidate.cluster.name()).is_some();
    for constraint in &placement.spread_constraints {
        let field = constraint.spread_by_field.as_str();
        let groups: BTreeSet<_> = candidates
            .iter()
            .flat_map(|candidate| candidate.cluster.field(field))
            .collect();
        if groups.len() < constraint.min_groups {
            return None;
        }
        let most = constraint.max_groups;
        if groups.len() <= most {
            continue;
        }
        let present = chosen
            .iter()
            .filter(|candidate| is_there(candidate))
            .count();
        let is_by_cluster_alone =
            ["", "cluster"].contains(&field) && placement.spread_constraints.len() == 1;
        if is_by_cluster_alone
            && (spec.replicas == 0 || present == most && !placement.divides_replicas())
        {
            chosen.sort_by_key(|candidate| !is_there(candidate));
            chosen.truncate(most);
        } else if is_by_cluster_alone && !placement.divides_replicas() {
            chosen.retain(|candidate| present < most || is_there(candidate));
            chosen.iter_mut().for_each(|candidate| {
                candidate.is_certain &= present < most && is_there(candidate)
            });
        } else if is_steady && present == spec.clusters.len() {
            // The scheduler favours the clusters that have the object, so it chooses them again.
            chosen.retain(is_there);
        } else {
            chosen
                .iter_mut()
                .for_each(|candidate| candidate.is_certain = false);
        }
    }
    Some(chosen)
}

fn by_static_weight(
    spec: &BindingSpec,
    rules: &[StaticWeight],
    chosen: &[Candidate<'_>],
) -> Vec<Target> {
    let weight_of = |candidate: &Candidate<'_>| {
        let matching = rules
            .iter()
            .filter(|rule| rule.target_cluster.matches(candidate.cluster));
        matching.map(|rule| rule.weight).max().unwrap_or_default()
    };
    let mut weights: Vec<_> = chosen.iter().map(weight_of).collect();
    if weights.iter().all(|weight| *weight <= 0) {
        weights.fill(1);
    }
    let holders: Vec<_> = chosen
        .iter()
        .map(|candidate| holder(spec, candidate))
        .collect();
    by_weight(spec, &weights, &holders)
}

/// Replicas that are assigned stay. A surplus is taken in proportion, and a shortfall goes where there is room.
fn by_dynamic_weight(
    spec: &BindingSpec,
    chosen: &[Candidate<'_>],
    is_aggregated: bool,
) -> Vec<Target> {
    let mut holders: Vec<_> = chosen
        .iter()
        .map(|candidate| holder(spec, candidate))
        .collect();
    let wanted = i64::from(spec.replicas);
    let held: i64 = holders
        .iter()
        .map(|holder| i64::from(holder.replicas))
        .sum();
    if held < wanted || chosen.iter().any(|candidate| !candidate.is_certain) {
        return by_capacity(spec, chosen, true);
    }
    let keeps_unfit = |candidate: &Candidate<'_>| {
        candidate
            .cluster
            .spec
            .scheduler
            .scales_down_unfit_clusters()
    };
    if held > wanted && chosen.iter().any(keeps_unfit) {
        holders.clone_from(&spec.clusters);
        holders.sort_by(|a, b| a.name.cmp(&b.name));
    }
    let mut weights: Vec<_> = holders
        .iter()
        .map(|holder| i64::from(holder.replicas))
        .collect();
    if is_aggregated {
        // The largest shares are kept until they suffice. Of equal ones, the binding's first comes first.
        let place = |index: usize| {
            spec.clusters
                .iter()
                .position(|target| target.name == holders[index].name)
        };
        let mut order: Vec<_> = (0..holders.len()).collect();
        order.sort_by_key(|index| (Reverse(weights[*index]), place(*index)));
        let mut kept = 0;
        for index in order {
            if kept >= wanted {
                weights[index] = 0;
            }
            kept += weights[index];
        }
    }
    by_weight(spec, &weights, &holders)
}

/// A candidate with the replicas that it has now.
fn holder(spec: &BindingSpec, candidate: &Candidate<'_>) -> Target {
    target(candidate, assigned(spec, candidate), Doubt::None)
}

fn assigned(spec: &BindingSpec, candidate: &Candidate<'_>) -> i32 {
    spec.scheduled_in(candidate.cluster.name())
        .map_or(0, |target| target.replicas)
}

/// Every candidate may get replicas. If none has room, the binding stays as it is, so no departure is certain either.
fn by_capacity(spec: &BindingSpec, chosen: &[Candidate<'_>], keeps_assigned: bool) -> Vec<Target> {
    let mut targets: Vec<_> = chosen
        .iter()
        .map(|candidate| {
            let has = assigned(spec, candidate);
            let is_alone = chosen.iter().filter(|other| other.tier == 0).count() == 1;
            let stays = has > 0 && (keeps_assigned || candidate.tier == 0 && is_alone);
            let others: i32 = chosen
                .iter()
                .map(|other| assigned(spec, other))
                .fold(0, i32::saturating_add)
                - has;
            let most = if keeps_assigned {
                spec.replicas.saturating_sub(others).max(has)
            } else {
                spec.replicas
            };
            target(
                candidate,
                most.max(1),
                if stays {
                    Doubt::Replicas
                } else {
                    Doubt::Presence
                },
            )
        })
        .collect();
    let leaving = spec.clusters.iter().filter(|old| {
        chosen
            .iter()
            .all(|candidate| candidate.cluster.name() != old.name)
    });
    targets.extend(leaving.map(|old| Target {
        replicas: old.replicas.max(1),
        doubt: Doubt::Presence,
        ..old.clone()
    }));
    targets
}

/// Ties go by name, up or down by the template's UID. A new template has none yet, so both ways are tried.
fn by_weight(spec: &BindingSpec, weights: &[i64], holders: &[Target]) -> Vec<Target> {
    let [up, down] =
        [false, true].map(|favours_last| webster(spec.replicas, weights, favours_last));
    let uid = &spec.resource.uid;
    let shares = holders
        .iter()
        .zip(up)
        .zip(down)
        .map(|((holder, up), down)| {
            let (replicas, doubt) = match (uid.is_empty(), up.min(down)) {
                (false, _) if names::fnv(uid) & 1 == 1 => (down, Doubt::None),
                (false, _) => (up, Doubt::None),
                _ if up == down => (up, Doubt::None),
                (_, 0) => (up.max(down), Doubt::Presence),
                _ => (up.max(down), Doubt::Replicas),
            };
            Target {
                name: holder.name.clone(),
                replicas,
                doubt: doubt.max(holder.doubt),
            }
        });
    shares.collect()
}

/// Webster's method: each seat goes to the highest `weight / (2 * seats + 1)`, and in a tie to the fewer seats.
pub fn webster(seats: i32, weights: &[i64], favours_last: bool) -> Vec<i32> {
    let weights: Vec<_> = weights
        .iter()
        .map(|weight| i128::from(*weight.max(&0)))
        .collect();
    let total = weights.iter().sum::<i128>().max(1);
    // No party ends below this, so a huge count takes no longer than a small one.
    let assured = (i128::from(seats) - weights.len() as i128).max(0);
    let mut shares: Vec<_> = weights
        .iter()
        .map(|weight| (weight * assured / total - 1).max(0))
        .collect();
    for _ in shares.iter().sum::<i128>()..seats.into() {
        let best = (0..weights.len()).max_by(|&a, &b| {
            let by_quotient =
                (weights[a] * (2 * shares[b] + 1)).cmp(&(weights[b] * (2 * shares[a] + 1)));
            let by_name = if favours_last { a.cmp(&b) } else { b.cmp(&a) };
            by_quotient.then(shares[b].cmp(&shares[a])).then(by_name)
        });
        best.into_iter().for_each(|index| shares[index] += 1);
    }
    shares
        .into_iter()
        .map(|share| share.try_into().unwrap_or(seats))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kinds::CLUSTERS;
    use crate::release::SchedulerRelease;

    #[test]
    fn karmada_1_16_leaves_an_unfit_cluster_its_part_of_a_surplus() {
        let shares = |scheduler: SchedulerRelease, replicas: i32| {
            let mut fit = Cluster::parse(CLUSTERS.stub("", "b")).unwrap();
            fit.spec.scheduler = scheduler;
            let spec = serde_json::from_value(serde_json::json!({
                "replicas": replicas,
                "clusters": [{"name": "b", "replicas": 8}, {"name": "a", "replicas": 4}],
            }));
            let chosen = [Candidate {
                cluster: &fit,
                tier: 0,
                is_certain: true,
            }];
            let targets = by_dynamic_weight(&spec.unwrap(), &chosen, false);
            Vec::from_iter(
                targets
                    .iter()
                    .map(|it| format!("{}={}", it.name, it.replicas)),
            )
        };
        assert_eq!(shares(SchedulerRelease::V1_16, 3), ["a=1", "b=2"]);
        assert_eq!(shares(SchedulerRelease::V1_16, 8), ["b=8"]);
        assert_eq!(shares(SchedulerRelease::V1_17, 3), ["b=3"]);
    }

    #[test]
    fn seats_follow_the_weights_and_ties_the_names() {
        assert_eq!(webster(9, &[1, 2], false), [3, 6]);
        assert_eq!(webster(9, &[1, 3], false), [2, 7]);
        assert_eq!(webster(2, &[1, 1000, 0], false), [0, 2, 0]);
        assert_eq!(webster(4, &[1, 1, 1], false), [2, 1, 1]);
        assert_eq!(webster(4, &[1, 1, 1], true), [1, 1, 2]);
        assert_eq!(
            webster(2_000_000_000, &[1, 3], false),
            [500_000_000, 1_500_000_000]
        );
    }
}
