//! What a request is about, for its audit record.

use bytes::Bytes;
use karmada_gateway_proto::v1::ObjectRef;
use model::kinds::{CLUSTERS, PODS, policy_types};
use model::manifests;
use model::object::{Object, group_of};
use model::resource_type::ResourceType;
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
pub async fn objects(text: String) -> Result<Option<Vec<ObjectRef>>> {
    let names: input::Read<Vec<ObjectRef>> = |text, budget| {
        let manifests = manifests::read(text, budget)?;
        Ok(manifests
            .iter()
            .map(|manifest| manifest.object.reference())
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

/// The objects that a request names, each in one spelling. One of a type that is not `known` is left out.
pub fn named(
    operation: &str,
    target: &Target,
    manifests: &[ObjectRef],
    known: impl Fn(&str) -> Option<ResourceType>,
) -> Vec<String> {
    let target = &Value::from(target.clone());
    let spell = |kind: &ResourceType, namespace: &str, name: &str| {
        let namespace = [namespace, target.text("/namespace")]
            .into_iter()
            .find(|it| !it.is_empty());
        (!name.is_empty()).then(|| {
            cut(&kind
                .reference(namespace.unwrap_or("default"), name)
                .to_string())
        })
    };
    let typed = [target, &target["workload"]]
        .into_iter()
        .chain(target.items("/workloads"))
        .chain(target.items("/resources"));
    let typed = typed.filter_map(|it| {
        spell(
            &known(it["type"].as_str()?)?,
            it.text("/namespace"),
            it.text("/name"),
        )
    });
    let written = manifests.iter().filter_map(|it| {
        let kind =
            known(format!("{}.{}", it.kind, group_of(&it.api_version)).trim_end_matches('.'))?;
        spell(&kind, &it.namespace, &it.name)
    });
    let policy = &target["policy"];
    let [kind, _] = policy_types(!policy.text("/namespace").is_empty());
    let policy = spell(kind, policy.text("/namespace"), policy.text("/name"));
    let implied = [("Pod", &PODS), ("Cluster", &CLUSTERS)]
        .into_iter()
        .find(|(word, _)| operation.contains(word));
    let implied = implied
        .filter(|_| target["type"].is_null())
        .and_then(|(_, kind)| spell(kind, "", target.text("/name")));
    typed
        .chain(written)
        .chain(policy)
        .chain(implied)
        .take(MAX_LISTED)
        .collect()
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
    fn an_object_has_one_name_however_a_request_spells_it() {
        let known = |name: &str| {
            ["deploy", "Deployment.apps"]
                .contains(&name)
                .then(|| model::kinds::DEPLOYMENTS.clone())
        };
        let name = |operation, target: Value, manifests: &[ObjectRef]| {
            named(operation, target.as_object().unwrap(), manifests, known)
        };
        let in_no_namespace = model::kinds::DEPLOYMENTS.reference("", "web");
        for names in [
            name(
                "PatchInCluster",
                json!({"type": "deploy", "namespace": "shop", "name": "web"}),
                &[],
            ),
            name(
                "CreateMove",
                json!({"workload": {"type": "deploy", "namespace": "shop", "name": "web"}}),
                &[],
            ),
            name(
                "CreateMigration",
                json!({"namespace": "shop", "resources": [{"type": "deploy", "name": "web"}]}),
                &[],
            ),
            name(
                "ApplyResources",
                json!({"namespace": "shop"}),
                &[in_no_namespace],
            ),
        ] {
            assert_eq!(names, ["Deployment shop/web"]);
        }
        assert_eq!(
            name("ExecPod", json!({"name": "web-1"}), &[]),
            ["Pod default/web-1"]
        );
        assert_eq!(
            name("TaintCluster", json!({"name": "member1"}), &[]),
            ["Cluster member1"]
        );
        assert_eq!(
            name(
                "DeleteResource",
                json!({"type": "nonsense", "name": "web"}),
                &[]
            ),
            [""; 0]
        );
    }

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
