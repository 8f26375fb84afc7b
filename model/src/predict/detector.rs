//! Karmada's detector: it has a policy claim each template, and copies both into a binding.

use std::borrow::Cow;

use serde_json::Value;

use super::state::{NextBinding, State};
use crate::key::Key;
use crate::kinds::policy_types;
use crate::markers::{CLAIMED_BY, SKIP_AUTO_PROPAGATION, claimant, is_sent_everywhere};
use crate::object::Object;
use crate::policy::{Policy, claim_order};
use crate::{names, workload};

/// Stands for the `resourceVersion` that an edit gives a template.
const NEXT_VERSION: &str = "next";

impl<'a> State<'a> {
    pub fn write_template(&mut self, key: &Key, after: &'a Value, is_exact: bool) {
        let next = self.touch(key);
        let before = next.template.replace(after);
        let is_same = |ignores_markers| {
            is_exact
                && before.is_some_and(|before| {
                    watched(before, ignores_markers) == watched(after, ignores_markers)
                })
        };
        if is_same(false) {
            return;
        }
        let is_karmadas = is_same(true);
        // With the edited template itself in hand, the Works are a measure again.
        next.is_approximate = !is_exact;
        next.is_deleted = false;
        next.is_written = true;
        next.is_edited |= !is_karmadas;
        next.claim = claimant(after);
        let spec = next.binding.as_ref().map(|binding| &binding.spec);
        // The distributor passes an edit on to a dependency, and another controller to a Namespace.
        let is_carried = spec.is_some_and(|spec| {
            spec.required_by
                .iter()
                .any(|requirer| requirer.name != key.binding().name)
        });
        next.needs_rendering |= is_carried || is_sent_everywhere(after);
        let was_claimed = next.claim.is_some();
        self.detect(key, is_karmadas && was_claimed);
    }

    pub fn write_policy(&mut self, key: &Key, after: Option<Policy>) {
        let before = match &after {
            Some(policy) => self
                .policies
                .insert(key.clone(), Cow::Owned(policy.clone())),
            None => self.policies.remove(key),
        };
        if before.as_ref().map(|policy| &policy["spec"])
            == after.as_ref().map(|policy| &policy["spec"])
        {
            return;
        }
        let versions: Vec<_> = before.as_deref().into_iter().chain(&after).collect();
        for template in
            self.keys_where(|template| versions.iter().any(|policy| policy.may_select(template)))
        {
            self.reconsider(&template, key, after.as_ref());
        }
    }

    /// What a policy's new version, or its deletion, does to one template.
    fn reconsider(&mut self, key: &Key, name: &Key, policy: Option<&Policy>) {
        let claim = self.touch(key).claim.clone();
        let holder = claim.as_ref().and_then(|claim| self.policies.get(claim));
        let preempts = policy
            .zip(holder)
            .is_some_and(|(policy, holder)| policy.preempts(holder));
        if claim.is_some_and(|claim| claim != *name) && !preempts {
            return;
        }
        self.read_chain(key);
        let next = self.touch(key);
        let selecting = policy.filter(|policy| {
            next.template
                .is_none_or(|template| policy.selects(template))
        });
        let own_binding = next
            .binding
            .as_mut()
            .filter(|binding| binding.claim.as_ref() == Some(name));
        match (selecting, own_binding) {
            (Some(policy), Some(_)) => self.detect(key, policy.is_lazy()),
            (Some(policy), None) if preempts => {
                next.claim = Some(name.clone());
                next.is_doubtful = true;
                self.detect(key, policy.is_lazy());
            }
            (Some(policy), None) if next.claim.is_none() => self.detect(key, policy.is_lazy()),
            // Karmada removes the markers, and that edit makes even a Lazy policy bind the template.
            (None, Some(binding)) => {
                binding.claim = None;
                next.claim = None;
                self.detect(key, false);
            }
            _ => {}
        }
    }

    /// With `spares_lazy`, the event is one that a Lazy policy does not act on.
    fn detect(&mut self, key: &Key, spares_lazy: bool) {
        let Some(template) = self
            .touch(key)
            .template
            .filter(|template| !self.is_ignored(key, template))
        else {
            return;
        };
        let claimed = self.chains[key]
            .claim
            .as_ref()
            .and_then(|claim| self.policies.get(claim));
        let policy = claimed
            .map(|policy| &**policy)
            .or_else(|| self.best_policy(template));
        let policy = match policy.map(|policy| (policy, self.why_waiting(policy, template))) {
            Some((policy, None)) => Ok(policy.clone()),
            Some((_, Some(why))) => Err(why),
            None => Err("no propagation policy selects it any more".to_owned()),
        };
        let snapshot = self.before;
        let next = self.touch(key);
        next.stale = policy.as_ref().err().cloned();
        let Ok(policy) = policy else {
            return;
        };
        next.claim = Some(policy.key());
        if spares_lazy && policy.is_lazy() {
            // The detector may come to an earlier edit of the template only now.
            if !next.is_edited {
                return;
            }
            next.is_doubtful = true;
        }
        let was_bound = next.needs_scheduling;
        // A Work that stands in for the template has only one cluster's share of the replicas.
        let knows_replicas = next.is_written || !next.is_approximate;
        let binding = next.binding.get_or_insert_default();
        let old = binding.spec.clone();
        bind(binding, &policy, template, snapshot.template(key));
        if !knows_replicas {
            binding.spec.replicas = old.replicas;
        }
        if next.is_written {
            NEXT_VERSION.clone_into(&mut binding.spec.resource.resource_version);
        }
        // An earlier write of the same call may get through before this suspension does.
        next.is_doubtful |=
            was_bound && next.is_edited && old.suspension != binding.spec.suspension;
        next.needs_scheduling |= old != binding.spec;
        next.needs_rendering |= old != binding.spec;
    }

