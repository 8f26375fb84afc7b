//! An object just before Karmada's last or first write to it, to tell afterwards what that did.

use std::collections::{BTreeMap, BTreeSet};

use karmada_gateway_proto::v1::{Difference, Finding, ObjectState};
use model::dependencies::pod_spec;
use model::finding::Code;
use model::key::Key;
use model::kinds::{PODS, SECRETS};
use model::markers::RETAIN_REPLICAS;
use model::novelty::Shown;
use model::object::Object;
use model::portable::portable;
use model::selector::Selector;
use model::snapshot::Live;
use model::text::some_of;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::outline::{Instance, Report};
use crate::base::digest::digest;
use crate::base::error::{Reason, Result};
use crate::base::refusal::failure;
use crate::engine::Worker;
use crate::fleet::Api;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Baseline {
    /// Absent for a Secret, whose value could be guessed from it.
    digest: Option<String>,
    /// Kept apart, since an autoscaler may change it at any time.
    replicas: Value,
    pods: Vec<Pod>,
    /// It is a Job with a TTL, which Karmada removes.
    has_ttl: bool,
    /// The paths that the caller has accepted a change of.
    pub accepted: Vec<String>,
    #[serde(default)]
    metadata_digest: Option<String>,
    #[serde(default)]
    resource_version: String,
    #[serde(default)]
    generation: Option<i64>,
    /// `None` until Karmada has written the object.
    #[serde(default)]
    pub history: Option<History>,
}

/// What the member's revisions show between the baseline and Karmada's write.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum History {
    Clean,
    /// Clean, and a release has left the content as it was. Any change since is its owner's.
    LeftAsItWas,
    /// These edits were overwritten; none if only the generation tells of one. A Secret's values are hidden.
    Overwritten(Vec<Difference>),
    Unknown,
}

#[derive(Serialize, Deserialize)]
struct Pod {
    name: String,
    uid: String,
    /// The hash of the pod template that it was made from.
    revision: String,
}

/// The pods that are not on their way out, by cluster and namespace.
pub struct Pods(BTreeMap<(String, String), Vec<Value>>);

impl Pods {
    /// Reads them in the members where `live` has workloads.
    pub async fn of(member: impl Fn(&str) -> Api, live: &Live) -> Result<Self> {
        let workloads = live
            .objects()
            .filter(|(_, object)| selector(object).is_some());
        let places: BTreeSet<_> = workloads
            .map(|(cluster, object)| (cluster.to_owned(), object.namespace().to_owned()))
            .collect();
        let mut pods = BTreeMap::new();
        for (cluster, namespace) in places {
            let mut listed = member(&cluster)
                .list_metadata(&PODS, &namespace, "")
                .await?;
            listed.retain(|pod| !pod.is_being_deleted());
            pods.insert((cluster, namespace), listed);
        }
        Ok(Self(pods))
    }
}

fn selector(workload: &Value) -> Option<&Value> {
    let selector = &workload["spec"]["selector"];
    let narrows = selector["matchLabels"].is_object() || selector["matchExpressions"].is_array();
    (narrows && pod_spec(workload).is_some()).then_some(selector)
}

/// Until a workload's controller has seen a write, a rollout could still begin.
pub fn is_observed(live: &Value) -> bool {
    let observed = live["status"]["observedGeneration"]
        .as_i64()
        .filter(|_| selector(live).is_some());
    observed.is_none_or(|observed| Some(observed) >= live["metadata"]["generation"].as_i64())
}

fn content_digest(live: &Value) -> Result<Option<String>> {
    let mut content = portable(live);
    content.discard("/metadata");
    content.discard("/spec/replicas");
    (!live.is_secret()).then(|| digest(&content)).transpose()
}

fn metadata_digest(live: &Value) -> Result<Option<String>> {
    (!live.is_secret())
        .then(|| digest(&portable(live)["metadata"]))
        .transpose()
}

