//! Starts the server and stops it.

use std::io::{IsTerminal, Write};
use std::time::Duration;

use anyhow::Context;
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

use crate::api;
use crate::auth::LocalKey;
use crate::fleet::Fleet;
use crate::gateway::Gateway;
use crate::settings::Settings;
use crate::store::Store;
use crate::tls::{self, TlsListener};

/// kube logs every failed request as an error; the gateway reports those to its callers instead.
const DEFAULT_LOG_FILTER: &str = "info,kube_client=off,sqlx=error";
const DRAIN_TIME: Duration = Duration::from_secs(10);

pub fn run(settings: Settings) -> anyhow::Result<()> {
    let filter = EnvFilter::try_from_env("KARMADA_GATEWAY_LOG")
        .unwrap_or_else(|_| EnvFilter::new(DEFAULT_LOG_FILTER))
        // It warns of unknown URL parameters with their values, and one may be a password.
        .add_directive("sqlx_postgres::options=error".parse()?);
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .init();
    tokio::runtime::Runtime::new()?.block_on(serve(settings))
}

async fn serve(settings: Settings) -> anyhow::Result<()> {
    let listen = settings.listen();
    let listener = TcpListener::bind(&listen)
        .await
        .with_context(|| format!("cannot listen on {listen}"))?;
    let address = listener.local_addr()?;
    let tls = match (&settings.tls_cert, &settings.tls_key) {
        (Some(chain), Some(key)) => Some(tls::acceptor(chain, key)?),
        (None, None) => None,
        _ => anyhow::bail!("--tls-cert and --tls-key go together"),
    };
    let data_dir = settings.data_dir()?;
    let key = LocalKey::open(&data_dir)?;
    let store = match settings.database_url() {
        Some(url) => Store::postgres(&url).await?,
        None => Store::sqlite(&data_dir).await?,
    };
    let fleet = Fleet::connect(
        settings.kubeconfig.as_deref(),
        settings.context.as_deref(),
        &settings.members,
    )
    .await?;

    let shutdown = shutdown_on_signal()?;
    let gateway = Gateway::new(&settings, key, fleet, store, shutdown.clone());
    let router = api::router(gateway.clone()).await?;
    let runner = tokio::spawn(gateway.job_runner(settings.job_lease()).run());
    tokio::spawn(gateway.propagation.clone().expire_pauses(shutdown.clone()));

    tokio::spawn(return_free_memory());

    if tls.is_none() && !address.ip().is_loopback() {
        tracing::warn!("{address} is plain HTTP: put TLS in front, or tokens travel in the clear");
    }
    let scheme = if tls.is_some() { "https" } else { "http" };
    writeln!(std::io::stdout(), "listening on {scheme}://{address}")?;
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let stop = shutdown.clone().cancelled_owned();
    let drained = async {
        match tls {
            Some(tls) => {
                axum::serve(TlsListener::new(listener, tls), router)
                    .with_graceful_shutdown(stop)
                    .await?
            }
            None => {
                axum::serve(listener, router)
                    .with_graceful_shutdown(stop)
                    .await?
            }
        }
        gateway.sockets.close();
        gateway.sockets.wait().await;
        anyhow::Ok(runner.await?)
    };
    tokio::select! {
        result = drained => result,
        () = async { shutdown.cancelled().await; tokio::time::sleep(DRAIN_TIME).await } => {
            tracing::warn!("stopping with calls still open");
            Ok(())
        }
    }
}

/// The allocator does this only in passing, so an idle gateway would stay at its last peak.
async fn return_free_memory() {
    loop {
        tokio::time::sleep(Duration::from_secs(3)).await;
        mimalloc::collect(true);
    }
}

fn shutdown_on_signal() -> anyhow::Result<CancellationToken> {
    let shutdown = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, shutdown) = (signal(kind)?, shutdown.clone());
        tokio::spawn(async move {
            signals.recv().await;
            shutdown.cancel();
        });
    }
    Ok(shutdown)
}
