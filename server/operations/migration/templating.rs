//! One template and one override policy, from which each cluster gets exactly what it runs.

use karmada_gateway_proto::v1::Finding;
use model::cluster::Cluster;
use model::derive::Derivation;
use model::diff::differences;
use model::finding::Code;
use model::markers::RETAIN_REPLICAS;
use model::object::{LAST_APPLIED, Object, overlap};
use model::overriders::{self, apply_policy};
use model::own_values::rules::{self, Rules, SCALED_TO_ZERO};
use model::own_values::{as_scheduled, shape};
use model::policy::{OverridePolicy, override_order};
use model::portable::portable;
use model::snapshot::Snapshot;
use model::text::some_of;
use model::{CONTROL_PLANE, adoption, ownership, services, workload};
use serde_json::Value;

use super::outline::Item;

pub struct Templating<'a> {
    item: &'a Item,
    snapshot: &'a Snapshot,
    /// The member's object for each of the item's instances.
    live: Vec<&'a Value>,
    /// What each member's Work must hold, but for a stop.
    wanted: Vec<Value>,
    /// The instance from which the others differ least.
    base: usize,
    /// No copy has replicas, and Karmada would place no such template.
    is_stopped: bool,
    pub findings: Vec<Finding>,
}

impl<'a> Templating<'a> {
    pub fn new(item: &'a Item, live: Vec<&'a Value>, snapshot: &'a Snapshot) -> Self {
        let wanted = live.iter().zip(&item.instances).map(|(live, instance)| {
            let mut wanted = adoption::without_written_metadata(live);
            wanted.keep_keys("/metadata/annotations", |key| key != LAST_APPLIED);
            let keeps_ports = snapshot
                .clusters
                .get(&instance.cluster)
                .is_some_and(Cluster::keeps_node_ports);
            if keeps_ports && live["metadata"]["managedFields"].is_array() {
                services::allocated_ports(live)
                    .iter()
                    .for_each(|port| wanted.discard(port));
            }
            if instance.is_autoscaled {
                wanted.set_metadata("labels", RETAIN_REPLICAS, "true");
            }
            wanted
        });
        let mut wanted: Vec<_> = wanted.collect();
        let is_idle =
            |copy: &Value| workload::count(copy) == Some(0) && !workload::retains_replicas(copy);
        let is_stopped = item.extended_uid.is_none()
            && wanted.iter().all(is_idle)
            && wanted.iter().any(workload::has_requirements);
        wanted
            .iter_mut()
            .filter(|_| is_stopped)
            .for_each(|copy| workload::set_replicas(copy, 1));

        let distinct =
            (0..wanted.len()).filter(|index| !wanted[..*index].contains(&wanted[*index]));
        let cost = |base: &usize| {
            let derivations = wanted
                .iter()
                .map(|copy| Derivation::between(&wanted[*base], copy));
            let steps =
                derivations.map(|derivation| derivation.paths.len() + derivation.masked.len());
            (
                workload::count(&wanted[*base]) == Some(0),
                steps.sum::<usize>(),
            )
        };
        let base = distinct.min_by_key(cost).unwrap_or_default();
        Self {
            item,
            snapshot,
            live,
            wanted,
            base,
            is_stopped,
            findings: Vec::new(),
        }
    }

    /// What a cluster gets that the object is placed in later.
    fn shared(&self) -> Value {
        let mut shared = self.wanted[self.base].clone();
        services::make_shareable(&mut shared);
        if workload::count(&shared) == Some(0) && self.wanted.iter().any(workload::has_requirements)
        {
            workload::set_replicas(&mut shared, 1);
        }
        shared
    }

    pub fn template(&self) -> Value {
        let shared = self.shared();
        let mut template = adoption::template_of(&shared);
        shape(&mut template, &shared, &Vec::from_iter(&self.wanted));
        adoption::make_placeable(&mut template);
        let own_record = self.live[self.base].annotation(LAST_APPLIED);
        let is_common = self
            .live
            .iter()
            .all(|live| live.annotation(LAST_APPLIED) == own_record);
        let record = match own_record {
            _ if is_common && !own_record.is_empty() => Some(own_record.to_owned()),
            _ if adoption::tool(&template).is_some() => None,
            _ => ownership::last_applied(&template, &self.deployed_fields(&template)),
        };
        record
            .iter()
            .for_each(|record| template.set_metadata("annotations", LAST_APPLIED, record));
        template
    }