impl Baseline {
    pub fn take(live: &Value, cluster: &str, pods: &Pods, changes: &[Finding]) -> Result<Self> {
        let selector = selector(live).map(Selector::of);
        let nearby = pods
            .0
            .get(&(cluster.to_owned(), live.namespace().to_owned()))
            .into_iter()
            .flatten();
        let own = nearby.filter(|pod| {
            selector
                .as_ref()
                .is_some_and(|selector| selector.matches(pod))
        });
        let own = own.map(|pod| Pod {
            name: pod.name().to_owned(),
            uid: pod.uid().to_owned(),
            revision: [
                pod.label("pod-template-hash"),
                pod.label("controller-revision-hash"),
            ]
            .concat(),
        });
        let object = Some(live.reference());
        let changes = changes
            .iter()
            .filter(|change| change.cluster == cluster && change.object == object);
        Ok(Self {
            digest: content_digest(live)?,
            metadata_digest: metadata_digest(live)?,
            resource_version: live.text("/metadata/resourceVersion").to_owned(),
            generation: live["metadata"]["generation"].as_i64(),
            history: None,
            replicas: live["spec"]["replicas"].clone(),
            pods: own.collect(),
            has_ttl: !live["spec"]["ttlSecondsAfterFinished"].is_null(),
            accepted: changes
                .flat_map(|change| &change.differences)
                .map(|difference| difference.path.clone())
                .collect(),
        })
    }

    /// Whether it was taken of this very revision.
    pub fn is_of(&self, revision: &Value) -> bool {
        revision.text("/metadata/resourceVersion") == self.resource_version
    }

    pub fn has_content_of(&self, revision: &Value) -> Result<bool> {
        let has_replicas = revision["spec"]["replicas"] == self.replicas
            || revision.label(RETAIN_REPLICAS) == "true";
        Ok(has_replicas && content_digest(revision)? == self.digest)
    }

    /// Those of the changes to a revision that may be to something that was edited after the baseline.
    pub fn edits_among(
        &self,
        revision: &Value,
        mut changes: Vec<Difference>,
    ) -> Result<Vec<Difference>> {
        let is_same = |then: &Option<String>, now: Option<String>| then.is_some() && *then == now;
        let has_content = is_same(&self.digest, content_digest(revision)?);
        let has_metadata = is_same(&self.metadata_digest, metadata_digest(revision)?);
        let is_unedited = |path: &str| match path {
            "/spec/replicas" => revision["spec"]["replicas"] == self.replicas,
            _ if path.starts_with("/metadata/") => has_metadata,
            _ => has_content,
        };
        changes.retain(|change| !self.is_of(revision) && !is_unedited(&change.path));
        Ok(changes)
    }

    /// Karmada's write raises the generation by one at most. An autoscaler raises it too.
    pub fn was_written_twice(&self, now: &Value) -> bool {
        let generation = now["metadata"]["generation"].as_i64();
        now.label(RETAIN_REPLICAS) != "true"
            && self
                .generation
                .is_some_and(|before| generation > Some(before + 1))
    }

    pub fn lost_edit(&self, key: &Key, cluster: &str) -> Option<Finding> {
        let Some(History::Overwritten(differences)) = &self.history else {
            return None;
        };
        let way_back = match key.is(&SECRETS) {
            true => "its values are stored nowhere, so make that edit again",
            false => "POST this job's restore to put it back",
        };
        let paths = some_of(differences.iter().map(|difference| &difference.path));
        let message = match differences.is_empty() {
            true => format!(
                "{key} may have lost an edit in {cluster}: it was written more than once, and its revisions cannot be read"
            ),
            false => format!(
                "Karmada has overwritten an edit of {paths} that was made to {key} in {cluster} meanwhile; {way_back}"
            ),
        };
        Some(Finding {
            differences: differences.clone(),
            ..Code::EditLost.about(key, cluster, message)
        })
    }

    /// `shown` are the findings that people have gone ahead with.
    pub fn judge(
        &self,
        key: &Key,
        instance: &Instance,
        live: &Value,
        pods: &Pods,
        shown: &Shown<'_>,
    ) -> Result<Verdict> {
        let cluster = &instance.cluster;
        let fault = |code: Code, what: &str| Ok(Verdict::fault(code, key, cluster, what));
        let now = Self::take(live, cluster, pods, &[])?;
        let is_changed = !self.has_content_of(live)?;

        if live.uid() != instance.uid {
            fault(Code::ObjectChanged, "was replaced")
        } else if let Some(lost) = self.lost_edit(key, cluster) {
            Ok(match shown.has(&lost) {
                true => Verdict::Edited(
                    "same UID; an edit was overwritten, or may have been, and that was accepted"
                        .to_owned(),
                ),
                false => Verdict::Harmed(lost),
            })
        } else if !self.accepted.is_empty() {
            Ok(Verdict::Kept(format!(
                "same UID; {} changed as accepted{}",
                some_of(&self.accepted),
                self.doubt()
            )))
        } else if is_changed && matches!(self.history, Some(History::LeftAsItWas)) {
            Ok(Verdict::Kept(
                "same UID and content at its release, and edited in the member since".to_owned(),
            ))
        } else if is_changed {
            fault(Code::ObjectChanged, "changed during the hand-over")
        } else if let Some(pod) = now.rolled_pod(self) {
            fault(
                Code::PodsReplaced,
                &format!("rolled out the pod {}", pod.name),
            )
        } else {
            Ok(Verdict::Kept(now.summary(self)))
        }
    }

