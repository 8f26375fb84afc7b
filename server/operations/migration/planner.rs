//! Decides, from a survey alone, which objects go under which policy and what stands in the way.
//!
//! It groups the objects by the `graph` of their references.

mod graph;

use std::collections::{BTreeMap, BTreeSet};

use karmada_gateway_proto::v1::{CreateMigrationRequest, Finding, ResourceName};
use model::diff::differences;
use model::finding::Code;
use model::key::Key;
use model::kinds::policy_types;
use model::object::Object;
use model::resource_type::ResourceType;
use model::snapshot::Snapshot;
use model::{CONTROL_PLANE, dependencies, names};
use serde_json::Value;

pub use self::graph::Graph;
use super::outline::{Group, Instance, Item, Outline};
use super::source::Source;
use super::survey::Survey;
use super::{bundle, checks, extension};

/// Each candidate's copies.
type Copies<'a> = BTreeMap<&'a Key, Vec<(&'a Source, &'a Value)>>;

pub fn outline(survey: &Survey, snapshot: &Snapshot, request: &CreateMigrationRequest) -> Outline {
    let mut copies = Copies::new();
    for source in &survey.sources {
        source
            .candidates()
            .for_each(|(key, live)| copies.entry(key).or_default().push((source, live)));
    }
    let existing = snapshot.policies.keys().chain(snapshot.overrides.keys());
    let mut planner = Planner {
        survey,
        snapshot,
        graph: Graph::of(&survey.sources),
        copies,
        taken_names: existing.cloned().collect(),
        instances: 0,
        outline: Outline {
            clusters: request.clusters.clone(),
            namespace: request.namespace.clone(),
            accept: request.accept.clone(),
            requires_approval: request.require_approval || request.require_other_approver,
            ..Outline::default()
        },
    };
    planner.add_groups();
    planner.add_extensions();
    survey
        .sources
        .iter()
        .for_each(|source| planner.account_for(source));
    planner.check_place();
    planner.check_namesakes();
    planner.check_exclusions(&request.exclude);
    planner.outline
}

struct Planner<'a> {
    survey: &'a Survey,
    snapshot: &'a Snapshot,
    graph: Graph<'a>,
    copies: Copies<'a>,
    taken_names: BTreeSet<Key>,
    instances: usize,
    outline: Outline,
}

impl<'a> Planner<'a> {
    fn clusters(&self, key: &Key) -> Vec<String> {
        self.copies
            .get(key)
            .into_iter()
            .flatten()
            .map(|(source, _)| source.name().to_owned())
            .collect()
    }

    fn is_new(&self, key: &Key) -> bool {
        self.copies.contains_key(key) && !self.survey.templates.contains_key(key)
    }

    /// An object shares its workload's policy if it serves that one alone, in the same clusters.
    /// Otherwise pausing or re-placing the workload would do the same to another's dependency.
    fn add_groups(&mut self) {
        let mut grouped = BTreeSet::new();
        let mut groups = Vec::new();
        for leader in self.graph.keys().into_iter().filter(|key| self.is_new(key)) {
            if !grouped.insert(leader) {
                continue;
            }
            let fits = |key: &&Key| {
                self.is_new(key)
                    && key.namespace == leader.namespace
                    && self.clusters(key) == self.clusters(leader)
            };
            let followers = self
                .graph
                .own_followers(leader)
                .into_iter()
                .filter(fits)
                .filter(|key| grouped.insert(key));
            groups.push([leader].into_iter().chain(followers).collect::<Vec<_>>());
        }
        groups.sort_by_key(|keys| !keys[0].is_definition());
        for keys in groups {
            let [kind, _] = policy_types(keys[0].kind.namespaced);
            let policy = self.free_name(kind, keys[0]);
            self.add_group(policy, &keys, false);
        }
    }

    fn add_extensions(&mut self) {
        let mut by_policy = BTreeMap::<_, Vec<_>>::new();
        for (key, template) in &self.survey.templates {
            by_policy
                .entry(extension::policy_of(key, template))
                .or_default()
                .push(key);
        }
        // Each template with no policy has an obstacle of its own.
        let loose = by_policy
            .remove(&None)
            .into_iter()
            .flatten()
            .map(|key| (None, vec![key]));
        for (policy, keys) in loose.chain(by_policy) {
            let clusters = self.clusters(keys[0]);
            let templates: Vec<_> = keys
                .iter()
                .map(|key| &self.survey.templates[*key])
                .collect();
            let found = policy
                .as_ref()
                .and_then(|policy| self.snapshot.policies.get(policy));
            let obstacle = if keys.iter().all(|key| self.clusters(key) == clusters) {
                extension::obstacle(found, &templates, &clusters, self.snapshot)
            } else {
                Some("the objects of its policy are not all in the same clusters".to_owned())
            };
            match (policy, obstacle) {
                (Some(policy), None) => self.add_group(policy, &keys, true),
                (_, obstacle) => keys.iter().for_each(|key| {
                    self.refuse_existing(key, obstacle.as_deref().unwrap_or_default())
                }),
            }
        }
    }

    fn refuse_existing(&mut self, key: &Key, obstacle: &str) {
        for (source, live) in &self.copies[key] {
            let message = format!(
                "the control plane has {key} already, and it cannot be extended to {}: {obstacle}",
                source.name()
            );
            let differences = differences(live, &self.survey.templates[key]);
            self.outline.findings.push(Finding {
                differences,
                ..Code::TemplateExists.about(key, source.name(), message)
            });
        }
    }

