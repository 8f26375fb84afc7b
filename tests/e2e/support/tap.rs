//! A proxy between a gateway and the real control plane. It records what passes, and can hold or
//! fail the requests that a test picks.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use http::{HeaderMap, StatusCode};
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::AbortOnDropHandle;

use super::{Result, Value, World, json, wait};

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// The request waits, and goes on when the trap is dropped.
    HoldRequest,
    /// The request takes effect, and its answer waits.
    HoldAnswer,
    /// The same, but a dry run passes.
    HoldStored,
    /// The request is answered with this status, and goes no further.
    Status(u16),
    /// The request is answered with this status and body, and goes no further.
    Answer(u16, &'static str),
    /// The request is answered with this status, and asked to wait so many seconds.
    Busy(u16, u32),
    /// This text is cut from the answer.
    Omit(&'static str),
}

/// What befalls a watch that is open.
#[derive(Clone, Copy)]
pub enum Mishap {
    /// Nothing more arrives, and the connection stays.
    Silence,
    /// The connection breaks.
    Cut,
    /// The server says that the watch's place is too old, and ends it.
    Gone,
}

#[derive(Clone)]
pub struct Seen {
    /// The method, the path with its query, and the body, separated by spaces.
    pub text: String,
    pub headers: HeaderMap,
}

#[derive(Clone)]
struct Rule {
    needles: Vec<String>,
    fault: Fault,
    sprung: CancellationToken,
    is_once: bool,
    released: CancellationToken,
}

struct Shared {
    upstream: String,
    http: reqwest::Client,
    seen: Mutex<Vec<Seen>>,
    rules: Mutex<Vec<Rule>>,
    watches: Mutex<Vec<(String, oneshot::Sender<Mishap>)>>,
}

pub struct Tap {
    /// The control plane's kubeconfig, with this proxy as its server.
    pub kubeconfig: PathBuf,
    shared: Arc<Shared>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

/// A fault that lasts until this is dropped.
pub struct Trap {
    sprung: CancellationToken,
    _release: DropGuard,
}

impl Trap {
    /// Waits until a request has met the fault.
    pub async fn sprung(&self) -> Result<()> {
        self.sprung_within(wait::PATIENCE).await
    }

    pub async fn sprung_within(&self, limit: std::time::Duration) -> Result<()> {
        wait::within(limit, "a request to meet the fault", || async {
            Ok(self.sprung.is_cancelled().then_some(()))
        })
        .await
    }
}

impl Tap {
    pub async fn start(world: &World) -> Result<Self> {
        let mut config: Value =
            serde_saphyr::from_str(&std::fs::read_to_string(world.plane().kubeconfig())?)?;
        let cluster = &mut config["clusters"][0]["cluster"];
        let authority = base64::prelude::BASE64_STANDARD
            .decode(cluster["certificate-authority-data"].as_str().unwrap())?;
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([reqwest::Certificate::from_pem(&authority)?])
            .build()?;
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        cluster["server"] = format!("http://{}", listener.local_addr()?).into();
        let kubeconfig = world.fleet.dir().join(world.unique("tap"));
        std::fs::write(&kubeconfig, config.to_string())?;

        let shared = Arc::new(Shared {
            upstream: world.plane().server().to_owned(),
            http,
            seen: Mutex::default(),
            rules: Mutex::default(),
            watches: Mutex::default(),
        });
        let router = axum::Router::new()
            .fallback(relay)
            .with_state(shared.clone());
        let server =
            AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, router).into_future()));
        Ok(Self {
            kubeconfig,
            shared,
            _server: server,
        })
    }

    /// Applies a fault to each request whose text holds all the needles.
    pub fn trap(&self, fault: Fault, needles: &[&str]) -> Trap {
        self.add_rule(fault, needles, false)
    }

    /// Like `trap`, for the first such request alone.
    pub fn trap_once(&self, fault: Fault, needles: &[&str]) -> Trap {
        self.add_rule(fault, needles, true)
    }

    fn add_rule(&self, fault: Fault, needles: &[&str], is_once: bool) -> Trap {
        let (sprung, released) = (CancellationToken::new(), CancellationToken::new());
        let needles = needles.iter().map(|needle| (*needle).to_owned()).collect();
        self.shared.rules.lock().unwrap().push(Rule {
            needles,
            fault,
            is_once,
            sprung: sprung.clone(),
            released: released.clone(),
        });
        Trap {
            sprung,
            _release: released.drop_guard(),
        }
    }

    /// Waits for an open watch whose request holds all the needles, and lets the mishap befall each such.
    pub async fn befall(&self, mishap: Mishap, needles: &[&str]) -> Result<()> {
        wait::until("a watch to be open", || async {
            let mut watches = self.shared.watches.lock().unwrap();
            let meant =
                watches.extract_if(.., |(text, _)| needles.iter().all(|it| text.contains(it)));
            let hit = meant
                .filter_map(|(_, watch)| watch.send(mishap).ok())
                .count();
            Ok((hit > 0).then_some(()))
        })
        .await
    }

    /// The requests since the last call.
    pub fn take_seen(&self) -> Vec<Seen> {
        std::mem::take(&mut self.shared.seen.lock().unwrap())
    }

    /// Those requests since the last call that could have stored something.
    pub fn take_writes(&self) -> Vec<String> {
        let texts = self.take_seen().into_iter().map(|seen| seen.text);
        texts.filter(|text| may_store(text)).collect()
    }
}

