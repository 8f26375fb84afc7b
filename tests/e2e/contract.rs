//! The API as a whole: both transports alike, all behind a token, and described.

use std::collections::BTreeSet;

use futures::StreamExt;
use prost::Message;
use reqwest::Method;
use tonic_health::pb::health_client::HealthClient;
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;

use crate::support::*;

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [
            every_operation_is_on_both_transports_and_needs_a_token,
            the_probes_need_no_token_and_readiness_follows_the_control_plane,
            the_explorer_is_served_whole_from_the_binary,
            the_description_is_current_and_complete,
            wrong_routes_and_oversized_bodies_get_problems,
        ]
    );
}

async fn reflect(client: &Client, request: MessageRequest) -> Result<MessageResponse> {
    let request = ServerReflectionRequest {
        message_request: Some(request),
        ..Default::default()
    };
    let mut reflection = ServerReflectionClient::new(client.channel.clone());
    let answers = reflection
        .server_reflection_info(client.grpc_request(futures::stream::iter([request])))
        .await?;
    Ok(answers
        .into_inner()
        .next()
        .await
        .unwrap()?
        .message_response
        .unwrap())
}

/// Each RPC that the running server admits to, as its service and name.
async fn reflected_rpcs(client: &Client) -> Result<Vec<(String, String)>> {
    let MessageResponse::ListServicesResponse(list) =
        reflect(client, MessageRequest::ListServices(String::new())).await?
    else {
        panic!()
    };
    let mut rpcs = Vec::new();
    for service in list.service {
        let answer = reflect(
            client,
            MessageRequest::FileContainingSymbol(service.name.clone()),
        )
        .await?;
        let MessageResponse::FileDescriptorResponse(files) = answer else {
            panic!()
        };
        let file =
            prost_types::FileDescriptorProto::decode(files.file_descriptor_proto[0].as_slice())?;
        let described = file
            .service
            .iter()
            .find(|it| service.name.ends_with(it.name()))
            .unwrap();
        rpcs.extend(
            described
                .method
                .iter()
                .map(|method| (service.name.clone(), method.name().to_owned())),
        );
    }
    Ok(rpcs)
}

async fn every_operation_is_on_both_transports_and_needs_a_token(world: &World) -> Result<()> {
    let client = world.user(Transport::Rest, "nobody").await?;
    let mut on_grpc = BTreeSet::new();
    let mut rpcs = reflected_rpcs(&client).await?;
    rpcs.push((
        "grpc.reflection.v1alpha.ServerReflection".into(),
        "ServerReflectionInfo".into(),
    ));
    for (service, rpc) in rpcs
        .into_iter()
        .filter(|(service, _)| service != "grpc.health.v1.Health")
    {
        let path = format!("/{service}/{rpc}");
        let refusal = client.anonymous().grpc_raw::<(), ()>(&path, ()).await.err();
        assert_eq!(
            refusal.unwrap_or_default()["grpcCode"],
            "Unauthenticated",
            "{path} is open"
        );
        let with_token = client
            .grpc_raw::<(), ()>(&path, ())
            .await
            .err()
            .unwrap_or_default();
        assert!(
            with_token["grpcCode"] != "Unimplemented"
                && with_token["grpcCode"] != "Unauthenticated",
            "{path}: {with_token}"
        );
        on_grpc.extend(service.starts_with("karmada.gateway.").then_some(rpc));
    }

    let mut on_rest = BTreeSet::new();
    for (rpc, method, path) in client.routes() {
        let path = path.replace(['{', '}'], "");
        let refusal = client
            .anonymous()
            .http(method.clone(), &path)
            .send()
            .await?;
        assert_eq!(
            (
                refusal.status().as_u16(),
                refusal.headers()["www-authenticate"].to_str()?
            ),
            (401, "Bearer"),
            "{path} is open"
        );
        let answer = client.http(method, &path).send().await?;
        // A success may be a stream that never ends.
        let with_token: Value = if answer.status().is_success() {
            Value::Null
        } else {
            answer.json().await?
        };
        let reason = with_token["reason"].as_str().unwrap_or_default();
        assert!(
            !["NO_SUCH_ROUTE", "METHOD_NOT_ALLOWED", "UNAUTHENTICATED"].contains(&reason),
            "{path}: {with_token}"
        );
        on_rest.insert(rpc);
    }
    // On REST, it is a list asked for as NDJSON.
    assert!(on_grpc.remove("StreamResources"));
    assert_eq!(on_rest, on_grpc);
    assert!(on_rest.contains("CreateMigration"));
    Ok(())
}

async fn the_probes_need_no_token_and_readiness_follows_the_control_plane(
    world: &World,
) -> Result<()> {
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let status = async |path| {
        anyhow::Ok(
            client
                .anonymous()
                .http(Method::GET, path)
                .send()
                .await?
                .status()
                .as_u16(),
        )
    };
    wait::until("readiness", || async {
        Ok((status("/readyz").await? == 200).then_some(()))
    })
    .await?;
    let _outage = tap.trap(Fault::Status(503), &[]);
    assert_eq!(
        [status("/healthz").await?, status("/readyz").await?],
        [200, 503]
    );

    for service in ["", "karmada.gateway.v1.JobService"] {
        let request = tonic_health::pb::HealthCheckRequest {
            service: service.into(),
        };
        let health = HealthClient::new(client.channel.clone())
            .check(request)
            .await?
            .into_inner();
        assert_eq!(
            health.status(),
            tonic_health::pb::health_check_response::ServingStatus::Serving
        );
    }
    Ok(())
}

