//! Counts ready pods across members from their own watches, with no help from the gateway.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};
use http::Method;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use crate::Cluster;
use crate::mirror::lines;
use crate::object::Object;

const LONGEST: Duration = Duration::from_secs(1800);

/// The pods of one namespace, by their label `app`.
pub struct Census {
    apps: Arc<Mutex<BTreeMap<String, Tally>>>,
    watches: Vec<AbortOnDropHandle<Result<()>>>,
}

#[derive(Default)]
struct Tally {
    /// The member and the UID of each ready pod.
    ready: BTreeSet<(String, String)>,
    lowest: usize,
    most_members: usize,
}

impl Tally {
    fn see(&mut self, member: &str, pod: &Value, exists: bool) {
        let is_ready = pod["status"]["conditions"]
            .items()
            .iter()
            .any(|it| it["type"] == "Ready" && it["status"] == "True");
        let entry = (member.to_owned(), pod.uid().to_owned());
        match exists && is_ready && !pod.is_deleting() {
            true => self.ready.insert(entry),
            false => self.ready.remove(&entry),
        };
        self.lowest = self.lowest.min(self.ready.len());
        self.most_members = self
            .most_members
            .max(BTreeSet::from_iter(self.ready.iter().map(|(member, _)| member)).len());
    }
}

impl Census {
    pub async fn start<'a>(
        members: impl IntoIterator<Item = &'a Cluster>,
        namespace: &str,
    ) -> Result<Self> {
        let path = format!("/api/v1/namespaces/{namespace}/pods");
        let (mut apps, mut answers) = (BTreeMap::<_, Tally>::new(), Vec::new());
        for member in members {
            let list = member.get(&path).await?;
            for pod in list["items"].items() {
                apps.entry(pod.label("app").to_owned())
                    .or_default()
                    .see(member.name(), pod, true);
            }
            let watch = format!(
                "{path}?watch=true&resourceVersion={}",
                list["metadata"]["resourceVersion"].text()
            );
            let request = member.request(Method::GET, &watch).timeout(LONGEST);
            answers.push((
                member.name().to_owned(),
                request.send().await?.error_for_status()?,
            ));
        }
        apps.values_mut()
            .for_each(|tally| tally.lowest = tally.ready.len());

        let apps = Arc::new(Mutex::new(apps));
        let follow = |(member, answer): (String, reqwest::Response)| {
            let apps = apps.clone();
            AbortOnDropHandle::new(tokio::spawn(async move {
                let mut events = lines(answer);
                while let Some(line) = events.next_line().await? {
                    let event: Value = serde_json::from_str(&line)?;
                    let (pod, mut apps) = (&event["object"], apps.lock().unwrap());
                    apps.entry(pod.label("app").to_owned()).or_default().see(
                        &member,
                        pod,
                        event["type"] != "DELETED",
                    );
                }
                Ok(())
            }))
        };
        let watches = answers.into_iter().map(follow).collect();
        Ok(Self { apps, watches })
    }

    /// The fewest pods that each app has had ready at one moment.
    pub fn lowest(&self) -> Result<BTreeMap<String, usize>> {
        self.each(|tally| tally.lowest)
    }

    /// The most members in which each app has had ready pods at one moment.
    pub fn most_members(&self) -> Result<BTreeMap<String, usize>> {
        self.each(|tally| tally.most_members)
    }

    fn each(&self, figure: fn(&Tally) -> usize) -> Result<BTreeMap<String, usize>> {
        ensure!(
            self.watches.iter().all(|watch| !watch.is_finished()),
            "a watch has ended, so pods may have gone unseen"
        );
        Ok(self
            .apps
            .lock()
            .unwrap()
            .iter()
            .map(|(app, tally)| (app.clone(), figure(tally)))
            .collect())
    }
}
