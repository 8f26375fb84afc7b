//! Searching and sorting across clusters, and the forms that a list comes in.

use futures::future::try_join_all;
use karmada_gateway_proto::v1::ListResourcesRequest;
use karmada_gateway_proto::v1::resource_service_client::ResourceServiceClient;
use tonic::codec::CompressionEncoding;

use crate::resources::{everywhere, rows, seed};
use crate::support::*;

pub fn register(suite: &mut Suite) {
    rpcs! { StreamResources: ListResourcesRequest => ResourceList }
    each!(
        suite,
        Transport::BOTH,
        [sorts_and_searches_run_across_clusters_and_pages]
    );
    tests!(
        suite,
        [
            every_format_has_the_rows_and_names_the_failing_cluster,
            ndjson_goes_past_a_batch_and_reports_a_cluster_that_fails_midway,
            columns_of_different_versions_line_up,
            plans_jobs_lists_and_problems_come_as_text,
            a_grpc_stream_has_every_item_in_messages_that_clients_take,
            answers_are_compressed_on_request_and_followed_streams_are_not,
            the_rows_are_those_of_karmadactl_on_real_karmada,
        ]
    );
}

async fn sorts_and_searches_run_across_clusters_and_pages(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let namespace = seed(world, [&["web-k"], &["db", "web-b"], &["web-a"], &["db"]]).await?;
    for (member, name, keys) in [("member1", "web-b", 10), ("member3", "db", 2)] {
        let data: serde_json::Map<_, _> =
            (1..keys).map(|key| (key.to_string(), json!(""))).collect();
        let path = format!("/api/v1/namespaces/{namespace}/configmaps/{name}");
        world
            .member(member)
            .merge_patch(&path, &json!({"data": data}))
            .await?;
    }
    let (client, all) = (world.admin(transport).await?, everywhere(&namespace));
    for (changes, expected) in [
        (
            json!({"sortBy": "name"}),
            "member1/db member3/db member2/web-a member1/web-b Karmada/web-k",
        ),
        (
            json!({"sortBy": "-DATA"}),
            "member1/web-b member3/db Karmada/web-k member1/db member2/web-a",
        ),
        (
            json!({"sortBy": "-.data.from"}),
            "member3/db member2/web-a member1/db member1/web-b Karmada/web-k",
        ),
        (
            json!({"sortBy": ".data.9", "view": "full"}),
            "member1/web-b Karmada/web-k member1/db member2/web-a member3/db",
        ),
        (
            json!({"search": "WEB"}),
            "Karmada/web-k member1/web-b member2/web-a",
        ),
        (
            json!({"search": "b-", "sortBy": "-cluster", "view": "metadata"}),
            "member2/web-a member1/web-b Karmada/web-k",
        ),
        (json!({"search": ".*"}), ""),
    ] {
        for size in [1, 2, 500] {
            let request = with(&with(&all, changes.clone()), json!({"pageSize": size}));
            let list = client.all_pages("ListResources", request).await?;
            assert_eq!(
                rows(&list).join(" "),
                expected,
                "{changes} in pages of {size}"
            );
            assert!(changes["view"].is_string() || list["items"][0]["object"].is_null());
        }
    }
    let by_age = client.ok("ListResources", with(&all, json!({"sortBy": "-age", "view": "metadata", "namespace": "", "type": "ns", "labelSelector": ""}))).await?;
    let created = column(&by_age["items"], "/object/metadata/creationTimestamp");
    assert!(
        created.is_sorted() && created.first() != created.last(),
        "{created:?}"
    );

    for (changes, mentions) in [
        (json!({"sortBy": "colour"}), "Name, Data, Age"),
        (json!({"sortBy": "data", "view": "full"}), "view=table"),
        (json!({"sortBy": ".spec.colour"}), "none of the objects"),
    ] {
        assert_problem(
            &client.problem("ListResources", with(&all, changes)).await,
            400,
            "INVALID_ARGUMENT",
            mentions,
        );
    }
    Ok(())
}

