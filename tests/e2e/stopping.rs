//! Scaling an adopted app to zero and back, and deleting it for good.

use reqwest::Method;

use crate::support::*;

const WEB: &str = "/apis/apps/v1/deployments/web";

pub fn register(suite: &mut Suite) {
    each!(
        suite,
        Transport::BOTH,
        [a_deletion_takes_the_copies_and_the_policies_that_were_only_its_own]
    );
    tests!(
        suite,
        [
            every_way_to_ask_for_no_replicas_stops_the_pods_and_keeps_them_managed,
            an_autoscaled_deployment_stops_and_starts,
            what_has_no_replicas_is_migrated_created_and_started,
            divided_replicas_stop_and_start_on_real_karmada,
            a_plain_deletion_says_first_that_the_copies_run_on,
            a_deletion_outlasts_karmadas_putting_the_preserve_flag_back,
            a_namespace_is_deleted_with_every_copy_of_its_templates,
        ]
    );
}

fn web(replicas: u32) -> Value {
    let mut web = deployment(
        "web",
        json!([{"name": "main", "image": "web:1", "resources": {"requests": {"cpu": "1m"}}}]),
    );
    web["spec"]["replicas"] = replicas.into();
    web
}

/// The replicas that a managed workload asks for, and those that it has.
fn counts(live: &Value) -> Value {
    let is_managed = live["metadata"]["labels"]["karmada.io/managed"] == "true";
    is_managed
        .then(|| {
            format!(
                "{}/{}",
                live["status"]["replicas"].as_u64().unwrap_or(0),
                live["spec"]["replicas"]
            )
        })
        .into()
}

fn scale(replicas: u32) -> Value {
    json!({"patch": json!({"spec": {"replicas": replicas}}).to_string(), "subresource": "scale"})
}

async fn every_way_to_ask_for_no_replicas_stops_the_pods_and_keeps_them_managed(
    world: &World,
) -> Result<()> {
    let app = Adopted::new(world, [(&web(1).to_string(), 1), (&web(2).to_string(), 2)]).await?;
    let manifest = |replicas| {
        web(replicas)
            .to_string()
            .replace("NAMESPACE", &app.namespace)
    };
    let steps = |replicas| {
        json!([{"op": "replace", "path": "/spec/replicas", "value": replicas}]).to_string()
    };
    let ways = |replicas| {
        [
            ("PatchResource", app.naming("deploy/web", scale(replicas))),
            (
                "PatchResource",
                app.naming("deploy/web", json!({"patch": steps(replicas)})),
            ),
            ("ApplyResources", json!({"manifests": manifest(replicas)})),
            (
                "ReplaceResource",
                app.naming("deploy/web", json!({"manifest": manifest(replicas)})),
            ),
        ]
    };
    for ((rpc, stop), (_, start)) in ways(0).into_iter().zip(ways(1)) {
        let answer = app.client.ok(rpc, stop.clone()).await?;
        assert_eq!(
            (
                column(&answer["findings"], "/code"),
                column(&answer["impact"], "/fate")
            ),
            (vec!["ZERO_REPLICAS"], vec!["updated"; 2])
        );
        app.until(WEB, counts, json!(["0/0", "0/0"])).await?;
        assert_eq!(
            app.client.ok(rpc, stop).await?["results"][0]["outcome"],
            "unchanged",
            "{rpc}"
        );
        assert_eq!(
            app.client.ok(rpc, start).await?["results"][0]["outcome"],
            "configured",
            "{rpc}"
        );
        app.until(WEB, counts, json!(["1/1", "2/2"])).await?;
    }
    let in_first = json!({"cluster": "member1", "patch": steps(0)});
    app.client
        .ok("PatchInCluster", app.naming("deploy/web", in_first))
        .await?;
    app.until(WEB, counts, json!(["0/0", "2/2"])).await?;
    app.roll_back().await
}

