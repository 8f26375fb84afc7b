//! An issuer's public keys: by discovery, from a JWKS URL, or from files.
//!
//! The last keys that were fetched stay in use for as long as the issuer does not answer. A key
//! that is no longer in its answer, or whose file cannot be read, is dropped.

use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock, Weak};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, Header};
use model::object::Object;
use reqwest::{Url, redirect};
use serde_json::Value;
use tokio::sync::Mutex;

use super::IssuerSettings;
use crate::base::error::one_line;
use crate::base::outbound::{client_for, is_loopback};
use crate::telemetry::metrics::METRICS;

const DEFAULT_REFRESH: Duration = Duration::from_secs(300);
/// However many unknown keys are presented, the issuer is asked no more often.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(5);
const FETCH_TIME: Duration = Duration::from_secs(5);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;

pub struct Key {
    pub public: DecodingKey,
    id: Option<String>,
    algorithm: Option<Algorithm>,
}

impl Key {
    /// With the family checked, a public key cannot pass for a shared secret.
    pub fn may_have_signed(&self, header: &Header) -> bool {
        self.public.family().algorithms().contains(&header.alg)
            && self
                .algorithm
                .is_none_or(|algorithm| algorithm == header.alg)
            && self
                .id
                .as_ref()
                .zip(header.kid.as_ref())
                .is_none_or(|(ours, named)| ours == named)
    }

    /// `None` for one that is symmetric, for encryption, or of a kind that is not supported.
    fn from_jwk(jwk: &Value) -> Option<Self> {
        let verifies = jwk["key_ops"].is_null()
            || jwk
                .items("/key_ops")
                .iter()
                .any(|operation| operation == "verify");
        let public = DecodingKey::from_jwk(&serde_json::from_value(jwk.clone()).ok()?).ok()?;
        let is_usable = verifies
            && ["", "sig"].contains(&jwk.text("/use"))
            && public.family() != AlgorithmFamily::Hmac;
        is_usable.then_some(Self {
            id: jwk["kid"].as_str().map(str::to_owned),
            algorithm: jwk["alg"].as_str().map(str::parse).transpose().ok()?,
            public,
        })
    }

    fn from_file(path: &Path) -> anyhow::Result<Self> {
        let pem = std::fs::read(path)?;
        ensure!(
            pem::parse(&pem).is_ok_and(|block| block.tag().ends_with("PUBLIC KEY")),
            "it is not a PEM public key"
        );
        let public = DecodingKey::from_rsa_pem(&pem)
            .or_else(|_| DecodingKey::from_ec_pem(&pem))
            .or_else(|_| DecodingKey::from_ed_pem(&pem))
            .context("it is no RSA, EC or Ed25519 key")?;
        Ok(Self {
            public,
            id: None,
            algorithm: None,
        })
    }
}

enum Source {
    Discovery(reqwest::Client, Url),
    Jwks(reqwest::Client, Url),
    Files(Vec<PathBuf>),
}

pub struct KeyRing {
    issuer: String,
    source: Source,
    keys: RwLock<Arc<[Key]>>,
    last_attempt: Arc<Mutex<Option<Attempt>>>,
}

/// When the keys were asked for, and why that failed.
type Attempt = (Instant, Option<String>);

impl KeyRing {
    pub async fn start(settings: &IssuerSettings) -> anyhow::Result<Arc<Self>> {
        let ring = Arc::new(Self {
            issuer: settings.issuer.clone(),
            source: Source::of(settings)?,
            keys: RwLock::new(Arc::new([])),
            last_attempt: Arc::default(),
        });
        if let Source::Files(_) = ring.source {
            ring.read().await?;
        }
        let interval = settings
            .key_refresh
            .map_or(DEFAULT_REFRESH, |interval| interval.0);
        tokio::spawn(keep_current(Arc::downgrade(&ring), interval));
        Ok(ring)
    }

