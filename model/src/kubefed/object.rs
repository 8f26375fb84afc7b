//! One Federated object, as a template and its two policies.

use std::collections::{BTreeMap, BTreeSet};

use karmada_gateway_proto::Json;
use serde_json::{Value, json};

use super::check::Converted;
use super::input::{Document, Federated, Input, strip_server_fields};
use super::placement::Affinity;
use super::preference::{self, Division};
use super::spec::Spec;
use super::{ORPHAN, Report, overrides, semantics, types, versions};
use crate::budget::Budget;
use crate::finding::Code;
use crate::key::Key;
use crate::kinds::policy_types;
use crate::markers::{CLAIMED_BY, RETAIN_REPLICAS};
use crate::names;
use crate::object::Object;
use crate::resource_type::ResourceType;
use crate::text::some_of;

/// Above the default of 0, so that a broad policy does not outrank it.
const PRIORITY: i32 = 1000;
const REPLICAS: &str = "/spec/replicas";

struct Converter<'a, 'm> {
    input: &'a Input,
    federated: &'a Federated,
    spec: Spec,
    report: &'a mut Report<'m>,
}

/// The override rules, and what KubeFed makes in each cluster that has overrides, as text, which is smaller.
type Overridden = (Vec<Value>, BTreeMap<String, Json>);

/// `taken` holds the names of the policies so far.
pub fn convert(
    input: &Input,
    federated: &Federated,
    taken: &mut BTreeSet<Key>,
    report: &mut Report,
) -> Result<Vec<Value>, String> {
    let wrapper = &federated.document.object;
    report
        .meter
        .render(Budget::of(&wrapper["spec"]["template"]).weight())?;
    let spec = Spec::of(wrapper)?;
    semantics::check_overrides(&spec)?;
    Converter {
        input,
        federated,
        spec,
        report,
    }
    .convert(taken)
}

impl Converter<'_, '_> {
    fn note(&mut self, code: Code, message: impl std::fmt::Display) {
        self.report.add(code, &self.federated.document, message);
    }

