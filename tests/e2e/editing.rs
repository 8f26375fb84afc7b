//! Ordinary edits of an adopted app reach each cluster beside its own values.

use crate::support::*;

const WEB: &str = "/apis/apps/v1/deployments/web";
const FRONT: &str = "/api/v1/services/front";

pub fn register(suite: &mut Suite) {
    rpcs!(
        GetInCluster: GetInClusterRequest => InCluster,
        PatchInCluster: PatchInClusterRequest => WriteResponse,
        RestartResource: ResourceActionRequest => WriteResponse,
        RepairResource: ResourceActionRequest => WriteResponse,
    );
    each!(
        suite,
        Transport::BOTH,
        [one_clusters_value_is_read_and_patched_and_a_restart_reaches_all]
    );
    tests!(
        suite,
        [
            a_new_variable_and_a_sidecar_arrive_beside_each_clusters_own_values,
            by_kubectl_an_edit_arrives_or_leaves_the_old_version_until_a_repair,
            index_rules_are_made_safe_with_no_restart_and_others_are_a_risk,
            a_write_that_cannot_keep_the_overrides_in_step_changes_nothing,
            a_new_reference_takes_its_template_along_first,
            a_services_ports_type_and_traffic_policy_change_and_it_rolls_back,
            a_rollback_that_would_stall_is_refused_before_it_deletes_anything,
            what_was_adopted_cluster_by_cluster_has_one_policy_and_rolls_back_job_by_job,
        ]
    );
}

fn web(region: &str, words: &str) -> String {
    let env = variables(&words.replace('?', region));
    deployment(
        "web",
        json!([{"name": "main", "image": format!("{region}.example.com/web:1"), "env": env}]),
    )
    .to_string()
}

/// `?` in the variables stands for the cluster's region.
async fn adopt<'a>(world: &'a World, words: &str) -> Result<Adopted<'a>> {
    Adopted::new(world, [(&web("eu", words), 1), (&web("us", words), 1)]).await
}

fn in_regions(line: &str) -> Value {
    json!(["eu", "us"].map(|region| line.replace('?', region)))
}

fn codes(answer: &Value) -> Vec<&str> {
    column(&answer["findings"], "/code")
}

async fn a_new_variable_and_a_sidecar_arrive_beside_each_clusters_own_values(
    world: &World,
) -> Result<()> {
    let app = adopt(world, "DB=db.? LOG=info REGION=?").await?;
    let patch = of_containers(
        json!([{"name": "side", "image": "side:1"}, {"name": "main", "env": variables("ZONE=z")}]),
    );
    let answer = app.patch("deploy/web", patch).await?;
    assert_eq!(
        (codes(&answer), column(&answer["impact"], "/fate")),
        (vec![], vec!["updated"; 2])
    );
    app.until(
        WEB,
        containers,
        in_regions("side side:1; main ?.example.com/web:1 ZONE=z DB=db.? LOG=info REGION=?"),
    )
    .await?;

    let deleted =
        json!([{"name": "LOG", "$patch": "delete"}, {"name": "REGION", "$patch": "delete"}]);
    let patch = json!([{"name": "side", "$patch": "delete"}, {"name": "main", "image": "eu.example.com/web:2", "env": deleted}]);
    app.patch("deploy/web", of_containers(patch)).await?;
    app.until(
        WEB,
        containers,
        in_regions("main ?.example.com/web:2 ZONE=z DB=db.?"),
    )
    .await?;

    let answer = app
        .patch(
            "deploy/web",
            of_containers(json!([{"name": "main", "env": variables("DB=other")}])),
        )
        .await?;
    assert_eq!(
        (codes(&answer), column(&answer["impact"], "/cluster")),
        (vec!["OVERRIDE_MASKS_EDITS"], vec!["member1"])
    );
    app.until(
        WEB,
        containers,
        json!([
            "main eu.example.com/web:2 ZONE=z DB=other",
            "main us.example.com/web:2 ZONE=z DB=db.us"
        ]),
    )
    .await?;
    assert!(!app.overrides().await?.to_string().contains("awaited-edit"));
    app.roll_back().await
}