    /// Retries the templates that waited for an override, and doubts each claim that a later policy would have won.
    pub fn finish_claims(&mut self) {
        for key in self.keys_where(|key| self.chains.contains_key(key)) {
            if self.chains[&key].stale.is_some() {
                self.detect(&key, false);
            }
            let next = &self.chains[&key];
            let is_raced = next.claim.is_some()
                && next.template.is_some_and(|template| {
                    next.is_written
                        && claimant(template).is_none()
                        && self.best_policy(template).map(Policy::key) != next.claim
                });
            self.touch(&key).is_doubtful |= is_raced;
        }
    }

    pub fn best_policy(&self, template: &Value) -> Option<&Policy> {
        claim_order(self.policies.values().map(|policy| &**policy), template)
            .first()
            .copied()
    }

    /// `kube-*` is skipped by default, and a binding shows that it is not skipped here.
    fn is_ignored(&self, key: &Key, template: &Value) -> bool {
        let (group, kind) = key.group_kind();
        names::is_never_propagated(group, kind)
            || names::is_reserved_namespace(&key.namespace)
            || (key.namespace.starts_with("kube-") && self.before.binding(key).is_none())
            || !template.label(CLAIMED_BY).is_empty()
    }

    /// Why a policy does not bind a template that it has claimed, or is about to.
    fn why_waiting(&self, policy: &Policy, template: &Value) -> Option<String> {
        if !policy.selects(template) {
            return Some(format!(
                "{} keeps its claim and no longer selects it",
                policy.key()
            ));
        }
        let [_, kind] = policy_types(!policy.namespace().is_empty());
        let mut awaited = policy
            .spec
            .dependent_overrides
            .iter()
            .map(|name| Key::new(kind, policy.namespace(), name));
        let absent = awaited.find(|key| !self.overrides.contains_key(key))?;
        Some(format!(
            "{} waits for {absent}, which is in its dependentOverrides",
            policy.key()
        ))
    }
}

fn bind(binding: &mut NextBinding, policy: &Policy, template: &Value, stored: Option<&Value>) {
    binding.claim = Some(policy.key());
    let spec = &mut binding.spec;
    spec.placement = Some(policy.spec.placement.clone());
    spec.propagate_deps = policy.spec.propagate_deps;
    spec.preserve_resources_on_deletion = policy.spec.preserve_resources_on_deletion;
    spec.conflict_resolution
        .clone_from(&policy.spec.conflict_resolution);
    spec.scheduler_name.clone_from(&policy.spec.scheduler_name);
    let scheduling = spec.suspension.scheduling;
    spec.suspension = policy.spec.suspension.clone();
    spec.suspension.scheduling = scheduling;
    template
        .text("/metadata/resourceVersion")
        .clone_into(&mut spec.resource.resource_version);
    // A dry run's UID is not the one that the template gets.
    if let Some(stored) = stored {
        stored.uid().clone_into(&mut spec.resource.uid);
    }
    let own_count = |object: &Value| i32::try_from(object["spec"]["replicas"].as_i64()?).ok();
    if let Some(replicas) = workload::replicas(template) {
        spec.replicas = replicas;
        spec.replica_requirements = workload::has_requirements(template).then(Default::default);
    } else if spec.is_workload() && stored.and_then(own_count) == Some(spec.replicas) {
        // A custom kind's interpreter has so far gone by spec.replicas.
        spec.replicas = own_count(template).unwrap_or(spec.replicas);
    }
}

/// The part of a template whose change the detector acts on.
fn watched(template: &Value, ignores_markers: bool) -> Value {
    let mut part = template.clone();
    for field in [
        "/status",
        "/metadata/managedFields",
        "/metadata/resourceVersion",
        "/metadata/generation",
    ] {
        part.discard(field);
    }
    let is_users = |key: &str| {
        !ignores_markers || !key.contains(".karmada.io") || key == SKIP_AUTO_PROPAGATION
    };
    part.keep_keys("/metadata/labels", is_users);
    part.keep_keys("/metadata/annotations", is_users);
    part
}
