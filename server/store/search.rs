//! A page of a history, newest first.

use sqlx::any::AnyRow;
use sqlx::{AnyPool, AssertSqlSafe, query};

use super::placeholders;
use crate::base::error::Result;

/// `None` does not limit. Times are Unix milliseconds.
#[derive(Default)]
pub struct Period {
    pub since: Option<i64>,
    pub until: Option<i64>,
    /// Only rows older than the one with this time and id.
    pub before: Option<(i64, String)>,
}

pub(super) struct Search<'a> {
    /// `SELECT … FROM …`, of a table that has an `id`.
    pub select: &'a str,
    pub time_column: &'a str,
    /// Each has a `?` for its values, and is left out if it has none.
    pub conditions: Vec<(&'a str, Vec<String>)>,
    pub period: &'a Period,
}

impl Search<'_> {
    pub async fn run(self, pool: &AnyPool, limit: usize) -> Result<Vec<AnyRow>> {
        let Self {
            select,
            time_column: time,
            period,
            ..
        } = self;
        let mut texts = Vec::new();
        let mut conditions = String::new();
        for (condition, values) in self
            .conditions
            .into_iter()
            .filter(|(_, values)| !values.is_empty())
        {
            conditions += &(condition.replace('?', &placeholders(&mut texts, values)) + " AND ");
        }
        let (before_time, before_id) = period.before.clone().unwrap_or((i64::MAX, String::new()));
        let before_id = placeholders(&mut texts, [before_id]);
        let numbers = [
            before_time,
            period.since.unwrap_or(i64::MIN),
            period.until.unwrap_or(i64::MAX),
            limit as i64,
        ];
        let [before_time, since, until, limit] = [1, 2, 3, 4].map(|offset| texts.len() + offset);
        let sql = format!(
            "{select} WHERE {conditions} ({time}, id) < (${before_time}, {before_id}) AND {time} >= ${since} AND {time} < ${until}
             ORDER BY {time} DESC, id DESC LIMIT ${limit}"
        );
        let select = texts
            .into_iter()
            .fold(query(AssertSqlSafe(sql)), |query, text| query.bind(text));
        let select = numbers
            .into_iter()
            .fold(select, |query, number| query.bind(number));
        Ok(select.fetch_all(pool).await?)
    }
}
