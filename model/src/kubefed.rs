//! Converts KubeFed manifests to Karmada's. Pure functions over data; see docs/kubefed.md.
//!
//! `input` sorts the documents, by the `types` that they stand for. `object` converts each Federated `spec`, with
//! its `placement`, `preference` and `overrides`, at present-day `versions`. `check` then holds the result against
//! `semantics`, which plays KubeFed, and `validity` against an API server. `renaming` comes last, and a `meter` bounds all of it.

mod check;
mod input;
mod meter;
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
mod validity;
mod versions;

use std::collections::{BTreeSet, HashSet};

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{Conversion, Finding, Severity, Variant};
use serde_json::Value;

use self::input::{Document, Input};
use self::meter::Meter;
pub use self::renaming::Renaming;
pub use self::semantics::selects;
use crate::budget::Budget;
use crate::error::{Error, Result};
use crate::finding::{self, Code};
use crate::kinds::NAMESPACES;
use crate::markers::SKIP_AUTO_PROPAGATION;
use crate::object::Object;
use crate::text::some_of;
use crate::{control_plane, export, labels};

/// With this annotation, deleting a Federated object leaves its copies.
pub const ORPHAN: &str = "kubefed.io/orphan";

/// The findings so far, each tied to its document, the variants, and what the conversion has used up.
struct Report<'a> {
    findings: Vec<Finding>,
    variants: Vec<Variant>,
    meter: Meter<'a>,
}

impl Report<'_> {
    fn add(&mut self, code: Code, document: &Document, message: impl std::fmt::Display) {
        if self.meter.verdict().is_err() {
            return;
        }
        let object = document.object.reference();
        let message = format!("{}: {object}: {message}", document.origin);
        _ = self.meter.keep(Budget {
            values: 1,
            bytes: message.len(),
        });
        self.findings.push(code.finding("", Some(object), message));
    }

    fn add_unknown(&mut self, document: &Document, paths: &[String]) {
        if !paths.is_empty() {
            let message = format!(
                "its kind has no field {}, so that is left out; correct it if it is misspelt",
                some_of(paths)
            );
            self.add(Code::UnknownField, document, message);
        }
    }

    fn add_refusal(&mut self, document: &Document, why: &str) {
        self.add(
            Code::Differs,
            document,
            format_args!("the control plane would refuse it: {why}"),
        );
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
    convert_within(files, options, Budget::FILE, &|| true)
}

/// Like `convert`, with a budget for each file and for the result. It stops once `is_wanted` says no.
pub fn convert_within(
    files: &[(String, String)],
    options: &Options,
    budget: Budget,
    is_wanted: &dyn Fn() -> bool,
) -> Result<Conversion> {
    let namespace = &options.namespace;
    let mut renaming = Renaming::parse(&options.rename_clusters)?;
    let mut report = Report {
        findings: Vec::new(),
        variants: Vec::new(),
        meter: Meter::new(budget, is_wanted),
    };
    let mut input = Input::read(files, labels::namespace_or_default(namespace)?, &mut report)?;
    let mut manifests = Vec::new();
    let mut names = BTreeSet::new();
    for federated in &input.federated {
        match object::convert(&input, federated, &mut names, &mut report) {
            Ok(converted) => manifests.extend(converted),
            Err(why) => report.add(Code::Unconvertible, &federated.document, why),
        }
        report.meter.verdict()?;
    }
    for policy in manifests
        .iter_mut()
        .filter(|manifest| manifest.group_kind().0 == "policy.karmada.io")
    {
        renaming.apply(&mut policy["spec"])?;
        if options.suspended && policy.kind().ends_with("PropagationPolicy") {
            policy["spec"]["suspension"]["dispatching"] = true.into();
        }
    }
    pass_through(
        std::mem::take(&mut input.plain),
        &mut manifests,
        &mut report,
    );
    add_namespaces(&mut manifests);
    manifests.sort_by_key(export::rank);
    let mut clusters = input.clusters_to_join(&mut report);
    clusters
        .iter_mut()
        .try_for_each(|cluster| renaming.rename(&mut cluster.name))?;
    let mut variants = report.variants;
    for name in variants
        .iter_mut()
        .flat_map(|variant| &mut variant.clusters)
    {
        *name = renaming.in_karmada(name);
    }

    report.meter.verdict()?;
    let mut findings = report.findings;
    if findings
        .iter()
        .any(|finding| finding.severity() == Severity::Blocker)
    {
        findings.sort_by_key(|finding| finding.severity() != Severity::Blocker);
        let detail = finding::summary(&findings);
        return Err(Error {
            detail,
            findings,
            is_too_large: false,
        });
    }
    let lossy = findings
        .iter()
        .any(|finding| finding.severity() == Severity::Risk);
    Ok(Conversion {
        manifests: manifests.iter().map(Json::from).collect(),
        findings,
        lossy,
        clusters,
        variants,
    })
}

fn is_namespace(object: &Value) -> bool {
    object.group_kind() == ("", &NAMESPACES.kind)
}

fn pass_through(plain: Vec<Document>, manifests: &mut Vec<Value>, report: &mut Report) {
    let converted: HashSet<_> = manifests.iter().map(Object::reference).collect();
    for mut document in plain {
        input::strip_server_fields(&mut document.object);
        let mut in_default = document.object.reference();
        if in_default.namespace.is_empty() {
            in_default.namespace = "default".to_owned();
        }
        if !converted.contains(&document.object.reference()) && !converted.contains(&in_default) {
            let effect = control_plane::side_effect("it", &document.object);
            effect
                .into_iter()
                .for_each(|message| report.add(Code::ActsOnPlane, &document, message));
            match validity::drop_unknown_fields(&mut document.object) {
                Ok(unknown) => report.add_unknown(&document, &unknown),
                Err(why) => report.add_refusal(&document, &why),
            }
            manifests.push(document.object);
        } else if !is_namespace(&document.object) {
            // A plain Namespace is expected, as the host needs it to hold the FederatedNamespace.
            let message =
                "it is left out, because a Federated object makes a template of that name";
            report.add(Code::Adapted, &document, message);
        }
    }
}

/// Karmada would create a namespace in every member, which KubeFed never did.
fn add_namespaces(manifests: &mut Vec<Value>) {
    let is_built_in =
        |name: &str| name.is_empty() || name == "default" || name.starts_with("kube-");
    let mut missing: BTreeSet<_> = manifests
        .iter()
        .map(|manifest| manifest.namespace().to_owned())
        .filter(|name| !is_built_in(name))
        .collect();
    for namespace in manifests.iter().filter(|manifest| is_namespace(manifest)) {
        missing.remove(namespace.name());
    }
    manifests.extend(missing.iter().map(|name| NAMESPACES.stub("", name)));
    for namespace in manifests
        .iter_mut()
        .filter(|manifest| is_namespace(manifest))
    {
        namespace.set_metadata("labels", SKIP_AUTO_PROPAGATION, "true");
    }
}
