//! The shared fleet, a gateway in front of it, and the means to start more.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Context;
use karmada_gateway_sandbox::{Cluster, Fleet, Gateway, Postgres, Spare};
use tokio::sync::OnceCell;

use super::{Client, Fault, Result, Tap, Transport, Value, json, wait};

/// The gateway that `./dev test` has built. Cargo puts it one folder above the tests' own binary.
pub static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let tests = std::env::current_exe().unwrap();
    tests.parent().unwrap().with_file_name("karmada-gateway")
});
pub const MEMBERS: [&str; 3] = ["member1", "member2", "member3"];

#[derive(Clone, Copy, Debug)]
pub enum Database {
    Sqlite,
    Postgres,
}

impl Database {
    pub const BOTH: [Self; 2] = [Self::Sqlite, Self::Postgres];
}

pub struct World {
    /// On PostgreSQL.
    pub gateway: Gateway,
    pub data_dir: PathBuf,
    pub fleet: Fleet,
    pub postgres: Postgres,
    names: AtomicUsize,
    spare: OnceCell<Spare>,
}

/// A data directory and a database, which outlive the gateways started on them.
pub struct Home {
    pub dir: PathBuf,
    pub args: Vec<String>,
}

impl Home {
    pub async fn start(&self, kubeconfig: &Path) -> Result<Gateway> {
        Gateway::start(&BINARY, kubeconfig, &self.dir, &self.args).await
    }

    /// Runs a job to success, and kills its gateway after each of these writes has been made but not answered.
    pub async fn run_with_kills(
        &self,
        tap: &Tap,
        writes: &[&[&str]],
        rpc: &str,
        request: Value,
    ) -> Result<Value> {
        let mut job = Value::Null;
        for needles in writes {
            let trap = tap.trap(Fault::HoldStored, needles);
            let mut gateway = self.start(&tap.kubeconfig).await?;
            if job.is_null() {
                job = Client::new(&gateway, Transport::Rest, &[])
                    .await?
                    .ok(rpc, request.clone())
                    .await?;
            }
            trap.sprung()
                .await
                .map_err(|error| error.context(format!("{rpc} {needles:?}")))?;
            gateway.process().kill();
        }
        let gateway = self.start(&tap.kubeconfig).await?;
        Client::new(&gateway, Transport::Rest, &[])
            .await?
            .run("GetJob", json!({"id": job["id"]}))
            .await
    }
}

impl World {
    pub async fn start() -> Result<Self> {
        let (fleet, postgres) =
            tokio::try_join!(Fleet::start(MEMBERS.len()), Postgres::start_without_scram())?;
        let home = Home {
            dir: fleet.dir().join("gateway"),
            args: vec!["--database-url".into(), postgres.create_database().await?],
        };
        let gateway = home.start(fleet.control_plane().kubeconfig()).await?;
        Ok(Self {
            gateway,
            data_dir: home.dir,
            fleet,
            postgres,
            names: AtomicUsize::new(1),
            spare: OnceCell::new(),
        })
    }

