//! One cluster's API server, as one caller.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::future::BoxFuture;
use http::header::{ACCEPT, CONTENT_TYPE, WARNING};
use http::{HeaderMap, Method, Request};
use model::CONTROL_PLANE;
use model::binding::Binding;
use model::kinds::{CLUSTER_RESOURCE_BINDINGS, CLUSTERS, RESOURCE_BINDINGS};
use model::object::Object;
use model::resource_type::ResourceType;
use serde::Deserialize;
use serde_json::Value;
use tracing::Instrument;

use super::connection::Connection;
use super::media::{JSON, METADATA_LIST};
use super::{ApiPath, Fleet, Right, failure};
use crate::auth::Caller;
use crate::base::error::{Error, Expected, Reason, Result};
use crate::telemetry::metrics::METRICS;

pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

const PAGE_SIZE: &str = "500";

#[derive(Clone)]
pub struct Api {
    pub(super) fleet: Fleet,
    pub(super) caller: Arc<Caller>,
    member: Option<Arc<str>>,
    timeout: Duration,
    /// Tells a member from an earlier one of its name. Empty unless it came from a scope.
    pub(super) origin: Arc<str>,
    /// Whose turns its requests take; with `None`, they wait for none.
    pub(super) charged_user: Option<Arc<Caller>>,
}

/// A successful answer, not yet parsed.
#[derive(Default)]
pub struct Reply {
    pub body: Bytes,
    pub warnings: Vec<String>,
    /// The request made a new object.
    pub created: bool,
}

impl Reply {
    pub(super) fn of(body: Bytes) -> Self {
        Self {
            body,
            ..Default::default()
        }
    }
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        // serde's message may quote the body, which may be a Secret.
        serde_json::from_slice(&self.body).map_err(|error| {
            Reason::Upstream.because(format!(
                "the answer is not what Kubernetes sends (at byte {})",
                error.column()
            ))
        })
    }
}

impl Api {
    pub(super) fn new(fleet: Fleet, caller: &Caller, member: Option<&str>) -> Self {
        let caller = Arc::new(caller.clone());
        Self {
            fleet,
            charged_user: Some(caller.clone()),
            caller,
            member: member.map(Arc::from),
            timeout: DEFAULT_TIMEOUT,
            origin: Arc::default(),
        }
    }

    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The same cluster, as the gateway itself.
    pub fn as_gateway(&self) -> Self {
        Self {
            origin: self.origin.clone(),
            ..Self::new(
                self.fleet.clone(),
                self.fleet.own_identity(),
                self.member.as_deref(),
            )
        }
    }

    /// For requests that a caller has the gateway make as itself.
    pub fn charged_to(self, caller: &Caller) -> Self {
        Self {
            charged_user: Some(Arc::new(caller.clone())),
            ..self
        }
    }

    pub fn caller(&self) -> &Arc<Caller> {
        &self.caller
    }

    pub fn origin(&self) -> &Arc<str> {
        &self.origin
    }

    pub fn cluster(&self) -> &str {
        self.member
            .as_deref()
            .or(self.fleet.0.joining_name.as_deref())
            .unwrap_or(CONTROL_PLANE)
    }

    pub fn is_member(&self) -> bool {
        self.member.is_some()
    }

    pub async fn fetch(&self, path: &ApiPath, accept: &'static str) -> Result<Reply> {
        self.call(Method::GET, path, accept, None).await
    }

    pub async fn get(&self, kind: &ResourceType, namespace: &str, name: &str) -> Result<Value> {
        self.fetch(&ApiPath::object(kind, namespace, name)?, JSON)
            .await?
            .parse()
    }