async fn an_autoscaled_deployment_stops_and_starts(world: &World) -> Result<()> {
    let autoscaler = json!({"apiVersion": "autoscaling/v1", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web", "namespace": "NAMESPACE"},
        "spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, "maxReplicas": 9}});
    let [first, second] = [1, 2].map(|replicas| format!("{}\n---\n{autoscaler}", web(replicas)));
    let app = Adopted::new(world, [(&first, 1), (&second, 2)]).await?;
    let retention = |live: &Value| {
        json!([
            counts(live),
            live["metadata"]["labels"]["resourcetemplate.karmada.io/retain-replicas"]
        ])
    };

    let manifest = web(4).to_string().replace("NAMESPACE", &app.namespace);
    let answer = app
        .client
        .ok(
            "ReplaceResource",
            app.naming("deploy/web", json!({"manifest": manifest})),
        )
        .await?;
    assert_eq!(
        column(&answer["findings"], "/code"),
        ["OVERRIDE_MASKS_EDITS"]
    );
    assert_eq!(retention(&answer["results"][0]["object"])[1], "true");
    app.client
        .ok("PatchResource", app.naming("deploy/web", scale(0)))
        .await?;
    app.until(WEB, counts, json!(["0/0", "0/0"])).await?;
    let answer = app
        .client
        .ok("PatchResource", app.naming("deploy/web", scale(3)))
        .await?;
    assert_eq!(answer["warnings"], json!([]));
    app.until(WEB, retention, json!([["3/3", "true"], ["3/3", "true"]]))
        .await
}

async fn what_has_no_replicas_is_migrated_created_and_started(world: &World) -> Result<()> {
    let job = |name: &str, parallelism: u32| {
        let mut pod = web(0)["spec"]["template"].take();
        pod["spec"]["restartPolicy"] = "Never".into();
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name, "namespace": "NAMESPACE"},
            "spec": {"parallelism": parallelism, "completions": 3, "suspend": true, "template": {"spec": pod["spec"]}}})
    };
    let idle = format!(
        "{}\n---\n{}\n---\n{}",
        web(0),
        job("held", 0),
        job("wide", 5)
    );
    let app = Adopted::new(world, [(&idle, 0), (&idle, 0)]).await?;
    for (name, parallelism) in [("held", 0), ("wide", 5)] {
        let copies = app.copies(&format!("/apis/batch/v1/jobs/{name}")).await?;
        assert_eq!(copies[1]["spec"]["parallelism"], parallelism);
    }
    app.patch("job/held", json!({"spec": {"parallelism": 2}}))
        .await?;
    app.until(
        "/apis/batch/v1/jobs/held",
        |live| live["spec"]["parallelism"].clone(),
        json!([2, 2]),
    )
    .await?;
    app.client
        .ok("PatchResource", app.naming("deploy/web", scale(1)))
        .await?;
    app.until(WEB, counts, json!(["1/1", "1/1"])).await?;
    app.roll_back().await?;

    let sent = Propagated::new(world).await?;
    sent.place("web", &MEMBERS[..1], json!({})).await?;
    app.client
        .ok(
            "CreateResources",
            json!({"manifests": web(0).to_string().replace("NAMESPACE", &sent.namespace)}),
        )
        .await?;
    sent.until("member1", "web", |live| counts(live) == "0/0")
        .await?;
    app.client
        .ok("PatchResource", sent.request("web", scale(2)))
        .await?;
    sent.until("member1", "web", |live| counts(live) == "2/2")
        .await
        .map(drop)
}

async fn divided_replicas_stop_and_start_on_real_karmada(world: &World) -> Result<()> {
    let (sent, client) = (
        Propagated::new(world).await?,
        world.admin(Transport::Rest).await?,
    );
    let divided =
        json!({"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted"});
    let placement =
        json!({"clusterAffinity": {"clusterNames": MEMBERS[..2]}, "replicaScheduling": divided});
    sent.place("web", &MEMBERS[..2], json!({"placement": placement}))
        .await?;
    sent.put(world.plane(), web(2)).await?;
    for (replicas, each) in [(None, "1/1"), (Some(0), "0/0"), (Some(4), "2/2")] {
        if let Some(replicas) = replicas {
            client
                .ok("PatchResource", sent.request("web", scale(replicas)))
                .await?;
        }
        for member in &MEMBERS[..2] {
            sent.until(member, "web", |live| counts(live) == each)
                .await?;
        }
    }
    Ok(())
}

async fn with_settings(world: &World) -> Result<Adopted<'_>> {
    let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings", "namespace": "NAMESPACE"}});
    let [first, second] = [1, 2].map(|replicas| {
        let mut web = web(replicas);
        web["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
            json!([{"configMapRef": {"name": "settings"}}]);
        format!("{settings}\n---\n{web}")
    });
    Adopted::new(world, [(&first, 1), (&second, 2)]).await
}

