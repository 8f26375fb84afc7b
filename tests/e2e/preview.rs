//! The preview of ordinary edits, and the gate that refuses the harmful ones.

use crate::support::*;

pub fn register(suite: &mut Suite) {
    each!(
        suite,
        Transport::BOTH,
        [a_misspelt_cluster_is_refused_with_its_impact]
    );
    tests!(
        suite,
        [
            a_write_is_refused_if_its_plan_has_changed,
            documents_are_previewed_together,
            a_first_install_is_previewed_with_its_defaults,
            an_earlier_document_lends_no_right_in_another_namespace,
            a_plan_leaves_out_what_each_dry_run_makes_up,
            a_dependency_that_another_workload_uses_is_guarded_on_real_karmada,
            a_caller_needs_no_right_on_works_and_sees_no_secret
        ]
    );
    suite.phase = Phase::Alone;
    tests!(
        suite,
        [a_selector_for_one_of_a_members_zones_is_previewed_as_it_works_on_real_karmada]
    );
}

fn impact(answer: &Value) -> Vec<String> {
    let entries = answer["impact"].as_array().unwrap().iter();
    entries
        .map(|entry| {
            format!(
                "{} {} {}",
                entry["cluster"], entry["object"]["name"], entry["fate"]
            )
            .replace('"', "")
        })
        .collect()
}

fn placing(sent: &Propagated<'_>, cluster: &str) -> Value {
    let patch = json!({"spec": {"placement": {"clusterAffinity": {"clusterNames": [cluster]}}}});
    json!({"type": "propagationpolicies", "namespace": sent.namespace, "name": "web", "patch": patch.to_string()})
}

async fn a_misspelt_cluster_is_refused_with_its_impact(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (sent, client) = (Propagated::new(world).await?, world.admin(transport).await?);
    sent.deploy("web", &["member1"], json!({})).await?;
    let refusal = client
        .problem("PatchResource", placing(&sent, "membr1"))
        .await;
    assert_problem(&refusal, 409, "REFUSED", "NOT_PLACED");
    assert_eq!(
        column(&refusal["findings"], "/code"),
        ["NOT_PLACED", "COPY_DELETED"]
    );
    assert_eq!(impact(&refusal), ["member1 web deleted"]);
    let policy = world.plane().get(&sent.policy_path("web")).await?;
    assert_eq!(
        policy["spec"]["placement"]["clusterAffinity"]["clusterNames"],
        json!(["member1"])
    );

    let moving = placing(&sent, "member2");
    let refusal = client.problem("PatchResource", moving.clone()).await;
    let accepted = with(
        &moving,
        json!({"accept": ["COPY_DELETED"], "expectPlan": refusal["planId"]}),
    );
    assert_eq!(
        impact(&client.ok("PatchResource", accepted).await?),
        ["member1 web deleted", "member2 web created"]
    );
    sent.until("member1", "web", Value::is_null).await?;
    sent.until("member2", "web", Value::is_object)
        .await
        .map(drop)
}

/// Up to 1.17 the member no longer matches, and from 1.18 it does.
async fn a_selector_for_one_of_a_members_zones_is_previewed_as_it_works_on_real_karmada(
    world: &World,
) -> Result<()> {
    let (sent, client) = (
        Propagated::new(world).await?,
        world.admin(Transport::Rest).await?,
    );
    let set_zones = async |zones: Value| {
        let path = "/apis/cluster.karmada.io/v1alpha1/clusters/member1";
        world
            .plane()
            .merge_patch(path, &json!({"spec": {"zones": zones}}))
            .await
    };
    let in_zones = |zones: &[&str]| {
        json!({"placement": {"clusterAffinity": {"fieldSelector": {"matchExpressions": [
        {"key": "zone", "operator": "In", "values": zones}]}}}})
    };
    set_zones(json!(["a", "b"])).await?;
    sent.deploy("web", &["member1"], in_zones(&["a", "b"]))
        .await?;

    let patch = json!({"spec": in_zones(&["a"])});
    let accept = ["NOT_PLACED", "COPY_DELETED"];
    let preview = json!({"patch": patch.to_string(), "dryRun": true, "accept": accept});
    let preview = client
        .ok("PatchResource", with(&placing(&sent, ""), preview))
        .await?;
    world
        .plane()
        .merge_patch(&sent.policy_path("web"), &patch)
        .await?;
    let path = format!(
        "/apis/work.karmada.io/v1alpha2/namespaces/{}/resourcebindings/web-deployment",
        sent.namespace
    );
    let binding = wait::until("the scheduler's verdict", || async {
        let binding = world.plane().get(&path).await?;
        let zones = &binding["spec"]["placement"]["clusterAffinity"]["fieldSelector"]["matchExpressions"][0]["values"];
        let is_judged = binding["status"]["schedulerObservedGeneration"] == binding["metadata"]["generation"]
            || binding["spec"]["clusters"].is_null();
        Ok((*zones == json!(["a"]) && is_judged).then_some(binding))
    })
    .await?;
    set_zones(Value::Null).await?;
    let is_deleted = binding["spec"]["clusters"].is_null();
    assert_eq!(
        impact(&preview),
        Vec::from_iter(is_deleted.then_some("member1 web deleted"))
    );
    Ok(())
}

