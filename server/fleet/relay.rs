//! Requests whose answers are passed on to a Kubernetes client as they come. None of them stores anything.

use bytes::Bytes;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use http::header::{
    ACCEPT, CONNECTION, CONTENT_TYPE, ETAG, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY,
    SEC_WEBSOCKET_PROTOCOL, SEC_WEBSOCKET_VERSION, UPGRADE, WARNING,
};
use http::request::Builder;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode};
use hyper::upgrade::Upgraded;
use kube::client::Body;
use serde_json::Value;

use super::media::JSON;
use super::streams::{not_upgraded, of_a_pod};
use super::{Api, ApiPath, Reply};
use crate::base::error::Result;

const SPDY_PROTOCOL: HeaderName = HeaderName::from_static("x-stream-protocol-version");
/// A subprotocol can also carry a token, and so another identity.
const STREAM_PROTOCOLS: [&str; 9] = [
    "v5.channel.k8s.io",
    "v4.channel.k8s.io",
    "v3.channel.k8s.io",
    "v2.channel.k8s.io",
    "channel.k8s.io",
    "v4.base64.channel.k8s.io",
    "base64.channel.k8s.io",
    "portforward.k8s.io",
    "SPDY/3.1+portforward.k8s.io",
];

pub type Relayed = Response<BoxStream<'static, Result<Bytes>>>;

/// The part of a client's request that opens a WebSocket or a SPDY connection.
pub struct Handshake {
    method: Method,
    headers: HeaderMap,
}

impl Handshake {
    pub fn new(method: &Method, given: &HeaderMap) -> Option<Self> {
        let upgrade = given.get(UPGRADE)?.to_str().ok()?;
        ["websocket", "SPDY/3.1"]
            .iter()
            .find(|known| known.eq_ignore_ascii_case(upgrade))?;
        let mut headers = only(given, &[UPGRADE, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION]);
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
        let known = |name| {
            let lists = given
                .get_all(name)
                .into_iter()
                .filter_map(|list| list.to_str().ok());
            let offers = lists.flat_map(|list| list.split(',')).map(str::trim);
            Vec::from_iter(offers.filter(|offer| STREAM_PROTOCOLS.contains(offer)))
        };
        for offer in known(SPDY_PROTOCOL) {
            headers.append(SPDY_PROTOCOL, offer.parse().ok()?);
        }
        if let offers @ [_, ..] = known(SEC_WEBSOCKET_PROTOCOL).as_slice() {
            headers.insert(SEC_WEBSOCKET_PROTOCOL, offers.join(", ").parse().ok()?);
        }
        Some(Self {
            method: method.clone(),
            headers,
        })
    }
}

fn only(headers: &HeaderMap, names: &[HeaderName]) -> HeaderMap {
    let kept = headers.iter().filter(|(name, _)| names.contains(name));
    kept.map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

impl Api {
    /// A GET with these headers, which must have been picked from a client's.
    pub async fn relay(&self, path: &ApiPath, headers: &HeaderMap) -> Result<Relayed> {
        let answer = self
            .send_with(Method::GET, path, headers, Bytes::new())
            .await?;
        Ok(self.relayed(answer))
    }

    /// Posts a review or a request for a token.
    pub async fn relay_question(
        &self,
        path: &ApiPath,
        media_type: &str,
        body: Bytes,
    ) -> Result<Relayed> {
        let mut headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static(JSON))]);
        headers.extend(media_type.parse().ok().map(|value| (CONTENT_TYPE, value)));
        Ok(self.relayed(self.send_with(Method::POST, path, &headers, body).await?))
    }

    /// Like `relay_question`, with the answer parsed.
    pub async fn ask(&self, path: &ApiPath, media_type: &str, body: Bytes) -> Result<Value> {
        let answer = async {
            let parts: Vec<_> = self
                .relay_question(path, media_type, body)
                .await?
                .into_body()
                .try_collect()
                .await?;
            Reply::of(parts.concat().into()).parse::<serde_json::Map<_, _>>()
        };
        super::within(self.timeout, answer).await.map(Value::from)
    }

    /// Opens a pod's stream. Returns the server's side of the handshake, and the connection.
    pub async fn tunnel(
        &self,
        path: &ApiPath,
        handshake: &Handshake,
    ) -> Result<(HeaderMap, Upgraded)> {
        let answer = self.send_with(
            handshake.method.clone(),
            path,
            &handshake.headers,
            Bytes::new(),
        );
        let answer = answer.await.map_err(of_a_pod)?;
        let headers = only(
            answer.headers(),
            &[
                CONNECTION,
                UPGRADE,
                SEC_WEBSOCKET_ACCEPT,
                SEC_WEBSOCKET_PROTOCOL,
                SPDY_PROTOCOL,
            ],
        );
        let is_switched = answer.status() == StatusCode::SWITCHING_PROTOCOLS;
        match hyper::upgrade::on(answer).await {
            Ok(connection) if is_switched => Ok((headers, connection)),
            _ => Err(not_upgraded(&"the protocol was not switched")),
        }
    }

    async fn send_with(
        &self,
        method: Method,
        path: &ApiPath,
        headers: &HeaderMap,
        body: Bytes,
    ) -> Result<Response<Body>> {
        let attempt = |request: Builder| {
            let request = headers.iter().fold(request, |request, (name, value)| {
                request.header(name, value)
            });
            self.open(request.body(body.clone().into()))
        };
        self.send(method, path, attempt).await
    }

    fn relayed(&self, answer: Response<Body>) -> Relayed {
        let (head, body) = answer.into_parts();
        let mut relayed = Response::new(self.chunks(body));
        *relayed.status_mut() = head.status;
        *relayed.headers_mut() = only(&head.headers, &[CONTENT_TYPE, ETAG, WARNING]);
        relayed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handshake_carries_no_identity() {
        let given = [
            ("upgrade", "websocket"),
            ("authorization", "Bearer a"),
            ("impersonate-user", "admin"),
            (
                "sec-websocket-protocol",
                "base64url.bearer.authorization.k8s.io.YQ, v5.channel.k8s.io",
            ),
        ];
        let mut given = HeaderMap::from_iter(
            given.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())),
        );
        let headers = Handshake::new(&Method::GET, &given).unwrap().headers;
        assert_eq!(
            (headers.len(), &headers[SEC_WEBSOCKET_PROTOCOL]),
            (3, &"v5.channel.k8s.io".parse().unwrap())
        );
        given.insert(UPGRADE, "h2c".parse().unwrap());
        assert!(Handshake::new(&Method::GET, &given).is_none());
    }
}
