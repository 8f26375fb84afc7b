//! The processes of one fleet: etcd, and whatever is started on top of it.

use std::{
    collections::HashMap,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::Mutex,
    time::Duration,
};

use anyhow::{Error, Result, anyhow};
use tokio::net::TcpStream;
use uuid::Uuid;

use super::ADMIN;
use crate::{
    Cluster, Process,
    pki::{FRONT_PROXY, Pki},
    ports, process, programs,
    scratch::Scratch,
    wait,
};

pub(crate) struct Servers {
    // Declared before `scratch`, so that they stop before their folder goes.
    running: Mutex<Vec<(String, Process)>>,
    api_server_flags: Mutex<HashMap<String, Vec<String>>>,
    api_server: PathBuf,
    controller_manager: PathBuf,
    pub pki: Pki,
    pub etcd_url: String,
    scratch: Scratch,
}

impl Servers {
    /// Finds the programs, makes the certificates and starts etcd.
    pub(super) async fn start() -> Result<Self> {
        let etcd = programs::find("etcd").await?;
        let api_server = programs::find("kube-apiserver").await?;
        let controller_manager = programs::find("kube-controller-manager").await?;
        let scratch = Scratch::new()?;
        fs::create_dir(scratch.path().join("logs"))?;
        let port = ports::reserve()?;
        let servers = Self {
            running: Mutex::default(),
            api_server_flags: Mutex::default(),
            api_server,
            controller_manager,
            pki: Pki::generate(scratch.path().join("pki"))?,
            etcd_url: format!("http://127.0.0.1:{port}"),
            scratch,
        };
        servers.spawn("etcd", &etcd, servers.etcd_flags()?)?;
        servers
            .unless_one_stops(servers.await_port("etcd", port))
            .await?;
        Ok(servers)
    }

    pub fn dir(&self) -> &Path {
        self.scratch.path()
    }

    pub fn log(&self, name: &str) -> PathBuf {
        self.dir().join(format!("logs/{name}.log"))
    }

    pub fn log_tail(&self, name: &str) -> String {
        process::log_tail(&self.log(name))
    }

