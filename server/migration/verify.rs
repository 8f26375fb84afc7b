//! Observes in the member that Karmada took each object over and changed nothing.

use karmada_gateway_proto::v1::{Finding, ObjectState};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::checks::Code;
use super::job::{Probe, Run, several_at_once};
use super::outline::{Group, Item};
use super::pods::{self, Pod};
use super::prove::MANIFEST;
use crate::error::{Error, Reason, Result};
use crate::finding;
use crate::fleet::Api;
use crate::jobs::Change;
use crate::karmada::diff::differences;
use crate::karmada::manifest::portable;
use crate::karmada::markers::{self, TEMPLATE_UID};
use crate::object::{Object, digest};

/// An object as it was just before the commit.
#[derive(Serialize, Deserialize)]
pub struct Baseline {
    /// Absent for a Secret, whose value could be guessed from it.
    digest: Option<String>,
    /// Kept apart, since an autoscaler may change it at any time.
    replicas: Value,
    pods: Vec<Pod>,
}

impl Baseline {
    pub async fn take(member: &Api, live: &Value) -> Result<Self> {
        let mut content = portable(live);
        content.discard("/metadata");
        content.discard("/spec/replicas");
        let digest = (!live.is_secret()).then(|| digest(&content)).transpose()?;
        Ok(Self {
            digest,
            replicas: live["spec"]["replicas"].clone(),
            pods: pods::of(member, live).await?,
        })
    }

    fn has_content_of(&self, before: &Self, item: &Item) -> bool {
        self.digest == before.digest && (item.retain_replicas || self.replicas == before.replicas)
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
        match before.pods.len() {
            0 => "same UID and content".to_owned(),
            all if kept == all => format!("same UID and content; {kept} of {all} pods kept"),
            all => format!(
                "same UID and content; {kept} of {all} pods kept, and the rest left without a rollout"
            ),
        }
    }
}

impl Run<'_> {
    pub async fn verify(&self) -> Result<()> {
        let findings = several_at_once(
            self.outline
                .groups
                .iter()
                .map(|group| self.verify_group(group))
                .collect(),
        )
        .await?;
        let findings: Vec<_> = findings.into_iter().flatten().collect();
        if findings.is_empty() {
            Ok(())
        } else {
            Err(finding::stop(Reason::Unverified, findings))
        }
    }

    async fn verify_group(&self, group: &Group) -> Result<Vec<Finding>> {
        let baselines = self
            .baselines(group)
            .await?
            .ok_or_else(|| Error::internal("a commit left no baseline"))?;
        let checks = group
            .items
            .iter()
            .zip(&baselines)
            .map(|(item, before)| self.verify_item(item, before));
        Ok(several_at_once(checks.collect())
            .await?
            .into_iter()
            .flatten()
            .collect())
    }

    async fn verify_item(&self, item: &Item, before: &Baseline) -> Result<Option<Finding>> {
        let object = &item.object;
        let (live, manifest) = self.until(|| self.taken_over(item)).await?;
        let now = Baseline::take(&self.member, &live).await?;
        let differences = differences(&live, &manifest);
        let fault = if live.uid() != item.uid {
            Some((
                Code::ObjectChanged,
                format!("{object} was replaced during the takeover"),
            ))
        } else if !now.has_content_of(before, item) || !differences.is_empty() {
            Some((
                Code::ObjectChanged,
                format!("{object} is managed, but changed during the takeover"),
            ))
        } else {
            now.rolled_pod(before).map(|pod| {
                (
                    Code::PodsReplaced,
                    format!("{object} is managed, but rolled out the pod {}", pod.name),
                )
            })
        };
        let (state, result, event) = match &fault {
            Some((_, message)) => (ObjectState::Committed, message.clone(), message.clone()),
            None => (
                ObjectState::Managed,
                now.summary(before),
                format!("{object} is managed: {}", now.summary(before)),
            ),
        };
        self.context
            .record(Change {
                objects: vec![self.outline.result(item, state, &result)],
                ..Change::event(event)
            })
            .await?;
        Ok(fault.map(|(code, message)| Finding {
            differences,
            ..self.finding(code, item, message)
        }))
    }

    /// The live object and its manifest, once the one was written from the other.
    async fn taken_over(&self, item: &Item) -> Result<Probe<(Value, Value)>> {
        let object = &item.object;
        let (work, live) = tokio::try_join!(self.work(item), self.live(item))?;
        let released = |work: &Value| {
            !work.flag("/spec/suspendDispatching") && work.flag("/spec/preserveResourcesOnDeletion")
        };
        let Some(work) = work.filter(released) else {
            return Ok(Probe::Awaiting(format!(
                "the commit to reach the Work of {object}"
            )));
        };
        let manifest = work.pointer(MANIFEST).cloned().unwrap_or_default();
        let is_taken = |live: &Value| {
            markers::is_managed(live)
                && live.annotation(TEMPLATE_UID) == manifest.annotation(TEMPLATE_UID)
        };
        let Some(live) = live.filter(is_taken) else {
            let failure = work
                .condition("Applied")
                .filter(|applied| applied["status"] == "False");
            // A member's complaint may quote the object.
            let why = failure
                .filter(|_| !manifest.is_secret())
                .map(|it| format!(" ({})", it.text("/message")));
            return Ok(Probe::Awaiting(format!(
                "Karmada to take {object} over{}",
                why.unwrap_or_default()
            )));
        };
        // Until its controller has seen the write, a rollout could still begin.
        let observed = live["status"]["observedGeneration"]
            .as_i64()
            .filter(|_| pods::selector(&live).is_some());
        if observed.is_some_and(|observed| Some(observed) < live["metadata"]["generation"].as_i64())
        {
            return Ok(Probe::Awaiting(format!(
                "the member's controller to observe {object}"
            )));
        }
        Ok(Probe::Ready((live, manifest)))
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
            digest: None,
            replicas: Value::Null,
            pods: pods.collect(),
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
        assert!(now.summary(&before).contains("1 of 2 pods kept"));
    }
}
