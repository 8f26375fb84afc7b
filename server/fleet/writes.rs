//! Writes, which exist for the control plane alone.

use std::ops::Deref;

use http::Method;
use serde_json::{Value, json};

use super::media::JSON;
use super::{Api, ApiPath, ResourceType};
use crate::error::{Reason, Result};
use crate::object::Object;

#[derive(Clone)]
pub struct ControlPlane(Api);

impl Deref for ControlPlane {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.0
    }
}

impl ControlPlane {
    pub(super) fn new(api: Api) -> Self {
        Self(api)
    }

    pub async fn create(&self, kind: &ResourceType, object: &Value) -> Result<Value> {
        let path = strict(ApiPath::collection(kind, object.namespace())?);
        self.call(Method::POST, &path, JSON, Some((JSON, object)))
            .await?
            .parse()
    }

    /// What `create` would store, after defaults and admission. Nothing is stored.
    pub async fn rehearse_create(&self, kind: &ResourceType, object: &Value) -> Result<Value> {
        let path = strict(ApiPath::collection(kind, object.namespace())?).query("dryRun", "All");
        self.call(Method::POST, &path, JSON, Some((JSON, object)))
            .await?
            .parse()
    }

    /// Merges `patch` into the object, provided that it is still exactly `seen`.
    pub async fn patch_unchanged(
        &self,
        kind: &ResourceType,
        seen: &Value,
        patch: &Value,
    ) -> Result<Value> {
        let path = strict(ApiPath::object(kind, seen.namespace(), seen.name())?);
        let mut patch = patch.clone();
        patch["metadata"]["resourceVersion"] = seen.text("/metadata/resourceVersion").into();
        self.call(
            Method::PATCH,
            &path,
            JSON,
            Some(("application/merge-patch+json", &patch)),
        )
        .await?
        .parse()
    }

    /// Deletes the object that was `seen`, never a later namesake. It is no error if it is gone.
    pub async fn delete_same(&self, kind: &ResourceType, seen: &Value) -> Result<()> {
        let path = ApiPath::object(kind, seen.namespace(), seen.name())?;
        let options =
            json!({"preconditions": {"uid": seen.uid()}, "propagationPolicy": "Background"});
        match self
            .call(Method::DELETE, &path, JSON, Some((JSON, &options)))
            .await
        {
            Err(error) if error.reason != Reason::NotFound => Err(error),
            _ => Ok(()),
        }
    }
}

/// An older API server would otherwise drop the fields it does not know, such as a suspension.
fn strict(path: ApiPath) -> ApiPath {
    path.query("fieldManager", "karmada-gateway")
        .query("fieldValidation", "Strict")
}
