//! Records every version of the apps' objects, from the members' own API servers.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, bail};
use http::Method;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::history::{Part, Revision, Sighting};
use crate::cluster::accepted;
use crate::controller::Task;
use crate::mirror::lines;
use crate::object::Object;
use crate::{Cluster, wait};

/// On every object of an app.
pub const LABEL: &str = "fault-run";
const COLLECTIONS: [(Part, &str); 3] = [
    (Part::Deployment, "/apis/apps/v1/deployments"),
    (Part::ConfigMap, "/api/v1/configmaps"),
    (Part::Pod, "/api/v1/pods"),
];
const RECONNECT_PAUSE: Duration = Duration::from_millis(200);

/// Each object's namespace and its latest version, by UID.
type Objects = BTreeMap<String, (String, Sighting)>;

pub struct Witness {
    feeds: Vec<Arc<Feed>>,
    _tasks: Vec<Task>,
}

/// One type in one member.
struct Feed {
    member: Cluster,
    part: Part,
    path: String,
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    /// Nothing up to this revision is missing.
    revision: Revision,
    objects: Objects,
    by_namespace: BTreeMap<String, Vec<Sighting>>,
}

impl Witness {
    pub async fn start(members: &[Cluster]) -> Result<Self> {
        let mut feeds = Vec::new();
        for member in members {
            for (part, collection) in COLLECTIONS {
                let feed = Feed {
                    member: member.clone(),
                    part,
                    path: format!("{collection}?labelSelector={LABEL}"),
                    record: Mutex::default(),
                };
                let (revision, objects) = feed.list("").await?;
                feed.record.lock().unwrap().advance(revision, objects);
                feeds.push(Arc::new(feed));
            }
        }
        let follow = |feed: &Arc<Feed>| AbortOnDropHandle::new(tokio::spawn(feed.clone().follow()));
        Ok(Self {
            _tasks: feeds.iter().map(follow).collect(),
            feeds,
        })
    }

    /// What has been seen so far, in order.
    pub fn sightings(&self, namespace: &str) -> Vec<Sighting> {
        let mut all = Vec::new();
        for feed in &self.feeds {
            let record = feed.record.lock().unwrap();
            all.extend(
                record
                    .by_namespace
                    .get(namespace)
                    .into_iter()
                    .flatten()
                    .cloned(),
            );
        }
        all.sort_by_key(|seen| seen.revision);
        all
    }

    /// Returns once all that has happened before the call is recorded.
    pub async fn catch_up(&self) -> Result<()> {
        for feed in &self.feeds {
            let what = format!("the watch of {} in {}", feed.path, feed.member.name());
            let list = || async { feed.list("").await.map(Some) };
            let (revision, listed) = wait::until(&what, list).await?;
            let has_all = || async {
                let record = feed.record.lock().unwrap();
                let has_writes = listed
                    .values()
                    .all(|(_, it)| it.revision <= record.revision);
                let has_deletions = (record.objects.iter())
                    .all(|(uid, (_, it))| listed.contains_key(uid) || it.revision > revision);
                Ok((has_writes && has_deletions).then_some(()))
            };
            wait::until(&what, has_all).await?;
        }
        Ok(())
    }
}

impl Feed {
    async fn follow(self: Arc<Self>) {
        loop {
            // A feed that cannot recover fails `catch_up`, and with it the run.
            _ = self.watch().await;
            tokio::time::sleep(RECONNECT_PAUSE).await;
            if let Ok(present) = self.list("").await {
                let list_at = |revision| {
                    let exact = format!("&resourceVersionMatch=Exact&resourceVersion={revision}");
                    let feed = &self;
                    async move { Ok(feed.list(&exact).await?.1) }
                };
                _ = replay(&self.record, present, list_at).await;
            }
        }
    }

