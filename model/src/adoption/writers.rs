//! Who else writes a member's object. Karmada reverts every write to a field that its Work has.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::managed_fields::{entries, leaves, owners, restrict};
use crate::markers::{CONFLICT_RESOLUTION, KUBEFED_MANAGED};
use crate::object::{Object, pointer_part};
use crate::portable::portable;

/// The starts of the names of the field managers that apply manifests.
const DEPLOYERS: [&str; 11] = [
    "kubectl-client-side-apply",
    "kubectl-create",
    "kubectl-replace",
    "helm",
    "argocd",
    "kustomize-controller",
    "terraform",
    "hashicorp",
    "pulumi",
    "kapp",
    "skaffold",
];

/// The starts of the names of those that write once, for a person: Kubernetes' clients, and generic HTTP ones.
const BY_HAND: [&str; 15] = [
    "kubectl",
    "oc",
    "k9s",
    "dashboard",
    "mozilla",
    "curl",
    "node-fetch",
    "python",
    "openapi-generator",
    "go-http-client",
    "rancher",
    "karmada",
    "before-first-apply",
    "kube-apiserver",
    "unknown",
];

/// The starts of the annotations in which controllers keep their state.
const STATE_ANNOTATIONS: [&str; 9] = [
    "cloud.google.com/neg-status",
    "ingress.kubernetes.io/backends",
    "ingress.kubernetes.io/forwarding-rule",
    "ingress.kubernetes.io/target-proxy",
    "ingress.kubernetes.io/url-map",
    "field.cattle.io/publicEndpoints",
    "metallb.io/ip-allocated-from-pool",
    "metallb.universe.tf/ip-allocated-from-pool",
    "autoscaling.alpha.kubernetes.io/c",
];

/// By these, cert-manager and OpenShift are asked to keep a CA bundle in an object.
const INJECTION_MARKS: [&str; 5] = [
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-ca-from-secret",
    "cert-manager.io/inject-apiserver-ca",
    "service.beta.openshift.io/inject-cabundle",
    "config.openshift.io/inject-trusted-cabundle",
];

/// A tool that has marked an object as its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tool {
    ArgoCd,
    FluxKustomization,
    FluxRelease,
    Helm,
}

impl Tool {
    pub fn name(self) -> &'static str {
        match self {
            Self::ArgoCd => "Argo CD",
            Self::FluxKustomization | Self::FluxRelease => "Flux",
            Self::Helm => "Helm",
        }
    }

    /// The name of its Application, Kustomization or release that an object is part of.
    pub fn release_of(self, object: &Value) -> &str {
        let marks: &[&str] = match self {
            Self::ArgoCd => &[
                "argocd.argoproj.io/tracking-id",
                "argocd.argoproj.io/instance",
                "app.kubernetes.io/instance",
            ],
            Self::FluxKustomization => &["kustomize.toolkit.fluxcd.io/name"],
            Self::FluxRelease => &["helm.toolkit.fluxcd.io/name"],
            Self::Helm => &["meta.helm.sh/release-name"],
        };
        let mut values = marks
            .iter()
            .flat_map(|mark| [object.annotation(mark), object.label(mark)]);
        // A tracking id goes on to name the object.
        values
            .find(|value| !value.is_empty())
            .and_then(|value| value.split(':').next())
            .unwrap_or_default()
    }

    /// The field manager as which it applies.
    pub fn manager(self) -> &'static str {
        match self {
            Self::ArgoCd => "argocd-controller",
            Self::FluxKustomization => "kustomize-controller",
            Self::FluxRelease => "helm-controller",
            Self::Helm => "helm",
        }
    }
}

pub fn tool(object: &Value) -> Option<Tool> {
    let has = |mark: &str| !object.label(mark).is_empty() || !object.annotation(mark).is_empty();
    let is_written_by =
        |tool: Tool| entries(object).any(|entry| entry["manager"] == tool.manager());
    // Argo CD's default label is also a common one, so only its writes tell.
    let is_labelled = has("app.kubernetes.io/instance") && is_written_by(Tool::ArgoCd);
    if has("argocd.argoproj.io/tracking-id") || has("argocd.argoproj.io/instance") || is_labelled {
        Some(Tool::ArgoCd)
    } else if has("kustomize.toolkit.fluxcd.io/name") {
        Some(Tool::FluxKustomization)
    } else if has("helm.toolkit.fluxcd.io/name") {
        Some(Tool::FluxRelease)
    } else {
        has("meta.helm.sh/release-name").then_some(Tool::Helm)
    }
}

