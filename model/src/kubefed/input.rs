//! Sorts the documents of a conversion by what they are.

use std::collections::{BTreeMap, HashMap};

use karmada_gateway_proto::v1::ClusterToJoin;
use serde::Deserialize;
use serde_json::Value;

use super::Report;
use super::types::{self, Target};

use crate::budget::Budget;
use crate::error::{Error, Result};
use crate::finding::Code;
use crate::manifests;
use crate::object::{LAST_APPLIED, Object};
use crate::text::some_of;

pub struct Document {
    /// Its file, and its place there.
    pub origin: String,
    pub object: Value,
}

pub struct Federated {
    pub document: Document,
    pub target: Target,
}

#[derive(Default)]
pub struct Input {
    pub federated: Vec<Federated>,
    pub plain: Vec<Document>,
    pub clusters: Vec<Document>,
    /// ReplicaSchedulingPreferences, by their target's kind, namespace and name.
    preferences: BTreeMap<[String; 3], Document>,
    /// The place of each FederatedNamespace among the federated, by name.
    namespaces: BTreeMap<String, usize>,
    /// The KubeFedConfig's spec.
    pub settings: Value,
}

impl Input {
    pub fn read(files: &[(String, String)], namespace: &str, report: &mut Report) -> Result<Self> {
        let documents = parse(files, report.meter.budget())?;
        let is_config = |document: &&Document| {
            types::family(document.object.group_kind().0) == Some("core")
                && document.object.kind() == "FederatedTypeConfig"
        };
        let configs: Vec<_> = documents
            .iter()
            .filter(is_config)
            .map(|document| document.object.clone())
            .collect();
        // Each document's kind is looked up among the configs.
        _ = report.meter.work(documents.len() * configs.len());
        report.meter.verdict()?;
        let mut input = Self::default();
        let mut places = HashMap::new();
        for mut document in documents {
            let (group, kind) = document.object.group_kind();
            match (types::family(group), kind) {
                _ if types::is_federated(group, kind, &configs) => match types::target(
                    group, kind, &configs,
                ) {
                    Some(target) => input.add_federated(
                        Federated { document, target },
                        namespace,
                        &mut places,
                        report,
                    ),
                    None => report.add(
                        Code::Unconvertible,
                        &document,
                        "this kind is not built in, so add its FederatedTypeConfig to the input",
                    ),
                },
                (None, _) => {
                    let target = types::target("", &format!("Federated{kind}"), []);
                    let is_homeless =
                        namespace != "default" && document.object.namespace().is_empty();
                    match target.map(|target| target.namespaced) {
                        Some(true) if is_homeless => {
                            default_namespace(&mut document.object, namespace)
                        }
                        None if is_homeless => report.add(
                            Code::Adapted,
                            &document,
                            format_args!(
                                "the scope of this kind is not known, \
                                so it is not put in {namespace}; give kubectl that namespace too"
                            ),
                        ),
                        _ => {}
                    }
                    input.plain.push(document);
                }
                (Some("core"), "KubeFedCluster" | "KubefedCluster" | "FederatedCluster") => {
                    input.clusters.push(document)
                }
                (Some("core"), "KubeFedConfig" | "KubefedConfig" | "FederationConfig") => {
                    input.settings = document.object["spec"].take()
                }
                // KubeFed's own books.
                (
                    Some("core"),
                    "FederatedTypeConfig"
                    | "PropagatedVersion"
                    | "ClusterPropagatedVersion"
                    | "FederatedServiceStatus",
                ) => {}
                (Some("scheduling"), "ReplicaSchedulingPreference") => {
                    default_namespace(&mut document.object, namespace);
                    let object = &document.object;
                    let target = [
                        object.text("/spec/targetKind"),
                        object.namespace(),
                        object.name(),
                    ]
                    .map(str::to_owned);
                    input.preferences.insert(target, document);
                }
                (Some(_), _) => report.add(
                    Code::NoEquivalent,
                    &document,
                    "Karmada has no such kind, so it is left out; see docs/kubefed.md",
                ),
            }
        }
        for (target, preference) in input
            .preferences
            .iter()
            .filter(|(target, _)| !places.contains_key(*target))
        {
            report.add(
                Code::NoEquivalent,
                preference,
                format_args!(
                    "its target, a {:?} of that name, is not in the input; convert them together",
                    target[0]
                ),
            );
        }
        Ok(input)
    }

