//! One cluster's API server, as one caller.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use http::header::{ACCEPT, CONTENT_TYPE, WARNING};
use http::request::Builder;
use http::{HeaderMap, Method};
use karmada_gateway_proto::v1::View;
use model::CONTROL_PLANE;
use model::binding::Binding;
use model::kinds::{CLUSTER_RESOURCE_BINDINGS, RESOURCE_BINDINGS};
use model::object::Object;
use model::resource_type::ResourceType;
use serde::Deserialize;
use serde_json::Value;

use super::media::{JSON, METADATA_LIST};
use super::{ApiPath, Chunk, Fleet, Form};
use crate::auth::Caller;
use crate::base::error::{Expected, Reason, Result};

pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

const PAGE_SIZE: &str = "500";

#[derive(Clone)]
pub struct Api {
    pub(super) fleet: Fleet,
    pub(super) caller: Arc<Caller>,
    pub(super) member: Option<Arc<str>>,
    pub(super) timeout: Duration,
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
        let path = ApiPath::object(kind, namespace, name)?;
        let object = self.fetch(&path, JSON).await?.parse()?;
        self.note_version(kind, &object);
        Ok(object)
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

    /// How many objects of a type a namespace has, at the cost of one. `None` if the API server does not say.
    pub async fn count(&self, kind: &ResourceType, namespace: &str) -> Result<Option<usize>> {
        let path = ApiPath::collection(kind, namespace)?.query("limit", "1");
        let first = Chunk::fetch_list(self, kind, path, Form::of(View::Metadata)).await?;
        let rest = first
            .remaining
            .or(first.continuation.is_empty().then_some(0));
        Ok(rest.map(|rest| rest.saturating_add(first.rows.len())))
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
            let items = items.inspect(|item| self.note_version(kind, item));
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
        let body = body.map(|(media_type, body)| (media_type, body.to_string().into()));
        self.call_encoded(method, path, accept, body)
    }

    pub(super) fn call_encoded<'a>(
        &'a self,
        method: Method,
        path: &'a ApiPath,
        accept: &'static str,
        body: Option<(&'static str, Bytes)>,
    ) -> BoxFuture<'a, Result<Reply>> {
        Box::pin(self.exchange(method, path, accept, body))
    }

    async fn exchange(
        &self,
        method: Method,
        path: &ApiPath,
        accept: &'static str,
        body: Option<(&'static str, Bytes)>,
    ) -> Result<Reply> {
        let (content_type, content) = body.unzip();
        let content = content.unwrap_or_default();
        let attempt = |mut request: Builder| {
            if let Some(content_type) = content_type {
                request = request.header(CONTENT_TYPE, content_type);
            }
            let request = request.header(ACCEPT, accept).body(content.clone().into());
            async move {
                let (head, body) = self.open(request).await?.into_parts();
                Ok(Reply {
                    body: body
                        .collect_bytes()
                        .await
                        .map_err(|error| self.unreachable(error))?,
                    warnings: warnings(&head.headers),
                    created: head.status == http::StatusCode::CREATED,
                })
            }
        };
        self.send(method, path, attempt).await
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
