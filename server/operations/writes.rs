//! Create, apply, replace, patch, label and delete, on the control plane. Karmada alone writes to the members.
//!
//! Each call tries its write as a dry run, has the engine review the result, and then writes. A
//! `Subject` is the object that it is about. `batch` takes many documents together, and `edit`,
//! `metadata` and `delete` one object.

mod batch;
mod delete;
mod edit;
mod metadata;
mod subject;

use karmada_gateway_proto::v1::{OperationScope, WriteResponse};

use self::subject::Subject;
use crate::auth::Caller;
use crate::base::error::{Error, Result};
use crate::engine::{Engine, Plan, Review, WriteRequest};

pub struct Writes(pub Engine);

impl Writes {
    /// A cluster is refused, where a read would only warn: deleting the template in its place
    /// would reach every member.
    async fn plan(
        &self,
        caller: &Caller,
        request: &impl WriteRequest,
        scope: OperationScope,
        clusters: &[String],
    ) -> Result<Plan> {
        if matches!(scope, OperationScope::Members | OperationScope::All) || !clusters.is_empty() {
            return Err(Error::invalid(
                "writes go to the control plane only, so they take no cluster and no \
                 operationScope but karmada; change the template, and Karmada changes the members",
            ));
        }
        self.0.plan(caller, request).await
    }
}

/// An answer with no results yet. A refusal holds it as it is, because results could have Secret values.
fn response(review: &Review) -> WriteResponse {
    WriteResponse {
        dry_run: review.is_dry_run(),
        impact: review.impact.clone(),
        findings: review.findings.clone(),
        plan_id: review.plan_id.clone(),
        ..WriteResponse::default()
    }
}
