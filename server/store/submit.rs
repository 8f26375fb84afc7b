//! Records a new job, unless its key was used before or its objects are taken.

use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

use karmada_gateway_proto::v1::{Finding, JobState, MemberImpact, ObjectResult};
use serde_json::Value;
use sqlx::{AnyConnection, query, query_as, query_scalar};

use super::leases::{append_event, put_note, put_object};
use super::{Progress, Store, state_from_word, state_to_word, to_json};
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};

#[derive(Default)]
pub struct NewJob {
    pub kind: &'static str,
    pub clusters: Vec<String>,
    /// Set if it keeps to one.
    pub namespace: Option<String>,
    pub input: Value,
    pub steps: Vec<String>,
    pub objects: Vec<ObjectResult>,
    pub findings: Vec<Finding>,
    /// Names for what no other job may work on meanwhile. Sorted, so that two submissions cannot deadlock.
    pub locks: BTreeSet<String>,
    pub planned: Planned,
    /// The id of the job that it rolls back.
    pub rolls_back: Option<String>,
    /// Its approvals must come from someone other than its starter.
    pub requires_other_approver: bool,
    /// It has such an approval before its first step.
    pub waits_first: bool,
}

/// What those who started, retried or approved a job were shown.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Planned {
    pub plan_id: String,
    pub impact: Vec<MemberImpact>,
}

/// The note that holds it.
pub(super) const PLANNED: &str = "planned";

/// The job that has a lock.
#[derive(Clone, Debug, PartialEq)]
pub struct Holder {
    pub job: String,
    pub kind: String,
    pub state: JobState,
}

#[derive(Debug, PartialEq)]
pub enum Submission {
    Recorded { id: String },
    KeyTaken,
    Locked(Taken),
}

/// An object that another job holds.
#[derive(Debug, PartialEq)]
pub struct Taken {
    pub object: String,
    pub by: Option<Holder>,
}

impl Holder {
    fn new((job, kind, state): (String, String, String)) -> Result<Self> {
        Ok(Self {
            job,
            kind,
            state: state_from_word(&state)?,
        })
    }
}

impl From<Taken> for Error {
    fn from(Taken { object, by }: Taken) -> Self {
        Reason::ObjectBusy.because(match by {
            Some(Holder { job, kind, state: JobState::Waiting }) => format!(
                "job {job}, a {kind} that waits for approval, holds {object}; approve or cancel that job first"
            ),
            Some(Holder { job, state, .. }) if state.is_final() => format!(
                "job {job} is still undoing its work on {object}; let it finish, or cancel it with giveUp"
            ),
            Some(Holder { job, .. }) => format!("job {job} is working on {object}; try again when it has ended"),
            None => format!("another job is working on {object}; try again when it has ended"),
        })
    }
}

impl Store {
    pub async fn submit(
        &self,
        caller: &Caller,
        key: Option<&str>,
        request: &Value,
        job: &NewJob,
        progress: &Progress,
    ) -> Result<Submission> {
        let id = uuid::Uuid::now_v7().to_string();
        let mut transaction = self.begin().await?;
        let inserted = query(
            "INSERT INTO jobs (id, kind, state, caller_user, caller, clusters, request, input, progress, idempotency_key, locks, findings, rolls_back, namespace, created_at)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, (SELECT now_ms FROM clock))
             ON CONFLICT DO NOTHING",
        )
        .bind(&id)
        .bind(job.kind)
        .bind(state_to_word(if job.waits_first { JobState::Waiting } else { JobState::Queued }))
        .bind(&caller.user)
        .bind(to_json(caller)?)
        .bind(to_json(&job.clusters)?)
        .bind(request.to_string())
        .bind(job.input.to_string())
        .bind(to_json(progress)?)
        .bind(key.map(str::to_owned))
        .bind(to_json(&job.locks)?)
        .bind(to_json(&job.findings)?)
        .bind(job.rolls_back.clone()).bind(job.namespace.clone())
        .execute(&mut *transaction)
        .await?;
        if inserted.rows_affected() == 0 {
            return Ok(Submission::KeyTaken);
        }
        if let Some(taken) = lock(&mut transaction, &id, &job.locks).await? {
            return Ok(Submission::Locked(taken));
        }
        for cluster in &job.clusters {
            query(
                "INSERT INTO job_clusters (job_id, cluster) VALUES ($1, $2) ON CONFLICT DO NOTHING",
            )
            .bind(&id)
            .bind(cluster)
            .execute(&mut *transaction)
            .await?;
        }
        for (ordinal, object) in job.objects.iter().enumerate() {
            put_object(&mut transaction, &id, ordinal, object).await?;
        }
        put_note(&mut transaction, &id, PLANNED, &job.planned).await?;
        append_event(
            &mut transaction,
            &id,
            "",
            &format!("requested by {}", caller.user),
        )
        .await?;
        transaction.commit().await?;
        self.submitted.send_replace(());
        Ok(Submission::Recorded { id })
    }

