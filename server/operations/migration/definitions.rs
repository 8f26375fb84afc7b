//! A custom resource's definition, on the control plane only.
//!
//! Karmada needs the type there, and finds it in each member by itself. Under a policy, the member's definition would
//! be frozen, and the next upgrade of its operator reverted.

use model::key::Key;
use model::markers::{CLAIMED_BY, CREATED_BY_JOB};
use model::object::{LAST_APPLIED, Object};
use model::ownership::GATEWAY;
use model::portable::portable;
use serde_json::Value;

use crate::base::error::{Expected, Reason, Result};
use crate::engine::Worker;

/// With this label, no policy can claim it.
pub fn for_control_plane(live: &Value) -> Value {
    let mut definition = portable(live);
    definition.keep_keys("/metadata/annotations", |key| key != LAST_APPLIED);
    definition.set_metadata("labels", CLAIMED_BY, GATEWAY);
    definition
}

pub fn is_for_control_plane(stored: &Value) -> bool {
    stored.label(CLAIMED_BY) == GATEWAY && !stored.annotation(CREATED_BY_JOB).is_empty()
}

/// Deletes one that a migration has made, once no template is of its type. It is harmless, so one that the caller may
/// not delete stays.
pub async fn delete_if_unused(worker: &Worker<'_>, key: &Key) -> Result<()> {
    let delete = async {
        match worker.plane.lookup(key).await?.filter(is_for_control_plane) {
            Some(stored) if worker.plane.defined_by(&stored).await?.is_empty() => {
                worker.delete(key, &stored).await
            }
            _ => Ok(()),
        }
    };
    delete.await.none_if(Reason::Forbidden).map(drop)
}