fn is_among(manager: &str, starts: &[&str]) -> bool {
    let manager = manager.to_lowercase();
    starts
        .iter()
        .any(|start| manager == *start || start.len() > 2 && manager.starts_with(start))
}

/// The field manager whose manifest the object has: a known tool, or else the one that has written most of it.
pub fn deployer(live: &Value) -> Option<&str> {
    let content = portable(live);
    let rank = |entry: &&Value| {
        let manager = entry.text("/manager");
        let size = leaves(&restrict(&entry["fieldsV1"], &content)).len();
        let is_applied = entry["operation"] == "Apply";
        (
            manager == "kubectl" && is_applied || is_among(manager, &DEPLOYERS),
            size,
            is_applied,
        )
    };
    entries(live)
        .max_by_key(rank)
        .map(|entry| entry.text("/manager"))
}

/// Whether a manager writes only when a person asks. Karmada's and KubeFed's may be called anything, but leave a marker.
fn is_occasional(live: &Value, manager: &str) -> bool {
    let markers = [
        ("annotations", CONFLICT_RESOLUTION),
        ("labels", KUBEFED_MANAGED),
    ];
    let has_marked = |(map, key): (&str, &str)| {
        owners(live, &format!("/metadata/{map}/{}", pointer_part(key)))
            .any(|entry| entry["manager"] == manager)
    };
    is_among(manager, &DEPLOYERS)
        || is_among(manager, &BY_HAND)
        || markers.into_iter().any(has_marked)
}

/// What keeps writing the substance of an object, as a clause.
pub fn controller_of(live: &Value) -> Option<String> {
    let has = |mark: &str| !live.label(mark).is_empty() || !live.annotation(mark).is_empty();
    let is_lock = matches!(live.group_kind(), ("", "ConfigMap" | "Endpoints"))
        && [
            "control-plane.alpha.kubernetes.io/leader",
            "renewTime",
            "acquireTime",
        ]
        .into_iter()
        .any(has);
    let is_controller = |manager: &&str| {
        let endings = ["controller", "operator", "manager"];
        endings.iter().any(|ending| manager.ends_with(ending))
            && !is_occasional(live, manager)
            && !has(KUBEFED_MANAGED)
    };
    if is_lock {
        Some("it is a lock, which its holder keeps renewing".to_owned())
    } else if live["aggregationRule"].is_object() {
        Some("the member's controller keeps its rules equal to those of the roles that it aggregates".to_owned())
    } else if INJECTION_MARKS.into_iter().any(has) {
        Some("a controller in the member keeps its CA bundle current".to_owned())
    } else {
        deployer(live)
            .filter(is_controller)
            .map(|manager| format!("the controller {manager:?} has made it"))
    }
}

/// The paths that each controller has written, other than those that Karmada leaves to the member anyway.
fn written_paths(live: &Value) -> BTreeMap<&str, BTreeSet<String>> {
    let mut content = portable(live);
    match live.group_kind() {
        ("", "ServiceAccount") => ["/secrets", "/imagePullSecrets"]
            .iter()
            .for_each(|list| content.discard(list)),
        // A default class is filled in once, and cannot change.
        ("", "PersistentVolumeClaim") => content.discard("/spec/storageClassName"),
        _ => {}
    }
    let deployer = deployer(live);
    let mut written = BTreeMap::<_, BTreeSet<_>>::new();
    for entry in entries(live) {
        let manager = entry.text("/manager");
        if Some(manager) != deployer && !is_occasional(live, manager) {
            written
                .entry(manager)
                .or_default()
                .extend(leaves(&restrict(&entry["fieldsV1"], &content)));
        }
    }
    written
}

