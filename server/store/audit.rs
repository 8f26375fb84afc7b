//! The audit log.

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::AuditRecord;
use sqlx::{Row, query};

use super::search::{Period, Search};
use super::{Store, from_json, millis_rounded_up, promptly, to_json};
use crate::base::error::Result;

/// An empty list or text does not filter.
#[derive(Default)]
pub struct AuditFilter {
    pub callers: Vec<String>,
    pub operations: Vec<String>,
    pub outcomes: Vec<String>,
    pub request_ids: Vec<String>,
    /// Part of the target or of an object's name, in any letter case.
    pub search: String,
    pub period: Period,
}

impl Store {
    /// Adds a record, or gives one that is there its outcome.
    pub async fn put_audit(&self, record: &AuditRecord) -> Result<()> {
        let target = record.target.as_ref().map_or("", Json::as_str);
        let names = record.objects.iter().map(|object| object.name.as_str());
        let searched = Vec::from_iter([target].into_iter().chain(names)).join(" ");
        let upsert = query(
            "INSERT INTO audit (id, recorded_at, request_id, caller_user, operation, outcome, target, record)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
             ON CONFLICT (id) DO UPDATE SET outcome = excluded.outcome, target = excluded.target, record = excluded.record
             WHERE audit.outcome = 'STARTED'",
        )
        .bind(&record.id)
        .bind(record.time.map(millis_rounded_up).unwrap_or_default())
        .bind(&record.request_id)
        .bind(&record.caller)
        .bind(&record.operation)
        .bind(&record.outcome)
        .bind(searched.to_lowercase())
        .bind(to_json(record)?);
        promptly(async { Ok(upsert.execute(&self.pool).await.map(drop)?) }).await
    }

    /// Newest first.
    pub async fn audit(&self, filter: &AuditFilter, limit: usize) -> Result<Vec<AuditRecord>> {
        let literal = filter
            .search
            .to_lowercase()
            .replace('!', "!!")
            .replace('%', "!%")
            .replace('_', "!_");
        let search = Search {
            select: "SELECT record FROM audit",
            time_column: "recorded_at",
            period: &filter.period,
            conditions: vec![
                ("caller_user IN (?)", filter.callers.clone()),
                ("operation IN (?)", filter.operations.clone()),
                ("outcome IN (?)", filter.outcomes.clone()),
                ("request_id IN (?)", filter.request_ids.clone()),
                ("target LIKE ? ESCAPE '!'", vec![format!("%{literal}%")]),
            ],
        };
        let rows = search.run(&self.pool, limit).await?;
        rows.iter()
            .map(|row| from_json(row.try_get("record")?))
            .collect()
    }
}
