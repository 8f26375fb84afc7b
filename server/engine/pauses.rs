//! A pause as the database keeps it.

use std::collections::BTreeSet;
use std::fmt;

use futures::future::try_join_all;
use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::Pause;
use model::cluster_set::ClusterSet;
use model::key::Key;
use model::pause::{Coverage, PauseTarget};
use serde::{Deserialize, Serialize};

use super::Backend;
use crate::auth::Caller;
use crate::base::concurrent::each_at_once;
use crate::base::error::{Error, Expected, Reason, Result};
use crate::fleet::Writer;
use crate::store::StoredPause;

const FOREIGN: &str = "a workload of another namespace was paused with all that shares its policy";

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
    /// The risks that were accepted with the pause, and so for its expiry.
    #[serde(default)]
    pub accept: Vec<String>,
    /// Why its expiry has not resumed it.
    #[serde(default)]
    pub overdue: Option<String>,
    /// The id of the last rollout that has begun on it.
    #[serde(default)]
    pub rollout: Option<String>,
    /// Where it has been lifted, and the members have not been seen to have the latest.
    #[serde(default, skip_serializing_if = "ClusterSet::is_empty")]
    pub unconfirmed: ClusterSet,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept: Option<Kept>,
}

/// Where the version that was paused is, on the control plane.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Kept {
    /// Each Secret, with its UID once it has been made. They are immutable, so the UID vouches for the content.
    pub secrets: Vec<(Key, Option<String>)>,
    /// The templates that could not be kept.
    pub missed: BTreeSet<Key>,
}

/// The lock by which a rollout, or its rollback, holds a pause.
pub fn pause_lock(id: &str) -> String {
    format!("the pause {id}")
}

/// Their lock on a template. It is not the template's own, since an edit is a risk to them and no more.
pub fn release_lock(template: &Key) -> String {
    format!("the release of {}", template.lock())
}

impl PauseRecord {
    pub fn is_freeze(&self) -> bool {
        self.terms.target == PauseTarget::Everything
    }

    /// Whether it was set on an object of a namespace other than this one, and holds this one's only by a policy that they share.
    pub fn is_foreign_to(&self, namespace: &str) -> bool {
        !namespace.is_empty() && !["", namespace].contains(&self.terms.target.namespace())
    }

    /// Its name in an answer about this namespace.
    pub fn name_in(&self, namespace: &str) -> String {
        match self.is_foreign_to(namespace) {
            true => format!("the pause {}, which was set in another namespace", self.id),
            false => self.to_string(),
        }
    }

    /// Like `show`, for an answer about this namespace.
    pub fn show_in(&self, namespace: &str, members: &[String]) -> Pause {
        let pause = self.show(members);
        match self.is_foreign_to(namespace) {
            true => Pause {
                target: None,
                owner: String::new(),
                reason: FOREIGN.to_owned(),
                overdue_reason: None,
                ..pause
            },
            false => pause,
        }
    }

    /// Puts a refusal of someone who knows only its id in words that do not tell its namespace.
    pub fn refusal(&self, error: Error) -> Error {
        match error.reason {
            Reason::Forbidden => Reason::Forbidden.because(format!(
                "the pause {} is of objects on which you lack the rights; it takes `list` on their bindings, and to lift it `patch` on their policies",
                self.id
            )),
            _ => error,
        }
    }

    pub fn show(&self, members: &[String]) -> Pause {
        let PauseSpec {
            owner,
            reason,
            target,
            clusters,
            kept,
            ..
        } = &self.terms;
        let overdue_reason = self
            .terms
            .overdue
            .clone()
            .filter(|_| self.ended_at.is_none());
        Pause {
            overdue: overdue_reason.is_some(),
            overdue_reason,
            version_kept: kept
                .iter()
                .flat_map(|kept| &kept.secrets)
                .any(|(_, uid)| uid.is_some()),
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
    /// Changes a pause's terms. It ends if that leaves it no cluster, and stands again if that gives it one.
    pub async fn amend_pause(&self, id: &str, change: impl Fn(&mut PauseSpec)) -> Result<()> {
        let change = |record: &mut PauseRecord| {
            let before = record.terms.clusters.clone();
            change(&mut record.terms);
            if record.terms.clusters != before {
                record.ended_at = record.terms.clusters.is_empty().then(Timestamp::now);
            }
        };
        self.store.amend_pause(id, change).await
    }

    /// Deletes the Secrets in which a pause has kept its version, as its owner, who made them.
    pub async fn discard_version(&self, record: &PauseRecord) -> Result<()> {
        let Some(kept) = &record.terms.kept else {
            return Ok(());
        };
        let plane = Writer::for_real(self.fleet.control_plane(&record.terms.owner));
        let delete = async |(key, uid): &(Key, Option<String>)| {
            let mut secret = key.stub();
            secret["metadata"]["uid"] = uid.clone().into();
            // A conflict means that the name is someone else's by now.
            plane
                .delete_same(&key.kind, &secret)
                .await
                .none_if(Reason::Conflict)
        };
        each_at_once(&kept.secrets, &delete).await?;
        self.amend_pause(&record.id, |terms| terms.kept = None)
            .await
    }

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
