//! Records a new job, unless its key was used before or its objects are taken.

use std::collections::{BTreeMap, BTreeSet};

use karmada_gateway_proto::v1::{Finding, JobState, ObjectResult};
use serde_json::Value;
use sqlx::{AnyConnection, query, query_as, query_scalar};

use super::leases::{append_event, put_object};
use super::{Progress, Store, state_to_word, to_json};
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};

pub struct NewJob {
    pub kind: &'static str,
    pub clusters: Vec<String>,
    pub input: Value,
    pub steps: Vec<String>,
    pub objects: Vec<ObjectResult>,
    pub findings: Vec<Finding>,
    /// Names for what no other job may work on meanwhile. Sorted, so that two submissions cannot deadlock.
    pub locks: BTreeSet<String>,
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
    pub by: Option<String>,
}

impl From<Taken> for Error {
    fn from(Taken { object, by }: Taken) -> Self {
        let holder = by.map_or("another job".to_owned(), |id| format!("job {id}"));
        Reason::ObjectBusy.because(format!(
            "{holder} is working on {object}; try again when it has ended"
        ))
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
        let mut transaction = self.pool.begin().await?;
        let inserted = query(
            "INSERT INTO jobs (id, kind, state, caller_user, caller, clusters, request, input, progress, idempotency_key, locks, findings, created_at)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, (SELECT now_ms FROM clock))
             ON CONFLICT DO NOTHING",
        )
        .bind(&id)
        .bind(job.kind)
        .bind(state_to_word(JobState::Queued))
        .bind(&caller.user)
        .bind(to_json(caller)?)
        .bind(to_json(&job.clusters)?)
        .bind(request.to_string())
        .bind(job.input.to_string())
        .bind(to_json(progress)?)
        .bind(key.map(str::to_owned)).bind(to_json(&job.locks)?).bind(to_json(&job.findings)?)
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

    /// One of these objects that a job holds now.
    pub async fn taken(&self, objects: &BTreeSet<String>) -> Result<Option<Taken>> {
        let taken = self
            .locks()
            .await?
            .into_iter()
            .find(|(object, _)| objects.contains(object));
        Ok(taken.map(|(object, job)| Taken {
            object,
            by: Some(job),
        }))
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
            let holder =
                query_scalar("SELECT job_id FROM job_locks WHERE object = $1").bind(object);
            return Ok(Some(Taken {
                object: object.clone(),
                by: holder.fetch_optional(connection).await?,
            }));
        }
    }
    Ok(None)
}
