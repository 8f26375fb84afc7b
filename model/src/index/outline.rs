//! What the index keeps of one object.

use serde_json::{Value, json};

use super::fields::{WorkMetadata, WorkSpec, kept};
use crate::binding::Binding;
use crate::cluster_set::ClusterSet;
use crate::error::{Error, Result};
use crate::key::Key;
use crate::kinds::WORKS;
use crate::managed_fields;
use crate::markers::claimant;
use crate::object::{LAST_APPLIED, Object};
use crate::pause::ledger::LEDGER;
use crate::policy::Policy;
use crate::work::Work;

/// For the trees' nodes and the allocator's rounding.
const OVERHEAD_BYTES: usize = 256;

/// Something that queries look objects up by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    /// Every binding has it.
    Bound,
    /// A binding with a copy in this member.
    PlacedIn(String),
    /// A binding that is being evicted from some member.
    Evicting,
    EvictedFrom(String),
    ClaimedBy(Box<Key>),
    /// A binding that has a placement, and no policy's claim.
    Unclaimed,
    SuspendedPolicy,
    SuspendedBinding,
    SuspendedWork,
    /// A Work for this member that is being deleted.
    Leaving(String),
}

#[derive(Debug, PartialEq)]
pub struct Outline {
    /// As text, JSON takes a tenth of the memory that its tree would.
    json: Box<str>,
    pub marks: Box<[Mark]>,
}

impl Outline {
    pub fn of(key: &Key, json: &str) -> Result<Self> {
        let (json, marks) = if key.kind == WORKS {
            of_work(kept::<WorkMetadata, WorkSpec>(key, json)?)?
        } else if super::BINDINGS.contains(&&key.kind) {
            of_binding(&Binding::parse(kept::<Value, Value>(key, json)?)?)
        } else {
            of_policy(&Policy::parse(kept::<Value, Value>(key, json)?)?)
        };
        Ok(Self {
            json: json.to_string().into(),
            marks: marks.into(),
        })
    }

    pub fn parse<T: TryFrom<Value, Error = Error>>(&self) -> Result<T> {
        let json: Value = serde_json::from_str(&self.json)
            .map_err(|_| Error::invalid("an object in the index is nested too deeply"))?;
        json.try_into()
    }

    pub fn weight(&self, key: &Key) -> usize {
        let of_key = |key: &Key| size_of::<Key>() + key.namespace.len() + key.name.len();
        let of_mark = |mark: &Mark| {
            2 * size_of::<Mark>()
                + match mark {
                    Mark::PlacedIn(name) | Mark::EvictedFrom(name) | Mark::Leaving(name) => {
                        name.len()
                    }
                    Mark::ClaimedBy(policy) => of_key(policy),
                    _ => 0,
                }
        };
        let of_marks: usize = self.marks.iter().map(of_mark).sum();
        OVERHEAD_BYTES + self.json.len() + of_key(key) + of_marks
    }
}

fn of_policy(policy: &Policy) -> (Value, Vec<Mark>) {
    let marks = suspends(policy).then_some(Mark::SuspendedPolicy);
    (trimmed(policy), Vec::from_iter(marks))
}

fn of_binding(binding: &Binding) -> (Value, Vec<Mark>) {
    let placed = binding.clusters().into_iter();
    let mut marks = Vec::from_iter(placed.map(|name| Mark::PlacedIn(name.to_owned())));
    marks.push(Mark::Bound);
    let tasks = &binding.spec.graceful_eviction_tasks;
    marks.extend((!tasks.is_empty()).then_some(Mark::Evicting));
    marks.extend(
        tasks
            .iter()
            .map(|task| Mark::EvictedFrom(task.from_cluster.clone())),
    );
    marks.extend(suspends(binding).then_some(Mark::SuspendedBinding));
    marks.extend(match claimant(binding) {
        Some(policy) => Some(Mark::ClaimedBy(policy.into())),
        None => binding.spec.placement.as_ref().map(|_| Mark::Unclaimed),
    });
    (trimmed(binding), marks)
}

fn of_work(mut outline: Value) -> Result<(Value, Vec<Mark>)> {
    if let Some(entries) = outline["metadata"]["managedFields"].as_array_mut() {
        entries.retain(|entry| entry["fieldsV1"]["f:spec"]["f:suspendDispatching"].is_object());
    }
    let work = Work::parse(outline)?;
    let mut marks = Vec::from_iter(work.is_suspended().then_some(Mark::SuspendedWork));
    if work.is_being_deleted() {
        marks.push(Mark::Leaving(work.cluster().to_owned()));
    }
    Ok((Value::clone(&work), marks))
}

/// A ledger counts too: someone may have taken the suspension off beside it.
fn suspends(object: &Value) -> bool {
    !ClusterSet::suspended_by(object).is_empty() || !object.annotation(LEDGER).is_empty()
}

fn trimmed(object: &Value) -> Value {
    let mut outline = object.clone();
    let fields = json!({"f:spec": {"f:suspension": {}}});
    let writers = managed_fields::owners(object, "/spec/suspension");
    outline["metadata"]["managedFields"] = writers
        .map(|entry| json!({"manager": entry["manager"], "fieldsV1": fields}))
        .collect();
    outline.keep_keys("/metadata/annotations", |key| key != LAST_APPLIED);
    outline
}