    fn add_group(&mut self, policy: Key, keys: &[&Key], is_extension: bool) {
        let clusters = self.clusters(keys[0]);
        if !is_extension {
            for key in keys {
                self.outline
                    .findings
                    .extend(checks::of_leaders(self.snapshot, key, &clusters));
                self.outline
                    .findings
                    .extend(checks::of_binding_name(self.snapshot, key));
            }
        }
        let items = keys.iter().map(|key| self.item(key)).collect();
        self.outline.groups.push(Group {
            policy,
            clusters,
            is_extension,
            items,
        });
    }

    fn item(&mut self, key: &Key) -> Item {
        let mut instances = Vec::new();
        for (source, live) in &self.copies[key] {
            self.outline
                .findings
                .extend(checks::of_object(self.survey, source, key, live));
            instances.push(Instance {
                cluster: source.name().to_owned(),
                uid: live.uid().to_owned(),
                ordinal: self.instances,
                is_autoscaled: checks::can_retain_replicas(live)
                    && source.autoscaler_of(live).is_some(),
            });
            self.instances += 1;
        }
        let [_, overrides] = policy_types(key.kind.namespaced);
        Item {
            key: key.clone(),
            instances,
            required_by: self.graph.brought_by(key).map(Key::reference),
            overrides: self.free_name(overrides, key),
            extended_uid: self
                .survey
                .templates
                .get(key)
                .map(|template| template.uid().to_owned()),
        }
    }

    fn free_name(&mut self, kind: &ResourceType, object: &Key) -> Key {
        let key = |name: &str| Key::new(kind, &object.namespace, name);
        key(&names::free_policy_name(
            &object.kind.kind,
            &object.name,
            |name| self.taken_names.insert(key(name)),
        ))
    }

    /// Notes what was left out in a member.
    fn account_for(&mut self, source: &Source) {
        let (
            cluster,
            Outline {
                skipped,
                findings,
                definitions,
                ..
            },
        ) = (source.name(), &mut self.outline);
        skipped.extend(
            source
                .absent
                .iter()
                .map(|key| key.skipped(cluster, "ABSENT", "it does not exist".to_owned())),
        );
        skipped.extend(
            source
                .skips
                .iter()
                .map(|(key, skip)| key.skipped(cluster, skip.reason(), skip.message())),
        );
        let is_new = |(key, _): &(&Key, &Value)| definitions.iter().all(|(known, _)| known != *key);
        let new: Vec<_> = source
            .definitions()
            .filter(is_new)
            .map(|(key, _)| (key.clone(), cluster.to_owned()))
            .collect();
        definitions.extend(new);
        for (key, live) in source.candidates() {
            let missing = dependencies::of(live)
                .into_iter()
                .filter(|(needed, optional)| !optional && source.absent.contains(needed));
            findings.extend(missing.map(|(needed, _)| {
                Code::MissingDependency.about(
                    &needed,
                    cluster,
                    format!("{key} refers to {needed}, which does not exist"),
                )
            }));
        }
        findings.extend(source.gaps.iter().map(|gap| {
            Code::TypesNotListed.finding(
                cluster,
                None,
                format!("objects may have been missed: {gap}"),
            )
        }));
        findings.extend(source.unlisted.iter().map(|kind| {
            let message = format!(
                "you may not list {}, so any that belongs to these objects stays the member's own",
                kind.plural
            );
            Code::PartlyChecked.finding(cluster, None, message)
        }));
        if source.roots.is_empty() {
            findings.push(Code::NothingSelected.finding(
                cluster,
                None,
                format!("the request selects nothing in {cluster}"),
            ));
        }
        if source.candidates().next().is_some() {
            findings.extend(checks::of_cluster(&source.cluster));
        }
    }

    /// A binding's name has the kind but not its group, as of a Service and a Knative Service.
    fn check_namesakes(&mut self) {
        let mut by_binding = BTreeMap::new();
        for key in self.copies.keys() {
            let name = names::binding(&key.kind.kind, &key.name);
            if let Some(other) = by_binding.insert((&key.namespace, name), key) {
                let message = format!(
                    "{key} of {} and {other} of {} would share one binding; leave one out",
                    key.kind.api_version, other.kind.api_version
                );
                self.outline
                    .findings
                    .push(Code::NotPropagated.about(key, CONTROL_PLANE, message));
            }
        }
    }

    /// A misspelt name would let through what was meant to stay out.
    fn check_exclusions(&mut self, exclude: &[ResourceName]) {
        for (index, entry) in exclude
            .iter()
            .enumerate()
            .filter(|(_, entry)| !entry.name.is_empty())
        {
            let has_it = |source: &Source| {
                source.skips.keys().any(|key| {
                    key.name == entry.name
                        && source.excluded.get(index).is_some_and(|kind| key.is(kind))
                })
            };
            if !self.survey.sources.iter().any(has_it) {
                let message = format!(
                    "exclude names {} {:?}, and nothing that would be migrated has that name; check its spelling",
                    entry.r#type, entry.name
                );
                self.outline
                    .findings
                    .push(Code::NothingExcluded.finding("", None, message));
            }
        }
    }

    fn check_place(&mut self) {
        if self.copies.keys().any(|key| key.kind.namespaced) {
            self.outline.findings.extend(checks::of_namespace(
                &self.outline.namespace,
                bundle::namespace(self.snapshot, &self.outline.namespace),
            ));
        }
    }
}

#[cfg(test)]
mod tests;
