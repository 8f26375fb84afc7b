//! `/v1/inventory`: what runs in the members, and what adopting it would find.

use std::collections::BTreeSet;

use crate::support::*;

pub fn register(suite: &mut Suite) {
    rpcs! { ListInventory: ListInventoryRequest => Inventory }
    tests!(
        suite,
        [it_shows_each_app_with_its_differences_and_its_request_adopts_it]
    );
}

fn manifests(mode: &str, password: &str, with_service: bool) -> String {
    let container = json!({"name": "main", "image": "images.example.com/app:1",
        "envFrom": [{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "login"}}]});
    let mut web = deployment("web", json!([container]));
    web["metadata"]["annotations"] = json!({"meta.helm.sh/release-name": "storefront"});
    let idle = |name, metadata: Value| {
        let mut idle = deployment(
            name,
            json!([{"name": "main", "image": "images.example.com/app:1"}]),
        );
        idle["spec"]["replicas"] = 0.into();
        idle["metadata"] = with(&idle["metadata"], metadata);
        idle
    };
    let object = |kind, name, fields| {
        with(
            &json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": "NAMESPACE"}}),
            fields,
        )
    };
    let ports =
        json!({"spec": {"type": "NodePort", "selector": {"app": "web"}, "ports": [{"port": 80}]}});
    let mut objects = vec![
        object("ConfigMap", "settings", json!({"data": {"MODE": mode}})),
        object("ConfigMap", "unused", json!({})),
        object(
            "Secret",
            "login",
            json!({"stringData": {"PASSWORD": password}}),
        ),
        object("Service", "front", ports.clone()),
        web,
        idle(
            "synced",
            json!({"annotations": {"argocd.argoproj.io/tracking-id": "shop:apps/Deployment:shop/synced"}}),
        ),
        idle(
            "federated",
            json!({"labels": {"kubefed.io/managed": "true"}}),
        ),
    ];
    let door = json!({"apiVersion": "networking.k8s.io/v1", "spec": {"tls": [{"secretName": "certificate"}],
        "defaultBackend": {"service": {"name": "front", "port": {"number": 80}}}}});
    let selector = json!({"app": if with_service { "web" } else { "another" }});
    objects.push(object("Ingress", "door", door));
    objects.push(object(
        "Service",
        "metrics",
        json!({"spec": {"selector": selector, "ports": [{"port": 90}]}}),
    ));
    objects.extend(with_service.then(|| object("Service", "extra", ports)));
    Vec::from_iter(objects.iter().map(Value::to_string)).join("\n---\n")
}

fn codes(findings: &Value) -> BTreeSet<&str> {
    column(findings, "/code").into_iter().collect()
}

async fn it_shows_each_app_with_its_differences_and_its_request_adopts_it(
    world: &World,
) -> Result<()> {
    let variants = [
        manifests("live", PASSWORD[0], true),
        manifests("test", OTHER_PASSWORD[0], false),
    ];
    let [app, second] = App::twins(world, [(&variants[0], 1), (&variants[1], 1)]).await?;
    let client = world.admin(Transport::Rest).await?;
    let here = json!({"namespace": app.namespace, "clusters": MEMBERS[..2]});
    let inventory = client.ok("ListInventory", here.clone()).await?;
    let items = &inventory["items"];
    assert_eq!(
        column(items, "/object/name"),
        ["federated", "synced", "web"]
    );
    assert_eq!(
        column(items, "/owners/0/tool"),
        ["KubeFed", "Argo CD", "Helm"]
    );
    assert_eq!(column(items, "/owners/0/name"), ["", "shop", "storefront"]);
    assert_eq!(
        column(items, "/adoption/path"),
        ["/v1/kubefed/migrations", "/v1/migrations", "/v1/migrations"]
    );
    assert_eq!(
        (&items[1]["alike"], codes(&items[1]["findings"])),
        (&json!(true), ["GITOPS_MANAGED"].into())
    );
    let web = &items[2];
    assert_eq!(
        column(&web["companions"], "/name"),
        ["door", "settings", "login", "extra", "front", "metrics"]
    );
    assert_eq!(
        (&web["managed"], &web["unmanagedIn"], &web["alike"]),
        (&json!(false), &json!(MEMBERS[..2]), &json!(false))
    );
    assert_eq!(
        column(&web["variants"], "/object/name"),
        ["settings", "login", "extra", "metrics"]
    );
    assert_eq!(
        column(&web["variants"][3]["fields"], "/path"),
        ["/spec/selector/app"]
    );
    assert_eq!(
        web["variants"][0]["fields"],
        json!([{"path": "/data/MODE", "common": "live", "value": "test"}])
    );
    assert_eq!(
        (
            &web["variants"][2]["clusters"],
            &web["variants"][2]["absent"]
        ),
        (&json!(["member2"]), &json!(true))
    );
    assert!(
        !PASSWORD
            .iter()
            .chain(&OTHER_PASSWORD)
            .any(|value| inventory.to_string().contains(value)),
        "{inventory}"
    );

    let grpc = world.admin(Transport::Grpc).await?;
    assert_eq!(
        grpc.all_pages("ListInventory", with(&here, json!({"pageSize": 2})))
            .await?["items"],
        *items
    );
    let text = client
        .text(
            "text/plain",
            &format!(
                "/v1/inventory?namespace={}&clusters=member1&clusters=member2",
                app.namespace
            ),
        )
        .await?;
    assert_mentions(&text, "/data/MODE is test, not live");

    // A viewer may not read the Secret, and so is not told what an earlier caller's answer had of it.
    let ann = Team::new(world, "viewer", &app.namespace).await?;
    let hers = ann
        .ok("ListInventory", json!({"namespace": app.namespace}))
        .await?;
    assert_eq!(
        column(&hers["items"][2]["variants"], "/object/name"),
        ["settings", "extra", "metrics"]
    );
    assert_eq!(
        column(&hers["items"][2]["notCompared"], "/name"),
        ["certificate", "login"]
    );
    assert_problem(
        &ann.problem("ListInventory", json!({})).await,
        403,
        "FORBIDDEN",
        "cannot list",
    );
    ann.assert_never_told(&["member3", "SECRET_DIFFERS"]);

    let request = with(
        &web["adoption"]["request"],
        json!({"accept": ["SECRET_DIFFERS"]}),
    );
    let plan = client
        .ok("CreateMigration", with(&request, json!({"dryRun": true})))
        .await?;
    assert_eq!(codes(&web["findings"]), codes(&plan["findings"]));
    client.run("CreateMigration", request).await?;
    assert_eq!(
        (app.managed().await?.len(), second.managed().await?.len()),
        (7, 5)
    );
    wait::until("the inventory to show it managed", || async {
        let managed = client
            .ok("ListInventory", with(&here, json!({"managed": true})))
            .await?["items"]
            .take();
        let is_shown =
            column(&managed, "/object/name") == ["web"] && managed[0]["adoption"].is_null();
        anyhow::ensure!(
            is_shown && managed[0]["variants"] == web["variants"],
            "{managed}"
        );
        Ok(Some(()))
    })
    .await?;
    let unmanaged = client
        .ok("ListInventory", with(&here, json!({"managed": false})))
        .await?;
    assert_eq!(
        column(&unmanaged["items"], "/object/name"),
        ["federated", "synced"]
    );
    Ok(())
}
