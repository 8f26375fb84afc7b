//! A person who has only what `karmada-gateway rbac` printed, and all that she has been told.

use std::sync::Mutex;

use anyhow::ensure;

use super::{BINARY, Client, Result, Transport, Value, World, json, wait, with};

/// What `karmada-gateway rbac` prints.
pub async fn rbac(args: &[&str]) -> Result<String> {
    let output = tokio::process::Command::new(&*BINARY)
        .arg("rbac")
        .args(args)
        .output()
        .await?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}

pub struct Team {
    pub user: String,
    /// The one of her three groups that the role is granted to.
    pub group: String,
    pub client: Client,
    told: Mutex<Vec<String>>,
}

impl Team {
    /// Grants a role in a namespace of member1 and member2, in one round.
    pub async fn new(world: &World, role: &str, namespace: &str) -> Result<Self> {
        let (user, group) = (world.unique("ann"), world.unique("team"));
        let grant = [
            "--role",
            role,
            "--namespace",
            namespace,
            "--user",
            &user,
            "--group",
            &group,
            "--team",
            &group,
            "--clusters=member1,member2",
            "--create-namespace",
        ];
        world
            .plane()
            .apply(&rbac(&[&grant[..], &["--for=karmada"]].concat()).await?)
            .await?;
        let in_members = rbac(&[&grant[..], &["--for=member"]].concat()).await?;
        let identity = [
            "--user",
            &user,
            "--group=all-staff",
            "--group",
            &group,
            "--group=cyclists",
        ];
        let client = Client::new(&world.gateway, Transport::Rest, &identity).await?;
        for member in ["member1", "member2"] {
            world.member(member).apply(&in_members).await?;
            let read = json!({"type": "configmaps", "namespace": namespace, "operationScope": "members", "clusters": [member]});
            wait::until("the grants to hold", || async {
                client.ok("ListResources", read.clone()).await.map(Some)
            })
            .await?;
        }
        Ok(Self {
            user,
            group,
            client,
            told: Mutex::default(),
        })
    }

    pub async fn ok(&self, rpc: &str, request: Value) -> Result<Value> {
        Ok(self.heard(rpc, self.client.ok(rpc, request).await?))
    }

    pub async fn problem(&self, rpc: &str, request: Value) -> Value {
        self.heard(rpc, self.client.problem(rpc, request).await)
    }

    /// Looks at a job's plan, runs it to success, and reads its log.
    pub async fn run(&self, rpc: &str, request: Value) -> Result<Value> {
        self.ok(rpc, with(&request, json!({"dryRun": true})))
            .await?;
        let job = self.client.run(rpc, request).await?;
        self.heard(
            rpc,
            self.client
                .collect("StreamJobEvents", json!({"id": job["id"]}))
                .await?,
        );
        Ok(self.heard(rpc, job))
    }

    fn heard(&self, rpc: &str, answer: Value) -> Value {
        self.told.lock().unwrap().push(format!("{rpc}: {answer}"));
        answer
    }

    #[track_caller]
    pub fn assert_never_told(&self, secrets: &[&str]) {
        let told = self.told.lock().unwrap();
        assert!(!told.is_empty());
        let leaks = Vec::from_iter(
            told.iter()
                .filter(|answer| secrets.iter().any(|secret| answer.contains(secret))),
        );
        assert!(leaks.is_empty(), "one of {secrets:?} is in {leaks:#?}");
    }
}
