//! Karmada's own servers.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::{
    Servers,
    karmada::{api_service, register_api},
    register_cluster_api,
};
use crate::{Cluster, mode, ports};

pub(super) const AGENT: &str = "agent";
const AGGREGATED_API_SERVER: &str = "aggregated-apiserver";
pub(crate) const CONTROLLER_MANAGER: &str = "controller-manager";
pub(crate) const SCHEDULER: &str = "scheduler";
pub(crate) const SEARCH: &str = "karmada-search";
const SEARCH_GROUP: &str = "search.karmada.io";
const WEBHOOK: &str = "webhook";
const WEBHOOK_CONFIGURATION: &str = "webhook-configuration.yaml";

pub(super) fn check(bin: &Path, manifests: &Path) -> Result<()> {
    for program in [
        AGGREGATED_API_SERVER,
        CONTROLLER_MANAGER,
        SCHEDULER,
        WEBHOOK,
    ] {
        ensure!(
            bin.join(program).is_file(),
            "KARMADA_BIN: {} holds no {program}",
            bin.display()
        );
    }
    let is_there = manifests.join(WEBHOOK_CONFIGURATION).is_file();
    ensure!(
        is_there,
        "KARMADA_MANIFESTS: {} holds no {WEBHOOK_CONFIGURATION}",
        manifests.display()
    );
    Ok(())
}

pub(super) async fn start(
    servers: &Servers,
    plane: &Cluster,
    bin: &Path,
    manifests: &Path,
) -> Result<()> {
    let karmada = Karmada {
        servers,
        plane,
        bin,
    };
    tokio::try_join!(
        karmada.start_cluster_api(),
        karmada.start_webhook(manifests)
    )?;
    let failover = [
        "--feature-gates=Failover=true",
        "--enable-no-execute-taint-eviction",
    ];
    let rates = rate_flags();
    let common = Vec::from_iter(
        rates
            .iter()
            .map(String::as_str)
            .chain(["--leader-elect=false"]),
    );
    karmada.start_component(CONTROLLER_MANAGER, &[&common[..], &failover].concat())?;
    karmada.start_component(SCHEDULER, &common)
}

/// Starts the agent that registers `member` in Pull mode. It makes the accounts and Secrets for the cluster proxy too.
pub(super) fn start_agent(
    servers: &Servers,
    plane: &Cluster,
    member: &Cluster,
    name: &str,
) -> Result<()> {
    let bin = mode::karmada_bin().context("Pull mode needs real Karmada")?;
    ensure!(
        bin.join(AGENT).is_file(),
        "KARMADA_BIN: {} holds no {AGENT}",
        bin.display()
    );
    let flags = [
        format!("--kubeconfig={}", member.kubeconfig().display()),
        format!("--karmada-kubeconfig={}", plane.kubeconfig().display()),
        format!("--cluster-name={name}"),
        format!("--cluster-api-endpoint={}", member.server()),
        format!(
            "--health-probe-bind-address=127.0.0.1:{}",
            ports::reserve()?
        ),
        "--metrics-bind-address=0".to_owned(),
        "--leader-elect=false".to_owned(),
    ];
    servers.spawn(AGENT, &bin.join(AGENT), flags)
}

pub(super) async fn start_search(
    servers: &Servers,
    plane: &Cluster,
    program: &Path,
) -> Result<u32> {
    let port = start_extension(servers, plane, SEARCH, program)?;
    register_api(servers, plane, SEARCH, SEARCH_GROUP, port).await?;
    let registries = format!("/apis/{SEARCH_GROUP}/v1alpha1/resourceregistries");
    servers
        .await_ready(SEARCH, || plane.get(&registries))
        .await?;
    servers.pid(SEARCH).context("karmada-search has stopped")
}

pub(super) async fn stop_search(servers: &Servers, plane: &Cluster) -> Result<()> {
    plane.remove(&api_service(SEARCH_GROUP)).await?;
    servers.stop(|name| name == SEARCH);
    Ok(())
}

/// Starts a server that extends the control plane's API, and returns its port.
fn start_extension(servers: &Servers, plane: &Cluster, name: &str, program: &Path) -> Result<u16> {
    let port = ports::reserve()?;
    let mut flags = Vec::from(servers.pki.serving_flags(port));
    flags.push(format!("--etcd-servers={}", servers.etcd_url));
    for flag in [
        "kubeconfig",
        "authentication-kubeconfig",
        "authorization-kubeconfig",
    ] {
        flags.push(format!("--{flag}={}", plane.kubeconfig().display()));
    }
    servers.spawn(name, program, flags)?;
    Ok(port)
}

/// Karmada's own limit on its requests to the control plane stands, unless `KARMADA_QPS` sets another.
fn rate_flags() -> Vec<String> {
    let rate = std::env::var("KARMADA_QPS")
        .ok()
        .filter(|rate| !rate.is_empty());
    rate.iter()
        .flat_map(|rate| ["qps", "burst"].map(|flag| format!("--kube-api-{flag}={rate}")))
        .collect()
}

struct Karmada<'a> {
    servers: &'a Servers,
    plane: &'a Cluster,
    bin: &'a Path,
}

impl Karmada<'_> {
    async fn start_cluster_api(&self) -> Result<()> {
        let program = self.bin.join(AGGREGATED_API_SERVER);
        let port = start_extension(self.servers, self.plane, AGGREGATED_API_SERVER, &program)?;
        register_cluster_api(self.servers, self.plane, AGGREGATED_API_SERVER, port).await
    }

    async fn start_webhook(&self, manifests: &Path) -> Result<()> {
        let port = ports::reserve()?;
        let listen = format!("--secure-port={port}");
        let certificates = format!("--cert-dir={}", self.servers.pki.dir().display());
        let flags = [
            "--bind-address=127.0.0.1",
            &listen,
            &certificates,
            "--allow-no-execute-taint-policy",
        ];
        self.start_component(WEBHOOK, &flags)?;
        self.servers.await_port(WEBHOOK, port).await?;
        let configuration = fs::read_to_string(manifests.join(WEBHOOK_CONFIGURATION))?
            .replace(
                "karmada-webhook.karmada-system.svc:443",
                &format!("127.0.0.1:{port}"),
            )
            .replace(
                "{{caBundle}}",
                &BASE64_STANDARD.encode(&self.servers.pki.ca),
            );
        self.plane.apply(&configuration).await
    }

    fn start_component(&self, name: &str, extra: &[&str]) -> Result<()> {
        let kubeconfig = format!("--kubeconfig={}", self.plane.kubeconfig().display());
        let health = format!(
            "--health-probe-bind-address=127.0.0.1:{}",
            ports::reserve()?
        );
        let common = [&kubeconfig, &health, "--metrics-bind-address=0"];
        self.servers
            .spawn(name, &self.bin.join(name), common.iter().chain(extra))
    }
}
