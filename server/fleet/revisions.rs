//! An object's earlier revisions, which a cluster keeps for five minutes or more after the write that replaced them.
//!
//! A watch from an old `resourceVersion` would not do: it is refused once that is about a minute old, or the API server
//! has restarted, and Karmada may write hours after a job's last look.

use model::key::Key;
use model::object::Object;
use serde_json::Value;

use super::media::JSON;
use super::{Api, ApiPath};
use crate::base::error::{Reason, Result};

impl Api {
    /// The revision that `newer` replaced. `None` if the cluster no longer has it, or the caller may not list the type.
    pub async fn revision_before(&self, key: &Key, newer: &Value) -> Result<Option<Value>> {
        let version = |object: &Value| object.text("/metadata/resourceVersion").parse::<u64>().ok();
        let Some(just_before) = version(newer).and_then(|version| version.checked_sub(1)) else {
            return Ok(None);
        };
        let name = key
            .name
            .replace('\\', "\\\\")
            .replace(',', "\\,")
            .replace('=', "\\=");
        let path = ApiPath::collection(&key.kind, &key.namespace)?
            .query("fieldSelector", &format!("metadata.name={name}"))
            .query("resourceVersion", &just_before.to_string())
            .query("resourceVersionMatch", "Exact");
        let is_earlier = |older: &Value| {
            older.uid() == newer.uid()
                && version(older).is_some_and(|version| version <= just_before)
        };
        match self.list_at(&key.kind, &path, JSON).await {
            Err(error) if matches!(error.reason, Reason::Expired | Reason::Forbidden) => Ok(None),
            listed => Ok(listed?.pop().filter(is_earlier)),
        }
    }
}
