//! What the index keeps of one object.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use serde_json::{Value, json};

use super::fields::{
    BindingStatus, ClusterStatus, NoFields, OverrideSpec, WorkMetadata, WorkSpec, kept, status,
};
use crate::binding::Binding;
use crate::cluster_set::ClusterSet;
use crate::error::{Error, Result};
use crate::generated::is_generated;
use crate::key::Key;
use crate::kinds::{CLUSTERS, WORKS};
use crate::markers::{CLAIMED_BY, claimant};
use crate::object::{LAST_APPLIED, Object};
use crate::pause::ledger::LEDGER;
use crate::policy::{OverridePolicy, Policy, ResourceSelector};
use crate::secrets::HIDDEN;
use crate::work::Work;
use crate::{managed_fields, names, trouble};

/// For the trees' nodes and the allocator's rounding.
const OVERHEAD_BYTES: usize = 256;

/// Something that queries look objects up by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    /// Every cluster has it.
    Member,
    /// Every binding has it.
    Bound,
    /// A binding of which `trouble` has something to say. Only such a one keeps a part of its status.
    Troubled,
    /// A policy that may select the template whose binding has this name, or ends in it.
    Selects(String),
    /// A binding with a copy in this member.
    PlacedIn(String),
    /// A binding that is being evicted from some member.
    Evicting,
    EvictedFrom(String),
    ClaimedBy(Box<Key>),
    /// A template that wants a policy, or a binding that has a placement, with no policy's claim.
    Unclaimed,
    SuspendedPolicy,
    SuspendedBinding,
    SuspendedWork,
    /// A binding that the scheduler passes over.
    SuspendedScheduling,
    /// A Work for this member that is being deleted.
    Leaving(String),
}

#[derive(Debug, PartialEq)]
pub struct Outline {
    /// As text, JSON takes a tenth of the memory that its tree would.
    json: Box<str>,
    pub marks: Box<[Mark]>,
    /// It changes with whatever of the object bears on what overrides make of a template.
    pub revision: u64,
}

impl Outline {
    pub fn of(key: &Key, json: &str) -> Result<Self> {
        let mut revision = 0;
        let (json, marks) = if key.kind == WORKS {
            of_work(kept::<WorkMetadata, WorkSpec>(key, json)?)?
        } else if super::BINDINGS.contains(&&key.kind) {
            let mut binding = kept::<Value, Value>(key, json)?;
            binding["status"] = status::<BindingStatus>(key, json)?;
            let binding = Binding::parse(binding)?;
            revision = hash((&binding["spec"]["resource"], binding.clusters()));
            of_binding(&binding)
        } else if key.kind == CLUSTERS {
            let mut cluster = trimmed(&kept::<Value, Value>(key, json)?);
            cluster["status"] = status::<ClusterStatus>(key, json)?;
            revision = hash((
                &cluster["metadata"]["labels"],
                ["provider", "region", "zone", "zones"].map(|field| &cluster["spec"][field]),
            ));
            (cluster, vec![Mark::Member])
        } else if key.kind.kind.ends_with("OverridePolicy") {
            let policy = OverridePolicy::parse(kept::<Value, OverrideSpec>(key, json)?)?;
            revision = hash(policy.text("/metadata/resourceVersion"));
            (key.stub(), selecting(&policy.spec.resource_selectors))
        } else if key.kind.kind.ends_with("PropagationPolicy") {
            of_policy(&Policy::parse(kept::<Value, Value>(key, json)?)?)
        } else {
            of_template(key, &kept::<Value, NoFields>(key, json)?)
        };
        Ok(Self {
            json: json.to_string().into(),
            marks: marks.into(),
            revision,
        })
    }

    pub fn parse<T: TryFrom<Value, Error = Error>>(&self) -> Result<T> {
        self.json()?.try_into()
    }

    pub fn json(&self) -> Result<Value> {
        serde_json::from_str(&self.json)
            .map_err(|_| Error::invalid("an object in the index is nested too deeply"))
    }

    pub fn weight(&self, key: &Key) -> usize {
        let of_key = |key: &Key| size_of::<Key>() + key.namespace.len() + key.name.len();
        let of_mark = |mark: &Mark| {
            2 * size_of::<Mark>()
                + match mark {
                    Mark::PlacedIn(name)
                    | Mark::EvictedFrom(name)
                    | Mark::Leaving(name)
                    | Mark::Selects(name) => name.len(),
                    Mark::ClaimedBy(policy) => of_key(policy),
                    _ => 0,
                }
        };
        let of_marks: usize = self.marks.iter().map(of_mark).sum();
        OVERHEAD_BYTES + self.json.len() + of_key(key) + of_marks
    }
}

pub fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

/// A selector with no name gives the ending of a binding's name, and a policy with no selector an empty one.
fn selecting(selectors: &[ResourceSelector]) -> Vec<Mark> {
    let endings = selectors
        .iter()
        .map(|selector| names::binding(&selector.kind, &selector.name));
    endings
        .chain(selectors.is_empty().then(String::new))
        .map(Mark::Selects)
        .collect()
}

fn of_policy(policy: &Policy) -> (Value, Vec<Mark>) {
    let mut marks = selecting(&policy.spec.resource_selectors);
    marks.extend(suspends(policy).then_some(Mark::SuspendedPolicy));
    (trimmed(policy), marks)
}

fn of_template(key: &Key, template: &Value) -> (Value, Vec<Mark>) {
    let is_ignored = names::is_system_namespace(&key.namespace)
        || is_generated(template)
        || template.is_being_deleted()
        || template.owners().next().is_some()
        || !template.label(CLAIMED_BY).is_empty();
    let mut outline = key.stub();
    outline["metadata"]["creationTimestamp"] = template["metadata"]["creationTimestamp"].clone();
    (
        outline,
        Vec::from_iter((!is_ignored && claimant(template).is_none()).then_some(Mark::Unclaimed)),
    )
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
    marks.extend(
        binding
            .spec
            .is_scheduling_suspended()
            .then_some(Mark::SuspendedScheduling),
    );
    marks.extend(match claimant(binding) {
        Some(policy) => Some(Mark::ClaimedBy(policy.into())),
        None => binding.spec.placement.as_ref().map(|_| Mark::Unclaimed),
    });
    let mut outline = trimmed(binding);
    if trouble::is_troubled(binding) {
        marks.push(Mark::Troubled);
        if let Some(entries) = outline["metadata"]["managedFields"].as_array_mut() {
            entries.push(json!({"time": trouble::edited_at(binding)}));
        }
    } else {
        outline.discard("/status");
    }
    let reports = outline
        .pointer_mut("/status/aggregatedStatus")
        .and_then(Value::as_array_mut);
    for report in reports
        .into_iter()
        .flatten()
        .filter(|_| binding.template().kind == "Secret")
    {
        // A member's complaint may quote the object.
        if let Some(complaint) = report.get_mut("appliedMessage") {
            *complaint = HIDDEN.into();
        }
    }
    (outline, marks)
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
