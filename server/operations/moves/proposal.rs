//! From what a request asks to a reviewed job.

use std::collections::BTreeSet;
use std::sync::Arc;

use karmada_gateway_proto::v1::{Fate, MovePlan, ObjectResult, ObjectState, SkippedObject};
use model::CONTROL_PLANE;
use model::cluster::Cluster;
use model::finding::Code;
use model::key::Key;
use model::kinds::{DAEMON_SETS, PODS, binding_type, policy_types};
use model::moves::Leg;
use model::moves::companions::Companions;
use model::moves::hazards::{Assessment, Options, assess};
use model::moves::overrides::Inheritance;
use model::moves::planner::{DAEMON_SET, Planner, Routing, UNMANAGED, Wish, is_harmless};
use model::moves::policy::origin_of;
use model::moves::typed as typed_placement;
use model::names::is_built_in;
use model::predict::Change;
use model::snapshot::Snapshot;
use serde_json::Value;

use super::itinerary::{Cordon, Itinerary};
use super::job::{Purpose, Relocation};
use super::{leg, survey, targets};
use crate::base::cpu;
use crate::base::error::{Expected, Reason, Result};
use crate::engine::{Engine, Plan, Proposal, require_own_secrets};
use crate::fleet::{Right, typed};

pub struct Asked {
    pub wish: Wish,
    pub selected: BTreeSet<Key>,
    pub options: Options,
    /// With what the request alone says.
    pub itinerary: Itinerary,
}

/// The bindings of the selected objects' namespaces must have been listed.
pub async fn propose<P: Purpose>(
    engine: &Engine,
    mut plan: Plan,
    asked: Asked,
) -> Result<Proposal<Relocation<P>, MovePlan>> {
    let Asked {
        wish,
        selected,
        options,
        mut itinerary,
    } = asked;
    // Another job's pins and holds would pass for obstacles.
    let cordoned = itinerary.cordon.iter().map(Cordon::lock);
    plan.require_free(&selected.iter().map(Key::lock).chain(cordoned).collect())
        .await?;
    survey::read_neighbourhood(&mut plan, &selected).await?;
    let mut changed = None;
    if let Some(cordon) = &itinerary.cordon {
        changed = cordon
            .write(&plan.writer, cordon.is_set)
            .await?
            .map(typed::<Cluster>)
            .transpose()?;
    }
    let (unmanaged, mut skipped) = unmanaged(&mut plan, &wish, &selected, &itinerary).await?;

    let companions = Arc::new(
        compute(&mut plan, move |snapshot| {
            Companions::of(snapshot, &unmanaged)
        })
        .await?,
    );
    let inputs = Arc::new((companions.clone(), wish, selected, changed));
    let route = move |snapshot: &mut Snapshot| {
        let (companions, wish, selected, changed) = &*inputs;
        Planner::new(snapshot, companions, wish, changed.clone()).route(selected)
    };
    // The first routing tells which of the members' objects matter, and those may rule a route out.
    let draft = compute(&mut plan, route.clone()).await?;
    read_members(&mut plan, &draft).await?;
    let (routing, assessment) = compute(&mut plan, move |snapshot| {
        let mut routing = route(snapshot);
        let assessment = assess(snapshot, &companions, &mut routing, &options);
        (routing, assessment)
    })
    .await?;

    let fleet = &engine.backend.fleet;
    itinerary.new_namespaces = targets::missing_namespaces(fleet, &mut plan, &routing).await?;
    let shortages = targets::shortages(fleet, &plan, &assessment).await?;
    require_rights(engine, &plan, &routing.legs, &assessment.inheritances).await?;
    let Assessment {
        moves,
        findings,
        kept,
        namesakes,
        inheritances,
        ..
    } = assessment;
    let Routing {
        legs,
        skipped: unmoved,
        findings: of_routes,
        bindings,
        ..
    } = routing;
    let refusing = unmoved
        .iter()
        .filter(|skip| P::IS_ALL_OR_NOTHING && (legs.is_empty() || !is_harmless(&skip.reason)));
    plan.findings.extend(refusing.map(|skip| {
        let message = format!(
            "{} cannot move: {}",
            skip.object.clone().unwrap_or_default(),
            skip.message
        );
        Code::CannotMove.finding(&skip.cluster, skip.object.clone(), message)
    }));
    plan.findings
        .extend([of_routes, findings, shortages].concat());
    if legs.is_empty() && unmoved.is_empty() && itinerary.cordon.is_none() {
        plan.findings.push(Code::NothingAffected.finding(
            CONTROL_PLANE,
            None,
            "everything is placed so already".to_owned(),
        ));
    }
    skipped.splice(..0, unmoved);

    let carried: BTreeSet<_> = legs.iter().flat_map(|leg| &leg.carried).collect();
    let preserves = |key| {
        plan.reader
            .snapshot
            .binding(key)
            .is_some_and(|binding| binding.spec.preserve_resources_on_deletion)
    };
    itinerary.carried = carried
        .into_iter()
        .map(|key| (key.clone(), preserves(key)))
        .collect();
    itinerary.kept.extend(kept);
    itinerary.namesakes.extend(namesakes);
    (itinerary.legs, itinerary.inheritances) = (legs, inheritances);
    let released = record(
        &mut plan,
        &itinerary,
        bindings
            .into_iter()
            .map(|(key, binding)| (key, Value::clone(&binding))),
    );

    let mut review = plan.review().await?;
    for entry in review
        .impact
        .iter_mut()
        .filter(|entry| entry.fate() == Fate::Deleted)
    {
        if entry
            .object
            .as_ref()
            .is_some_and(|object| released.iter().any(|key| key.names(object)))
        {
            entry.set_fate(Fate::Released);
        }
    }
    let pending = itinerary
        .legs
        .iter()
        .map(|it| leg::result(it, ObjectState::Pending, ""));
    let unmoved = skipped.iter().map(|skip| ObjectResult {
        object: skip.object.clone(),
        cluster: skip.cluster.clone(),
        state: ObjectState::Skipped.into(),
        message: skip.message.clone(),
    });
    let mut clusters = itinerary.clusters();
    clusters.extend(
        moves
            .iter()
            .flat_map(|planned| &planned.clusters)
            .filter(|copy| copy.before != copy.after)
            .map(|copy| copy.cluster.clone()),
    );
    Ok(Proposal {
        objects: pending.chain(unmoved).collect(),
        clusters: clusters.into_iter().collect(),
        answer: MovePlan {
            moves,
            skipped,
            ..review.answer()
        },
        operation: Relocation::new(itinerary),
        review,
    })
}

