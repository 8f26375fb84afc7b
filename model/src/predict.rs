//! What a write to the control plane would do in each member.
//!
//! `predict` plays Karmada's controllers on a snapshot, in the order in which they act:
//!
//! 1. `changes` applies each write, and `detector` claims and binds the templates that it touches.
//! 2. `scheduler` places the bindings that have changed, and `evictions` takes them off tainted clusters.
//! 3. `distributor` sends dependencies after their workloads.
//! 4. `effects` renders each Work again and compares it with the present one, or with the member's object.
//!
//! They share a `State`. Where the result depends on capacity, a tie, an interpreter or a feature
//! gate, the effect is uncertain. Whatever was needed and is not in the snapshot is listed as
//! `unread`, so that the caller can read it and predict again.

mod changes;
mod detector;
mod distributor;
mod division;
mod effects;
mod evictions;
mod outcome;
mod presence;
mod scheduler;
mod state;

use std::collections::BTreeMap;

use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::Taint;
use serde_json::Value;

pub use self::division::webster;
pub use self::outcome::{
    Cause, Effect, Eviction, MaskedEdit, Misdirection, Obstacle, Prediction, Unread,
};
pub use self::scheduler::Scheduler;
use self::state::State;
use crate::error::Result;
use crate::key::{Instance, Key};
use crate::snapshot::Snapshot;

/// One write to the control plane.
#[derive(Clone, Debug)]
pub struct Change {
    pub key: Key,
    /// The object as it would be stored; `None` for a deletion.
    pub after: Option<Value>,
    /// False if `after` only approximates that, as when it is at another API version than Karmada's.
    pub is_exact: bool,
}

impl Change {
    pub fn write(key: Key, after: Value) -> Self {
        Self {
            key,
            after: Some(after),
            is_exact: true,
        }
    }

    pub fn delete(key: Key) -> Self {
        Self {
            key,
            after: None,
            is_exact: true,
        }
    }
}

/// The effects of these changes, made in this order.
pub fn predict(snapshot: &Snapshot, changes: &[Change], now: Timestamp) -> Result<Prediction> {
    let (mut prediction, possible_taints) = play(snapshot, changes, now, None)?;
    // Of several writes, an earlier one may reach the member before a later one breaks the override.
    for effect in prediction.effects.iter_mut().filter(|_| changes.len() > 1) {
        effect.is_certain &= !matches!(effect.obstacle, Some(Obstacle::OverrideFails(_)));
    }
    for (cluster, taints) in &possible_taints {
        let (mut scenario, _) = play(snapshot, changes, now, Some((cluster, taints)))?;
        scenario
            .evictions
            .retain(|eviction| eviction.cluster == *cluster);
        prediction
            .unread
            .extend(std::mem::take(&mut scenario.unread));
        prediction.scenarios.push(scenario);
    }
    Ok(prediction)
}

/// The effects of ending the suspension of these Works.
pub fn predict_resume(snapshot: &Snapshot, instances: &[Instance]) -> Prediction {
    let mut state = State::new(snapshot, Timestamp::now());
    for (key, cluster) in instances {
        if let Some(mut work) = snapshot.work(key, cluster).cloned() {
            work.spec.suspend_dispatching = false;
            state.touch(key).written.insert(cluster.clone(), work);
        }
    }
    state.into_prediction()
}

/// Also returns the taints that a taint policy may set later, by cluster.
fn play(
    snapshot: &Snapshot,
    changes: &[Change],
    now: Timestamp,
    supposed_taints: Option<(&str, &[Taint])>,
) -> Result<(Prediction, BTreeMap<String, Vec<Taint>>)> {
    let mut state = State::new(snapshot, now);
    for change in changes {
        state.apply(change)?;
    }
    if let Some((cluster, taints)) = supposed_taints {
        state.taint(cluster, taints);
    }
    state.finish_claims();
    state.schedule();
    state.evict();
    state.distribute();
    let possible_taints = std::mem::take(&mut state.possible_taints);
    Ok((state.into_prediction(), possible_taints))
}
