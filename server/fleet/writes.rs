//! Writes. Anyone may make a dry run; a `Writer` that stores comes only from the engine.

use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use http::Method;
use model::key::Key;
use model::object::Object;
use model::ownership::GATEWAY;
use model::predict::Change;
use model::resource_type::ResourceType;
use serde_json::{Value, json};

use super::media::{APPLY, JSON, MERGE_PATCH, PROTOBUF};
use super::{Api, ApiPath, Reply};
use crate::base::error::{Expected, Reason, Result};

/// Each lost attempt is another writer's success, so this many can contend and all get through.
pub const CONFLICT_ATTEMPTS: usize = 50;

#[derive(Clone)]
pub struct Writer {
    api: Api,
    terms: Arc<Terms>,
    mode: Mode,
}

/// How the API server is to take a write. The gateway has its own, and a Kubernetes client brings others.
#[derive(Clone)]
pub struct Terms {
    /// The field manager, other than of an apply that names one.
    pub manager: String,
    pub validation: String,
    /// For an apply to a subresource.
    pub force: bool,
    /// A body, and the bytes to send in its place. It was decoded by a dry run, so it has made-up values, such as addresses.
    pub protobuf: Option<(Value, Bytes)>,
}

impl Default for Terms {
    fn default() -> Self {
        Self {
            manager: GATEWAY.to_owned(),
            // An API server would otherwise drop the fields it does not know, such as a suspension.
            validation: "Strict".to_owned(),
            force: false,
            protobuf: None,
        }
    }
}

#[derive(Clone)]
enum Mode {
    Real,
    /// Writes pass defaulting and admission, and nothing is stored.
    DryRun,
    /// A dry run that remembers its results, so that a later write builds on an earlier one.
    Recorded(Arc<Mutex<Vec<Change>>>),
}

impl Api {
    pub fn dry_run(&self) -> Writer {
        Writer {
            api: self.clone(),
            mode: Mode::DryRun,
            terms: Arc::default(),
        }
    }
}

/// How a body changes an object.
#[derive(Clone, Copy)]
pub enum Edit<'a> {
    Create,
    /// Like `Create`, but fields that the API server does not know are dropped.
    CreateLoosely,
    Replace,
    /// Of a subresource.
    ReplacePart(&'static str),
    Apply {
        manager: &'a str,
        force: bool,
    },
    /// The subresource is static so that no request can name `proxy`.
    Patch {
        media_type: &'static str,
        subresource: Option<&'static str>,
    },
}

impl Edit<'_> {
    pub const MERGE: Self = Self::Patch {
        media_type: MERGE_PATCH,
        subresource: None,
    };

    pub fn subresource(&self) -> Option<&'static str> {
        match *self {
            Self::ReplacePart(subresource) => Some(subresource),
            Self::Patch { subresource, .. } => subresource,
            _ => None,
        }
    }
}

#[derive(Clone)]
pub struct Written {
    pub object: Value,
    pub created: bool,
    /// Set where the object alone does not tell, because its overrides were written too.
    pub is_changed: Option<bool>,
    pub warnings: Vec<String>,
}

impl Deref for Writer {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Writer {
    pub fn for_real(api: Api) -> Self {
        Self {
            api,
            terms: Arc::default(),
            mode: Mode::Real,
        }
    }

    pub fn recording(api: Api) -> Self {
        Self {
            api,
            terms: Arc::default(),
            mode: Mode::Recorded(Arc::default()),
        }
    }

    /// The same leave to write, in another cluster: for a join, an unjoin or a hand-over from KubeFed.
    pub fn on(&self, member: Api) -> Self {
        let mode = if self.is_dry_run() {
            Mode::DryRun
        } else {
            Mode::Real
        };
        Self {
            api: member,
            mode,
            terms: Arc::default(),
        }
    }

    pub fn as_manager(&self, manager: &str) -> Self {
        self.on_terms(Arc::new(Terms {
            manager: manager.to_owned(),
            ..Terms::default()
        }))
    }

    pub fn on_terms(&self, terms: Arc<Terms>) -> Self {
        Self {
            terms,
            ..self.clone()
        }
    }

    /// Adds a change that was not tried through this handle.
    pub fn record(&self, change: Change) {
        if let Some(mut changes) = self.recorded() {
            changes.push(change);
        }
    }

    /// The changes so far, unless this handle records none.
    pub fn recorded(&self) -> Option<MutexGuard<'_, Vec<Change>>> {
        match &self.mode {
            Mode::Recorded(changes) => Some(changes.lock().unwrap_or_else(PoisonError::into_inner)),
            _ => None,
        }
    }