async fn compute<T: Send + 'static>(
    plan: &mut Plan,
    work: impl FnOnce(&mut Snapshot) -> T + Send + 'static,
) -> Result<T> {
    let mut snapshot = std::mem::take(&mut plan.reader.snapshot);
    let (outcome, snapshot) = cpu::run(move || (work(&mut snapshot), snapshot)).await?;
    plan.reader.snapshot = snapshot;
    Ok(outcome)
}

/// The unmanaged workloads beside the selected objects, and in a drain all that it cannot move for that reason.
async fn unmanaged(
    plan: &mut Plan,
    wish: &Wish,
    selected: &BTreeSet<Key>,
    itinerary: &Itinerary,
) -> Result<(Vec<(String, Value)>, Vec<SkippedObject>)> {
    let snapshot = &plan.reader.snapshot;
    let placed = || {
        selected
            .iter()
            .filter_map(|key| snapshot.chains.get(key))
            .flat_map(|chain| chain.clusters())
            .collect()
    };
    let nearby = || {
        selected
            .iter()
            .map(|key| key.namespace.clone())
            .filter(|namespace| !namespace.is_empty())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    };
    let (clusters, namespaces) = match wish {
        Wish::Drain { cluster, .. } => ([cluster.clone()].into(), itinerary.namespaces.clone()),
        Wish::Shift { from, .. } if !from.is_empty() => (from.clone(), nearby()),
        _ => (placed(), nearby()),
    };
    let (found, gaps) = survey::unmanaged(plan, &clusters, &namespaces).await;
    let has_custom = selected.iter().any(|key| !is_built_in(key.kind.group()));
    let (others, unseen) = survey::accessories(plan, &clusters, &namespaces, has_custom).await;

    let mut skipped = Vec::new();
    if let Wish::Drain { cluster, .. } = wish
        && let Some(member) = plan
            .reader
            .target(cluster, false)
            .filter(|_| gaps.is_empty())
    {
        let pods = survey::pods(&member.api, &namespaces)
            .await
            .none_if(Reason::Forbidden)?
            .unwrap_or_default();
        let all = found
            .iter()
            .map(|(_, key, workload)| (key.clone(), workload))
            .chain(pods.iter().map(|pod| (Key::of(&PODS, pod), pod)));
        skipped.extend(
            all.filter(|(_, object)| survey::is_bare_and_unmanaged(object))
                .map(|(key, _)| match key.is(&DAEMON_SETS) {
                    true => key.skipped(
                        cluster,
                        DAEMON_SET,
                        "it serves the cluster's own nodes".to_owned(),
                    ),
                    false => key.skipped(
                        cluster,
                        UNMANAGED,
                        "Karmada does not manage it; migrate it first".to_owned(),
                    ),
                }),
        );
    }
    plan.findings
        .extend(if gaps.is_empty() { unseen } else { gaps });
    Ok((
        found
            .into_iter()
            .map(|(cluster, _, workload)| (cluster, workload))
            .chain(others)
            .collect(),
        skipped,
    ))
}

