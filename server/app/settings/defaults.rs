//! The settings as each part takes them, with the defaults filled in.

use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use anyhow::Context;
use clap::ValueEnum;

use super::{ApprovedKind, Settings, or_if_empty};
use crate::app::notifications::Notifications;
use crate::app::retention::Retention;
use crate::auth::{ConsoleSettings, IssuerSettings, SignIn, limits};
use crate::{api, cache};

const DEFAULT_PORT: u16 = 8080;
const DEFAULT_JOB_LEASE: Duration = Duration::from_secs(15);

const DEFAULT_AUDIT_RETENTION: Duration = Duration::from_hours(90 * 24);
const DEFAULT_EVENT_RETENTION: Duration = Duration::from_hours(7 * 24);
const DEFAULT_PAUSE_CHECK_INTERVAL: Duration = Duration::from_secs(15);
/// Above the 60 s for which proxies commonly keep an idle connection, so that it is they who close it.
const DEFAULT_CLIENT_TIMEOUT: Duration = Duration::from_secs(75);
const DEFAULT_RATE_LIMIT: NonZeroU32 = NonZeroU32::new(1000).unwrap();
const DEFAULT_MAX_OPEN: NonZeroU32 = NonZeroU32::new(256).unwrap();
const DEFAULT_MAX_UPSTREAM_REQUESTS: usize = 1024;
const DEFAULT_CACHE_MEMORY: usize = 512 << 20;
const DEFAULT_CACHE_STALENESS: Duration = Duration::from_secs(30);
const DEFAULT_CACHE_TYPES: [&str; 10] = [
    "pods",
    "nodes",
    "namespaces",
    "services",
    "deployments.apps",
    "replicasets.apps",
    "statefulsets.apps",
    "daemonsets.apps",
    "jobs.batch",
    "cronjobs.batch",
];

impl Settings {
    pub fn listen(&self) -> String {
        let default = || SocketAddr::from((Ipv4Addr::LOCALHOST, DEFAULT_PORT)).to_string();
        self.listen.clone().unwrap_or_else(default)
    }

    /// The data directory, created for its owner alone if it is missing.
    pub fn data_dir(&self) -> anyhow::Result<PathBuf> {
        let dir = match &self.data_dir {
            Some(dir) => dir.clone(),
            None => variable("XDG_DATA_HOME")
                .map(PathBuf::from)
                .or_else(|| Some(env::home_dir()?.join(".local/share")))
                .context("there is no home directory; pass --data-dir")?
                .join("karmada-gateway"),
        };
        std::os::unix::fs::DirBuilderExt::mode(fs::DirBuilder::new().recursive(true), 0o700)
            .create(&dir)
            .with_context(|| format!("cannot create the data directory {}", dir.display()))?;
        Ok(dir)
    }

    pub fn database_url(&self) -> Option<String> {
        let url = self
            .database_url
            .clone()
            .or_else(|| variable("DATABASE_URL"));
        url.filter(|url| !url.is_empty())
    }

    pub fn other_approver_for(&self) -> Vec<String> {
        let listed = &self.require_other_approver;
        let kinds = ApprovedKind::value_variants().iter();
        let kinds =
            kinds.filter(|kind| listed.contains(kind) || listed.contains(&ApprovedKind::All));
        kinds
            .map(|kind| format!("{kind:?}").to_lowercase())
            .collect()
    }

    pub fn allows_no_execute(&self) -> bool {
        self.allow_no_execute.unwrap_or_default()
    }

    pub fn job_lease(&self) -> Duration {
        self.job_lease.map_or(DEFAULT_JOB_LEASE, |lease| lease.0)
    }

    pub fn retention(&self) -> Retention {
        Retention {
            audit: self
                .audit_retention
                .map_or(DEFAULT_AUDIT_RETENTION, |retention| retention.0),
            events: self
                .event_retention
                .map_or(DEFAULT_EVENT_RETENTION, |retention| retention.0),
            jobs: self.job_retention.map(|retention| retention.0),
        }
    }

    pub fn notifications(&self) -> anyhow::Result<Notifications> {
        let interval = self
            .pause_check_interval
            .map_or(DEFAULT_PAUSE_CHECK_INTERVAL, |interval| interval.0);
        Notifications::new(&self.webhooks, interval)
    }

    /// Those of the file, and the one of the flags.
    pub fn issuers(&self) -> anyhow::Result<Vec<IssuerSettings>> {
        let has_details = !self.oidc_audience.is_empty() || self.oidc_client_id.is_some();
        anyhow::ensure!(
            self.oidc_issuer.is_some() || !has_details,
            "--oidc-audience and --oidc-client-id need --oidc-issuer"
        );
        let of_flags = self.oidc_issuer.clone().map(|issuer| IssuerSettings {
            issuer,
            audiences: self.oidc_audience.clone(),
            console: self
                .oidc_client_id
                .clone()
                .map(|client_id| ConsoleSettings {
                    client_id,
                    ..Default::default()
                }),
            ..Default::default()
        });
        Ok(self.issuers.iter().cloned().chain(of_flags).collect())
    }

    pub fn api(&self) -> anyhow::Result<api::Options> {
        Ok(api::Options {
            sign_ins: SignIn::with_each(&self.issuers()?)?,
            path_prefix: self
                .path_prefix
                .clone()
                .map(|prefix| prefix.0)
                .unwrap_or_default(),
            cors_origins: self
                .cors_origins
                .iter()
                .map(|origin| origin.0.clone())
                .collect(),
            client_timeout: self
                .client_timeout
                .map_or(DEFAULT_CLIENT_TIMEOUT, |timeout| timeout.0),
        })
    }

    pub fn limits(&self) -> limits::Options {
        limits::Options {
            calls_per_second: self.rate_limit.unwrap_or(DEFAULT_RATE_LIMIT),
            open_calls: self.max_calls.unwrap_or(DEFAULT_MAX_OPEN),
            open_streams: self.max_streams.unwrap_or(DEFAULT_MAX_OPEN),
        }
    }

    pub fn max_upstream_requests(&self) -> usize {
        self.max_upstream_requests
            .map_or(DEFAULT_MAX_UPSTREAM_REQUESTS, |most| most.get() as usize)
    }

    pub fn cache(&self) -> cache::Options {
        let named = self.cache_types.iter().map(|name| name.0.clone()).collect();
        cache::Options {
            types: or_if_empty(named, DEFAULT_CACHE_TYPES.map(str::to_owned).into()),
            memory: self
                .cache_memory
                .map_or(DEFAULT_CACHE_MEMORY, |size| size.0),
            staleness: self
                .cache_staleness
                .map_or(DEFAULT_CACHE_STALENESS, |staleness| staleness.0),
        }
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
