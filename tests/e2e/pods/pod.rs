//! The pod `web`, in a namespace of its own, and ways to make it log and to look at its streams.

use futures::StreamExt;
use karmada_gateway_sandbox::Cluster;

use super::session::{EXEC, Session};
use crate::support::*;

pub const LOGS: &str = "StreamPodLogs";
pub const MANIFESTS: &str = include_str!("../fixtures/pod.yaml");
const LOG: &str = "log.stand-in.invalid/main";

pub struct Pod<'a> {
    pub app: App<'a>,
    world: &'a World,
}

impl<'a> Pod<'a> {
    pub async fn start(world: &'a World) -> Result<Self> {
        let app = App::install(world, MANIFESTS, 1).await?;
        Ok(Self { app, world })
    }

    /// A request that names the pod, with these further fields.
    pub fn request(&self, fields: Value) -> Value {
        let pod = json!({"name": "web", "namespace": self.app.namespace, "operationScope": "members", "cluster": "member1"});
        with(&pod, fields)
    }

    pub fn path(&self) -> String {
        self.app.path("/api/v1/pods") + "/web"
    }

    /// Follows the log from now on.
    pub async fn follow(&self, client: &Client, fields: Value) -> Messages {
        let request = with(&self.request(json!({"follow": true, "tail": 0})), fields);
        client.stream(LOGS, request).await.unwrap()
    }

    /// Starts a shell, and sees it answer.
    pub async fn shell(&self, client: &Client, transport: Transport, fields: Value) -> Session {
        let request = with(
            &self.request(json!({"command": ["sh"], "stdin": true})),
            fields,
        );
        let mut shell = Session::open(client, transport, EXEC, request)
            .await
            .unwrap();
        assert_eq!(shell.ask("echo ready").await, "ready\n");
        shell
    }

    /// Adds a line to the log, and sees a follower get it.
    pub async fn assert_followed(&self, follower: &mut Messages, line: &str) -> Result<()> {
        let pod = self.app.member.get(&self.path()).await?;
        let log = pod["metadata"]["annotations"][LOG].as_str().unwrap();
        self.set_log(&format!("{log}{line}\n")).await?;
        assert_eq!(follower.next().await.unwrap().unwrap()["text"], line);
        Ok(())
    }

    pub async fn set_log(&self, log: &str) -> Result<()> {
        let patch = json!({"metadata": {"annotations": {LOG: log}}});
        self.app
            .member
            .merge_patch(&self.path(), &patch)
            .await
            .map(drop)
    }

    /// Waits until the node has just these streams open to the pod, such as `logs exec`.
    pub async fn until_streams_are(&self, expected: &str) -> Result<()> {
        let client = self.world.admin(Transport::Grpc).await?;
        wait::until(&format!("the open streams to be {expected:?}"), || async {
            let request = self.request(json!({"command": ["who"]}));
            let session = Session::open(&client, Transport::Grpc, EXEC, request).await;
            let open = session.unwrap().finish().await.text();
            anyhow::ensure!(open.trim() == expected, "they are {open:?}");
            Ok(Some(()))
        })
        .await
    }

    /// Lets `user` use these verbs on these resources, in the pod's namespace.
    pub async fn grant(&self, user: &str, resources: &[&str], verbs: &[&str]) -> Result<()> {
        let rules = json!([{"apiGroups": [""], "resources": resources, "verbs": verbs}]);
        (self.world)
            .grant(self.app.member, user, &self.app.namespace, rules)
            .await
    }

    /// A new user who may read the pod's logs and enter it.
    pub async fn operator(&self) -> Result<String> {
        let user = self.world.unique("operator");
        let (resources, verbs) = (
            ["pods/log", "pods/exec", "pods/attach", "pods"],
            ["get", "create"],
        );
        self.world.grant_proxy(&user, "member1", &verbs).await?;
        self.grant(&user, &resources, &verbs).await?;
        Ok(user)
    }
}

/// Deletes those bindings in a collection that name `user`.
pub async fn revoke(cluster: &Cluster, bindings: &str, user: &str) -> Result<()> {
    let all = cluster.get(bindings).await?;
    let all = all["items"].as_array().unwrap().iter();
    for binding in all.filter(|binding| binding["subjects"][0]["name"] == user) {
        let name = binding["metadata"]["name"].as_str().unwrap();
        cluster.delete(&format!("{bindings}/{name}")).await?;
    }
    Ok(())
}

/// The problem that a log ends with.
pub async fn failure_of(log: Messages) -> Value {
    let last = log.collect::<Vec<_>>().await.pop();
    last.expect("the log ended as if complete").unwrap_err()
}