async fn by_kubectl_an_edit_arrives_or_leaves_the_old_version_until_a_repair(
    world: &World,
) -> Result<()> {
    let app = adopt(world, "LOG=info REGION=?").await?;
    let kubectl = async |containers: Value| {
        let args = [
            "-n",
            &app.namespace,
            "patch",
            "deploy",
            "web",
            "-p",
            &of_containers(containers).to_string(),
        ];
        run_client(world.plane(), "kubectl", &args, "").await
    };
    kubectl(json!([{"name": "main", "env": variables("TRACE=off")}])).await?;
    let arrived = "main ?.example.com/web:1 TRACE=off LOG=info REGION=?";
    app.until(WEB, containers, in_regions(arrived)).await?;

    kubectl(json!([{"name": "side", "image": "side:1"}])).await?;

    let in_us = app.naming("deploy/web", json!({"cluster": "member2"}));
    assert_mentions(
        &app.client.ok("GetInCluster", in_us).await?["message"],
        "POST the object's repair",
    );
    assert_eq!(
        containers(&app.copies(WEB).await?[1]),
        in_regions(arrived)[1]
    );

    let repaired = app
        .client
        .ok("RepairResource", app.naming("deploy/web", json!({})))
        .await?;
    assert_eq!(repaired["results"][0]["outcome"], "configured");
    app.until(
        WEB,
        containers,
        in_regions(&format!("side side:1; {arrived}")),
    )
    .await?;
    let again = app
        .client
        .ok("RepairResource", app.naming("deploy/web", json!({})))
        .await?;
    assert_eq!(again["results"][0]["outcome"], "unchanged");
    Ok(())
}

/// A template with an override that sets its first variable in member2 by index, in a migration's name or a person's.
async fn with_index_rule<'a>(world: &'a World, annotations: Value) -> Result<Propagated<'a>> {
    let sent = Propagated::new(world).await?;
    let step = json!({"path": "/spec/template/spec/containers/0/env/0/value", "operator": "add", "value": "us"});
    let rule = json!({"targetCluster": {"clusterNames": ["member2"]}, "overriders": {"plaintext": [step]}});
    let policy = json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy",
        "metadata": {"name": "web-deployment", "annotations": annotations},
        "spec": {"resourceSelectors": [Propagated::selector("web")], "overrideRules": [rule]}});
    sent.put(world.plane(), policy).await?;
    sent.place("web", &MEMBERS[..2], json!({})).await?;
    sent.put(
        world.plane(),
        deployment(
            "web",
            json!([{"name": "main", "image": "web:1", "env": variables("DB=eu LOG=info")}]),
        ),
    )
    .await?;
    for member in &MEMBERS[..2] {
        sent.until(member, "web", |live| live["status"]["readyReplicas"] == 1)
            .await?;
    }
    Ok(sent)
}

async fn index_rules_are_made_safe_with_no_restart_and_others_are_a_risk(
    world: &World,
) -> Result<()> {
    let client = world.admin(Transport::Rest).await?;
    let add = json!({"patch": of_containers(json!([{"name": "main", "env": variables("ZONE=z")}])).to_string()});
    let sent = with_index_rule(world, json!({"gateway.karmada.io/job": "earlier"})).await?;
    let pods = sent.pods().await?;
    let answer = client
        .ok(
            "LabelResource",
            sent.request("web", json!({"set": {"team": "a"}})),
        )
        .await?;
    assert_eq!(answer["impact"][1]["restartsPods"], false, "{answer}");
    sent.until_work("Deployment/web@member2", "resourceFieldRef/containerName")
        .await?;
    let live = sent
        .until("member2", "web", |live| {
            live["metadata"]["labels"]["team"] == "a"
        })
        .await?;
    assert_eq!(
        (containers(&live), sent.pods().await?),
        (json!("main web:1 DB=us LOG=info"), pods)
    );
    client
        .ok("PatchResource", sent.request("web", add.clone()))
        .await?;
    sent.until("member2", "web", |live| {
        containers(live) == "main web:1 ZONE=z DB=us LOG=info"
    })
    .await?;

    let sent = with_index_rule(world, json!({})).await?;
    let refusal = client
        .problem("PatchResource", sent.request("web", add))
        .await;
    assert_problem(
        &refusal,
        409,
        "REFUSED",
        "OVERRIDE_MISDIRECTED: OverridePolicy",
    );
    Ok(())
}

