//! Serves TLS, with a certificate that is replaced when its files change.

use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock, Weak};
use std::time::Duration;

use anyhow::Context;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::time::sleep;
use tokio_rustls::TlsAcceptor;

use crate::base::error::one_line;

const RELOAD_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Debug)]
struct Certificate {
    chain_file: PathBuf,
    key_file: PathBuf,
    current: RwLock<Arc<CertifiedKey>>,
}

pub fn acceptor(chain_file: &Path, key_file: &Path) -> anyhow::Result<TlsAcceptor> {
    let certificate = Arc::new(Certificate {
        current: RwLock::new(read(chain_file, key_file)?.into()),
        chain_file: chain_file.to_owned(),
        key_file: key_file.to_owned(),
    });
    tokio::spawn(keep_current(Arc::downgrade(&certificate)));
    let mut config = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(certificate);
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

fn read(chain_file: &Path, key_file: &Path) -> anyhow::Result<CertifiedKey> {
    let chain = CertificateDer::pem_file_iter(chain_file)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .with_context(|| format!("cannot read the certificate {}", chain_file.display()))?;
    anyhow::ensure!(
        !chain.is_empty(),
        "{} holds no PEM certificate",
        chain_file.display()
    );
    // The parser's message may quote a line of the key.
    let key = std::fs::read(key_file)
        .with_context(|| format!("cannot read the key {}", key_file.display()))?;
    let key = PrivateKeyDer::from_pem_slice(&key).ok().with_context(|| {
        format!(
            "{} holds no unencrypted PEM private key",
            key_file.display()
        )
    })?;
    CertifiedKey::from_der(chain, key, &default_provider()).map_err(|error| {
        let (chain_file, key_file) = (chain_file.display(), key_file.display());
        match crate::base::certificate::version_fault(&error) {
            Some(fault) => anyhow::anyhow!("cannot use {chain_file}: {fault}"),
            None => anyhow::Error::from(error)
                .context(format!("{key_file} is not the key of {chain_file}")),
        }
    })
}

/// Polls, because a mounted Secret changes by a swap of links that file events do not follow.
async fn keep_current(certificate: Weak<Certificate>) {
    let mut last_complaint = String::new();
    loop {
        sleep(RELOAD_INTERVAL).await;
        let Some(alive) = certificate.upgrade() else {
            return;
        };
        match read(&alive.chain_file, &alive.key_file) {
            Ok(found) => {
                last_complaint.clear();
                let mut current = alive
                    .current
                    .write()
                    .unwrap_or_else(PoisonError::into_inner);
                if current.cert != found.cert {
                    tracing::info!("serving a new TLS certificate");
                    *current = found.into();
                }
            }
            Err(error) => {
                let complaint = one_line(error.as_ref());
                if complaint != last_complaint {
                    tracing::warn!("keeping the TLS certificate in use: {complaint}");
                }
                last_complaint = complaint;
            }
        }
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(
            self.current
                .read()
                .unwrap_or_else(PoisonError::into_inner)
                .clone(),
        )
    }
}
