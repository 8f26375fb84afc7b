//! Decides, from a survey alone, which objects go under which policy and what stands in the way.

use std::collections::{BTreeSet, VecDeque};

use karmada_gateway_proto::v1::{ObjectRef, SkippedObject};
use serde_json::Value;

use super::checks::{self, Code};
use super::outline::{Group, Item, Outline};
use super::survey::{Key, Survey};
use super::{dependencies, manifests};
use crate::finding::FindingCode;
use crate::karmada::names;
use crate::object::Object;

/// Well above the default of 0, so that a broad policy made during the job does not outrank it.
const MIN_PRIORITY: i32 = 1000;
/// Older Karmada releases put a policy's name into a label value.
const MAX_POLICY_NAME: usize = 63;

pub fn outline(survey: &Survey) -> Outline {
    let existing = survey
        .plane
        .policies
        .iter()
        .map(|policy| policy.name().to_owned());
    let mut planner = Planner {
        survey,
        visited: BTreeSet::new(),
        planned: 0,
        taken_names: existing
            .chain(survey.plane.override_names.iter().cloned())
            .collect(),
        outline: Outline {
            cluster: survey.cluster.name().to_owned(),
            namespace: survey.namespace.clone(),
            groups: Vec::new(),
            skipped: Vec::new(),
            findings: Vec::new(),
        },
    };
    // Workloads first, so that a dependency joins its workload's policy even if it is named too.
    let mut named: Vec<_> = survey.named.iter().collect();
    named.sort_by_key(|key| planner.live(key).and_then(dependencies::pod_spec).is_none());
    for key in named {
        planner.add_group(key);
    }
    if !planner.outline.groups.is_empty() {
        planner.outline.findings.extend(checks::of_place(survey));
    }
    planner.outline
}

struct Planner<'a> {
    survey: &'a Survey,
    visited: BTreeSet<Key>,
    planned: usize,
    taken_names: BTreeSet<String>,
    outline: Outline,
}

impl<'a> Planner<'a> {
    fn live(&self, key: &Key) -> Option<&'a Value> {
        self.survey.objects.get(key)?.as_ref()
    }

    fn add_group(&mut self, root: &Key) {
        let (mut items, mut has_overrides) = (Vec::new(), false);
        let mut queue = VecDeque::from([(root.clone(), None)]);
        while let Some((key, required_by)) = queue.pop_front() {
            let Some(live) = self.live(&key).filter(|_| self.visited.insert(key.clone())) else {
                continue;
            };
            if let Some((reason, message)) = checks::reason_to_skip(live) {
                self.skip(live.reference(), reason, message);
                continue;
            }
            has_overrides |= !manifests::node_ports(live).is_empty();
            items.push(self.item(&key, live, required_by));
            queue.extend(
                self.present_dependencies(live)
                    .into_iter()
                    .map(|key| (key, Some(live.reference()))),
            );
        }
        if let Some(first) = items.first() {
            let (policy, priority) = (self.free_name(&first.object), self.winning_priority(&items));
            self.outline.groups.push(Group {
                policy,
                priority,
                has_overrides,
                items,
            });
        }
    }

    fn item(&mut self, key: &Key, live: &Value, required_by: Option<ObjectRef>) -> Item {
        self.outline
            .findings
            .extend(checks::of_object(self.survey, key, live));
        self.planned += 1;
        Item {
            ordinal: self.planned - 1,
            resource_type: key.0.clone(),
            object: live.reference(),
            uid: live.uid().to_owned(),
            required_by,
            retain_replicas: checks::autoscaler_of(self.survey, live).is_some()
                && checks::can_retain_replicas(live),
        }
    }

    /// Notes the absent ones. With `dependencies: false`, only named objects were surveyed.
    fn present_dependencies(&mut self, live: &Value) -> Vec<Key> {
        let mut present = Vec::new();
        for dependency in dependencies::of(live) {
            let key = (dependency.resource_type, dependency.name);
            match self.survey.objects.get(&key) {
                Some(Some(_)) => present.push(key),
                Some(None) => self.note_absent(key, dependency.optional, live),
                None => {}
            }
        }
        present
    }

    fn note_absent(&mut self, key: Key, optional: bool, needed_by: &Value) {
        let object = ObjectRef {
            api_version: key.0.api_version.to_string(),
            kind: key.0.kind.to_string(),
            namespace: self.survey.namespace.clone(),
            name: key.1.clone(),
        };
        if !optional {
            let message = format!(
                "{} refers to {object}, which does not exist",
                needed_by.reference()
            );
            self.outline.findings.push(Code::MissingDependency.finding(
                &self.outline.cluster,
                Some(object.clone()),
                message,
            ));
        }
        if self.visited.insert(key) {
            self.skip(object, "ABSENT", "it does not exist".to_owned());
        }
    }

    fn skip(&mut self, object: ObjectRef, reason: &str, message: String) {
        let cluster = self.outline.cluster.clone();
        self.outline.skipped.push(SkippedObject {
            object: Some(object),
            cluster,
            reason: reason.to_owned(),
            message,
        });
    }

    fn free_name(&mut self, object: &ObjectRef) -> String {
        let mut stem = names::binding(&object.kind, &object.name)
            .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        stem.truncate(MAX_POLICY_NAME - "-9999".len());
        let stem = stem.trim_matches('-');
        let mut candidates =
            std::iter::once(stem.to_owned()).chain((2..).map(|number| format!("{stem}-{number}")));
        candidates
            .find(|name| self.taken_names.insert(name.clone()))
            .unwrap_or_default()
    }

    /// Any PropagationPolicy beats any ClusterPropagationPolicy, so only the former are rivals.
    fn winning_priority(&mut self, items: &[Item]) -> i32 {
        let may_select = |selector: &Value, item: &Item| {
            selector["kind"] == item.object.kind
                && ["", &item.object.name].contains(&selector.text("/name"))
        };
        let mut priority = MIN_PRIORITY;
        for policy in &self.survey.plane.policies {
            let selectors = policy.items("/spec/resourceSelectors");
            let Some(item) = items
                .iter()
                .find(|item| selectors.iter().any(|selector| may_select(selector, item)))
            else {
                continue;
            };
            match i32::try_from(policy["spec"]["priority"].as_i64().unwrap_or_default().saturating_add(1)) {
                Ok(higher) => priority = priority.max(higher),
                Err(_) => self.outline.findings.push(Code::RivalPolicy.finding(
                    &self.outline.cluster,
                    Some(item.object.clone()),
                    format!("PropagationPolicy {} has the highest possible priority and could claim {}; lower it", policy.name(), item.object),
                )),
            }
        }
        priority
    }
}

#[cfg(test)]
mod tests;