async fn a_write_that_cannot_keep_the_overrides_in_step_changes_nothing(
    world: &World,
) -> Result<()> {
    let app = adopt(world, "DB=db.? LOG=info").await?;
    let user = world.unique("editor");
    let rules =
        json!([{"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get", "patch"]}]);
    world
        .grant(world.plane(), &user, &app.namespace, rules)
        .await?;
    let patch = |containers| {
        app.naming(
            "deploy/web",
            json!({"patch": of_containers(containers).to_string()}),
        )
    };
    let add = patch(json!([{"name": "main", "env": variables("ZONE=z")}]));
    let editor = world.user(Transport::Rest, &user).await?;
    assert_problem(
        &editor.problem("PatchResource", add.clone()).await,
        403,
        "FORBIDDEN",
        "overridepolicies",
    );
    editor
        .ok(
            "PatchResource",
            patch(json!([{"name": "main", "image": "eu.example.com/web:2"}])),
        )
        .await?;
    app.until(
        WEB,
        containers,
        in_regions("main ?.example.com/web:2 DB=db.? LOG=info"),
    )
    .await?;

    // The gateway loses the control plane between its write of the rules and that of the template.
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let revisions = app.revisions().await?;
    let _trap = tap.trap(
        Fault::Status(504),
        &["PATCH ", "/deployments/web?", "fieldValidation=Strict "],
    );
    assert_mentions(
        &client.problem("PatchResource", add.clone()).await["detail"],
        "repeat the write",
    );
    assert_mentions(&app.overrides().await?, "awaited-edit");
    assert_eq!(app.revisions().await?, revisions);
    app.client.ok("PatchResource", add).await?;
    app.until(
        WEB,
        containers,
        in_regions("main ?.example.com/web:2 ZONE=z DB=db.? LOG=info"),
    )
    .await
}

async fn one_clusters_value_is_read_and_patched_and_a_restart_reaches_all(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let app = adopt(world, "DB=db.? LOG=info").await?;
    let client = world.admin(transport).await?;
    let in_us = |fields| {
        with(
            &app.naming("deploy/web", json!({"cluster": "member2"})),
            fields,
        )
    };
    let read = client.ok("GetInCluster", in_us(json!({}))).await?;
    assert_eq!(
        containers(&read["object"]),
        "main us.example.com/web:1 DB=db.us LOG=info"
    );
    assert_eq!(
        column(&read["ownValues"], "/own"),
        ["db.us", "us.example.com/web:1"]
    );

    let mut patch = of_containers(
        json!([{"name": "main", "env": variables("LOG=debug")}, {"name": "side", "image": "side:1"}]),
    );
    patch["spec"]["replicas"] = 2.into();
    patch["spec"]["template"]["metadata"] =
        json!({"annotations": {"kubectl.kubernetes.io/restartedAt": "long ago"}});
    let first_revision = app.revisions().await?.remove(0);
    let answer = client
        .ok("PatchInCluster", in_us(json!({"patch": patch.to_string()})))
        .await?;
    assert_eq!(
        (codes(&answer), column(&answer["impact"], "/cluster")),
        (vec![], vec!["member2"])
    );
    let expected = json!([
        "main eu.example.com/web:1 DB=db.eu LOG=info",
        "main us.example.com/web:1 DB=db.us LOG=debug; side side:1"
    ]);
    app.until(WEB, containers, expected.clone()).await?;
    app.until(
        WEB,
        |live| live["status"]["updatedReplicas"].clone(),
        json!([1, 2]),
    )
    .await?;
    let revisions = app.revisions().await?;
    assert_eq!((revisions.len(), &revisions[0]), (3, &first_revision));
    for (patch, mentions) in [
        (json!({"spec": {"replicsa": 1}}), "replicsa"),
        (json!({"spec": {"replicas": -2}}), "replicas"),
        (
            json!({"metadata": {"name": "other"}}),
            "only labels and annotations",
        ),
    ] {
        let problem = client
            .problem("PatchInCluster", in_us(json!({"patch": patch.to_string()})))
            .await;
        assert!(
            problem["reason"].as_str().unwrap().starts_with("INVALID"),
            "{problem}"
        );
        assert_mentions(&problem["detail"], mentions);
    }
    assert_eq!(
        client
            .problem("GetInCluster", in_us(json!({"cluster": "membr2"})))
            .await["reason"],
        "CLUSTER_NOT_FOUND"
    );

    let plan = client
        .ok(
            "RestartResource",
            app.naming("deploy/web", json!({"dryRun": true})),
        )
        .await?;
    client
        .ok(
            "RestartResource",
            app.naming("deploy/web", json!({"expectPlan": plan["planId"]})),
        )
        .await?;
    wait::until("a new revision in each member", || async {
        Ok((app.revisions().await?.len() == 5).then_some(()))
    })
    .await?;
    app.until(WEB, containers, expected).await?;
    app.roll_back().await
}