    pub fn spawn(
        &self,
        name: &str,
        program: &Path,
        flags: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Result<()> {
        let mut command = Command::new(program);
        command
            .args(flags)
            .current_dir(self.dir())
            .env("NO_PROXY", "*")
            .env("no_proxy", "*");
        // Inside a pod, this would turn a server towards the cluster that hosts it.
        command.env_remove("KUBERNETES_SERVICE_HOST");
        let process = Process::spawn(name, command, &self.log(name))?;
        self.running
            .lock()
            .unwrap()
            .push((name.to_owned(), process));
        Ok(())
    }

    pub(super) fn pid(&self, name: &str) -> Option<u32> {
        let running = self.running.lock().unwrap();
        running
            .iter()
            .find(|(it, _)| it == name)
            .map(|(_, process)| process.pid())
    }

    pub(super) fn set_frozen(&self, name: &str, is_frozen: bool) {
        let mut running = self.running.lock().unwrap();
        if let Some((_, process)) = running.iter_mut().find(|(it, _)| it == name) {
            process.set_frozen(is_frozen);
        }
    }

    pub(super) fn stop(&self, is_meant: impl Fn(&str) -> bool) {
        self.running
            .lock()
            .unwrap()
            .retain(|(name, _)| !is_meant(name));
    }

    /// Runs `work`, but fails as soon as any server exits.
    pub(super) async fn unless_one_stops<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let first_exit = async {
            loop {
                if let Some(failure) = self.failure() {
                    return failure;
                }
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        tokio::select! {
            outcome = work => outcome.map_err(|error| self.failure().unwrap_or(error)),
            failure = first_exit => Err(failure),
        }
    }

    /// Repeats `probe` until it succeeds. Giving up shows the log of the server `name`.
    pub async fn await_ready<T, F>(&self, name: &str, mut probe: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let attempt = || futures::TryFutureExt::map_ok(probe(), Some);
        let outcome = wait::until(&format!("{name} to be ready"), attempt).await;
        outcome.map_err(|error| anyhow!("{error:#}\n{}", self.log_tail(name)))
    }

    pub async fn await_port(&self, name: &str, port: u16) -> Result<()> {
        let connect = || async { Ok(TcpStream::connect(("127.0.0.1", port)).await?) };
        self.await_ready(name, connect).await.map(drop)
    }

    pub(super) async fn start_api_server(
        &self,
        name: &str,
        admission_off: &str,
    ) -> Result<Cluster> {
        let (port, token) = (ports::reserve()?, Uuid::new_v4().simple().to_string());
        let kubeconfig = self.dir().join(format!("{name}.kubeconfig"));
        let cluster = Cluster::new(
            name,
            &format!("https://127.0.0.1:{port}"),
            &self.pki.ca,
            &token,
            kubeconfig,
        )?;
        cluster.write_kubeconfig(&self.pki.ca)?;
        fs::write(
            self.pki.dir().join(format!("{name}.csv")),
            format!("{token},{ADMIN},admin,system:masters\n"),
        )?;

        let mut flags = self.api_server_flags(name);
        flags.extend(self.pki.serving_flags(port));
        flags.push(format!("--disable-admission-plugins={admission_off}"));
        self.api_server_flags
            .lock()
            .unwrap()
            .insert(name.to_owned(), flags);
        self.run_api_server(&cluster).await?;
        Ok(cluster)
    }

    /// Kills the cluster's API server, if it runs, and starts it.
    pub(super) async fn run_api_server(&self, cluster: &Cluster) -> Result<()> {
        let process = format!("{}-kube-apiserver", cluster.name());
        self.stop(|name| name == process);
        let flags = self.api_server_flags.lock().unwrap()[cluster.name()].clone();
        self.spawn(&process, &self.api_server, flags)?;
        self.await_ready(&process, || cluster.check_ready(Duration::from_secs(10)))
            .await
    }

    pub(super) fn start_controllers(&self, cluster: &Cluster, controllers: &str) -> Result<()> {
        let fixed = [
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=200",
            "--kube-api-burst=400",
            // How long a claim made before its volume stays unbound.
            "--pvclaimbinder-sync-period=3s",
        ];
        let flags = [
            format!("--kubeconfig={}", cluster.kubeconfig().display()),
            format!("--controllers={controllers}"),
            // The default is a system folder, which the controller would create.
            format!(
                "--flex-volume-plugin-dir={}",
                self.dir().join("volume-plugins").display()
            ),
            self.pki.flag("root-ca-file", "ca.crt"),
            self.pki
                .flag("service-account-private-key-file", "tokens.key"),
        ];
        let name = format!("{}-kube-controller-manager", cluster.name());
        self.spawn(
            &name,
            &self.controller_manager,
            fixed.map(String::from).into_iter().chain(flags),
        )
    }

    fn failure(&self) -> Option<Error> {
        let mut running = self.running.lock().unwrap();
        running
            .iter_mut()
            .find_map(|(_, process)| process.has_exited().then(|| process.failure()))
    }

    fn etcd_flags(&self) -> Result<[String; 8]> {
        let peer_url = format!("http://127.0.0.1:{}", ports::reserve()?);
        Ok([
            "--data-dir=etcd".to_owned(),
            "--unsafe-no-fsync".to_owned(),
            "--quota-backend-bytes=8000000000".to_owned(),
            format!("--listen-client-urls={}", self.etcd_url),
            format!("--advertise-client-urls={}", self.etcd_url),
            format!("--listen-peer-urls={peer_url}"),
            format!("--initial-advertise-peer-urls={peer_url}"),
            format!("--initial-cluster=default={peer_url}"),
        ])
    }

    fn api_server_flags(&self, name: &str) -> Vec<String> {
        let fixed = [
            "--authorization-mode=RBAC",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--allow-privileged",
            // The stand-in node speaks WebSocket, which the API server would translate to SPDY.
            "--feature-gates=TranslateStreamCloseWebsocketRequests=false",
            "--requestheader-username-headers=X-Remote-User",
            "--requestheader-group-headers=X-Remote-Group",
            "--requestheader-extra-headers-prefix=X-Remote-Extra-",
        ];
        // Members have both IP families, and the control plane only one, as Karmada's installers set it up.
        let second_range = if name.starts_with("member") {
            ",fd00:96::/112"
        } else {
            ""
        };
        let flags = [
            format!("--service-cluster-ip-range=10.96.0.0/12{second_range}"),
            format!("--etcd-servers={}", self.etcd_url),
            format!("--etcd-prefix=/{name}"),
            format!("--service-account-issuer=https://{name}.invalid"),
            format!("--requestheader-allowed-names={FRONT_PROXY}"),
            self.pki.flag("token-auth-file", &format!("{name}.csv")),
            self.pki.flag("client-ca-file", "ca.crt"),
            self.pki.flag("kubelet-certificate-authority", "ca.crt"),
            self.pki
                .flag("kubelet-client-certificate", &format!("{FRONT_PROXY}.crt")),
            self.pki
                .flag("kubelet-client-key", &format!("{FRONT_PROXY}.key")),
            self.pki.flag("service-account-key-file", "tokens.pub"),
            self.pki
                .flag("service-account-signing-key-file", "tokens.key"),
            self.pki
                .flag("requestheader-client-ca-file", "front-ca.crt"),
            self.pki
                .flag("proxy-client-cert-file", &format!("{FRONT_PROXY}.crt")),
            self.pki
                .flag("proxy-client-key-file", &format!("{FRONT_PROXY}.key")),
        ];
        fixed.map(String::from).into_iter().chain(flags).collect()
    }
}
