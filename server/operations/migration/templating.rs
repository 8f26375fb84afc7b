//! One template and one override policy, from which each cluster gets exactly what it runs.

use karmada_gateway_proto::v1::Finding;
use model::cluster::Cluster;
use model::derive::Derivation;
use model::diff::differences;
use model::finding::Code;
use model::markers::RETAIN_REPLICAS;
use model::object::{LAST_APPLIED, Object};
use model::overriders::{self, apply_policy};
use model::policy::{OverridePolicy, override_order};
use model::portable::portable;
use model::snapshot::Snapshot;
use model::text::some_of;
use model::{CONTROL_PLANE, workload};
use serde_json::Value;

use super::manifests;
use super::outline::Item;

const HEALTH_PORT: &str = "/spec/healthCheckNodePort";

/// Karmada records a Work's overrides in its annotations, which may hold 256 KiB in all.
const MAX_OVERRIDE_BYTES: usize = 250 * 1024;

pub struct Templating<'a> {
    item: &'a Item,
    /// The member's object for each of the item's instances.
    live: Vec<&'a Value>,
    /// What each member's Work must hold.
    wanted: Vec<Value>,
    pub findings: Vec<Finding>,
}

impl<'a> Templating<'a> {
    pub fn new(item: &'a Item, live: Vec<&'a Value>) -> Self {
        // A Work that lacks an annotation leaves the member's own in place.
        let keeps_last_applied = live
            .iter()
            .all(|other| other.annotation(LAST_APPLIED) == live[0].annotation(LAST_APPLIED));
        let wanted = live.iter().zip(&item.instances).map(|(live, instance)| {
            let mut wanted = with_health_port(live);
            wanted.keep_keys("/metadata/annotations", |key| {
                keeps_last_applied || key != LAST_APPLIED
            });
            if instance.is_autoscaled {
                wanted.set_metadata("labels", RETAIN_REPLICAS, "true");
            }
            wanted
        });
        Self {
            item,
            wanted: wanted.collect(),
            live,
            findings: Vec::new(),
        }
    }

    /// The copy from which the others differ least, as a template.
    pub fn template(&mut self) -> Value {
        let mut distinct: Vec<&Value> = Vec::new();
        self.wanted
            .iter()
            .for_each(|wanted| distinct.extend((!distinct.contains(&wanted)).then_some(wanted)));
        let cost = |base: &&Value| {
            let derivations = self
                .wanted
                .iter()
                .map(|wanted| Derivation::between(base, wanted));
            (
                base["spec"]["replicas"] == 0,
                derivations
                    .map(|derivation| derivation.paths.len() + derivation.masked.len())
                    .sum::<usize>(),
            )
        };
        let mut template = distinct
            .into_iter()
            .min_by_key(cost)
            .cloned()
            .unwrap_or_default();
        // The control plane allocates node ports from one range for all members.
        node_ports(&template)
            .iter()
            .for_each(|port| template.discard(port));
        if template["spec"]["replicas"] == 0 && workload::has_requirements(&template) {
            template["spec"]["replicas"] = 1.into();
            let message = format!(
                "Karmada places no workload without replicas, so the template of {} has \
                 one and an override holds it at none; delete that override to scale it",
                self.item.key
            );
            self.findings
                .push(Code::ZeroReplicas.about(&self.item.key, CONTROL_PLANE, message));
        }
        template
    }

    /// What to create, given what the control plane made of `template` in a dry run.
    pub fn as_stored(&mut self, template: &Value, tried: &Value) -> Value {
        let mut stored = portable(tried);
        node_ports(&stored)
            .iter()
            .for_each(|port| stored.discard(port));
        let altered = Derivation::between(template, &stored).paths;
        if !altered.is_empty() {
            let message = format!(
                "the control plane drops or defaults {} of {}; overrides undo that for the members",
                some_of(altered),
                self.item.key
            );
            self.findings
                .push(Code::FieldsRestored.about(&self.item.key, CONTROL_PLANE, message));
        }
        stored
    }

    /// Stands in for the stored template, whose node ports are not known until it is created.
    pub fn with_unknown_ports(template: &Value) -> Value {
        let mut stored = template.clone();
        if template.group_kind() != ("", "Service") {
            return stored;
        }
        let is_balanced = template["spec"]["type"] == "LoadBalancer";
        if template["spec"]["type"] == "NodePort"
            || (is_balanced && template["spec"]["allocateLoadBalancerNodePorts"] != false)
        {
            let ports = stored
                .pointer_mut("/spec/ports")
                .and_then(Value::as_array_mut);
            ports
                .into_iter()
                .flatten()
                .for_each(|port| port["nodePort"] = 0.into());
        }
        if is_balanced && template["spec"]["externalTrafficPolicy"] == "Local" {
            stored["spec"]["healthCheckNodePort"] = 0.into();
        }
        stored
    }

