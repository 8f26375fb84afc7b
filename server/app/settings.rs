//! Settings. A flag beats its `KARMADA_GATEWAY_*` variable, which beats the TOML file.

mod defaults;

use std::collections::BTreeMap;
use std::fs;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use serde::Deserialize;

use super::notifications::WebhookTable;
use crate::auth::IssuerSettings;
use crate::base::setting::{CachedType, Interval, Origin, PathPrefix, Size, Staleness};
use crate::fleet::{DirectAccess, EndpointRule};
use crate::telemetry::LogFormat;

#[derive(Default, clap::Args, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    /// The kubeconfig of the Karmada control plane [default: $KUBECONFIG, ~/.kube/config, then
    /// in-cluster credentials]
    #[arg(long, env = "KARMADA_GATEWAY_KUBECONFIG", value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context [default: its current context]
    #[arg(long, env = "KARMADA_GATEWAY_CONTEXT")]
    pub context: Option<String>,

    /// The address to serve on; port 0 picks a free one [default: 127.0.0.1:8080]
    #[arg(long, env = "KARMADA_GATEWAY_LISTEN", value_name = "HOST:PORT")]
    pub listen: Option<String>,

    /// Serve TLS with this PEM certificate chain. It is read again when it changes
    #[arg(long, env = "KARMADA_GATEWAY_TLS_CERT", value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,

    /// The PEM private key of that certificate
    #[arg(long, env = "KARMADA_GATEWAY_TLS_KEY", value_name = "FILE")]
    pub tls_key: Option<PathBuf>,

    /// Serve plain HTTP on an address other than loopback, as behind a proxy that ends TLS
    #[arg(long, env = "KARMADA_GATEWAY_ALLOW_PLAIN_HTTP", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    pub allow_plain_http: Option<bool>,

    /// The origins whose pages may call the gateway, such as https://dashboard.example.com
    #[arg(
        long,
        env = "KARMADA_GATEWAY_CORS_ORIGINS",
        value_delimiter = ',',
        value_name = "LIST"
    )]
    pub cors_origins: Vec<Origin>,

    /// The path under which a proxy serves the gateway, such as /gateway
    #[arg(long, env = "KARMADA_GATEWAY_PATH_PREFIX", value_name = "PATH")]
    pub path_prefix: Option<PathPrefix>,

    /// Trust the tokens of this OpenID Connect issuer. The file's [[issuers]] can say more
    #[arg(long, env = "KARMADA_GATEWAY_OIDC_ISSUER", value_name = "URL")]
    pub oidc_issuer: Option<String>,

    /// The audience that those tokens must have, or one of several
    #[arg(
        long,
        env = "KARMADA_GATEWAY_OIDC_AUDIENCE",
        value_delimiter = ',',
        value_name = "LIST"
    )]
    pub oidc_audience: Vec<String>,

    /// Let the console sign people in as this public client of that issuer
    #[arg(long, env = "KARMADA_GATEWAY_OIDC_CLIENT_ID", value_name = "ID")]
    pub oidc_client_id: Option<String>,

    /// Trust the tokens of `karmada-gateway token` [default: only if there is no issuer]
    #[arg(long, env = "KARMADA_GATEWAY_LOCAL_KEY", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    pub local_key: Option<bool>,

    /// Refuse a caller in a member if Karmada's proxy may not impersonate one of their groups, rather than leave it out
    #[arg(long, env = "KARMADA_GATEWAY_REQUIRE_ALL_GROUPS", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    pub require_all_groups: Option<bool>,

    /// Where the signing key and the SQLite database are kept [default:
    /// ~/.local/share/karmada-gateway]
    #[arg(long, env = "KARMADA_GATEWAY_DATA_DIR", value_name = "DIR")]
    pub data_dir: Option<PathBuf>,

    /// A postgres:// URL [default: $DATABASE_URL, then SQLite in the data directory]
    #[arg(
        long,
        env = "KARMADA_GATEWAY_DATABASE_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    pub database_url: Option<String>,

    /// How long the jobs of a gateway that died wait before they resume [default: 15s]
    #[arg(long, env = "KARMADA_GATEWAY_JOB_LEASE", value_name = "DURATION")]
    pub job_lease: Option<Interval>,

    /// How long to keep a job after its end [default: for ever]
    #[arg(long, env = "KARMADA_GATEWAY_JOB_RETENTION", value_name = "DURATION")]
    pub job_retention: Option<Interval>,

    /// How long to keep an audit record [default: 2160h, which is 90 days]
    #[arg(long, env = "KARMADA_GATEWAY_AUDIT_RETENTION", value_name = "DURATION")]
    pub audit_retention: Option<Interval>,

    /// How long to keep the events of /v1/job-events, and to try to deliver them to webhooks [default: 168h]
    #[arg(long, env = "KARMADA_GATEWAY_EVENT_RETENTION", value_name = "DURATION")]
    pub event_retention: Option<Interval>,

    /// How often to look for overdue and breached pauses, if a webhook wants them [default: 15s]
    #[arg(
        long,
        env = "KARMADA_GATEWAY_PAUSE_CHECK_INTERVAL",
        value_name = "DURATION"
    )]
    pub pause_check_interval: Option<Interval>,

    /// Let callers add NoExecute taints, which evict workloads, and policies that add them
    #[arg(long, env = "KARMADA_GATEWAY_ALLOW_NO_EXECUTE", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    pub allow_no_execute: Option<bool>,

    /// Have these kinds of job wait until someone other than their starter approves them
    #[arg(
        long,
        env = "KARMADA_GATEWAY_REQUIRE_OTHER_APPROVER",
        value_delimiter = ',',
        value_name = "LIST"
    )]
    pub require_other_approver: Vec<ApprovedKind>,

    /// Join only clusters whose API server has one of these networks or host names, such as
    /// 10.0.0.0/8 or *.example.com [default: any that is not loopback or link-local]
    #[arg(
        long,
        env = "KARMADA_GATEWAY_JOIN_ENDPOINTS",
        value_delimiter = ',',
        value_name = "LIST"
    )]
    pub join_endpoints: Vec<EndpointRule>,

    /// The types whose lists in members are served from memory [default: pods, nodes, namespaces,
    /// services and the workload kinds]
    #[arg(
        long,
        env = "KARMADA_GATEWAY_CACHE_TYPES",
        value_delimiter = ',',
        value_name = "LIST"
    )]
    pub cache_types: Vec<CachedType>,

    /// The memory for cached objects, such as 2Gi; 0 turns the cache off [default: 512Mi]
    #[arg(long, env = "KARMADA_GATEWAY_CACHE_MEMORY", value_name = "SIZE")]
    pub cache_memory: Option<Size>,

    /// How long a member may be silent before it counts as cut off, from 3s to 5m [default: 30s]
    #[arg(long, env = "KARMADA_GATEWAY_CACHE_STALENESS", value_name = "DURATION")]
    pub cache_staleness: Option<Staleness>,

    /// The calls a second that each user may make [default: 1000]
    #[arg(long, env = "KARMADA_GATEWAY_RATE_LIMIT", value_name = "NUMBER")]
    pub rate_limit: Option<NonZeroU32>,

    /// The calls that each user may have in progress [default: 256]
    #[arg(long, env = "KARMADA_GATEWAY_MAX_CALLS", value_name = "NUMBER")]
    pub max_calls: Option<NonZeroU32>,

    /// The watches, logs, terminals and job events that each user may have open [default: 256]
    #[arg(long, env = "KARMADA_GATEWAY_MAX_STREAMS", value_name = "NUMBER")]
    pub max_streams: Option<NonZeroU32>,

    /// The requests that may be on their way to API servers; a quarter for each user [default: 1024]
    #[arg(
        long,
        env = "KARMADA_GATEWAY_MAX_UPSTREAM_REQUESTS",
        value_name = "NUMBER"
    )]
    pub max_upstream_requests: Option<NonZeroU32>,

    /// How long a client may take to send a request, or keep a connection idle [default: 75s]
    #[arg(long, env = "KARMADA_GATEWAY_CLIENT_TIMEOUT", value_name = "DURATION")]
    pub client_timeout: Option<Interval>,

    /// Serve Prometheus metrics at /metrics on this address, in plain HTTP and with no token
    #[arg(long, env = "KARMADA_GATEWAY_METRICS_LISTEN", value_name = "HOST:PORT")]
    pub metrics_listen: Option<String>,

    /// The form of log lines [default: text]
    #[arg(long, env = "KARMADA_GATEWAY_LOG_FORMAT", value_name = "FORMAT")]
    pub log_format: Option<LogFormat>,

    /// Send traces to this collector by OTLP over gRPC, such as http://collector:4317
    #[arg(long, env = "KARMADA_GATEWAY_OTLP_ENDPOINT", value_name = "URL")]
    pub otlp_endpoint: Option<String>,

    /// Only the file has these, as `[[issuers]]`.
    #[arg(skip)]
    pub issuers: Vec<IssuerSettings>,

    /// Only the file has these, as `[members.NAME]`.
    #[arg(skip)]
    pub members: BTreeMap<String, DirectAccess>,

    /// Only the file has these, as `[webhooks.NAME]`.
    #[arg(skip)]
    pub webhooks: WebhookTable,
}

