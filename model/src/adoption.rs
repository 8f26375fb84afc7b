//! What stands in the way of making a template of an object, whether it runs in a member or comes from KubeFed.

mod writers;

use serde_json::Value;

pub use self::writers::{
    Tool, controller_of, deployer, live_writers, tool, without_written_metadata,
};
use crate::finding::Code;
use crate::key::Key;
use crate::markers::CLAIMED_BY;
use crate::object::Object;
use crate::{names, services, workload};

/// etcd's default limit on a request, less some room for a Work's own fields.
const MAX_MANIFEST_BYTES: usize = 1536 * 1024 - 16 * 1024;

pub fn of_namespace(namespace: &str) -> Option<(Code, String)> {
    if names::is_reserved_namespace(namespace) {
        return Some((
            Code::NotPropagated,
            format!("Karmada propagates nothing from its own namespace {namespace}"),
        ));
    }
    let ignored = "Karmada ignores it unless its --skipped-propagating-namespaces was changed";
    let message = format!("{namespace} holds the cluster's own components, and {ignored}");
    namespace
        .starts_with("kube-")
        .then_some((Code::SystemNamespace, message))
}

/// What Karmada would never deliver, or would deliver changed.
pub fn of_object(key: &Key, object: &Value) -> Vec<(Code, String)> {
    let (group, kind) = object.group_kind();
    let obstacle = if (group, kind) == ("", "Node") {
        Some(format!("{key} is part of its cluster; leave it out"))
    } else if names::is_never_propagated(group, kind) {
        Some(format!("Karmada propagates no {kind}; leave it out"))
    } else if !names::can_bind(kind, &key.name) {
        let name = names::binding(kind, &key.name);
        Some(format!(
            "Karmada cannot bind {key}, because {name:?} is not a valid name for a binding; leave it out"
        ))
    } else if key.work("").name.len() > names::MAX_NAME_BYTES {
        Some(format!(
            "Karmada cannot make a Work for {key}, because its name leaves no room for a hash; leave it out"
        ))
    } else if !object.label(CLAIMED_BY).is_empty() {
        Some(format!(
            "Karmada ignores {key}, because it has the label {CLAIMED_BY}; remove that label, or leave it out"
        ))
    } else if crate::portable::portable(object).to_string().len() > MAX_MANIFEST_BYTES {
        Some(format!(
            "{key} is too large for a Work to hold; leave it out"
        ))
    } else {
        None
    };
    let mut found = Vec::from_iter(obstacle.map(|message| (Code::NotPropagated, message)));
    if (group, kind) == ("batch", "Job") && !object["spec"]["ttlSecondsAfterFinished"].is_null() {
        let message = format!(
            "Karmada removes ttlSecondsAfterFinished from {key}, so it will stay when it has finished"
        );
        found.push((Code::JobTtl, message));
    }
    found
}

/// What the control plane can hold of an object, and Karmada will place. Overrides give the members the rest.
pub fn template_of(object: &Value) -> Value {
    let mut template = object.clone();
    services::make_shareable(&mut template);
    if template["aggregationRule"].is_object() {
        // The control plane's own controller would replace them.
        template.discard("/rules");
    }
    template
}

/// Gives a template one replica if Karmada would not place it with none. Its shape may be what gives it requirements.
pub fn make_placeable(template: &mut Value) {
    if workload::has_requirements(template) {
        for path in [workload::count_path(template), "/spec/completions"] {
            template
                .pointer_mut(path)
                .into_iter()
                .filter(|count| **count == 0)
                .for_each(|count| *count = 1.into());
        }
    }
}

/// The interpreter customization or webhook that decides what Karmada keeps of a member's object of this type.
pub fn retention_of<'a>(key: &Key, interpreters: &'a [Value]) -> Option<&'a Value> {
    let lists = |rule: &Value, field: &str, wanted: &str| {
        rule[field]
            .items("")
            .iter()
            .any(|listed| listed == wanted || listed == "*")
    };
    let matches = |rule: &Value| {
        lists(rule, "operations", "Retain")
            && lists(rule, "apiGroups", key.kind.group())
            && lists(rule, "apiVersions", key.kind.version())
            && lists(rule, "kinds", &key.kind.kind)
    };
    interpreters.iter().find(|interpreter| {
        let spec = &interpreter["spec"];
        let is_target = spec["target"]["apiVersion"] == *key.kind.api_version
            && spec["target"]["kind"] == *key.kind.kind;
        let mut rules = interpreter
            .items("/webhooks")
            .iter()
            .flat_map(|webhook| webhook.items("/rules"));
        is_target && !spec.text("/customizations/retention/luaScript").is_empty()
            || rules.any(matches)
    })
}