    fn add_federated(
        &mut self,
        mut federated: Federated,
        namespace: &str,
        places: &mut HashMap<[String; 3], usize>,
        report: &mut Report,
    ) {
        let object = &mut federated.document.object;
        let is_namespace = federated.target.kind == "Namespace";
        let name = object.name().to_owned();
        match (is_namespace, federated.target.namespaced) {
            (true, _) => default_namespace(object, &name),
            (_, true) => default_namespace(object, namespace),
            _ => object.discard("/metadata/namespace"),
        }
        if name.is_empty() || (is_namespace && object.namespace() != name) {
            return report.add(
                Code::Unconvertible,
                &federated.document,
                "it needs a name, and a FederatedNamespace must be in the namespace of that name",
            );
        }
        let place = *places
            .entry(identity(object))
            .or_insert(self.federated.len());
        if is_namespace {
            self.namespaces.insert(name, place);
        }
        match self.federated.get_mut(place) {
            None => self.federated.push(federated),
            Some(earlier) => {
                if earlier.document.object["spec"] != federated.document.object["spec"] {
                    let message = format!(
                        "it replaces its namesake of {}, as it would with kubectl apply",
                        earlier.document.origin
                    );
                    report.add(Code::Adapted, &federated.document, message);
                }
                *earlier = federated;
            }
        }
    }

    pub fn preference_of(&self, federated: &Value) -> Option<&Document> {
        self.preferences.get(&identity(federated))
    }

    pub fn namespace(&self, name: &str) -> Option<&Document> {
        Some(&self.federated.get(*self.namespaces.get(name)?)?.document)
    }

    pub fn clusters_to_join(&self, report: &mut Report) -> Vec<ClusterToJoin> {
        let mut joins = Vec::new();
        for document @ Document { object, .. } in &self.clusters {
            let join = ClusterToJoin {
                name: object.name().to_owned(),
                endpoint: object.text("/spec/apiEndpoint").to_owned(),
                labels: Deserialize::deserialize(&object["metadata"]["labels"]).unwrap_or_default(),
                region: object.text("/status/region").to_owned(),
                zones: Deserialize::deserialize(&object["status"]["zones"]).unwrap_or_default(),
            };
            let labels: Vec<_> = join
                .labels
                .iter()
                .map(|(key, value)| format!("{key}={value}"))
                .collect();
            let labels = if labels.is_empty() {
                "no labels".to_owned()
            } else {
                format!("the labels {}", labels.join(", "))
            };
            report.add(
                Code::JoinCluster,
                document,
                format_args!(
                    "join {} to Karmada under this name, unless it is renamed, with {labels}",
                    join.endpoint
                ),
            );
            let partial: Vec<_> = object
                .items("/spec/disabledTLSValidations")
                .iter()
                .map(|check| check.text(""))
                .filter(|check| *check != "*")
                .collect();
            if !partial.is_empty() {
                let message = format!(
                    "Karmada cannot skip only the {} check of a certificate; give the cluster a valid one",
                    some_of(partial)
                );
                report.add(Code::NoEquivalent, document, message);
            }
            joins.push(join);
        }
        joins
    }
}

/// A file may hold no object, as long as some other does.
fn parse(files: &[(String, String)], budget: Budget) -> Result<Vec<Document>> {
    let mut documents = Vec::new();
    for (name, text) in files {
        let prefix = if name.is_empty() {
            String::new()
        } else {
            format!("{name}, ")
        };
        let read = manifests::read_any(text, budget).map_err(|error| Error {
            detail: format!("{prefix}{error}"),
            ..error
        })?;
        documents.extend(read.into_iter().map(|manifest| Document {
            origin: format!("{prefix}{}", manifest.place),
            object: manifest.object,
        }));
    }
    if documents.is_empty() {
        return Err(Error::invalid("the manifests hold no object"));
    }
    Ok(documents)
}

fn identity(object: &Value) -> [String; 3] {
    [object.kind(), object.namespace(), object.name()].map(str::to_owned)
}

fn default_namespace(object: &mut Value, namespace: &str) {
    if object.namespace().is_empty() {
        object["metadata"]["namespace"] = namespace.into();
    }
}

/// What an export has, and another API server would refuse or misread.
pub fn strip_server_fields(object: &mut Value) {
    object.discard("/status");
    object.keep_keys("/metadata", |key| {
        matches!(
            key,
            "name" | "generateName" | "namespace" | "labels" | "annotations"
        )
    });
    object.keep_keys("/metadata/annotations", |key| key != LAST_APPLIED);
}