async fn a_deletion_takes_the_copies_and_the_policies_that_were_only_its_own(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (app, client) = (with_settings(world).await?, world.admin(transport).await?);
    let request = |object, is_dry_run| {
        app.naming(
            object,
            json!({"deleteWorkloads": true, "dryRun": is_dry_run}),
        )
    };
    let plan = client
        .ok("DeleteResource", request("deploy/web", true))
        .await?;
    assert_eq!(column(&plan["impact"], "/fate"), ["deleted"; 2]);
    assert_eq!(
        app.apps[0].managed().await?,
        ["configmaps/settings", "deployments/web"]
    );

    let answer = client
        .ok("DeleteResource", request("deploy/web", false))
        .await?;
    assert_eq!(app.copies(WEB).await?, [Value::Null, Value::Null]);
    assert_eq!(
        column(&answer["results"], "/target/kind"),
        ["Deployment", "PropagationPolicy", "OverridePolicy"]
    );
    assert_eq!(
        column(&answer["results"], "/outcome"),
        ["deleted", "configured", "deleted"]
    );
    assert_eq!(app.overrides().await?, json!([]));
    assert!(
        app.apps[0]
            .works()
            .await?
            .iter()
            .every(|work| work["spec"]["preserveResourcesOnDeletion"] == true)
    );

    client
        .ok("DeleteResource", request("cm/settings", false))
        .await?;
    assert_eq!(
        app.copies("/api/v1/configmaps/settings").await?,
        [Value::Null, Value::Null]
    );
    app.apps[0].until_works(false, "settings").await?;
    assert_eq!(
        app.apps[0]
            .list(
                world.plane(),
                "/apis/policy.karmada.io/v1alpha1/propagationpolicies"
            )
            .await?,
        json!([])
    );
    Ok(())
}

async fn a_plain_deletion_says_first_that_the_copies_run_on(world: &World) -> Result<()> {
    let app = with_settings(world).await?;
    let call = app.client.http(
        Method::DELETE,
        &format!("/v1/resources/deploy/web?namespace={}", app.namespace),
    );
    let answer = call
        .header("accept", "text/plain")
        .send()
        .await?
        .text()
        .await?;
    assert_mentions(
        answer.lines().next().unwrap(),
        "the copies in member1, member2 run on, unmanaged",
    );
    app.until(
        WEB,
        |live| json!([counts(live), live["status"]["replicas"]]),
        json!([[null, 1], [null, 2]]),
    )
    .await
}

async fn a_namespace_is_deleted_with_every_copy_of_its_templates(world: &World) -> Result<()> {
    let app = with_settings(world).await?;
    let request = json!({"type": "ns", "name": app.namespace, "deleteWorkloads": true});
    let answer = app.client.ok("DeleteResource", request).await?;
    assert_eq!(column(&answer["impact"], "/fate"), ["deleted"; 4]);
    for object in [WEB, "/api/v1/configmaps/settings"] {
        assert_eq!(app.copies(object).await?, [Value::Null, Value::Null]);
    }
    Ok(())
}

/// Karmada does that a moment after any edit of the policy, such as the deletion of a neighbour makes.
async fn a_deletion_outlasts_karmadas_putting_the_preserve_flag_back(world: &World) -> Result<()> {
    let (app, (tap, _gateway, client)) = (
        with_settings(world).await?,
        world.tapped(Transport::Rest).await?,
    );
    let trap = tap.trap_once(
        Fault::HoldStored,
        &["PATCH ", "/resourcebindings/web-deployment"],
    );
    let deleting = client.ok(
        "DeleteResource",
        app.naming("deploy/web", json!({"deleteWorkloads": true})),
    );
    let meddling = async {
        trap.sprung().await?;
        let binding = app.path("/apis/work.karmada.io/v1alpha2/resourcebindings/web-deployment");
        world
            .plane()
            .merge_patch(
                &binding,
                &json!({"spec": {"preserveResourcesOnDeletion": true}}),
            )
            .await?;
        drop(trap);
        Ok(())
    };
    tokio::try_join!(deleting, meddling)?;
    assert_eq!(app.copies(WEB).await?, [Value::Null, Value::Null]);
    Ok(())
}