async fn a_write_is_refused_if_its_plan_has_changed(world: &World) -> Result<()> {
    let (sent, client) = (
        Propagated::new(world).await?,
        world.admin(Transport::Rest).await?,
    );
    sent.deploy("web", &["member1"], json!({})).await?;
    let patch = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "images.example.com/app:2"}]);
    let edit = sent.request("web", json!({"patch": patch.to_string()}));
    let preview = client
        .ok("PatchResource", with(&edit, json!({"dryRun": true})))
        .await?;
    assert_eq!(impact(&preview), ["member1 web updated"]);
    let entry = &preview["impact"][0];
    assert_eq!(
        column(&entry["differences"], "/path"),
        ["/spec/template/spec/containers/0/image"]
    );
    assert_eq!([&entry["restartsPods"], &entry["certain"]], [true, true]);

    sent.deploy("web", &["member1", "member2"], json!({}))
        .await?;
    let refusal = client
        .problem(
            "PatchResource",
            with(&edit, json!({"expectPlan": preview["planId"]})),
        )
        .await;
    assert_problem(&refusal, 409, "REFUSED", "PLAN_CHANGED");
    client
        .ok(
            "PatchResource",
            with(&edit, json!({"expectPlan": refusal["planId"]})),
        )
        .await?;
    sent.until("member2", "web", |live| live.to_string().contains("app:2"))
        .await
        .map(drop)
}

async fn documents_are_previewed_together(world: &World) -> Result<()> {
    let (sent, client) = (
        Propagated::new(world).await?,
        world.admin(Transport::Rest).await?,
    );
    let mut deployment = Propagated::deployment("web");
    deployment["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"configMapRef": {"name": "settings"}}]);
    let settings =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}});
    let apply = |takes_dependencies: bool| {
        let placement = json!({"clusterAffinity": {"clusterNames": ["member1"]}});
        let spec = json!({"resourceSelectors": [Propagated::selector("web")], "placement": placement, "propagateDeps": takes_dependencies});
        let policy = json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy", "metadata": {"name": "web"}, "spec": spec});
        json!({"namespace": sent.namespace, "manifests": format!("{settings}\n---\n{policy}\n---\n{deployment}")})
    };
    assert_problem(
        &client.problem("ApplyResources", apply(false)).await,
        409,
        "REFUSED",
        "TARGET_LACKS_DEPENDENCY",
    );
    assert_eq!(world.plane().get_opt(&sent.policy_path("web")).await?, None);
    assert_eq!(
        impact(&client.ok("ApplyResources", apply(true)).await?),
        ["member1 settings created", "member1 web created"]
    );
    sent.until("member1", "web", |live| {
        live["status"]["readyReplicas"] == 2
    })
    .await
    .map(drop)
}

async fn a_first_install_is_previewed_with_its_defaults(world: &World) -> Result<()> {
    let client = world.admin(Transport::Rest).await?;
    let name = world.unique("fresh");
    let policy = |kind: &str, spec| {
        let selecting = json!({"resourceSelectors": [Propagated::selector("web")]});
        json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": kind, "metadata": {"name": "web"}, "spec": with(&selecting, spec)})
    };
    let step = json!({"operator": "replace", "path": "/spec/template/spec/containers/0/imagePullPolicy", "value": "Always"});
    let documents = [
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
        policy(
            "OverridePolicy",
            json!({"overrideRules": [{"overriders": {"plaintext": [step]}}]}),
        ),
        policy(
            "PropagationPolicy",
            json!({"placement": {"clusterAffinity": {"clusterNames": ["member1"]}}}),
        ),
        Propagated::deployment("web"),
    ];
    let manifests = documents.map(|document| document.to_string()).concat();
    let request = json!({"namespace": name, "manifests": manifests, "dryRun": true});
    let mut effects = impact(&client.ok("ApplyResources", request).await?);
    effects.retain(|effect| !effect.contains(&name));
    assert_eq!(effects, ["member1 web created"]);
    Ok(())
}