async fn a_new_reference_takes_its_template_along_first(world: &World) -> Result<()> {
    let settings = |name: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "NAMESPACE"}, "data": {"a": "1"}});
    let using =
        |name: &str| json!([{"name": "main", "envFrom": [{"configMapRef": {"name": name}}]}]);
    let mut other = deployment("other", using("local"));
    other["spec"]["template"]["spec"]["containers"][0]["image"] = "other:1".into();
    let first = format!(
        "{}\n---\n{}\n---\n{other}",
        web("eu", ""),
        settings("local")
    );
    let app = Adopted::new(world, [(&first, 2), (&web("us", ""), 1)]).await?;

    let missing = app.naming(
        "deploy/web",
        json!({"patch": of_containers(using("absent")).to_string()}),
    );
    assert_problem(
        &app.client.problem("PatchResource", missing).await,
        409,
        "REFUSED",
        "TARGET_LACKS_DEPENDENCY",
    );

    // The new ConfigMap comes after the workload that needs it.
    let mut edited: Value = serde_json::from_str(&web("eu", ""))?;
    edited["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        using("new")[0]["envFrom"].take();
    let answer = app
        .apply(
            &format!("{edited}\n{}", settings("new")).replace("NAMESPACE", &app.namespace),
            json!({}),
        )
        .await
        .unwrap();
    assert_eq!(codes(&answer), ["TAKEN_ALONG"]);
    let version = |object: &Value| {
        object["metadata"]["resourceVersion"]
            .as_str()
            .unwrap()
            .parse::<u64>()
            .unwrap()
    };
    let arrived = app.copies("/api/v1/configmaps/new").await?;
    app.until(
        WEB,
        |live| live.to_string().contains("configMapRef").into(),
        json!([true, true]),
    )
    .await?;
    assert!(
        arrived
            .iter()
            .zip(&app.copies(WEB).await?)
            .every(|(settings, web)| version(settings) < version(web))
    );

    // This one is under the policy of an app that must stay in member1.
    assert_eq!(
        codes(
            &app.patch("deploy/web", of_containers(using("local")))
                .await?
        ),
        ["TAKEN_ALONG"]
    );
    assert_eq!(
        app.copies("/api/v1/configmaps/local").await?[1]["data"]["a"],
        "1"
    );
    app.until(
        WEB,
        |live| live.to_string().contains("\"local\"").into(),
        json!([true, true]),
    )
    .await?;
    assert_eq!(
        app.copies("/apis/apps/v1/deployments/other").await?[1],
        Value::Null
    );
    app.roll_back().await?;
    assert_eq!(app.apps[1].managed().await?, [""; 0]);
    Ok(())
}

fn front(spec: Value) -> String {
    let spec = with(
        &json!({"selector": {"app": "web"}, "ports": [{"port": 80}]}),
        spec,
    );
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "front", "namespace": "NAMESPACE"}, "spec": spec}).to_string()
}

async fn a_services_ports_type_and_traffic_policy_change_and_it_rolls_back(
    world: &World,
) -> Result<()> {
    let service = front(json!({"type": "LoadBalancer", "externalTrafficPolicy": "Local"}));
    let apps = App::twins(world, [(&service, 0), (&service, 0)]).await?;
    let app = Adopted::of(world, apps, json!({})).await?;
    let node_port = |live: &Value| {
        live["spec"]["ports"].as_array().unwrap().last().unwrap()["nodePort"].clone()
    };
    let own: Value = app.copies(FRONT).await?.iter().map(node_port).collect();

    app.patch(
        "svc/front",
        json!({"spec": {"ports": [{"name": "tls", "port": 443}, {"name": "http", "port": 80}]}}),
    )
    .await?;
    app.until(
        FRONT,
        |live| column(&live["spec"]["ports"], "/name").join(" ").into(),
        json!(["tls http", "tls http"]),
    )
    .await?;
    app.patch(
        "svc/front",
        json!({"spec": {"externalTrafficPolicy": "Cluster"}}),
    )
    .await?;
    app.until(
        FRONT,
        |live| live["spec"]["externalTrafficPolicy"].clone(),
        json!(["Cluster", "Cluster"]),
    )
    .await?;
    app.until(FRONT, node_port, own).await?;

    let answer = app
        .patch("svc/front", json!({"spec": {"type": "ClusterIP"}}))
        .await?;
    assert_eq!(codes(&answer), [""; 0]);
    app.until(
        FRONT,
        |live| json!([live["spec"]["type"], node_port(live)]),
        json!([["ClusterIP", null], ["ClusterIP", null]]),
    )
    .await?;
    app.roll_back().await?;

    // Where the members chose the numbers, no override has any, so kubectl can change the type too.
    let app = Adopted::new(world, [(&service, 0), (&service, 0)]).await?;
    world
        .plane()
        .merge_patch(&app.path(FRONT), &json!({"spec": {"type": "ClusterIP"}}))
        .await?;
    app.until(
        FRONT,
        |live| live["spec"]["type"].clone(),
        json!(["ClusterIP", "ClusterIP"]),
    )
    .await?;
    app.roll_back().await
}

