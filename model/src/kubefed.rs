//! Converts KubeFed manifests to Karmada's. Pure functions over data; see docs/kubefed.md.

mod check;
mod input;
mod object;
mod overrides;
mod placement;
mod preference;
mod renaming;
mod semantics;
pub mod spec;
#[cfg(test)]
mod tests;
pub mod types;
mod versions;

use std::collections::BTreeSet;

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{Conversion, Finding, Severity};
use serde_json::Value;

use self::input::{Document, Input};
pub use self::renaming::Renaming;
pub use self::semantics::selects;
use crate::dependencies::pod_spec;
use crate::error::{Error, Result};
use crate::finding::{self, FindingCode, codes};
use crate::kinds::{DEFINITIONS, NAMESPACES};
use crate::labels;
use crate::markers::SKIP_AUTO_PROPAGATION;
use crate::object::Object;

/// With this annotation, deleting a Federated object leaves its copies.
pub const ORPHAN: &str = "kubefed.io/orphan";

codes! {
    PlacedNowhere     "PLACED_NOWHERE"        Warning
    NamespaceRestricts "NAMESPACE_RESTRICTS"  Warning
    NamespaceAssumed  "NAMESPACE_ASSUMED"     Warning
    NeverLive         "NEVER_LIVE"            Warning
    Adapted           "ADAPTED"               Warning
    JoinCluster       "JOIN_CLUSTER"          Warning
    SecretInOverride  "SECRET_IN_OVERRIDE"    Warning
    NoEquivalent      "NO_EQUIVALENT"         Risk
    UnknownField      "UNKNOWN_FIELD"         Risk
    Differs           "RESULT_DIFFERS"        Risk
    Unconvertible     "UNCONVERTIBLE"         Blocker
}

/// The findings so far, each tied to its document.
#[derive(Default)]
struct Report(Vec<Finding>);

impl Report {
    fn add(&mut self, code: Code, document: &Document, message: impl std::fmt::Display) {
        let object = document.object.reference();
        self.0.push(code.finding(
            "",
            Some(object.clone()),
            format!("{}: {object}: {message}", document.origin),
        ));
    }
}

#[derive(Default)]
pub struct Options {
    /// The namespace of the documents that have none.
    pub namespace: String,
    /// Each is `OLD=NEW`: KubeFed's name for a cluster, and Karmada's.
    pub rename_clusters: Vec<String>,
    /// Suspends the policies.
    pub suspended: bool,
}

/// `files` are each a name, which may be empty, and a text.
pub fn convert(files: &[(String, String)], options: &Options) -> Result<Conversion> {
    let namespace = &options.namespace;
    let mut renaming = Renaming::parse(&options.rename_clusters)?;
    let mut report = Report::default();
    let input = Input::read(files, labels::namespace_or_default(namespace)?, &mut report)?;
    let (mut manifests, mut names) = (Vec::new(), BTreeSet::new());
    for federated in &input.federated {
        match object::convert(&input, federated, &mut names, &mut report) {
            Ok(converted) => manifests.extend(converted),
            Err(why) => report.add(Code::Unconvertible, &federated.document, why),
        }
    }
    for policy in manifests
        .iter_mut()
        .filter(|it| it.group_kind().0 == "policy.karmada.io")
    {
        renaming.apply(&mut policy["spec"])?;
        if options.suspended && policy.kind().ends_with("PropagationPolicy") {
            policy["spec"]["suspension"]["dispatching"] = true.into();
        }
    }
    pass_through(&input, &mut manifests, &mut report);
    add_namespaces(&mut manifests);
    manifests.sort_by_key(rank);
    let mut clusters = input.clusters_to_join(&mut report);
    clusters
        .iter_mut()
        .try_for_each(|it| renaming.rename(&mut it.name))?;

    let mut findings = report.0;
    if findings.iter().any(|it| it.severity() == Severity::Blocker) {
        findings.sort_by_key(|it| it.severity() != Severity::Blocker);
        let detail = finding::summary(&findings);
        return Err(Error {
            detail,
            findings,
            is_too_large: false,
        });
    }
    let lossy = findings.iter().any(|it| it.severity() == Severity::Risk);
    Ok(Conversion {
        manifests: manifests.iter().map(Json::from).collect(),
        findings,
        lossy,
        clusters,
    })
}

fn is_namespace(object: &Value) -> bool {
    object.group_kind() == ("", &NAMESPACES.kind)
}

fn pass_through(input: &Input, manifests: &mut Vec<Value>, report: &mut Report) {
    let converted =
        std::collections::HashSet::<_>::from_iter(manifests.iter().map(Object::reference));
    for document in &input.plain {
        let mut object = document.object.clone();
        input::strip_server_fields(&mut object);
        let mut in_default = object.reference();
        if in_default.namespace.is_empty() {
            in_default.namespace = "default".to_owned();
        }
        match (
            converted.contains(&object.reference()) || converted.contains(&in_default),
            is_namespace(&object),
        ) {
            (false, _) => manifests.push(object),
            // The host needs the plain one to hold the FederatedNamespace.
            (true, true) => {}
            (true, false) => report.add(
                Code::Adapted,
                document,
                "it is left out, because a Federated object makes a template of that name",
            ),
        }
    }
}

/// Karmada would create a namespace in every member, which KubeFed never did.
fn add_namespaces(manifests: &mut Vec<Value>) {
    let is_built_in =
        |name: &str| name.is_empty() || name == "default" || name.starts_with("kube-");
    let mut missing = BTreeSet::from_iter(
        manifests
            .iter()
            .map(|it| it.namespace().to_owned())
            .filter(|it| !is_built_in(it)),
    );
    for namespace in manifests.iter().filter(|it| is_namespace(it)) {
        missing.remove(namespace.name());
    }
    manifests.extend(missing.iter().map(|name| NAMESPACES.stub("", name)));
    for namespace in manifests.iter_mut().filter(|it| is_namespace(it)) {
        namespace.set_metadata("labels", SKIP_AUTO_PROPAGATION, "true");
    }
}

/// Overrides precede policies, and those their templates, which a broad policy would otherwise claim.
fn rank(manifest: &Value) -> u8 {
    match manifest.group_kind() {
        ("policy.karmada.io", "ClusterOverridePolicy") => 0,
        ("policy.karmada.io", "ClusterPropagationPolicy") => 1,
        (_, kind) if is_namespace(manifest) || kind == DEFINITIONS.kind => 2,
        ("policy.karmada.io", "OverridePolicy") => 3,
        ("policy.karmada.io", "PropagationPolicy") => 4,
        _ if pod_spec(manifest).is_none() && manifest["roleRef"].is_null() => 5,
        _ => 6,
    }
}
