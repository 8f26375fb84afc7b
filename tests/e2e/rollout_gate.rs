//! What a wave or a resume may not take for success.

use karmada_gateway_sandbox::ports;

use crate::pausing::{TWO, by_id, pause};
use crate::support::*;

const CLUSTERS: &str = "/apis/cluster.karmada.io/v1alpha1/clusters";

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [
            a_custom_resource_passes_only_by_its_controllers_word_on_the_new_revision,
            karmadas_own_health_check_holds_a_wave_on_real_karmada,
            a_member_that_karmada_cannot_write_is_never_confirmed,
        ]
    );
}

/// A rollout once it has ended. On a busy machine its short timeout may pass before Karmada has delivered the wave, and it is retried then.
pub async fn judged(client: &Client, job: &Value) -> Result<Value> {
    const UNDELIVERED: [&str; 5] = [
        "is not dispatching",
        "does not have",
        "an earlier revision",
        "still differs",
        "has yet to judge",
    ];
    let mut job = client.ended(job).await?;
    for _ in 0..10 {
        let detail = job["error"]["detail"].as_str().unwrap_or_default();
        if !UNDELIVERED.iter().any(|words| detail.contains(words)) {
            break;
        }
        let retried = client.ok("RetryJob", json!({"id": job["id"]})).await?;
        job = client.ended(&retried).await?;
    }
    Ok(job)
}

/// A custom resource in two members, for which the test plays the operator.
struct Cache<'a> {
    world: &'a World,
    sent: Propagated<'a>,
    client: Client,
    api_version: String,
    path: String,
}

impl<'a> Cache<'a> {
    async fn new(world: &'a World) -> Result<Self> {
        let sent = Propagated::new(world).await?;
        let group = format!("{}.example.com", sent.namespace);
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let version = json!({"name": "v1", "served": true, "storage": true, "subresources": {"status": {}}, "schema": schema});
        let definition = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("caches.{group}")},
            "spec": {"group": group, "scope": "Namespaced", "names": {"kind": "Cache", "plural": "caches"}, "versions": [version]}});
        for cluster in [
            world.plane(),
            world.member("member1"),
            world.member("member2"),
        ] {
            cluster.apply(&definition.to_string()).await?;
        }
        // The stand-in does not report a member's types.
        for member in TWO {
            wait::until("Karmada to learn of the type", || async {
                let types = world.plane().get(&format!("{CLUSTERS}/{member}")).await?["status"]["apiEnablements"].take();
                Ok((types.is_null() || types.to_string().contains(&group)).then_some(()))
            })
            .await?;
        }
        let api_version = format!("{group}/v1");
        sent.place(
            "cache",
            TWO,
            json!({"resourceSelectors": [{"apiVersion": api_version, "kind": "Cache"}]}),
        )
        .await?;
        sent.put(world.plane(), json!({"apiVersion": api_version, "kind": "Cache", "metadata": {"name": "cache"}, "spec": {"size": 1}})).await?;
        let path = format!(
            "/apis/{api_version}/namespaces/{}/caches/cache",
            sent.namespace
        );
        let cache = Self {
            world,
            client: world.admin(Transport::Rest).await?,
            sent,
            api_version,
            path,
        };
        for member in TWO {
            cache.until_size(member, 1).await?;
        }
        Ok(cache)
    }

    async fn until_size(&self, member: &str, size: u8) -> Result<()> {
        wait::until("the Cache to arrive", || async {
            let live = self.world.member(member).get_opt(&self.path).await?;
            Ok(live.filter(|live| live["spec"]["size"] == size).map(drop))
        })
        .await
    }

    async fn report(&self, member: &str, status: Value) -> Result<()> {
        let path = format!("{}/status", self.path);
        self.world
            .member(member)
            .merge_patch(&path, &json!({"status": status}))
            .await
            .map(drop)
    }

    /// Pauses it and edits it. Returns the request for a rollout to member1 alone.
    async fn stage(&self) -> Result<Value> {
        let paused = pause(&self.client, self.sent.under("cache", json!({}))).await?;
        self.world
            .plane()
            .merge_patch(&self.path, &json!({"spec": {"size": 2}}))
            .await?;
        Ok(by_id(
            &paused,
            json!({"waves": [{"clusters": ["member1"]}], "timeout": "5s"}),
        ))
    }

    async fn assert_fails(&self, job: Value, mentions: &str) -> Result<Value> {
        let job = judged(&self.client, &job).await?;
        assert_problem(&job["error"], 500, "VERIFICATION_FAILED", mentions);
        Ok(json!({"id": job["id"]}))
    }
}

async fn a_custom_resource_passes_only_by_its_controllers_word_on_the_new_revision(
    world: &World,
) -> Result<()> {
    let cache = Cache::new(world).await?;
    let (client, request) = (&cache.client, cache.stage().await?);
    assert_problem(
        &client.problem("CreateRollout", request.clone()).await,
        409,
        "REFUSED",
        "HEALTH_UNKNOWN",
    );

    let status = |generation: &str, ready: &str, progressing: &str| {
        let conditions = [
            ("Available", "True"),
            ("Ready", ready),
            ("Progressing", progressing),
        ];
        json!({"observedGeneration": generation, "conditions": conditions.map(|(kind, status)| json!({"type": kind, "status": status}))})
    };
    cache.report("member1", status("1", "True", "True")).await?;
    let job = client.ok("CreateRollout", request).await?;
    let retry = cache
        .assert_fails(job, "its controller has not seen the new revision")
        .await?;
    cache
        .report("member1", status("2", "Unknown", "False"))
        .await?;
    let job = client.ok("RetryJob", retry.clone()).await?;
    cache
        .assert_fails(job, "its condition Progressing is False")
        .await?;
    cache.report("member1", status("2", "True", "True")).await?;
    let job = client.run("RetryJob", retry).await?;
    assert_eq!(column(&job["objects"], "/state"), ["healthy"]);
    Ok(())
}

