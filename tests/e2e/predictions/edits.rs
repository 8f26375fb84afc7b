//! Random calls of the generic write routes, each valid for the present state of its namespace.

use std::fmt;

use super::objects::{Generator, TEAMS, TIER_LABEL, TIERS};
use super::state::{State, content, text};
use crate::support::*;

/// Each kind as often as it should be edited.
const KINDS: [&str; 14] = [
    "Deployment",
    "Deployment",
    "Deployment",
    "Deployment",
    "Deployment",
    "ConfigMap",
    "PropagationPolicy",
    "PropagationPolicy",
    "PropagationPolicy",
    "PropagationPolicy",
    "ClusterPropagationPolicy",
    "ClusterPropagationPolicy",
    "OverridePolicy",
    "OverridePolicy",
];

const RISKS: [&str; 13] = [
    "COPY_DELETED",
    "ORPHANED",
    "NOT_PLACED",
    "CLAIM_DELETED",
    "OVERRIDE_FAILS",
    "OVERRIDE_DELETED",
    "TARGET_LACKS_NAMESPACE",
    "TARGET_LACKS_TYPE",
    "TARGET_LACKS_DEPENDENCY",
    "WOULD_OVERWRITE",
    "IMPACT_UNKNOWN",
    "UNMANAGED_DELETED",
    "BREACHES_PAUSE",
];

pub struct Edit {
    /// What sort of edit it is, such as `Deployment image`.
    pub sort: String,
    pub rpc: &'static str,
    /// Without `accept`.
    pub request: Value,
}

impl Edit {
    /// Makes the edit with every risk accepted.
    pub async fn send(&self, client: &Client) -> Result<Value> {
        let request = with(&self.request, json!({"accept": RISKS}));
        // A starved machine can make the audit record time out, and then nothing was written.
        let answer = wait::until("the database to answer", || async {
            match client.call(self.rpc, request.clone()).await {
                Err(problem) if problem["reason"] == "STORE_UNAVAILABLE" => Ok(None),
                answer => Ok(Some(answer)),
            }
        });
        answer
            .await?
            .map_err(|problem| anyhow::anyhow!("refused: {problem}"))
    }

    /// Moves a Cluster to the other tier.
    pub fn relabel(cluster: &Value) -> Self {
        let other = TIERS
            .into_iter()
            .find(|tier| cluster["metadata"]["labels"][TIER_LABEL] != *tier);
        let fields = json!({"set": {TIER_LABEL: other}, "overwrite": true});
        Self::of(cluster, "label", "LabelResource", fields)
    }

    fn apply(sort: String, documents: &[Value]) -> Self {
        let documents: Vec<_> = documents.iter().map(Value::to_string).collect();
        Self {
            sort,
            rpc: "ApplyResources",
            request: json!({"manifests": documents.join("\n---\n"), "force": true}),
        }
    }

    fn of(object: &Value, aspect: &str, rpc: &'static str, fields: Value) -> Self {
        let kind = text(object, "/kind");
        let mut request = with(
            &fields,
            json!({"type": kind.to_lowercase(), "name": object["metadata"]["name"]}),
        );
        if let Some(namespace) = object["metadata"].get("namespace") {
            request["namespace"] = namespace.clone();
        }
        Self {
            sort: format!("{kind} {aspect}"),
            rpc,
            request,
        }
    }
}

impl fmt::Display for Edit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Without the backslashes of the JSON that is nested in it as text.
        let request = self.request.to_string().replace("\\\"", "'");
        write!(out, "{} {request}", self.sort)
    }
}

impl Generator {
    pub fn edit(&mut self, state: &State) -> Edit {
        if state.plane.is_empty() {
            let first = [
                ("PropagationPolicy", "p"),
                ("ConfigMap", "x"),
                ("Deployment", "a"),
                ("Deployment", "b"),
            ];
            let documents = first.map(|(kind, name)| self.create(kind, name));
            return Edit::apply("several new".to_owned(), &documents);
        }
        if self.one_in(8) {
            return self.several(state);
        }
        let (kind, name, stored) = self.subject(state);
        let Some(stored) = stored else {
            return Edit::apply(format!("{kind} create"), &[self.create(kind, &name)]);
        };
        let is_template = !kind.ends_with("Policy");
        if self.one_in(if kind == "OverridePolicy" { 3 } else { 9 }) {
            return Edit::of(&stored, "delete", "DeleteResource", json!({}));
        }
        if is_template && self.one_in(6) {
            let other = TEAMS
                .into_iter()
                .find(|team| stored["metadata"]["labels"]["team"] != *team);
            let fields = json!({"set": {"team": other}, "overwrite": true});
            return Edit::of(&stored, "label", "LabelResource", fields);
        }
        let mut edited = stored.clone();
        let mut aspect = self.mutate(&mut edited);
        while edited == stored {
            aspect = self.mutate(&mut edited);
        }
        if is_template && self.one_in(3) {
            return Edit::apply(format!("{kind} {aspect}"), &[edited]);
        }
        let patch = json!(json_patch::diff(&stored, &edited)).to_string();
        Edit::of(
            &stored,
            aspect,
            "PatchResource",
            json!({"patch": patch, "patchType": "json"}),
        )
    }

    /// A kind and a name, with the content of that object if it exists.
    fn subject(&mut self, state: &State) -> (&'static str, String, Option<Value>) {
        let kind = self.pick(&KINDS);
        let name = self.name_for(kind);
        let stored = state
            .all(kind)
            .find(|object| object["metadata"]["name"] == name);
        let stored = stored.map(content);
        (kind, name, stored)
    }

    fn several(&mut self, state: &State) -> Edit {
        let mut subjects = Vec::new();
        let count = self.rng.usize(2..=3);
        while subjects.len() < count {
            let subject = self.subject(state);
            if !subjects.contains(&subject) {
                subjects.push(subject);
            }
        }
        let document = |(kind, name, stored): (&str, String, Option<Value>)| {
            let Some(mut object) = stored else {
                return self.create(kind, &name);
            };
            // An apply keeps what earlier patches set, so a new placement would merge into an invalid one.
            if kind.ends_with("PropagationPolicy") {
                self.mutate_settings(&mut object["spec"]);
            } else {
                self.mutate(&mut object);
            }
            object
        };
        let documents: Vec<_> = subjects.into_iter().map(document).collect();
        Edit::apply("several".to_owned(), &documents)
    }
}