    /// Each object that a job holds now, with that job's id.
    pub async fn locks(&self) -> Result<BTreeMap<String, String>> {
        let select = query_as("SELECT object, job_id FROM job_locks");
        Ok(select.fetch_all(&self.pool).await?.into_iter().collect())
    }

    /// Each object that a job other than `except` holds now, with that job.
    pub async fn holders(&self, except: Option<&str>) -> Result<BTreeMap<String, Holder>> {
        let select = query_as(
            "SELECT object, id, kind, state FROM job_locks JOIN jobs ON id = job_id WHERE id <> $1",
        );
        let rows: Vec<(String, String, String, String)> = select
            .bind(except.unwrap_or_default())
            .fetch_all(&self.pool)
            .await?;
        let holder = |(object, job, kind, state)| Ok((object, Holder::new((job, kind, state))?));
        rows.into_iter().map(holder).collect()
    }

    /// One of these objects that a job other than `except` holds now.
    pub async fn taken(
        &self,
        objects: &BTreeSet<String>,
        except: Option<&str>,
    ) -> Result<Option<Taken>> {
        let mut holders = self.holders(except).await?.into_iter();
        let taken = holders.find(|(object, _)| objects.contains(object));
        Ok(taken.map(|(object, holder)| Taken {
            object,
            by: Some(holder),
        }))
    }

    /// `None` for a job that an earlier release started.
    pub async fn planned(&self, id: &str) -> Result<Option<Planned>> {
        let note = self.note(id, PLANNED).await?;
        note.map(serde_json::from_value)
            .transpose()
            .map_err(Error::internal)
    }

    /// The job that this user submitted under this idempotency key.
    pub async fn job_id_for_key(&self, user: &str, key: &str) -> Result<Option<String>> {
        let found =
            query_scalar("SELECT id FROM jobs WHERE caller_user = $1 AND idempotency_key = $2");
        Ok(found
            .bind(user)
            .bind(key)
            .fetch_optional(&self.pool)
            .await?)
    }
}

pub(super) async fn lock(
    connection: &mut AnyConnection,
    id: &str,
    objects: &BTreeSet<String>,
) -> Result<Option<Taken>> {
    for object in objects {
        let insert =
            query("INSERT INTO job_locks (object, job_id) VALUES ($1, $2) ON CONFLICT DO NOTHING");
        if insert
            .bind(object)
            .bind(id)
            .execute(&mut *connection)
            .await?
            .rows_affected()
            == 0
        {
            let holder = query_as(
                "SELECT id, kind, state FROM job_locks JOIN jobs ON id = job_id WHERE object = $1",
            )
            .bind(object);
            return Ok(Some(Taken {
                object: object.clone(),
                by: holder
                    .fetch_optional(connection)
                    .await?
                    .map(Holder::new)
                    .transpose()?,
            }));
        }
    }
    Ok(None)
}
