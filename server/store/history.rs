//! Reads jobs and their events.

use karmada_gateway_proto::v1::{Job, JobEvent, JobState, ObjectResult};
use karmada_gateway_proto::{Json, Timestamp};
use serde::de::DeserializeOwned;
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row, query, query_scalar};
use std::collections::BTreeSet;

use super::search::{Period, Search};
use super::{Progress, Store, from_json, state_from_word, state_to_word};
use crate::auth::Caller;
use crate::base::error::Result;

const JOB_COLUMNS: &str = "id, kind, state, caller_user, caller, cancelled_by, clusters, request, \
     progress, created_at, started_at, finished_at, rolls_back, namespace, \
     (SELECT string_agg(back.id, ' ') FROM jobs AS back WHERE back.rolls_back = jobs.id \
         AND back.state = 'succeeded') AS rolled_back_by";
const EVENTS_PER_READ: i64 = 500;

/// An empty list or `None` does not filter.
#[derive(Default)]
pub struct JobFilter {
    pub kinds: Vec<String>,
    pub states: Vec<JobState>,
    pub callers: Vec<String>,
    pub clusters: Vec<String>,
    pub namespace: Option<String>,
    pub period: Period,
    /// Only the jobs that wait for approval, are still undoing, or have failed since this time, in Unix milliseconds.
    pub troubled_since: Option<i64>,
}

impl Store {
    pub async fn job(&self, id: &str) -> Result<Option<Job>> {
        let select = query(AssertSqlSafe(format!(
            "SELECT {JOB_COLUMNS} FROM jobs WHERE id = $1"
        )));
        let Some(row) = select.bind(id).fetch_optional(&self.pool).await? else {
            return Ok(None);
        };
        // Read second, so that a job that has ended never shows earlier results.
        let select =
            query_scalar("SELECT result FROM job_objects WHERE job_id = $1 ORDER BY ordinal");
        let objects: Vec<String> = select.bind(id).fetch_all(&self.pool).await?;
        let objects = objects
            .iter()
            .map(|object| from_json(object))
            .collect::<Result<_>>()?;
        let select = query_scalar("SELECT findings FROM jobs WHERE id = $1").bind(id);
        let findings: String = select.fetch_one(&self.pool).await?;
        Ok(Some(Job {
            objects,
            findings: from_json(&findings)?,
            ..job_from_row(&row)?
        }))
    }

    /// What the job's steps work from.
    pub async fn input<T: DeserializeOwned>(&self, id: &str) -> Result<T> {
        let select = query_scalar("SELECT input FROM jobs WHERE id = $1").bind(id);
        let input: String = select.fetch_one(&self.pool).await?;
        from_json(&input)
    }

    pub async fn job_state(&self, id: &str) -> Result<Option<JobState>> {
        let select = query_scalar("SELECT state FROM jobs WHERE id = $1").bind(id);
        let word: Option<String> = select.fetch_optional(&self.pool).await?;
        word.as_deref().map(state_from_word).transpose()
    }

