//! The Prometheus metrics. No label holds a caller's text, so their number stays bounded.

use std::sync::LazyLock;
use std::time::Duration;

use karmada_gateway_proto::v1::JobState;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

type Labels<const N: usize> = [(&'static str, String); N];
type Timings = Family<Labels<1>, Histogram>;

pub struct Metrics {
    registry: Registry,
    calls: Family<Labels<2>, Counter>,
    call_seconds: Timings,
    open_calls: Gauge,
    open_streams: Gauge,
    upstream_requests: Family<Labels<2>, Counter>,
    upstream_seconds: Timings,
    cache_reads: Family<Labels<1>, Counter>,
    jobs_ended: Family<Labels<2>, Counter>,
    key_fetches: Family<Labels<2>, Counter>,
    webhook_attempts: Family<Labels<2>, Counter>,
    pub jobs_waiting: Census,
    pub webhook_backlog: Census,
    pub problems: Census,
    pub health_warnings: Gauge,
    pub webhook_events_dropped: Counter,
    pub cache_bytes: Gauge,
    pub jobs_running: Gauge,
    pub database_errors: Counter,
    pub audit_records_dropped: Counter,
}

/// Counts that are read from the database or the fleet, and so are the same on every replica.
pub struct Census {
    label: &'static str,
    counts: Family<Labels<1>, Gauge>,
}

impl Census {
    fn new(registry: &mut Registry, name: &str, help: &str, label: &'static str) -> Self {
        Self {
            label,
            counts: add(registry, name, help, Family::default()),
        }
    }

    pub fn set(&self, of: &str, count: i64) {
        self.counts
            .get_or_create(&labels([(self.label, of)]))
            .set(count);
    }

    /// A count that cannot be read is absent, not stale.
    pub fn forget(&self) {
        self.counts.clear();
    }
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

fn timings() -> Timings {
    Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 3.0, 11)))
}

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels<N> {
    pairs.map(|(name, value)| (name, value.to_owned()))
}

impl Metrics {
    fn new() -> Self {
        let mut registry = Registry::with_prefix("karmada_gateway");
        let all = &mut registry;
        Self {
            calls: add(
                all,
                "calls",
                "Calls, by how they began to answer",
                Family::default(),
            ),
            call_seconds: add(
                all,
                "call_seconds",
                "The time until a call began to answer",
                timings(),
            ),
            open_calls: add(all, "open_calls", "Calls in progress", Gauge::default()),
            open_streams: add(
                all,
                "open_streams",
                "Open watches, logs, terminals and job events",
                Gauge::default(),
            ),
            upstream_requests: add(
                all,
                "upstream_requests",
                "Requests to API servers",
                Family::default(),
            ),
            upstream_seconds: add(
                all,
                "upstream_seconds",
                "The time of requests to API servers",
                timings(),
            ),
            cache_reads: add(
                all,
                "cache_reads",
                "Reads of a cached type in one member",
                Family::default(),
            ),
            cache_bytes: add(
                all,
                "cache_bytes",
                "The part of the cache's budget in use",
                Gauge::default(),
            ),
            jobs_running: add(
                all,
                "jobs_running",
                "Jobs that this replica is running",
                Gauge::default(),
            ),
            jobs_ended: add(
                all,
                "jobs_ended",
                "Jobs that this replica brought to an end",
                Family::default(),
            ),
            jobs_waiting: Census::new(
                all,
                "jobs_waiting",
                "Jobs that wait for approval, on all replicas",
                "kind",
            ),
            problems: Census::new(all, "problems", "What is wrong in the fleet", "code"),
            health_warnings: add(
                all,
                "health_warnings",
                "Parts of the fleet that could not be looked over for problems",
                Gauge::default(),
            ),
            webhook_attempts: add(
                all,
                "webhook_attempts",
                "Requests to webhooks' receivers",
                Family::default(),
            ),
            webhook_backlog: Census::new(
                all,
                "webhook_backlog",
                "Events that a receiver has yet to take",
                "webhook",
            ),
            webhook_events_dropped: add(
                all,
                "webhook_events_dropped",
                "Events that were deleted before a receiver took them",
                Counter::default(),
            ),
            key_fetches: add(
                all,
                "key_fetches",
                "Readings of an issuer's keys",
                Family::default(),
            ),
            database_errors: add(
                all,
                "database_errors",
                "Queries that failed",
                Counter::default(),
            ),
            audit_records_dropped: add(
                all,
                "audit_records_dropped",
                "Audit records that were not stored",
                Counter::default(),
            ),
            registry,
        }
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }

    pub fn call(&self, operation: &str, outcome: &str, time: Duration) {
        self.calls
            .get_or_create(&labels([("operation", operation), ("outcome", outcome)]))
            .inc();
        self.call_seconds
            .get_or_create(&labels([("operation", operation)]))
            .observe(time.as_secs_f64());
    }

    pub fn open(&self, length: Length) -> &Gauge {
        match length {
            Length::Call => &self.open_calls,
            Length::Stream => &self.open_streams,
        }
    }

    pub fn upstream_request(&self, cluster: &str, outcome: &str, time: Duration) {
        self.upstream_requests
            .get_or_create(&labels([("cluster", cluster), ("outcome", outcome)]))
            .inc();
        self.upstream_seconds
            .get_or_create(&labels([("cluster", cluster)]))
            .observe(time.as_secs_f64());
    }

    pub fn cache_read(&self, outcome: &str) {
        self.cache_reads
            .get_or_create(&labels([("outcome", outcome)]))
            .inc();
    }

    pub fn job_ended(&self, kind: &str, state: JobState) {
        let state = state
            .as_str_name()
            .trim_start_matches("JOB_STATE_")
            .to_lowercase();
        self.jobs_ended
            .get_or_create(&labels([("kind", kind), ("state", &state)]))
            .inc();
    }

    pub fn webhook_attempt(&self, webhook: &str, outcome: &str) {
        self.webhook_attempts
            .get_or_create(&labels([("webhook", webhook), ("outcome", outcome)]))
            .inc();
    }

    pub fn key_fetch(&self, issuer: &str, is_ok: bool) {
        let outcome = if is_ok { "OK" } else { "FAILED" };
        self.key_fetches
            .get_or_create(&labels([("issuer", issuer), ("outcome", outcome)]))
            .inc();
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Length {
    Call,
    /// It stays open until the client or a fault ends it.
    Stream,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_metric() {
        let (metrics, manual) = (Metrics::new(), include_str!("../../docs/operations.md"));
        metrics.call("", "", Duration::ZERO);
        metrics.upstream_request("", "", Duration::ZERO);
        metrics.cache_read("");
        metrics.job_ended("", JobState::Failed);
        metrics.key_fetch("", true);
        metrics.webhook_attempt("", "");
        metrics.jobs_waiting.set("", 0);
        metrics.problems.set("", 0);
        metrics.webhook_backlog.set("", 0);
        let text = metrics.text();
        let names = text.lines().filter_map(|line| {
            line.strip_prefix("# TYPE karmada_gateway_")?
                .split(' ')
                .next()
        });
        let names: Vec<_> = names.collect();
        assert!(names.len() > 10, "{text}");
        for name in names {
            assert!(
                manual.contains(&format!("`{name}")),
                "docs/operations.md lacks {name}"
            );
        }
    }
}
