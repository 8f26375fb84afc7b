//! A client of the watch that keeps a copy as the manual says to, and fails on an event that makes no sense.

use std::collections::BTreeMap;

use anyhow::{Context, anyhow};
use futures::StreamExt;

use super::{Client, Messages, Result, Value, wait};

pub struct Watcher {
    events: Messages,
    /// By `cluster/name`.
    pub items: BTreeMap<String, Value>,
    /// The type of each cluster's last event, and its status in that.
    pub clusters: BTreeMap<String, (String, Value)>,
    pub columns: Value,
    /// Each event as its type, and the cluster or the object that it is about.
    pub log: Vec<String>,
}

impl Watcher {
    /// Returns once the first snapshot is over.
    pub async fn start(client: &Client, request: &Value) -> Result<Self> {
        let events = client.stream("WatchResources", request.clone()).await;
        let mut watcher = Self {
            events: events.map_err(|problem| anyhow!("the watch did not start: {problem}"))?,
            items: BTreeMap::new(),
            clusters: BTreeMap::new(),
            columns: Value::Null,
            log: Vec::new(),
        };
        watcher.until_event("ready").await?;
        Ok(watcher)
    }

    pub fn names(&self) -> Vec<&str> {
        self.items.keys().map(String::as_str).collect()
    }

    pub fn status(&self, cluster: &str) -> &Value {
        &self.clusters[cluster].1
    }

    pub fn has_logged(&self, start: &str) -> bool {
        self.log.iter().any(|line| line.starts_with(start))
    }

    /// Reads on to the next event that is logged like this.
    pub async fn until_event(&mut self, line: &str) -> Result<()> {
        let read = self.log.len();
        self.until(line, |it| {
            it.log[read..].last().is_some_and(|last| last == line)
        })
        .await
    }

    /// Reads on until the copy has just these objects, and every cluster is synced.
    pub async fn until_it_has(&mut self, names: &[&str]) -> Result<()> {
        let has_them = |it: &Self| {
            it.names() == names && it.clusters.values().all(|(state, _)| state == "synced")
        };
        self.until(&format!("{names:?}"), has_them).await
    }

    pub async fn until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) -> Result<()> {
        let outcome = self
            .read_until(holds)
            .await
            .with_context(|| format!("waiting for {what} after {:?}", self.log))?;
        outcome.map_or(Ok(()), |problem| {
            Err(anyhow!("the watch ended before {what}: {problem}"))
        })
    }

    /// The problem that ends the stream.
    pub async fn end(&mut self) -> Result<Value> {
        self.read_until(|_| false).await?.context("no problem")
    }

    async fn read_until(&mut self, holds: impl Fn(&Self) -> bool) -> Result<Option<Value>> {
        let reading = async {
            while !holds(self) {
                match self
                    .events
                    .next()
                    .await
                    .context("the stream ended with no error")?
                {
                    Ok(event) => self.apply(event),
                    Err(problem) => return Ok(Some(problem)),
                }
            }
            Ok(None)
        };
        tokio::time::timeout(wait::PATIENCE, reading).await?
    }

    fn apply(&mut self, mut event: Value) {
        let text = |pointer| {
            event
                .pointer(pointer)
                .and_then(Value::as_str)
                .unwrap_or_default()
                .to_owned()
        };
        let (kind, cluster) = (text("/type"), text("/cluster/name"));
        let name = format!("{}/{}", text("/item/cluster"), text("/item/name"));
        let subject = if event["item"].is_object() {
            &name
        } else {
            &cluster
        };
        self.log.push(format!("{kind} {subject}").trim().to_owned());
        let makes_sense = match kind.as_str() {
            "added" | "modified" => {
                let cells = event["item"]["cells"].as_array().map_or(0, Vec::len);
                assert_eq!(cells, self.columns.as_array().map_or(0, Vec::len));
                assert!(
                    event["createdAt"].is_string()
                        && self.clusters.contains_key(&text("/item/cluster"))
                );
                self.items.insert(name, event["item"].take()).is_some() == (kind == "modified")
            }
            "deleted" => self.items.remove(&name).is_some(),
            "columns" => {
                self.columns = event["columns"].take();
                true
            }
            "ready" => self.clusters.values().all(|(state, _)| state != "joined"),
            _ => {
                if kind == "left" || kind == "resync" {
                    self.items.retain(|_, item| item["cluster"] != cluster);
                }
                let known = match kind.as_str() {
                    "left" => self.clusters.remove(&cluster),
                    _ => self
                        .clusters
                        .insert(cluster, (kind.clone(), event["cluster"].take())),
                };
                known.is_some() == (kind != "joined")
            }
        };
        assert!(makes_sense, "the last of {:?}", self.log);
    }
}
