//! Checks the members that a move goes to: their namespaces, room, quotas and storage classes.

use std::collections::{BTreeMap, BTreeSet};

use karmada_gateway_proto::v1::Finding;
use model::finding::Code;
use model::key::Key;
use model::kinds::{NAMESPACES, QUOTAS, STORAGE_CLASSES};
use model::markers::{SKIP_AUTO_PROPAGATION, is_marker};
use model::moves::hazards::Assessment;
use model::moves::planner::Routing;
use model::object::Object;
use model::snapshot::Seen;
use model::text::some_of;
use serde_json::Value;

use crate::base::concurrent::map_at_once;
use crate::base::error::{Expected, Reason, Result};
use crate::engine::Plan;
use crate::fleet::{Fleet, Right};

const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";

/// The Namespaces that the job has to make, each with its member. The snapshot then counts them as there.
pub async fn missing_namespaces(
    fleet: &Fleet,
    plan: &mut Plan,
    routing: &Routing,
) -> Result<Vec<(String, Value)>> {
    let snapshot = &plan.reader.snapshot;
    let mut sources = BTreeMap::new();
    for leg in routing
        .legs
        .iter()
        .rev()
        .filter(|leg| leg.head.kind.namespaced)
    {
        let placed = snapshot
            .chains
            .get(&leg.head)
            .into_iter()
            .flat_map(|chain| chain.works.keys());
        let is_up = |name: &&String| snapshot.is_up(name);
        let source = leg.leaving.iter().chain(placed).find(is_up);
        for target in routing.gained(snapshot, leg) {
            sources
                .entry((Key::new(&NAMESPACES, "", &leg.head.namespace), target))
                .or_insert(source.cloned());
        }
    }
    plan.reader
        .read_live(sources.keys().cloned().collect(), false)
        .await;
    sources.retain(|(key, target), _| plan.reader.snapshot.live.seen(key, target) == Seen::Absent);

    let caller = plan.writer.caller().clone();
    for target in sources
        .keys()
        .map(|(_, target)| target)
        .collect::<BTreeSet<_>>()
    {
        fleet
            .member(&caller, target)
            .require(&[Right::new("create", &NAMESPACES, "")])
            .await?;
    }
    let mut missing = Vec::new();
    for ((key, target), source) in sources {
        let origin = source.as_ref().map_or_else(
            || fleet.control_plane(&caller),
            |source| fleet.member(&caller, source),
        );
        let mut namespace = key.stub();
        namespace["metadata"]["labels"] = origin.read(&key).await?["metadata"]["labels"].take();
        namespace.keep_keys("/metadata/labels", |label| {
            !is_marker(label)
                && label != SKIP_AUTO_PROPAGATION
                && label != "kubernetes.io/metadata.name"
        });
        let message = format!(
            "{target} has no {key}; it is made as you, with the labels that it has in {}, and stays whatever becomes of the job",
            origin.cluster()
        );
        plan.findings
            .push(Code::NamespaceCreated.about(&key, &target, message));
        plan.reader
            .snapshot
            .live
            .add(&target, BTreeSet::new(), [(key, namespace.clone())].into());
        missing.push((target, namespace));
    }
    Ok(missing)
}

pub async fn shortages(
    fleet: &Fleet,
    plan: &Plan,
    assessment: &Assessment,
) -> Result<Vec<Finding>> {
    let member = |cluster: &str| fleet.member(plan.writer.caller(), cluster);
    let unchecked = |cluster: &str, what: &str| {
        Code::PartlyChecked.finding(
            cluster,
            None,
            format!("you may not list {what} in {cluster}, so those are not checked"),
        )
    };
    let mut found = Vec::new();
    for (name, demand) in &assessment.demands {
        let short = plan
            .reader
            .snapshot
            .clusters
            .get(name)
            .map(|cluster| demand.beyond_room(cluster))
            .unwrap_or_default();
        let message = format!(
            "{name} has too little {} for the new pods; add nodes, unless it adds them by itself",
            some_of(&short)
        );
        found.extend(
            (!short.is_empty()).then(|| Code::TargetLacksRoom.finding(name, None, message)),
        );
    }

    let quotas = async |(cluster, namespace): &(String, String)| {
        member(cluster)
            .list(&QUOTAS, namespace, "")
            .await
            .none_if(Reason::Forbidden)
    };
    let lists = map_at_once(assessment.namespace_demands.keys(), &quotas).await?;
    for (((cluster, namespace), demand), quotas) in assessment.namespace_demands.iter().zip(lists) {
        found.extend(
            quotas
                .is_none()
                .then(|| unchecked(cluster, &format!("the quotas of {namespace}"))),
        );
        for quota in quotas.iter().flatten() {
            let short = demand.beyond_quota(quota);
            let message = format!(
                "{} in {cluster} may leave too little {} for the new pods; raise it first",
                quota.reference(),
                some_of(&short)
            );
            found.extend(
                (!short.is_empty()).then(|| {
                    Code::TargetOverQuota.finding(cluster, Some(quota.reference()), message)
                }),
            );
        }
    }

    let mut classes = BTreeMap::new();
    let is_up = |name: &&String| plan.reader.snapshot.is_up(name);
    for cluster in assessment
        .storage
        .iter()
        .flat_map(|(_, _, source, target)| [source, target])
        .filter(is_up)
        .collect::<BTreeSet<_>>()
    {
        let listed = member(cluster)
            .list_metadata(&STORAGE_CLASSES, "", "")
            .await
            .none_if(Reason::Forbidden)?;
        found.extend(
            listed
                .is_none()
                .then(|| unchecked(cluster, "storage classes")),
        );
        classes.extend(listed.map(|listed| (cluster, listed)));
    }
    for (name, key, source, target) in &assessment.storage {
        let is_it = |class: &Value| {
            class.name() == name || name.is_empty() && class.annotation(DEFAULT_CLASS) == "true"
        };
        let has_it = |cluster: &String| classes.get(cluster).map(|listed| listed.iter().any(is_it));
        // A name that the source has no class for either only pairs claims with volumes that were made by hand.
        if has_it(target) == Some(false) && has_it(source) != Some(false) {
            let class = if name.is_empty() {
                "default storage class".to_owned()
            } else {
                format!("storage class {name}")
            };
            let message = format!(
                "{target} has no {class}, so the claims of {key} would not be bound; create it, or set another for that cluster"
            );
            found.push(Code::TargetLacksStorage.about(key, target, message));
        }
    }
    Ok(found)
}