async fn karmadas_own_health_check_holds_a_wave_on_real_karmada(world: &World) -> Result<()> {
    let cache = Cache::new(world).await?;
    let script = "function InterpretHealth(cache) return cache.status ~= nil and cache.status.size == cache.spec.size end";
    let check = json!({"apiVersion": "config.karmada.io/v1alpha1", "kind": "ResourceInterpreterCustomization", "metadata": {"name": cache.sent.namespace},
        "spec": {"target": {"apiVersion": cache.api_version, "kind": "Cache"}, "customizations": {"healthInterpretation": {"luaScript": script}}}});
    world.plane().apply_object(&check).await?;
    cache.report("member1", json!({"size": 1})).await?;
    let job = cache
        .client
        .ok("CreateRollout", cache.stage().await?)
        .await?;
    let retry = cache
        .assert_fails(job, "Karmada's health check finds it unhealthy")
        .await?;
    cache.report("member1", json!({"size": 2})).await?;
    let job = cache.client.run("RetryJob", retry).await?;
    assert_eq!(column(&job["objects"], "/state"), ["healthy"]);
    Ok(())
}

/// The cluster is an alias of member1, so the proxy finds the object there, and Karmada's own token for it is wrong.
async fn a_member_that_karmada_cannot_write_is_never_confirmed(world: &World) -> Result<()> {
    let (sent, client, name) = (
        Propagated::new(world).await?,
        world.admin(Transport::Rest).await?,
        world.unique("locked"),
    );
    let (plane, cluster) = (world.plane(), format!("{CLUSTERS}/{name}"));
    world
        .fleet
        .add_alias(&name, &format!("https://127.0.0.1:{}", ports::reserve()?))
        .await?;
    let secret = format!("/api/v1/namespaces/karmada-cluster/secrets/{name}");
    plane
        .merge_patch(&secret, &json!({"stringData": {"token": "wrong"}}))
        .await?;
    // The scheduler goes by the APIs that a member last reported.
    wait::until("Karmada to notice", || async {
        let mut stored = plane.get(&cluster).await?;
        anyhow::ensure!(stored["spec"]["taints"][0].is_object(), "no taint yet");
        stored["status"]["apiEnablements"] = json!([{"groupVersion": "apps/v1", "resources": [{"name": "deployments", "kind": "Deployment"}]}]);
        plane.replace(&format!("{cluster}/status"), &stored).await.map(Some)
    })
    .await?;
    plane
        .merge_patch(
            &cluster,
            &json!({"spec": {"apiEndpoint": world.member("member1").server()}}),
        )
        .await?;
    let placement = json!({"clusterAffinity": {"clusterNames": ["member1", name]}, "clusterTolerations": [{"operator": "Exists"}]});
    sent.deploy("web", &["member1"], json!({"placement": placement}))
        .await?;
    sent.until_work(&format!("Deployment/web@{name}"), "Dispatching")
        .await?;
    wait::until("the proxy to work", || async {
        plane
            .get_opt(&format!("{cluster}/proxy{}", sent.path("web")))
            .await
    })
    .await?;

    let paused = pause(&client, sent.workload("web", json!({"clusters": [name]}))).await?;
    let tag =
        json!({"imageOverrider": [{"component": "Tag", "operator": "replace", "value": "2"}]});
    let rules = json!([{"targetCluster": {"clusterNames": [name]}, "overriders": tag}]);
    sent.policy(
        "OverridePolicy",
        "tag",
        json!({"resourceSelectors": [Propagated::selector("web")], "overrideRules": rules}),
    )
    .await?;
    let job = client
        .ok("CreateRollout", by_id(&paused, json!({"timeout": "1s"})))
        .await?;
    assert_problem(
        &client.ended(&job).await?["error"],
        504,
        "STALLED",
        &format!("{name} to be ready"),
    );
    assert_eq!(sent.held().await?, [format!("Deployment/web@{name}")]);

    let resumed = client
        .ok(
            "ResumePropagation",
            by_id(&paused, json!({"timeout": "7s"})),
        )
        .await?;
    assert_eq!(
        (&resumed["partial"], column(&resumed["objects"], "/state")),
        (&json!(true), vec!["unconfirmed"])
    );
    assert_mentions(&resumed["objects"], "is not ready");
    let pending = client
        .ok("ListPendingChanges", json!({"namespace": sent.namespace}))
        .await?;
    assert_eq!(
        (
            column(&pending["items"], "/cluster"),
            column(&pending["items"], "/state")
        ),
        (vec![name.as_str()], vec!["undelivered"])
    );
    plane.delete(&sent.path("web")).await?;
    world.fleet.remove_alias(&name).await
}
