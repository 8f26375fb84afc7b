//! A control plane and its members, on loopback.

mod join;
mod karmada;
mod real;
mod servers;

use std::path::Path;

use anyhow::{Context, Result};
use futures::future::try_join_all;

use crate::{Cluster, Mode, cluster::client_trusting, controller::Task, metrics, node, standin};
pub(crate) use join::{CLUSTERS, grant};
use karmada::Installation;
pub(crate) use karmada::{install_crd, register_cluster_api};
pub(crate) use real::{CONTROLLER_MANAGER, SCHEDULER, SEARCH};
pub(crate) use servers::Servers;

/// The user behind every kubeconfig that a fleet writes. It is in `system:masters`.
pub const ADMIN: &str = "system:admin";

/// Real Kubernetes API servers and controllers, joined under Karmada or its stand-in.
///
/// The stand-in and the nodes are tasks on the runtime that started the fleet, so that runtime must
/// keep running. Dropping the fleet stops everything and removes its folder.
pub struct Fleet {
    mode: Mode,
    control_plane: Cluster,
    members: Vec<Cluster>,
    _tasks: Vec<Task>,
    servers: Servers,
}

/// A cluster to join and unjoin.
pub struct Spare {
    pub cluster: Cluster,
    _node: Task,
}

impl Fleet {
    /// Returns once `member1` to `member<members>` are Ready and answer through the cluster proxy.
    pub async fn start(members: usize) -> Result<Self> {
        let installation = Installation::from_env()?;
        let servers = Servers::start().await?;
        let (control_plane, members, tasks) = servers
            .unless_one_stops(assemble(&servers, &installation, members))
            .await?;
        Ok(Self {
            mode: installation.mode(),
            control_plane,
            members,
            _tasks: tasks,
            servers,
        })
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// A scratch folder that goes with the fleet. Every server's log is in its `logs` folder.
    pub fn dir(&self) -> &Path {
        self.servers.dir()
    }

    pub fn control_plane(&self) -> &Cluster {
        &self.control_plane
    }

    pub fn members(&self) -> &[Cluster] {
        &self.members
    }

    pub fn member(&self, name: &str) -> Result<&Cluster> {
        let found = self.members.iter().find(|member| member.name() == name);
        found.with_context(|| format!("the fleet has no member called {name}"))
    }

    /// Starts one more cluster like the members, and does not join it. A fleet can have one such.
    pub async fn start_spare(&self) -> Result<Spare> {
        let starting = start_member(&self.servers, self.members.len() + 1);
        let (cluster, node) = self.servers.unless_one_stops(starting).await?;
        Ok(Spare {
            cluster,
            _node: node,
        })
    }

    /// Has Karmada's own agent register a cluster in Pull mode, and returns once it is Ready and answers through the proxy.
    pub async fn start_agent(&self, cluster: &Cluster, name: &str) -> Result<()> {
        real::start_agent(&self.servers, &self.control_plane, cluster, name)?;
        self.servers
            .unless_one_stops(join::until_usable(&self.control_plane, name))
            .await
    }

    /// Stops that agent, and then deletes its Cluster. Whatever runs in the cluster stays.
    pub async fn stop_agent(&self, name: &str) -> Result<()> {
        self.servers.stop(|server| server == real::AGENT);
        join::remove_alias(&self.control_plane, name).await
    }

    /// Registers `member1` once more as `name`, at `endpoint`, without waiting for it to be Ready.
    ///
    /// The cluster proxy works through an alias as it does for `member1`. Karmada's controllers can
    /// only read through it, so nothing placed on the alias, or withdrawn from it, touches `member1`.
    pub async fn add_alias(&self, name: &str, endpoint: &str) -> Result<()> {
        join::add_alias(&self.control_plane, self.member("member1")?, name, endpoint).await
    }

    /// Like [`Self::add_alias`], for any member at its own endpoint.
    pub(crate) async fn add_alias_of(&self, member: &Cluster, name: &str) -> Result<()> {
        join::add_alias(&self.control_plane, member, name, member.server()).await
    }

    /// A client that trusts the fleet's servers, and a gateway started with [`Self::gateway_tls_args`].
    pub fn http_client(&self) -> Result<reqwest::ClientBuilder> {
        client_trusting(&self.servers.pki.ca)
    }

    /// A certificate and its key, as PEM, with which `user` can log in to any of the clusters until `expiry`.
    pub fn client_certificate(
        &self,
        user: &str,
        expiry: std::time::SystemTime,
    ) -> Result<(String, String)> {
        self.servers.pki.client_certificate(user, expiry)
    }

    /// The file of the authority that signed that gateway's certificate.
    pub fn authority(&self) -> std::path::PathBuf {
        self.servers.pki.dir().join("ca.crt")
    }

    pub fn gateway_tls_args(&self) -> [String; 2] {
        let pki = &self.servers.pki;
        [
            pki.flag("tls-cert", "tls.crt"),
            pki.flag("tls-key", "tls.key"),
        ]
    }

    /// Starts karmada-search, and returns its process id.
    pub(crate) async fn start_search(&self, program: &Path) -> Result<u32> {
        real::start_search(&self.servers, &self.control_plane, program).await
    }

    pub(crate) async fn stop_search(&self) -> Result<()> {
        real::stop_search(&self.servers, &self.control_plane).await
    }

    /// Kills a cluster's API server, and returns once a new one is ready.
    pub(crate) async fn restart_api_server(&self, cluster: &Cluster) -> Result<()> {
        self.servers.run_api_server(cluster).await
    }

    /// Freezes or thaws real Karmada's controller manager.
    pub fn set_controllers_frozen(&self, is_frozen: bool) {
        self.set_frozen(CONTROLLER_MANAGER, is_frozen);
    }

    /// Sends SIGSTOP or SIGCONT to a server, which is named as its log is.
    pub(crate) fn set_frozen(&self, server: &str, is_frozen: bool) {
        self.servers.set_frozen(server, is_frozen);
    }

    pub(crate) fn etcd_url(&self) -> &str {
        &self.servers.etcd_url
    }

    /// Stops Karmada's and Kubernetes' controller managers. The clusters stay as they were last reported.
    pub(crate) fn stop_controllers(&self) {
        self.servers.stop(|name| name.ends_with(CONTROLLER_MANAGER));
    }

    /// Returns once the alias's Cluster is gone.
    pub async fn remove_alias(&self, name: &str) -> Result<()> {
        anyhow::ensure!(
            self.member(name).is_err(),
            "{name} is a member, not an alias"
        );
        join::remove_alias(&self.control_plane, name).await
    }
}

async fn assemble(
    servers: &Servers,
    installation: &Installation,
    members: usize,
) -> Result<(Cluster, Vec<Cluster>, Vec<Task>)> {
    let members = try_join_all((1..=members).map(|number| start_member(servers, number)));
    let ((plane, mut tasks), members) =
        tokio::try_join!(start_control_plane(servers, installation), members)?;
    let (members, nodes): (Vec<_>, Vec<_>) = members.into_iter().unzip();
    tasks.extend(nodes);
    let joined = try_join_all(members.iter().map(|member| join::join(&plane, member))).await;
    joined.with_context(|| servers.log_tail(installation.controllers_name()))?;
    Ok((plane, members, tasks))
}

async fn start_control_plane(
    servers: &Servers,
    installation: &Installation,
) -> Result<(Cluster, Vec<Task>)> {
    let plane = servers
        .start_api_server("karmada", "StorageObjectInUseProtection,ServiceAccount")
        .await?;
    installation.prepare(&plane).await?;
    let tasks = match installation {
        Installation::Real { bin, manifests } => real::start(servers, &plane, bin, manifests)
            .await
            .map(|()| Vec::new())?,
        Installation::StandIn { .. } => standin::start(servers, &plane).await?,
    };
    // Last, because the garbage collector looks for new kinds only every 30 seconds.
    servers.start_controllers(
        &plane,
        "namespace,garbagecollector,serviceaccount-token,clusterrole-aggregation",
    )?;
    Ok((plane, tasks))
}

async fn start_member(servers: &Servers, number: usize) -> Result<(Cluster, Task)> {
    // With no kubelet to renew its lease, the node would be tainted and its pods evicted.
    let member = servers
        .start_api_server(&format!("member{number}"), "TaintNodesByCondition")
        .await?;
    metrics::install(&member).await?;
    servers.start_controllers(&member, "*,-nodelifecycle,-nodeipam,-podgc")?;
    let log = servers.log(&format!("{}-node", member.name()));
    let node = node::start(&member, &servers.pki, &log).await?;
    Ok((member, node))
}
