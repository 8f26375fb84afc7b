//! A webhook's receiver on loopback, which answers as the test says.

use std::sync::{Arc, Mutex};

use aws_lc_rs::hmac;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderMap, StatusCode};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::support::*;

pub const SECRET: &str = "whsec_dGhlIHRlc3RzJyBvd24gc2lnbmluZyBrZXk=";
/// The part of each URL that must not leak.
pub const TOKEN: &str = "t0ken-in-the-path";

#[derive(Clone, Debug)]
pub struct Post {
    pub headers: HeaderMap,
    pub body: String,
    /// `None` if it was never answered.
    pub status: Option<u16>,
}

impl Post {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    #[track_caller]
    pub fn assert_signed(&self, secret: &str) {
        let key = BASE64_STANDARD
            .decode(secret.trim_start_matches("whsec_"))
            .unwrap();
        let signed = [
            self.header("webhook-id"),
            self.header("webhook-timestamp"),
            &self.body,
        ]
        .join(".");
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), signed.as_bytes());
        assert_eq!(
            self.header("webhook-signature"),
            format!("v1,{}", BASE64_STANDARD.encode(tag))
        );
    }
}

/// The status for a body. `None` leaves the request hanging.
type Answer = Box<dyn Fn(&str) -> Option<u16> + Send>;

pub struct Receiver {
    pub url: String,
    state: Arc<Mutex<(Answer, Vec<Post>)>>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl Receiver {
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}/{TOKEN}", listener.local_addr()?);
        let state = Arc::new(Mutex::new((
            Box::new(|_: &str| Some(204_u16)) as Answer,
            Vec::new(),
        )));
        let shared = state.clone();
        let take = move |headers: HeaderMap, body: String| async move {
            let status = {
                let (answer, posts) = &mut *shared.lock().unwrap();
                let status = answer(&body);
                posts.push(Post {
                    headers,
                    body,
                    status,
                });
                status
            };
            match status {
                Some(status) => (
                    StatusCode::from_u16(status).unwrap(),
                    [("location", "/elsewhere")],
                ),
                None => std::future::pending().await,
            }
        };
        let router = axum::Router::new().fallback(take);
        let server = tokio::spawn(axum::serve(listener, router).into_future());
        Ok(Self {
            url,
            state,
            _server: AbortOnDropHandle::new(server),
        })
    }

    pub fn answer(&self, answer: impl Fn(&str) -> Option<u16> + Send + 'static) {
        self.state.lock().unwrap().0 = Box::new(answer);
    }

    /// Its table in the settings file, with these further lines.
    pub fn table(&self, name: &str, lines: &str) -> String {
        format!(
            "[webhooks.{name}]\nurl = '{}'\nsecret = '{SECRET}'\n{lines}\n",
            self.url
        )
    }

    pub fn posts(&self) -> Vec<Post> {
        self.state.lock().unwrap().1.clone()
    }

    pub async fn until(&self, what: &str, test: impl Fn(&Post) -> bool) -> Result<Post> {
        wait::until(what, || async { Ok(self.posts().into_iter().find(&test)) }).await
    }

    /// Waits until it has taken a post that tells this of a job or pause.
    pub async fn taken(&self, what: &str, id: &str) -> Result<Post> {
        let is_it = |post: &Post| {
            post.status == Some(204) && post.body.contains(what) && post.body.contains(id)
        };
        self.until(&format!("{what} of {id} to be delivered"), is_it)
            .await
    }

    /// The type, without its prefix, of each CloudEvent that it has taken about a job or pause.
    pub fn types_about(&self, id: &str) -> Vec<String> {
        let taken = self
            .posts()
            .into_iter()
            .filter(|post| post.status == Some(204));
        let events = taken
            .map(|post| post.json())
            .filter(|event| event["subject"] == id);
        events
            .map(|event| {
                event["type"]
                    .as_str()
                    .unwrap()
                    .replace("io.karmada.gateway.", "")
            })
            .collect()
    }
}
