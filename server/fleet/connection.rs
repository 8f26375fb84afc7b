//! A client for one kubeconfig, which is replaced as its credentials change.
//!
//! kube renews tokens by itself, but fixes a client certificate when it builds a client.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock, Weak};
use std::time::Duration;

use anyhow::{Context, bail};
use jiff::Timestamp;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use crate::base::certificate;
use crate::base::digest::digest;
use crate::base::error::one_line;

const RELOAD_INTERVAL: Duration = Duration::from_secs(2);

/// Long enough for a person to log in through one.
const PLUGIN_TIME: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct Connection(Arc<RwLock<kube::Client>>);

/// Where a client's settings come from, and what they were when it was built.
struct Source {
    file: Option<PathBuf>,
    context: Option<String>,
    /// `kubectl config use-context` must not turn a running gateway to another cluster.
    server: String,
    fingerprint: String,
    /// When half the life of an exec plugin's certificate has passed.
    renewal: Option<Timestamp>,
}

impl Connection {
    pub fn fixed(client: kube::Client) -> Self {
        Self(Arc::new(client.into()))
    }

    /// Also returns the server's URL.
    pub async fn open(
        file: Option<&Path>,
        context: Option<&str>,
    ) -> anyhow::Result<(Self, String)> {
        let config = load_checked(file, context).await?;
        let server = config.cluster_url.to_string();
        let mut source = Source {
            file: file.map(Path::to_owned),
            context: context.map(str::to_owned),
            server: server.clone(),
            fingerprint: String::new(),
            renewal: None,
        };
        let connection = Self::fixed(source.build(config).await?);
        tokio::spawn(source.keep_current(Arc::downgrade(&connection.0)));
        Ok((connection, server))
    }

    pub fn client(&self) -> kube::Client {
        self.0
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }
}

impl Source {
    async fn build(&mut self, config: kube::Config) -> anyhow::Result<kube::Client> {
        let fingerprint = fingerprint(&config)?;
        // An exec plugin is run here, and may take its time.
        let building = tokio::time::timeout(
            PLUGIN_TIME,
            tokio::task::spawn_blocking(|| kube::Client::try_from(config)),
        );
        let client = building
            .await
            .ok()
            .context("the kubeconfig's exec plugin does not answer")??;
        let client = client.map_err(|error| {
            certificate::version_fault(&error).map_or_else(|| error.into(), anyhow::Error::msg)
        });
        let client = client.context("cannot use the kubeconfig")?;
        let now = Timestamp::now();
        self.renewal = client
            .valid_until()
            .map(|end| now + end.duration_since(now) / 2);
        self.fingerprint = fingerprint;
        Ok(client)
    }

    async fn newer_client(&mut self) -> anyhow::Result<Option<kube::Client>> {
        let config = load_checked(self.file.as_deref(), self.context.as_deref()).await?;
        if config.cluster_url.to_string() != self.server {
            bail!("the kubeconfig now leads to another server, which takes a restart");
        }
        let is_due = self.renewal.is_some_and(|time| time <= Timestamp::now());
        if !is_due && fingerprint(&config)? == self.fingerprint {
            return Ok(None);
        }
        self.build(config).await.map(Some)
    }

    async fn keep_current(mut self, slot: Weak<RwLock<kube::Client>>) {
        let mut last_complaint = String::new();
        loop {
            tokio::time::sleep(RELOAD_INTERVAL).await;
            let Some(slot) = slot.upgrade() else { return };
            match self.newer_client().await {
                Ok(None) => last_complaint.clear(),
                Ok(Some(client)) => {
                    tracing::info!("using a kubeconfig's new credentials");
                    *slot.write().unwrap_or_else(PoisonError::into_inner) = client;
                }
                Err(error) => {
                    let complaint = one_line(error.as_ref());
                    if complaint != last_complaint {
                        tracing::warn!("keeping the credentials in use: {complaint}");
                    }
                    last_complaint = complaint;
                }
            }
        }
    }
}

fn fingerprint(config: &kube::Config) -> anyhow::Result<String> {
    let auth = &config.auth_info;
    let files =
        [&auth.client_certificate, &auth.client_key].map(|path| std::fs::read(path.as_ref()?).ok());
    // Through a tree, which orders any map in it.
    Ok(digest(&serde_json::json!([auth, files, config.root_cert]))?)
}

async fn load_checked(file: Option<&Path>, context: Option<&str>) -> anyhow::Result<kube::Config> {
    let mut config = load(file, context).await?;
    let auth = &config.auth_info;
    if auth.impersonate.is_some()
        || auth.impersonate_groups.is_some()
        || auth.impersonate_uid.is_some()
    {
        bail!(
            "the kubeconfig sets `as`, `as-groups` or `as-uid`, which \
             would be added to every caller's identity; remove them"
        );
    }
    // kube would otherwise repeat even a POST for minutes; each call has a deadline instead.
    config.default_retry = false;
    Ok(config)
}

/// Like kubectl, passes over the missing files of `KUBECONFIG`, unless all are missing.
fn read_listed(list: &OsStr) -> Result<Kubeconfig, KubeconfigError> {
    let mut files: Vec<_> = std::env::split_paths(list).collect();
    if files.iter().any(|file| file.exists()) {
        files.retain(|file| file.exists());
    }
    files
        .iter()
        .try_fold(Kubeconfig::default(), |merged, file| {
            merged.merge(Kubeconfig::read_from(file)?)
        })
}

async fn load(file: Option<&Path>, context: Option<&str>) -> anyhow::Result<kube::Config> {
    let listed = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
    let read = match (file, &listed) {
        (Some(file), _) => Kubeconfig::read_from(file),
        (None, Some(list)) => read_listed(list),
        (None, None) => Kubeconfig::read(),
    };
    let was_named = file.is_some() || context.is_some() || listed.is_some();
    let kubeconfig = match read {
        Ok(kubeconfig) => kubeconfig,
        // The parser's message may quote a line that holds a credential.
        Err(KubeconfigError::Parse(_)) => bail!(
            "{} is not a valid kubeconfig; `kubectl config view` can say why",
            file.map_or("the default kubeconfig".into(), Path::to_string_lossy)
        ),
        Err(error) if was_named => return Err(error).context("cannot read the kubeconfig"),
        Err(_) => {
            return kube::Config::incluster().ok().context(
                "there is no kubeconfig and no in-cluster credential; pass --kubeconfig or set KUBECONFIG",
            );
        }
    };
    let names: Vec<_> = kubeconfig
        .contexts
        .iter()
        .map(|context| context.name.as_str())
        .collect();
    if names.is_empty() {
        bail!(
            "the kubeconfig has no context; give the whole of what `kubectl config view --minify --flatten` prints"
        );
    }
    if let Some(context) = context.filter(|context| !names.contains(context)) {
        bail!(
            "the kubeconfig has no context {context:?}; it has: {}",
            names.join(", ")
        );
    }
    let options = KubeConfigOptions {
        context: context.map(str::to_owned),
        ..Default::default()
    };
    kube::Config::from_custom_kubeconfig(kubeconfig, &options)
        .await
        .context("cannot use the kubeconfig")
}
