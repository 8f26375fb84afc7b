//! A pause as the database keeps it.

use std::collections::BTreeSet;
use std::fmt;

use karmada_gateway_proto::v1::Pause;
use model::key::Key;
use model::object::Object;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Backend;
use super::reach::Reach;
use crate::auth::Caller;
use crate::base::error::{Reason, Result};
use crate::engine::holdings::Holding;
use crate::store::StoredPause;

pub type Record = StoredPause<Terms>;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Terms {
    /// Its expiry resumes as this caller.
    pub owner: Caller,
    pub reason: String,
    pub target: Target,
    pub reach: Reach,
    pub coverage: Coverage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Target {
    Policy(Key),
    Workload(Key),
    Everything,
}

/// What the pause found when it was set. Writes are judged by this, so that the writer needs no further rights.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Coverage {
    pub objects: Vec<Covered>,
    /// Dependencies that it leaves free, because an unpaused workload needs them too.
    pub shared: Vec<Covered>,
    /// The policies that it holds whole, and so whatever they claim later.
    pub policies: BTreeSet<Key>,
    /// The name, selectors and placement of those, and of the policies that objects were split from.
    pub rules: Vec<Value>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Covered {
    pub key: Key,
    pub clusters: Vec<String>,
    pub policy: Option<Key>,
}

impl Target {
    pub fn key(&self) -> Option<&Key> {
        match self {
            Self::Policy(key) | Self::Workload(key) => Some(key),
            Self::Everything => None,
        }
    }

    /// Where all that it affects is; empty for anywhere.
    pub fn namespace(&self) -> &str {
        self.key().map_or("", |key| &key.namespace)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.key() {
            Some(key) => key.fmt(out),
            None => out.write_str("everything"),
        }
    }
}

impl Coverage {
    pub fn has(&self, key: &Key, holding: &Holding) -> bool {
        self.objects.binary_search_by(|it| it.key.cmp(key)).is_ok()
            || holding
                .policy()
                .is_some_and(|policy| self.policies.contains(&policy))
    }

    pub fn rules_of(&self, policy: &Key) -> Option<&Value> {
        self.rules
            .iter()
            .find(|it| (it.namespace(), it.name()) == policy.place())
    }
}

impl Record {
    pub fn is_freeze(&self) -> bool {
        self.terms.target == Target::Everything
    }

    pub fn show(&self, members: &[String]) -> Pause {
        let Terms {
            owner,
            reason,
            target,
            reach,
            ..
        } = &self.terms;
        Pause {
            id: self.id.clone(),
            owner: owner.user.clone(),
            reason: reason.clone(),
            target: target.key().map(Key::reference),
            clusters: reach.among(members),
            all_clusters: *reach == Reach::ALL,
            created_at: self.created_at,
            expires_at: self.expires_at,
            ended_at: self.ended_at,
            ..Pause::default()
        }
    }
}

impl fmt::Display for Record {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Terms {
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
    pub async fn record(&self, id: &str) -> Result<Record> {
        let record = match uuid::Uuid::try_parse(id) {
            Ok(id) => self.store.pause(&id.to_string()).await?,
            Err(_) => None,
        };
        record.ok_or_else(|| Reason::NotFound.because(format!("there is no pause {id:?}")))
    }

    pub async fn member_names(&self) -> Result<Vec<String>> {
        let members = self.fleet.members(&[]).await?;
        Ok(members.iter().map(|it| it.name().to_owned()).collect())
    }
}
