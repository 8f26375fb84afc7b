//! A write as Kubernetes' own API has it: one verb on one object or collection, on its client's terms.
//!
//! It takes the same path as the others. Such a client has no `accept` field, so its risks take an `acceptance`.

use std::sync::Arc;

use bytes::Bytes;
use karmada_gateway_proto::v1::{Cascade, WriteOutcome, WriteResponse};
use model::budget::Budget;
use model::key::Key;
use model::object::Object;
use serde_json::{Value, json};

use super::edit::keep_marks;
use super::upkeep::{self, Asked};
use super::{Subject, Writes, acceptance, again_if_overtaken, delete};
use crate::auth::Caller;
use crate::base::concurrent::{each_at_once, map_at_once};
use crate::base::error::{Error, Expected, Reason, Result};
use crate::base::input::{self, Lease};
use crate::engine::{GateOptions, Plan};
use crate::fleet::{ApiPath, Edit, Reply, Terms, Writer, field_equals};

pub struct NativeWrite<'a> {
    pub api_version: &'a str,
    pub plural: &'a str,
    pub namespace: &'a str,
    /// Empty for a creation, and for the deletion of a collection.
    pub name: &'a str,
    pub action: Action<'a>,
    pub terms: &'a Terms,
    pub is_dry_run: bool,
    pub acceptances: Vec<String>,
}

pub enum Action<'a> {
    Edit(Edit<'a>, Content),
    /// `uid` and `version` are preconditions. `query` has parameters alone, which select from a collection.
    Delete {
        cascade: Cascade,
        uid: Option<String>,
        version: Option<String>,
        query: ApiPath,
    },
}

impl Action<'_> {
    /// What tells it from another write that names the same object or collection. A body's values may differ in each try.
    fn outline(&self) -> Value {
        match self {
            Self::Edit(edit, Content::Json(body)) => json!([edit.subresource(), body.name()]),
            Self::Edit(edit, Content::Protobuf(_)) => json!([edit.subresource()]),
            Self::Delete { cascade, query, .. } => {
                json!([delete::policy(*cascade), query.as_str()])
            }
        }
    }
}

pub enum Content {
    Json(Value),
    Protobuf(Bytes),
}

pub struct NativeOutcome {
    /// What the API server would answer, in JSON.
    pub body: Bytes,
    pub created: bool,
    /// With no results.
    pub review: WriteResponse,
}

impl Writes {
    pub async fn native(&self, caller: &Caller, write: &NativeWrite<'_>) -> Result<NativeOutcome> {
        let plane = self.0.backend.fleet.control_plane(caller);
        let kind = plane
            .resolve_plural(write.api_version, write.plural)
            .await?;
        if kind.namespaced == write.namespace.is_empty() {
            let has = if kind.namespaced { "needs a" } else { "has no" };
            return Err(Error::invalid(format!("a {} {has} namespace", kind.kind)));
        }
        let key = &Key::new(&kind, write.namespace, write.name);
        let attempt = async |gate: &GateOptions| {
            let plan = self.0.plan(caller, gate).await?;
            match &write.action {
                Action::Edit(edit, content) => {
                    Box::pin(edit_one(plan, key, *edit, content, write.terms)).await
                }
                Action::Delete {
                    cascade,
                    uid,
                    version,
                    query,
                } => {
                    let preconditions = json!({"uid": uid, "resourceVersion": version});
                    match key.name.is_empty() {
                        true => {
                            Box::pin(delete_all(plan, key, *cascade, preconditions, query)).await
                        }
                        false => Box::pin(delete_one(plan, key, *cascade, preconditions)).await,
                    }
                }
            }
        };
        let mut gate = GateOptions {
            is_dry_run: write.is_dry_run,
            accept: Vec::new(),
            expect_plan: String::new(),
        };
        let refusal = match again_if_overtaken(|| attempt(&gate)).await {
            Err(error) if error.reason == Reason::Refused => error,
            outcome => return outcome,
        };
        let subject = match key.name.is_empty() {
            true => Subject::absent(key.clone()),
            false => Subject::read(&plane, key.clone()).await?,
        };
        acceptance::open(
            &mut gate,
            refusal,
            (&subject, json!([caller.user, write.action.outline()])),
            &write.acceptances,
        )?;
        again_if_overtaken(|| attempt(&gate))
            .await
            .map_err(acceptance::in_full)
    }
}

