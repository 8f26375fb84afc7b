//! Lists of several types at once, and of what is managed or not.

use crate::support::*;

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [several_types_are_listed_in_turn_and_what_a_managed_object_has_made_counts_as_managed]
    );
}

async fn several_types_are_listed_in_turn_and_what_a_managed_object_has_made_counts_as_managed(
    world: &World,
) -> Result<()> {
    let (app, client) = (App::pair(world).await?, world.admin(Transport::Rest).await?);
    for name in ["first", "second"] {
        let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name, "namespace": app.namespace},
            "spec": {"selector": {"app": name}, "ports": [{"port": 80}]}});
        app.member.apply_object(&service).await?;
    }
    client
        .migrate(app.request(&["deploy/first", "svc/first"]))
        .await?;
    let all = json!({"type": "deploy,rs,pods,endpoints", "namespace": app.namespace, "operationScope": "members", "clusters": ["member1"]});
    let named = |items: &Value| {
        let stems = column(items, "/name")
            .into_iter()
            .map(|name| name.split('-').next().unwrap());
        Vec::from_iter(
            column(items, "/type")
                .iter()
                .zip(stems)
                .map(|(kind, stem)| format!("{kind}/{stem}")),
        )
        .join(" ")
    };
    for (managed, name) in [(true, "first"), (false, "second")] {
        for consistency in ["live", "auto"] {
            let request = with(
                &all,
                json!({"managed": managed, "consistency": consistency, "pageSize": 3}),
            );
            wait::until("the filter to follow the controllers", || async {
                let items =
                    client.all_pages("ListResources", request.clone()).await?["items"].take();
                anyhow::ensure!(
                    named(&items)
                        == format!("deploy/{name} rs/{name} pods/{name} endpoints/{name}"),
                    "{items}"
                );
                Ok(items
                    .as_array()
                    .unwrap()
                    .iter()
                    .every(|item| item["managed"] == managed)
                    .then_some(()))
            })
            .await?;
        }
    }

    let two = with(&all, json!({"type": "deploy,svc"}));
    let list = client.ok("ListResources", two.clone()).await?;
    let cell = |item: usize, heading| {
        &list["items"][item]["cells"][column(&list["columns"], "/name")
            .iter()
            .position(|it| *it == heading)
            .unwrap()]
    };
    assert_eq!(
        [cell(0, "Ready"), cell(0, "Type"), cell(2, "Type")],
        [&json!("1/1"), &Value::Null, &json!("ClusterIP")]
    );
    let streamed = world
        .admin(Transport::Grpc)
        .await?
        .collect("StreamResources", two.clone())
        .await?;
    let streamed: Value = streamed
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|part| part["items"].as_array().unwrap().clone())
        .collect();
    assert_eq!(
        named(&streamed),
        "deploy/first deploy/second svc/first svc/second"
    );
    let path = format!(
        "/v1/resources/deploy,svc?namespace={}&operationScope=members&clusters=member1",
        app.namespace
    );
    let text = words(&client.text("text/plain", &path).await?);
    assert_eq!(
        [&text[1][0], &text[4][2], &text[5][0]],
        ["deploy/first", "TYPE", "svc/first"],
        "{text:?}"
    );
    for (changes, status, reason, mentions) in [
        (
            json!({"type": "deploy,"}),
            400,
            "INVALID_ARGUMENT",
            "deploy,svc",
        ),
        (
            json!({"type": "deploy,nonsense"}),
            404,
            "TYPE_NOT_SERVED",
            "nonsense",
        ),
        (
            json!({"managed": true, "operationScope": "karmada"}),
            400,
            "INVALID_ARGUMENT",
            "must be members",
        ),
    ] {
        assert_problem(
            &client.problem("ListResources", with(&all, changes)).await,
            status,
            reason,
            mentions,
        );
    }

    // What she cannot follow up is neither managed nor unmanaged.
    let user = world.unique("pods-only");
    world
        .grant(
            app.member,
            &user,
            &app.namespace,
            json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]),
        )
        .await?;
    world.grant_proxy(&user, "member1", &["get"]).await?;
    let client = world.user(Transport::Rest, &user).await?;
    let paged = client
        .all_pages(
            "ListResources",
            with(&all, json!({"type": "pods,svc", "pageSize": 1})),
        )
        .await?;
    assert_eq!(named(&paged["items"]), "pods/first pods/second");
    let hers = client
        .ok(
            "ListResources",
            with(&all, json!({"type": "pods,svc", "managed": false})),
        )
        .await?;
    assert_eq!(
        (&hers["items"], &hers["partial"]),
        (&json!([]), &json!(true))
    );
    for gap in [
        "ReplicaSet has made in member1 is left out",
        "svc could not be listed",
    ] {
        assert_mentions(&hers["warnings"], gap);
    }
    Ok(())
}
