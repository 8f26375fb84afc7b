//! One Federated object, as a template and its two policies.

use std::collections::{BTreeMap, BTreeSet};

use karmada_gateway_proto::Json;
use serde_json::{Value, json};

use super::check::Converted;
use super::input::{Document, Federated, Input, strip_server_fields};
use super::overrides::{Copies, Overridden};
use super::placement::Affinity;
use super::preference::{self, Division};
use super::spec::{Operation, Spec};
use super::{ORPHAN, Report, overrides, semantics, types, validity, versions};
use crate::budget::Budget;
use crate::finding::Code;
use crate::key::Key;
use crate::kinds::policy_types;
use crate::markers::CLAIMED_BY;
use crate::object::Object;
use crate::own_values::rules;
use crate::resource_type::ResourceType;
use crate::text::some_of;
use crate::{adoption, control_plane, names, services, workload};

/// Above the default of 0, so that a broad policy does not outrank it.
const PRIORITY: i32 = 1000;
const REPLICAS: &str = "/spec/replicas";

struct Converter<'a, 'm> {
    input: &'a Input,
    federated: &'a Federated,
    spec: Spec,
    report: &'a mut Report<'m>,
}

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
        let mut plain = versions::modernize(base.clone())?;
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
        let dropped = validity::drop_unknown_fields(&mut plain).unwrap_or_else(|why| {
            self.report.add_refusal(&self.federated.document, &why);
            Vec::new()
        });
        let wanted = self.overrides(&base, affinity.as_ref(), division.is_some(), dropped)?;
        let is_retained = self.is_retained(&plain, division.is_some());
        let is_counted = |steps: &[Operation]| {
            steps
                .iter()
                .any(|step| [REPLICAS, "spec.replicas"].contains(&&*step.path))
        };
        let counted = self
            .spec
            .overrides()
            .filter(|(name, steps)| !name.is_empty() && is_counted(steps));
        let copies = Copies {
            plain: &plain,
            overridden: &wanted,
            retains_except: is_retained.then(|| counted.map(|(cluster, _)| cluster).collect()),
            is_divided: division.is_some(),
        };
        let Overridden {
            mut template,
            input: overridden,
            rules,
        } = copies.convert(&mut self.report.meter)?;
        let key = self.key_of(&template);
        self.note_template(&key, &plain, &template, !rules.is_empty());

        let [policy_type, override_type] = policy_types(self.federated.target.namespaced);
        let name = free_name(policy_type, &template, taken);
        let overrides = (!rules.is_empty()).then(|| {
            rules::policy(
                &Key::new(override_type, template.namespace(), &name),
                &key,
                &overridden,
                &rules,
            )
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
            is_divided: division.is_some(),
            overrides: overrides.as_ref(),
            policy: policy.as_ref(),
        };
        let known: Vec<_> = input
            .clusters
            .iter()
            .map(|cluster| &cluster.object)
            .collect();
        let checks_placement = division.is_none() && !self.federated.target.is_disabled;
        let variants = converted.variants(&mut self.report.meter)?;
        self.report.variants.extend(variants);
        for difference in converted.differences(&known, checks_placement, &mut self.report.meter)? {
            self.note(Code::Differs, difference);
        }
        if policy.is_none() {
            template.set_metadata("labels", CLAIMED_BY, "nobody");
            self.note(
                Code::PlacedNowhere,
                format_args!(
                    "KubeFed places it nowhere, so it gets no policy; \
                to place it later, write a policy for it and remove its label {CLAIMED_BY}"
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
        for (field, advice) in [
            ("annotations", "add them by hand if you want them"),
            ("finalizers", "Karmada sends none either"),
        ] {
            if !versions::may_be_dropped(&template["metadata"][field]) {
                self.note(
                    Code::NeverLive,
                    format_args!(
                        "KubeFed discards a template's {field}, \
                    so they are left out; {advice}"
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
        semantics::render(&template, &[], false)?;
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
        dropped: Vec<String>,
    ) -> Result<BTreeMap<String, Json>, String> {
        let takes_dots = types::is_older(self.federated.document.object.group_kind().0);
        let api_version = versions::modernize(base.clone())?["apiVersion"].take();
        let mut unknown_fields = BTreeSet::new();
        let mut refusals = Vec::new();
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
            match overrides::wanted(base, &operations, takes_dots) {
                _ if cluster.is_empty() => {
                    notes.push(
                        "overrides with no clusterName apply nowhere, and are left out".to_owned(),
                    );
                }
                Ok(copy) if copy["apiVersion"] != api_version => {
                    return Err(format!(
                        "its overrides for {cluster} need another API version than its template; write both for one"
                    ));
                }
                Ok(mut copy) => {
                    match validity::drop_unknown_fields(&mut copy) {
                        Ok(unknown) => unknown_fields.extend(unknown),
                        Err(why) => refusals.push(format!(
                            "{cluster} would refuse its copy, as it would from KubeFed: {why}"
                        )),
                    }
                    let text = Json::from(&copy);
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
        refusals
            .into_iter()
            .for_each(|refusal| self.note(Code::Differs, refusal));
        unknown_fields.extend(dropped);
        self.report
            .add_unknown(&self.federated.document, &Vec::from_iter(unknown_fields));
        Ok(wanted)
    }

    /// The plural is not known without a cluster, and nothing here needs it.
    fn key_of(&self, template: &Value) -> Key {
        let kind = ResourceType {
            api_version: template.text("/apiVersion").to_owned().into(),
            kind: template.kind().to_owned().into(),
            plural: "".into(),
            namespaced: self.federated.target.namespaced,
        };
        Key::of(&kind, template)
    }

    /// What a migration would find about this template, and what has changed from `plain` to make one.
    fn note_template(&mut self, key: &Key, plain: &Value, template: &Value, has_rules: bool) {
        let mut found = adoption::of_object(key, plain);
        found.extend(adoption::of_namespace(&key.namespace));
        found.extend(adoption::controller_of(plain).map(|why| {
            (
                Code::LiveWriter,
                format!("Karmada will revert every write to it in a member, and {why}"),
            )
        }));
        found.extend(
            control_plane::side_effect("it", template).map(|message| (Code::ActsOnPlane, message)),
        );
        if template.is_secret() && has_rules {
            found.push((
                Code::SecretInOverride,
                "whoever may read override policies can read its overridden values".to_owned(),
            ));
        }
        if workload::count(template) != workload::count(plain) {
            let message = "Karmada places no workload without replicas, so the template has one and an override sets none";
            found.push((Code::Adapted, message.to_owned()));
        }
        if services::is_service(plain)
            && template["spec"]["clusterIP"] != plain["spec"]["clusterIP"]
            && plain["spec"]["clusterIP"] != ""
        {
            let message = "Karmada sends no clusterIP, so a new copy gets another address; one that runs keeps its own";
            found.push((Code::NoEquivalent, message.to_owned()));
        }
        found
            .into_iter()
            .for_each(|(code, message)| self.note(code, message));
        validity::refusal(template)
            .iter()
            .for_each(|why| self.report.add_refusal(&self.federated.document, why));
    }

    fn is_retained(&mut self, template: &Value, is_divided: bool) -> bool {
        let (code, why_not) = match template.group_kind() {
            _ if self.spec.retain_replicas != Some(true) => return false,
            _ if is_divided => (
                Code::NeverLive,
                "its ReplicaSchedulingPreference sets the replicas, so retainReplicas is left out",
            ),
            ("apps", "Deployment") => return true,
            _ => (
                Code::NoEquivalent,
                "Karmada retains a member's replicas for Deployments only; \
                 write a ResourceInterpreterCustomization with a retention",
            ),
        };
        self.note(code, why_not);
        false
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
