//! Taking objects over from a live KubeFed, which a stand-in plays on member3.

use std::time::Duration;

use karmada_gateway_sandbox::Cluster;
use tokio::sync::OnceCell;

use crate::kubefed::{FEDERATED, apply_converted, as_kubefed_makes_it, stage_converted};
use crate::support::*;

const TYPES: &str = "/apis/types.kubefed.io/v1beta1";
const FINALIZER: &str = "kubefed.io/sync-controller";
/// Each Federated type's plural, its target's collection, and the members that the fixture puts it in.
const COPIES: [(&str, &str, &[&str]); 2] = [
    (
        "federateddeployments",
        "/apis/apps/v1/deployments",
        &["member1", "member2"],
    ),
    ("federatedsecrets", "/api/v1/secrets", &["member1"]),
];

pub fn register(suite: &mut Suite) {
    rpcs! { CreateHandover: CreateHandoverRequest => CreateHandoverResponse }
    each!(
        suite,
        Transport::BOTH,
        [a_dry_run_shows_the_originals_and_what_stands_in_the_way]
    );
    tests!(
        suite,
        [
            a_handover_that_is_killed_at_each_step_keeps_every_pod,
            a_handover_by_name_leaves_the_rest_federated_and_an_edit_stops_it,
        ]
    );
}

struct Federation<'a> {
    apps: [App<'a>; 2],
    host: &'a Cluster,
    world: &'a World,
}