    /// The fields of the template that its next apply is to own.
    pub fn deployed_fields(&self, template: &Value) -> Value {
        ownership::deployed_fields(self.live[self.base], template)
    }

    /// What to create, given what the control plane made of `template` in a dry run, if it could be tried.
    pub fn as_stored(&mut self, template: &Value, tried: Option<&Value>) -> Value {
        let mut stored = tried.map_or_else(|| template.clone(), portable);
        services::node_ports(&stored)
            .iter()
            .for_each(|port| stored.discard(port));
        let altered = Derivation::between(template, &stored).paths;
        let key = &self.item.key;
        if !altered.is_empty() {
            let message = format!(
                "the control plane drops or defaults {} of {key}; overrides undo that for the members",
                some_of(altered)
            );
            self.findings
                .push(Code::FieldsRestored.about(key, CONTROL_PLANE, message));
        }
        if self.is_stopped {
            stored.set_metadata("annotations", SCALED_TO_ZERO, rules::WHOLLY);
            let message = format!(
                "Karmada places no workload without replicas, so the template of {key} has one and \
                 an override sets none; scale it up through the gateway"
            );
            self.findings
                .push(Code::ZeroReplicas.about(key, CONTROL_PLANE, message));
        }
        stored
    }

    /// The override policy that makes each member's object of `stored`, if any is needed.
    pub fn overrides(&mut self, stored: &Value) -> Option<Value> {
        let mut stated = portable(stored);
        services::allocated_ports(stored)
            .iter()
            .for_each(|port| stated.discard(port));
        let input = as_scheduled(&stated);
        let Item {
            key,
            overrides: own,
            instances,
            extended_uid,
            ..
        } = self.item;
        let place = OverridePolicy::parse(rules::policy(own, key, &input, &[])).ok()?;
        let ordered = override_order(self.snapshot.overrides.values().chain([&place]), &input);
        let mut halves = ordered.split(|policy| std::ptr::eq(*policy, &place));
        let [earlier, later] = [(); 2].map(|()| halves.next().unwrap_or_default());

        // An extension's policy is for its own clusters alone, until the job has merged it with the template's first.
        let shared = Derivation::between(&input, &with_record(self.shared(), &input));
        let mut rules = Rules::new(if extended_uid.is_none() {
            shared.overriders()
        } else {
            Vec::new()
        });
        for (index, instance) in instances.iter().enumerate() {
            let cluster = &self
                .snapshot
                .clusters
                .get(&instance.cluster)
                .cloned()
                .unwrap_or_default();
            let overriders = self.overriders(index, &input, cluster, [earlier, later]);
            rules.add(&instance.cluster, overriders.unwrap_or_default());
        }
        let mut rules = rules.into_json();
        rules.extend(self.is_stopped.then(|| rules::stop(&input)));
        (!rules.is_empty()).then(|| rules::policy(own, key, &input, &rules))
    }

