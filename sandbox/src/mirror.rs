//! A watch-fed copy of every object of one kind.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Result, bail};
use futures::TryStreamExt;
use http::Method;
use serde_json::Value;
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, Lines},
    sync::watch,
};
use tokio_util::{io::StreamReader, task::AbortOnDropHandle};

use crate::{Cluster, cluster::accepted, object::Object};

const RELIST_PAUSE: Duration = Duration::from_secs(1);

/// Signalled whenever a mirror changes.
pub(crate) type Changes = watch::Sender<()>;

type ByName = BTreeMap<(String, String), Arc<Value>>;

pub(crate) struct Mirror {
    objects: Arc<Mutex<ByName>>,
    _feed: AbortOnDropHandle<()>,
}

struct Feed {
    cluster: Cluster,
    api_version: String,
    kind: String,
    labels: String,
    objects: Arc<Mutex<ByName>>,
    changes: Changes,
}

impl Mirror {
    /// Starts empty, and keeps trying while the server or the kind is missing.
    pub fn start(cluster: &Cluster, api_version: &str, kind: &str, changes: &Changes) -> Self {
        Self::of_some(cluster, api_version, kind, "", changes)
    }

    /// The same, for the objects that a label selector picks.
    pub fn of_some(
        cluster: &Cluster,
        api_version: &str,
        kind: &str,
        labels: &str,
        changes: &Changes,
    ) -> Self {
        let objects = Arc::<Mutex<ByName>>::default();
        let feed = Feed {
            cluster: cluster.clone(),
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            labels: labels.to_owned(),
            objects: objects.clone(),
            changes: changes.clone(),
        };
        let task = tokio::spawn(async move {
            loop {
                let _ = feed.list_and_watch().await;
                tokio::time::sleep(RELIST_PAUSE).await;
            }
        });
        Self {
            objects,
            _feed: AbortOnDropHandle::new(task),
        }
    }

    /// In order of namespace and name.
    pub fn all(&self) -> Vec<Arc<Value>> {
        self.objects.lock().unwrap().values().cloned().collect()
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<Value>> {
        self.objects
            .lock()
            .unwrap()
            .get(&(namespace.to_owned(), name.to_owned()))
            .cloned()
    }
}

impl Feed {
    async fn list_and_watch(&self) -> Result<()> {
        let path = self
            .cluster
            .collection(&self.api_version, &self.kind, "")
            .await?;
        let path = format!("{path}?labelSelector={}", self.labels);
        let list = self.cluster.get(&path).await?;
        let listed = list["items"]
            .items()
            .iter()
            .map(|item| self.entry(item.clone()))
            .collect();
        *self.objects.lock().unwrap() = listed;
        self.changes.send_replace(());

        let path = format!("{path}&watch=true&resourceVersion={}", list.version());
        let response = accepted(self.cluster.request(Method::GET, &path).send().await?).await?;
        let mut events = lines(response);
        while let Some(line) = events.next_line().await? {
            self.record(serde_json::from_str(&line)?)?;
        }
        Ok(())
    }

    fn record(&self, mut event: Value) -> Result<()> {
        let (key, object) = self.entry(event["object"].take());
        match event["type"].text() {
            "ADDED" | "MODIFIED" => self.objects.lock().unwrap().insert(key, object),
            "DELETED" => self.objects.lock().unwrap().remove(&key),
            _ => bail!("the watch broke: {object}"),
        };
        self.changes.send_replace(());
        Ok(())
    }

    fn entry(&self, mut object: Value) -> ((String, String), Arc<Value>) {
        // The items of a built-in list do not say what they are.
        object["apiVersion"] = self.api_version.as_str().into();
        object["kind"] = self.kind.as_str().into();
        (
            (object.namespace().to_owned(), object.name().to_owned()),
            Arc::new(object),
        )
    }
}

/// A response's body, line by line as it arrives.
pub(crate) fn lines(response: reqwest::Response) -> Lines<impl AsyncBufRead + Send + Unpin> {
    StreamReader::new(Box::pin(response.bytes_stream().map_err(io::Error::other))).lines()
}
