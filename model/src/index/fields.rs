//! The fields that the index reads. All others are skipped unparsed, however large or deep.
//!
//! A Work's manifests and annotations hold its object's values, and any status may quote them.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::key::Key;

/// The object with no status, and no more of its metadata and spec than these types have.
pub fn kept<Metadata, Spec>(key: &Key, json: &str) -> Result<Value>
where
    Metadata: DeserializeOwned + Serialize,
    Spec: DeserializeOwned + Serialize,
{
    #[derive(Deserialize)]
    struct Parts<Metadata, Spec> {
        metadata: Metadata,
        spec: Option<Spec>,
    }
    let parts: Parts<Metadata, Spec> = read(key, json)?;
    let mut object = key.stub();
    (object["metadata"], object["spec"]) = (json!(parts.metadata), json!(parts.spec));
    Ok(object)
}

/// The object's status, with no more than this type has.
pub fn status<Status: DeserializeOwned + Serialize>(key: &Key, json: &str) -> Result<Value> {
    #[derive(Deserialize)]
    struct Parts<Status> {
        status: Option<Status>,
    }
    Ok(json!(read::<Parts<Status>>(key, json)?.status))
}

fn read<T: DeserializeOwned>(key: &Key, json: &str) -> Result<T> {
    // serde's own message would quote the value.
    serde_json::from_str(json)
        .map_err(|_| Error::invalid(format!("{key} has a field of the wrong type")))
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BindingStatus {
    conditions: Option<Value>,
    last_scheduled_time: Option<String>,
    scheduler_observed_generation: Option<i64>,
    aggregated_status: Option<Vec<MemberReport>>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct MemberReport {
    cluster_name: Option<String>,
    applied: Option<bool>,
    applied_message: Option<String>,
    health: Option<String>,
    status: Option<Replicas>,
}

/// A custom type may have anything under these names.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Replicas {
    replicas: Option<Value>,
    ready_replicas: Option<Value>,
    updated_replicas: Option<Value>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    conditions: Option<Value>,
    kubernetes_version: Option<String>,
    node_summary: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resource_summary: Option<Value>,
}

/// An override's rules and annotations hold values.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OverrideSpec {
    resource_selectors: Option<Value>,
}

#[derive(Deserialize, Serialize)]
pub struct NoFields {}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkMetadata {
    namespace: Option<String>,
    name: Option<String>,
    uid: Option<String>,
    deletion_timestamp: Option<String>,
    managed_fields: Option<Vec<Writer>>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Writer {
    manager: Option<String>,
    fields_v1: Option<WrittenFields>,
}

#[derive(Deserialize, Serialize)]
struct WrittenFields {
    #[serde(rename = "f:spec")]
    spec: Option<WrittenSpec>,
}

#[derive(Deserialize, Serialize)]
struct WrittenSpec {
    #[serde(rename = "f:suspendDispatching")]
    suspend_dispatching: Option<Value>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkSpec {
    suspend_dispatching: Option<bool>,
    preserve_resources_on_deletion: Option<bool>,
    workload: Option<Workload>,
}

#[derive(Deserialize, Serialize)]
struct Workload {
    manifests: Option<Vec<Manifest>>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Manifest {
    api_version: Option<String>,
    kind: Option<String>,
    metadata: Option<Name>,
}

#[derive(Deserialize, Serialize)]
struct Name {
    namespace: Option<String>,
    name: Option<String>,
}
