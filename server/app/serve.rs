//! Starts the server and stops it.
//!
//! The listener is in `connections`, which hands each one to `tls` first if there is a certificate. `metrics` has
//! a listener of its own.

mod connections;
mod metrics;
mod tls;

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, bail};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use self::connections::Server;
use super::settings::Settings;
use crate::api;
use crate::api::gateway::{self, Gateway};
use crate::auth::limits::Limits;
use crate::auth::{Authenticator, LocalKey};
use crate::fleet::Fleet;
use crate::queries::audit::Audit;
use crate::store::Store;
use crate::telemetry::Telemetry;

/// An unoptimized build copies a plan's future in each frame, which overflows the usual 2 MiB.
const STACK_BYTES: usize = 16 << 20;
const DRAIN_TIME: Duration = Duration::from_secs(10);

pub fn run(settings: Settings) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(STACK_BYTES)
        .build()?;
    let outcome = runtime.block_on(async {
        let _telemetry = Telemetry::start(
            settings.log_format.unwrap_or_default(),
            settings.otlp_endpoint.as_deref(),
        )?;
        serve(settings).await
    });
    // A kubeconfig's exec plugin may be hung on one of its threads.
    runtime.shutdown_timeout(Duration::from_secs(1));
    outcome
}

pub async fn connect(settings: &Settings) -> anyhow::Result<Fleet> {
    let kubeconfig = settings.kubeconfig.as_deref();
    let context = settings.context.as_deref();
    Fleet::connect(
        kubeconfig,
        context,
        &settings.members,
        settings.max_upstream_requests(),
        settings.require_all_groups.unwrap_or_default(),
    )
    .await
}

async fn serve(settings: Settings) -> anyhow::Result<()> {
    let issuers = settings.issuers()?;
    let options = settings.api()?;
    let notifications = settings.notifications()?;
    let tls = secure(&settings).await?;
    let listener = bind(&settings.listen()).await?;
    let key = match settings.local_key.unwrap_or(issuers.is_empty()) {
        true => Some(LocalKey::open(&settings.data_dir()?)?),
        false if issuers.is_empty() => {
            bail!("with --local-key=false and no issuer, no token would be good")
        }
        false => None,
    };
    let store = match settings.database_url() {
        Some(url) => Store::postgres(&url).await?,
        None => Store::sqlite(&settings.data_dir()?).await?,
    };
    let fleet = connect(&settings).await?;
    let authenticator = Authenticator::new(key, &issuers, fleet.own_identity().clone()).await?;

    let shutdown = shutdown_on_signal()?;
    let calls_ended = CancellationToken::new();
    let (audit, scribe) = Audit::new(store.clone(), fleet.clone());
    let gateway = Gateway::new(
        gateway::Options {
            allows_no_execute: settings.allows_no_execute(),
            other_approver_for: settings.other_approver_for(),
            join_endpoints: settings.join_endpoints.clone(),
            cache: settings.cache(),
            limits: Limits::new(settings.limits()),
        },
        authenticator,
        audit,
        fleet,
        store.clone(),
        shutdown.clone(),
    );

    let server = Server {
        router: api::router(gateway.clone(), &options).await?,
        client_timeout: options.client_timeout,
        shutdown: shutdown.clone(),
        tls,
    };
    if let Some(address) = &settings.metrics_listen {
        let counts = metrics::Counts {
            store: store.clone(),
            gateway: gateway.clone(),
            webhooks: notifications.webhook_names(),
        };
        metrics::serve(bind(address).await?, &server, counts)?;
    }
    // Before any job runs, so that a new webhook misses none of this gateway's events.
    notifications.start(&gateway.propagation, &shutdown).await?;
    let runner = tokio::spawn(gateway.job_runner(settings.job_lease()).run());
    let scribe = tokio::spawn(scribe.run(calls_ended.clone()));
    tokio::spawn(gateway.propagation.clone().expire_pauses(shutdown.clone()));
    tokio::spawn(settings.retention().enforce(store));
    tokio::spawn(return_free_memory());

    let scheme = if server.tls.is_some() {
        "https"
    } else {
        "http"
    };
    writeln!(
        std::io::stdout(),
        "listening on {scheme}://{}",
        listener.local_addr()?
    )?;
    let drained = async {
        server.serve(listener).await;
        gateway.tasks.close();
        gateway.tasks.wait().await;
        calls_ended.cancel();
        anyhow::Ok(tokio::try_join!(runner, scribe).map(drop)?)
    };
    tokio::select! {
        result = drained => result,
        () = async { shutdown.cancelled().await; tokio::time::sleep(DRAIN_TIME).await } => {
            tracing::warn!("stopping with calls still open, or with records that the database did not take");
            Ok(())
        }
    }
}

async fn bind(address: &str) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}"))
}

/// `None` for plain HTTP, where that is safe or was asked for.
async fn secure(settings: &Settings) -> anyhow::Result<Option<TlsAcceptor>> {
    match (&settings.tls_cert, &settings.tls_key) {
        (Some(chain), Some(key)) => return tls::acceptor(chain, key).map(Some),
        (None, None) => {}
        _ => bail!("--tls-cert and --tls-key go together"),
    }
    let listen = settings.listen();
    let mut addresses = tokio::net::lookup_host(&listen)
        .await
        .with_context(|| format!("cannot listen on {listen}"))?;
    if !settings.allow_plain_http.unwrap_or_default()
        && addresses.any(|address| !address.ip().is_loopback())
    {
        bail!(
            "tokens would travel in the clear to {listen}; pass --tls-cert and \
             --tls-key, or --allow-plain-http if TLS ends in front of the gateway"
        );
    }
    Ok(None)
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
        let mut signals = signal(kind)?;
        let shutdown = shutdown.clone();
        tokio::spawn(async move {
            signals.recv().await;
            shutdown.cancel();
        });
    }
    Ok(shutdown)
}