async fn a_rollback_that_would_stall_is_refused_before_it_deletes_anything(
    world: &World,
) -> Result<()> {
    let service = front(json!({"type": "NodePort"}));
    let app = Adopted::new(world, [(&service, 0), (&service, 0)]).await?;
    // A rule that adds the number whatever the type, as an earlier migration's does.
    let rule = |cluster: &str, live: &Value| {
        let step = json!({"path": "/spec/ports/0/nodePort", "operator": "add", "value": live["spec"]["ports"][0]["nodePort"]});
        json!({"targetCluster": {"clusterNames": [cluster]}, "overriders": {"plaintext": [step]}})
    };
    let rules: Value = MEMBERS
        .iter()
        .zip(&app.copies(FRONT).await?)
        .map(|(cluster, live)| rule(cluster, live))
        .collect();
    let policy = app.path("/apis/policy.karmada.io/v1alpha1/overridepolicies/front-service");
    let unrecorded = json!({"annotations": {"gateway.karmada.io/written-for": null}});
    world
        .plane()
        .merge_patch(
            &policy,
            &json!({"metadata": unrecorded, "spec": {"overrideRules": rules}}),
        )
        .await?;
    world
        .plane()
        .merge_patch(&app.path(FRONT), &json!({"spec": {"type": "ClusterIP"}}))
        .await?;
    app.until(
        FRONT,
        |live| live["spec"]["type"].clone(),
        json!(["ClusterIP", "ClusterIP"]),
    )
    .await?;

    let request = json!({"id": app.job["id"], "accept": ["WOULD_CHANGE"]});
    assert_problem(
        &app.client.problem("RollBackJob", request).await,
        409,
        "REFUSED",
        "RELEASE_WOULD_STALL",
    );
    app.client
        .ok("RepairResource", app.naming("svc/front", json!({})))
        .await?;
    wait::until("the Works to lose the port", || async {
        let works = app.apps[0].works().await?;
        Ok(works
            .iter()
            .every(|work| {
                !json!([work["spec"], work["status"]])
                    .to_string()
                    .contains("nodePort")
            })
            .then_some(()))
    })
    .await?;
    app.roll_back().await
}

async fn what_was_adopted_cluster_by_cluster_has_one_policy_and_rolls_back_job_by_job(
    world: &World,
) -> Result<()> {
    let words = "DB=db.? LOG=info";
    let apps = App::twins(world, [(&web("eu", words), 1), (&web("us", words), 1)]).await?;
    let (client, role) = (world.admin(Transport::Rest).await?, world.unique("reader"));
    let rbac = format!(
        "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {{name: {role}}}\nrules: []\n---\n\
         apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRoleBinding\nmetadata: {{name: {role}}}\n\
         roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {role}}}"
    );
    let (mut jobs, mut snapshots) = (Vec::new(), Vec::new());
    for app in &apps {
        app.member.apply(&rbac).await?;
        snapshots.push(app.snapshot().await?);
        let request = app.request(&["deploy/web", &format!("clusterrolebinding/{role}")]);
        jobs.push(
            client
                .run(
                    "CreateMigration",
                    with(&request, json!({"accept": ["ACTS_ON_CONTROL_PLANE"]})),
                )
                .await?,
        );
    }
    let overrides = apps[0]
        .list(
            world.plane(),
            "/apis/policy.karmada.io/v1alpha1/overridepolicies",
        )
        .await?;
    assert_eq!(column(&overrides, "/metadata/name"), ["web-deployment"]);
    assert_mentions(
        &world.plane().get(&apps[0].deployment("web")).await?,
        "OWN_VALUES_BEGIN",
    );
    for ((app, job), before) in apps.iter().zip(&jobs).zip(&snapshots) {
        client.run("RollBackJob", json!({"id": job["id"]})).await?;
        app.assert_unchanged(before).await?;
        let binding = app
            .member
            .get(&format!(
                "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/{role}"
            ))
            .await?;
        assert_eq!(
            (
                app.managed().await?,
                &binding["metadata"]["labels"]["karmada.io/managed"]
            ),
            (vec![], &Value::Null)
        );
    }
    assert_eq!(apps[0].on_plane().await?, [""; 0]);
    assert_eq!(
        world
            .plane()
            .get_opt(&format!(
                "/apis/rbac.authorization.k8s.io/v1/clusterroles/{role}"
            ))
            .await?,
        None
    );
    Ok(())
}