    pub fn current(&self) -> Arc<[Key]> {
        self.keys
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    /// Reads the keys again, unless that was only just tried. Returns why the latest try failed.
    pub async fn refresh(self: &Arc<Self>) -> Option<String> {
        let mut last_attempt = self.last_attempt.clone().lock_owned().await;
        let ring = self.clone();
        if let Some((_, fault)) = last_attempt
            .as_ref()
            .filter(|(time, _)| time.elapsed() < SHORTEST_INTERVAL)
        {
            return fault.clone();
        }
        // A task, so that a caller who hangs up cannot cut it short for the others.
        let attempt = tokio::spawn(async move {
            let fault = ring
                .read()
                .await
                .err()
                .map(|error| one_line(error.as_ref()));
            METRICS.key_fetch(&ring.issuer, fault.is_none());
            if let Some(fault) = &fault {
                tracing::warn!(
                    issuer = ring.issuer,
                    "cannot read the issuer's keys: {fault}"
                );
            }
            *last_attempt = Some((Instant::now(), fault.clone()));
            fault
        });
        attempt
            .await
            .unwrap_or_else(|panic| Some(panic.to_string()))
    }

    async fn read(&self) -> anyhow::Result<()> {
        let mut fault = None;
        let keys = match &self.source {
            Source::Files(files) => {
                let read = |path: &PathBuf| {
                    Key::from_file(path).with_context(|| format!("cannot use {}", path.display()))
                };
                files
                    .iter()
                    .filter_map(|path| read(path).map_err(|error| fault = Some(error)).ok())
                    .collect()
            }
            Source::Jwks(http, url) => fetch_keys(http, url.clone()).await?,
            Source::Discovery(http, url) => {
                let description = fetch(http, url.clone()).await?;
                let named = description.text("/issuer");
                ensure!(
                    named == self.issuer,
                    "{url} describes the issuer {named:?}, which must match to the letter"
                );
                fetch_keys(http, secure_url(description.text("/jwks_uri"))?).await?
            }
        };
        let lack = keys
            .is_empty()
            .then(|| anyhow!("it has no RSA, EC or Ed25519 key for signatures"));
        *self.keys.write().unwrap_or_else(PoisonError::into_inner) = keys;
        fault.or(lack).map_or(Ok(()), Err)
    }
}

/// So that a key which the issuer withdraws stops working.
async fn keep_current(ring: Weak<KeyRing>, interval: Duration) {
    while let Some(ring) = ring.upgrade() {
        let has_failed = ring.refresh().await.is_some();
        drop(ring);
        tokio::time::sleep(if has_failed {
            interval.min(SHORTEST_INTERVAL * 6)
        } else {
            interval
        })
        .await;
    }
}

impl Source {
    fn of(settings: &IssuerSettings) -> anyhow::Result<Self> {
        if !settings.key_files.is_empty() {
            ensure!(
                settings.jwks_url.is_none(),
                "it takes jwks-url or key-files, not both"
            );
            return Ok(Self::Files(settings.key_files.clone()));
        }
        let discovery = format!(
            "{}/.well-known/openid-configuration",
            settings.issuer.trim_end_matches('/')
        );
        let url = secure_url(settings.jwks_url.as_ref().unwrap_or(&discovery))?;
        let http = client_for(&url, settings.ca_file.as_deref())?
            .timeout(FETCH_TIME)
            .redirect(redirect::Policy::custom(follow_if_secure));
        Ok(match settings.jwks_url {
            Some(_) => Self::Jwks(http.build()?, url),
            None => Self::Discovery(http.build()?, url),
        })
    }
}

/// A redirect must be as safe as the first URL: on HTTPS, or within that URL's own origin.
fn follow_if_secure(redirect: redirect::Attempt) -> redirect::Action {
    const MOST: usize = 3;
    let (url, earlier) = (redirect.url(), redirect.previous());
    let is_secure = url.scheme() == "https"
        || earlier
            .first()
            .is_some_and(|first| first.origin() == url.origin());
    if is_secure && earlier.len() <= MOST {
        redirect.follow()
    } else {
        redirect.stop()
    }
}

/// Whoever can change the keys on their way can be anyone.
fn secure_url(text: &str) -> anyhow::Result<Url> {
    let url: Url = text
        .parse()
        .with_context(|| format!("{text:?} is not a URL"))?;
    let is_secure = url.scheme() == "https" || (url.scheme() == "http" && is_loopback(&url));
    ensure!(is_secure, "{url} must be https, or on loopback");
    Ok(url)
}

async fn fetch(http: &reqwest::Client, url: Url) -> anyhow::Result<Value> {
    let mut response = http.get(url.clone()).send().await?;
    let mut body = Vec::new();
    ensure!(
        response.status().is_success(),
        "{url} answered {}",
        response.status()
    );
    while let Some(chunk) = response.chunk().await? {
        body.extend(chunk);
        ensure!(
            body.len() <= MAX_DOCUMENT_BYTES,
            "{url} is larger than 1 MiB"
        );
    }
    serde_json::from_slice(&body).with_context(|| format!("{url} is not JSON"))
}

async fn fetch_keys(http: &reqwest::Client, url: Url) -> anyhow::Result<Arc<[Key]>> {
    let set = fetch(http, url.clone()).await?;
    let keys = set["keys"]
        .as_array()
        .with_context(|| format!("{url} is not a key set"))?;
    Ok(keys.iter().filter_map(Key::from_jwk).collect())
}
