//! A template as its users think of it: shared values, and for some clusters values of their own.
//!
//! Karmada stores that as a template and override `rules` that know lists by index. `OwnValues` reads the two into
//! what each cluster gets, takes an edit by a `merge` that knows lists by key, and makes a `Rewrite` of the result:
//! the template in its `shape`, and rules that are derived anew.

mod merge;
mod reading;
pub mod rules;
mod shape;
mod stated;
#[cfg(test)]
mod tests;
mod words;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use karmada_gateway_proto::v1::Finding;
use serde_json::Value;

use self::merge::{Merge, Winner};
pub use self::reading::is_refused;
use self::rules::{Rules, SCALED_TO_ZERO};
pub use self::shape::shape;
use crate::cluster::Cluster;
use crate::dependencies::{self, pod_spec};
use crate::derive::Derivation;
use crate::finding::Code;
use crate::key::Key;
use crate::lists::drop_void;
use crate::object::{Object, overlap};
use crate::policy::{OverridePolicy, Policy};
use crate::portable::portable;
use crate::snapshot::Snapshot;
use crate::text::some_of;
use crate::{CONTROL_PLANE, overriders, patches, services, variables, workload};

/// Stands for a cluster's share of divided replicas, so that only a count of its own differs from it.
const SHARE: i32 = -1;

pub struct OwnValues<'a> {
    key: &'a Key,
    snapshot: &'a Snapshot,
    /// The gateway's policies for the template, in their order. The first is the one to keep.
    policies: Vec<&'a OverridePolicy>,
    /// The first as it was, if a rewrite has stopped before it changed the template.
    former: Option<OverridePolicy>,
    /// Others' policies that run before them, and after.
    earlier: Vec<&'a OverridePolicy>,
    later: Vec<&'a OverridePolicy>,
    /// What the gateway's policy is called, or would be.
    name: Key,
    placed: BTreeSet<String>,
    is_divided: bool,
    /// As the control plane has it, or would.
    template: Value,
    shared: Value,
    /// What each cluster gets, after the earlier policies and before a stop.
    copies: BTreeMap<String, Value>,
    /// The clusters that a stop leaves out, if there is one: as stored, and as it is to be.
    stored_stop: Option<BTreeSet<String>>,
    stop: Option<BTreeSet<String>>,
    pub findings: Vec<Finding>,
}

/// What the control plane must hold for each cluster to get its values.
pub struct Rewrite {
    /// The policy's name.
    pub name: Key,
    /// With no rules, it is not needed.
    pub policy: Value,
    /// The gateway's policies for the template as they are stored. Those with another name are to go.
    pub stored: Vec<Value>,
    /// The merge patch that gives the template its shape and its marks; empty if it has them.
    pub template_patch: Value,
    /// The members whose replicas are retained and must first be raised from none, with the count unless it is divided.
    pub starting: BTreeMap<String, Option<i64>>,
    /// Without it some cluster would get something else. Otherwise it only makes the rules safe.
    pub is_required: bool,
}

