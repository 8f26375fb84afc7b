//! The object that a write is about, and the change that the engine is shown for it.

use std::sync::Arc;

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{WorkloadName, WriteOutcome, WriteResult};
use model::CONTROL_PLANE;
use model::finding::Code;
use model::key::Key;
use model::labels::namespace_or_default;
use model::object::Object;
use model::predict::Change;
use model::snapshot::Seen;
use serde_json::{Value, json};

use super::apply;
use crate::base::error::{Error, Expected, Reason, Result};
use crate::engine::Plan;
use crate::fleet::{Api, ApiPath, CONFLICT_ATTEMPTS, Catalog, Edit, Terms, Writer, Written};
use crate::queries::lookup::naming_namespace;

pub struct Subject {
    /// At the API version that the caller uses.
    pub key: Key,
    pub before: Seen<Value>,
    /// The API server has let the caller try the write. Only that entitles them to see the object.
    pub is_tried: bool,
    /// Those of the caller's own write, if they are not the gateway's.
    pub terms: Option<Arc<Terms>>,
}

impl Subject {
    pub async fn named(plane: &Api, kind: &str, namespace: &str, name: &str) -> Result<Self> {
        ApiPath::check_name(name)?;
        let namespace = namespace_or_default(namespace)?;
        Self::read(
            plane,
            Key::new(&plane.resolve(kind).await?, namespace, name),
        )
        .await
    }

    /// A caller may be allowed to write what they may not read.
    pub async fn read(plane: &Api, key: Key) -> Result<Self> {
        let found = plane.read(&key).await.none_if(Reason::NotFound);
        let before = found
            .none_if(Reason::Forbidden)?
            .map_or(Seen::Unknown, Seen::from);
        Ok(Self {
            key,
            before,
            is_tried: true,
            terms: None,
        })
    }

