//! Which of the gateway's other writes would get past a pause.

use karmada_gateway_proto::v1::{Fate, Finding, MemberImpact, ObjectRef};
use serde_json::Value;

use super::cover::may_place;
use super::layout::tolerating_refusal;
use super::ledger::{LEDGER, Ledger};
use super::reach::Reach;
use super::record::{Covered, Record, Terms};
use super::scheduling;
use crate::error::Result;
use crate::finding::FindingCode;
use crate::fleet::{Api, CONTROL_PLANE};
use crate::karmada::holdings::claimant;
use crate::karmada::key::{Key, key_of};
use crate::karmada::markers::SKIP_AUTO_PROPAGATION;
use crate::karmada::policies::{
    affinities, affinity_matches, claim_order, divides_replicas, may_select, selects,
};
use crate::karmada::{CLUSTER_PROPAGATION_POLICIES, PROPAGATION_POLICIES, binding, lookup, work};
use crate::object::Object;
use crate::store::Store;

/// The pauses that stand.
pub struct Pauses(Vec<Record>);

pub struct Breach {
    object: Option<ObjectRef>,
    cluster: String,
    message: String,
}

impl Breach {
    fn new(record: &Record, object: Option<ObjectRef>, cluster: &str, harm: &str) -> Self {
        Self {
            object,
            cluster: cluster.to_owned(),
            message: format!("{harm}, in spite of {record}"),
        }
    }

    pub fn finding(self, code: impl FindingCode) -> Finding {
        code.finding(&self.cluster, self.object, self.message)
    }
}