impl OwnValues<'_> {
    pub fn has_policy(&self) -> bool {
        !self.policies.is_empty()
    }

    pub fn is_stopped(&self) -> bool {
        self.stop.is_some()
    }

    /// What a cluster gets that has no values of its own.
    pub fn shared(&self) -> Value {
        let mut shared = self.shared.clone();
        let count = workload::count(&self.template).and_then(|count| i32::try_from(count).ok());
        count
            .iter()
            .filter(|_| self.is_divided)
            .for_each(|count| workload::set_replicas(&mut shared, *count));
        shared
    }

    /// What a cluster gets, before the policies that run after the gateway's.
    pub fn current(&self, cluster: &str) -> Result<Value, String> {
        let mut copy = self.copy_for(cluster)?;
        let target = self
            .snapshot
            .binding(self.key)
            .and_then(|binding| binding.spec.scheduled_in(cluster));
        if stops(&self.stop, cluster) {
            workload::set_replicas(&mut copy, 0);
        } else if workload::count(&copy) == Some(SHARE.into()) {
            workload::set_replicas(&mut copy, target.map_or(0, |target| target.replicas));
        }
        Ok(copy)
    }

    /// What a cluster gets in the end.
    pub fn rendered(&self, cluster: &str) -> Result<Value, String> {
        overriders::render(self.current(cluster)?, &self.later, &self.cluster(cluster))
    }

    fn copy_for(&self, cluster: &str) -> Result<Value, String> {
        match self.copies.get(cluster) {
            Some(copy) => Ok(copy.clone()),
            None => self.after_earlier(self.shared.clone(), cluster),
        }
    }

    /// What the object refers to in each cluster that it is placed in.
    pub fn dependencies(&self) -> BTreeMap<String, BTreeSet<Key>> {
        let placed = self
            .copies
            .iter()
            .filter(|(cluster, _)| self.placed.contains(*cluster));
        placed
            .map(|(cluster, copy)| {
                (
                    cluster.clone(),
                    dependencies::of(copy).into_keys().collect(),
                )
            })
            .collect()
    }

    /// Takes the count of an edited template. If that is none, it may put the old one back and stop the copies instead.
    /// With `starts`, the caller has asked for its count, even if that is the one stored.
    pub fn scale(&mut self, edited: &mut Value, starts: bool) {
        let (before, asked) = (workload::count(&self.template), workload::count(edited));
        if asked != Some(0) {
            self.stop.take_if(|_| starts || asked != before);
            return;
        }
        let binding = self.snapshot.binding(self.key).map(|binding| &binding.spec);
        let is_counted =
            workload::replicas(edited).is_some() || binding.is_some_and(|spec| spec.is_workload());
        let is_dropped = is_counted
            && (workload::has_requirements(edited)
                || self.is_divided
                || workload::replicas(edited).is_none());
        let has_own_count = self
            .copies
            .values()
            .any(|copy| workload::count(copy) != workload::count(&self.shared));
        if self.is_stopped() || is_dropped || has_own_count || workload::retains_replicas(edited) {
            self.stop = Some(BTreeSet::new());
            let kept = before
                .and_then(|count| i32::try_from(count).ok())
                .unwrap_or_default();
            workload::set_replicas(edited, kept.max(1));
        }
    }

    /// Carries an edit of the template over to each cluster. `patch` is the edit, if it was a strategic merge patch,
    /// which may delete what only the rules hold. A whole manifest may be one cluster's, unknown to its sender.
    pub fn edit(
        &mut self,
        edited: &Value,
        patch: Option<&Value>,
        is_manifest: bool,
    ) -> Result<(), String> {
        let [mut old, new] = [&self.template, edited].map(|template| bare(self.form(template)));
        if pod_spec(&old) != pod_spec(&new) {
            self.drop_hidden_variables(&old);
        }
        match patch {
            Some(patch) => stated::by_patch(&mut old, &new, &self.shared, patch),
            None if is_manifest => stated::by_manifest(&mut old, &new, &self.shared),
            None => {}
        }
        let mut shared = Merge::new(Winner::Edit).run(&old, &new, &self.shared);
        patch
            .iter()
            .for_each(|patch| patches::apply_deletions(&mut shared, patch));
        let shared = bare(shared);
        let mut merges = BTreeMap::new();
        for (cluster, copy) in self.copies.clone() {
            let mut merge = Merge::new(Winner::Copy);
            let [old, new] =
                [&self.shared, &shared].map(|object| self.after_earlier(object.clone(), &cluster));
            let mut merged = merge.run(&old?, &new?, &copy);
            patch
                .iter()
                .for_each(|patch| patches::apply_deletions(&mut merged, patch));
            self.set_copy(&cluster, merged);
            merges.extend(self.placed.contains(&cluster).then_some((cluster, merge)));
        }
        (self.template, self.shared) = (edited.clone(), shared);
        self.report(&merges, is_manifest);
        Ok(())
    }

    /// Changes one cluster's object from `old` to `new`, which are as Karmada would render them.
    pub fn edit_in(&mut self, cluster: &str, old: &Value, new: &Value) -> Result<(), String> {
        if let Some(started) = self
            .stop
            .as_mut()
            .filter(|_| workload::count(new) != Some(0))
        {
            started.insert(cluster.to_owned());
            self.stop.take_if(|started| self.placed.is_subset(started));
        }
        let copy = self.copy_for(cluster)?;
        let [old, new] = [old, new].map(|object| bare(portable(object)));
        self.set_copy(cluster, Merge::new(Winner::Edit).run(&old, &new, &copy));
        Ok(())
    }

    fn set_copy(&mut self, cluster: &str, copy: Value) {
        let mut copy = bare(copy);
        let old = self
            .copies
            .get(cluster)
            .filter(|_| self.placed.contains(cluster));
        let live = self.snapshot.live.seen(self.key, cluster);
        let live = (!live.is_unknown()).then(|| live.present().copied().unwrap_or(&Value::Null));
        if old.is_some_and(|old| !services::keep_renamed_ports(old, &mut copy, live)) {
            let message = format!(
                "{cluster} could not be read, and would give a renamed port of {} a new node port; \
                 try again when it can be read, or keep the port's name",
                self.key
            );
            self.findings
                .push(Code::ImpactUnknown.about(self.key, cluster, message));
        }
        self.copies.insert(cluster.to_owned(), copy);
    }

    /// A template that has gained an appended variable's namesake gives the pods both. They restart now anyway.
    fn drop_hidden_variables(&mut self, template: &Value) {
        let mut stated = BTreeMap::new();
        variables::for_each_list(&mut template.clone(), &mut |container, list| {
            drop(stated.insert(container.to_owned(), list.clone()))
        });
        for copy in self.copies.values_mut().chain([&mut self.shared]) {
            variables::for_each_list(copy, &mut |container, list| {
                let stated = stated.get(container).map_or(&[][..], Vec::as_slice);
                let counts = |list: &[Value]| {
                    let mut counts = BTreeMap::<_, usize>::new();
                    list.iter().for_each(|variable| {
                        *counts.entry(variable.text("/name").to_owned()).or_default() += 1
                    });
                    counts
                };
                let (in_template, in_copy) = (counts(stated), counts(list));
                let is_hidden = |variable: &&Value| {
                    let name = variable.text("/name");
                    in_template[name] == 1 && in_copy.get(name) > Some(&1)
                };
                let mut hidden: HashSet<_> = stated.iter().filter(is_hidden).collect();
                list.retain(|variable| !hidden.remove(variable));
            });
        }
    }

    fn report(&mut self, merges: &BTreeMap<String, Merge>, is_manifest: bool) {
        let key = self.key;
        for (cluster, merge) in merges {
            let masked: BTreeSet<_> = merge.masked.iter().collect();
            if !masked.is_empty() {
                let message = format!(
                    "the edit of {} does not reach {key} in {cluster}, which has a value of its own; \
                     to change that, PATCH the object's clusters/{cluster}",
                    some_of(masked)
                );
                self.findings
                    .push(Code::MasksEdits.about(key, cluster, message));
            }
            let is_reached = |path: &&String| {
                !merge
                    .masked
                    .iter()
                    .chain(&merge.echoed)
                    .any(|own| overlap(own, path))
            };
            let mut sources = merges.iter().filter(|_| is_manifest);
            let spread = sources
                .find_map(|(source, other)| Some((source, other.echoed.iter().find(is_reached)?)));
            if let Some((source, path)) = spread {
                let message = format!(
                    "the manifest has {source}'s own value at {path} of {key}, which {cluster} would get too; \
                     if that is not meant, start from the manifest that GET /v1/export gives"
                );
                self.findings
                    .push(Code::OwnValueSpreads.about(key, cluster, message));
            }
        }
    }

    /// `None` if the control plane holds all this already.
    pub fn rewrite(&mut self) -> Result<Option<Rewrite>, String> {
        let current = self.stated(&self.template);
        let mut own = Vec::new();
        for (cluster, copy) in &self.copies {
            let input = self.after_earlier(self.shared.clone(), cluster)?;
            own.push(Merge::new(Winner::Edit).run(&input, copy, &self.shared));
        }
        let mut template = without_brackets(current.clone());
        shape(&mut template, &self.shared, &Vec::from_iter(&own));
        drop_void(&mut template);

        let input = self.as_rendered(&template);
        let mut rules = Rules::new(Derivation::between(&input, &self.shared).overriders());
        for (cluster, copy) in &self.copies {
            let overriders =
                Derivation::between(&self.after_earlier(input.clone(), cluster)?, copy)
                    .overriders();
            if let Err(why) = rules::check_size(&overriders) {
                let message = format!("no override can be made for {}: {why}", self.key);
                self.findings
                    .push(Code::FailingOverride.about(self.key, cluster, message));
            }
            rules.add(cluster, overriders);
        }
        let mut rules = rules.into_json();
        rules.extend(
            self.stop
                .iter()
                .map(|started| rules::stop_except(&template, started)),
        );
        let awaits = |policy: &Policy| {
            policy
                .items("/spec/dependentOverrides")
                .iter()
                .any(|name| *name == self.name.name)
        };
        if rules.is_empty() && self.has_policy() && self.snapshot.policies.values().any(awaits) {
            rules.push(rules::placeholder());
        }

        let mut template_patch = patches::merge_patch(&current, &template);
        let mark = self.stop.as_ref().map(rules::stop_mark);
        if self.template.annotation(SCALED_TO_ZERO) != mark.unwrap_or_default() {
            template_patch["metadata"]["annotations"][SCALED_TO_ZERO] = mark.into();
        }
        let stored: Vec<_> = self
            .policies
            .iter()
            .map(|policy| Value::clone(policy))
            .collect();
        let is_stored = match stored.as_slice() {
            [] => rules.is_empty(),
            [only] => {
                only.items("/spec/overrideRules") == rules
                    && !only.annotation(rules::WRITTEN_FOR).is_empty()
            }
            _ => false,
        };
        if is_stored && template_patch == serde_json::json!({}) {
            return Ok(None);
        }
        let is_starting = |rule: &Value| *rule == rules::unretain();
        let was_starting = stored
            .iter()
            .any(|policy| policy.items("/spec/overrideRules").iter().any(is_starting));
        let is_starting = |cluster: &&String| {
            (was_starting || stops(&self.stored_stop, cluster)) && !stops(&self.stop, cluster)
        };
        let starting = self
            .placed
            .iter()
            .filter(is_starting)
            .filter(|_| workload::retains_replicas(&template));
        let count = |cluster: &String| {
            self.copies
                .get(cluster)
                .and_then(workload::count)
                .filter(|count| *count >= 0)
        };
        let starting = starting
            .map(|cluster| (cluster.clone(), count(cluster)))
            .collect();
        if mark == Some(rules::WHOLLY) && self.stop != self.stored_stop {
            let message = format!(
                "Karmada would take {} out of its clusters at no replicas, so its template keeps its count and {} sets \
                 none; scale it up through the gateway",
                self.key, self.name
            );
            self.findings
                .push(Code::ZeroReplicas.about(self.key, CONTROL_PLANE, message));
        }
        Ok(Some(Rewrite {
            name: self.name.clone(),
            policy: rules::policy(&self.name, self.key, &input, &rules),
            starting,
            is_required: self.stop != self.stored_stop || !self.is_delivered(),
            stored,
            template_patch,
        }))
    }

    /// Whether the stored rules give each cluster its values.
    fn is_delivered(&self) -> bool {
        let input = self.as_rendered(&self.stated(&self.template));
        let is_given = |(cluster, copy): (&String, &Value)| {
            let given = self.render(input.clone(), Some(cluster));
            given.is_ok_and(|given| services::misfits(&given).is_empty() && bare(given) == *copy)
        };
        self.copies.iter().all(is_given)
    }

    /// A stored template without what the control plane has added to it.
    fn stated(&self, template: &Value) -> Value {
        let mut stated = portable(template);
        services::allocated_ports(template)
            .iter()
            .for_each(|port| stated.discard(port));
        drop_void(&mut stated);
        stated
    }

    /// A template as the overrides get it, but for the count of a Job, which is not the user's.
    fn form(&self, template: &Value) -> Value {
        let mut form = services::with_unknown_ports(&self.stated(template));
        if self.is_divided {
            workload::set_replicas(&mut form, SHARE);
        }
        form
    }

    fn as_rendered(&self, stated: &Value) -> Value {
        let mut input = as_scheduled(stated);
        if self.is_divided {
            workload::set_replicas(&mut input, SHARE);
        }
        input
    }

    fn cluster(&self, name: &str) -> Cluster {
        let known = self.snapshot.clusters.get(name).cloned();
        known
            .or_else(|| Cluster::parse(serde_json::json!({"metadata": {"name": name}})).ok())
            .unwrap_or_default()
    }

    fn after_earlier(&self, object: Value, cluster: &str) -> Result<Value, String> {
        match self.earlier.as_slice() {
            [] => Ok(object),
            earlier => overriders::render(object, earlier, &self.cluster(cluster)),
        }
    }
}

fn stops(stop: &Option<BTreeSet<String>>, cluster: &str) -> bool {
    stop.as_ref()
        .is_some_and(|started| !started.contains(cluster))
}

/// What the overrides get of a template whose every cluster runs all its replicas. Karmada lowers a Job's parallelism
/// to its completions.
pub fn as_scheduled(template: &Value) -> Value {
    let mut input = services::with_unknown_ports(template);
    workload::replicas(template)
        .into_iter()
        .for_each(|count| workload::set_replicas(&mut input, count));
    input
}

/// A patched copy, with the defaults that the control plane has filled in when it was `sent` there as a template.
pub fn with_defaults(patched: &Value, sent: &Value, tried: &Value) -> Value {
    let tried = crate::adoption::template_of(&portable(tried));
    bare(Merge::new(Winner::Edit).run(sent, &tried, patched))
}

/// An object without what only the rules need, or what its member would drop.
fn bare(object: Value) -> Value {
    let mut object = without_brackets(object);
    services::conform(&mut object);
    object
}

fn without_brackets(mut object: Value) -> Value {
    variables::for_each_list(&mut object, &mut |_, list| {
        list.retain(|variable| !variables::is_bracket(variable))
    });
    drop_void(&mut object);
    object
}
