//! Takes back a Work that the member keeps rejecting, and that would overwrite it on the day it stops.
//!
//! Karmada would wait for ever to release such an object, so its Work must stop preserving. That is
//! safe only while nothing can make the object managed, so the policy is first held as in staging.

use model::key::Key;
use model::markers::{CONFLICT_RESOLUTION, is_managed};
use model::object::Object;
use model::work::Work;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::error::Result;
use crate::engine::Worker;

/// A policy to hold, and the merge patch that ends the hold.
#[derive(Serialize, Deserialize)]
pub struct Hold {
    pub policy: Key,
    lift: Value,
}

/// A suspended Work counts too: that is how a failed migration leaves one that Karmada has not written.
pub fn is_rejected(work: Option<&Work>, live: Option<&Value>) -> bool {
    work.is_some_and(|work| work.failure().is_some() || work.is_suspended())
        && live.is_some_and(|live| !is_managed(live))
}

fn patch(conflicts: &Value, suspension: &Value) -> Value {
    json!({"spec": {"conflictResolution": conflicts, "suspension": {
        "dispatching": suspension["dispatching"],
        "dispatchingOnClusters": suspension["dispatchingOnClusters"],
    }}})
}

fn held() -> Value {
    patch(&json!("Abort"), &json!({"dispatching": true}))
}

impl Hold {
    pub fn of(key: &Key, policy: &Value) -> Self {
        let spec = &policy["spec"];
        Self {
            policy: key.clone(),
            lift: patch(&spec["conflictResolution"], &spec["suspension"]),
        }
    }

    pub fn lifts_nothing(&self) -> bool {
        self.lift == held()
    }

    pub async fn set(&self, worker: &Worker<'_>) -> Result<()> {
        let doing = format!("holding {}", self.policy);
        worker
            .patch_if(&self.policy, |_| true, &held(), doing)
            .await
    }

    /// Whoever has changed the hold since has the last word.
    pub async fn lift(&self, worker: &Worker<'_>) -> Result<()> {
        let is_held = |policy: &Value| {
            policy["spec"]["conflictResolution"] == "Abort"
                && policy.flag("/spec/suspension/dispatching")
        };
        let doing = format!("no longer holding {}", self.policy);
        worker
            .patch_if(&self.policy, is_held, &self.lift, doing)
            .await
    }
}

/// Nothing can make the object managed any more.
pub fn is_held(work: &Work) -> bool {
    work.is_held() && work.manifest().annotation(CONFLICT_RESOLUTION) == "abort"
}

/// Frees a deleted Work that is stuck on an object which it never took.
pub async fn let_go(worker: &Worker<'_>, key: &Key, cluster: &str) -> Result<()> {
    let is_stuck = |work: &Work| work.is_being_deleted() && work.preserves() && is_held(work);
    let Some(work) = worker.karmada.work(key, cluster).await?.filter(is_stuck) else {
        return Ok(());
    };
    let live = worker.member(cluster).lookup(key).await?;
    if !is_rejected(Some(&work), live.as_ref()) {
        return Ok(());
    }
    worker.let_work_go(&work).await
}
