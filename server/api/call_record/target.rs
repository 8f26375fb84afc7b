//! What a request is about, for its audit record.

use bytes::Bytes;
use model::manifests;
use model::object::Object;
use prost_reflect::{DynamicMessage, MessageDescriptor};
use serde_json::{Map, Value, json};

use crate::base::error::{Reason, Result};
use crate::base::input;

/// The fields, at any depth, that are recorded. Any other may hold a Secret's value or a kubeconfig.
const NAMING_FIELDS: [&str; 29] = [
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
    "from",
    "host",
    "id",
    "label_selector",
    "name",
    "namespace",
    "namespaces",
    "pause_id",
    "policy",
    "rename_clusters",
    "resources",
    "start",
    "target_clusters",
    "to",
    "type",
    "types",
    "waves",
    "workload",
    "workloads",
];
const MAX_TEXT_BYTES: usize = 500;
const MAX_LISTED: usize = 100;

pub type Target = Map<String, Value>;

/// An encoded request's target, and the text of its manifests.
pub fn read(kind: MessageDescriptor, request: Bytes) -> (Target, String) {
    let Ok(mut request) = DynamicMessage::decode(kind, request) else {
        return Default::default();
    };
    let mut target = naming_fields(&request);
    // On gRPC, a terminal's options are in the first message's `start`.
    if let Some(Value::Object(options)) = target.remove("start") {
        target = options;
    }
    match request.take_field_by_name("manifests") {
        Some(prost_reflect::Value::String(manifests)) => (target, manifests),
        _ => (target, String::new()),
    }
}

/// What manifests name, if they can be read. If they cannot, the handler refuses them.
pub async fn objects(text: String) -> Result<Option<Value>> {
    let names: input::Read<Value> = |text, budget| {
        let manifests = manifests::read(text, budget)?;
        Ok(manifests
            .iter()
            .map(|manifest| cut(&manifest.object.reference().to_string()))
            .collect())
    };
    match input::parse(text, names).await {
        Ok((names, _lease)) => Ok(Some(names)),
        Err(error) if matches!(error.reason, Reason::InvalidArgument | Reason::TooLarge) => {
            Ok(None)
        }
        Err(error) => Err(error),
    }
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
            .map(|value| to_json(value, most))
            .collect(),
        Message(message) => naming_fields(message).into(),
        _ => Value::Null,
    }
}

pub fn cut(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned()
}

#[cfg(test)]
mod tests {
    use karmada_gateway_proto::v1::CreateHandoverRequest;
    use prost::Message;

    use super::*;
    use crate::api::descriptors::Descriptors;

    #[test]
    fn a_handover_is_recorded_with_the_clusters_that_it_renames() {
        let request = CreateHandoverRequest {
            rename_clusters: vec!["old=new".to_owned()],
            ..Default::default()
        };
        let kind = Descriptors::load()
            .unwrap()
            .rpc("CreateHandover")
            .unwrap()
            .input();
        let (target, _) = read(kind, request.encode_to_vec().into());
        assert_eq!(json!(target), json!({"renameClusters": ["old=new"]}));
    }
}
