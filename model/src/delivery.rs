//! Whether a member has what its Work says. The member decides, because Karmada's conditions go stale.

use karmada_gateway_proto::v1::Difference;
use serde_json::Value;

use crate::cluster::Cluster;
use crate::diff::{differences, edits};
use crate::key::Key;
use crate::markers::{MANAGED, TEMPLATE_GENERATION, TEMPLATE_UID, is_managed};
use crate::names::is_built_in;
use crate::object::{Object, pointer_part};
use crate::overriders::{normalize_embedded, render};
use crate::snapshot::{Seen, Snapshot};
use crate::work::Work;
use crate::{managed_fields, workload};

#[derive(Debug, PartialEq)]
pub enum Delivery<'a> {
    NoWork,
    Suspended,
    /// Why Karmada's last write failed.
    Failing(&'a str),
    /// The member could not be read.
    Unknown,
    /// The member lacks the object, or has one that Karmada does not manage.
    Unwritten,
    /// The member's object was written from an earlier template.
    Outdated,
    /// It was written from this revision, and still differs in these fields.
    Written(Vec<Difference>),
}

impl<'a> Delivery<'a> {
    pub fn of(work: Option<&'a Work>, live: Seen<&Value>) -> Self {
        let Some(work) = work else {
            return Self::NoWork;
        };
        let manifest = work.manifest();
        let is_from = |live: &Value, marker| live.annotation(marker) == manifest.annotation(marker);
        match (work.failure(), live) {
            _ if work.is_suspended() => Self::Suspended,
            (Some(why), _) => Self::Failing(why),
            (_, Seen::Unknown) => Self::Unknown,
            (_, Seen::Present(live)) if is_managed(live) => {
                if is_from(live, TEMPLATE_UID) && is_from(live, TEMPLATE_GENERATION) {
                    Self::Written(differences(live, manifest))
                } else {
                    Self::Outdated
                }
            }
            _ => Self::Unwritten,
        }
    }
}

/// The entry of `managedFields` for Karmada's writes to a member's object.
pub fn karmadas_entry(live: &Value) -> Option<Value> {
    let label = format!("/metadata/labels/{}", pointer_part(MANAGED));
    managed_fields::owners(live, &label).next().cloned()
}

/// Whether Karmada may still owe this write. It says that it dispatches even to a cluster that is not ready,
/// keeps the old `Applied`, and tries again up to a quarter of an hour after the cluster is back.
pub fn may_await_retry(work: &Work, cluster: &Cluster, live: &Value) -> bool {
    fn since<'a>(object: &'a Value, condition: &str) -> &'a str {
        object
            .condition(condition)
            .map_or("", |found| found.text("/lastTransitionTime"))
    }
    let back = since(cluster, "Ready");
    back > since(work, "Dispatching")
        && karmadas_entry(live).is_none_or(|entry| entry.text("/time") < back)
}

impl Snapshot {
    /// What a Work will hold, if Karmada has yet to bring it up to its template and overrides. Replicas are left as they are.
    pub fn next_manifest(&self, key: &Key, cluster: &str) -> Option<Value> {
        let (template, member) = (self.template(key)?, self.clusters.get(cluster)?);
        let mut present = self.work(key, cluster)?.manifest_of(key).clone();
        // Karmada divides a Job's completions, and an interpreter may revise any field. Only the generation tells then.
        let is_revised = !is_built_in(key.kind.group()) || key.group_kind() == ("batch", "Job");
        if is_revised
            && present.annotation(TEMPLATE_GENERATION).parse().ok()
                == template["metadata"]["generation"].as_i64()
        {
            return None;
        }
        let overrides = self.overrides_of(template);
        let mut next = render(template.clone(), &overrides, member).ok()?;
        if let Some(count) = workload::count(&present).and_then(|count| count.try_into().ok()) {
            workload::set_replicas(&mut next, count);
        }
        normalize_embedded(&mut present, &overrides, member);
        (!edits(&present, &next).is_empty()).then_some(next)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::DEPLOYMENTS;

    #[test]
    fn a_write_is_owed_if_the_cluster_came_back_after_the_dispatch_and_nothing_was_written_since() {
        let having = |kind: &str, time: &str| json!({"status": {"conditions": [{"type": kind, "lastTransitionTime": time}]}});
        let is_owed = |dispatched, back, written: &str| {
            let entry = json!({"time": written, "fieldsV1": {"f:metadata": {"f:labels": {"f:karmada.io/managed": {}}}}});
            may_await_retry(
                &Work::parse(having("Dispatching", dispatched)).unwrap(),
                &Cluster::parse(having("Ready", back)).unwrap(),
                &json!({"metadata": {"managedFields": [entry]}}),
            )
        };
        assert!(is_owed("10:00", "10:05", "09:00"));
        assert!(!is_owed("10:00", "10:05", "10:06"));
        assert!(!is_owed("10:00", "08:00", "09:00"));
    }

    #[test]
    fn a_work_lags_its_template_in_anything_but_its_share_of_the_replicas() {
        let key = Key::new(&DEPLOYMENTS, "shop", "web");
        let web = |replicas: u8, paused: bool| {
            let mut web = key.stub();
            web["spec"] = json!({"replicas": replicas, "paused": paused});
            web
        };
        let next = |template: Value| {
            let mut snapshot = Snapshot::default();
            snapshot.clusters.insert("a".into(), Cluster::default());
            let chain = snapshot.chains.entry(key.clone()).or_default();
            chain.template = Seen::Present(template);
            let work = json!({"spec": {"workload": {"manifests": [web(2, false)]}}});
            chain.works.insert("a".into(), Work::parse(work).unwrap());
            snapshot.next_manifest(&key, "a")
        };
        assert_eq!(next(web(6, false)), None);
        assert_eq!(next(web(6, true)), Some(web(2, true)));
    }
}
