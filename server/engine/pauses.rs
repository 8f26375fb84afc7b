//! A pause as the database keeps it.

use std::fmt;

use futures::future::try_join_all;
use karmada_gateway_proto::v1::Pause;
use model::cluster_set::ClusterSet;
use model::key::Key;
use model::pause::{Coverage, PauseTarget};
use serde::{Deserialize, Serialize};

use super::Backend;
use crate::auth::Caller;
use crate::base::error::{Reason, Result};
use crate::store::StoredPause;

pub type PauseRecord = StoredPause<PauseSpec>;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PauseSpec {
    /// Its expiry resumes as this caller.
    pub owner: Caller,
    pub reason: String,
    pub target: PauseTarget,
    #[serde(rename = "reach")]
    pub clusters: ClusterSet,
    pub coverage: Coverage,
}

impl PauseRecord {
    pub fn is_freeze(&self) -> bool {
        self.terms.target == PauseTarget::Everything
    }

    pub fn show(&self, members: &[String]) -> Pause {
        let PauseSpec {
            owner,
            reason,
            target,
            clusters,
            ..
        } = &self.terms;
        Pause {
            id: self.id.clone(),
            owner: owner.user.clone(),
            reason: reason.clone(),
            target: target.key().map(Key::reference),
            clusters: clusters.among(members),
            all_clusters: *clusters == ClusterSet::ALL,
            created_at: self.created_at,
            expires_at: self.expires_at,
            ended_at: self.ended_at,
            ..Pause::default()
        }
    }
}

impl fmt::Display for PauseRecord {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let PauseSpec {
            owner,
            reason,
            target,
            ..
        } = &self.terms;
        write!(out, "the pause {} of {target} by {}", self.id, owner.user)?;
        match reason.as_str() {
            "" => Ok(()),
            reason => write!(out, " ({reason:?})"),
        }
    }
}

impl Backend {
    pub async fn pauses(&self, ids: &[String]) -> Result<Vec<PauseRecord>> {
        try_join_all(ids.iter().map(|id| self.pause(id))).await
    }

    pub async fn pause(&self, id: &str) -> Result<PauseRecord> {
        let record = match uuid::Uuid::try_parse(id) {
            Ok(id) => self.store.pause(&id.to_string()).await?,
            Err(_) => None,
        };
        record.ok_or_else(|| Reason::NotFound.because(format!("there is no pause {id:?}")))
    }
}
