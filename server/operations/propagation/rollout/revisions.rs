//! What a rollout ships, as fingerprints, so that it can tell when that changes under it.

use std::collections::BTreeSet;

use karmada_gateway_proto::v1::Finding;
use model::CONTROL_PLANE;
use model::finding::Code;
use model::key::Key;
use model::markers::claimant;
use model::object::Object;
use model::portable::portable;
use model::snapshot::Snapshot;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::digest::digest;
use crate::base::error::Result;

#[derive(Serialize, Deserialize)]
pub struct Revisions(Vec<(Key, Revision)>);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Revision {
    template: String,
    overrides: String,
    /// The policy of a Secret. Handing it back, after the last wave, changes its `resourceVersion` too.
    secret_policy: Option<Key>,
}

impl Revisions {
    pub fn of(snapshot: &Snapshot, keys: &BTreeSet<Key>) -> Result<Self> {
        let each = keys
            .iter()
            .filter_map(|key| Some((key, snapshot.template(key)?)))
            .map(|(key, template)| Ok((key.clone(), Revision::of(template, snapshot)?)));
        Ok(Self(each.collect::<Result<_>>()?))
    }

    pub fn keys(&self) -> BTreeSet<Key> {
        self.0.iter().map(|(key, _)| key.clone()).collect()
    }

    pub fn changes(&self, snapshot: &Snapshot) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for (key, before) in &self.0 {
            let what = match snapshot
                .template(key)
                .map(|template| Revision::of(template, snapshot))
                .transpose()?
            {
                None => format!("{key} was deleted"),
                Some(now)
                    if now.template != before.template
                        && now.secret_policy == before.secret_policy =>
                {
                    format!("{key} was edited")
                }
                Some(now) if now.overrides != before.overrides => {
                    format!("the overrides of {key} were changed")
                }
                Some(_) => continue,
            };
            let message = format!(
                "{what} during the rollout. The resumed clusters get that \
                 at once, and the rest stay paused; start a new rollout"
            );
            findings.push(Code::TemplateChanged.about(key, CONTROL_PLANE, message));
        }
        Ok(findings)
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
        })
    }
}