    /// The object, or `None` if the cluster says that there is no such object.
    pub async fn find(
        &self,
        kind: &ResourceType,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>> {
        self.get(kind, namespace, name)
            .await
            .none_if(Reason::NotFound)
    }

    pub async fn list(
        &self,
        kind: &ResourceType,
        namespace: &str,
        labels: &str,
    ) -> Result<Vec<Value>> {
        let path = ApiPath::collection(kind, namespace)?.query("labelSelector", labels);
        self.list_at(kind, &path, JSON).await
    }

    pub async fn list_metadata(
        &self,
        kind: &ResourceType,
        namespace: &str,
        labels: &str,
    ) -> Result<Vec<Value>> {
        let path = ApiPath::collection(kind, namespace)?.query("labelSelector", labels);
        self.list_at(kind, &path, METADATA_LIST).await
    }

    /// Reads in pages. Each item gets its `apiVersion` and `kind`, which a list may leave out.
    pub async fn list_at(
        &self,
        kind: &ResourceType,
        path: &ApiPath,
        accept: &'static str,
    ) -> Result<Vec<Value>> {
        self.list_where(kind, path, accept, |_| true).await
    }

    /// Keeps only the wanted items of each page.
    pub(super) async fn list_where(
        &self,
        kind: &ResourceType,
        path: &ApiPath,
        accept: &'static str,
        is_wanted: impl Fn(&Value) -> bool,
    ) -> Result<Vec<Value>> {
        #[derive(Deserialize)]
        struct Page {
            #[serde(default)]
            metadata: Value,
            items: Option<Vec<serde_json::Map<String, Value>>>,
        }
        let mut objects = Vec::new();
        let mut token = String::new();
        loop {
            let path = path
                .clone()
                .query("limit", PAGE_SIZE)
                .query("continue", &token);
            let page: Page = self.fetch(&path, accept).await?.parse()?;
            let items = page.items.into_iter().flatten().map(|mut item| {
                item.insert("apiVersion".into(), kind.api_version.as_ref().into());
                item.insert("kind".into(), kind.kind.as_ref().into());
                item.into()
            });
            objects.extend(items.filter(&is_wanted));
            page.metadata.text("/continue").clone_into(&mut token);
            if token.is_empty() {
                return Ok(objects);
            }
        }
    }

    pub async fn list_typed<T: TryFrom<Value, Error = model::error::Error>>(
        &self,
        kind: &ResourceType,
        namespace: &str,
        labels: &str,
    ) -> Result<Vec<T>> {
        self.list(kind, namespace, labels)
            .await?
            .into_iter()
            .map(typed)
            .collect()
    }

    /// The bindings of a namespace; with none, those of all namespaces and the cluster-scoped ones.
    pub async fn bindings(&self, namespace: &str, labels: &str) -> Result<Vec<Binding>> {
        let mut bindings = self
            .list_typed(&RESOURCE_BINDINGS, namespace, labels)
            .await?;
        if namespace.is_empty() {
            bindings.extend(
                self.list_typed::<Binding>(&CLUSTER_RESOURCE_BINDINGS, "", labels)
                    .await?,
            );
        }
        Ok(bindings)
    }

    /// Posts one of the review objects, which Kubernetes answers without storing anything.
    pub(super) async fn review(&self, path: &ApiPath, review: &Value) -> Result<Value> {
        self.call(Method::POST, path, JSON, Some((JSON, review)))
            .await?
            .parse()
    }

    /// Boxed, or every future that makes a request would grow by this one's many kilobytes, several times over.
    pub(super) fn call<'a>(
        &'a self,
        method: Method,
        path: &'a ApiPath,
        accept: &'static str,
        body: Option<(&'static str, &'a Value)>,
    ) -> BoxFuture<'a, Result<Reply>> {
        Box::pin(self.exchange(method, path, accept, body))
    }

    async fn exchange(
        &self,
        method: Method,
        path: &ApiPath,
        accept: &'static str,
        body: Option<(&'static str, &Value)>,
    ) -> Result<Reply> {
        let mut request = self.request(method, path).await?.header(ACCEPT, accept);
        let mut content = Vec::new();
        if let Some((content_type, body)) = body {
            request = request.header(CONTENT_TYPE, content_type);
            content = body.to_string().into_bytes();
        }
        let request = request.body(content.into()).map_err(Error::internal)?;
        let exchange = async {
            let response = self
                .client()
                .send(request)
                .await
                .map_err(|error| self.unreachable(error))?;
            let (head, body) = response.into_parts();
            let body = body
                .collect_bytes()
                .await
                .map_err(|error| self.unreachable(error))?;
            if !head.status.is_success() {
                return Err(failure::from_status(head.status, &body, self.is_proxied()));
            }
            Ok(Reply {
                body,
                warnings: warnings(&head.headers),
                created: head.status == http::StatusCode::CREATED,
            })
        };
        self.in_time(std::pin::pin!(exchange)).await
    }

    /// Gives an exchange its turn and its deadline, measures it, and names the cluster in its error.
    pub(super) async fn in_time<T>(&self, exchange: impl Future<Output = Result<T>>) -> Result<T> {
        let started = Instant::now();
        let cluster = self.cluster();
        let span = tracing::debug_span!(
            "upstream",
            otel.kind = "client",
            cluster,
            outcome = tracing::field::Empty
        );
        let in_turn = async {
            let _turn = match &self.charged_user {
                Some(charged_user) => Some(self.fleet.0.turns.take(&charged_user.user).await?),
                None => None,
            };
            exchange.await
        };
        let answer = failure::within(self.timeout, in_turn)
            .instrument(span.clone())
            .await;
        let outcome = answer
            .as_ref()
            .map_or_else(|error| error.reason.name(), |_| "OK");
        span.record("outcome", outcome);
        // Such names are a caller's own text.
        if self.fleet.0.joining_name.is_none() && outcome != Reason::ClusterNotFound.name() {
            METRICS.upstream_request(cluster, outcome, started.elapsed());
        }
        answer.map_err(|error| error.in_cluster(cluster))
    }

    /// The client that sends what `request` builds.
    pub(super) fn client(&self) -> kube::Client {
        self.direct_client()
            .unwrap_or(&self.fleet.0.client)
            .client()
    }

    fn direct_client(&self) -> Option<&Connection> {
        self.fleet.0.direct.get(self.member.as_deref()?)
    }

    pub(super) fn is_proxied(&self) -> bool {
        self.is_member() && self.direct_client().is_none()
    }

    pub(super) fn unreachable(&self, error: kube::Error) -> Error {
        let server = if self.direct_client().is_some() || self.fleet.0.joining_name.is_some() {
            "the member"
        } else {
            "the control plane"
        };
        failure::unreachable(server, error)
    }

    /// Going around the proxy must not give a caller what the proxy would refuse. Boxed, as it recurses.
    fn require_proxy_right(&self, method: &Method) -> BoxFuture<'_, Result<()>> {
        let verb = if method == Method::GET {
            "get"
        } else {
            "create"
        };
        let right = Right::new(verb, &CLUSTERS, "").on_subresource(self.cluster(), "proxy");
        let plane = Self {
            member: None,
            ..self.clone()
        };
        Box::pin(async move { plane.require(&[right]).await })
    }

    pub(super) async fn request(
        &self,
        method: Method,
        path: &ApiPath,
    ) -> Result<http::request::Builder> {
        let is_direct = self.direct_client().is_some();
        if is_direct {
            self.require_proxy_right(&method).await?;
        }
        let uri = match self.member.as_ref().filter(|_| !is_direct) {
            Some(member) => {
                ApiPath::object(&CLUSTERS, "", member)?
                    .join("proxy")?
                    .as_str()
                    .to_owned()
                    + path.as_str()
            }
            None => path.as_str().to_owned(),
        };
        let uri = http::Uri::try_from(uri)
            .map_err(|_| Error::invalid("a name or selector is too long"))?;
        let mut request = Request::builder().method(method).uri(uri);
        // A member's kubeconfig is never anyone's own identity.
        if self.caller.impersonated || is_direct {
            request = request.header("impersonate-user", self.caller.user.as_bytes());
            for group in &self.caller.groups {
                request = request.header("impersonate-group", group.as_bytes());
            }
        }
        Ok(request)
    }
}

/// The texts of `Warning: 299 - "text"` headers.
fn warnings(headers: &HeaderMap) -> Vec<String> {
    let values = headers
        .get_all(WARNING)
        .into_iter()
        .filter_map(|value| value.to_str().ok());
    values
        .filter_map(|value| serde_json::from_str(value.strip_prefix("299 - ")?).ok())
        .collect()
}

/// A stored object of Karmada's as its type.
pub fn typed<T: TryFrom<Value, Error = model::error::Error>>(stored: Value) -> Result<T> {
    T::try_from(stored).map_err(|error| Reason::Upstream.because(error.detail))
}