/// The jobs that can wait for a person. A pause, a resume and a deletion answer their call with their result.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ApprovedKind {
    All,
    Migration,
    Handover,
    Rollback,
    Rollout,
    Revert,
    Move,
    Drain,
    Failback,
    Unjoin,
}

impl Settings {
    /// Fills what these settings leave unset from a TOML file.
    pub fn over_file(self, file: Option<&Path>) -> anyhow::Result<Self> {
        let Some(file) = file else { return Ok(self) };
        let below = fs::read_to_string(file)
            .map_err(anyhow::Error::from)
            .and_then(|text| Self::parse(&text))
            .with_context(|| format!("cannot read the settings in {}", file.display()))?;
        macro_rules! merged {
            ($($single:ident)*; $($list:ident)*) => {
                Self {
                    $($single: self.$single.or(below.$single),)*
                    $($list: or_if_empty(self.$list, below.$list),)*
                    members: below.members,
                    webhooks: below.webhooks,
                }
            };
        }
        Ok(merged!(
            kubeconfig context listen tls_cert tls_key allow_plain_http path_prefix oidc_issuer oidc_client_id local_key
            data_dir database_url job_lease job_retention audit_retention allow_no_execute cache_memory
            cache_staleness rate_limit max_calls max_streams max_upstream_requests client_timeout
            require_all_groups event_retention pause_check_interval metrics_listen log_format otlp_endpoint;
            cors_origins oidc_audience require_other_approver join_endpoints cache_types issuers
        ))
    }

