//! The webhook that gives policies their permanent id and defaults, and refuses senseless ones.

use anyhow::Result;
use axum::{Json, Router, routing::post};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    Cluster,
    object::{Object, stub},
    standin::{NAME, crds::POLICY_API, rules::markers},
    wait,
};

pub(super) fn router() -> Router {
    Router::new().route("/", post(review))
}

/// Returns once the API server calls the webhook, so that no policy is stored without its id.
pub(super) async fn register(plane: &Cluster, port: u16, ca: &str) -> Result<()> {
    let mut configuration = stub(
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration",
        "",
        NAME,
    );
    configuration["webhooks"] = json!([{
        "name": "policies.stand-in.invalid",
        "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 30,
        "clientConfig": {
            "url": format!("https://127.0.0.1:{port}/"),
            "caBundle": BASE64_STANDARD.encode(ca),
        },
        "rules": [{
            "operations": ["CREATE", "UPDATE"],
            "apiGroups": ["policy.karmada.io"], "apiVersions": ["*"],
            "resources": ["propagationpolicies", "clusterpropagationpolicies", "overridepolicies"],
        }],
    }]);
    plane.insert(&configuration).await?;

    let mut probe = stub(POLICY_API, "ClusterPropagationPolicy", "", "probe");
    probe["spec"] = json!({"resourceSelectors": [{"apiVersion": "v1", "kind": "Pod"}]});
    let path = format!("/apis/{POLICY_API}/clusterpropagationpolicies?dryRun=All");
    wait::until("the stand-in's webhook", || async {
        let admitted = plane.create(&path, &probe).await?;
        Ok((!admitted.label(markers::CLUSTER_POLICY_ID).is_empty()).then_some(()))
    })
    .await
}

async fn review(Json(review): Json<Value>) -> Json<Value> {
    let request = &review["request"];
    let policy = &request["object"];
    let response = match refusal(policy) {
        Some(message) => {
            let status = json!({"code": 403, "message": message});
            json!({"uid": request["uid"], "allowed": false, "status": status})
        }
        None => {
            let patch = json_patch::diff(policy, &with_defaults(policy, &request["oldObject"]));
            let patch = BASE64_STANDARD.encode(patch.to_string());
            json!({
                "uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch,
            })
        }
    };
    Json(
        json!({"apiVersion": review["apiVersion"], "kind": "AdmissionReview", "response": response}),
    )
}

fn refusal(policy: &Value) -> Option<&'static str> {
    let spec = &policy["spec"];
    let suspension = &spec["suspension"];
    let selectors = spec["resourceSelectors"].items();
    let strays =
        |selector: &Value| ![policy.namespace(), ""].contains(&selector["namespace"].text());
    if suspension["dispatching"] == true
        && !suspension["dispatchingOnClusters"]["clusterNames"]
            .items()
            .is_empty()
    {
        Some(
            "spec.suspension: dispatching and dispatchingOnClusters.clusterNames cannot both be set",
        )
    } else if policy.kind() == "PropagationPolicy" && selectors.iter().any(strays) {
        Some("spec.resourceSelectors: a selector must stay in the policy's namespace")
    } else {
        None
    }
}

fn with_defaults(policy: &Value, previous: &Value) -> Value {
    let mut admitted = policy.clone();
    if policy.kind() != "OverridePolicy" {
        let label = markers::policy_id_label(policy);
        match previous.label(label) {
            "" => admitted.set_label(label, &Uuid::new_v4().to_string()),
            id => admitted.set_label(label, id),
        }
    }
    if let Some(Value::Array(selectors)) = admitted.pointer_mut("/spec/resourceSelectors")
        && !policy.namespace().is_empty()
    {
        for selector in selectors
            .iter_mut()
            .filter(|s| s.is_object() && s["namespace"].text().is_empty())
        {
            selector["namespace"] = policy.namespace().into();
        }
    }
    admitted
}