async fn edit_one(
    plan: Plan,
    key: &Key,
    edit: Edit<'_>,
    content: &Content,
    terms: &Terms,
) -> Result<NativeOutcome> {
    let plane = plan.writer.dry_run();
    let mut subject = match edit {
        Edit::Create => Subject::absent(key.clone()),
        _ => Subject::read(&plane, key.clone()).await?,
    };
    let (client, mut terms) = (terms.manager.as_str(), terms.clone());
    let (mut body, _lease) = match content {
        Content::Json(body) => (body.clone(), Lease::default()),
        Content::Protobuf(bytes) => {
            let decoded = decode(&plane, key, edit, bytes, &terms)
                .await
                .map_err(|error| subject.explain(error))?;
            let lease = input::admit_message(Budget::of(&decoded)).await?;
            terms.protobuf = Some((decoded.clone(), bytes.clone()));
            (decoded, lease)
        }
    };
    subject.terms = Some(Arc::new(terms));
    if let (Edit::Replace, Some(before)) = (edit, subject.before.present()) {
        keep_marks(before, &mut body);
    }
    let tried = subject.send(&plane, edit, &body).await?;
    if key.name.is_empty() {
        subject.key.name = match body.name() {
            // The name that a dry run generates is not the one that the write will get.
            "" => format!("{}x", body.text("/metadata/generateName")),
            name => name.to_owned(),
        };
    }
    let mut review = upkeep::write(
        &subject,
        plan,
        Asked {
            edit,
            body: &body,
            client,
        },
        tried,
    )
    .await?;
    let result = review.results.pop().unwrap_or_default();
    Ok(NativeOutcome {
        created: result.outcome() == WriteOutcome::Created,
        body: result.object.unwrap_or_default().as_str().to_owned().into(),
        review,
    })
}

/// The object in a protobuf body, as the control plane's dry run gives it back.
async fn decode(
    plane: &Writer,
    key: &Key,
    edit: Edit<'_>,
    bytes: &Bytes,
    terms: &Terms,
) -> Result<Value> {
    let terms = Terms {
        protobuf: Some((Value::Null, bytes.clone())),
        ..terms.clone()
    };
    let plane = plane.on_terms(terms.into());
    let try_it = || plane.write(&key.kind, key.place(), edit, &Value::Null);
    let mut object = try_it().await?.object;
    object.discard("/metadata/managedFields");
    // Only a second try tells a generated name from one that was given.
    if key.name.is_empty()
        && !object.text("/metadata/generateName").is_empty()
        && try_it().await?.object.name() != object.name()
    {
        object.discard("/metadata/name");
    }
    Ok(object)
}

async fn delete_one(
    plan: Plan,
    key: &Key,
    cascade: Cascade,
    mut preconditions: Value,
) -> Result<NativeOutcome> {
    let subject = Subject::read(&plan.writer, key.clone()).await?;
    if let (Value::Null, Some(before)) = (&preconditions["uid"], subject.before.present()) {
        preconditions["uid"] = before.uid().into();
    }
    let path = ApiPath::object(&key.kind, &key.namespace, &key.name)?;
    let send = async |plane: &Writer| {
        let deleted = plane
            .delete_at(&key.kind, &path, &preconditions, delete::policy(cascade))
            .await;
        deleted.map_err(|error| subject.explain(error))
    };
    let mut reply = send(&plan.writer.dry_run()).await?;
    let (review, plane) = delete::judge(plan, std::slice::from_ref(&subject), cascade).await?;
    if let Some(plane) = plane {
        reply = send(&plane).await?;
    }
    Ok(deleted(reply, review))
}

/// Its dry run tells what it would delete. Those objects are judged together, and they alone are then deleted.
async fn delete_all(
    plan: Plan,
    key: &Key,
    cascade: Cascade,
    preconditions: Value,
    query: &ApiPath,
) -> Result<NativeOutcome> {
    let (kind, policy) = (&key.kind, delete::policy(cascade));
    let reply = plan
        .writer
        .dry_run()
        .delete_at(
            kind,
            &ApiPath::collection(kind, &key.namespace)?.followed_by(query),
            &preconditions,
            policy,
        )
        .await?;
    let listed: Value = reply.parse()?;
    let doomed = listed.items("/items");
    if !listed.kind().ends_with("List") {
        return Err(Reason::MethodNotAllowed.because("the control plane does not tell what this would delete; delete each object by its name"));
    }
    let read = |object| Subject::read(&plan.writer, Key::of(kind, object));
    let subjects = map_at_once(doomed, read).await?;
    let (review, plane) = delete::judge(plan, &subjects, cascade).await?;
    if let Some(plane) = plane {
        // As a collection of one, since the caller may lack the right to delete by name.
        let delete = async |object: &Value| {
            let path = ApiPath::collection(kind, &key.namespace)?.query(
                "fieldSelector",
                &field_equals("metadata.name", object.name()),
            );
            plane
                .delete_at(kind, &path, &json!({"uid": object.uid()}), policy)
                .await
                .none_if(Reason::Conflict)
        };
        each_at_once(doomed, &delete).await?;
    }
    Ok(deleted(reply, review))
}

fn deleted(reply: Reply, mut review: WriteResponse) -> NativeOutcome {
    review.warnings = reply
        .warnings
        .into_iter()
        .chain(delete::survivors(&review))
        .collect();
    NativeOutcome {
        body: reply.body,
        created: false,
        review,
    }
}
