//! Hands the fields of an adopted object over to the tool that deploys it.
//!
//! A server-side apply conflicts with every other manager, and removes only what its own manager has set. So a template
//! starts with the fields that the member's deployer owned, under the name by which that tool will apply it. The entry
//! has no time, which tells it from one that a tool has used.

use serde_json::{Value, json};

use crate::managed_fields::{self, entries, restrict};
use crate::markers::{CREATED_BY_JOB, RETAIN_REPLICAS, is_marker};
use crate::object::{LAST_APPLIED, Object, pointer_part};
use crate::workload::RESTARTED_AT;
use crate::{adoption, lists};

/// The manager of the gateway's writes, unless a request names another.
pub const GATEWAY: &str = "karmada-gateway";
/// Owns the markers. An apply that drops its last label would otherwise take the unowned ones along.
const BOOKKEEPER: &str = "karmada-gateway-markers";
/// An object's annotations may hold 256 KiB in all.
const MAX_LAST_APPLIED_BYTES: usize = 64 * 1024;

/// The fields of `template` that the manifest of the member's object has set.
pub fn deployed_fields(live: &Value, template: &Value) -> Value {
    let deployer = adoption::deployer(live);
    let mut fields = json!({});
    for entry in entries(live).filter(|entry| Some(entry.text("/manager")) == deployer) {
        if entry["apiVersion"] == template["apiVersion"] {
            json_patch::merge(&mut fields, &entry["fieldsV1"]);
        }
    }
    restrict(&fields, &without_markers(template))
}

/// The `managedFields` for a new template or policy. Without the markers' entry the list could be empty, and the first
/// apply would then find every field owned.
pub fn handed_over(stored: &Value, fields: &Value) -> Value {
    let entry = |manager: &str, operation: &str, fields: Value| json!({"manager": manager, "operation": operation, "apiVersion": stored["apiVersion"], "fieldsType": "FieldsV1", "fieldsV1": fields});
    let mut markers = json!({});
    for map in ["labels", "annotations"] {
        let keys = stored["metadata"][map]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, _)| key);
        for key in keys.filter(|key| is_bookkeeping(key)) {
            markers["f:metadata"][format!("f:{map}")][format!("f:{key}")] = json!({});
        }
    }
    let heir = adoption::tool(stored).map_or("kubectl", |tool| tool.manager());
    let all = [
        entry(heir, "Apply", fields.clone()),
        entry(BOOKKEEPER, "Update", markers),
    ];
    all.into_iter()
        .filter(|entry| entry["fieldsV1"] != json!({}))
        .collect()
}

fn is_bookkeeping(key: &str) -> bool {
    is_marker(key) || key == RETAIN_REPLICAS
}

fn without_markers(template: &Value) -> Value {
    let mut content = template.clone();
    content.discard("/status");
    content.keep_keys("/metadata", |key| matches!(key, "labels" | "annotations"));
    content.keep_keys("/metadata/labels", |key| !is_bookkeeping(key));
    content.keep_keys("/metadata/annotations", |key| {
        !is_bookkeeping(key) && key != LAST_APPLIED
    });
    content
}

/// The annotation from which a client-side `kubectl apply` learns what to remove. It needs no values for that.
pub fn last_applied(template: &Value, fields: &Value) -> Option<String> {
    let mut record = managed_fields::project(fields, template);
    for map in ["/data", "/binaryData"] {
        let entries = record.pointer_mut(map).and_then(Value::as_object_mut);
        entries
            .into_iter()
            .flatten()
            .for_each(|(_, value)| *value = "".into());
    }
    let identity = json!({"apiVersion": template["apiVersion"], "kind": template["kind"], "metadata": {"name": template.name()}});
    json_patch::merge(&mut record, &identity);
    Some(record.to_string())
        .filter(|text| *fields != json!({}) && text.len() <= MAX_LAST_APPLIED_BYTES)
}

/// The fields of an adopted template that no tool has applied yet.
pub struct Inheritance {
    /// The manager that has them so far.
    pub holder: String,
    pub fields: Value,
    /// The other entries.
    others: Vec<Value>,
    /// The gateway owns them, as the one that created the template.
    pub is_gateways: bool,
}

impl Inheritance {
    pub fn of(template: &Value) -> Option<Self> {
        let job = format!("/metadata/annotations/{}", pointer_part(CREATED_BY_JOB));
        let created = managed_fields::owners(template, &job)
            .find(|entry| entry["manager"] == GATEWAY && entry["operation"] == "Update");
        let unused = entries(template)
            .find(|entry| entry["operation"] == "Apply" && entry["time"].is_null());
        let entry = unused
            .or(created)
            .filter(|_| !template.annotation(CREATED_BY_JOB).is_empty())?;
        let mut content = without_markers(template);
        if unused.is_none() {
            // The creator owns every field, also those that people set beside their manifests.
            content.discard("/spec/replicas");
            content.keep_keys("/spec/template/metadata/annotations", |key| {
                key != RESTARTED_AT
            });
        }
        let others = template.items("/metadata/managedFields").iter();
        Some(Self {
            holder: entry.text("/manager").to_owned(),
            fields: restrict(&entry["fieldsV1"], &content),
            others: others
                .filter(|other| *other != entry && other["manager"] != BOOKKEEPER)
                .cloned()
                .collect(),
            is_gateways: unused.is_none(),
        })
    }

