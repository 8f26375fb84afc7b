//! What a control plane holds in both modes, before any member joins.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::try_join_all;
use serde_json::{Value, json};

use super::{ADMIN, Servers, real};
use crate::{
    Cluster, Mode,
    cluster::parse_documents,
    mode,
    object::{Object, stub},
    standin, wait,
};

pub(super) enum Installation {
    Real { bin: PathBuf, manifests: PathBuf },
    StandIn { manifests: Option<PathBuf> },
}

impl Installation {
    /// Fails at once on a folder that lacks something, before any server has started.
    pub fn from_env() -> Result<Self> {
        let manifests = mode::karmada_manifests();
        if let Some(manifests) = &manifests {
            crd_files(manifests)?;
        }
        let Some(bin) = mode::karmada_bin() else {
            return Ok(Self::StandIn { manifests });
        };
        let manifests =
            manifests.context("KARMADA_BIN is set, so KARMADA_MANIFESTS must be too")?;
        real::check(&bin, &manifests)?;
        Ok(Self::Real { bin, manifests })
    }

    pub fn mode(&self) -> Mode {
        match self {
            Self::Real { .. } => Mode::Real,
            Self::StandIn { .. } => Mode::StandIn,
        }
    }

    /// Whose log explains a member that does not turn Ready.
    pub fn controllers_name(&self) -> &'static str {
        match self {
            Self::Real { .. } => real::CONTROLLER_MANAGER,
            Self::StandIn { .. } => standin::NAME,
        }
    }

    pub async fn prepare(&self, plane: &Cluster) -> Result<()> {
        let definitions = match self {
            Self::Real { manifests, .. }
            | Self::StandIn {
                manifests: Some(manifests),
            } => read_crds(manifests)?,
            Self::StandIn { manifests: None } => standin::permissive_crds(),
        };
        try_join_all(
            definitions
                .iter()
                .map(|definition| install_crd(plane, definition)),
        )
        .await?;
        for namespace in ["karmada-system", "karmada-cluster"] {
            plane
                .insert(&stub("v1", "Namespace", "", namespace))
                .await?;
        }
        // Members let the proxy impersonate only subjects bound to it by name, administrators included.
        let rule = json!({
            "apiGroups": ["cluster.karmada.io"], "resources": ["clusters/proxy"], "verbs": ["*"],
        });
        let admin = json!({"kind": "User", "name": ADMIN});
        super::join::grant(plane, "cluster-proxy-admin", json!([rule]), admin).await
    }
}

fn crd_files(manifests: &Path) -> Result<Vec<PathBuf>> {
    let folder = manifests.join("crds");
    let entries = fs::read_dir(&folder)
        .with_context(|| format!("KARMADA_MANIFESTS: cannot read {}", folder.display()))?;
    let paths = entries.flatten().map(|entry| entry.path());
    let files: Vec<_> = paths
        .filter(|path| path.extension().is_some_and(|end| end == "yaml"))
        .collect();
    ensure!(
        !files.is_empty(),
        "KARMADA_MANIFESTS: {} holds no .yaml file",
        folder.display()
    );
    Ok(files)
}

fn read_crds(manifests: &Path) -> Result<Vec<Value>> {
    let mut definitions = Vec::new();
    for file in crd_files(manifests)? {
        let documents = parse_documents(&fs::read_to_string(&file)?);
        definitions.extend(documents.with_context(|| format!("cannot read {}", file.display()))?);
    }
    Ok(definitions)
}

pub(crate) async fn install_crd(plane: &Cluster, definition: &Value) -> Result<()> {
    plane.insert(definition).await?;
    let spec = &definition["spec"];
    let stored = spec["versions"]
        .items()
        .iter()
        .find(|version| version["storage"] == true);
    let version = stored.context("a CRD has no storage version")?["name"].text();
    let api_version = format!("{}/{version}", spec["group"].text());
    let served = || async {
        plane
            .collection(&api_version, spec["names"].kind(), "")
            .await
            .map(Some)
    };
    wait::until(&format!("{} to be served", definition.name()), served)
        .await
        .map(drop)
}

/// Routes `cluster.karmada.io` to the server `name` on a loopback port, behind the plane's RBAC.
pub(crate) async fn register_cluster_api(
    servers: &Servers,
    plane: &Cluster,
    name: &str,
    port: u16,
) -> Result<()> {
    register_api(servers, plane, name, "cluster.karmada.io", port).await?;
    servers
        .await_ready(name, || plane.get(super::join::CLUSTERS))
        .await?;
    servers
        .await_ready(name, || check_discoverable(plane))
        .await
}

pub(super) async fn register_api(
    servers: &Servers,
    plane: &Cluster,
    name: &str,
    group: &str,
    port: u16,
) -> Result<()> {
    servers.await_port(name, port).await?;
    let mut service = stub("v1", "Service", "karmada-system", &group.replace('.', "-"));
    service["spec"] = json!({"type": "ExternalName", "externalName": "localhost"});
    plane.insert(&service).await?;
    let mut api = api_service(group);
    api["spec"] = json!({
        "group": group, "version": "v1alpha1",
        "groupPriorityMinimum": 2000, "versionPriority": 10,
        "caBundle": BASE64_STANDARD.encode(&servers.pki.ca),
        "service": {"namespace": service.namespace(), "name": service.name(), "port": port},
    });
    plane.insert(&api).await.map(drop)
}

pub(super) fn api_service(group: &str) -> Value {
    stub(
        "apiregistration.k8s.io/v1",
        "APIService",
        "",
        &format!("v1alpha1.{group}"),
    )
}

/// Aggregated discovery learns of a group some time after the group starts to answer.
async fn check_discoverable(plane: &Cluster) -> Result<()> {
    let format = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
    let request = plane
        .request(http::Method::GET, "/apis")
        .header(http::header::ACCEPT, format);
    let groups: Value = request.send().await?.json().await?;
    let is_listed = |group: &Value| {
        group.name() == "cluster.karmada.io" && group["versions"][0]["freshness"] == "Current"
    };
    ensure!(
        groups["items"].items().iter().any(is_listed),
        "discovery does not list clusters"
    );
    Ok(())
}
