//! The pods that an object selects, owns or hosts, or that use it.

use karmada_gateway_proto::v1::RelatedPod;
use model::dependencies;
use model::kinds::PODS;
use model::object::Object;
use model::selector::Selector;
use model::text::plain;
use serde_json::{Value, json};

use crate::base::error::Result;
use crate::fleet::media::TABLE;
use crate::fleet::{Api, ApiPath, field_equals};

pub async fn pods(api: &Api, object: &Value) -> Result<Vec<RelatedPod>> {
    let path = ApiPath::collection(&PODS, object.namespace())?;
    let name = object.name();
    let selector = &object["spec"]["selector"];
    let labels = match selector
        .get("matchLabels")
        .or(selector.get("matchExpressions"))
    {
        Some(_) => Selector::of(selector).text(),
        None => Selector::of(&json!({"matchLabels": selector})).text(),
    };
    // Selectors may overlap, so a pod that a controller of the expected kind made must also have its name.
    let is_made_by = |pod: &Value, kind: &str| {
        let stem = pod
            .controller()
            .filter(|owner| owner.kind() == kind)
            .and_then(|owner| owner.text("/name").rsplit_once('-'));
        stem.is_some_and(|(stem, _)| stem == name)
    };
    let is_owned = |pod: &Value| {
        pod.items("/metadata/ownerReferences")
            .iter()
            .any(|owner| owner["uid"] == object.uid())
    };
    match (object.group_kind(), labels) {
        (("", "Node"), _) => {
            list(
                api,
                path.query("fieldSelector", &field_equals("spec.nodeName", name)),
                |_| true,
            )
            .await
        }
        (("", "Pod"), _) => Ok(Vec::new()),
        _ if object.namespace().is_empty() => Ok(Vec::new()),
        (("", "ConfigMap" | "Secret" | "ServiceAccount" | "PersistentVolumeClaim"), _) => {
            let uses_it = |pod: &Value| {
                dependencies::of(pod)
                    .keys()
                    .any(|used| used.kind.kind == object.kind() && used.name == name)
            };
            list(api, path.query("includeObject", "Object"), uses_it).await
        }
        (("batch", "CronJob"), _) => {
            list(api, path.query("labelSelector", "job-name"), |pod| {
                is_made_by(pod, "Job")
            })
            .await
        }
        (("apps", "Deployment"), Some(labels)) => {
            list(api, path.query("labelSelector", &labels), |pod| {
                is_made_by(pod, "ReplicaSet")
            })
            .await
        }
        (("apps" | "batch", _), Some(labels)) => {
            list(api, path.query("labelSelector", &labels), is_owned).await
        }
        (_, Some(labels)) => list(api, path.query("labelSelector", &labels), |_| true).await,
        (_, None) => list(api, path, is_owned).await,
    }
}

async fn list(
    api: &Api,
    path: ApiPath,
    is_related: impl Fn(&Value) -> bool,
) -> Result<Vec<RelatedPod>> {
    let table: Value = api.fetch(&path, TABLE).await?.parse()?;
    let columns = table.items("/columnDefinitions");
    let related = table
        .items("/rows")
        .iter()
        .filter(|row| is_related(&row["object"]));
    let summarize = |row: &Value| {
        let cell = |name: &str| {
            let index = columns.iter().position(|column| column["name"] == name);
            index
                .map(|index| plain(&row["cells"][index]))
                .filter(|cell| cell != "<none>")
                .unwrap_or_default()
        };
        RelatedPod {
            namespace: row["object"].namespace().to_owned(),
            name: row["object"].name().to_owned(),
            ready: cell("Ready"),
            status: cell("Status"),
            restarts: cell("Restarts"),
            node: cell("Node"),
        }
    };
    Ok(related.map(summarize).collect())
}