    /// The `managedFields` with which they are this manager's; with none, the deploying tool's.
    pub fn pass_to(&self, template: &Value, manager: Option<&str>) -> Value {
        let mut all = self.others.clone();
        for mut entry in handed_over(template, &self.fields).items("").to_vec() {
            if let Some(manager) = manager.filter(|_| entry["operation"] == "Apply") {
                entry["manager"] = manager.into();
            }
            let is_same = |other: &&mut Value| {
                ["manager", "operation", "subresource"]
                    .iter()
                    .all(|field| other[field] == entry[field])
            };
            match all.iter_mut().find(is_same) {
                Some(own) => json_patch::merge(&mut own["fieldsV1"], &entry["fieldsV1"]),
                None => all.push(entry),
            }
        }
        all.into()
    }

    /// Removes from an applied object what its manifest drops, as the API server will once the fields are passed on.
    pub fn drop_unstated(&self, applied: &mut Value, manifest: &Value) {
        let mut kept = json!({});
        self.others
            .iter()
            .for_each(|entry| json_patch::merge(&mut kept, &entry["fieldsV1"]));
        prune(applied, &self.fields, &kept, manifest);
        lists::drop_void(applied);
    }
}

fn prune(value: &mut Value, owned: &Value, kept: &Value, stated: &Value) {
    let is_dropped = |name: &str, part: &mut Value, stated: &Value| {
        let Some(inner) = owned.get(name) else {
            return false;
        };
        // These hold the markers, which outlast the manifest's own labels and annotations.
        let is_shared = matches!(name, "f:metadata" | "f:labels" | "f:annotations");
        if stated.is_null() && kept.get(name).is_none() && !is_shared {
            return true;
        }
        prune(part, inner, &kept[name], stated);
        false
    };
    match value {
        Value::Object(fields) => {
            fields.retain(|name, part| !is_dropped(&format!("f:{name}"), part, &stated[name]))
        }
        Value::Array(elements) => elements.retain_mut(|element| {
            let Some(name) = managed_fields::name_of(owned, element) else {
                return true;
            };
            let namesake = stated
                .items("")
                .iter()
                .find(|other| managed_fields::is_stated_as(name, other));
            !is_dropped(name, element, namesake.unwrap_or(&Value::Null))
        }),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owned_by(manager: &str, fields: Value) -> Value {
        json!({"manager": manager, "operation": "Update", "apiVersion": "apps/v1", "time": "2026-01-01T00:00:00Z", "fieldsV1": fields})
    }

    fn web(names: &[&str]) -> Value {
        let env: Value = names
            .iter()
            .map(|name| json!({"name": name, "value": "1"}))
            .collect();
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {"replicas": 5, "env": env}})
    }

    fn variables(names: &[&str]) -> Value {
        let each = names.iter().map(|name| {
            (
                format!("k:{}", json!({"name": name})),
                json!({".": {}, "f:name": {}, "f:value": {}}),
            )
        });
        each.collect()
    }

    #[test]
    fn an_apply_removes_what_the_manifest_had_and_keeps_what_was_set_beside_it() {
        let mut live = web(&["A", "B", "HOTFIX"]);
        live["metadata"]["managedFields"] = json!([
            owned_by(
                "kubectl-client-side-apply",
                json!({"f:spec": {"f:env": variables(&["A", "B", "GONE"])}})
            ),
            owned_by(
                "kubectl-set",
                json!({"f:spec": {"f:replicas": {}, "f:env": variables(&["HOTFIX"])}})
            ),
        ]);
        let mut template = web(&["A", "B", "HOTFIX"]);
        let fields = deployed_fields(&live, &template);
        assert_eq!(fields, json!({"f:spec": {"f:env": variables(&["A", "B"])}}));
        let record: Value = last_applied(&template, &fields).unwrap().parse().unwrap();
        assert_eq!(
            record["spec"],
            json!({"env": web(&["A", "B"])["spec"]["env"]})
        );

        template.set_metadata("annotations", CREATED_BY_JOB, "1");
        template["metadata"]["managedFields"] = handed_over(&template, &fields);
        let inheritance = Inheritance::of(&template).unwrap();
        assert_eq!(
            inheritance.pass_to(&template, Some("ci"))[0]["manager"],
            "ci"
        );
        inheritance.drop_unstated(&mut template, &web(&["A"]));
        assert_eq!(
            (inheritance.holder.as_str(), &template["spec"]),
            ("kubectl", &web(&["A", "HOTFIX"])["spec"])
        );
    }

    #[test]
    fn of_a_template_that_the_gateway_owns_whole_the_replicas_are_not_passed_on() {
        let mut template = web(&["A"]);
        template.set_metadata("annotations", CREATED_BY_JOB, "1");
        template.set_metadata("annotations", "meta.helm.sh/release-name", "shop");
        let job = json!({"f:annotations": {format!("f:{CREATED_BY_JOB}"): {}}});
        let fields =
            json!({"f:metadata": job, "f:spec": {"f:replicas": {}, "f:env": variables(&["A"])}});
        template["metadata"]["managedFields"] = json!([owned_by(GATEWAY, fields)]);
        let passed = Inheritance::of(&template).unwrap().pass_to(&template, None);
        assert_eq!(
            (&passed[0]["manager"], &passed[0]["fieldsV1"]),
            (
                &json!("helm"),
                &json!({"f:spec": {"f:env": variables(&["A"])}})
            )
        );
        assert_eq!(passed[1]["fieldsV1"], json!({"f:metadata": job}));
    }
}
