//! Tells etcd's revision at a time, so that a job's log can be held against the members' changes.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::history::Revision;
use crate::controller::Task;
use crate::object::Object;

const TICK: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct Clock {
    http: reqwest::Client,
    url: String,
    /// When each reading was asked for, and what it gave.
    readings: Arc<Mutex<Vec<(Timestamp, Revision)>>>,
}

impl Clock {
    pub fn start(etcd_url: &str) -> Result<(Self, Task)> {
        let clock = Self {
            http: reqwest::Client::builder().no_proxy().build()?,
            url: format!("{etcd_url}/v3/kv/range"),
            readings: Arc::default(),
        };
        let ticking = clock.clone();
        let task = tokio::spawn(async move {
            loop {
                // A missed reading only makes the next one count for longer.
                _ = ticking.now().await;
                tokio::time::sleep(TICK).await;
            }
        });
        Ok((clock, AbortOnDropHandle::new(task)))
    }

    pub async fn now(&self) -> Result<Revision> {
        let asked = Timestamp::now();
        let request = self.http.post(&self.url).json(&json!({"key": "AA=="}));
        let answer: Value = request.send().await?.error_for_status()?.json().await?;
        let revision = answer["header"]["revision"].text().parse()?;
        self.readings.lock().unwrap().push((asked, revision));
        Ok(revision)
    }

    /// The earliest revision that is known to include all that had happened by `time`.
    pub async fn at(&self, time: Timestamp) -> Result<Revision> {
        let now = self.now().await?;
        // The gateway's times are cut to the millisecond.
        let time = time + Duration::from_millis(1);
        let readings = self.readings.lock().unwrap();
        let later = readings.iter().filter(|(asked, _)| *asked >= time);
        Ok(later.map(|(_, revision)| *revision).min().unwrap_or(now))
    }
}
