//! Lists a collection, and then follows its changes.
//!
//! A quiet watch and one whose packets are being dropped look the same. So each watch asks the
//! server to end it well within the allowed silence, and is then opened again where it left off.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures::StreamExt;
use futures::stream::BoxStream;
use http::StatusCode;
use karmada_gateway_proto::v1::{Column, View};
use model::resource_type::ResourceType;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{Api, ApiPath, Chunk, Form, Reply, Row};
use crate::base::error::{Error, Reason, Result};
use crate::base::wait::jittered;

/// Small, so that a cluster shows at little cost whether it answers at all.
const FIRST_PAGE: usize = 20;
const PAGE: usize = 500;
/// A watch that ends sooner than this has been cut, and shows nothing of the cluster if it was empty.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);

pub struct Follower {
    api: Api,
    kind: ResourceType,
    collection: ApiPath,
    form: Form,
    silence: Duration,
    columns: Vec<Column>,
    version: String,
    began: Instant,
    /// Where the list goes on; `None` once it is whole.
    continuation: Option<String>,
    watch: Option<Watch>,
}

pub enum Step {
    /// It is new, or newly selected.
    Add(Row),
    Put(Row),
    Delete(Row),
    /// Nothing has changed, and the cluster is still there.
    Heard,
}

struct Watch {
    body: BoxStream<'static, Result<Bytes>>,
    unread: BytesMut,
    /// How much of `unread` is known to hold no line end.
    searched: usize,
    opened: Instant,
    is_empty: bool,
}

#[derive(Deserialize)]
struct Event<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Follower {
    /// `silence` is how long the cluster may go unheard.
    pub fn new(
        api: Api,
        kind: ResourceType,
        collection: ApiPath,
        form: Form,
        silence: Duration,
    ) -> Self {
        Self {
            api,
            kind,
            collection,
            form,
            silence,
            columns: Vec::new(),
            version: String::new(),
            began: Instant::now(),
            continuation: Some(String::new()),
            watch: None,
        }
    }

    /// Leaves the list out, and follows the changes after this version.
    pub fn resume_at(&mut self, version: u64) {
        (self.version, self.continuation) = (version.to_string(), None);
    }

    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The next page of the list. `None` comes once the watch that follows the list is open.
    pub async fn next_page(&mut self) -> Result<Option<Chunk>> {
        let Some(continuation) = &self.continuation else {
            self.open().await?;
            return Ok(None);
        };
        let limit = if continuation.is_empty() {
            FIRST_PAGE
        } else {
            PAGE
        };
        let path = (self.collection.clone())
            .query("limit", &limit.to_string())
            .query("continue", continuation);
        let page = Chunk::fetch_list(&self.api, &self.kind, path, self.form).await?;
        self.columns.clone_from(&page.columns);
        self.version.clone_from(&page.version);
        self.continuation = Some(page.continuation.clone()).filter(|token| !token.is_empty());
        Ok(Some(page))
    }

    /// The resource version that it has come to; 0 if that is no number.
    pub fn version(&self) -> u64 {
        self.version.parse().unwrap_or_default()
    }

    /// After an error, start over with a new follower. `EXPIRED` is no fault of the cluster's.
    pub async fn next_step(&mut self) -> Result<Step> {
        let silence = self.silence;
        timeout(silence, self.hear()).await.unwrap_or_else(|_| {
            Err(Reason::TimedOut.because(format!("its watch has been silent for {silence:?}")))
        })
    }

    async fn hear(&mut self) -> Result<Step> {
        if let Some(watch) = &mut self.watch {
            match watch.next_line().await? {
                Some(line) => return self.read(line),
                None if watch.is_empty && watch.opened.elapsed() < SHORTEST_WATCH => {
                    return Err(Reason::Unreachable
                        .because("its watch was closed as soon as it had opened"));
                }
                None => sleep_until(watch.opened + SHORTEST_WATCH).await,
            }
        }
        self.open().await.map(|()| Step::Heard)
    }

