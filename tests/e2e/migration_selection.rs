//! What a migration takes: names, selectors, whole namespaces, and all that belongs to an app.

use futures::future::try_join_all;

use crate::migration::WEB_OBJECTS;
use crate::support::*;

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [
            a_custom_resource_brings_its_definition_and_survives_its_release,
            hundreds_of_objects_are_adopted_once_although_the_gateway_is_killed_midway_on_real_karmada,
dozens_of_objects_are_adopted_once_although_the_gateway_is_killed_midway,
            a_whole_namespace_is_adopted_once_and_rolled_back,
            related_objects_join_their_workloads_policy,
            a_selector_takes_types_and_exclusions,
            cluster_scoped_objects_are_adopted_and_released,
            finished_jobs_and_ttls_need_accepting,
        ]
    );
}

async fn with_extras(world: &World) -> Result<App<'_>> {
    App::install(
        world,
        concat!(
            include_str!("fixtures/web.yaml"),
            include_str!("fixtures/extras.yaml")
        ),
        2,
    )
    .await
}

/// `kind/name` of the objects in a plan's list that pass a test.
fn names(list: &Value, test: impl Fn(&Value) -> bool) -> Vec<String> {
    let kept = list.as_array().unwrap().iter().filter(|it| test(it));
    kept.map(|it| format!("{}/{}", it["object"]["kind"], it["object"]["name"]).replace('"', ""))
        .collect()
}

async fn a_whole_namespace_is_adopted_once_and_rolled_back(world: &World) -> Result<()> {
    let (app, client) = (
        with_extras(world).await?,
        world.admin(Transport::Grpc).await?,
    );
    let claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data-db-0, namespace: NAMESPACE},
        spec: {accessModes: [ReadWriteOnce], storageClassName: none, resources: {requests: {storage: 1Gi}}}}";
    app.apply(app.member, claim).await?;
    let before = app.snapshot().await?;
    let plan = client
        .ok(
            "CreateMigration",
            with(&app.whole(), json!({"dryRun": true})),
        )
        .await?;
    let generated = names(&plan["skipped"], |it| {
        it["reason"] == "GENERATED" && it["object"]["kind"] != "Endpoints"
    });
    assert_eq!(
        generated,
        [
            "ConfigMap/kube-root-ca.crt",
            "PersistentVolumeClaim/data-db-0",
            "Secret/sh.helm.release.v1.storefront.v1",
            "ServiceAccount/default"
        ]
    );
    assert!(
        names(&plan["skipped"], |it| it["reason"] == "CONTROLLER_OWNED")
            .iter()
            .any(|name| name.starts_with("Pod/"))
    );
    assert_eq!(
        names(&plan["objects"], |it| it["policy"] != "web-deployment"),
        ["StatefulSet/db", "Service/stranger"]
    );
    assert_eq!(
        column(&plan["findings"], "/code"),
        ["HELM_MANAGED", "ZERO_REPLICAS"]
    );

    let job = client.run("CreateMigration", app.whole()).await?;
    assert_eq!(app.managed().await?.len(), WEB_OBJECTS.len() + 9);
    let template = app
        .list(world.plane(), "/api/v1/persistentvolumeclaims")
        .await?[0]
        .take();
    assert_eq!(
        json!([template["metadata"]["name"], template["spec"]["volumeName"]]),
        json!(["uploads", null])
    );
    let generation = app.member.get(&app.deployment("web")).await?["metadata"]["generation"].take();
    let again = client.run("CreateMigration", app.whole()).await?;
    assert!(
        column(&again["objects"], "/state")
            .iter()
            .every(|state| *state == "skipped"),
        "{again}"
    );
    assert_eq!(
        app.member.get(&app.deployment("web")).await?["metadata"]["generation"],
        generation,
        "something keeps writing it"
    );
    app.assert_rolls_back(&client, &job, &before).await
}

