//! Requests addressed by an object's own kind and name, through discovery.

use std::time::Duration;

use anyhow::{Context, Result};
use http::Method;
use serde_json::Value;

use super::Cluster;
use crate::{object::Object, wait};

/// A kind is served a moment after its definition is stored.
const NEW_KIND_PATIENCE: Duration = Duration::from_secs(20);

impl Cluster {
    /// Applies each YAML document in order, server-side, taking over any conflicting field.
    pub async fn apply(&self, yaml: &str) -> Result<()> {
        for object in parse_documents(yaml)? {
            self.apply_object(&object).await?;
        }
        Ok(())
    }

    /// [`Self::apply`] for one object; returns it as stored.
    pub async fn apply_object(&self, object: &Value) -> Result<Value> {
        let find = || async { self.path_of(object).await.map(Some) };
        let path = wait::within(NEW_KIND_PATIENCE, "the kind to be served", find).await?;
        let path = format!("{path}?fieldManager=sandbox&force=true");
        self.call(
            Method::PATCH,
            &path,
            Some(("application/apply-patch+yaml", object)),
        )
        .await
    }

    /// Where `object` lives. A namespaced one that names no namespace is in `default`.
    pub async fn path_of(&self, object: &Value) -> Result<String> {
        Ok(format!(
            "{}/{}",
            self.collection_of(object).await?,
            object.name()
        ))
    }

    /// The stored object of the same kind and name.
    pub(crate) async fn fetch(&self, object: &Value) -> Result<Option<Value>> {
        self.get_opt(&self.path_of(object).await?).await
    }

    pub(crate) async fn insert(&self, object: &Value) -> Result<Value> {
        self.create(&self.collection_of(object).await?, object)
            .await
    }

    /// Stores `edited` if it differs from `stored`, and fails if someone else wrote in between.
    pub(crate) async fn update(&self, stored: &Value, edited: &Value) -> Result<Value> {
        if stored == edited {
            return Ok(stored.clone());
        }
        self.replace(&self.path_of(edited).await?, edited).await
    }

    /// [`Self::update`] for the status.
    pub(crate) async fn update_status(&self, stored: &Value, edited: &Value) -> Result<Value> {
        if stored["status"] == edited["status"] {
            return Ok(stored.clone());
        }
        self.replace(&format!("{}/status", self.path_of(edited).await?), edited)
            .await
    }

    pub(crate) async fn remove(&self, object: &Value) -> Result<()> {
        self.delete(&self.path_of(object).await?).await
    }

    pub(crate) async fn remove_finalizer(&self, stored: &Value, finalizer: &str) -> Result<()> {
        let mut edited = stored.clone();
        if let Some(Value::Array(finalizers)) = edited.pointer_mut("/metadata/finalizers") {
            finalizers.retain(|held| held != finalizer);
        }
        self.update(stored, &edited).await.map(drop)
    }

    /// The collection of a kind; across all namespaces when `namespace` is empty.
    pub(crate) async fn collection(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
    ) -> Result<String> {
        let root = if api_version.contains('/') {
            "apis"
        } else {
            "api"
        };
        let base = format!("/{root}/{api_version}");
        let (plural, namespaced) = match self.discovered(api_version, kind) {
            Some(known) => known,
            None => {
                let served = self.get(&base).await?;
                self.0
                    .discovered
                    .lock()
                    .unwrap()
                    .insert(api_version.to_owned(), served);
                self.discovered(api_version, kind)
                    .with_context(|| format!("{} serves no {kind} in {api_version}", self.name()))?
            }
        };
        Ok(if namespaced && !namespace.is_empty() {
            format!("{base}/namespaces/{namespace}/{plural}")
        } else {
            format!("{base}/{plural}")
        })
    }

    async fn collection_of(&self, object: &Value) -> Result<String> {
        let namespace = object["metadata"]["namespace"]
            .as_str()
            .unwrap_or("default");
        self.collection(object.api_version(), object.kind(), namespace)
            .await
    }

    fn discovered(&self, api_version: &str, kind: &str) -> Option<(String, bool)> {
        let discovered = self.0.discovered.lock().unwrap();
        let mut resources = discovered.get(api_version)?["resources"].items().iter();
        let found = resources.find(|r| r.kind() == kind && !r["name"].text().contains('/'))?;
        Some((found["name"].text().to_owned(), found["namespaced"] == true))
    }
}

/// The non-empty documents of a YAML stream, with `0644` read as octal, as kubectl does.
pub(crate) fn parse_documents(yaml: &str) -> Result<Vec<Value>> {
    let mut options = serde_saphyr::Options::default();
    options.legacy_octal_numbers = true;
    let mut documents: Vec<Value> = serde_saphyr::from_multiple_with_options(yaml, options)?;
    documents.retain(|document| !document.is_null());
    Ok(documents)
}