    async fn open(&mut self) -> Result<()> {
        // The list's own time counts as silence, since it shows the state at its start.
        let spent = if self.watch.is_none() {
            self.began.elapsed()
        } else {
            Duration::ZERO
        };
        let seconds = (self.silence * 2 / 3)
            .saturating_sub(spent)
            .as_secs()
            .max(2);
        let path = watching(
            self.form.ask(self.collection.clone()),
            &self.version,
            seconds,
        );
        self.watch = Some(Watch {
            body: self.api.stream_as(&path, self.form.of_one()).await?,
            unread: BytesMut::new(),
            searched: 0,
            opened: Instant::now(),
            is_empty: true,
        });
        Ok(())
    }

    fn read(&mut self, line: Bytes) -> Result<Step> {
        let line = Reply::of(line);
        let Event { r#type, object } = line.parse()?;
        let object = Reply::of(line.body.slice_ref(object.get().as_bytes()));
        if r#type == "ERROR" {
            let code = object.parse::<Value>()?["code"].as_u64();
            let code = code.and_then(|code| StatusCode::from_u16(code.try_into().ok()?).ok());
            return Err(self
                .api
                .refusal(code.unwrap_or(StatusCode::BAD_GATEWAY), &object.body));
        }
        let mut chunk = Chunk::of_object(&self.api, &self.kind, self.form, &object)?;
        if self.columns.is_empty() {
            self.columns = std::mem::take(&mut chunk.columns);
        } else if !chunk.columns.is_empty() && chunk.columns != self.columns {
            return Err(Reason::Expired.because("the type's columns have changed"));
        }
        self.version = chunk.version;
        Ok(match (r#type, chunk.rows.pop()) {
            ("ADDED", Some(row)) => Step::Add(row),
            ("MODIFIED", Some(row)) => Step::Put(row),
            ("DELETED", Some(row)) => Step::Delete(row),
            _ => Step::Heard,
        })
    }
}

impl Watch {
    /// `None` when the server has ended the watch.
    async fn next_line(&mut self) -> Result<Option<Bytes>> {
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.unread[self.searched..]) {
                self.is_empty = false;
                let length = std::mem::take(&mut self.searched) + end + 1;
                return Ok(Some(self.unread.split_to(length).freeze()));
            }
            self.searched = self.unread.len();
            match self.body.next().await.transpose()? {
                Some(more) => self.unread.extend_from_slice(&more),
                None if self.unread.is_empty() => return Ok(None),
                None => return Err(Reason::Unreachable.because("its watch was cut short")),
            }
        }
    }
}

fn watching(collection: ApiPath, version: &str, seconds: u64) -> ApiPath {
    collection
        .switch("watch", true)
        .switch("allowWatchBookmarks", true)
        .query("resourceVersion", version)
        .query("timeoutSeconds", &seconds.to_string())
}

impl Api {
    /// Makes the smallest list of a collection, and then if asked opens a watch, to see that they succeed.
    ///
    /// An access review would not do. Through the cluster proxy it needs a right that reading does
    /// not, and it would miss whatever else stands between the caller and the member.
    pub async fn try_reading(
        &self,
        kind: &ResourceType,
        collection: ApiPath,
        watches: bool,
    ) -> Result<()> {
        let form = Form::of(View::Metadata);
        let one = collection.clone().query("limit", "1");
        let listed = Chunk::fetch_list(self, kind, one, form).await?;
        if watches {
            let path = watching(collection, &listed.version, 1);
            drop(self.stream_as(&path, form.of_one()).await?);
        }
        Ok(())
    }
}

/// The pause before following a collection again, which grows while the attempts stay short.
pub struct Backoff {
    pause: Duration,
    longest: Duration,
    began: Instant,
}

impl Backoff {
    const SHORTEST: Duration = Duration::from_millis(250);

    pub fn up_to(longest: Duration) -> Self {
        Self {
            pause: Self::SHORTEST,
            longest,
            began: Instant::now(),
        }
    }

    pub async fn after(&mut self, error: &Error) {
        if self.began.elapsed() > self.longest * 3 {
            self.pause = Self::SHORTEST;
        }
        let may_pass = error.reason.is_transient() || error.reason == Reason::Expired;
        let pause = if may_pass { self.pause } else { self.longest };
        sleep(jittered(pause.max(error.retry_after().unwrap_or_default()))).await;
        self.pause = (self.pause * 2).min(self.longest);
        self.began = Instant::now();
    }
}