    async fn watch(&self) -> Result<()> {
        let revision = self.record.lock().unwrap().revision;
        let path = format!(
            "{}&watch=true&allowWatchBookmarks=true&resourceVersion={revision}",
            self.path
        );
        let response = self.member.request(Method::GET, &path).send().await?;
        let mut events = lines(accepted(response).await?);
        while let Some(line) = events.next_line().await? {
            let event: Value = serde_json::from_str(&line)?;
            let (namespace, seen) = self.entry(&event["object"]);
            let mut record = self.record.lock().unwrap();
            let revision = seen.revision;
            match event["type"].text() {
                "ADDED" | "MODIFIED" => record.put(namespace, seen),
                "DELETED" => record.remove(&seen.uid, revision),
                "BOOKMARK" => {}
                _ => bail!("the watch broke: {event}"),
            }
            record.revision = record.revision.max(revision);
        }
        Ok(())
    }

    async fn list(&self, query: &str) -> Result<(Revision, Objects)> {
        let list = self.member.get(&format!("{}{query}", self.path)).await?;
        let objects = list["items"].items().iter();
        let objects = objects.map(|object| (object.uid().to_owned(), self.entry(object)));
        Ok((list.version().parse()?, objects.collect()))
    }

    fn entry(&self, object: &Value) -> (String, Sighting) {
        let seen = Sighting::of(self.member.name(), self.part, object);
        (object.namespace().to_owned(), seen)
    }
}

impl Record {
    fn put(&mut self, namespace: String, seen: Sighting) {
        let sightings = self.by_namespace.entry(namespace.clone()).or_default();
        sightings.push(seen.clone());
        self.objects.insert(seen.uid.clone(), (namespace, seen));
    }

    fn remove(&mut self, uid: &str, revision: Revision) {
        if let Some((namespace, last)) = self.objects.remove(uid) {
            let sightings = self.by_namespace.entry(namespace).or_default();
            sightings.push(Sighting {
                revision,
                exists: false,
                ..last
            });
        }
    }

    fn has(&self, seen: &Sighting) -> bool {
        let known = self.objects.get(&seen.uid);
        known.is_some_and(|(_, known)| known.revision == seen.revision)
    }

    fn advance(&mut self, revision: Revision, objects: Objects) {
        let known: Vec<_> = self.objects.keys().cloned().collect();
        for uid in known.iter().filter(|uid| !objects.contains_key(*uid)) {
            self.remove(uid, revision);
        }
        for (namespace, seen) in objects.into_values() {
            if !self.has(&seen) {
                self.put(namespace, seen);
            }
        }
        self.revision = revision;
    }
}

/// Brings a record up to the `present`. A restarted API server cannot resume a watch, but it can list the past, so
/// each change in between is found by bisection.
async fn replay<F: Future<Output = Result<Objects>>>(
    record: &Mutex<Record>,
    present: (Revision, Objects),
    list_at: impl Fn(Revision) -> F,
) -> Result<()> {
    let mut ahead = vec![present];
    while let Some((revision, objects)) = ahead.pop() {
        let middle = {
            let mut record = record.lock().unwrap();
            let is_same = objects.len() == record.objects.len()
                && objects.values().all(|(_, seen)| record.has(seen));
            if is_same || revision <= record.revision + 1 {
                record.advance(revision, objects);
                continue;
            }
            record.revision.midpoint(revision)
        };
        ahead.push((revision, objects));
        ahead.push((middle, list_at(middle).await?));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn a_gap_in_a_watch_hides_no_version() {
        // An object that is made at 3, edited at 40 and 41, and deleted at 77.
        let list_at = |revision: Revision| -> Objects {
            let version = [41, 40, 3]
                .into_iter()
                .find(|it| *it <= revision && revision < 77);
            let entry = |version: Revision| {
                let metadata = json!({"uid": "u", "resourceVersion": version.to_string()});
                let seen = Sighting::of("a", Part::ConfigMap, &json!({"metadata": metadata}));
                ("u".to_owned(), ("app".to_owned(), seen))
            };
            version.map(entry).into_iter().collect()
        };
        let record = Mutex::<Record>::default();
        record.lock().unwrap().advance(5, list_at(5));
        let list = |revision| std::future::ready(Ok(list_at(revision)));
        replay(&record, (100, list_at(100)), list).await.unwrap();

        let record = record.into_inner().unwrap();
        let seen: Vec<_> = (record.by_namespace["app"].iter())
            .map(|seen| (seen.revision, seen.exists))
            .collect();
        assert_eq!(seen, [(3, true), (40, true), (41, true), (77, false)]);
        assert_eq!(record.revision, 100);
    }
}