async fn related_objects_join_their_workloads_policy(world: &World) -> Result<()> {
    let (app, client) = (
        with_extras(world).await?,
        world.admin(Transport::Rest).await?,
    );
    for (related, expected) in [
        (json!(["services"]), "Service/front"),
        (
            json!(["ingresses", "budgets"]),
            "PodDisruptionBudget/web Service/front Ingress/site Secret/certificate",
        ),
        (
            json!(["autoscalers", "rbac"]),
            "HorizontalPodAutoscaler/web RoleBinding/web Role/web:reader",
        ),
    ] {
        let plan = client
            .ok(
                "CreateMigration",
                with(
                    &app.request(&["deploy/web"]),
                    json!({"related": related, "dryRun": true}),
                ),
            )
            .await?;
        let is_extra = |name: &String| {
            ![
                "Deployment/web",
                "ConfigMap/settings",
                "PersistentVolumeClaim/uploads",
                "Secret/login",
                "Secret/registry",
                "ServiceAccount/web",
            ]
            .contains(&name.as_str())
        };
        assert_eq!(
            Vec::from_iter(
                names(&plan["objects"], |_| true)
                    .into_iter()
                    .filter(is_extra)
            )
            .join(" "),
            expected
        );
        assert!(
            column(&plan["objects"], "/policy")
                .iter()
                .every(|policy| *policy == "web-deployment")
        );
    }
    Ok(())
}

async fn a_selector_takes_types_and_exclusions(world: &World) -> Result<()> {
    let (app, client) = (
        with_extras(world).await?,
        world.admin(Transport::Rest).await?,
    );
    let base = with(&app.request(&[]), json!({"dryRun": true}));
    for (selection, expected) in [
        (
            json!({"labelSelector": "tier=spare"}),
            "StatefulSet/db Service/stranger",
        ),
        (
            json!({"labelSelector": "tier", "types": ["svc"], "resources": [{"type": "cm", "name": "settings"}]}),
            "ConfigMap/settings Service/stranger",
        ),
        (
            json!({"all": true, "types": ["deploy"], "exclude": [{"type": "secrets"}, {"type": "pvc", "name": "uploads"}]}),
            "Deployment/web ConfigMap/settings ServiceAccount/web",
        ),
    ] {
        assert_eq!(
            names(
                &client.ok("CreateMigration", with(&base, selection)).await?["objects"],
                |_| true
            )
            .join(" "),
            expected
        );
    }
    let nothing = client
        .ok(
            "CreateMigration",
            with(&base, json!({"labelSelector": "tier=spar"})),
        )
        .await?;
    assert_eq!(column(&nothing["findings"], "/code"), ["NOTHING_SELECTED"]);
    for (selection, status, reason, mentions) in [
        (
            json!({"all": true, "namespace": ""}),
            400,
            "INVALID_ARGUMENT",
            "namespace must be given",
        ),
        (
            json!({"all": true, "namespace": "nowhere"}),
            404,
            "NOT_FOUND",
            "Namespace nowhere",
        ),
        (
            json!({"all": true, "exclude": [{"type": "secretz"}]}),
            404,
            "TYPE_NOT_SERVED",
            "secretz",
        ),
        (
            json!({"labelSelector": "a in b"}),
            400,
            "INVALID_ARGUMENT",
            "unable to parse",
        ),
    ] {
        assert_problem(
            &client
                .problem("CreateMigration", with(&base, selection))
                .await,
            status,
            reason,
            mentions,
        );
    }
    let (tap, _gateway, blinkered) = world.tapped(Transport::Rest).await?;
    let _refusal = tap.trap(Fault::Status(403), &["/member1/proxy", "/cronjobs"]);
    assert_problem(
        &blinkered.problem("CreateMigration", app.whole()).await,
        409,
        "REFUSED",
        "TYPES_NOT_LISTED",
    );
    Ok(())
}