/// A move that could not watch a workload's members must not start.
async fn read_members(plan: &mut Plan, routing: &Routing) -> Result<()> {
    let instances = routing.instances(&plan.reader.snapshot);
    let known = plan.reader.known_members();
    if instances.iter().any(|(_, cluster)| {
        !known.contains(cluster) && plan.reader.snapshot.clusters.contains_key(cluster)
    }) {
        return Err(crate::fleet::out_of_reach(
            plan.writer.caller(),
            "every member that this would move to",
        ));
    }
    let outcomes = plan.reader.read_live(instances.clone(), false).await;
    let snapshot = &plan.reader.snapshot;
    let workloads: BTreeSet<_> = routing
        .legs
        .iter()
        .filter(|leg| leg.runs_pods)
        .map(|leg| &leg.head)
        .collect();
    let is_unseen = |(key, cluster): &&(Key, String)| {
        workloads.contains(key)
            && snapshot.live.seen(key, cluster).is_unknown()
            && snapshot.is_up(cluster)
    };
    let Some((key, cluster)) = instances.iter().find(is_unseen) else {
        return Ok(());
    };
    let failure = outcomes
        .failures()
        .iter()
        .find(|error| error.cluster.as_ref() == Some(cluster));
    Err(failure.cloned().unwrap_or_else(|| {
        Reason::Forbidden
            .because(format!(
                "you may not get {key}, so its move could not be watched"
            ))
            .in_cluster(cluster)
    }))
}

pub async fn require_rights(
    engine: &Engine,
    plan: &Plan,
    legs: &[Leg],
    inheritances: &[Inheritance],
) -> Result<()> {
    let snapshot = &plan.reader.snapshot;
    let (mut rights, mut stopped) = (BTreeSet::new(), BTreeSet::new());
    let mut need = |verbs: &[&'static str], kind, namespace: &str| {
        rights.extend(verbs.iter().map(|verb| Right::new(verb, kind, namespace)))
    };
    let mut statuses = BTreeSet::new();
    for leg in legs {
        let namespace = &leg.head.namespace;
        need(&["get", "patch"], binding_type(namespace), namespace);
        need(&["get", "patch"], &leg.policy.kind, &leg.policy.namespace);
        let is_copy = snapshot
            .policies
            .get(&leg.policy)
            .is_none_or(|policy| origin_of(policy).is_some());
        if is_copy {
            need(&["create", "delete"], &leg.policy.kind, namespace);
            leg.objects()
                .for_each(|key| need(&["patch"], &key.kind, namespace));
        }
        if leg.starter.is_some() {
            need(
                &["get", "create", "delete"],
                policy_types(true)[1],
                namespace,
            );
        }
        if !typed_placement(&leg.before).cluster_affinities.is_empty() {
            statuses.insert(
                Right::new("patch", binding_type(namespace), namespace)
                    .on_subresource(&leg.head.binding().name, "status"),
            );
        }
        stopped.extend(
            leg.leaving
                .iter()
                .chain(&leg.arriving)
                .filter(|_| leg.stops_first)
                .map(|cluster| (cluster, namespace)),
        );
    }
    for inheritance in inheritances {
        need(
            &["get", "create", "patch", "delete"],
            &inheritance.policy.kind,
            &inheritance.policy.namespace,
        );
    }
    plan.writer
        .require(&Vec::from_iter(rights.into_iter().chain(statuses)))
        .await?;
    for (cluster, namespace) in stopped {
        engine
            .backend
            .fleet
            .member(plan.writer.caller(), cluster)
            .require(&[Right::new("list", &PODS, namespace)])
            .await?;
    }
    for template in inheritances
        .iter()
        .filter_map(|inheritance| snapshot.template(&inheritance.object))
    {
        require_own_secrets(&plan.reader, template).await?;
    }
    Ok(())
}

/// Shows the guards where the job ends: each binding with its new placement, and its old copies no longer preserved.
/// Returns the objects whose old copies stay.
fn record(
    plan: &mut Plan,
    itinerary: &Itinerary,
    bindings: impl Iterator<Item = (Key, Value)>,
) -> BTreeSet<Key> {
    let mut released = BTreeSet::new();
    let carried = itinerary.carried.iter().map(|(key, _)| (key.clone(), None));
    for (key, binding) in bindings
        .map(|(key, binding)| (key, Some(binding)))
        .chain(carried)
    {
        let Some(chain) = plan.reader.snapshot.chains.get_mut(&key) else {
            continue;
        };
        let keeps = chain
            .works
            .keys()
            .any(|cluster| itinerary.keeps(&key, cluster));
        chain
            .works
            .values_mut()
            .for_each(|work| work.spec.preserve_resources_on_deletion = keeps);
        released.extend(keeps.then(|| key.clone()));
        if let Some(mut binding) = binding {
            binding["spec"]["preserveResourcesOnDeletion"] = keeps.into();
            plan.writer.record(Change::write(key.binding(), binding));
            plan.intent.removes.insert(key);
        }
    }
    plan.intent.removes.extend(released.iter().cloned());
    released
}
