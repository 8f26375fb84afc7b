//! The object that a write is about, and the change that the engine is shown for it.

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{WriteOutcome, WriteResponse, WriteResult};
use model::CONTROL_PLANE;
use model::finding::Code;
use model::key::Key;
use model::labels::namespace_or_default;
use model::object::Object;
use model::predict::Change;
use model::snapshot::Seen;
use serde_json::{Value, json};

use crate::base::error::{Error, Expected, Reason, Result};
use crate::engine::Plan;
use crate::fleet::{Api, ApiPath, Edit, Writer, Written};
use crate::queries::lookup::naming_namespace;

pub struct Subject {
    /// At the API version that the caller uses.
    pub key: Key,
    pub before: Seen<Value>,
    /// The API server has let the caller try the write. Only that entitles them to see the object.
    pub is_tried: bool,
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
        })
    }

    /// For a creation, which fails if the object exists.
    pub fn absent(key: Key) -> Self {
        Self {
            key,
            before: Seen::Absent,
            is_tried: true,
        }
    }

    pub fn explain(&self, error: Error) -> Error {
        naming_namespace(error, &self.key.kind, &self.key.namespace)
    }

    pub async fn send(&self, plane: &Writer, edit: Edit<'_>, body: &Value) -> Result<Written> {
        let written = plane
            .write(&self.key.kind, self.key.place(), edit, body)
            .await;
        written.map_err(|error| self.explain(error))
    }

    /// Has an edit reviewed and then makes it, given what its dry run has answered.
    pub async fn write(
        &self,
        mut plan: Plan,
        edit: Edit<'_>,
        body: &Value,
        tried: Written,
    ) -> Result<WriteResponse> {
        self.record(&mut plan, Some(tried.object.clone())).await?;
        let review = plan.review().await?;
        // A refusal holds this answer, which has no results yet, because those could have Secret values.
        let response: WriteResponse = review.answer();
        let written = match review.approve(&response)? {
            Some(plane) => self.send(&plane, edit, body).await?,
            None => tried,
        };
        Ok(WriteResponse {
            results: vec![self.result(&written)],
            warnings: written.warnings,
            ..response
        })
    }

    /// Adds the change to the plan as Karmada would see it: a whole object, at the preferred API version.
    pub async fn record(&self, plan: &mut Plan, mut after: Option<Value>) -> Result<()> {
        let catalog = plan.writer.catalog().await?;
        let mut preferred = catalog.preferred().map(|entry| &entry.resource_type);
        let kind = preferred
            .find(|kind| self.key.is(kind))
            .unwrap_or(&self.key.kind);
        let key = Key::new(kind, &self.key.namespace, &self.key.name);
        let mut is_exact = key == self.key && (self.is_tried || !self.before.is_unknown());
        if is_exact && !kind.group().ends_with(".karmada.io") {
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
                return Ok(());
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
        plan.writer.record(Change {
            key,
            after,
            is_exact,
        });
        Ok(())
    }

    pub fn result(&self, written: &Written) -> WriteResult {
        let outcome = match self.before.present() {
            _ if written.created => WriteOutcome::Created,
            Some(before) if is_unchanged(before, &written.object) => WriteOutcome::Unchanged,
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
        content
    };
    match after.kind() {
        "Scale" => before["spec"]["replicas"] == scaled_to(after),
        _ => content(before) == content(after),
    }
}
