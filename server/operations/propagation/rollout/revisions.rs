//! What a rollout ships, as fingerprints, so that it can tell when that changes under it.

use std::collections::BTreeSet;

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{Difference, Finding};
use model::finding::Code;
use model::key::Key;
use model::markers::claimant;
use model::object::Object;
use model::portable::portable;
use model::snapshot::Snapshot;
use model::{managed_fields, workload};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::digest::digest;
use crate::base::error::Result;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Revisions(Vec<(Key, Revision)>);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Revision {
    template: String,
    overrides: String,
    /// The policy of a Secret. Handing it back, after the last wave, changes its `resourceVersion` too.
    secret_policy: Option<Key>,
    /// Its replicas. A change of them is no new revision, and no rollback takes it back.
    #[serde(default)]
    count: Option<i64>,
}

/// How a template is no longer at its revision.
#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Deleted,
    Edited,
    Overridden,
}

impl Change {
    /// `sequel` says when, and what follows from it.
    pub fn finding(self, snapshot: &Snapshot, key: &Key, cluster: &str, sequel: &str) -> Finding {
        let what = match self {
            Self::Deleted => format!("{key} was deleted"),
            Self::Edited => format!("{key} was edited"),
            Self::Overridden => format!("the overrides of {key} were changed"),
        };
        // An acceptance covers the differences that it was given for. This one keeps it from covering the next edit.
        let version = snapshot.template(key).map(|template| {
            let policies = snapshot
                .overrides_of(template)
                .into_iter()
                .map(|policy| &**policy);
            let versions = [template]
                .into_iter()
                .chain(policies)
                .map(|object| object.text("/metadata/resourceVersion"));
            Json::from(&Value::from(Vec::from_iter(versions).join(",")))
        });
        Finding {
            differences: vec![Difference {
                path: "/metadata/resourceVersion".to_owned(),
                live: None,
                proposed: version,
            }],
            ..Code::TemplateChanged.about(key, cluster, format!("{what} {sequel}"))
        }
    }
}

impl Revisions {
    fn of(snapshot: &Snapshot, keys: &BTreeSet<Key>) -> Result<Self> {
        let each = keys
            .iter()
            .filter_map(|key| Some((key, snapshot.template(key)?)))
            .map(|(key, template)| Ok((key.clone(), Revision::of(template, snapshot)?)));
        Ok(Self(each.collect::<Result<_>>()?))
    }

    pub fn keys(&self) -> BTreeSet<Key> {
        self.0.iter().map(|(key, _)| key.clone()).collect()
    }

    /// The present revisions of `keys`, with the replicas that these had.
    pub fn renewed(&self, snapshot: &Snapshot, keys: &BTreeSet<Key>) -> Result<Self> {
        let mut renewed = Self::of(snapshot, keys)?;
        for (key, revision) in &mut renewed.0 {
            if let Ok(place) = self.0.binary_search_by(|(other, _)| other.cmp(key)) {
                revision.count = self.0[place].1.count;
            }
        }
        Ok(renewed)
    }

    /// The workloads whose replicas are no part of the release: an autoscaler sets them, or they have changed since.
    pub fn rescaled(&self, snapshot: &Snapshot) -> BTreeSet<Key> {
        let is_rescaled = |(key, revision): &&(Key, Revision)| {
            snapshot.template(key).is_some_and(|template| {
                let mut owners = managed_fields::owners(template, workload::count_path(template));
                workload::count(template) != revision.count
                    || owners.any(|entry| entry["subresource"] == "scale")
            })
        };
        self.0
            .iter()
            .filter(is_rescaled)
            .map(|(key, _)| key.clone())
            .collect()
    }

    /// The Secrets whose revision no longer tells whether they were edited.
    pub fn handed_back<'a>(&'a self, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a Key> {
        let is_handed_back = |(key, revision): &&(Key, Revision)| {
            snapshot
                .template(key)
                .is_some_and(|now| now.is_secret() && claimant(now) != revision.secret_policy)
        };
        self.0.iter().filter(is_handed_back).map(|(key, _)| key)
    }

    pub fn changes(&self, snapshot: &Snapshot) -> Result<Vec<(Key, Change)>> {
        let mut changes = Vec::new();
        for (key, before) in &self.0 {
            let now = snapshot
                .template(key)
                .map(|template| Revision::of(template, snapshot));
            let change = match now.transpose()? {
                None => Change::Deleted,
                Some(now)
                    if now.template != before.template
                        && now.secret_policy == before.secret_policy =>
                {
                    Change::Edited
                }
                Some(now) if now.overrides != before.overrides => Change::Overridden,
                Some(_) => continue,
            };
            changes.push((key.clone(), change));
        }
        Ok(changes)
    }
}

impl Revision {
    fn of(template: &Value, snapshot: &Snapshot) -> Result<Self> {
        let content = if template.is_secret() {
            // A value could be guessed from its digest.
            template["metadata"]["resourceVersion"].clone()
        } else {
            let mut content = portable(template);
            // An autoscaler may change it at any time.
            content.discard("/spec/replicas");
            content
        };
        let overrides = snapshot
            .overrides_of(template)
            .into_iter()
            .map(|policy| (policy.uid(), &policy["metadata"]["generation"]));
        Ok(Self {
            template: digest(&(template.uid(), content))?,
            overrides: digest(&Vec::from_iter(overrides))?,
            secret_policy: claimant(template).filter(|_| template.is_secret()),
            count: workload::count(template),
        })
    }
}