    /// Newest first, without their objects and findings.
    pub async fn jobs(&self, filter: &JobFilter, limit: usize) -> Result<Vec<Job>> {
        let conditions = vec![
            ("kind IN (?)", filter.kinds.clone()),
            (
                "state IN (?)",
                filter.states.iter().copied().map(state_to_word).collect(),
            ),
            ("caller_user IN (?)", filter.callers.clone()),
            ("namespace IN (?)", Vec::from_iter(filter.namespace.clone())),
            (
                "(finished_at IS NULL AND state IN ('waiting', 'failed', 'cancelled')
                  OR state = 'failed' AND finished_at >= CAST(? AS BIGINT))",
                Vec::from_iter(filter.troubled_since.map(|time| time.to_string())),
            ),
            (
                "EXISTS (SELECT 1 FROM job_clusters WHERE job_id = jobs.id AND cluster IN (?))",
                filter.clusters.clone(),
            ),
        ];
        let search = Search {
            select: &format!("SELECT {JOB_COLUMNS} FROM jobs"),
            time_column: "created_at",
            period: &filter.period,
            conditions,
        };
        let brief = |row: &AnyRow| {
            let mut job = job_from_row(row)?;
            job.approval
                .iter_mut()
                .for_each(|approval| approval.findings.clear());
            Ok(job)
        };
        search
            .run(&self.pool, limit)
            .await?
            .iter()
            .map(brief)
            .collect()
    }

    /// What rollbacks have done in a member with the objects of this name, since this time in Unix milliseconds.
    pub async fn rolled_back(
        &self,
        cluster: &str,
        name: &str,
        since: i64,
    ) -> Result<Vec<ObjectResult>> {
        let select = query_scalar(
            "SELECT result FROM jobs
             JOIN job_clusters ON job_clusters.job_id = jobs.id JOIN job_objects ON job_objects.job_id = jobs.id
             WHERE kind = 'rollback' AND cluster = $1 AND COALESCE(finished_at, $2) >= $2 AND result LIKE $3",
        );
        let select = select.bind(cluster).bind(since).bind(format!("%{name}%"));
        let results: Vec<String> = select.fetch_all(&self.pool).await?;
        results.iter().map(|result| from_json(result)).collect()
    }

    /// The next events after the one numbered `after`, oldest first; none once all are read.
    pub async fn events(&self, job_id: &str, after: i64) -> Result<Vec<JobEvent>> {
        let select = query(
            "SELECT id, recorded_at, state, step, message FROM job_events \
             WHERE job_id = $1 AND id > $2 ORDER BY id LIMIT $3",
        );
        let rows = select
            .bind(job_id)
            .bind(after)
            .bind(EVENTS_PER_READ)
            .fetch_all(&self.pool)
            .await?;
        rows.iter().map(event_from_row).collect()
    }
}

fn job_from_row(row: &AnyRow) -> Result<Job> {
    let Progress {
        steps,
        error,
        approval,
        summary,
        requires_other_approver,
        approved_by,
        retried_by,
        replanned_by,
        unfinished_undo,
    } = from_json(row.try_get("progress")?)?;
    let rollbacks: Option<String> = row.try_get("rolled_back_by")?;
    let rollbacks: BTreeSet<_> = rollbacks.iter().flat_map(|ids| ids.split(' ')).collect();
    // An earlier release kept only the last approver.
    let last_approver = approval.as_ref().and_then(|last| last.approved_by.clone());
    Ok(Job {
        impact: Vec::new(),
        plan_id: String::new(),
        id: row.try_get("id")?,
        kind: row.try_get("kind")?,
        state: state_from_word(row.try_get("state")?)?.into(),
        caller: row.try_get("caller_user")?,
        clusters: from_json(row.try_get("clusters")?)?,
        request: Some(Json::from_text(row.try_get::<String, _>("request")?)),
        steps,
        objects: Vec::new(),
        findings: Vec::new(),
        approval,
        summary,
        error,
        created_at: time(row, "created_at")?,
        started_at: time(row, "started_at")?,
        ended_at: time(row, "finished_at")?.or(unfinished_undo.as_ref().map(|undo| undo.since)),
        runs_as: from_json::<Caller>(row.try_get("caller")?)?.user,
        approved_by: if approved_by.is_empty() {
            Vec::from_iter(last_approver)
        } else {
            approved_by
        },
        cancelled_by: row.try_get("cancelled_by")?,
        retried_by,
        replanned_by,
        requires_other_approver,
        rolls_back: row.try_get("rolls_back")?,
        namespace: row.try_get("namespace")?,
        rolled_back_by: rollbacks.into_iter().map(str::to_owned).collect(),
        still_undoing: unfinished_undo.is_some(),
    })
}

fn event_from_row(row: &AnyRow) -> Result<JobEvent> {
    Ok(JobEvent {
        id: row.try_get("id")?,
        time: time(row, "recorded_at")?,
        state: state_from_word(row.try_get("state")?)?.into(),
        step: row.try_get("step")?,
        message: row.try_get("message")?,
    })
}

fn time(row: &AnyRow, column: &str) -> Result<Option<Timestamp>> {
    Ok(row
        .try_get::<Option<i64>, _>(column)?
        .map(Timestamp::from_unix_millis))
}