    /// A template that the caller must be able to read, at the version that Karmada uses. The plan gets its chain.
    pub async fn template(
        plan: &mut Plan,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<(Key, Value)> {
        let named = WorkloadName {
            r#type: kind.to_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        };
        let key = plan.writer.workload_key(&named).await?;
        if !is_template(&key) {
            return Err(Error::invalid(format!(
                "{key} is one of Karmada's own objects, and this is for templates"
            )));
        }
        let template = plan
            .writer
            .read(&key)
            .await
            .map_err(|error| naming_namespace(error, &key.kind, &key.namespace))?;
        plan.let_preview_use_index();
        plan.reader
            .set_template(&key, Seen::Present(template.clone()));
        plan.reader.read_whole([key.clone()].into()).await?;
        Ok((key, template))
    }

    pub fn stored(key: Key, template: Value) -> Self {
        Self {
            key,
            before: Seen::Present(template),
            is_tried: true,
            terms: None,
        }
    }

    /// For a creation, which fails if the object exists.
    pub fn absent(key: Key) -> Self {
        Self {
            key,
            before: Seen::Absent,
            is_tried: true,
            terms: None,
        }
    }

    pub fn explain(&self, error: Error) -> Error {
        naming_namespace(error, &self.key.kind, &self.key.namespace)
    }

    pub async fn send(&self, plane: &Writer, edit: Edit<'_>, body: &Value) -> Result<Written> {
        let plane = &self
            .terms
            .clone()
            .map_or_else(|| plane.clone(), |terms| plane.on_terms(terms));
        let written = match edit {
            Edit::Apply { manager, force } => {
                apply::send(
                    plane,
                    &self.key,
                    self.before.present(),
                    (manager, force),
                    body,
                )
                .await
            }
            Edit::Replace
                if body.text("/metadata/resourceVersion").is_empty()
                    && self.before.present().is_some() =>
            {
                self.replace_latest(plane, body).await
            }
            _ => {
                plane
                    .write(&self.key.kind, self.key.place(), edit, body)
                    .await
            }
        };
        written.map_err(|error| self.explain(error))
    }

    /// Some types cannot be replaced without a version, and Karmada makes a new one with each status that it collects.
    async fn replace_latest(&self, plane: &Writer, body: &Value) -> Result<Written> {
        let mut body = body.clone();
        let mut attempts_left = CONFLICT_ATTEMPTS;
        loop {
            attempts_left -= 1;
            body["metadata"]["resourceVersion"] =
                plane.read(&self.key).await?["metadata"]["resourceVersion"].take();
            match plane
                .write(&self.key.kind, self.key.place(), Edit::Replace, &body)
                .await
            {
                Err(error) if error.reason == Reason::Conflict && attempts_left > 0 => {}
                written => return written,
            }
        }
    }

    /// The change as Karmada would see it: a whole object, at the preferred API version. `None` if that is not known.
    pub async fn change(&self, plan: &mut Plan, after: Option<Value>) -> Result<Option<Change>> {
        let catalog = plan.writer.catalog().await?;
        self.change_by(&catalog, plan, after).await
    }

    /// Like `change`, with a catalog that has just been read.
    pub async fn change_by(
        &self,
        catalog: &Catalog,
        plan: &mut Plan,
        mut after: Option<Value>,
    ) -> Result<Option<Change>> {
        let mut preferred = catalog.preferred().map(|entry| &entry.resource_type);
        let kind = preferred
            .find(|kind| self.key.is(kind))
            .unwrap_or(&self.key.kind);
        let key = Key::new(kind, &self.key.namespace, &self.key.name);
        plan.let_preview_use_index();
        let mut is_exact = key == self.key && (self.is_tried || !self.before.is_unknown());
        if is_exact && is_template(&key) {
            plan.reader.set_template(&key, self.before.clone());
        }
        if let Some(scale) = after.take_if(|after| after.group_kind() == ("autoscaling", "Scale")) {
            plan.reader.read_whole([key.clone()].into()).await?;
            let chain = &plan.reader.snapshot.chains[&key];
            let Some(mut whole) = chain.content(&key).cloned() else {
                let message = format!(
                    "you may not read {key}, so where its replicas would go cannot be told"
                );
                plan.findings
                    .push(Code::PartlyChecked.about(&key, CONTROL_PLANE, message));
                return Ok(None);
            };
            is_exact = !chain.template.is_unknown() && whole["spec"]["replicas"].is_number();
            json_patch::merge(
                &mut whole,
                &json!({"spec": {"replicas": scaled_to(&scale)}}),
            );
            after = Some(whole);
        }
        if let Some(object) = &mut after {
            object["apiVersion"] = kind.api_version.as_ref().into();
            object["metadata"]["name"] = key.name.as_str().into();
        }
        Ok(Some(Change {
            key,
            after,
            is_exact,
        }))
    }

    pub fn result(&self, written: &Written) -> WriteResult {
        let outcome = match self.before.present() {
            _ if written.created => WriteOutcome::Created,
            Some(before)
                if written.is_changed.map_or_else(
                    || is_unchanged(before, &written.object),
                    |is_changed| !is_changed,
                ) =>
            {
                WriteOutcome::Unchanged
            }
            _ => WriteOutcome::Configured,
        };
        WriteResult {
            target: Some(
                self.key
                    .kind
                    .reference(&self.key.namespace, written.object.name()),
            ),
            outcome: outcome.into(),
            object: Some(Json::from(&written.object)),
            ..Default::default()
        }
    }
}

/// A Scale leaves out a count of 0.
fn scaled_to(scale: &Value) -> i64 {
    scale["spec"]["replicas"].as_i64().unwrap_or_default()
}

/// By content, because a dry run leaves the resourceVersion as it is.
fn is_unchanged(before: &Value, after: &Value) -> bool {
    let content = |object: &Value| {
        let mut content = object.clone();
        content.discard("/metadata/managedFields");
        content.discard("/metadata/resourceVersion");
        // Karmada's webhook gives a step without a value a null one, which counts as a generation and is then pruned.
        content.discard("/metadata/generation");
        content
    };
    match after.kind() {
        "Scale" => before["spec"]["replicas"] == scaled_to(after),
        _ => content(before) == content(after),
    }
}

pub fn is_template(key: &Key) -> bool {
    !key.kind.group().ends_with(".karmada.io")
}
