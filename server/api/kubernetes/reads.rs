//! Gets, lists, watches and reviews. The control plane's are relayed, and the members' come from their `union`.

use axum::Json;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use http::header::{ACCEPT, IF_NONE_MATCH};
use http::{HeaderMap, HeaderValue, StatusCode};
use karmada_gateway_proto::v1::View;
use model::names::is_built_in;
use model::object::group_of;

use super::request::{Base, KubeRequest, Resource, Verb, program};
use super::{discovery, objects, stopped, warnings};
use crate::api::body::already_read;
use crate::api::call::Call;
use crate::api::rest::media_type;
use crate::base::error::{Error, Reason, Result};
use crate::fleet::media::JSON;
use crate::fleet::{Form, Right};
use crate::queries::union::{Members, Paging, Resumption, Rows};

/// kubectl asks for pages of this size unless it is told otherwise, and for only five a second. So it is given
/// the whole list, as Kubernetes allows a server to.
const KUBECTL_PAGE: i64 = 500;
const READ_PARAMETERS: [&str; 14] = [
    "labelSelector",
    "fieldSelector",
    "limit",
    "continue",
    "resourceVersion",
    "resourceVersionMatch",
    "allowWatchBookmarks",
    "sendInitialEvents",
    "timeoutSeconds",
    "includeObject",
    "metricLabelSelector",
    "pretty",
    "verbose",
    "exclude",
];

pub async fn of_plane(call: Call, asked: &KubeRequest, headers: HeaderMap) -> Result<Response> {
    let resources = &call.gateway.resources;
    let plane = resources.fleet.control_plane(call.caller());
    let Resource {
        api_version,
        plural,
        namespace,
        subresource,
        ..
    } = &asked.resource;
    let group = group_of(api_version);
    let has_replicas = ["apps", "batch"].contains(&group)
        || plural == "replicationcontrollers"
        || !(is_built_in(group) || group.ends_with(".karmada.io"));
    let may_be_stopped = has_replicas
        && asked.verb != Verb::Discover
        && subresource.is_empty()
        && form(&headers).view == View::Full;
    let (path, headers) = (
        asked.path_with(&READ_PARAMETERS)?,
        passed_on(asked, &headers),
    );
    if asked.verb != Verb::Watch {
        let answer = plane.relay(&path, &headers).await?;
        return Ok(objects::relayed(if may_be_stopped {
            stopped::in_whole(answer).await?
        } else {
            answer
        }));
    }
    let right = Right::of_rule("watch", group, plural, namespace)
        .on_subresource(asked.selectors().required_name(), "");
    let answer = resources
        .relay_watch(&call.session, (plane, right), path, &headers)
        .await?;
    Ok(objects::followed(objects::relayed(if may_be_stopped {
        stopped::in_each_line(answer)
    } else {
        answer
    })))
}

pub async fn of_members(
    call: Call,
    members: &Members,
    asked: &KubeRequest,
    headers: HeaderMap,
) -> Result<Response> {
    let (resources, caller) = (&call.gateway.resources, call.caller());
    let is_exact = asked.value("resourceVersionMatch") == "Exact";
    let is_kubectl = program(&headers) == "kubectl";
    let limit = asked
        .parsed("limit")?
        .filter(|limit| !is_kubectl || *limit != KUBECTL_PAGE);
    let paging = Paging {
        limit: limit.unwrap_or_default(),
        continuation: asked.value("continue").to_owned(),
        version: asked.value("resourceVersion").to_owned(),
    };
    let is_relayed =
        is_exact || paging.is_foreign() || matches!(asked.verb, Verb::Discover | Verb::Get);
    match members {
        Members::One(name) if is_relayed => {
            let (member, path) = (
                resources.member(caller, name).await?,
                asked.path_with(&READ_PARAMETERS)?,
            );
            return Ok(objects::relayed(
                member.relay(&path, &passed_on(asked, &headers)).await?,
            ));
        }
        Members::All if is_exact => {
            return Err(Error::invalid(
                "only one member has an exact resourceVersion; ask it at /kubernetes/clusters/NAME",
            ));
        }
        Members::All if asked.verb == Verb::Discover => {
            return discovery::of_all(&call, asked, passed_on(asked, &headers)).await;
        }
        _ => {}
    }
    let rows = match asked.value("includeObject") {
        "Object" => Rows::Whole,
        "" if is_kubectl => Rows::Brief,
        _ => Rows::Metadata,
    };
    let (address, form) = (asked.address(members)?.with_rows(rows), form(&headers));
    match asked.verb {
        Verb::Get => objects::one(
            resources
                .get_in_union(caller, &address, &asked.resource.subresource, form)
                .await?,
            &address,
            form.view,
        ),
        Verb::List => Ok(objects::list(
            resources
                .list_union(caller, address.clone(), form, paging)
                .await?,
            address,
            form.view,
        )),
        // A client then lists and watches, as it does with any server that lacks this.
        _ if asked.is_set("sendInitialEvents") => Err(Reason::Invalid
            .because("sendInitialEvents is not served for members; list, and then watch")),
        _ => {
            let resumption = Resumption {
                version: paging.version,
                seconds: asked
                    .parsed("timeoutSeconds")?
                    .filter(|seconds| *seconds > 0),
                has_bookmarks: asked.is_set("allowWatchBookmarks"),
            };
            let (events, failures) = resources
                .watch_union(&call.session, address.clone(), form, resumption)
                .await?;
            Ok(objects::followed(
                (
                    warnings::headers(failures),
                    objects::events(events, address, form.view),
                )
                    .into_response(),
            ))
        }
    }
}

