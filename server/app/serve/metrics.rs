//! Serves the metrics, with the counts that only the database knows.

use std::io::Write;
use std::time::Duration;

use axum::routing::get;
use http::header::CONTENT_TYPE;
use tokio::net::TcpListener;
use tokio::time::timeout;

use super::connections::Server;
use crate::app::notifications::duty_of;
use crate::jobs::Jobs;
use crate::store::Store;
use crate::telemetry::metrics::METRICS;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// The other metrics matter most when the database hangs, so a scrape waits no longer for it.
const DATABASE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Counts {
    pub store: Store,
    pub jobs: Jobs,
    pub webhooks: Vec<String>,
}

impl Counts {
    async fn refresh(&self) {
        let read = async { tokio::try_join!(self.jobs.count_waiting(), self.store.backlogs()) };
        let Ok(Ok((waiting, backlogs))) = timeout(DATABASE_TIMEOUT, read).await else {
            METRICS.jobs_waiting.forget();
            METRICS.webhook_backlog.forget();
            return;
        };
        for (kind, count) in waiting {
            METRICS.jobs_waiting.set(kind, count);
        }
        for webhook in &self.webhooks {
            let count = backlogs.get(&duty_of(webhook)).copied().unwrap_or_default();
            METRICS.webhook_backlog.set(webhook, count);
        }
    }
}

pub fn serve(listener: TcpListener, beside: &Server, counts: Counts) -> anyhow::Result<()> {
    writeln!(
        std::io::stdout(),
        "metrics on http://{}/metrics",
        listener.local_addr()?
    )?;
    let scrape = move || async move {
        counts.refresh().await;
        ([(CONTENT_TYPE, OPEN_METRICS)], METRICS.text())
    };
    let router = axum::Router::new().route("/metrics", get(scrape));
    tokio::spawn(
        Server {
            router,
            tls: None,
            ..beside.clone()
        }
        .serve(listener),
    );
    Ok(())
}
