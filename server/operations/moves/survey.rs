//! Reads what a plan needs: the namespaces concerned, and what the members run there with no help from Karmada.

use std::collections::BTreeSet;

use karmada_gateway_proto::v1::Finding;
use model::binding::Binding;
use model::finding::Code;
use model::health::{self, Health};
use model::key::Key;
use model::kinds::SERVICE_ACCOUNTS;
use model::kinds::{
    AUTOSCALERS, BUDGETS, CLAIMS, CLUSTER_RESOURCE_BINDINGS, CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES,
    CRON_JOBS, DAEMON_SETS, DEPLOYMENTS, INGRESSES, JOBS, PODS, SERVICES, STATEFUL_SETS,
};
use model::labels::check_namespace;
use model::markers::{MANAGED, is_managed};
use model::names;
use model::object::Object;
use model::related::belongs_to;
use model::{CONTROL_PLANE, dependencies};
use serde_json::Value;

use crate::base::concurrent::map_at_once;
use crate::base::error::{Error, Result};
use crate::engine::Plan;
use crate::fleet::media::METADATA_LIST;
use crate::fleet::{Api, ApiPath, Outcomes};

/// From this many namespaces, one list of all is cheaper than a list for each.
const LIST_ALL_FROM: usize = 8;

/// Lists the bindings of these namespaces; with none, all of them.
pub async fn list(plan: &mut Plan, namespaces: &[String]) -> Result<()> {
    let all = [String::new()];
    for namespace in if namespaces.is_empty() {
        &all
    } else {
        namespaces
    } {
        if namespace.is_empty() && !namespaces.is_empty() {
            return Err(Error::invalid(
                "namespaces has an empty name; leave the list out for all",
            ));
        }
        check_namespace(namespace)?;
        plan.reader.require_sight_of(namespace).await?;
        plan.reader.list_bindings(namespace, "").await?;
    }
    Ok(())
}

/// Reads whole all that is bound in the namespaces of these objects, and the cluster-wide roles that could be theirs.
pub async fn read_neighbourhood(plan: &mut Plan, selected: &BTreeSet<Key>) -> Result<()> {
    let namespaces: BTreeSet<_> = selected.iter().map(|key| &key.namespace).collect();
    let nearby = plan
        .reader
        .snapshot
        .bound()
        .map(|(key, ..)| key)
        .filter(|key| namespaces.contains(&key.namespace));
    let mut keys: BTreeSet<_> = nearby.chain(selected).cloned().collect();
    for binding in plan
        .reader
        .karmada
        .list::<Binding>(&CLUSTER_RESOURCE_BINDINGS, "", "")
        .await?
    {
        let template = binding.template();
        let roles =
            [&CLUSTER_ROLES, &CLUSTER_ROLE_BINDINGS].map(|kind| Key::new(kind, "", &template.name));
        keys.extend(roles.into_iter().filter(|key| key.names(&template)));
    }
    plan.reader.read_whole(keys.clone()).await?;
    leave_unreadable_roles(plan, keys, selected);
    Ok(())
}

/// A cluster-wide role that the caller may not read is neither theirs to move nor to be named, so it is taken out of the snapshot.
fn leave_unreadable_roles(plan: &mut Plan, keys: BTreeSet<Key>, selected: &BTreeSet<Key>) {
    let chains = &mut plan.reader.snapshot.chains;
    let is_closed = |key: &Key| {
        !key.kind.namespaced
            && !selected.contains(key)
            && chains
                .get(key)
                .is_some_and(|chain| chain.template.is_unknown())
    };
    let closed: Vec<_> = keys.into_iter().filter(is_closed).collect();
    let closed: Vec<_> = closed
        .into_iter()
        .filter_map(|key| chains.remove_entry(&key))
        .collect();
    let grants = || closed.iter().filter_map(|(key, chain)| chain.content(key));
    for key in selected {
        let Some(workload) = chains.get(key).and_then(|chain| chain.content(key)) else {
            continue;
        };
        let accounts = dependencies::of(workload)
            .into_keys()
            .filter(|used| used.is(&SERVICE_ACCOUNTS));
        let accounts: Vec<_> = accounts.map(|account| account.stub()).collect();
        if grants().any(|grant| accounts.iter().any(|account| belongs_to(grant, account))) {
            let message = format!(
                "a ClusterRoleBinding that you may not read gives rights to the ServiceAccount of {key}, \
                 and does not move with it; ask its owner to place it in the new clusters"
            );
            plan.findings
                .push(Code::LeftBehind.about(key, CONTROL_PLANE, message));
        }
    }
}