/// The controllers that write fields which Karmada would revert, each with those fields.
pub fn live_writers(live: &Value) -> BTreeMap<&str, BTreeSet<String>> {
    let mut writers = written_paths(live);
    // Programs keep their state in these, and may well be the only ones that have written it.
    let holds_state = matches!(
        live.group_kind(),
        ("", "ConfigMap" | "Secret" | "Endpoints")
    );
    let maker = deployer(live).filter(|manager| holds_state && !is_occasional(live, manager));
    for entry in entries(live)
        .filter(|entry| entry["manager"].as_str() == maker && entry["operation"] == "Update")
    {
        writers
            .entry(entry.text("/manager"))
            .or_default()
            .extend(leaves(&restrict(&entry["fieldsV1"], &portable(live))));
    }
    writers
        .values_mut()
        .for_each(|paths| paths.retain(|path| !path.starts_with("/metadata/")));
    writers.retain(|_, paths| !paths.is_empty());
    writers
}

/// A portable copy without the labels and annotations that controllers write. Karmada keeps those that a Work lacks.
pub fn without_written_metadata(live: &Value) -> Value {
    let written: BTreeSet<_> = written_paths(live).into_values().flatten().collect();
    let mut copy = portable(live);
    for map in ["/metadata/labels", "/metadata/annotations"] {
        let is_state = |key: &str| STATE_ANNOTATIONS.iter().any(|start| key.starts_with(start));
        copy.keep_keys(map, |key| {
            !is_state(key) && !written.contains(&format!("{map}/{}", pointer_part(key)))
        });
    }
    copy
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn written(writers: &[(&str, Value)]) -> Value {
        let entries: Value = writers.iter().map(|(manager, fields)| json!({"manager": manager, "operation": "Update", "fieldsV1": fields})).collect();
        let annotations = json!({"seen": "1", "team": "a", "cloud.google.com/neg-status": "{}"});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": "1", "b": "2"}, "metadata": {"annotations": annotations, "managedFields": entries}})
    }

    #[test]
    fn a_controllers_annotations_are_left_to_it_and_its_other_fields_reported() {
        let live = written(&[
            ("kubectl-create", json!({"f:data": {".": {}}})),
            ("kubectl-edit", json!({"f:data": {"f:a": {}}})),
            (
                "rotator",
                json!({"f:data": {"f:b": {}}, "f:metadata": {"f:annotations": {"f:seen": {}}}}),
            ),
        ]);
        assert_eq!(json!(live_writers(&live)), json!({"rotator": ["/data/b"]}));
        assert_eq!(
            without_written_metadata(&live)["metadata"]["annotations"],
            json!({"team": "a"})
        );
        assert_eq!(controller_of(&live), None);
    }

    #[test]
    fn an_unknown_program_that_alone_has_written_state_is_a_live_writer() {
        let by = |manager| {
            json!(live_writers(&written(&[(
                manager,
                json!({"f:data": {"f:a": {}}})
            )])))
        };
        assert_eq!(
            (by("Patroni"), by("helm")),
            (json!({"Patroni": ["/data/a"]}), json!({}))
        );
    }

    #[test]
    fn a_claim_is_its_creators_however_much_its_binding_has_written() {
        let bound = ["bind-completed", "bound-by-controller"]
            .map(|name| format!("pv.kubernetes.io/{name}"));
        let entries = json!([
            {"manager": "OpenAPI-Generator", "fieldsV1": {"f:spec": {"f:accessModes": {}}}},
            {"manager": "kube-controller-manager", "fieldsV1": {"f:spec": {"f:volumeName": {}},
                "f:metadata": {"f:annotations": {format!("f:{}", bound[0]): {}, format!("f:{}", bound[1]): {}}}}}]);
        let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": {"accessModes": ["ReadWriteOnce"], "volumeName": "v"},
            "metadata": {"annotations": {&bound[0]: "yes", &bound[1]: "yes"}, "managedFields": entries}});
        assert_eq!(
            (controller_of(&claim), live_writers(&claim).len()),
            (None, 0)
        );
    }

    #[test]
    fn what_a_controller_has_made_is_its_own_unless_that_was_karmada() {
        let made = |fields| controller_of(&written(&[("controller-manager", fields)])).is_some();
        assert!(made(json!({"f:data": {"f:a": {}}})));
        assert!(!made(
            json!({"f:metadata": {"f:annotations": {format!("f:{CONFLICT_RESOLUTION}"): {}}}})
        ));
    }
}