    fn convert(mut self, taken: &mut BTreeSet<Key>) -> Result<Vec<Value>, String> {
        let input = self.input;
        let wrapper = &self.federated.document.object;
        let outer = wrapper
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, _)| key.clone());
        let outer = outer.filter(|key| {
            !["apiVersion", "kind", "metadata", "spec", "status"].contains(&key.as_str())
        });
        for field in outer.chain(self.spec.unknown_fields()) {
            self.note(
                Code::UnknownField,
                format_args!(
                    "KubeFed has no field {field}, so it is left out; \
                say the same in the policy by hand"
                ),
            );
        }
        if !wrapper.annotation("kubefed.io/deleteoption").is_empty() {
            self.note(
                Code::NoEquivalent,
                "Karmada has no kubefed.io/deleteoption, and always deletes in the background",
            );
        }
        let division = match input.preference_of(wrapper) {
            Some(document) => preference::convert(document, &self.spec, self.report)?,
            None => None,
        };
        let mut base = self.template()?;
        if let Some(Division { total, .. }) = &division {
            json_patch::merge(&mut base, &json!({"spec": {"replicas": total}}));
        }
        let namespace = self.namespace_spec()?;
        let affinity = self.affinity(division.as_ref(), namespace.as_ref())?;
        let plain = versions::modernize(base.clone())?;
        if plain["apiVersion"] != base["apiVersion"]
            || (versions::is_reshaped(&base) && !base.is_secret())
        {
            self.note(
                Code::Adapted,
                format_args!(
                    "it is rewritten for {}, whose defaults may differ",
                    plain.text("/apiVersion")
                ),
            );
        }
        let (mut rules, wanted) = self.overrides(&base, affinity.as_ref(), division.is_some())?;
        let mut template = plain.clone();
        if division.is_none() {
            self.carry_replicas(&mut template, &mut rules);
        } else if self.spec.retain_replicas == Some(true) {
            self.note(
                Code::NeverLive,
                "its ReplicaSchedulingPreference sets the replicas, so retainReplicas is left out",
            );
        }
        self.note_losses(&plain, &wanted)?;

        let [policy_type, override_type] = policy_types(self.federated.target.namespaced);
        let name = free_name(policy_type, &template, taken);
        let overrides = (!rules.is_empty()).then(|| {
            let mut overrides = policy(override_type, &name, &template, json!({}));
            overrides["spec"]["overrideRules"] = rules.into();
            overrides
        });
        let policy = affinity.map(|affinity| {
            policy(
                policy_type,
                &name,
                &template,
                self.propagation(&affinity, division.as_ref(), overrides.as_ref()),
            )
        });
        let specs: Vec<_> = [&self.spec].into_iter().chain(&namespace).collect();
        let converted = Converted {
            specs,
            wanted: (&wanted, &plain),
            template: &template,
            overrides: overrides.as_ref(),
            policy: policy.as_ref(),
        };
        let known: Vec<_> = input
            .clusters
            .iter()
            .map(|cluster| &cluster.object)
            .collect();
        let checks_placement = division.is_none() && !self.federated.target.is_disabled;
        for difference in converted.differences(&known, checks_placement, &mut self.report.meter)? {
            self.note(Code::Differs, difference);
        }
        if policy.is_none() {
            template.set_metadata("labels", CLAIMED_BY, "nobody");
            self.note(
                Code::PlacedNowhere,
                format_args!(
                    "KubeFed places it nowhere, so it gets no policy; \
                to place it later, remove its label {CLAIMED_BY}"
                ),
            );
        }
        for made in policy.iter().chain([&template]) {
            self.report.meter.keep(Budget::of(made))?;
        }
        Ok(overrides
            .into_iter()
            .chain(policy)
            .chain([template])
            .collect())
    }

    /// Its name, namespace and kind always come from outside it.
    fn template(&mut self) -> Result<Value, String> {
        let Federated {
            document: Document {
                object: wrapper, ..
            },
            target,
        } = self.federated;
        let mut template = Value::Object(self.spec.template.clone().unwrap_or_default());
        if template == json!({})
            && !matches!(
                &*target.kind,
                "Namespace" | "ConfigMap" | "Secret" | "ServiceAccount"
            )
        {
            return Err(format!(
                "it has no spec.template, and an empty {} is not valid",
                target.kind
            ));
        } else if !template["metadata"].is_null() && !template["metadata"].is_object() {
            return Err("spec.template.metadata must be a mapping".to_owned());
        }
        for field in ["annotations", "finalizers"] {
            if !versions::may_be_dropped(&template["metadata"][field]) {
                self.note(
                    Code::NeverLive,
                    format_args!(
                        "KubeFed discards a template's {field}, \
                    so they are left out; add them by hand if you want them"
                    ),
                );
            }
        }
        if !["", wrapper.name()].contains(&template.name()) {
            self.note(
                Code::NeverLive,
                format_args!("KubeFed ignores the template's name {:?}", template.name()),
            );
        }
        strip_server_fields(&mut template);
        template.keep_keys("/metadata", |key| key == "labels");
        template["metadata"]["name"] = wrapper.name().into();
        if target.namespaced {
            template["metadata"]["namespace"] = wrapper.namespace().into();
        }
        template["kind"] = json!(target.kind);
        template["apiVersion"] = match template.text("/apiVersion") {
            "" => json!(target.api_version),
            own => json!(own),
        };
        semantics::render(&template, &[], false, |_, _| {})?;
        Ok(template)
    }

    fn namespace_spec(&mut self) -> Result<Option<Spec>, String> {
        let namespace = self.federated.document.object.namespace();
        if !self.federated.target.namespaced {
            return Ok(None);
        }
        let Some(document) = self.input.namespace(namespace) else {
            if self.input.settings["scope"] != "Namespaced" {
                self.note(
                    Code::NamespaceAssumed,
                    format_args!(
                        "the input has no FederatedNamespace {namespace}, \
                        so none is taken to restrict it; the namespace must exist in the members"
                    ),
                );
            }
            return Ok(None);
        };
        self.report
            .meter
            .work(Budget::of(&document.object).weight())?;
        Spec::of(&document.object)
            .map(Some)
            .map_err(|why| format!("in its FederatedNamespace, {why}"))
    }

    fn affinity(
        &mut self,
        division: Option<&Division>,
        namespace: Option<&Spec>,
    ) -> Result<Option<Affinity>, String> {
        let own = match division {
            _ if self.federated.target.is_disabled => None,
            Some(division) => division.affinity.clone(),
            None => Affinity::of(&self.spec)?,
        };
        let (Some(own), Some(namespace)) = (&own, namespace) else {
            return Ok(own);
        };
        let both = Affinity::of(namespace)
            .map_err(|why| format!("in its FederatedNamespace, {why}"))?
            .and_then(|allowed| own.clone().and(allowed));
        let lost: Vec<_> = own
            .names
            .iter()
            .flatten()
            .filter(|name| !both.as_ref().is_some_and(|both| both.may_admit(name)))
            .collect();
        if !lost.is_empty() {
            self.note(
                Code::NamespaceRestricts,
                format_args!(
                    "its FederatedNamespace keeps it off {}, and so does the policy",
                    some_of(lost)
                ),
            );
        }
        Ok(both)
    }

    fn overrides(
        &mut self,
        base: &Value,
        affinity: Option<&Affinity>,
        is_divided: bool,
    ) -> Result<Overridden, String> {
        let takes_dots = types::is_older(self.federated.document.object.group_kind().0);
        let mut rules = Vec::new();
        let mut wanted = BTreeMap::new();
        let mut notes = Vec::new();
        let mut held = Budget::default();
        let base_weight = Budget::of(base).weight();
        for (cluster, operations) in self.spec.overrides() {
            let mut operations = operations.to_vec();
            // A ReplicaSchedulingPreference wrote those, and Karmada's scheduler takes its place.
            operations.retain(|operation| {
                !is_divided || ![REPLICAS, "spec.replicas"].contains(&&*operation.path)
            });
            let weights = operations
                .iter()
                .map(|operation| Budget::of(&operation.value).weight() + operation.path.len());
            self.report
                .meter
                .render(base_weight + weights.sum::<usize>())?;
            match overrides::convert(base, &operations, takes_dots) {
                _ if cluster.is_empty() => {
                    notes.push(
                        "overrides with no clusterName apply nowhere, and are left out".to_owned(),
                    );
                }
                Ok(rendering) => {
                    if let Some(overriders) = rendering.overriders {
                        let rule = json!({"targetCluster": {"clusterNames": [cluster]}, "overriders": overriders});
                        self.report.meter.keep(Budget::of(&rule))?;
                        rules.push(rule);
                    }
                    let text = Json::from(&rendering.wanted);
                    held.bytes += text.as_str().len();
                    self.report.meter.hold(held)?;
                    wanted.insert(cluster.to_owned(), text);
                }
                Err(why) if affinity.is_some_and(|affinity| affinity.may_admit(cluster)) => {
                    return Err(format!(
                        "its override for {cluster} cannot be applied: {why}"
                    ));
                }
                Err(why) => notes.push(format!(
                    "it is not placed in {cluster}, \
                    whose override is left out because it fails: {why}"
                )),
            }
        }
        notes
            .into_iter()
            .for_each(|note| self.note(Code::NeverLive, note));
        if base.is_secret() && !rules.is_empty() {
            self.note(
                Code::SecretInOverride,
                "whoever may read override policies can read its overridden values",
            );
        }
        Ok((rules, wanted))
    }

    /// What no override can make the same as under KubeFed.
    fn note_losses(
        &mut self,
        template: &Value,
        wanted: &BTreeMap<String, Json>,
    ) -> Result<(), String> {
        let first_to_differ = |pointer: &str| {
            let differs = |text: &Json| {
                text.parse::<Value>()
                    .is_ok_and(|made| made.pointer(pointer) != template.pointer(pointer))
            };
            wanted
                .iter()
                .find_map(|(cluster, text)| differs(text).then_some(cluster))
        };
        if let Some(cluster) = first_to_differ("/apiVersion") {
            return Err(format!(
                "its overrides for {cluster} need another API version than its template; write both for one"
            ));
        }
        if template.group_kind() != ("", "Service") {
            return Ok(());
        }
        let has_node_ports =
            |service: &Value| ["NodePort", "LoadBalancer"].contains(&service.text("/spec/type"));
        let is_unpinned = |service: &Value| {
            has_node_ports(service)
                && service["spec"]["allocateLoadBalancerNodePorts"] != false
                && service
                    .items("/spec/ports")
                    .iter()
                    .any(|port| port["nodePort"].is_null())
        };
        if is_unpinned(template) {
            self.note(
                Code::NoEquivalent,
                "each member chose its own node ports, and Karmada sends all the control plane's; \
                to keep them, override each cluster's nodePort",
            );
        }
        if has_node_ports(template)
            && let Some(cluster) = first_to_differ("/spec/type")
        {
            self.note(Code::NoEquivalent, format_args!(
                "{cluster} may refuse the fields that the control plane adds for the template's type; \
                    make ClusterIP the template's type, and override the others"
            ));
        }
        Ok(())
    }

    fn carry_replicas(&mut self, template: &mut Value, rules: &mut Vec<Value>) {
        if self.spec.retain_replicas == Some(true)
            && template.group_kind() != ("apps", "Deployment")
        {
            self.note(
                Code::NoEquivalent,
                "Karmada retains a member's replicas for Deployments only; \
                write a ResourceInterpreterCustomization with a retention",
            );
        } else if self.spec.retain_replicas == Some(true) {
            template.set_metadata("labels", RETAIN_REPLICAS, "true");
            // In KubeFed an override of the replicas wins. In Karmada the label would.
            let counted = self.spec.overrides().filter(|(name, steps)| {
                !name.is_empty()
                    && steps
                        .iter()
                        .any(|step| [REPLICAS, "spec.replicas"].contains(&&*step.path))
            });
            let counted: Vec<_> = counted.map(|(cluster, _)| cluster).collect();
            let unlabel = json!({"labelsOverrider": [{"operator": "remove", "value": {RETAIN_REPLICAS: ""}}]});
            rules.extend((!counted.is_empty()).then(
                || json!({"targetCluster": {"clusterNames": counted}, "overriders": unlabel}),
            ));
        }
        if template.group_kind().0 == "apps" && template["spec"]["replicas"] == 0 {
            template["spec"]["replicas"] = 1.into();
            rules.insert(0, json!({"overriders": {"plaintext": [{"path": REPLICAS, "operator": "add", "value": 0}]}}));
            self.note(
                Code::Adapted,
                "Karmada may place a workload with no replicas nowhere, \
                so the template has one and the first override sets none",
            );
        }
    }

    fn propagation(
        &self,
        affinity: &Affinity,
        division: Option<&Division>,
        overrides: Option<&Value>,
    ) -> Value {
        let adopts = self.input.settings["syncController"]["adoptResources"] != "Disabled";
        let mut spec = json!({
            "placement": {"clusterAffinity": affinity.to_json()},
            "priority": PRIORITY,
            "conflictResolution": if adopts { "Overwrite" } else { "Abort" },
            "dependentOverrides": overrides.map(Object::name).into_iter().collect::<Vec<_>>(),
        });
        match division {
            Some(division) => spec["placement"]["replicaScheduling"] = division.scheduling.clone(),
            // KubeFed has no taints.
            None => spec["placement"]["clusterTolerations"] = json!([{"operator": "Exists"}]),
        }
        // Deleting a namespace would take all that it holds, whoever made that.
        if self.federated.document.object.annotation(ORPHAN) == "true"
            || self.federated.target.kind == "Namespace"
        {
            spec["preserveResourcesOnDeletion"] = true.into();
        }
        versions::drop_empty(&mut spec["placement"]);
        versions::drop_empty(&mut spec);
        spec
    }
}

fn policy(kind: &ResourceType, name: &str, template: &Value, mut spec: Value) -> Value {
    spec["resourceSelectors"] = json!([
        {"apiVersion": template["apiVersion"], "kind": template.kind(), "name": template.name()},
    ]);
    let mut policy = kind.stub(template.namespace(), name);
    policy["spec"] = spec;
    policy
}

fn free_name(kind: &ResourceType, template: &Value, taken: &mut BTreeSet<Key>) -> String {
    names::free_policy_name(template.kind(), template.name(), |name| {
        taken.insert(Key::new(kind, template.namespace(), name))
    })
}
