//! The record of writes and denials.

use karmada_gateway_sandbox::ADMIN;
use reqwest::Method;

use crate::cache::{let_read, two_pods};
use crate::resources::seed;
use crate::support::*;

pub fn register(suite: &mut Suite) {
    rpcs! { ListAuditRecords: ListAuditRecordsRequest => ListAuditRecordsResponse }
    each!(
        suite,
        Transport::BOTH,
        [
            each_write_is_recorded_with_its_outcome_and_no_value,
            each_denial_is_recorded
        ]
    );
    tests!(
        suite,
        [
            a_write_is_finished_and_recorded_though_its_client_hangs_up,
            old_records_and_jobs_are_deleted
        ]
    );
}

/// Waits for the record that a search finds, which must be the only one.
pub async fn only_record(admin: &Client, search: Value) -> Result<Value> {
    let mut found = wait::until(&format!("an audit record for {search}"), || async {
        let found = admin.ok("ListAuditRecords", search.clone()).await?["items"].take();
        Ok((found[0].is_object() && found[0]["outcome"] != "STARTED").then_some(found))
    })
    .await?;
    assert!(found[1].is_null(), "{found}");
    Ok(found[0].take())
}

fn with_request_id(client: &Client, id: &str) -> Client {
    let mut client = client.clone();
    client.headers.push(("x-request-id", id.to_owned()));
    client
}

async fn each_write_is_recorded_with_its_outcome_and_no_value(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (app, admin, id) = (
        App::pair(world).await?,
        world.admin(transport).await?,
        world.unique("request"),
    );
    let (client, namespace) = (with_request_id(&admin, &id), seed(world, [&[]; 4]).await?);
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"password": PASSWORD[0]}});
    let create = json!({"namespace": namespace, "manifests": secret.to_string()});
    client
        .ok("CreateResources", with(&create, json!({"dryRun": true})))
        .await?;
    client.ok("CreateResources", create.clone()).await?;
    client.problem("CreateResources", create).await;
    client
        .ok(
            "ListResources",
            json!({"type": "secrets", "namespace": namespace}),
        )
        .await?;
    let job = client
        .ok("CreateMigration", app.request(&["deploy/first"]))
        .await?;
    client.ended(&job).await?;

    let records = admin
        .all_pages(
            "ListAuditRecords",
            json!({"requestId": [id], "pageSize": 2}),
        )
        .await?["items"]
        .take();
    assert_eq!(
        column(&records, "/operation"),
        ["CreateMigration", "CreateResources", "CreateResources"]
    );
    assert_eq!(column(&records, "/outcome"), ["OK", "ALREADY_EXISTS", "OK"]);
    assert_eq!(
        (column(&records, "/caller"), column(&records, "/source")),
        (vec![ADMIN; 3], vec!["127.0.0.1"; 3])
    );
    assert_eq!(
        (&records[0]["jobId"], &records[0]["target"]["resources"]),
        (&job["id"], &json!([{"type": "deploy", "name": "first"}]))
    );
    assert_eq!(
        records[2]["target"],
        json!({"namespace": namespace, "objects": ["Secret login"]})
    );

    let name = format!("Secret {namespace}/login");
    assert_eq!(
        records[2]["objects"],
        json!([{"name": name, "change": "created"}])
    );
    assert_eq!(records[1]["objects"], json!([{"name": name}]));
    let patch = json!({"stringData": {"password": OTHER_PASSWORD[0]}}).to_string();
    admin
        .ok(
            "PatchResource",
            json!({"type": "secrets.v1.", "namespace": namespace, "name": "login", "patch": patch}),
        )
        .await?;
    let patched = only_record(
        &admin,
        json!({"operation": ["PatchResource"], "search": name}),
    )
    .await?;
    assert_eq!(
        patched["objects"],
        json!([{"name": name, "change": "configured", "paths": ["/data/password"]}])
    );

    let search = json!({"requestId": [id], "search": "SECRET L", "outcome": ["OK"], "since": records[2]["time"], "until": records[0]["time"]});
    assert_eq!(only_record(&admin, search).await?, records[2]);
    // These are text, not patterns.
    assert_eq!(
        admin
            .ok(
                "ListAuditRecords",
                json!({"requestId": [id], "search": "secret_%"})
            )
            .await?["items"],
        json!([])
    );
    Ok(())
}