    fn last_recorded(&self, key: &Key) -> Option<Option<Value>> {
        let changes = self.recorded()?;
        changes
            .iter()
            .rfind(|change| change.key == *key)
            .map(|change| change.after.clone())
    }

    /// The object as this handle's writes have left it, also in a dry run.
    pub async fn current(&self, key: &Key) -> Result<Option<Value>> {
        match self.last_recorded(key) {
            Some(recorded) => Ok(recorded),
            None => self.find(&key.kind, &key.namespace, &key.name).await,
        }
    }

    pub fn is_dry_run(&self) -> bool {
        !matches!(self.mode, Mode::Real)
    }

    pub async fn write(
        &self,
        kind: &ResourceType,
        (namespace, name): (&str, &str),
        edit: Edit<'_>,
        body: &Value,
    ) -> Result<Written> {
        let object = || ApiPath::object(kind, namespace, name);
        let (method, media_type, path) = match edit {
            Edit::Create | Edit::CreateLoosely => {
                (Method::POST, JSON, ApiPath::collection(kind, namespace)?)
            }
            Edit::Replace => (Method::PUT, JSON, object()?),
            Edit::ReplacePart(subresource) => (Method::PUT, JSON, object()?.join(subresource)?),
            Edit::Apply { force, .. } => (Method::PATCH, APPLY, object()?.switch("force", force)),
            Edit::Patch {
                media_type,
                subresource,
            } => (
                Method::PATCH,
                media_type,
                subresource
                    .into_iter()
                    .try_fold(object()?, ApiPath::join)?
                    .switch("force", media_type == APPLY && self.terms.force),
            ),
        };
        let manager = match edit {
            Edit::Apply { manager, .. } if !manager.is_empty() => manager,
            _ => &self.terms.manager,
        };
        let path = path
            .query("fieldManager", manager)
            .query(
                "fieldValidation",
                if matches!(edit, Edit::CreateLoosely) {
                    "Ignore"
                } else {
                    &self.terms.validation
                },
            )
            .query("dryRun", if self.is_dry_run() { "All" } else { "" });
        let encoded = match &self.terms.protobuf {
            Some((decoded, bytes)) if method != Method::PATCH && decoded == body => {
                (PROTOBUF, bytes.clone())
            }
            _ => (media_type, body.to_string().into()),
        };
        let reply = self
            .call_encoded(method, &path, JSON, Some(encoded))
            .await
            .map_err(|mut error| {
                let message = error.status().text("/message");
                if message.contains("patch: Invalid value: \"") {
                    error.detail = without_quoted_values(message);
                } else if kind.kind == "Secret" {
                    error.detail = without_quoted_values(&error.detail);
                }
                error
            })?;
        let mut object: Value = reply.parse()?;
        // A dry run may echo whatever version the body had.
        if !self.is_dry_run() {
            self.note_version(kind, &object);
        }
        if matches!(self.mode, Mode::Recorded(_)) {
            let key = Key::new(kind, namespace, object.name());
            if let Some(Some(earlier)) = self
                .last_recorded(&key)
                .filter(|_| media_type == MERGE_PATCH)
            {
                object = earlier;
                json_patch::merge(&mut object, body);
            }
            self.record(Change::write(key, object.clone()));
        }
        Ok(Written {
            object,
            created: reply.created,
            is_changed: None,
            warnings: reply.warnings,
        })
    }

    pub async fn create(&self, kind: &ResourceType, object: &Value) -> Result<Value> {
        let written = self.write(
            kind,
            (object.namespace(), object.name()),
            Edit::Create,
            object,
        );
        Ok(written.await?.object)
    }

    /// Merges `patch` into an object. It is no error if that is gone.
    pub async fn merge(&self, key: &Key, patch: &Value) -> Result<()> {
        let merged = self.write(&key.kind, key.place(), Edit::MERGE, patch);
        merged.await.none_if(Reason::NotFound).map(drop)
    }

    /// Merges `patch` into the object, provided that it is still exactly `seen`.
    pub async fn patch_unchanged(
        &self,
        kind: &ResourceType,
        seen: &Value,
        patch: &Value,
    ) -> Result<Value> {
        let mut patch = patch.clone();
        patch["metadata"]["resourceVersion"] = seen.text("/metadata/resourceVersion").into();
        let written = self.write(kind, (seen.namespace(), seen.name()), Edit::MERGE, &patch);
        Ok(written.await?.object)
    }

    /// Merges in the patch that `change` makes of the current object, anew if another write comes
    /// between. Returns the object as it then is, or `None` if there is none.
    pub async fn amend(
        &self,
        key: &Key,
        change: impl Fn(&Value) -> Result<Option<Value>>,
    ) -> Result<Option<Value>> {
        self.amend_from(key, None, change).await
    }

