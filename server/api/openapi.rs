//! The OpenAPI description, derived from the routes and the .proto files.

use std::collections::BTreeMap;

use anyhow::Context;
use karmada_gateway_proto::v1::Problem;
use model::object::Object;
use prost_reflect::{MethodDescriptor, ServiceDescriptor};
use serde_json::{Value, json};
use utoipa::{PartialSchema, ToSchema};

use super::descriptors::{Descriptors, comment, rest_input};
use super::rest::{Content, Route};
use super::services;

const INTRODUCTION: &str = "Brings running workloads under Karmada without restarting them, and reads the whole fleet.

Every operation needs `Authorization: Bearer <token>`, and is done with the caller's own Kubernetes rights. \
Run `karmada-gateway token` and paste the result under **Authorize**.

Bodies may be JSON or YAML. Lists in a query are comma-separated or repeated. \
An unknown field or parameter is an error. \
Each operation is also the RPC of the same name in the gRPC package `karmada.gateway.v1`, on this port.";

pub fn openapi() -> anyhow::Result<Value> {
    let descriptors = Descriptors::load()?;
    let mut schemas = vec![(Problem::name().into_owned(), Problem::schema())];
    Problem::schemas(&mut schemas);
    let mut paths = json!({});
    for route in services::all()
        .into_iter()
        .filter_map(|binding| binding.route)
    {
        paths[route.path][route.method.as_str().to_lowercase()] =
            operation(&route, &descriptors.rpc(route.rpc)?)?;
        // A request that is all parameters needs no schema of its own.
        let unused = usize::from(!route.has_body() || route.body_field.is_some());
        schemas.extend(route.schemas.into_iter().skip(unused));
    }
    let mut schemas = json!(schemas.into_iter().collect::<BTreeMap<_, _>>());
    lift_list_examples(&mut schemas);
    lift_list_examples(&mut paths);
    let tags = descriptors.services().map(|service| {
        json!({"name": tag(&service), "description": comment(&service.parent_file(), service.path())})
    });
    Ok(json!({
        "openapi": "3.1.0",
        "info": {
            "title": "karmada-gateway",
            "version": env!("CARGO_PKG_VERSION"),
            "description": INTRODUCTION,
            "license": {"name": "Apache-2.0", "identifier": "Apache-2.0"},
        },
        "tags": tags.collect::<Vec<_>>(),
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"}},
        },
    }))
}

/// utoipa puts a list field's example on its items, where it would read as a list of lists.
fn lift_list_examples(part: &mut Value) {
    if part["type"] == "array" && part["items"]["examples"][0].is_array() {
        part["examples"] = part["items"]["examples"].take();
        part.discard("/items/examples");
    }
    match part {
        Value::Object(fields) => fields.values_mut().for_each(lift_list_examples),
        Value::Array(items) => items.iter_mut().for_each(lift_list_examples),
        _ => {}
    }
}

fn tag(service: &ServiceDescriptor) -> &str {
    service.name().trim_end_matches("Service")
}

fn operation(route: &Route, rpc: &MethodDescriptor) -> anyhow::Result<Value> {
    let text = comment(&rpc.parent_file(), rpc.path());
    let (summary, description) = text
        .split_once("\n\n")
        .with_context(|| format!("{} lacks a description", route.rpc))?;
    let mut operation = json!({
        "operationId": route.rpc,
        "tags": [tag(rpc.parent_service())],
        "summary": summary.trim_end_matches('.'),
        "description": description,
        "parameters": parameters(route, rpc)?,
        "responses": responses(route),
    });
    if let Some(field) = route.body_field {
        let schema = &request_schema(route)?["properties"][field];
        let content =
            json!({"application/yaml": {"schema": schema}, "application/json": {"schema": {}}});
        operation["requestBody"] =
            json!({"required": true, "description": schema["description"], "content": content});
    } else if route.has_body() {
        operation["requestBody"] = json!({
            "required": !route.path.contains("{id}"),
            "content": content(Content::Document, rpc.input().name()),
        });
    }
    Ok(operation)
}

fn request_schema(route: &Route) -> anyhow::Result<Value> {
    Ok(serde_json::to_value(
        &route.schemas.first().context("a route has no request")?.1,
    )?)
}

fn parameters(route: &Route, rpc: &MethodDescriptor) -> anyhow::Result<Vec<Value>> {
    let request = request_schema(route)?;
    let parameter = |name: &str, place: &str, field: &str| {
        let mut schema = request["properties"][field].clone();
        let description = schema
            .as_object_mut()
            .and_then(|schema| schema.remove("description"));
        json!({"name": name, "in": place, "required": place == "path", "description": description, "schema": schema})
    };
    let mut parameters = Vec::new();
    for field in rest_input(rpc).fields() {
        let name = field.json_name();
        if route.path.contains(&format!("{{{name}}}")) {
            parameters.push(parameter(name, "path", name));
        } else if !route.has_body()
            || name == "dryRun"
            || route.body_field.is_some_and(|body| body != name)
        {
            parameters.push(parameter(name, "query", name));
        }
    }
    parameters.extend(
        route
            .headers
            .iter()
            .map(|(header, field)| parameter(header, "header", field)),
    );
    Ok(parameters)
}

/// Answers with the same status are one response with several media types.
fn responses(route: &Route) -> Value {
    let mut responses = json!({"default": {
        "description": "An error. Programs match its `reason`; its `detail` names the cause and the way out.",
        "content": {"application/problem+json": media("Problem"), "text/plain": {"schema": {"type": "string"}}},
    }});
    for answer in &route.answers {
        let response = &mut responses[answer.status.to_string()];
        response["description"] =
            format!("{} {}", response.text("/description"), answer.description)
                .trim()
                .into();
        json_patch::merge(
            &mut response["content"],
            &content(answer.content, &answer.schema),
        );
    }
    responses
}

fn content(content: Content, schema: &str) -> Value {
    match content {
        Content::Document => {
            json!({"application/json": media(schema), "application/yaml": media(schema)})
        }
        Content::Events => json!({"text/event-stream": {"schema": server_sent_event(schema)}}),
        Content::Text => json!({"text/plain": {"schema": {"type": "string"}}}),
        Content::Ndjson => json!({"application/x-ndjson": media(schema)}),
        Content::Nothing => json!({}),
    }
}

/// One event of a stream, as a client's parser hands it over.
fn server_sent_event(schema: &str) -> Value {
    let holding = |name: &str, schema: &str| {
        let data = json!({
            "type": "string",
            "contentMediaType": "application/json",
            "contentSchema": media(schema)["schema"],
        });
        json!({
            "type": "object",
            "required": ["data"],
            "properties": {"event": {"const": name}, "id": {"type": "string"}, "data": data},
        })
    };
    json!({"anyOf": [holding("message", schema), holding("error", "Problem")]})
}

fn media(schema: &str) -> Value {
    json!({"schema": {"$ref": format!("#/components/schemas/{schema}")}})
}
