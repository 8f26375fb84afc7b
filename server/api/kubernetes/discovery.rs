//! Discovery, OpenAPI and the version of all members together. A type is there if any member has it.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::HeaderMap;
use serde_json::{Value, json};

use super::objects;
use super::request::KubeRequest;
use crate::api::call::Call;
use crate::base::error::{Reason, Result};
use crate::fleet::Entry;

const READ_VERBS: [&str; 3] = ["get", "list", "watch"];

pub async fn of_all(call: &Call, asked: &KubeRequest, headers: HeaderMap) -> Result<Response> {
    let (resources, caller) = (&call.gateway.resources, call.caller());
    let path = Vec::from_iter(asked.segments.iter().map(String::as_str));
    let document = match *path {
        ["api"] => Some(
            json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []}),
        ),
        // A client that misses a type begins here, so this is where a new one is found.
        ["apis"] => Some(
            json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": groups(&resources.types_in_union(caller, true).await?)}),
        ),
        ["apis", name] => groups(&resources.types_in_union(caller, false).await?)
            .into_iter()
            .find(|group| group["name"] == name),
        ["api" | "apis", ..] => types(
            &resources.types_in_union(caller, false).await?,
            &path[1..].join("/"),
        ),
        ["openapi", "v3"] => Some(resources.openapi_of_union(caller).await?),
        _ => {
            return Ok(objects::relayed(
                resources
                    .document_of_union(caller, &asked.path_with(&[])?, &headers)
                    .await?,
            ));
        }
    };
    let document =
        document.ok_or_else(|| Reason::TypeNotServed.because("no member serves this API"))?;
    Ok(Json(document).into_response())
}

/// Each with its versions in the order of preference.
fn groups(entries: &[Entry]) -> Vec<Value> {
    let mut groups = Vec::<(&str, Vec<Value>)>::new();
    for kind in entries
        .iter()
        .map(|entry| &entry.resource_type)
        .filter(|kind| !kind.group().is_empty())
    {
        let version = json!({"groupVersion": kind.api_version, "version": kind.version()});
        match groups.iter_mut().find(|(name, _)| *name == kind.group()) {
            Some((_, versions)) if versions.contains(&version) => {}
            Some((_, versions)) => versions.push(version),
            None => groups.push((kind.group(), vec![version])),
        }
    }
    let group = |(name, versions): (_, Vec<_>)| json!({"kind": "APIGroup", "apiVersion": "v1", "name": name, "preferredVersion": versions.first(), "versions": versions});
    groups.into_iter().map(group).collect()
}

fn types(entries: &[Entry], api_version: &str) -> Option<Value> {
    let described = |entry: &Entry| {
        let kind = &entry.resource_type;
        json!({
            "name": kind.plural, "singularName": entry.singular, "kind": kind.kind, "namespaced": kind.namespaced,
            "shortNames": entry.short_names, "categories": entry.categories,
            "verbs": Vec::from_iter(READ_VERBS.into_iter().filter(|verb| entry.takes(verb))),
        })
    };
    let types = entries
        .iter()
        .filter(|entry| entry.resource_type.api_version == api_version);
    let types = Vec::from_iter(types.map(described));
    (!types.is_empty()).then(|| json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": api_version, "resources": types}))
}