    /// The Works that write to a namespace. Only those that mention it are parsed, since tests poll this.
    pub async fn works_for(&self, namespace: &str) -> Result<Vec<Value>> {
        #[derive(serde::Deserialize)]
        struct List<'a> {
            #[serde(borrow)]
            items: Vec<&'a serde_json::value::RawValue>,
        }
        let request = self
            .plane()
            .request(http::Method::GET, "/apis/work.karmada.io/v1alpha1/works");
        let body = request.send().await?.error_for_status()?.bytes().await?;
        let list: List = serde_json::from_slice(&body)?;
        let mentioning = list
            .items
            .iter()
            .filter(|work| work.get().contains(namespace));
        let mut works: Vec<Value> = mentioning
            .map(|work| serde_json::from_str(work.get()))
            .collect::<Result<_, _>>()?;
        works.retain(|work| {
            work["spec"]["workload"]["manifests"][0]["metadata"]["namespace"] == namespace
        });
        Ok(works)
    }

    pub fn plane(&self) -> &Cluster {
        self.fleet.control_plane()
    }

    pub fn member(&self, name: &str) -> &Cluster {
        self.fleet.member(name).unwrap()
    }

    /// A cluster that is not joined. Only tests that run alone may use it, and they must leave it unjoined.
    pub async fn spare(&self) -> Result<&Cluster> {
        Ok(&self
            .spare
            .get_or_try_init(|| self.fleet.start_spare())
            .await?
            .cluster)
    }

    /// A name that no other test has.
    pub fn unique(&self, prefix: &str) -> String {
        format!("{prefix}-{}", self.names.fetch_add(1, Ordering::Relaxed))
    }

    pub async fn home(&self, database: Database) -> Result<Home> {
        let mut args = vec!["--job-lease".to_owned(), "3s".to_owned()];
        if let Database::Postgres = database {
            args.extend([
                "--database-url".to_owned(),
                self.postgres.create_database().await?,
            ]);
        }
        Ok(Home {
            dir: self.fleet.dir().join(self.unique("gateway")),
            args,
        })
    }

    /// A gateway of the test's own behind a tap, and a client with the kubeconfig's identity.
    pub async fn tapped(&self, transport: Transport) -> Result<(Tap, Gateway, Client)> {
        self.tapped_with(transport, &[]).await
    }

    /// The same, with more flags for `serve`.
    pub async fn tapped_with(
        &self,
        transport: Transport,
        flags: &[&str],
    ) -> Result<(Tap, Gateway, Client)> {
        let (tap, mut home) = (Tap::start(self).await?, self.home(Database::Sqlite).await?);
        home.args
            .extend(flags.iter().map(|flag| (*flag).to_owned()));
        let gateway = home.start(&tap.kubeconfig).await?;
        let client = Client::new(&gateway, transport, &[]).await?;
        Ok((tap, gateway, client))
    }

    /// A gateway of the test's own, with more flags for `serve`, and a client with the kubeconfig's identity.
    pub async fn gateway_with(
        &self,
        transport: Transport,
        flags: &[&str],
    ) -> Result<(Gateway, Client)> {
        let mut home = self.home(Database::Sqlite).await?;
        home.args
            .extend(flags.iter().map(|flag| (*flag).to_owned()));
        let gateway = home.start(self.plane().kubeconfig()).await?;
        let client = Client::new(&gateway, transport, &[]).await?;
        Ok((gateway, client))
    }

    /// What `serve` says as it refuses to start with these flags.
    pub async fn complaint_about(&self, flags: &[&str]) -> String {
        match self.gateway_with(Transport::Rest, flags).await {
            Ok(_) => panic!("serve started with {flags:?}"),
            Err(error) => format!("{error:#}"),
        }
    }

    /// A file that goes with the fleet.
    pub fn file(&self, content: &str) -> Result<PathBuf> {
        let path = self.fleet.dir().join(self.unique("file"));
        std::fs::write(&path, content)?;
        Ok(path)
    }

    /// The control plane's kubeconfig, with other credentials.
    pub fn kubeconfig_as(&self, user: Value) -> Result<String> {
        let mut config: Value = serde_json::from_slice(&std::fs::read(self.plane().kubeconfig())?)?;
        config["users"][0]["user"] = user;
        Ok(config.to_string())
    }

    pub async fn admin(&self, transport: Transport) -> Result<Client> {
        Client::new(&self.gateway, transport, &[]).await
    }

    pub async fn user(&self, transport: Transport, user: &str) -> Result<Client> {
        Client::new(&self.gateway, transport, &["--user", user]).await
    }

    /// What `karmadactl` prints, as the words of each line. It must be beside Karmada's other binaries.
    pub async fn karmadactl(&self, args: &str) -> Result<Vec<Vec<String>>> {
        let program = PathBuf::from(std::env::var("KARMADA_BIN")?).join("karmadactl");
        let mut command = tokio::process::Command::new(&program);
        command
            .args(args.split(' '))
            .env("KUBECONFIG", self.plane().kubeconfig());
        let output = command
            .env("HOME", self.fleet.dir())
            .env("NO_PROXY", "*")
            .output()
            .await;
        let output = output.with_context(|| format!("cannot run {}", program.display()))?;
        anyhow::ensure!(
            output.status.success(),
            "karmadactl {args}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(super::words(&String::from_utf8(output.stdout)?))
    }

    /// Binds `user` to RBAC rules in a namespace, or everywhere if it is empty, and waits for that to hold.
    pub async fn grant(
        &self,
        cluster: &Cluster,
        user: &str,
        namespace: &str,
        rules: Value,
    ) -> Result<()> {
        let name = self.unique("grant");
        let (role, path) = match namespace {
            "" => (
                "ClusterRole",
                "/apis/rbac.authorization.k8s.io/v1/clusterrole".to_owned(),
            ),
            _ => (
                "Role",
                format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/role"),
            ),
        };
        cluster
            .create(
                &format!("{path}s"),
                &json!({"metadata": {"name": name}, "rules": rules}),
            )
            .await?;
        let binding = json!({"metadata": {"name": name}, "roleRef": {"kind": role, "name": name}, "subjects": [{"kind": "User", "name": user}]});
        cluster.create(&format!("{path}bindings"), &binding).await?;
        let rule = &rules[0];
        let resource = rule["resources"][0].as_str().unwrap();
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let access = json!({"verb": rule["verbs"][0], "group": rule["apiGroups"][0], "resource": resource,
            "subresource": subresource, "namespace": namespace, "name": rule["resourceNames"][0]});
        until_allowed(cluster, user, access).await
    }

    /// Lets `user` use these verbs on one member's proxy, and waits until Karmada can impersonate them there.
    pub async fn grant_proxy(&self, user: &str, member: &str, verbs: &[&str]) -> Result<()> {
        let rule = json!({"apiGroups": ["cluster.karmada.io"], "resources": ["clusters/proxy"], "resourceNames": [member], "verbs": verbs});
        self.grant(self.plane(), user, "", json!([rule])).await?;
        let impersonator = "system:serviceaccount:karmada-cluster:karmada-impersonator";
        until_allowed(
            self.member(member),
            impersonator,
            json!({"verb": "impersonate", "resource": "users", "name": user}),
        )
        .await
    }
}

async fn until_allowed(cluster: &Cluster, user: &str, access: Value) -> Result<()> {
    let review = json!({"spec": {"user": user, "resourceAttributes": access}});
    wait::until(&format!("{user} to be allowed {access}"), || async {
        let answer = cluster
            .create(
                "/apis/authorization.k8s.io/v1/subjectaccessreviews",
                &review,
            )
            .await?;
        Ok((answer["status"]["allowed"] == true).then_some(()))
    })
    .await
}
