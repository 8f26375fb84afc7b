//! As much of KubeFed as a hand-over meets: its types, and what its controller does about a deletion.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::app::{App, NAME};
use crate::controller::{self, Controller, Task, digest};
use crate::fleet::install_crd;
use crate::mirror::{Changes, Mirror};
use crate::object::{Object, stub};
use crate::{Cluster, Fleet};

pub const HOST: &str = "member1";
const TYPES: &str = "types.kubefed.io/v1beta1";
const FEDERATED: [&str; 3] = [
    "FederatedNamespace",
    "FederatedConfigMap",
    "FederatedDeployment",
];
const FINALIZER: &str = "kubefed.io/sync-controller";
const MANAGED: &str = "kubefed.io/managed";

struct Kubefed {
    host: Cluster,
    members: Vec<Cluster>,
    mirrors: [Mirror; 3],
}

pub async fn start(fleet: &Fleet) -> Result<Task> {
    let host = fleet.member(HOST)?;
    let core = ["FederatedTypeConfig", "KubeFedCluster"].map(|kind| ("core", kind));
    for (family, kind) in FEDERATED
        .map(|kind| ("types", kind))
        .into_iter()
        .chain(core)
    {
        let group = format!("{family}.kubefed.io");
        let plural = format!("{}s", kind.to_lowercase());
        let name = format!("{plural}.{group}");
        let mut definition = stub(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            "",
            &name,
        );
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        definition["spec"] = json!({
            "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1beta1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        });
        install_crd(host, &definition).await?;
    }
    for member in fleet.members() {
        let cluster = stub(
            "core.kubefed.io/v1beta1",
            "KubeFedCluster",
            "default",
            member.name(),
        );
        host.insert(&cluster).await?;
    }
    let changes = Changes::default();
    let kubefed = Kubefed {
        host: host.clone(),
        members: fleet.members().to_vec(),
        mirrors: FEDERATED.map(|kind| Mirror::start(host, TYPES, kind, &changes)),
    };
    controller::spawn(kubefed, &changes, &fleet.dir().join("logs/kubefed.log"))
}

/// Makes an app that runs unmanaged look as if KubeFed had put it there.
pub async fn federate(fleet: &Fleet, app: &App, homes: &[String]) -> Result<()> {
    let host = fleet.member(HOST)?;
    host.apply_object(&stub("v1", "Namespace", "", &app.namespace))
        .await?;
    let clusters: Vec<_> = homes.iter().map(|home| json!({"name": home})).collect();
    let templates = [None, Some(app.config_map()), Some(app.deployment())];
    for (kind, template) in FEDERATED.into_iter().zip(templates) {
        let mut federated = stub(TYPES, kind, &app.namespace, &app.namespace);
        federated["metadata"]["finalizers"] = json!([FINALIZER]);
        federated["spec"] = json!({"placement": {"clusters": clusters}});
        if let Some(template) = template {
            for home in homes {
                set_managed(fleet.member(home)?, &template, "true".into()).await?;
            }
            federated["metadata"]["name"] = NAME.into();
            federated["spec"]["template"] = template;
        }
        host.apply_object(&federated).await?;
    }
    Ok(())
}

/// KubeFed takes its label off a copy that has no federated object. Karmada can put it back in a takeover, from its cache.
pub async fn unlabel(fleet: &Fleet, app: &App, homes: &[String]) -> Result<()> {
    for home in homes {
        for copy in [app.config_map(), app.deployment()] {
            set_managed(fleet.member(home)?, &copy, Value::Null).await?;
        }
    }
    Ok(())
}

pub async fn is_federated(fleet: &Fleet, app: &App) -> Result<bool> {
    let federated = stub(TYPES, "FederatedDeployment", &app.namespace, NAME);
    Ok(fleet.member(HOST)?.fetch(&federated).await?.is_some())
}

async fn set_managed(member: &Cluster, copy: &Value, value: Value) -> Result<()> {
    let patch = json!({"metadata": {"labels": {MANAGED: value}}});
    let path = member.path_of(copy).await?;
    member.merge_patch(&path, &patch).await.map(drop)
}

impl Controller for Kubefed {
    fn survey(&self) -> Vec<(Arc<Value>, u64)> {
        (self.mirrors.iter().flat_map(Mirror::all))
            .filter(|object| object.is_deleting())
            .map(|object| (object.clone(), digest(object.version())))
            .collect()
    }

    async fn reconcile(&self, federated: &Value) -> Result<()> {
        let spec = &federated["spec"];
        let namespace = stub("v1", "Namespace", "", federated.namespace());
        let copy = spec.get("template").unwrap_or(&namespace);
        let placed = spec["placement"]["clusters"].items();
        for member in &self.members {
            if !placed
                .iter()
                .any(|cluster| cluster["name"] == member.name())
            {
                continue;
            }
            if federated.annotation("kubefed.io/orphan") == "true" {
                set_managed(member, copy, Value::Null).await?;
            } else {
                member.remove(copy).await?;
            }
        }
        self.host.remove_finalizer(federated, FINALIZER).await
    }
}
