//! Reads each cluster's values from the rules, also after an edit by kubectl has made those fail.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::merge::{Merge, Winner};
use super::{OwnValues, bare, rules};
use crate::key::Key;
use crate::kinds::policy_types;
use crate::lists::has_twins;
use crate::object::Object;
use crate::policy::{OverridePolicy, override_order};
use crate::snapshot::{Chain, Snapshot};
use crate::variables::{self, TRIPWIRE};
use crate::{names, overriders, workload};

impl<'a> OwnValues<'a> {
    /// `overrides` are all the policies that may bear on the template. It fails if they cannot be made sense of.
    pub fn read(
        key: &'a Key,
        template: &Value,
        snapshot: &'a Snapshot,
        overrides: &[&'a OverridePolicy],
    ) -> Result<Self, String> {
        let selecting = override_order(overrides.iter().copied(), template);
        let is_own = |policy: &&OverridePolicy| rules::is_own(policy, key);
        let policies: Vec<_> = selecting.iter().copied().filter(is_own).collect();
        let earlier: Vec<_> = selecting
            .iter()
            .copied()
            .take_while(|policy| !is_own(policy))
            .collect();
        let binding = snapshot.binding(key);
        let mut values = Self {
            key,
            snapshot,
            name: policies.first().map_or_else(
                || free_name(key, &earlier, overrides),
                |policy| policy.key(),
            ),
            later: selecting[earlier.len()..]
                .iter()
                .copied()
                .filter(|policy| !is_own(policy))
                .collect(),
            former: policies
                .first()
                .and_then(|policy| OverridePolicy::parse(rules::former(policy, template)?).ok()),
            policies,
            earlier,
            placed: snapshot
                .chains
                .get(key)
                .map(Chain::clusters)
                .unwrap_or_default(),
            is_divided: binding
                .and_then(|binding| binding.spec.placement.as_ref())
                .is_some_and(|placement| placement.divides_replicas())
                && binding.is_some_and(|binding| binding.spec.is_workload()),
            template: template.clone(),
            shared: Value::Null,
            copies: BTreeMap::new(),
            stored_stop: None,
            stop: None,
            findings: Vec::new(),
        };
        values.shared = values.copy_in(None)?;
        let targets = values
            .live_policies()
            .flat_map(|policy| policy.rules())
            .map(|rule| &rule.target_cluster);
        let named = targets.flat_map(|target| target.cluster_names.iter().chain(&target.exclude));
        for cluster in named
            .chain(&values.placed)
            .cloned()
            .collect::<BTreeSet<_>>()
        {
            let copy = values.copy_in(Some(&cluster))?;
            values.copies.insert(cluster, copy);
        }
        values.notice_stop();
        Ok(values)
    }

    /// What a cluster gets; with none, one that has no values of its own.
    fn copy_in(&self, cluster: Option<&str>) -> Result<Value, String> {
        let form = self.form(&self.template);
        let fault = match self.render(form.clone(), cluster) {
            Ok(copy) if !is_refused(&copy) && !self.is_fenced_off() => return Ok(bare(copy)),
            Ok(_) => "its lists have shifted".to_owned(),
            Err(why) => why,
        };
        let recorded = self
            .live_policies()
            .filter_map(|policy| rules::written_for(policy, &form))
            .last();
        let old = recorded.ok_or(fault)?;
        let copy = self.render(old.clone(), cluster)?;
        let [old, new] = [old, form].map(|template| match cluster {
            Some(cluster) => self.after_earlier(template, cluster).map(bare),
            None => Ok(bare(template)),
        });
        Ok(bare(Merge::new(Winner::Copy).run(
            &old?,
            &new?,
            &bare(copy),
        )))
    }

    /// Whether a rewrite has stopped halfway, so that the rules are for another template than this.
    fn is_fenced_off(&self) -> bool {
        let mut all = self
            .live_policies()
            .flat_map(|policy| policy.items("/spec/overrideRules"));
        all.any(|rule| {
            rules::is_fence(rule)
                && self
                    .template
                    .pointer(rule.text("/overriders/plaintext/0/path"))
                    .is_none()
        })
    }

    /// Runs the earlier policies and then the gateway's, without their special rules.
    pub(super) fn render(&self, template: Value, cluster: Option<&str>) -> Result<Value, String> {
        let special = [rules::stop(&template), rules::unretain()];
        let mut object = match cluster {
            Some(cluster) => self.after_earlier(template, cluster)?,
            None => template,
        };
        let cluster = self.cluster(cluster.unwrap_or_default());
        for overriders in self
            .live_policies()
            .flat_map(|policy| policy.overriders_for(&cluster))
        {
            let rule = json!({"overriders": overriders});
            if !special.contains(&rule) && !rules::is_fence(&rule) {
                apply(overriders, &mut object)?;
            }
        }
        Ok(object)
    }

    /// Those whose rules the first has not taken over.
    fn live_policies(&self) -> impl Iterator<Item = &OverridePolicy> {
        let first = self.former.as_ref().or(self.policies.first().copied());
        let replaced = first.map_or("", |first| first.annotation(rules::REPLACES));
        let others = self.policies.iter().copied().skip(1);
        first.into_iter().chain(
            others.filter(move |policy| !replaced.split(',').any(|name| name == policy.name())),
        )
    }

    /// The workload is stopped if no cluster has replicas, by the rule for that or by a count of its own.
    fn notice_stop(&mut self) {
        let (stop, path) = (
            rules::stop(&self.template),
            workload::count_path(&self.template),
        );
        // The last step that sets a cluster's count is the stop's, unless it was started or added since.
        let is_started = |cluster: &&String| {
            let cluster = self.cluster(cluster);
            let rules = self
                .live_policies()
                .flat_map(|policy| policy.overriders_for(&cluster));
            let mut after_stop = rules
                .skip_while(|overriders| **overriders != stop["overriders"])
                .peekable();
            after_stop.peek().is_none()
                || after_stop
                    .flat_map(|overriders| overriders.items("/plaintext"))
                    .any(|step| step["path"] == path && step["value"] != 0)
        };
        let mut all = self
            .live_policies()
            .flat_map(|policy| policy.items("/spec/overrideRules"));
        let has_rule = all.any(|rule| rule["overriders"] == stop["overriders"]);
        drop(all);
        self.stop = has_rule.then(|| self.copies.keys().filter(is_started).cloned().collect());

        let count = workload::count(&self.shared)
            .filter(|count| *count != 0)
            .and_then(|count| i32::try_from(count).ok());
        let has_none =
            |cluster: &String| self.copies.get(cluster).and_then(workload::count) == Some(0);
        if let Some(count) =
            count.filter(|_| !self.placed.is_empty() && self.placed.iter().all(has_none))
        {
            self.stop = Some(BTreeSet::new());
            let idle = self
                .copies
                .values_mut()
                .filter(|copy| workload::count(copy) == Some(0));
            idle.for_each(|copy| workload::set_replicas(copy, count));
        }
        self.stored_stop = self.stop.clone();
    }
}

/// Like `overriders::apply`, but a field that is to be removed may be gone already.
fn apply(overriders: &Value, object: &mut Value) -> Result<(), String> {
    let mut others = overriders.clone();
    others.discard("/plaintext");
    overriders::apply(&others, object)?;
    let is_checked = |step: &Value| {
        let last = step.text("/path").rsplit('/').next().unwrap_or_default();
        let is_check = last.starts_with(crate::derive::LENGTH_CHECK)
            || step.text("/path").ends_with(variables::BRACKET_FIELD);
        step["operator"] != "remove" || is_check || last.parse::<usize>().is_ok()
    };
    for step in overriders.items("/plaintext") {
        let outcome = overriders::apply(&json!({"plaintext": [step]}), object);
        if is_checked(step) {
            outcome?;
        }
    }
    Ok(())
}

/// Whether the checks that are left to the member would fail there.
pub fn is_refused(copy: &Value) -> bool {
    let mut is_tripped = false;
    variables::for_each_list(&mut copy.clone(), &mut |_, list| {
        is_tripped |= list.iter().any(|variable| variable["name"] == TRIPWIRE)
    });
    is_tripped || has_twins(copy)
}

/// Of the policies that name a template, the last by name runs last.
fn free_name(key: &Key, selecting: &[&OverridePolicy], all: &[&OverridePolicy]) -> Key {
    let [_, kind] = policy_types(key.kind.namespaced);
    let name = |name: &str| Key::new(kind, &key.namespace, name);
    let is_free = |candidate: &str| all.iter().all(|policy| policy.key() != name(candidate));
    let usual = names::free_policy_name(&key.kind.kind, &key.name, is_free);
    let rivals = selecting.iter().filter(|policy| {
        policy
            .spec
            .resource_selectors
            .iter()
            .any(|selector| selector.name == key.name)
    });
    match rivals
        .map(|policy| policy.name())
        .max()
        .filter(|last| *last > usual.as_str())
    {
        Some(last) => {
            let mut numbered = (1..).map(|number: u64| format!("{last}-own-{number}"));
            name(
                &numbered
                    .find(|candidate| is_free(candidate))
                    .unwrap_or(usual),
            )
        }
        None => name(&usual),
    }
}