    /// A pod of a new revision. Pods that come and go within one are the cluster's own doing.
    fn rolled_pod(&self, before: &Self) -> Option<&Pod> {
        let is_new = |pod: &&Pod| before.pods.iter().all(|old| old.revision != pod.revision);
        self.pods
            .iter()
            .find(is_new)
            .filter(|_| !before.pods.is_empty())
    }

    fn summary(&self, before: &Self) -> String {
        let kept = before
            .pods
            .iter()
            .filter(|old| self.pods.iter().any(|pod| pod.uid == old.uid))
            .count();
        let same = if before.has_ttl && !self.has_ttl {
            "same UID and content, less its ttlSecondsAfterFinished"
        } else {
            "same UID and content"
        };
        let pods = match before.pods.len() {
            0 => String::new(),
            all if kept == all => format!("; {kept} of {all} pods kept"),
            all => format!("; {} of {all} pods gone or replaced", all - kept),
        };
        format!("{same}{pods}{}", before.doubt())
    }

    fn doubt(&self) -> &'static str {
        match self.history {
            Some(History::Unknown) => {
                "; its earlier revisions could not be read, so an edit made just before Karmada's write would not show"
            }
            _ => "",
        }
    }
}

/// What became of an object.
pub enum Verdict {
    /// It is as it was, in these words.
    Kept(String),
    /// It has lost an edit, which a person knows of and may have put back.
    Edited(String),
    Harmed(Finding),
}

impl Verdict {
    pub fn fault(code: Code, key: &Key, cluster: &str, what: &str) -> Self {
        Self::Harmed(code.about(key, cluster, format!("{key} {what} in {cluster}")))
    }
}

/// The verdicts of a verify step.
#[derive(Default)]
pub struct Verdicts {
    reports: Vec<Report>,
    messages: Vec<String>,
    faults: Vec<Finding>,
}

impl Verdicts {
    /// `states` are the object's if it is as it was, and if not.
    pub fn add(
        &mut self,
        key: &Key,
        instance: &Instance,
        verdict: Verdict,
        states: [ObjectState; 2],
    ) {
        match verdict {
            Verdict::Kept(summary) | Verdict::Edited(summary) => {
                self.messages.push(format!(
                    "{key} is {} in {}: {summary}",
                    format!("{:?}", states[0]).to_lowercase(),
                    instance.cluster
                ));
                self.reports.push(instance.report(key, states[0], &summary));
            }
            Verdict::Harmed(fault) => {
                self.messages.push(fault.message.clone());
                self.reports
                    .push(instance.report(key, states[1], &fault.message));
                self.faults.push(fault);
            }
        }
    }

    pub async fn conclude(self, worker: &Worker<'_>) -> Result<()> {
        worker.context.report(self.reports, self.messages).await?;
        if self.faults.is_empty() {
            Ok(())
        } else {
            Err(failure(Reason::Unverified, self.faults))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_pods(pods: &[(&str, &str)]) -> Baseline {
        let pods = pods.iter().map(|(uid, revision)| Pod {
            name: (*uid).into(),
            uid: (*uid).into(),
            revision: (*revision).into(),
        });
        Baseline {
            pods: pods.collect(),
            ..Baseline::default()
        }
    }

    #[test]
    fn a_new_revision_is_a_rollout_even_while_the_old_pods_still_run() {
        let before = with_pods(&[("a", "v1")]);
        assert_eq!(
            with_pods(&[("a", "v1"), ("b", "v2")])
                .rolled_pod(&before)
                .unwrap()
                .name,
            "b"
        );
    }

    #[test]
    fn a_pod_that_its_node_lost_is_counted_but_is_no_rollout() {
        let (before, now) = (
            with_pods(&[("a", "v1"), ("b", "v1")]),
            with_pods(&[("a", "v1"), ("c", "v1")]),
        );
        assert!(now.rolled_pod(&before).is_none());
        assert_eq!(
            now.summary(&before),
            "same UID and content; 1 of 2 pods gone or replaced"
        );
    }
}