/// Who the caller is, and what they may do.
pub async fn review(call: Call, asked: KubeRequest, request: Request) -> Result<Response> {
    let (resources, caller) = (&call.gateway.resources, call.caller());
    let (head, body) = request.into_parts();
    let (path, media_type, body) = (
        asked.path_with(&[])?,
        media_type(&head.headers),
        already_read(body).await?,
    );
    let plane = resources.fleet.control_plane(caller);
    let api = match (&asked.base, asked.resource.plural.as_str()) {
        (Base::Plane, _) | (_, "selfsubjectreviews") => plane,
        (Base::Members(members), "selfsubjectaccessreviews") => {
            // The control plane gives the question back in JSON, in whatever encoding it came.
            let mut review = plane.ask(&path, &media_type, body).await?;
            review["status"] = resources
                .review_in_union(caller, members, &review["spec"])
                .await?;
            return Ok((StatusCode::CREATED, Json(review)).into_response());
        }
        (Base::Members(Members::One(name)), _) => resources.member(caller, name).await?,
        (Base::Members(Members::All), _) => {
            return Err(Reason::MethodNotAllowed
                .because("each member has its own answer; ask one at /kubernetes/clusters/NAME"));
        }
    };
    Ok(objects::relayed(
        api.relay_question(&path, &media_type, body).await?,
    ))
}

/// Those of a client's media types that are JSON, which all clients read, and in which alone the gateway can read an error.
fn json_types(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let lists = headers
        .get_all(ACCEPT)
        .into_iter()
        .filter_map(|list| list.to_str().ok());
    lists
        .flat_map(|list| list.split(','))
        .map(str::trim)
        .filter(|offer| offer.starts_with(JSON))
}

fn passed_on(asked: &KubeRequest, headers: &HeaderMap) -> HeaderMap {
    // kubectl takes OpenAPI 2 in protobuf alone.
    let accept = match asked
        .segments
        .first()
        .is_some_and(|first| first == "openapi")
    {
        true => headers.get(ACCEPT).cloned(),
        false => {
            HeaderValue::try_from(Vec::from_iter(json_types(headers).chain([JSON])).join(",")).ok()
        }
    };
    let both = [
        (ACCEPT, accept),
        (IF_NONE_MATCH, headers.get(IF_NONE_MATCH).cloned()),
    ];
    both.into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
        .collect()
}

fn form(headers: &HeaderMap) -> Form {
    let has =
        |offer: &str, wanted: &str| offer.split(';').any(|parameter| parameter.trim() == wanted);
    let view = match json_types(headers).find(|offer| !has(offer, "v=v1beta1")) {
        Some(offer) if has(offer, "as=Table") => View::Table,
        Some(offer) if offer.contains("as=PartialObjectMetadata") => View::Metadata,
        _ => View::Full,
    };
    Form {
        view,
        keeps_objects: view == View::Table,
    }
}
