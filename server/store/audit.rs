//! The audit log.

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::AuditRecord;
use sqlx::{AssertSqlSafe, query, query_scalar};

use super::{Store, from_json, millis_rounded_up, placeholders, promptly, to_json};
use crate::error::Result;

/// An empty list or text does not filter. Times are Unix milliseconds.
#[derive(Default)]
pub struct AuditFilter {
    pub callers: Vec<String>,
    pub operations: Vec<String>,
    pub outcomes: Vec<String>,
    pub request_ids: Vec<String>,
    /// Part of the target, in any letter case.
    pub search: String,
    pub since: Option<i64>,
    pub until: Option<i64>,
    /// Only records older than the one with this time and id.
    pub before: Option<(i64, String)>,
}

impl Store {
    /// Adds a record, or gives one that is there its outcome.
    pub async fn put_audit(&self, record: &AuditRecord) -> Result<()> {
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
        .bind(record.target.as_ref().map_or("", Json::as_str).to_lowercase())
        .bind(to_json(record)?);
        promptly(async { Ok(upsert.execute(&self.pool).await.map(drop)?) }).await
    }

    /// Newest first.
    pub async fn audit(&self, filter: &AuditFilter, limit: usize) -> Result<Vec<AuditRecord>> {
        let (mut texts, mut conditions) = (Vec::new(), String::new());
        for (column, values) in [
            ("caller_user", &filter.callers),
            ("operation", &filter.operations),
            ("outcome", &filter.outcomes),
            ("request_id", &filter.request_ids),
        ] {
            if !values.is_empty() {
                conditions += &format!(
                    "{column} IN ({}) AND ",
                    placeholders(&mut texts, values.clone())
                );
            }
        }
        let literal = filter
            .search
            .to_lowercase()
            .replace('!', "!!")
            .replace('%', "!%")
            .replace('_', "!_");
        let pattern = placeholders(&mut texts, [format!("%{literal}%")]);
        let (before_time, before_id) = filter.before.clone().unwrap_or((i64::MAX, String::new()));
        let before_id = placeholders(&mut texts, [before_id]);
        let numbers = [
            before_time,
            filter.since.unwrap_or(i64::MIN),
            filter.until.unwrap_or(i64::MAX),
            limit as i64,
        ];
        let [before_time, since, until, limit] = [1, 2, 3, 4].map(|offset| texts.len() + offset);
        let sql = format!(
            "SELECT record FROM audit
             WHERE {conditions} target LIKE {pattern} ESCAPE '!' AND (recorded_at, id) < (${before_time}, {before_id})
                 AND recorded_at >= ${since} AND recorded_at < ${until}
             ORDER BY recorded_at DESC, id DESC LIMIT ${limit}"
        );
        let select = texts
            .into_iter()
            .fold(query_scalar(AssertSqlSafe(sql)), |query, text| {
                query.bind(text)
            });
        let select = numbers
            .into_iter()
            .fold(select, |query, number| query.bind(number));
        let records: Vec<String> = select.fetch_all(&self.pool).await?;
        records.iter().map(|text| from_json(text)).collect()
    }
}
