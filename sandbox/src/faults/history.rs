//! What became of one app: what its members showed, and what the gateway said meanwhile.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use crate::controller::digest;
use crate::object::Object;

/// The fleet's API servers share one etcd, so its revision orders the changes in all of them.
pub type Revision = u64;

pub const NEVER: Revision = Revision::MAX;
/// The pod template's annotation behind [`Field::Hotfix`].
pub const HOTFIX: &str = "hotfix";
/// The ConfigMap's key behind [`Field::Setting`].
pub const SETTING: &str = "setting";

/// What an operator asks for. A release and a rollout's undo are apart here, whatever the gateway calls them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Kind {
    Migration,
    Handover,
    Rollback,
    Release,
    Pause,
    Resume,
    Rollout,
    Undo,
    Move,
    Drain,
    Failback,
    Deletion,
    Unjoin,
}

impl Kind {
    pub const ALL: [Self; 13] = [
        Self::Migration,
        Self::Handover,
        Self::Rollback,
        Self::Release,
        Self::Pause,
        Self::Resume,
        Self::Rollout,
        Self::Undo,
        Self::Move,
        Self::Drain,
        Self::Failback,
        Self::Deletion,
        Self::Unjoin,
    ];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn relocates(self) -> bool {
        matches!(self, Self::Move | Self::Drain | Self::Failback)
    }

    pub fn adopts(self) -> bool {
        matches!(self, Self::Migration | Self::Handover)
    }

    pub fn releases(self) -> bool {
        matches!(self, Self::Rollback | Self::Release)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Part {
    Deployment,
    ConfigMap,
    Pod,
}

/// What is edited in members. Each edit sets a higher number than any before, so a lower one is a revert.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Field {
    /// In the ConfigMap.
    Setting,
    /// In the Deployment, outside its pod template.
    HistoryLimit,
    /// In the pod template, so the pods roll.
    Hotfix,
}

/// What jobs change about an object that exists.
#[derive(Clone, Debug, PartialEq)]
pub struct Standing {
    pub is_managed: bool,
    pub image: String,
}

/// One version of one object in a member.
#[derive(Clone, Debug, Serialize)]
pub struct Sighting {
    pub revision: Revision,
    pub member: String,
    pub part: Part,
    pub uid: String,
    /// False once its deletion has begun.
    pub exists: bool,
    pub is_managed: bool,
    pub image: String,
    /// A pod is ready, or a Deployment has finished rolling out.
    pub is_ready: bool,
    pub values: BTreeMap<Field, u64>,
    /// A digest of the content that neither edits nor jobs should change.
    pub rest: u64,
}

impl Sighting {
    pub fn of(member: &str, part: Part, object: &Value) -> Self {
        let mut content = match part {
            Part::ConfigMap => object["data"].clone(),
            Part::Deployment => object["spec"].clone(),
            Part::Pod => serde_json::json!({"template": object}),
        };
        let mut take = |pointer: &str| content.pointer_mut(pointer).map(Value::take);
        let image = take("/template/spec/containers/0/image").unwrap_or_default();
        let pointers = [
            (Field::Setting, format!("/{SETTING}")),
            (Field::HistoryLimit, "/revisionHistoryLimit".to_owned()),
            (
                Field::Hotfix,
                format!("/template/metadata/annotations/{HOTFIX}"),
            ),
        ];
        let values = pointers
            .into_iter()
            .filter_map(|(field, pointer)| {
                let value = take(&pointer)?;
                Some((field, value.as_u64().or(value.text().parse().ok())?))
            })
            .collect();
        let status = &object["status"];
        let is_ready = match part {
            Part::ConfigMap => true,
            Part::Pod => object.condition("Ready")["status"] == "True",
            Part::Deployment => {
                status["observedGeneration"] == object.generation()
                    && ["replicas", "updatedReplicas", "availableReplicas"]
                        .iter()
                        .all(|count| status[count] == object["spec"]["replicas"])
            }
        };
        Self {
            revision: object.version().parse().unwrap_or_default(),
            member: member.to_owned(),
            part,
            uid: object.uid().to_owned(),
            exists: !object.is_deleting(),
            is_managed: object.label("karmada.io/managed") == "true",
            image: image.text().to_owned(),
            is_ready,
            values,
            rest: digest(content.to_string()),
        }
    }

    pub fn standing(&self) -> Option<Standing> {
        self.exists.then(|| Standing {
            is_managed: self.is_managed,
            image: self.image.clone(),
        })
    }
}

/// What the members must show once a job has succeeded.
#[derive(Clone, Debug, Serialize)]
pub struct Goal {
    /// The members that have the app, in the order of a rollout's waves. No other has it.
    pub homes: Vec<String>,
    pub parts: Vec<Part>,
    pub is_managed: bool,
    pub image: String,
}

impl Goal {
    pub fn standing(&self, member: &str, part: Part) -> Option<Standing> {
        let is_there = self.homes.iter().any(|home| home == member) && self.parts.contains(&part);
        is_there.then(|| Standing {
            is_managed: self.is_managed,
            image: match part {
                Part::ConfigMap => String::new(),
                _ => self.image.clone(),
            },
        })
    }
}

/// A job from its start, or from a retry, to its end.
#[derive(Clone, Debug, Serialize)]
pub struct Attempt {
    pub kind: Kind,
    pub goal: Goal,
    pub started: Revision,
    pub ended: Revision,
    /// Its end, or if it said that something was left armed, when it took that back.
    pub disarmed: Revision,
    /// Whether the gateway has answered that it put this attempt's lost edits back.
    pub was_restored: bool,
    /// The job's record at the end.
    pub job: Value,
    pub events: Vec<Value>,
}

impl Attempt {
    /// A rollout's word counts for nothing here, since the judge knows which waves it has released.
    pub fn is_armed(&self) -> bool {
        self.kind != Kind::Rollout && self.findings("STILL_ARMED").next().is_some()
    }

    pub fn id(&self) -> &str {
        self.job["id"].text()
    }

    /// A pause or a resume stands even where it is unconfirmed, and claims nothing of those members.
    pub fn claims_success(&self) -> bool {
        let is_unconfirmed = |object: &Value| object["state"] == "unconfirmed";
        let is_partial = matches!(self.kind, Kind::Pause | Kind::Resume)
            && self.job["objects"].items().iter().any(is_unconfirmed);
        self.job["state"] == "succeeded" && !is_partial
    }

    pub fn findings(&self, code: &str) -> impl Iterator<Item = &Value> {
        let all = self.job["error"]["findings"].items().iter();
        all.filter(move |finding| finding["code"] == code)
    }

    pub fn describe(&self) -> String {
        format!(
            "the {} {} ({})",
            self.kind.name(),
            self.id(),
            self.job["state"].text()
        )
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct History {
    /// Its namespace.
    pub app: String,
    /// The pods in each of its homes.
    pub replicas: usize,
    /// The pods that must be ready in all.
    pub capacity: usize,
    /// When it first ran in full, and when the run stopped caring for it.
    pub born: Revision,
    pub retired: Revision,
    pub attempts: Vec<Attempt>,
    /// In the order of their revisions.
    pub sightings: Vec<Sighting>,
}

/// The objects that exist at a revision.
pub fn present_at(sightings: &[Sighting], revision: Revision) -> Vec<&Sighting> {
    let so_far = sightings
        .iter()
        .take_while(|seen| seen.revision <= revision);
    let latest: BTreeMap<_, _> = so_far.map(|seen| (&seen.uid, seen)).collect();
    latest.into_values().filter(|seen| seen.exists).collect()
}