    /// Like `amend`, but it first tries the object as it was `last_seen`, which saves a read.
    pub async fn amend_from(
        &self,
        key: &Key,
        last_seen: Option<&Value>,
        change: impl Fn(&Value) -> Result<Option<Value>>,
    ) -> Result<Option<Value>> {
        if let Some(seen) = last_seen.filter(|_| self.last_recorded(key).is_none())
            && let Some(patch) = change(seen)?
        {
            match self.patch_unchanged(&key.kind, seen, &patch).await {
                Err(error) if matches!(error.reason, Reason::Conflict | Reason::NotFound) => {}
                patched => return patched.map(Some),
            }
        }
        let mut attempts_left = CONFLICT_ATTEMPTS;
        loop {
            let Some(seen) = self.current(key).await? else {
                return Ok(None);
            };
            let Some(patch) = change(&seen)? else {
                return Ok(Some(seen));
            };
            attempts_left -= 1;
            match self.patch_unchanged(&key.kind, &seen, &patch).await {
                Err(error) if error.reason == Reason::Conflict && attempts_left > 0 => {}
                patched => return patched.map(Some),
            }
        }
    }

    /// Deletes the object that was `seen`, never a later namesake. It is no error if it is gone.
    pub async fn delete_same(&self, kind: &ResourceType, seen: &Value) -> Result<()> {
        let deleted = self.delete(kind, seen, "Background");
        deleted.await.none_if(Reason::NotFound).map(drop)
    }

    /// Deletes an object, provided that it is still exactly `seen`.
    pub async fn delete_unchanged(&self, kind: &ResourceType, seen: &Value) -> Result<()> {
        let path = ApiPath::object(kind, seen.namespace(), seen.name())?;
        let options = json!({
            "preconditions": {"uid": seen.uid(), "resourceVersion": seen["metadata"]["resourceVersion"]},
            "dryRun": Vec::from_iter(self.is_dry_run().then_some("All")),
        });
        self.call(Method::DELETE, &path, JSON, Some((JSON, &options)))
            .await
            .map(drop)
    }

    /// Returns the API server's warnings. If `seen` has a UID, a later namesake is a conflict.
    pub async fn delete(
        &self,
        kind: &ResourceType,
        seen: &Value,
        cascade: &'static str,
    ) -> Result<Vec<String>> {
        let path = ApiPath::object(kind, seen.namespace(), seen.name())?;
        let preconditions = json!({"uid": seen["metadata"]["uid"]});
        let reply = self.delete_at(kind, &path, &preconditions, cascade).await?;
        self.record(Change::delete(Key::of(kind, seen)));
        Ok(reply.warnings)
    }

    /// Deletes an object or a collection, and records nothing.
    pub async fn delete_at(
        &self,
        kind: &ResourceType,
        path: &ApiPath,
        preconditions: &Value,
        cascade: &'static str,
    ) -> Result<Reply> {
        // With a body, an API server ignores the options in the query.
        let options = json!({
            "preconditions": preconditions,
            "propagationPolicy": cascade,
            // No kubelet would ever confirm that a Pod's template has stopped.
            "gracePeriodSeconds": (*kind == model::kinds::PODS).then_some(0),
            "dryRun": Vec::from_iter(self.is_dry_run().then_some("All")),
        });
        self.call(Method::DELETE, path, JSON, Some((JSON, &options)))
            .await
    }
}

/// Kubernetes quotes a rejected value, and after a faulty patch that is the whole object.
fn without_quoted_values(message: &str) -> String {
    let message = message.split(", got &value.").next().unwrap_or(message);
    const MARK: &str = "Invalid value: \"";
    let Some((before, quoted)) = message.split_once(MARK) else {
        return message.to_owned();
    };
    let mut is_escaped = false;
    let end = quoted.find(|character| {
        let closes = character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        closes
    });
    let rest = end.map_or("", |end| &quoted[end + 1..]);
    format!("{before}Invalid value{}", without_quoted_values(rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_values_are_cut_from_a_message() {
        let message = r#"patch: Invalid value: "{\"data\":{\"k\":\"hunter2\\\\\"}}": unknown field "x", a: Invalid value: "hunter2"#;
        assert_eq!(
            without_quoted_values(message),
            r#"patch: Invalid value: unknown field "x", a: Invalid value"#
        );
        assert_eq!(
            without_quoted_values(
                ".data.k: expected string, got &value.valueUnstructured{Value:1234}"
            ),
            ".data.k: expected string"
        );
    }
}