async fn an_earlier_document_lends_no_right_in_another_namespace(world: &World) -> Result<()> {
    let own = Propagated::new(world).await?;
    let other = Propagated::new(world).await?;
    let user = world.unique("tenant");
    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    world
        .grant(world.plane(), &user, &own.namespace, rules)
        .await?;
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "RoleBinding",
        "metadata": {"namespace": own.namespace, "name": "x"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"},
    });
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"namespace": other.namespace, "name": "db"},
        "spec": {"priorityClassName": "x", "containers": [{"name": "main", "image": "db"}]},
    });
    let client = world.user(Transport::Rest, &user).await?;
    let request = json!({"manifests": format!("{binding}{pod}"), "dryRun": true});
    let refusal = client.problem("CreateResources", request).await;
    assert_problem(&refusal, 403, "FORBIDDEN", "document 2");
    Ok(())
}

async fn a_plan_leaves_out_what_each_dry_run_makes_up(world: &World) -> Result<()> {
    let sent = Propagated::new(world).await?;
    let client = world.admin(Transport::Rest).await?;
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "task"}]});
    let job = json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "once"},
        "spec": {"template": {"metadata": {"labels": {"app": "once"}}, "spec": pod}},
    });
    let request = json!({"namespace": sent.namespace, "manifests": job.to_string()});
    let preview = client
        .ok("CreateResources", with(&request, json!({"dryRun": true})))
        .await?;
    let written = client
        .ok(
            "CreateResources",
            with(&request, json!({"expectPlan": preview["planId"]})),
        )
        .await?;
    assert_eq!(written["planId"], preview["planId"]);
    Ok(())
}

async fn a_caller_needs_no_right_on_works_and_sees_no_secret(world: &World) -> Result<()> {
    let (sent, user) = (Propagated::new(world).await?, world.unique("editor"));
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "hush"}, "data": {"key": "aHVudGVyMg=="}});
    let selectors = json!([Propagated::selector("web"), {"apiVersion": "v1", "kind": "Secret", "name": "hush"}]);
    sent.put(world.plane(), secret).await?;
    sent.deploy("web", &["member1"], json!({"resourceSelectors": selectors}))
        .await?;
    sent.until_work("Secret/hush@member1", "aHVudGVyMg==")
        .await?;
    let rules = json!([{"apiGroups": ["apps", "policy.karmada.io"], "resources": ["deployments", "propagationpolicies"], "verbs": ["get", "patch"]}]);
    world
        .grant(world.plane(), &user, &sent.namespace, rules)
        .await?;
    world.grant_proxy(&user, "member2", &["get"]).await?;
    let client = world.user(Transport::Rest, &user).await?;
    let refusal = client
        .problem("PatchResource", placing(&sent, "member2"))
        .await;
    assert_problem(&refusal, 409, "REFUSED", "COPY_DELETED");
    assert_eq!(
        impact(&refusal),
        ["member1 web deleted", "member2 web created"]
    );
    for hidden in ["hush", "aHVudGVyMg=="] {
        assert!(!refusal.to_string().contains(hidden), "{refusal}");
    }
    Ok(())
}

async fn a_dependency_that_another_workload_uses_is_guarded_on_real_karmada(
    world: &World,
) -> Result<()> {
    let (sent, client) = (
        Propagated::new(world).await?,
        world.admin(Transport::Rest).await?,
    );
    sent.put(
        world.plane(),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}),
    )
    .await?;
    for (name, takes_dependencies) in [("leader", true), ("guest", false)] {
        let mut deployment = Propagated::deployment(name);
        deployment["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
            json!([{"configMapRef": {"name": "settings"}}]);
        sent.place(
            name,
            &["member1"],
            json!({"propagateDeps": takes_dependencies}),
        )
        .await?;
        sent.put(world.plane(), deployment).await?;
        sent.until("member1", name, |live| live["status"]["readyReplicas"] == 2)
            .await?;
    }
    sent.until_work("ConfigMap/settings@member1", "settings")
        .await?;
    let refusal = client
        .problem("DeleteResource", sent.request("leader", json!({})))
        .await;
    assert_problem(&refusal, 409, "REFUSED", "COPY_DELETED");
    assert_eq!(
        impact(&refusal),
        ["member1 settings deleted", "member1 leader deleted"]
    );
    Ok(())
}