fn may_store(request: &str) -> bool {
    !request.starts_with("GET ")
        && !request.contains("reviews ")
        && !request.contains("dryRun=All")
        && !request.contains(r#""dryRun":["All"]"#)
}

async fn relay(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    let Ok(body) = to_bytes(body, usize::MAX).await else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    let text = format!(
        "{} {} {}",
        head.method,
        head.uri,
        String::from_utf8_lossy(&body)
    );
    let applies = |rule: &&Rule| {
        let is_over = rule.released.is_cancelled() || (rule.is_once && rule.sprung.is_cancelled());
        let is_spared = matches!(rule.fault, Fault::HoldStored) && !may_store(&text);
        !is_over && !is_spared && rule.needles.iter().all(|needle| text.contains(needle))
    };
    let rule = shared.rules.lock().unwrap().iter().find(applies).cloned();
    shared.seen.lock().unwrap().push(Seen {
        text: text.clone(),
        headers: head.headers.clone(),
    });
    let hold = async |rule: &Rule| {
        rule.sprung.cancel();
        rule.released.cancelled().await;
    };
    match &rule {
        Some(
            rule @ Rule {
                fault: Fault::HoldRequest,
                ..
            },
        ) => hold(rule).await,
        Some(Rule {
            fault: Fault::Status(code),
            sprung,
            ..
        }) => {
            sprung.cancel();
            let status = json!({"kind": "Status", "code": code, "message": "injected fault"});
            return (StatusCode::from_u16(*code).unwrap(), axum::Json(status)).into_response();
        }
        Some(Rule {
            fault: Fault::Busy(code, seconds),
            sprung,
            ..
        }) => {
            sprung.cancel();
            return (
                StatusCode::from_u16(*code).unwrap(),
                [("retry-after", seconds.to_string())],
                "busy",
            )
                .into_response();
        }
        Some(Rule {
            fault: Fault::Answer(code, body),
            sprung,
            ..
        }) => {
            sprung.cancel();
            return (StatusCode::from_u16(*code).unwrap(), *body).into_response();
        }
        _ => {}
    }
    head.headers.remove("host");
    let upstream = shared
        .http
        .request(head.method, format!("{}{}", shared.upstream, head.uri))
        .headers(head.headers);
    let Ok(answer) = upstream.body(body).send().await else {
        return StatusCode::BAD_GATEWAY.into_response();
    };
    if let Some(
        rule @ Rule {
            fault: Fault::HoldAnswer | Fault::HoldStored,
            ..
        },
    ) = &rule
    {
        hold(rule).await;
    }
    if let Some(Rule {
        fault: Fault::Omit(part),
        ..
    }) = &rule
    {
        return (
            answer.status(),
            answer.text().await.unwrap_or_default().replace(part, ""),
        )
            .into_response();
    }
    let (status, headers) = (answer.status(), answer.headers().clone());
    let body = answer.bytes_stream().map_err(io::Error::other).boxed();
    if !text.contains("watch=true") {
        return (status, headers, Body::from_stream(body)).into_response();
    }
    let (sender, mishap) = oneshot::channel();
    shared.watches.lock().unwrap().push((text, sender));
    (
        status,
        headers,
        Body::from_stream(until_mishap(body, mishap)),
    )
        .into_response()
}

type Chunks = BoxStream<'static, io::Result<Bytes>>;

fn until_mishap(body: Chunks, mishap: oneshot::Receiver<Mishap>) -> Chunks {
    const GONE: &str = "{\"type\":\"ERROR\",\"object\":{\"kind\":\"Status\",\"code\":410,\"reason\":\"Expired\",\"message\":\"too old resource version\"}}\n";
    let mishap = mishap.shared();
    let aftermath = {
        let mishap = mishap.clone();
        stream::once(async move {
            match mishap.now_or_never() {
                Some(Ok(Mishap::Silence)) => stream::pending().boxed(),
                Some(Ok(Mishap::Cut)) => {
                    stream::iter([Err(io::ErrorKind::ConnectionReset.into())]).boxed()
                }
                Some(Ok(Mishap::Gone)) => stream::iter([Ok(GONE.into())]).boxed(),
                _ => stream::empty().boxed(),
            }
        })
    };
    body.take_until(mishap).chain(aftermath.flatten()).boxed()
}