impl<'a> Federation<'a> {
    /// The fixture as KubeFed leaves it. KubeFed calls member2 `west`.
    async fn start(world: &'a World) -> Result<Self> {
        static INSTALLED: OnceCell<()> = OnceCell::const_new();
        let host = world.member("member3");
        INSTALLED.get_or_try_init(|| install(host)).await?;
        let copies = ["member1", "member2"].map(|member| {
            let mut web = as_kubefed_makes_it("NAMESPACE", member);
            // The Secret in member2 is a namesake, and none of KubeFed's.
            let labels = if member == "member1" { json!({"kubefed.io/managed": "true"}) } else { json!({}) };
            let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "web", "namespace": "NAMESPACE", "labels": labels}, "data": {"password": PASSWORD[1]}});
            web["metadata"]["labels"]["kubefed.io/managed"] = "true".into();
            format!("{web}\n---\n{secret}")
        });
        let apps = App::twins(world, [(&copies[0], 1), (&copies[1], 2)]).await?;
        let finalized = format!("namespace: NAMESPACE, finalizers: [{FINALIZER}]}}");
        apps[0]
            .apply(
                host,
                &FEDERATED
                    .replace("member2", "west")
                    .replace("namespace: NAMESPACE}", &finalized),
            )
            .await?;
        Ok(Self { apps, host, world })
    }

    fn request(&self, fields: Value) -> Value {
        with(
            &json!({"host": "member3", "namespace": self.apps[0].namespace, "all": true, "renameClusters": ["west=member2"]}),
            fields,
        )
    }

    async fn federated(&self, plural: &str) -> Result<Vec<Value>> {
        Ok(self.apps[0]
            .list(self.host, &format!("{TYPES}/{plural}"))
            .await?
            .as_array()
            .unwrap()
            .clone())
    }

    /// Does what KubeFed's controller does about deletions, its dangers included, until it is dropped.
    async fn play_kubefed(&self) -> Result<()> {
        loop {
            let namespace = self.federated("federatednamespaces").await?.pop();
            for (plural, collection, members) in COPIES {
                for object in self.federated(plural).await? {
                    let is_deleted = object["metadata"]["deletionTimestamp"].is_string();
                    if is_deleted {
                        self.finalize(plural, &object).await?;
                    }
                    for member in members.iter().map(|name| self.world.member(name)) {
                        let copy = format!("{}/web", self.apps[0].path(collection));
                        let labels = member.get(&copy).await?["metadata"]["labels"].take();
                        anyhow::ensure!(
                            labels["karmada.io/managed"].is_null(),
                            "Karmada wrote {copy} while KubeFed had it"
                        );
                        if is_deleted
                            && object["metadata"]["annotations"]["kubefed.io/orphan"] == "true"
                        {
                            member
                                .merge_patch(
                                    &copy,
                                    &json!({"metadata": {"labels": {"kubefed.io/managed": null}}}),
                                )
                                .await?;
                        } else if is_deleted || namespace.is_none() {
                            member.delete(&copy).await?;
                        }
                    }
                }
            }
            if let Some(deleted) =
                namespace.filter(|it| it["metadata"]["deletionTimestamp"].is_string())
            {
                anyhow::ensure!(
                    deleted["metadata"]["annotations"]["kubefed.io/orphan"] == "true",
                    "KubeFed would delete the namespace"
                );
                self.finalize("federatednamespaces", &deleted).await?;
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    async fn finalize(&self, plural: &str, object: &Value) -> Result<()> {
        let path = format!(
            "{}/{}",
            self.apps[0].path(&format!("{TYPES}/{plural}")),
            object["metadata"]["name"].as_str().unwrap()
        );
        self.host
            .merge_patch(&path, &json!({"metadata": {"finalizers": null}}))
            .await
            .map(drop)
    }

    /// The manual's last steps: converted manifests, suspended until nothing is seen to be pending.
    async fn adopt_from_the_repository(&self, client: &Client) -> Result<()> {
        let namespace = &self.apps[0].namespace;
        let source = FEDERATED
            .replace("NAMESPACE", namespace)
            .replace("member2", "west");
        let request = json!({"manifests": source, "renameClusters": ["west=member2"]});
        stage_converted(client, &request, namespace, 3).await?;
        assert_eq!(self.apps[0].managed().await?, [""; 0]);
        apply_converted(client, request).await?;
        wait::until("the adoption", || async {
            Ok(
                (self.apps[0].managed().await?.len() + self.apps[1].managed().await?.len() == 3)
                    .then_some(()),
            )
        })
        .await
    }

    /// Runs a test beside KubeFed, and sees that no UID or content has changed in the members.
    async fn beside_kubefed(&self, test: impl Future<Output = Result<()>>) -> Result<()> {
        let snapshots = async || tokio::try_join!(self.apps[0].snapshot(), self.apps[1].snapshot());
        let before = snapshots().await?;
        tokio::select! {
            outcome = test => outcome?,
            failure = self.play_kubefed() => failure?,
        }
        assert_eq!(snapshots().await?, before);
        Ok(())
    }
}

async fn install(host: &Cluster) -> Result<()> {
    let kinds = [
        ("types", "FederatedDeployment"),
        ("types", "FederatedSecret"),
        ("types", "FederatedNamespace"),
        ("core", "FederatedTypeConfig"),
        ("core", "KubeFedCluster"),
    ];
    for (family, kind) in kinds {
        let (group, plural) = (
            format!("{family}.kubefed.io"),
            format!("{}s", kind.to_lowercase()),
        );
        let version = json!({"name": "v1beta1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}});
        let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]});
        host.create(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            &json!({"metadata": {"name": format!("{plural}.{group}")}, "spec": spec}),
        )
        .await?;
        wait::until("the type to be served", || async {
            host.get_opt(&format!("/apis/{group}/v1beta1/{plural}"))
                .await
        })
        .await?;
    }
    for name in ["member1", "west", "unused"] {
        let cluster = json!({"apiVersion": "core.kubefed.io/v1beta1", "kind": "KubeFedCluster", "metadata": {"name": name}});
        host.create(
            "/apis/core.kubefed.io/v1beta1/namespaces/default/kubefedclusters",
            &cluster,
        )
        .await?;
    }
    Ok(())
}

async fn a_dry_run_shows_the_originals_and_what_stands_in_the_way(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (federation, client) = (
        Federation::start(world).await?,
        world.admin(transport).await?,
    );
    let dry = federation.request(json!({"dryRun": true}));
    let plan = client.ok("CreateHandover", dry.clone()).await?;
    assert_eq!(
        column(&plan["originals"], "/kind"),
        [
            "FederatedDeployment",
            "FederatedSecret",
            "FederatedNamespace"
        ]
    );
    assert_eq!(
        column(&plan["migration"]["skipped"], "/reason"),
        ["NOT_FEDERATED"]
    );
    assert_mentions(&plan["migration"]["findings"], "PLACEMENT_PINNED");
    assert!(
        PASSWORD
            .iter()
            .chain(&["kubefed.io/managed"])
            .all(|it| !plan.to_string().contains(it)),
        "{plan}"
    );
    assert_mentions(
        &client
            .ok("CreateHandover", with(&dry, json!({"showSecrets": true})))
            .await?["originals"],
        PASSWORD[0],
    );

    for (fields, status, reason, mentions) in [
        (
            json!({"all": false}),
            400,
            "INVALID_ARGUMENT",
            "either resources",
        ),
        (
            json!({"host": "member1"}),
            404,
            "TYPE_NOT_SERVED",
            "no KubeFed host",
        ),
        (
            json!({"renameClusters": []}),
            409,
            "REFUSED",
            "runs in west",
        ),
        (
            json!({"renameClusters": ["west=member1"]}),
            409,
            "REFUSED",
            "would both be",
        ),
        (
            json!({"renameClusters": ["west=member3"]}),
            409,
            "REFUSED",
            "COPY_MISSING",
        ),
    ] {
        assert_problem(
            &client.problem("CreateHandover", with(&dry, fields)).await,
            status,
            reason,
            mentions,
        );
    }
    let app = &federation.apps[0];
    assert_problem(
        &client
            .problem("CreateMigration", app.request(&["deploy/web"]))
            .await,
        409,
        "REFUSED",
        "KUBEFED_MANAGED",
    );
    assert_eq!(
        (
            app.on_plane().await?,
            federation.federated("federateddeployments").await?.len()
        ),
        (vec![], 1)
    );
    Ok(())
}

async fn a_handover_that_is_killed_at_each_step_keeps_every_pod(world: &World) -> Result<()> {
    let (federation, tap, home) = (
        Federation::start(world).await?,
        Tap::start(world).await?,
        world.home(Database::Postgres).await?,
    );
    let test = async {
        let request = federation.request(json!({"requestId": "once"}));
        for (step, fault, needles) in [
            (
                "stage",
                Fault::HoldAnswer,
                &["POST ", "/propagationpolicies?", "Strict {"][..],
            ),
            ("prove", Fault::HoldRequest, &["GET ", "/works/"]),
            (
                "orphan",
                Fault::HoldAnswer,
                &["PATCH ", "/federateddeployments/"],
            ),
            (
                "orphan",
                Fault::HoldAnswer,
                &["DELETE ", "/federateddeployments/"],
            ),
            (
                "commit",
                Fault::HoldAnswer,
                &["PATCH ", "/propagationpolicies/web-deployment", "Overwrite"],
            ),
            (
                "leave",
                Fault::HoldAnswer,
                &["DELETE ", "/federatednamespaces/"],
            ),
        ] {
            let trap = tap.trap(fault, needles);
            let mut gateway = home.start(&tap.kubeconfig).await?;
            let client = Client::new(&gateway, Transport::Rest, &[]).await?;
            let id = client.ok("CreateHandover", request.clone()).await?["id"].take();
            trap.sprung().await?;
            assert_eq!(
                named(
                    &client.ok("GetJob", json!({"id": id})).await?["steps"],
                    step
                )["state"],
                "running"
            );
            gateway.process().kill();
        }
        let gateway = home.start(world.plane().kubeconfig()).await?;
        let client = Client::new(&gateway, Transport::Rest, &[]).await?;
        let job = client.run("CreateHandover", request).await?;
        assert_eq!(
            [
                federation.apps[0].managed().await?,
                federation.apps[1].managed().await?
            ],
            [
                vec!["deployments/web", "secrets/web"],
                vec!["deployments/web"]
            ]
        );
        for plural in [
            "federateddeployments",
            "federatedsecrets",
            "federatednamespaces",
        ] {
            assert_eq!(federation.federated(plural).await?, [Value::Null; 0]);
        }
        client.run("RollBackJob", json!({"id": job["id"]})).await?;
        federation.adopt_from_the_repository(&client).await
    };
    federation.beside_kubefed(test).await
}

async fn a_handover_by_name_leaves_the_rest_federated_and_an_edit_stops_it(
    world: &World,
) -> Result<()> {
    let (federation, client) = (
        Federation::start(world).await?,
        world.admin(Transport::Grpc).await?,
    );
    let request =
        federation.request(json!({"all": false, "resources": [{"type": "deploy", "name": "web"}]}));
    let app = &federation.apps[0];
    let test = async {
        let job = client
            .ok(
                "CreateHandover",
                with(&request, json!({"requireApproval": true})),
            )
            .await?;
        assert_eq!(
            client
                .ok("GetJob", json!({"id": job["id"], "wait": "5m"}))
                .await?["state"],
            "waiting"
        );
        let original = format!("{}/web", app.path(&format!("{TYPES}/federateddeployments")));
        federation
            .host
            .merge_patch(&original, &json!({"spec": {"retainReplicas": true}}))
            .await?;
        let job = client
            .ended(&client.ok("ApproveJob", json!({"id": job["id"]})).await?)
            .await?;
        assert_problem(&job["error"], 409, "REFUSED", "since the plan");
        assert_eq!(
            (
                app.on_plane().await?,
                &federation.host.get(&original).await?["metadata"]["annotations"]
            ),
            (vec![], &Value::Null)
        );

        // With no override of the replicas, KubeFed left them to the members.
        let steps =
            federation.host.get(&original).await?["spec"]["overrides"][0]["clusterOverrides"]
                .take();
        let overrides =
            json!([{"clusterName": "west", "clusterOverrides": steps.as_array().unwrap()[1..]}]);
        federation
            .host
            .merge_patch(&original, &json!({"spec": {"overrides": overrides}}))
            .await?;
        client.run("CreateHandover", request.clone()).await?;
        let template = world
            .plane()
            .get(&format!("{}/web", app.path("/apis/apps/v1/deployments")))
            .await?;
        assert_mentions(&template["metadata"]["labels"], "retain-replicas");
        assert_eq!(app.managed().await?, ["deployments/web"]);

        for (plural, count) in [
            ("federateddeployments", 0),
            ("federatedsecrets", 1),
            ("federatednamespaces", 1),
        ] {
            assert_eq!(federation.federated(plural).await?.len(), count);
        }
        Ok(())
    };
    federation.beside_kubefed(test).await
}