fn lines(ndjson: &str) -> Vec<Value> {
    ndjson
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

async fn every_format_has_the_rows_and_names_the_failing_cluster(world: &World) -> Result<()> {
    let namespace = seed(world, [&["a"], &["a", "b"], &["c"], &[]]).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let _down = tap.trap(Fault::Status(503), &["/member2/proxy"]);
    let query = format!("namespace={namespace}&operationScope=all&clusters=member1,member2");
    let list = format!("/v1/resources/cm?{query}&labelSelector=set");
    let expected = ["Karmada/a", "member1/a", "member1/b"];

    let yaml: Value = serde_saphyr::from_str(&client.text("application/yaml", &list).await?)?;
    assert_eq!(rows(&yaml), expected);
    assert_eq!(named(&yaml["clusters"], "member2")["reason"], "UNREACHABLE");

    for sort in ["", "&sortBy=cluster"] {
        let mut items = lines(
            &client
                .text("application/x-ndjson", &format!("{list}{sort}"))
                .await?,
        );
        let end = items.pop().unwrap();
        assert_eq!(rows(&json!({"items": items})), expected);
        assert_eq!(
            (column(&end["columns"], "/name"), &end["partial"]),
            (vec!["Name", "Data", "Age"], &json!(true))
        );
        assert_eq!(named(&end["clusters"], "member2")["reason"], "UNREACHABLE");
    }

    let text = words(
        &client
            .text("text/plain", &format!("{list}&pageSize=2"))
            .await?,
    );
    assert_eq!(text[0], ["NAME", "CLUSTER", "DATA", "AGE", "MANAGED"]);
    assert_eq!(
        [&text[1][..3], &text[2][..3]],
        [["a", "Karmada", "1"], ["a", "member1", "1"]]
    );
    assert_eq!(
        [&text[3][..3].join(" "), &text[4][0]],
        ["Error: member2: UNREACHABLE:", "More:"]
    );
    let one = words(
        &client
            .text("text/plain", &format!("/v1/resources/cm/b?{query}"))
            .await?,
    );
    assert_eq!(
        (&one[0], &one[1][0], &one[2][1]),
        (&text[0], &"b".to_owned(), &"member2:".to_owned())
    );

    let services = "/v1/resources/svc?fieldSelector=metadata.name=kubernetes";
    for (wide, has_selector) in [("", false), ("&wide=true", true)] {
        let headings = words(
            &client
                .text("text/plain", &format!("{services}{wide}"))
                .await?,
        )
        .remove(0);
        assert_eq!(
            (
                headings[0].as_str(),
                headings.contains(&"SELECTOR".to_owned())
            ),
            ("NAMESPACE", has_selector)
        );
    }
    Ok(())
}

async fn ndjson_goes_past_a_batch_and_reports_a_cluster_that_fails_midway(
    world: &World,
) -> Result<()> {
    let namespace = seed(world, [&[], &[], &[], &["last"]]).await?;
    let (member, path) = (
        world.member("member2"),
        format!("/api/v1/namespaces/{namespace}/configmaps"),
    );
    let objects: Vec<_> = (0..1010).map(|index| json!({"metadata": {"name": format!("n{index:04}"), "labels": {"set": "test"}}})).collect();
    for some in objects.chunks(20) {
        try_join_all(some.iter().map(|object| member.create(&path, object))).await?;
    }
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let list = format!(
        "/v1/resources/cm?namespace={namespace}&operationScope=members&clusters=member2,member3&labelSelector=set"
    );
    let whole = lines(&client.text("application/x-ndjson", &list).await?);
    assert_eq!(
        (whole.len(), &whole[1010]["name"], &whole[1011]["partial"]),
        (1012, &json!("last"), &json!(false))
    );
    let newest = client
        .ok(
            "ListResources",
            with(
                &everywhere(&namespace),
                json!({"sortBy": "-name", "pageSize": 2}),
            ),
        )
        .await?;
    assert_eq!(rows(&newest), ["member2/n1009", "member2/n1008"]);

    // Each of these pages ends in the middle of another batch.
    let in_full = with(
        &everywhere(&namespace),
        json!({"view": "full", "pageSize": 700}),
    );
    let paged = client.all_pages("ListResources", in_full).await?;
    assert_eq!(
        column(&paged["items"], "/name"),
        column(&json!(whole[..1011]), "/name")
    );

    let expiry = tap.trap(Fault::Status(410), &["continue="]);
    let cut = lines(&client.text("application/x-ndjson", &list).await?);
    assert_eq!((cut.len(), &cut[1000]["name"]), (1002, &json!("last")));
    assert_eq!(column(&cut[1001]["clusters"], "/reason"), ["EXPIRED", ""]);

    let request = with(&everywhere(&namespace), json!({"pageSize": 5}));
    let token = client.ok("ListResources", request.clone()).await?["nextPageToken"].take();
    let problem = client
        .problem("ListResources", with(&request, json!({"pageToken": token})))
        .await;
    assert_problem(&problem, 410, "EXPIRED", "list again from the first page");
    drop(expiry);
    member
        .delete(&format!("/api/v1/namespaces/{namespace}"))
        .await
}

async fn a_grpc_stream_has_every_item_in_messages_that_clients_take(world: &World) -> Result<()> {
    let names = ["a", "b", "c", "d", "e", "f"];
    let namespace = seed(world, [&["k"], &names, &[], &[]]).await?;
    // Together they exceed the 4 MiB that a client takes in one message.
    for name in names {
        let path = format!("/api/v1/namespaces/{namespace}/configmaps/{name}");
        world
            .member("member1")
            .merge_patch(&path, &json!({"data": {"ballast": "x".repeat(800_000)}}))
            .await?;
    }
    let client = world.admin(Transport::Grpc).await?;
    for (changes, expected) in [
        (json!({"view": "full"}), "kabcdef"),
        (json!({"sortBy": "-name"}), "kfedcba"),
    ] {
        let messages = client
            .collect("StreamResources", with(&everywhere(&namespace), changes))
            .await?;
        let [first, parts @ .., last] = &messages.as_array().unwrap()[..] else {
            panic!()
        };
        let names = parts
            .iter()
            .flat_map(|part| column(&part["items"], "/name"));
        assert_eq!(String::from_iter(names), expected);
        assert_eq!(
            (&first["columns"], column(&last["clusters"], "/source")),
            (&last["columns"], vec!["live"; 4])
        );
    }
    world
        .member("member1")
        .delete(&format!("/api/v1/namespaces/{namespace}"))
        .await
}

async fn answers_are_compressed_on_request_and_followed_streams_are_not(
    world: &World,
) -> Result<()> {
    let namespace = seed(world, [&["a", "b", "c", "d", "e"], &[], &[], &[]]).await?;
    let client = world.admin(Transport::Rest).await?;
    let get = async |route: &str, encoding: &str| {
        let request = client.http(
            reqwest::Method::GET,
            &format!("/v1/{route}/cm?view=full&namespace={namespace}"),
        );
        let response = request.header("accept-encoding", encoding).send().await?;
        anyhow::Ok((
            response.headers().get("content-encoding").cloned(),
            response,
        ))
    };
    let (encoding, response) = get("resources", "zstd").await?;
    let list: Value = serde_json::from_slice(&zstd::decode_all(&response.bytes().await?[..])?)?;
    assert_eq!(
        (encoding.unwrap().to_str()?, rows(&list).len()),
        ("zstd", 5)
    );
    assert_eq!(get("resources", "br, gzip").await?.0.unwrap(), "gzip");
    assert_eq!(
        (
            get("resources", "identity").await?.0,
            get("watch", "gzip").await?.0
        ),
        (None, None)
    );

    let mut grpc = ResourceServiceClient::new(client.channel.clone())
        .accept_compressed(CompressionEncoding::Gzip);
    let request = serde_json::from_value(json!({"type": "cm", "namespace": namespace}))?;
    let answer = grpc
        .list_resources(client.grpc_request::<ListResourcesRequest>(request))
        .await?;
    assert_eq!(answer.metadata().get("grpc-encoding").unwrap(), "gzip");
    assert_eq!(answer.into_inner().items.len(), 5);
    Ok(())
}

async fn columns_of_different_versions_line_up(world: &World) -> Result<()> {
    let client = world.admin(Transport::Rest).await?;
    let group = format!("{}.example.com", world.unique("skew"));
    for (member, version, columns) in [
        ("member1", "v1", &["Teeth"][..]),
        ("member3", "v2", &["Colour", "Teeth"]),
    ] {
        let columns: Vec<_> = columns
            .iter()
            .map(
                |name| json!({"name": name, "type": "string", "jsonPath": format!(".spec.{name}")}),
            )
            .collect();
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let spec = json!({"group": group, "scope": "Cluster", "names": {"kind": "Cog", "plural": "cogs"},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema, "additionalPrinterColumns": columns}]});
        let definition = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("cogs.{group}")}, "spec": spec});
        world.member(member).apply_object(&definition).await?;
        let cog = json!({"apiVersion": format!("{group}/{version}"), "kind": "Cog", "metadata": {"name": "one"}, "spec": {"Teeth": member, "Colour": "red"}});
        world.member(member).apply_object(&cog).await?;
    }
    let list = client.ok("ListResources", json!({"type": format!("cogs.{group}"), "operationScope": "members", "clusters": MEMBERS, "sortBy": "colour"})).await?;
    assert_eq!(
        column(&list["columns"], "/name"),
        ["Name", "Teeth", "Colour"]
    );
    assert_eq!(
        [&list["items"][0]["cells"], &list["items"][1]["cells"]],
        [
            &json!(["one", "member3", "red"]),
            &json!(["one", "member1", null])
        ]
    );
    Ok(())
}