    /// The override policy that makes each member's object of `stored`, if any is needed.
    pub fn overrides(&mut self, stored: &Value, snapshot: &Snapshot) -> Option<Value> {
        let stored = with_health_port(stored);
        let Item {
            key,
            overrides: own,
            instances,
            ..
        } = self.item;
        let place = OverridePolicy::parse(manifests::overrides(own, key, &[])).ok()?;
        let ordered = override_order(snapshot.overrides.values().chain([&place]), &stored);
        let mut halves = ordered.split(|policy| std::ptr::eq(*policy, &place));
        let earlier = halves.next().unwrap_or_default();
        let later = halves.next().unwrap_or_default();
        let mut rules: Vec<(Value, Vec<&str>)> = Vec::new();
        for (index, instance) in instances.iter().enumerate() {
            let cluster = &snapshot
                .clusters
                .get(&instance.cluster)
                .cloned()
                .unwrap_or_default();
            let Some(overriders) = self.overriders(index, &stored, cluster, [earlier, later])
            else {
                continue;
            };
            match rules.iter_mut().find(|(known, _)| *known == overriders) {
                Some((_, clusters)) => clusters.push(&instance.cluster),
                None => rules.push((overriders, vec![&instance.cluster])),
            }
        }
        (!rules.is_empty()).then(|| manifests::overrides(own, key, &rules))
    }

    /// Others' override policies run too: the broader ones before ours, which can take their work back.
    fn overriders(
        &mut self,
        index: usize,
        stored: &Value,
        cluster: &Cluster,
        [earlier, later]: [&[&OverridePolicy]; 2],
    ) -> Option<Value> {
        let key = &self.item.key;
        let name = &self.item.instances[index].cluster;
        let mut wanted = self.wanted[index].clone();
        let mut rendered = stored.clone();
        let meddlers = self.apply_others(earlier, cluster, &mut rendered)?;
        if wanted.label(RETAIN_REPLICAS) == "true" && wanted.group_kind() == ("apps", "Deployment")
        {
            wanted["spec"]["replicas"] = rendered["spec"]["replicas"].clone();
        }
        // As in `new`: what the Work lacks, the member keeps.
        if rendered.annotation(LAST_APPLIED).is_empty() {
            wanted.keep_keys("/metadata/annotations", |key| key != LAST_APPLIED);
        }
        let derivation = Derivation::between(&rendered, &wanted);
        let mut findings = Vec::new();
        let imposed = Derivation::between(stored, &rendered).paths;
        let overlaps = |path: &String| {
            derivation
                .paths
                .iter()
                .any(|ours| ours.starts_with(path.trim_end_matches("/-")) || path.starts_with(ours))
        };
        if imposed.iter().any(overlaps) {
            let message = format!(
                "{} would change {key} in {name}; if accepted, an override keeps the object as it is",
                some_of(meddlers)
            );
            findings.push(Finding {
                differences: differences(self.live[index], &rendered),
                ..Code::BroadOverride.about(key, name, message)
            });
        }
        let secrets: Vec<_> = derivation
            .paths
            .iter()
            .filter(|path| stored.is_secret() && !path.starts_with("/metadata/labels"))
            .collect();
        if !secrets.is_empty() {
            let message = format!(
                "{key} has its own {} in {name}; if accepted, those \
                 values go into an override policy, which is no Secret",
                some_of(secrets)
            );
            findings.push(Code::SecretDiffers.about(key, name, message));
        }
        let ports = node_ports(stored);
        let masked: Vec<_> = derivation
            .masked
            .iter()
            .filter(|path| !ports.contains(path))
            .collect();
        if !masked.is_empty() {
            let message = format!(
                "later edits to {} of {key} will not reach {name}, where {} sets them",
                some_of(masked),
                self.item.overrides
            );
            findings.push(Code::MasksEdits.about(key, name, message));
        }
        self.findings.extend(findings);

        let overriders = derivation.overriders();
        if let Some(Err(why)) = overriders
            .as_ref()
            .map(|ours| check_size(ours).and_then(|()| overriders::apply(ours, &mut rendered)))
        {
            self.findings.push(Code::FailingOverride.about(
                key,
                name,
                format!("no override can be made for {key}: {why}"),
            ));
        }
        let meddlers = self.apply_others(later, cluster, &mut rendered)?;
        let differences = differences(self.live[index], &rendered);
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
        overriders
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

fn check_size(overriders: &Value) -> Result<(), String> {
    let json = overriders.to_string();
    // Go writes each of these as six bytes.
    match json.len() + 5 * json.matches(['<', '>', '&']).count() {
        ..=MAX_OVERRIDE_BYTES => Ok(()),
        size => Err(format!(
            "it would take {} KiB, and a Work can record {}; make the copies more alike, or exclude the object",
            size / 1024,
            MAX_OVERRIDE_BYTES / 1024
        )),
    }
}

/// A member retains its own health check port, but refuses one where its Service takes none.
fn with_health_port(object: &Value) -> Value {
    let mut portable = portable(object);
    if let Some(port) = object
        .pointer(HEALTH_PORT)
        .filter(|_| object.group_kind() == ("", "Service"))
    {
        portable["spec"]["healthCheckNodePort"] = port.clone();
    }
    portable
}

/// The JSON Pointers to a Service's node ports.
fn node_ports(object: &Value) -> Vec<String> {
    let ports =
        (0..object.items("/spec/ports").len()).map(|index| format!("/spec/ports/{index}/nodePort"));
    let is_set =
        |port: &String| object.group_kind() == ("", "Service") && object.pointer(port).is_some();
    ports
        .chain([HEALTH_PORT.to_owned()])
        .filter(is_set)
        .collect()
}

#[cfg(test)]
mod tests;
