//! Settings. A flag beats its `KARMADA_GATEWAY_*` variable, which beats the TOML file.

mod values;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, anyhow};
use serde::Deserialize;

use self::values::duration_in_file;
pub use self::values::positive_duration;
use self::values::{CachedType, Size, Staleness};
use crate::cache;
use crate::fleet::{DirectAccess, EndpointRule};

const DEFAULT_PORT: u16 = 8080;
const DEFAULT_JOB_LEASE: Duration = Duration::from_secs(15);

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
    #[arg(long, env = "KARMADA_GATEWAY_JOB_LEASE", value_parser = positive_duration, value_name = "DURATION")]
    #[serde(deserialize_with = "duration_in_file")]
    pub job_lease: Option<Duration>,

    /// Let callers add NoExecute taints, which evict workloads, and policies that add them
    #[arg(long, env = "KARMADA_GATEWAY_ALLOW_NO_EXECUTE", num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    pub allow_no_execute: Option<bool>,

    /// Join only clusters whose API server has one of these networks or host names, such as
    /// 10.0.0.0/8 or *.example.com [default: any that is not link-local]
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

    /// Only the file has these, as `[members.NAME]`.
    #[arg(skip)]
    pub members: BTreeMap<String, DirectAccess>,
}

impl Settings {
    /// Fills what these settings leave unset from a TOML file.
    pub fn over_file(self, file: Option<&Path>) -> anyhow::Result<Self> {
        let Some(file) = file else { return Ok(self) };
        let below = fs::read_to_string(file)
            .map_err(anyhow::Error::from)
            .and_then(|text| Self::parse(&text))
            .with_context(|| format!("cannot read the settings in {}", file.display()))?;
        Ok(Self {
            kubeconfig: self.kubeconfig.or(below.kubeconfig),
            context: self.context.or(below.context),
            listen: self.listen.or(below.listen),
            tls_cert: self.tls_cert.or(below.tls_cert),
            tls_key: self.tls_key.or(below.tls_key),
            data_dir: self.data_dir.or(below.data_dir),
            database_url: self.database_url.or(below.database_url),
            job_lease: self.job_lease.or(below.job_lease),
            allow_no_execute: self.allow_no_execute.or(below.allow_no_execute),
            join_endpoints: or_if_empty(self.join_endpoints, below.join_endpoints),
            cache_types: or_if_empty(self.cache_types, below.cache_types),
            cache_memory: self.cache_memory.or(below.cache_memory),
            cache_staleness: self.cache_staleness.or(below.cache_staleness),
            members: below.members,
        })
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

    pub fn allows_no_execute(&self) -> bool {
        self.allow_no_execute.unwrap_or_default()
    }

    pub fn job_lease(&self) -> Duration {
        self.job_lease.unwrap_or(DEFAULT_JOB_LEASE)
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
                .map_or(DEFAULT_CACHE_STALENESS, |it| it.0),
        }
    }
}

fn or_if_empty<T>(list: Vec<T>, other: Vec<T>) -> Vec<T> {
    if list.is_empty() { other } else { list }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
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
    fn a_syntax_error_does_not_quote_the_password() {
        let error = Settings::parse("database-url = \"postgres://u:hunter2@db")
            .err()
            .unwrap();
        assert!(!format!("{error:#}").contains("hunter2"), "{error:#}");
    }
}