    fn parse(text: &str) -> anyhow::Result<Self> {
        // toml's own rendering quotes the line, which may hold the database password.
        toml::from_str(text).map_err(|error: toml::de::Error| {
            let before = error
                .span()
                .and_then(|span| text.get(..span.start))
                .unwrap_or_default();
            anyhow!(
                "line {}: {}",
                before.matches('\n').count() + 1,
                error.message()
            )
        })
    }
}

fn or_if_empty<T>(list: Vec<T>, other: Vec<T>) -> Vec<T> {
    if list.is_empty() { other } else { list }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misspelt_setting_is_named_with_its_line() {
        let error = Settings::parse("listen = \"127.0.0.1:1\"\ndata_dir = \"/tmp\"")
            .err()
            .unwrap();
        assert!(
            error
                .to_string()
                .starts_with("line 2: unknown field `data_dir`"),
            "{error}"
        );
    }

    #[test]
    fn a_malformed_webhook_does_not_quote_its_secrets() {
        for text in [
            "webhooks = 'https://hunter2'",
            "webhooks = ['https://hunter2']",
            "[webhooks]\nchat = 'https://hunter2'",
            "[webhooks.chat]\nsecret = ['hunter2']",
            "[webhooks.chat]\nsecret = 2222",
            "[webhooks.'https://hunter2']",
        ] {
            let error = Settings::parse(text).err().unwrap().to_string();
            assert!(
                error.contains("webhook") && !error.contains("hunter2") && !error.contains("2222"),
                "{error}"
            );
        }
    }

    #[test]
    fn a_syntax_error_does_not_quote_the_password() {
        let error = Settings::parse("database-url = \"postgres://u:hunter2@db")
            .err()
            .unwrap();
        assert!(!format!("{error:#}").contains("hunter2"), "{error:#}");
    }
}