async fn each_denial_is_recorded(world: &World, transport: Transport) -> Result<()> {
    let ((namespace, request), user) = (two_pods(world).await?, world.unique("denied"));
    let_read(world, &user, "member1", &namespace, &["list"]).await?;
    let (admin, client) = (
        world.admin(transport).await?,
        world.user(transport, &user).await?,
    );
    let of =
        |operation: &str| only_record(&admin, json!({"caller": [user], "operation": [operation]}));

    assert_problem(
        &client.problem("ListAuditRecords", json!({})).await,
        403,
        "FORBIDDEN",
        "list audit.gateway.karmada.io",
    );
    assert_eq!(of("ListAuditRecords").await?["outcome"], "FORBIDDEN");
    client
        .problem("GetResource", json!({"type": "secrets", "name": "root"}))
        .await;
    let record = of("GetResource").await?;
    assert_eq!(record["target"], json!({"type": "secrets", "name": "root"}));
    assert_mentions(&record["detail"], "cannot get");
    client.ok("ListResources", request.clone()).await?;
    let record = of("ListResources").await?;
    assert_eq!(
        (&record["outcome"], &record["detail"]),
        (&json!("PARTLY_FORBIDDEN"), &json!("refused by member2"))
    );

    let_read(world, &user, "member1", &namespace, &["watch"]).await?;
    Watcher::start(&client, &request).await?;
    let record = of("WatchResources").await?;
    assert!(
        record["outcome"] == "PARTLY_FORBIDDEN"
            && record["detail"].as_str().unwrap().starts_with("member2: "),
        "{record}"
    );

    with_request_id(&client.with_token("rubbish"), &user)
        .problem("ListClusters", json!({}))
        .await;
    let record = only_record(&admin, json!({"requestId": [user]})).await?;
    assert_eq!(
        json!([record["caller"], record["operation"], record["outcome"]]),
        json!(["", "ListClusters", "UNAUTHENTICATED"])
    );
    Ok(())
}

async fn a_write_is_finished_and_recorded_though_its_client_hangs_up(world: &World) -> Result<()> {
    let namespace = seed(world, [&["a"], &[], &[], &[]]).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let slow = tap.trap(Fault::HoldRequest, &["GET ", "/configmaps/a"]);
    let deletion = client
        .http(
            Method::DELETE,
            &format!("/v1/resources/cm/a?namespace={namespace}"),
        )
        .send();
    tokio::select! {
        answer = deletion => panic!("{answer:?}"),
        sprung = slow.sprung() => sprung?,
    }
    assert_eq!(
        column(
            &client.ok("ListAuditRecords", json!({})).await?["items"],
            "/outcome"
        ),
        ["STARTED"]
    );
    drop(slow);
    assert_eq!(only_record(&client, json!({})).await?["outcome"], "OK");
    assert_eq!(
        world
            .plane()
            .get_opt(&format!("/api/v1/namespaces/{namespace}/configmaps/a"))
            .await?,
        None
    );
    Ok(())
}

async fn old_records_and_jobs_are_deleted(world: &World) -> Result<()> {
    let (app, other) = tokio::try_join!(App::pair(world), App::pair(world))?;
    let (_gateway, client) = world
        .gateway_with(
            Transport::Rest,
            &["--audit-retention=2s", "--job-retention=2s"],
        )
        .await?;
    let held = with(
        &other.request(&["deploy/first"]),
        json!({"requireApproval": true}),
    );
    let waiting = client.ok("CreateMigration", held).await?;
    client
        .ok("CreateMigration", app.request(&["deploy/first"]))
        .await?;
    wait::until("all but the waiting job to go", || async {
        let (jobs, records) = tokio::try_join!(
            client.ok("ListJobs", json!({})),
            client.ok("ListAuditRecords", json!({}))
        )?;
        Ok(
            (json!(column(&jobs["items"], "/id")) == json!([waiting["id"]])
                && records["items"] == json!([]))
            .then_some(()),
        )
    })
    .await
}
