//! Serves the metrics, with the counts that only the database and the fleet know.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use axum::routing::get;
use http::header::CONTENT_TYPE;
use karmada_gateway_proto::v1::FleetHealth;
use model::trouble::Trouble;
use tokio::net::TcpListener;
use tokio::time::timeout;

use super::connections::Server;
use crate::api::gateway::Gateway;
use crate::app::notifications::duty_of;
use crate::base::recent::Recent;
use crate::store::Store;
use crate::telemetry::metrics::METRICS;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// The other metrics matter most when the database hangs, so a scrape waits no longer for it.
const DATABASE_TIMEOUT: Duration = Duration::from_secs(2);

/// Half of the time that Prometheus gives a scrape. The look at the fleet goes on, and fills the index for the next.
const HEALTH_TIMEOUT: Duration = Duration::from_secs(5);
/// A scrape needs no token, so scrapes share a look for this long.
const HEALTH_LIFETIME: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Counts {
    pub store: Store,
    pub gateway: Arc<Gateway>,
    pub webhooks: Vec<String>,
}

impl Counts {
    async fn count_problems(&self, recent: &Recent<(), FleetHealth>) {
        let gateway = self.gateway.clone();
        let answer = timeout(
            HEALTH_TIMEOUT,
            recent.steady((), || async move { gateway.own_health().await }),
        )
        .await;
        let Some(health) = answer
            .as_ref()
            .ok()
            .and_then(|answer| answer.value.as_ref().ok())
        else {
            METRICS.problems.forget();
            METRICS.health_warnings.set(1);
            return;
        };
        for kind in Trouble::ALL {
            let counted = health.counts.iter().find(|it| it.code == kind.name());
            METRICS
                .problems
                .set(kind.name(), counted.map_or(0, |it| it.count.into()));
        }
        METRICS
            .health_warnings
            .set(health.warnings.len().try_into().unwrap_or(i64::MAX));
    }

    async fn refresh(&self) {
        let read =
            async { tokio::try_join!(self.gateway.jobs.count_waiting(), self.store.backlogs()) };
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
    let recent = Recent::new(HEALTH_LIFETIME, 2, |_| 1);
    let scrape = move || async move {
        tokio::join!(counts.refresh(), counts.count_problems(&recent));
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
