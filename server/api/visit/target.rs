//! What a request is about, for its audit record.

use model::manifests;
use model::object::Object;
use prost_reflect::DynamicMessage;
use serde_json::{Map, Value, json};

/// The fields, at any depth, that are recorded. Any other may hold a Secret's value or a kubeconfig.
const NAMING_FIELDS: [&str; 25] = [
    "accept",
    "all",
    "cluster",
    "cluster_names",
    "clusters",
    "command",
    "container",
    "delete_workloads",
    "dry_run",
    "exclude",
    "host",
    "id",
    "label_selector",
    "name",
    "namespace",
    "pause_id",
    "policy",
    "resources",
    "start",
    "target_clusters",
    "type",
    "types",
    "waves",
    "workload",
    "workloads",
];
const MAX_TEXT_BYTES: usize = 500;
const MAX_LISTED: usize = 100;

pub type Target = Map<String, Value>;

pub fn of(request: &DynamicMessage) -> Target {
    let mut target = naming_fields(request);
    // On gRPC, a terminal's options are in the first message's `start`.
    match target.remove("start") {
        Some(Value::Object(options)) => options,
        _ => target,
    }
}

/// What the request's manifests name, if it has some that can be read.
pub fn objects(request: &DynamicMessage) -> Option<Value> {
    let manifests = manifests::read(request.get_field_by_name("manifests")?.as_str()?).ok()?;
    Some(
        manifests
            .iter()
            .map(|it| cut(&it.object.reference().to_string()))
            .collect(),
    )
}

fn naming_fields(message: &DynamicMessage) -> Target {
    let naming = message
        .fields()
        .filter(|(field, _)| NAMING_FIELDS.contains(&field.name()));
    let each = naming.map(|(field, value)| {
        // A command's arguments may hold a password.
        let most = if field.name() == "command" {
            1
        } else {
            MAX_LISTED
        };
        (field.json_name().to_owned(), to_json(value, most))
    });
    each.collect()
}

fn to_json(value: &prost_reflect::Value, most: usize) -> Value {
    use prost_reflect::Value::{Bool, List, Message, String};
    match value {
        String(text) => cut(text).into(),
        Bool(flag) => json!(flag),
        List(values) => values
            .iter()
            .take(most)
            .map(|it| to_json(it, most))
            .collect(),
        Message(message) => naming_fields(message).into(),
        _ => Value::Null,
    }
}

pub fn cut(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned()
}
