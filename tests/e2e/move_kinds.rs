//! Moves of what is no plain workload: an operator's custom resource, and cluster-scoped companions.

use crate::support::*;

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [
            a_custom_workload_stays_until_its_operator_reports_it_ready_on_real_karmada,
            a_cluster_wide_role_goes_ahead_and_stays_behind_on_real_karmada,
        ]
    );
}

async fn a_custom_workload_stays_until_its_operator_reports_it_ready_on_real_karmada(
    world: &World,
) -> Result<()> {
    let it = Movable::new(world).await?;
    let (group, [source, target]) = (
        format!("{}.example.com", it.namespace),
        ["member1", "member2"].map(|name| world.member(name)),
    );
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = json!({"name": "v1", "served": true, "storage": true, "subresources": {"status": {}}, "schema": schema});
    let definition = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("caches.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": "Cache", "plural": "caches"}, "versions": [version]}});
    for cluster in [world.plane(), source, target] {
        cluster.apply(&definition.to_string()).await?;
    }
    for name in ["member1", "member2"] {
        wait::until("Karmada to learn of the type", || async {
            let cluster = world
                .plane()
                .get(&format!(
                    "/apis/cluster.karmada.io/v1alpha1/clusters/{name}"
                ))
                .await?;
            Ok(cluster["status"]["apiEnablements"]
                .to_string()
                .contains(&group)
                .then_some(()))
        })
        .await?;
    }
    let api_version = format!("{group}/v1");
    let selectors = json!([{"apiVersion": api_version, "kind": "Cache"}, {"apiVersion": "v1", "kind": "ConfigMap"}]);
    it.policy(
        "PropagationPolicy",
        "team",
        json!({"resourceSelectors": selectors, "placement": listed_in(&["member1"])}),
    )
    .await?;
    it.put(json!({"apiVersion": api_version, "kind": "Cache", "metadata": {"name": "cache"}, "spec": {"size": 1}})).await?;

    // The test plays the operator.
    let path = it.path(&format!("/apis/{api_version}/caches")) + "/cache";
    let operate = async |member: &karmada_gateway_sandbox::Cluster| {
        let cache = wait::until("the Cache to arrive", || member.get_opt(&path)).await?;
        let mut made = workload("Deployment", "made", 1);
        made["metadata"]["namespace"] = it.namespace.as_str().into();
        made["metadata"]["ownerReferences"] = json!([{"apiVersion": api_version, "kind": "Cache", "name": "cache", "uid": cache["metadata"]["uid"], "controller": true}]);
        member.apply_object(&made).await?;
        let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
        member.merge_patch(&format!("{path}/status"), &ready).await
    };
    operate(source).await?;
    it.until(json!({"made": "member1:1!", "settings": "member1"}))
        .await?;

    let request = it.request(
        &format!("caches.{group}/cache"),
        json!({"from": ["member1"], "to": ["member2"]}),
    );
    let job = it.client.ok("CreateMove", request).await?;
    it.until_job(&job, "its condition Ready is not true")
        .await?;
    assert_eq!(
        it.layout().await?,
        json!({"made": "member1:1!", "settings": "member1 member2"})
    );
    operate(target).await?;
    it.client.run("GetJob", json!({"id": job["id"]})).await?;
    assert_eq!(
        (
            source.get_opt(&path).await?,
            &it.layout().await?["settings"]
        ),
        (None, &json!("member2"))
    );
    Ok(())
}

async fn a_cluster_wide_role_goes_ahead_and_stays_behind_on_real_karmada(
    world: &World,
) -> Result<()> {
    let (it, rbac) = (Movable::new(world).await?, "rbac.authorization.k8s.io");
    let (name, api_version) = (it.namespace.as_str(), format!("{rbac}/v1"));
    let selectors = ["ClusterRole", "ClusterRoleBinding"]
        .map(|kind| json!({"apiVersion": api_version, "kind": kind, "name": name}));
    it.policy(
        "ClusterPropagationPolicy",
        name,
        json!({"resourceSelectors": selectors, "placement": listed_in(&["member1"])}),
    )
    .await?;
    let role =
        json!({"apiVersion": api_version, "kind": "ClusterRole", "metadata": {"name": name}});
    let binding = json!({"kind": "ClusterRoleBinding", "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "ServiceAccount", "namespace": name, "name": "reader"}]});
    for object in [with(&role, binding), role] {
        world.plane().apply_object(&object).await?;
    }
    it.put(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "reader"}}))
        .await?;
    let mut web = workload("Deployment", "web", 2);
    web["spec"]["template"]["spec"]["serviceAccountName"] = "reader".into();
    it.deploy(web, listed_in(&["member1"]), json!({})).await?;
    it.until(json!({"web": "member1:2", "settings": "member1"}))
        .await?;
    let paths = ["clusterroles", "clusterrolebindings"]
        .map(|plural| format!("/apis/{api_version}/{plural}/{name}"));
    for path in &paths {
        wait::until(path, || world.member("member1").get_opt(path)).await?;
    }

    it.client
        .run(
            "CreateMove",
            it.request(
                "deploy/web",
                json!({"from": ["member1"], "to": ["member2"]}),
            ),
        )
        .await?;
    it.assert_settled(json!({"web": "member2:2", "settings": "member2"}))
        .await?;
    for (member, path) in ["member1", "member2"]
        .into_iter()
        .flat_map(|member| paths.iter().map(move |path| (member, path)))
    {
        assert_eq!(
            world.member(member).get(path).await?["metadata"]["labels"]["karmada.io/managed"],
            "true"
        );
    }
    Ok(())
}