/// The unmanaged workloads in these members, each with its member, and a warning for each that could not be read.
pub async fn unmanaged(
    plan: &Plan,
    clusters: &BTreeSet<String>,
    namespaces: &[String],
) -> (Vec<(String, Key, Value)>, Vec<Finding>) {
    let targets: Vec<_> = clusters
        .iter()
        .filter_map(|cluster| plan.reader.target(cluster, false))
        .collect();
    let labels = &format!("!{MANAGED}");
    let look = |member: Api| async move {
        let found = workloads(&member, namespaces, labels).await?;
        Ok(Vec::from_iter(found.into_iter().map(|(key, workload)| {
            (member.cluster().to_owned(), key, workload)
        })))
    };
    let mut outcomes = Outcomes::default();
    let found = outcomes.ask(&targets, plan.reader.deadline, look).await;
    (found.into_iter().flatten().collect(), gaps(&outcomes))
}

/// What else matters of these members' own objects: what may belong to a workload, and what an operator may have made.
pub async fn accessories(
    plan: &Plan,
    clusters: &BTreeSet<String>,
    namespaces: &[String],
    has_operators: bool,
) -> (Vec<(String, Value)>, Vec<Finding>) {
    let targets: Vec<_> = clusters
        .iter()
        .filter_map(|cluster| plan.reader.target(cluster, false))
        .collect();
    let labels = &format!("!{MANAGED}");
    let look = |member: Api| async move {
        let mut found = Vec::new();
        for scope in scopes(namespaces) {
            let lists = map_at_once([&SERVICES, &INGRESSES, &AUTOSCALERS, &BUDGETS], |kind| {
                member.list(kind, scope, labels)
            })
            .await?;
            found.extend(lists.into_iter().flatten().filter(is_bare_and_unmanaged));
            for kind in [&PODS, &CLAIMS].into_iter().filter(|_| has_operators) {
                found.extend(member.list_metadata(kind, scope, labels).await?);
            }
        }
        found.retain(|object| is_within(object, namespaces));
        Ok(Vec::from_iter(
            found
                .into_iter()
                .map(|object| (member.cluster().to_owned(), object)),
        ))
    };
    let mut outcomes = Outcomes::default();
    let found = outcomes.ask(&targets, plan.reader.deadline, look).await;
    (found.into_iter().flatten().collect(), gaps(&outcomes))
}

fn gaps(outcomes: &Outcomes) -> Vec<Finding> {
    let gap = |error: &Error| {
        let message = format!(
            "unmanaged objects, which may use what moves or belong to it, cannot be seen: {error}"
        );
        Code::PartlyChecked.finding(error.cluster.as_deref().unwrap_or_default(), None, message)
    };
    outcomes.failures().iter().map(gap).collect()
}

/// A member's workloads that have not finished, outside the system's namespaces.
pub async fn workloads(
    member: &Api,
    namespaces: &[String],
    labels: &str,
) -> Result<Vec<(Key, Value)>> {
    let lists = scopes(namespaces).iter().flat_map(|scope| {
        [
            &DEPLOYMENTS,
            &STATEFUL_SETS,
            &DAEMON_SETS,
            &CRON_JOBS,
            &JOBS,
        ]
        .map(|kind| (kind, scope))
    });
    let lists: Vec<_> = lists.collect();
    let listed = map_at_once(&lists, |(kind, scope)| member.list(kind, scope, labels)).await?;
    let mut found = Vec::new();
    for ((kind, _), objects) in lists.iter().zip(listed) {
        let is_running = |object: &Value| {
            *kind != &JOBS
                || object.controller().is_none()
                    && matches!(health::of(object), Health::Progressing(_))
        };
        let objects = objects
            .into_iter()
            .filter(|object| is_within(object, namespaces) && is_running(object));
        found.extend(objects.map(|object| (Key::of(kind, &object), object)));
    }
    Ok(found)
}

/// The metadata of a member's pods that have not finished, outside the system's namespaces and those of its nodes.
pub async fn pods(member: &Api, namespaces: &[String]) -> Result<Vec<Value>> {
    let mut found = Vec::new();
    for scope in scopes(namespaces) {
        let path = ApiPath::collection(&PODS, scope)?.query(
            "fieldSelector",
            "status.phase!=Succeeded,status.phase!=Failed",
        );
        found.extend(member.list_at(&PODS, &path, METADATA_LIST).await?);
    }
    found.retain(|pod| {
        is_within(pod, namespaces)
            && pod
                .controller()
                .is_none_or(|owner| !matches!(owner.kind(), "DaemonSet" | "Node"))
    });
    Ok(found)
}

pub fn is_bare_and_unmanaged(object: &Value) -> bool {
    object.controller().is_none() && !is_managed(object)
}

fn scopes(namespaces: &[String]) -> &[String] {
    static ALL: [String; 1] = [String::new()];
    if (1..LIST_ALL_FROM).contains(&namespaces.len()) {
        namespaces
    } else {
        &ALL
    }
}

fn is_within(object: &Value, namespaces: &[String]) -> bool {
    let namespace = object.namespace();
    let is_systems = namespace.starts_with("kube-") || names::is_reserved_namespace(namespace);
    let is_wanted = if namespaces.is_empty() {
        !is_systems
    } else {
        namespaces.iter().any(|wanted| wanted == namespace)
    };
    is_wanted && !object.is_being_deleted()
}
