//! Logs, and traces over OTLP.
//!
//! The counters and histograms are in `metrics`.

pub mod metrics;

use std::io::IsTerminal;

use anyhow::Context;
use http::HeaderMap;
use opentelemetry::propagation::{Extractor, TextMapPropagator};
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::tonic_types::transport::ClientTlsConfig;
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use serde::Deserialize;
use tracing::{Level, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer};

/// kube logs every failed request as an error; the gateway reports those to its callers instead.
const DEFAULT_LOG_FILTER: &str = "info,kube_client=off,sqlx=error";
const SERVICE: &str = "karmada-gateway";

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// Sends the last spans when it is dropped, which must be while the runtime still runs.
pub struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    pub fn start(format: LogFormat, otlp_endpoint: Option<&str>) -> anyhow::Result<Self> {
        let filter = EnvFilter::try_from_env("KARMADA_GATEWAY_LOG")
            .unwrap_or_else(|_| EnvFilter::new(DEFAULT_LOG_FILTER))
            // It warns of unknown URL parameters with their values, and one may be a password.
            .add_directive("sqlx_postgres::options=error".parse()?);
        let log = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
        let log = match format {
            LogFormat::Text => log.with_ansi(std::io::stderr().is_terminal()).boxed(),
            LogFormat::Json => log.json().flatten_event(true).boxed(),
        };
        let provider = otlp_endpoint.map(provider).transpose()?;
        let traces = provider.as_ref().map(|provider| {
            // Libraries' spans are left out: kube's hold whole URLs, and the exporter's would never end.
            let ours = Targets::new().with_target("karmada_gateway", Level::DEBUG);
            tracing_opentelemetry::layer()
                .with_tracer(provider.tracer(SERVICE))
                .with_filter(ours)
        });
        tracing_subscriber::registry()
            .with(log.with_filter(filter))
            .with(traces)
            .try_init()?;
        Ok(Self(provider))
    }
}

fn provider(endpoint: &str) -> anyhow::Result<SdkTracerProvider> {
    let is_url = endpoint.starts_with("http://") || endpoint.starts_with("https://");
    anyhow::ensure!(
        is_url,
        "--otlp-endpoint must be a URL such as http://collector:4317"
    );
    let mut exporter = SpanExporter::builder().with_tonic().with_endpoint(endpoint);
    if endpoint.starts_with("https://") {
        // By default it would trust no authority.
        exporter = exporter.with_tls_config(ClientTlsConfig::new().with_enabled_roots());
    }
    let exporter = exporter.build();
    let mut resource = Resource::builder();
    if std::env::var_os("OTEL_SERVICE_NAME").is_none() {
        resource = resource.with_service_name(SERVICE);
    }
    let provider = SdkTracerProvider::builder().with_resource(resource.build());
    Ok(provider
        .with_batch_exporter(exporter.context("cannot use --otlp-endpoint")?)
        .build())
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(provider) = &self.0 {
            drop(provider.shutdown());
        }
    }
}

/// Makes a span part of the trace that the request's `traceparent` names, if it has one.
pub fn continue_trace(span: &Span, headers: &HeaderMap) {
    struct Headers<'a>(&'a HeaderMap);

    impl Extractor for Headers<'_> {
        fn get(&self, name: &str) -> Option<&str> {
            self.0.get(name)?.to_str().ok()
        }

        fn keys(&self) -> Vec<&str> {
            self.0.keys().map(|name| name.as_str()).collect()
        }
    }

    if headers.contains_key("traceparent") {
        // It fails only where no traces are sent.
        _ = span.set_parent(TraceContextPropagator::new().extract(&Headers(headers)));
    }
}