async fn the_rows_are_those_of_karmadactl_on_real_karmada(world: &World) -> Result<()> {
    let (sent, client) = (
        Propagated::new(world).await?,
        world.admin(Transport::Rest).await?,
    );
    sent.deploy("web", &["member1", "member2"], json!({}))
        .await?;
    sent.put(world.member("member3"), Propagated::deployment("local"))
        .await?;
    let (namespace, members) = (&sent.namespace, MEMBERS.join(","));
    for kind in ["deploy", "pods", "cm"] {
        // Ages and statuses move, so the two must agree at some moment.
        wait::until("the same rows", || async {
            let path = format!("/v1/resources/{kind}?namespace={namespace}&operationScope=all&clusters={members}&wide=true");
            let command = format!("get {kind} -n {namespace} --operation-scope=all --clusters={members} -o wide");
            let (ours, mut theirs) = tokio::try_join!(client.text("text/plain", &path), world.karmadactl(&command))?;
            let mut ours = words(&ours.replace("MANAGED", "ADOPTION"));
            ours.sort();
            theirs.sort();
            anyhow::ensure!(ours == theirs && ours.len() > 3, "{ours:?} against {theirs:?}");
            Ok(Some(()))
        })
        .await?;
    }
    Ok(())
}

async fn plans_jobs_lists_and_problems_come_as_text(world: &World) -> Result<()> {
    let app = App::pair(world).await?;
    let client = world.admin(Transport::Rest).await?;
    let migrate = async |request: Value| {
        let call = client.http(reqwest::Method::POST, "/v1/migrations");
        let response = call
            .header("accept", "text/plain")
            .json(&request)
            .send()
            .await?;
        assert_eq!(
            response.headers()["content-type"],
            "text/plain; charset=utf-8"
        );
        anyhow::Ok((response.status().as_u16(), response.text().await?))
    };
    let request = app.request(&["deploy/first"]);
    let (status, plan) = migrate(with(&request, json!({"dryRun": true}))).await?;
    assert!(
        status == 200 && plan.contains("objects:\n") && plan.contains("/first"),
        "{plan}"
    );
    let (status, job) = migrate(request).await?;
    let id = job.lines().find_map(|line| line.strip_prefix("id: "));
    assert!(status == 202 && id.is_some(), "{job}");
    client.ended(&json!({"id": id})).await?;
    let (status, problem) = migrate(json!({"bogus": 1})).await?;
    assert!(
        status == 400 && problem.starts_with("Error: INVALID_ARGUMENT: "),
        "{problem}"
    );
    let clusters = client.text("text/plain", "/v1/clusters").await?;
    assert!(
        clusters.contains("\n  NAME ") && clusters.contains("\n  member1 "),
        "{clusters}"
    );
    Ok(())
}