impl Pauses {
    pub async fn standing(store: &Store) -> Result<Self> {
        store.standing_pauses().await.map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// For a job that makes new policies for these clusters.
    pub fn against_new_policies(&self, clusters: &[String]) -> Vec<Breach> {
        let freezes = self.0.iter().filter(|it| it.is_freeze());
        let frozen = freezes.flat_map(|record| {
            record
                .terms
                .reach
                .among(clusters)
                .into_iter()
                .map(move |cluster| (record, cluster))
        });
        frozen
            .map(|(record, cluster)| {
                Breach::new(
                    record,
                    None,
                    &cluster,
                    &format!("the new policies would write to {cluster}"),
                )
            })
            .collect()
    }

    pub fn against_deletion(&self, deleted: &Value, impact: &[MemberImpact]) -> Vec<Breach> {
        let target = deleted.reference();
        let of = |record: &Record| {
            let Terms {
                reach, coverage, ..
            } = &record.terms;
            let breach = |cluster: &str, harm: String| {
                Some(Breach::new(record, Some(target.clone()), cluster, &harm))
            };
            if Ledger::of(deleted).pauses.contains_key(&record.id) {
                return breach(
                    CONTROL_PLANE,
                    format!("{target} carries the suspension, which would go with it"),
                );
            }
            let needed = || coverage.objects.iter().chain(&coverage.shared);
            for it in impact.iter().filter(|it| reach.has(&it.cluster)) {
                let object = it.object.as_ref()?;
                if record.is_freeze()
                    || needed().any(|held| held.key.names(object))
                    || (*object == target && is_claimed_under(record, deleted))
                {
                    let fate = if it.fate() == Fate::Released {
                        "written once more and released"
                    } else {
                        "deleted"
                    };
                    return breach(
                        &it.cluster,
                        format!("{object} would be {fate} in {}", it.cluster),
                    );
                }
            }
            // The impact may be unknown to the caller.
            let goes = |held: &&Covered| {
                held.key.names(&target)
                    || (deleted.group_kind() == ("", "Namespace")
                        && held.key.namespace == target.name)
            };
            let (held, cluster) = needed()
                .filter(goes)
                .find_map(|held| Some((held, reach.among(&held.clusters).pop()?)))?;
            breach(
                &cluster,
                format!("{} would be removed from {cluster}", held.key),
            )
        };
        self.0.iter().filter_map(of).collect()
    }

    /// A dependency that one pause left free is held by the pause of its last user.
    fn is_held_by_another(&self, record: &Record, template: &Value) -> bool {
        let is_it = |it: &&Covered| it.key.names(&template.reference());
        let Some(shared) = record.terms.coverage.shared.iter().find(is_it) else {
            return false;
        };
        let holders = Vec::from_iter(
            self.0
                .iter()
                .filter(|other| other.terms.coverage.objects.iter().any(|it| is_it(&it))),
        );
        record
            .terms
            .reach
            .among(&shared.clusters)
            .iter()
            .all(|cluster| holders.iter().any(|it| it.terms.reach.has(cluster)))
    }

    /// `before` is absent for a new object, and for one that the caller may not read.
    pub async fn against_edit(
        &self,
        plane: &Api,
        before: Option<&Value>,
        after: &Value,
    ) -> Result<Vec<Breach>> {
        let is_template = !after.group_kind().0.ends_with(".karmada.io");
        let bound = match is_template && before.is_some() && self.0.iter().any(Record::is_freeze) {
            true => tolerating_refusal(lookup::binding(plane, &after.reference())).await?,
            false => None,
        };
        let heir = match before.and_then(claimant) {
            Some(owner)
                if is_template && !self.is_empty() && claimant(after).as_ref() != Some(&owner) =>
            {
                next_claimant(plane, after).await?.filter(|it| *it != owner)
            }
            _ => None,
        };
        let of = |record: &Record| {
            let (cluster, harm) = match after.group_kind() {
                ("policy.karmada.io", "PropagationPolicy" | "ClusterPropagationPolicy") => {
                    of_policy(record, before, after).or_else(|| of_takeover(record, before, after))
                }
                ("work.karmada.io", "Work") => of_work(record, after),
                ("work.karmada.io", _) => of_binding(record, before?, after),
                ("cluster.karmada.io", "Cluster") => of_cluster(record, before?, after),
                ("", "Namespace")
                | ("policy.karmada.io", "FederatedResourceQuota")
                | ("networking.karmada.io", "MultiClusterService")
                    if record.is_freeze() && after.label(SKIP_AUTO_PROPAGATION) != "true" =>
                {
                    on_plane(format!(
                        "Karmada sends {} to the members with no binding, so nothing holds it",
                        after.reference()
                    ))
                }
                _ if self.is_held_by_another(record, after) => None,
                _ => of_template(record, before, after)
                    .or_else(|| of_new_claim(record, before?, heir.as_ref()?))
                    .or_else(|| of_unfrozen(record, bound.as_ref()?)),
            }?;
            Some(Breach::new(
                record,
                Some(after.reference()),
                &cluster,
                &harm,
            ))
        };
        Ok(self.0.iter().filter_map(of).collect())
    }
}

/// A cluster, and what would happen there.
type Harm = Option<(String, String)>;

fn on_plane(harm: String) -> Harm {
    Some((CONTROL_PLANE.to_owned(), harm))
}

fn is_claimed_under(record: &Record, claimed: &Value) -> bool {
    claimant(claimed).is_some_and(|policy| record.terms.coverage.policies.contains(&policy))
}

fn loses_suspension(before: &Value, after: &Value) -> bool {
    after.annotation(LEDGER) != before.annotation(LEDGER)
        || !Reach::suspended_by(before)
            .less(&Reach::suspended_by(after))
            .is_empty()
}

fn of_policy(record: &Record, before: Option<&Value>, after: &Value) -> Harm {
    let name = after.reference();
    let Some(before) = before.filter(|it| Ledger::of(it).pauses.contains_key(&record.id)) else {
        let exposed = record.terms.reach.less(&Reach::suspended_by(after));
        let is_new = before.is_none_or(|before| before["spec"] != after["spec"]);
        let harm = format!("{name} is not held, and may write to {exposed}");
        return on_plane(harm)
            .filter(|_| record.is_freeze() && is_new && may_place(after, &exposed));
    };
    if loses_suspension(before, after) {
        return on_plane(format!(
            "{name} would lose its suspension, or the annotation {LEDGER} that records it"
        ));
    }
    let fields = [
        "placement",
        "resourceSelectors",
        "propagateDeps",
        "schedulerName",
    ];
    let field = fields
        .into_iter()
        .find(|field| before["spec"][field] != after["spec"][field])?;
    on_plane(format!(
        "a new {field} of {name} may remove objects from a paused cluster, while a new cluster gets none"
    ))
}

/// A policy that claims a held object gives it that policy's suspension instead.
fn of_takeover(record: &Record, before: Option<&Value>, after: &Value) -> Harm {
    let Terms {
        reach, coverage, ..
    } = &record.terms;
    let (exposed, name) = (reach.less(&Reach::suspended_by(after)), key_of(after));
    let can_claim = |policy: &Value, held: &Covered| {
        may_select(policy, &held.key.reference())
            && held
                .policy
                .as_ref()
                .is_none_or(|own| *own != name && policy["spec"]["preemption"] == "Always")
    };
    let is_unchanged = before.is_some_and(|before| {
        ["resourceSelectors", "preemption", "priority"]
            .iter()
            .all(|field| before["spec"][field] == after["spec"][field])
    });
    let claimed = coverage
        .objects
        .iter()
        .filter(|it| !is_unchanged && can_claim(after, it));
    let (held, cluster) = claimed
        .into_iter()
        .find_map(|it| Some((it, exposed.among(&it.clusters).pop()?)))?;
    let harm = format!(
        "{name} may claim {}, and send its changes to {cluster}",
        held.key
    );
    Some((cluster, harm))
}

/// The policy that a template falls to once its markers have changed, as a replace changes them.
async fn next_claimant(plane: &Api, template: &Value) -> Result<Option<Key>> {
    if let Some(named) = claimant(template) {
        return Ok(Some(named));
    }
    let mut scopes = vec![(&CLUSTER_PROPAGATION_POLICIES, "")];
    if !template.namespace().is_empty() {
        scopes.insert(0, (&PROPAGATION_POLICIES, template.namespace()));
    }
    for (kind, namespace) in scopes {
        let policies = tolerating_refusal(plane.list(kind, namespace, "")).await?;
        if let Some(first) = claim_order(&policies, template).first() {
            return Ok(Some(key_of(first)));
        }
    }
    Ok(None)
}

fn of_new_claim(record: &Record, before: &Value, heir: &Key) -> Harm {
    let (coverage, object) = (&record.terms.coverage, before.reference());
    let is_held =
        is_claimed_under(record, before) || coverage.objects.iter().any(|it| it.key.names(&object));
    on_plane(format!(
        "{object} would lose Karmada's markers and fall to {heir}; patch or apply it instead"
    ))
    .filter(|_| is_held && !coverage.policies.contains(heir))
}

fn of_binding(record: &Record, before: &Value, after: &Value) -> Harm {
    let template = binding::template(before);
    if !record
        .terms
        .coverage
        .objects
        .iter()
        .any(|it| it.key.names(&template))
        && !is_claimed_under(record, before)
    {
        return None;
    }
    let stays = binding::clusters(after);
    let mut held = binding::clusters(before)
        .into_iter()
        .filter(|it| record.terms.reach.has(it))
        .peekable();
    let first = held.peek()?.to_string();
    if loses_suspension(before, after) {
        Some((first, format!("{template} would lose its suspension")))
    } else if before.flag(scheduling::FLAG) && !after.flag(scheduling::FLAG) {
        Some((
            first.clone(),
            format!("the scheduler may take {template} out of {first}"),
        ))
    } else {
        let left = held.find(|it| !stays.contains(it))?;
        Some((
            left.to_owned(),
            format!("{template} would be removed from {left}"),
        ))
    }
}

fn of_work(record: &Record, after: &Value) -> Harm {
    let (object, cluster) = (work::manifest(after).reference(), work::cluster(after));
    let is_held = record.is_freeze()
        || record
            .terms
            .coverage
            .objects
            .iter()
            .any(|it| it.key.names(&object));
    (is_held && record.terms.reach.has(cluster) && !work::is_suspended(after)).then(|| {
        (
            cluster.to_owned(),
            format!("{object} would be written to {cluster}"),
        )
    })
}

fn of_cluster(record: &Record, before: &Value, after: &Value) -> Harm {
    let (
        Terms {
            reach, coverage, ..
        },
        name,
    ) = (&record.terms, after.name());
    let admits = |rules: &Value, cluster| {
        affinities(&rules["spec"]["placement"])
            .iter()
            .any(|it| affinity_matches(it, cluster))
    };
    let is_dropped = |held: &&Covered| {
        let rules = held
            .policy
            .as_ref()
            .and_then(|policy| coverage.rules_of(policy));
        held.clusters.iter().any(|it| it == name)
            && rules.is_some_and(|rules| admits(rules, before) && !admits(rules, after))
    };
    let held = coverage
        .objects
        .iter()
        .find(is_dropped)
        .filter(|_| reach.has(name))?;
    Some((
        name.to_owned(),
        format!("the placement of {} would no longer admit {name}", held.key),
    ))
}

fn of_template(record: &Record, before: Option<&Value>, after: &Value) -> Harm {
    let (
        Terms {
            reach, coverage, ..
        },
        object,
    ) = (&record.terms, after.reference());
    if let Some(shared) = coverage.shared.iter().find(|it| it.key.names(&object)) {
        let cluster = reach.among(&shared.clusters).pop()?;
        return Some((
            cluster.clone(),
            format!(
                "{object} is shared with an unpaused workload, so this edit would reach {cluster}"
            ),
        ));
    }
    let (before, held) = (
        before?,
        coverage.objects.iter().find(|it| it.key.names(&object)),
    );
    let cluster = match held {
        Some(held) => reach.among(&held.clusters).pop()?,
        None => is_claimed_under(record, before).then(|| CONTROL_PLANE.to_owned())?,
    };
    let policy = held.map_or_else(|| claimant(before), |held| held.policy.clone())?;
    let rules = coverage.rules_of(&policy)?;
    let replicas = &after["spec"]["replicas"];
    if *replicas != before["spec"]["replicas"]
        && (*replicas == 0 || divides_replicas(&rules["spec"]["placement"]))
    {
        Some((
            cluster,
            format!(
                "scaling {object} has it placed anew, which may remove it from a paused cluster"
            ),
        ))
    } else if is_claimed_under(record, before) && selects(rules, before) && !selects(rules, after) {
        Some((
            cluster,
            format!("{object} would leave {policy}, which holds it"),
        ))
    } else {
        None
    }
}

/// A template whose policy came after the freeze.
fn of_unfrozen(record: &Record, bound: &Value) -> Harm {
    let exposed = record.terms.reach.less(&Reach::suspended_by(bound));
    let cluster = binding::clusters(bound)
        .into_iter()
        .find(|it| record.is_freeze() && exposed.has(it))?;
    Some((
        cluster.to_owned(),
        format!(
            "{} is not held, so this edit would reach {cluster}",
            binding::template(bound)
        ),
    ))
}