async fn the_explorer_is_served_whole_from_the_binary(world: &World) -> Result<()> {
    let client = world.admin(Transport::Rest).await?.anonymous();
    let text = async |path: &str| {
        anyhow::Ok(
            client
                .http(Method::GET, path)
                .send()
                .await?
                .error_for_status()?
                .text()
                .await?,
        )
    };
    let page = text("/docs").await?;
    let links = ["src=\"", "href=\""]
        .into_iter()
        .flat_map(|attribute| page.split(attribute).skip(1));
    let links: Vec<_> = links.map(|rest| rest.split('"').next().unwrap()).collect();
    assert!(
        links
            .iter()
            .any(|link| link.ends_with("swagger-ui-bundle.js")),
        "{page}"
    );
    for link in links {
        assert!(
            !link.contains("//") && !text(&format!("/docs/{link}")).await?.is_empty(),
            "{link}"
        );
    }
    let settings = text("/docs/swagger-initializer.js").await?;
    assert!(
        settings.contains(r#""validatorUrl": "none""#) && settings.contains("openapi.json"),
        "{settings}"
    );
    Ok(())
}

async fn the_description_is_current_and_complete(world: &World) -> Result<()> {
    let printed = String::from_utf8(
        std::process::Command::new(&*BINARY)
            .arg("openapi")
            .output()?
            .stdout,
    )?;
    let committed = std::fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../openapi/openapi.json"
    ))?;
    assert!(
        printed == committed,
        "stale; run `cargo run -- openapi > openapi/openapi.json`"
    );
    let spec = world.admin(Transport::Rest).await?.spec;
    assert_eq!(spec, serde_json::from_str::<Value>(&printed)?);

    for reference in printed
        .split("\"$ref\": \"#")
        .skip(1)
        .map(|rest| rest.split('"').next().unwrap())
    {
        assert!(spec.pointer(reference).is_some(), "{reference} is missing");
    }
    let is_described = |part: &Value| {
        part["description"]
            .as_str()
            .is_some_and(|text| text.ends_with('.') || text.contains(".\n"))
    };
    for (path, methods) in spec["paths"].as_object().unwrap() {
        for operation in methods.as_object().unwrap().values() {
            assert!(
                is_described(operation)
                    && operation["parameters"]
                        .as_array()
                        .unwrap()
                        .iter()
                        .all(is_described),
                "{path}"
            );
            if let Some(body) =
                operation.pointer("/requestBody/content/application~1json/schema/$ref")
            {
                assert!(
                    spec.pointer(&body.as_str().unwrap()[1..]).unwrap()["examples"].is_array(),
                    "{path} has no example"
                );
            }
        }
    }
    for (name, schema) in spec["components"]["schemas"].as_object().unwrap() {
        let mut fields = schema["properties"]
            .as_object()
            .into_iter()
            .flat_map(|fields| fields.values());
        assert!(is_described(schema) && fields.all(is_described), "{name}");
    }
    Ok(())
}

async fn wrong_routes_and_oversized_bodies_get_problems(world: &World) -> Result<()> {
    let client = world.admin(Transport::Rest).await?;
    for (method, path, body, status, reason, mentions) in [
        (
            Method::GET,
            "/v1/migratons",
            0,
            404,
            "NO_SUCH_ROUTE",
            "/v1/migratons",
        ),
        (
            Method::DELETE,
            "/v1/whoami",
            0,
            405,
            "METHOD_NOT_ALLOWED",
            "DELETE",
        ),
        (
            Method::GET,
            "/v1/jobs/%FF",
            0,
            400,
            "INVALID_ARGUMENT",
            "UTF-8",
        ),
        (
            Method::GET,
            "/v1/jobs?state=done",
            0,
            400,
            "INVALID_ARGUMENT",
            "succeeded",
        ),
        (
            Method::GET,
            "/v1/jobs?since=yesterday",
            0,
            400,
            "INVALID_ARGUMENT",
            "since",
        ),
        (
            Method::GET,
            "/v1/jobs?pageSize=1&pageSize=2",
            0,
            400,
            "INVALID_ARGUMENT",
            "twice",
        ),
        (
            Method::GET,
            "/v1/resources/pods?scope=all",
            0,
            400,
            "INVALID_ARGUMENT",
            "operationScope",
        ),
        (
            Method::POST,
            "/v1/migrations",
            (4 << 20) + 1,
            413,
            "TOO_LARGE",
            "4 MiB",
        ),
    ] {
        let response = client
            .http(method, path)
            .body(vec![b' '; body])
            .send()
            .await?;
        assert_problem(&response.json().await?, status, reason, mentions);
    }
    let unknown = client
        .grpc_raw::<(), ()>("/karmada.gateway.v1.NoService/Nothing", ())
        .await
        .err()
        .unwrap();
    assert_eq!(unknown["grpcCode"], "Unimplemented");
    Ok(())
}
