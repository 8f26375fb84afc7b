//! The writes that an unjoin makes in the member, as its caller and through the cluster proxy.

use std::collections::BTreeSet;

use model::key::Key;
use model::kinds::{CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLES, SERVICE_ACCOUNTS};
use model::markers::is_marker;
use model::object::Object;
use serde_json::{Map, Value, json};

use super::Unjoin;
use crate::auth::Caller;
use crate::base::error::Result;
use crate::fleet::{Fleet, IMPERSONATOR, Right, Writer};
use crate::operations::clusters::enrolment::{self, NAMESPACE};

/// The proxy passes no dry run, so the rights are asked for instead.
pub async fn check_rights(fleet: &Fleet, caller: &Caller, unjoin: &Unjoin) -> Result<()> {
    let proxy = ["create", "patch", "delete"].map(|verb| Right::to_proxy(verb, &unjoin.cluster));
    fleet.control_plane(caller).require(&proxy).await?;
    let kept = unjoin.objects.iter().filter(|object| object.is_kept);
    let mut rights = kept
        .map(|object| Right::new("patch", &object.key.kind, &object.key.namespace))
        .collect::<BTreeSet<_>>();
    for kind in [&SERVICE_ACCOUNTS, &CLUSTER_ROLES, &CLUSTER_ROLE_BINDINGS] {
        rights.extend(["get", "patch", "delete"].map(|verb| Right::new(verb, kind, NAMESPACE)));
    }
    // Kubernetes takes even a new label on a role or a binding as a grant of all that the role allows.
    for kind in [&CLUSTER_ROLES, &ROLES] {
        rights.extend(["bind", "escalate"].map(|verb| Right::new(verb, kind, "")));
    }
    fleet
        .member(caller, &unjoin.cluster)
        .require(&Vec::from_iter(rights))
        .await
}

/// Removes Karmada's labels and annotations from the object itself. Its pod template has none, so nothing restarts.
pub async fn unmark(member: &Writer, key: &Key) -> Result<()> {
    let Some(live) = member.lookup(key).await? else {
        return Ok(());
    };
    let markers = |map: &str| {
        let keys = live["metadata"][map]
            .as_object()
            .into_iter()
            .flat_map(Map::keys);
        keys.filter(|key| is_marker(key))
            .map(|key| (key.clone(), Value::Null))
            .collect::<Map<_, _>>()
    };
    let patch =
        json!({"metadata": {"labels": markers("labels"), "annotations": markers("annotations")}});
    member.merge(key, &patch).await
}

/// The role and the binding that let the cluster proxy work.
pub fn proxy_grant() -> [Key; 2] {
    [&CLUSTER_ROLES, &CLUSTER_ROLE_BINDINGS].map(|kind| Key::new(kind, "", IMPERSONATOR))
}

/// Deletes Karmada's accounts. The proxy stops working with the last deletion, so what would have
/// to follow that is left to the member's garbage collector.
pub async fn revoke(member: &Writer, cluster: &str) -> Result<()> {
    let account = enrolment::account(cluster);
    let role = enrolment::role(cluster);
    for (kind, name) in [
        (&CLUSTER_ROLE_BINDINGS, &role),
        (&CLUSTER_ROLES, &role),
        (&SERVICE_ACCOUNTS, &account),
    ] {
        member
            .delete_same(kind, &kind.stub(kind.scoped(NAMESPACE), name))
            .await?;
    }
    let [role, binding] = proxy_grant();
    let Some(binding) = member.lookup(&binding).await? else {
        return Ok(());
    };
    let patch = json!({"metadata": {"ownerReferences": [binding.as_owner()]}});
    for key in [role, Key::new(&SERVICE_ACCOUNTS, NAMESPACE, IMPERSONATOR)] {
        member.merge(&key, &patch).await?;
    }
    member.delete_same(&CLUSTER_ROLE_BINDINGS, &binding).await
}