    /// Others' override policies run too: the broader ones before ours, which can take their work back.
    fn overriders(
        &mut self,
        index: usize,
        input: &Value,
        cluster: &Cluster,
        [earlier, later]: [&[&OverridePolicy]; 2],
    ) -> Option<Vec<Value>> {
        let key = &self.item.key;
        let (name, live) = (&self.item.instances[index].cluster, self.live[index]);
        let is_extended = |policy: &&OverridePolicy| {
            self.item.extended_uid.is_some() && rules::is_own(policy, key)
        };
        let (ours, others): (Vec<_>, Vec<_>) = earlier.iter().copied().partition(is_extended);
        let mut rendered = input.clone();
        let meddlers = self.apply_others(&others, cluster, &mut rendered)?;
        let imposed = Derivation::between(input, &rendered).paths;
        if !ours.is_empty() {
            rendered.clone_from(input);
            self.apply_others(earlier, cluster, &mut rendered)?;
        }
        let mut wanted = self.wanted[index].clone();
        if workload::retains_replicas(&wanted) {
            wanted["spec"]["replicas"] = rendered["spec"]["replicas"].clone();
        }
        // A Work that lacks the record leaves the member's own in place. Another cluster's may hold its Secret values.
        let own_record = live.annotation(LAST_APPLIED);
        if own_record == rendered.annotation(LAST_APPLIED)
            || own_record.is_empty() && self.item.extended_uid.is_none()
        {
            wanted = with_record(wanted, &rendered);
        }
        let derivation = Derivation::between(&rendered, &wanted);

        let mut findings = Vec::new();
        if imposed.iter().any(|path| {
            derivation
                .paths
                .iter()
                .any(|ours| overlap(ours, path.trim_end_matches("/-")))
        }) {
            let message = format!(
                "{} would change {key} in {name}; if accepted, an override keeps the object as it is",
                some_of(meddlers)
            );
            findings.push(Finding {
                differences: differences(live, &rendered),
                ..Code::BroadOverride.about(key, name, message)
            });
        }
        let is_users = |path: &&String| !path.ends_with("last-applied-configuration");
        let is_secret = |path: &&String| input.is_secret() && !path.starts_with("/metadata/labels");
        let secrets: Vec<_> = derivation
            .paths
            .iter()
            .filter(is_users)
            .filter(is_secret)
            .collect();
        if !secrets.is_empty() {
            let message = format!(
                "{key} has its own {} in {name}; if accepted, those values go into an override policy, which is no Secret",
                some_of(secrets)
            );
            findings.push(Code::SecretDiffers.about(key, name, message));
        }
        let masked = match self.item.extended_uid {
            Some(_) => derivation.masked.clone(),
            None => Derivation::between(&self.shared(), &self.wanted[index]).masked,
        };
        let is_retained =
            |path: &&String| workload::retains_replicas(&wanted) && *path == "/spec/replicas";
        let masked: Vec<_> = masked
            .iter()
            .filter(|path| is_users(path) && !is_retained(path) && !path.ends_with("odePort"))
            .collect();
        if !masked.is_empty() {
            let message = format!(
                "{key} has values of its own in {name}, at {}, so edits of those in the template will not reach it there",
                some_of(masked)
            );
            findings.push(Code::MasksEdits.about(key, name, message));
        }
        self.findings.extend(findings);

        let overriders = derivation.overriders();
        let applied = overriders
            .iter()
            .try_for_each(|ours| overriders::apply(ours, &mut rendered));
        if let Err(why) = rules::check_size(&overriders).and(applied) {
            self.findings.push(Code::FailingOverride.about(
                key,
                name,
                format!("no override can be made for {key}: {why}, or leave the object out"),
            ));
        }
        if self.is_stopped {
            workload::set_replicas(&mut rendered, 0);
        }
        let meddlers = self.apply_others(later, cluster, &mut rendered)?;
        let differences = differences(live, &rendered);
        if let Some(first) = differences.first() {
            let message = format!(
                "{} of {key} would change in {name}, because of the override policies that run after ours: {}",
                first.path,
                some_of(meddlers)
            );
            self.findings.push(Finding {
                differences,
                ..Code::WouldChange.about(key, name, message)
            });
        }
        Some(overriders)
    }

    /// The policies that changed the object; `None` if one fails.
    fn apply_others(
        &mut self,
        policies: &[&OverridePolicy],
        cluster: &Cluster,
        object: &mut Value,
    ) -> Option<Vec<String>> {
        let mut meddlers = Vec::new();
        for policy in policies {
            let before = object.clone();
            if let Err(why) = apply_policy(policy, cluster, object) {
                let message = format!(
                    "{} cannot be applied to {}, so Karmada would make no Work: {why}",
                    policy.reference(),
                    self.item.key
                );
                self.findings.push(Code::FailingOverride.about(
                    &self.item.key,
                    cluster.name(),
                    message,
                ));
                return None;
            }
            meddlers.extend((before != *object).then(|| policy.reference().to_string()));
        }
        Some(meddlers)
    }
}

/// A copy with the template's record of its last apply.
fn with_record(mut copy: Value, template: &Value) -> Value {
    if let Some(record) = template["metadata"]["annotations"][LAST_APPLIED].as_str() {
        copy.set_metadata("annotations", LAST_APPLIED, record);
    }
    copy
}

#[cfg(test)]
mod tests;
