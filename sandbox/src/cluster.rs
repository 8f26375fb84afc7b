//! A small Kubernetes client over raw JSON, independent of the one under test.

mod objects;

use std::{
    collections::HashMap,
    fmt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Method, StatusCode, header::CONTENT_TYPE};
use reqwest::{Certificate, ClientBuilder, RequestBuilder, Response, redirect};
use serde_json::{Value, json};

use crate::object::Object;
pub(crate) use objects::parse_documents;

const TIMEOUT: Duration = Duration::from_secs(60);

/// One API server, reached as its administrator.
#[derive(Clone)]
pub struct Cluster(Arc<Connection>);

struct Connection {
    name: String,
    server: String,
    token: String,
    kubeconfig: PathBuf,
    http: reqwest::Client,
    /// Discovery documents by `apiVersion`.
    discovered: Mutex<HashMap<String, Value>>,
}

/// An API server's refusal. Errors from [`Cluster`] downcast to it.
#[derive(Debug)]
pub struct ApiError {
    pub status: StatusCode,
    pub message: String,
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.status, self.message)
    }
}

impl std::error::Error for ApiError {}

impl Cluster {
    /// Makes no request, and leaves writing `kubeconfig` to [`Self::write_kubeconfig`].
    pub(crate) fn new(
        name: &str,
        server: &str,
        ca: &str,
        token: &str,
        kubeconfig: PathBuf,
    ) -> Result<Self> {
        Ok(Self(Arc::new(Connection {
            name: name.to_owned(),
            server: server.to_owned(),
            token: token.to_owned(),
            kubeconfig,
            http: client_trusting(ca)?.build()?,
            discovered: Mutex::default(),
        })))
    }

    pub(crate) fn write_kubeconfig(&self, ca: &str) -> Result<()> {
        let Connection {
            name,
            server,
            token,
            kubeconfig,
            ..
        } = &*self.0;
        let cluster =
            json!({"server": server, "certificate-authority-data": BASE64_STANDARD.encode(ca)});
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": name,
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        });
        Ok(std::fs::write(kubeconfig, format!("{config:#}\n"))?)
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn kubeconfig(&self) -> &Path {
        &self.0.kubeconfig
    }

    /// The server's URL, `https://127.0.0.1:PORT`.
    pub fn server(&self) -> &str {
        &self.0.server
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        self.call(Method::GET, path, None).await
    }

    /// Like [`Self::get`], but a 404 is `None`.
    pub async fn get_opt(&self, path: &str) -> Result<Option<Value>> {
        tolerate(StatusCode::NOT_FOUND, self.get(path).await)
    }

    pub async fn create(&self, collection_path: &str, object: &Value) -> Result<Value> {
        self.call(
            Method::POST,
            collection_path,
            Some(("application/json", object)),
        )
        .await
    }

    pub async fn replace(&self, path: &str, object: &Value) -> Result<Value> {
        self.call(Method::PUT, path, Some(("application/json", object)))
            .await
    }

    pub async fn merge_patch(&self, path: &str, patch: &Value) -> Result<Value> {
        self.call(
            Method::PATCH,
            path,
            Some(("application/merge-patch+json", patch)),
        )
        .await
    }

    /// Asks for deletion, of dependents too, without waiting. What is already gone is no error.
    pub async fn delete(&self, path: &str) -> Result<()> {
        self.delete_with(path, &json!({"propagationPolicy": "Background"}))
            .await
    }

    pub(crate) async fn delete_with(&self, path: &str, options: &Value) -> Result<()> {
        let outcome = self
            .call(Method::DELETE, path, Some(("application/json", options)))
            .await;
        tolerate(StatusCode::NOT_FOUND, outcome).map(drop)
    }

    /// An authenticated request with no deadline.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.0
            .http
            .request(method, format!("{}{path}", self.server()))
            .bearer_auth(&self.0.token)
    }

    /// An authenticated GET, over another client's connections.
    pub(crate) fn get_with(&self, http: &reqwest::Client, path: &str) -> RequestBuilder {
        http.get(format!("{}{path}", self.server()))
            .bearer_auth(&self.0.token)
    }

    /// Succeeds when the server reports itself ready.
    pub(crate) async fn check_ready(&self, limit: Duration) -> Result<()> {
        accepted(
            self.request(Method::GET, "/readyz")
                .timeout(limit)
                .send()
                .await?,
        )
        .await
        .map(drop)
    }

    async fn call(
        &self,
        method: Method,
        path: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<Value> {
        let mut request = self.request(method.clone(), path).timeout(TIMEOUT);
        if let Some((content_type, body)) = body {
            request = request
                .header(CONTENT_TYPE, content_type)
                .body(body.to_string());
        }
        let exchange = async { anyhow::Ok(accepted(request.send().await?).await?.json().await?) };
        exchange
            .await
            .with_context(|| format!("{method} {path} on {}", self.name()))
    }
}

/// A client that trusts only `ca`, and goes to its server directly.
pub(crate) fn client_trusting(ca: &str) -> Result<ClientBuilder> {
    Ok(reqwest::Client::builder()
        .tls_certs_only(Certificate::from_pem_bundle(ca.as_bytes())?)
        .user_agent("karmada-gateway-sandbox")
        .redirect(redirect::Policy::none())
        .no_proxy())
}

/// Turns an error status into an [`ApiError`].
pub(crate) async fn accepted(response: Response) -> Result<Response> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let body = response.text().await?;
    let message = match serde_json::from_str::<Value>(&body) {
        Ok(reply) if reply["message"].is_string() => reply["message"].text().to_owned(),
        _ => body,
    };
    Err(ApiError { status, message }.into())
}

/// Turns a refusal with `status` into `None`.
pub(crate) fn tolerate<T>(status: StatusCode, outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error)
            if error
                .downcast_ref()
                .is_some_and(|e: &ApiError| e.status == status) =>
        {
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}