async fn a_custom_resource_brings_its_definition_and_survives_its_release(
    world: &World,
) -> Result<()> {
    let (app, client) = (
        App::install(world, "", 0).await?,
        world.admin(Transport::Rest).await?,
    );
    let group = format!("{}.example.com", app.namespace);
    app.member
        .apply(
            &include_str!("fixtures/gizmos.crd.yaml")
                .replace("toys.example.com", &group)
                .replace("[gz]", "[]"),
        )
        .await?;
    for name in ["red", "blue"] {
        let gizmo = format!(
            "{{apiVersion: {group}/v1, kind: Gizmo, metadata: {{name: {name}, namespace: NAMESPACE, finalizers: [example.com/hold]}}, spec: {{teeth: 3}}}}"
        );
        app.apply(app.member, &gizmo).await?;
    }
    let (gizmos, definition) = (
        format!("/apis/{group}/v1/gizmos"),
        format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/gizmos.{group}"),
    );
    let essence = async || {
        let all = app.list(app.member, &gizmos).await?;
        anyhow::Ok(Vec::from_iter(all.as_array().unwrap().iter().map(|it| {
            json!([
                it["metadata"]["uid"],
                it["metadata"]["finalizers"],
                it["spec"]
            ])
        })))
    };
    let before = essence().await?;
    let without = client
        .problem(
            "CreateMigration",
            with(&app.whole(), json!({"dependencies": false})),
        )
        .await;
    assert_problem(&without, 409, "REFUSED", "TYPE_MISSING");

    let job = client.run("CreateMigration", app.whole()).await?;
    assert_eq!(
        names(&job["objects"], |it| it["state"] == "managed"),
        ["Gizmo/blue", "Gizmo/red"]
    );
    assert_eq!(
        app.member.get(&definition).await?["metadata"]["labels"]["karmada.io/managed"],
        Value::Null
    );
    let red =
        json!({"id": job["id"], "resources": [{"type": format!("gizmos.{group}"), "name": "red"}]});
    assert_eq!(
        column(&client.run("RollBackJob", red).await?["objects"], "/state"),
        ["released"]
    );
    assert!(world.plane().get_opt(&definition).await?.is_some());
    client.run("RollBackJob", json!({"id": job["id"]})).await?;
    assert_eq!(
        (world.plane().get_opt(&definition).await?, essence().await?),
        (None, before)
    );
    assert_eq!(
        app.member.get(&definition).await?["metadata"]["labels"]["karmada.io/managed"],
        Value::Null
    );
    Ok(())
}

async fn cluster_scoped_objects_are_adopted_and_released(world: &World) -> Result<()> {
    let (client, member, name) = (
        world.admin(Transport::Rest).await?,
        world.member("member3"),
        world.unique("wide"),
    );
    let (roles, rbac) = (
        "/apis/rbac.authorization.k8s.io/v1/clusterrole",
        "rbac.authorization.k8s.io",
    );
    let role = member.create(&format!("{roles}s"), &json!({"metadata": {"name": name}, "rules": [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]}]})).await?;
    let binding = json!({"metadata": {"name": name, "labels": {"set": name}}, "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": name}, "subjects": [{"kind": "User", "name": name}]});
    member.create(&format!("{roles}bindings"), &binding).await?;
    let request = json!({"clusters": ["member3"], "labelSelector": format!("set={name}"), "types": ["clusterrolebindings"]});
    assert_problem(
        &client.problem("CreateMigration", request.clone()).await,
        409,
        "REFUSED",
        "ACTS_ON_CONTROL_PLANE",
    );

    let job = client
        .run(
            "CreateMigration",
            with(&request, json!({"accept": ["ACTS_ON_CONTROL_PLANE"]})),
        )
        .await?;
    let path = format!("{roles}s/{name}");
    assert_eq!(
        member.get(&path).await?["metadata"]["labels"]["karmada.io/managed"],
        "true"
    );
    assert_eq!(world.member("member1").get_opt(&path).await?, None);
    client.run("RollBackJob", json!({"id": job["id"]})).await?;
    assert_eq!(
        (
            member.get(&path).await?["metadata"]["uid"].take(),
            world.plane().get_opt(&path).await?
        ),
        (role["metadata"]["uid"].clone(), None)
    );
    let policy = format!(
        "/apis/policy.karmada.io/v1alpha1/clusterpropagationpolicies/{name}-clusterrolebinding"
    );
    assert_eq!(world.plane().get_opt(&policy).await?, None);
    Ok(())
}

