//! Sends one request: by which way, as whom, within what time, and when once more.

use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use http::request::Builder;
use http::{Method, Request, Response, StatusCode};
use kube::client::Body;
use model::kinds::CLUSTERS;
use tracing::Instrument;

use super::connection::Connection;
use super::{Api, ApiPath, Right, failure};
use crate::base::error::{Error, Reason, Result};
use crate::base::wait::jittered;
use crate::telemetry::metrics::METRICS;

/// For a server that asks for no pause at all.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

impl Api {
    /// Makes the `attempt`, and again while the server refuses it for a cause that passes or can be left out.
    pub(super) async fn send<T, F: Future<Output = Result<T>>>(
        &self,
        method: Method,
        path: &ApiPath,
        attempt: impl Fn(Builder) -> F,
    ) -> Result<T> {
        if self.direct_client().is_some() {
            self.require_proxy_right(&method).await?;
        }
        let started = Instant::now();
        let mut left_out = self.groups_left_out().await;
        loop {
            let request = self.request(method.clone(), path, &left_out)?;
            let error = match self.in_time(started, Box::pin(attempt(request))).await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            if self.leave_out_refused_group(&error, &mut left_out).await {
                continue;
            }
            // A write that was throttled has not been made. After any other failure it may have been.
            let is_repeatable = method == Method::GET || error.reason == Reason::Throttled;
            let pause = error
                .retry_after()
                .map(|pause| jittered(pause.max(SHORTEST_PAUSE)));
            match pause.filter(|pause| is_repeatable && started.elapsed() + *pause < self.timeout) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => return Err(Self::with_groups_explained(error, &left_out)),
            }
        }
    }

    /// The answer, with its body still to be read, if it is a success.
    pub(super) async fn open(
        &self,
        request: http::Result<Request<Body>>,
    ) -> Result<Response<Body>> {
        let sent = self.client().send(request.map_err(Error::internal)?).await;
        let response = sent.map_err(|error| self.unreachable(error))?;
        // These two answer only a request that asks for them.
        let is_asked_for = [StatusCode::SWITCHING_PROTOCOLS, StatusCode::NOT_MODIFIED]
            .contains(&response.status());
        if response.status().is_success() || is_asked_for {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body = body
            .collect_bytes()
            .await
            .map_err(|error| self.unreachable(error))?;
        let refusal = failure::from_status(head.status, &body, self.is_proxied());
        Err(refusal.with_retry_after(failure::retry_after(&head)))
    }

    /// Gives an exchange its turn and its deadline, measures it, and names the cluster in its error.
    async fn in_time<T>(
        &self,
        first_tried: Instant,
        exchange: impl Future<Output = Result<T>>,
    ) -> Result<T> {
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
        let answer = failure::within_since(first_tried, self.timeout, in_turn)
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
        let right = Right::to_proxy(proxy_verb(method), self.cluster());
        let plane = Self {
            member: None,
            ..self.clone()
        };
        Box::pin(async move { plane.require(&[right]).await })
    }

    fn request(&self, method: Method, path: &ApiPath, left_out: &[&str]) -> Result<Builder> {
        let uri = match self.member.as_ref().filter(|_| self.is_proxied()) {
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
        if self.caller.impersonated || self.direct_client().is_some() {
            request = request.header("impersonate-user", self.caller.user.as_bytes());
            for group in self
                .caller
                .groups
                .iter()
                .filter(|group| !left_out.contains(&group.as_str()))
            {
                request = request.header("impersonate-group", group.as_bytes());
            }
        }
        Ok(request)
    }
}

/// The control plane authorizes `clusters/proxy` by the request's method.
fn proxy_verb(method: &Method) -> &'static str {
    match *method {
        Method::GET => "get",
        Method::PUT => "update",
        Method::PATCH => "patch",
        Method::DELETE => "delete",
        _ => "create",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_right_to_post_passes_for_no_other_write() {
        let methods = [
            Method::GET,
            Method::POST,
            Method::PUT,
            Method::PATCH,
            Method::DELETE,
        ];
        assert_eq!(
            methods.map(|method| proxy_verb(&method)),
            ["get", "create", "update", "patch", "delete"]
        );
    }
}
