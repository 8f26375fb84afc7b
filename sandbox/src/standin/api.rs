//! The stand-in's two HTTPS servers, both called only by the control plane's API server.

mod admission;
mod clusters;
mod proxy;

use std::sync::Arc;

use anyhow::Result;
use axum::{
    Json, Router,
    response::{IntoResponse, Response},
    routing::{any, get},
};
use http::StatusCode;
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
    service::TowerToHyperService,
};
use rustls::{
    RootCertStore, ServerConfig,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{WebPkiClientVerifier, danger::ClientCertVerifier},
};
use serde_json::json;
use tokio::{net::TcpListener, task::JoinSet};
use tokio_rustls::TlsAcceptor;

use super::{NAME, Plane};
use crate::{
    controller::Task,
    fleet::{Servers, register_cluster_api},
    pki::Pki,
};

const BASE: &str = "/apis/cluster.karmada.io/v1alpha1";

pub(super) async fn start(servers: &Servers, plane: &Arc<Plane>) -> Result<Vec<Task>> {
    let cluster_api = Router::new()
        .route(BASE, get(clusters::discovery))
        .route(&format!("{BASE}/clusters"), any(clusters::relay))
        .route(&format!("{BASE}/clusters/{{name}}"), any(clusters::relay))
        .route(
            &format!("{BASE}/clusters/{{name}}/status"),
            any(clusters::relay),
        )
        .route(
            &format!("{BASE}/clusters/{{name}}/proxy"),
            any(proxy::forward),
        )
        .route(
            &format!("{BASE}/clusters/{{name}}/proxy/"),
            any(proxy::forward),
        )
        .route(
            &format!("{BASE}/clusters/{{name}}/proxy/{{*path}}"),
            any(proxy::forward),
        )
        .with_state(plane.clone());
    // The caller's identity arrives in headers, so only the API server may connect.
    let (api_port, api) = serve(cluster_api, &servers.pki, front_proxy_only(&servers.pki)?).await?;
    let (webhook_port, webhook) = serve(
        admission::router(),
        &servers.pki,
        WebPkiClientVerifier::no_client_auth(),
    )
    .await?;
    admission::register(&plane.client, webhook_port, &servers.pki.ca).await?;
    register_cluster_api(servers, &plane.client, NAME, api_port).await?;
    Ok(vec![api, webhook])
}

pub(crate) fn front_proxy_only(pki: &Pki) -> Result<Arc<dyn ClientCertVerifier>> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(
        pki.dir().join("front-ca.crt"),
    )?)?;
    Ok(
        WebPkiClientVerifier::builder_with_provider(roots.into(), default_provider().into())
            .build()?,
    )
}

pub(crate) async fn serve(
    router: Router,
    pki: &Pki,
    clients: Arc<dyn ClientCertVerifier>,
) -> Result<(u16, Task)> {
    let certificate = CertificateDer::from_pem_file(pki.dir().join("tls.crt"))?;
    let key = PrivateKeyDer::from_pem_file(pki.dir().join("tls.key"))?;
    let mut config = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(clients)
        .with_single_cert(vec![certificate], key)?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    let tls = TlsAcceptor::from(Arc::new(config));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let port = listener.local_addr()?.port();
    let task = tokio::spawn(async move {
        let mut connections = JoinSet::new();
        loop {
            let Ok((socket, _)) = listener.accept().await else {
                continue;
            };
            let (tls, service) = (tls.clone(), TowerToHyperService::new(router.clone()));
            connections.spawn(async move {
                socket.set_nodelay(true)?;
                let stream = TokioIo::new(tls.accept(socket).await?);
                auto::Builder::new(TokioExecutor::new())
                    .serve_connection_with_upgrades(stream, service)
                    .await
            });
            while connections.try_join_next().is_some() {}
        }
    });
    Ok((port, Task::new(task)))
}

/// A refusal, sent as a Kubernetes `Status`.
struct Failure {
    code: StatusCode,
    reason: &'static str,
    message: String,
}

impl Failure {
    fn new(code: StatusCode, reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            code,
            reason,
            message: message.into(),
        }
    }
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            "InternalError",
            format!("{:#}", error.into()),
        )
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let mut status = json!({
            "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
            "code": self.code.as_u16(), "message": self.message,
        });
        if !self.reason.is_empty() {
            status["reason"] = self.reason.into();
        }
        (self.code, Json(status)).into_response()
    }
}