async fn finished_jobs_and_ttls_need_accepting(world: &World) -> Result<()> {
    let job = |name, more| {
        format!("---\n{{apiVersion: batch/v1, kind: Job, metadata: {{name: {name}, namespace: NAMESPACE}},
        spec: {{{more} template: {{spec: {{restartPolicy: Never, containers: [{{name: main, image: work}}]}}}}}}}}\n")
    };
    let app = App::install(
        world,
        &(job("done", "") + &job("timed", "ttlSecondsAfterFinished: 3600,")),
        2,
    )
    .await?;
    let (client, pods) = (
        world.admin(Transport::Rest).await?,
        app.list(app.member, "/api/v1/pods").await?,
    );
    let path = format!(
        "{}/{}/status",
        app.path("/api/v1/pods"),
        pods[0]["metadata"]["name"].as_str().unwrap()
    );
    app.member
        .merge_patch(&path, &json!({"status": {"phase": "Succeeded"}}))
        .await?;
    wait::until("the Job to finish", || async {
        Ok(
            app.list(app.member, "/apis/batch/v1/jobs").await?[0]["status"]["completionTime"]
                .as_str()
                .map(drop),
        )
    })
    .await?;

    assert_problem(
        &client
            .problem("CreateMigration", app.request(&["job/done"]))
            .await,
        409,
        "REFUSED",
        "FINISHED_JOB",
    );
    assert_problem(
        &client.problem("CreateMigration", app.whole()).await,
        409,
        "REFUSED",
        "JOB_TTL",
    );
    let mut before = app.snapshot().await?;
    let job = client
        .run(
            "CreateMigration",
            with(&app.whole(), json!({"accept": ["JOB_TTL"]})),
        )
        .await?;
    assert_mentions(&job["objects"], "less its ttlSecondsAfterFinished");
    assert_eq!(app.managed().await?, ["jobs/timed"]);
    client
        .run(
            "CreateMigration",
            with(&app.whole(), json!({"accept": ["FINISHED_JOB"]})),
        )
        .await?;
    assert_eq!(app.managed().await?, ["jobs/done", "jobs/timed"]);
    before.get_mut("/apis/batch/v1/jobs/timed").unwrap()["spec"]
        .as_object_mut()
        .unwrap()
        .remove("ttlSecondsAfterFinished");
    app.assert_unchanged(&before).await
}

async fn dozens_of_objects_are_adopted_once_although_the_gateway_is_killed_midway(
    world: &World,
) -> Result<()> {
    adopt_across_a_kill(world, 25).await
}

async fn hundreds_of_objects_are_adopted_once_although_the_gateway_is_killed_midway_on_real_karmada(
    world: &World,
) -> Result<()> {
    adopt_across_a_kill(world, 250).await
}

/// So many Deployments with no replicas, and a ConfigMap each.
async fn adopt_across_a_kill(world: &World, count: usize) -> Result<()> {
    let (app, tap, home) = (
        App::install(world, "", 0).await?,
        Tap::start(world).await?,
        world.home(Database::Postgres).await?,
    );
    let pair = |index| {
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: n{index}, namespace: NAMESPACE}}}}\n---\n\
        {{apiVersion: apps/v1, kind: Deployment, metadata: {{name: n{index}, namespace: NAMESPACE}}, spec: {{replicas: 0, selector: {{matchLabels: {{app: n{index}}}}},
        template: {{metadata: {{labels: {{app: n{index}}}}}, spec: {{containers: [{{name: main, image: web, envFrom: [{{configMapRef: {{name: n{index}}}}}]}}]}}}}}}}}")
    };
    for some in Vec::from_iter((0..count).map(pair)).chunks(10) {
        try_join_all(some.iter().map(|pair| app.apply(app.member, pair))).await?;
    }
    let trap = tap.trap(
        Fault::HoldAnswer,
        &["PATCH ", "/propagationpolicies/n2-deployment"],
    );
    let mut gateway = home.start(&tap.kubeconfig).await?;
    let job = Client::new(&gateway, Transport::Rest, &[])
        .await?
        .ok("CreateMigration", app.whole())
        .await?;
    trap.sprung_within(std::time::Duration::from_secs(600))
        .await?;
    gateway.process().kill();
    drop(trap);

    let gateway = home.start(&tap.kubeconfig).await?;
    let job = Client::new(&gateway, Transport::Rest, &[])
        .await?
        .ended(&job)
        .await?;
    assert_eq!(job["state"], "succeeded", "{}", job["error"]);
    assert_eq!(
        (
            names(&job["objects"], |it| it["state"] == "managed").len(),
            app.managed().await?.len()
        ),
        (2 * count, 2 * count)
    );
    assert_eq!(
        app.on_plane().await?.len(),
        count + 3 * 2 * count,
        "a policy for each pair, and a template, binding and Work for each object"
    );
    Ok(())
}
