//! Turns a request that writes into a `NativeWrite`, and its outcome into an answer with warnings.

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
use karmada_gateway_proto::v1::Cascade;
use model::object::Object;

use super::body::{self, DeleteOptions};
use super::request::{Base, KubeRequest, Verb, program};
use super::{objects, stopped, warnings};
use crate::api::body::already_read;
use crate::api::call::Call;
use crate::api::call_record::CallRecord;
use crate::api::rest::media_type;
use crate::base::error::{Error, Reason, Result};
use crate::base::input::Lease;
use crate::engine::spelt_out;
use crate::fleet::media::{APPLY, JSON, JSON_PATCH, MERGE_PATCH, PROTOBUF, STRATEGIC_PATCH};
use crate::fleet::{ApiPath, Edit, Terms};
use crate::operations::writes::{Action, Content, NativeWrite};

/// Those whose write gives back the whole object or its scale, and so can be judged.
const SUBRESOURCES: [&str; 6] = [
    "scale",
    "status",
    "finalize",
    "approval",
    "ephemeralcontainers",
    "resize",
];

pub async fn serve(
    call: Call,
    record: &CallRecord,
    asked: KubeRequest,
    acceptances: Vec<String>,
    request: Request,
) -> Result<Response> {
    let (head, body) = request.into_parts();
    let (media_type, body) = (media_type(&head.headers), already_read(body).await?);
    let options = match asked.verb {
        Verb::Delete | Verb::DeleteCollection => {
            body::delete_options(&media_type, body.clone()).await?
        }
        _ => DeleteOptions::default(),
    };
    let is_dry_run = is_dry_run(
        asked
            .values("dryRun")
            .chain(options.dry_run.iter().map(String::as_str)),
    )?;
    let terms = terms(&asked, &head.headers);
    let decoded = action(&asked, &terms, &media_type, body.clone(), options).await;
    let mut target = asked.target();
    if let Ok((Action::Edit(Edit::Create, Content::Json(object)), _)) = &decoded {
        target.insert("name".to_owned(), object.name().into());
    }
    target.extend(is_dry_run.then(|| ("dryRun".to_owned(), true.into())));
    target.extend(
        (!acceptances.is_empty()).then(|| ("accept".to_owned(), acceptances.join(",").into())),
    );
    record.declare_target(target).await?;

    let resource = &asked.resource;
    if asked.base != Base::Plane {
        return Err(Reason::MethodNotAllowed.because(
            "members are read-only here, as Karmada would undo the change or be at odds with it; change the template at \
             /kubernetes/karmada, after adopting the object with POST /v1/migrations if it has none",
        ));
    }
    let of_core = (resource.api_version == "v1" && asked.verb == Verb::Create)
        .then_some((&*resource.plural, &*resource.subresource));
    match of_core {
        // It stores nothing, and reaches no member.
        Some(("serviceaccounts", "token")) => {
            let plane = call.gateway.resources.fleet.control_plane(call.caller());
            let path = asked.path_with(&["dryRun"])?;
            return Ok(objects::relayed(
                plane.relay_question(&path, &media_type, body).await?,
            ));
        }
        Some(("pods", "eviction" | "binding") | ("bindings", _)) => {
            return Err(Reason::MethodNotAllowed
                .because("no pod runs on the control plane; edit or delete the template"));
        }
        _ => {}
    }
    let (action, _lease) = decoded?;
    let write = NativeWrite {
        api_version: &resource.api_version,
        plural: &resource.plural,
        namespace: &resource.namespace,
        name: &resource.name,
        action,
        terms: &terms,
        is_dry_run,
        acceptances,
    };
    let done = call.gateway.writes.native(call.caller(), &write).await?;
    let findings = done
        .review
        .findings
        .iter()
        .map(|found| format!("{}: {}", found.code, found.message));
    // kubectl reports success, so a write that a pause holds back must say so.
    let shown = done
        .review
        .impact
        .iter()
        .filter(|entry| is_dry_run || entry.paused);
    let effects = warnings::of_impact(&Vec::from_iter(shown.cloned().map(spelt_out)));
    let warnings = warnings::headers(
        findings
            .chain(done.review.warnings.iter().cloned())
            .chain(effects),
    );
    let code = if done.created {
        StatusCode::CREATED
    } else {
        StatusCode::OK
    };
    Ok((
        code,
        [(CONTENT_TYPE, JSON)],
        warnings,
        stopped::shown(done.body),
    )
        .into_response())
}

fn is_dry_run<'a>(mut values: impl Iterator<Item = &'a str>) -> Result<bool> {
    values.try_fold(false, |_, value| match value {
        "All" => Ok(true),
        _ => Err(Error::invalid("dryRun can only be All")),
    })
}

/// With the defaults of an API server.
fn terms(asked: &KubeRequest, headers: &HeaderMap) -> Terms {
    let or = |key, default: &str| match asked.value(key) {
        "" => default.to_owned(),
        given => given.to_owned(),
    };
    Terms {
        manager: or("fieldManager", program(headers)),
        validation: or("fieldValidation", "Warn"),
        force: asked.is_set("force"),
        protobuf: None,
    }
}

async fn action<'a>(
    asked: &KubeRequest,
    terms: &'a Terms,
    media_type: &str,
    body: Bytes,
    options: DeleteOptions,
) -> Result<(Action<'a>, Lease)> {
    let subresource = match asked.resource.subresource.as_str() {
        "" => None,
        given => match SUBRESOURCES.into_iter().find(|known| *known == given) {
            Some(known) if asked.verb != Verb::Create => Some(known),
            _ => return Err(Reason::MethodNotAllowed.because(format!("the gateway cannot tell what this write to {given} would do, and so does not make it"))),
        },
    };
    let edit = match (asked.verb, subresource) {
        (Verb::Delete | Verb::DeleteCollection, _) => {
            return Ok((deletion(asked, options)?, Lease::default()));
        }
        (Verb::Create, _) => Edit::Create,
        (Verb::Update, None) => Edit::Replace,
        (Verb::Update, Some(subresource)) => Edit::ReplacePart(subresource),
        _ => match (patch_type(media_type)?, subresource) {
            (APPLY, None) => Edit::Apply {
                manager: &terms.manager,
                force: terms.force,
            },
            (media_type, _) => Edit::Patch {
                media_type,
                subresource,
            },
        },
    };
    if media_type == PROTOBUF {
        return Ok((
            Action::Edit(edit, Content::Protobuf(body::binary(body)?)),
            Lease::default(),
        ));
    }
    let (value, lease) = body::value(media_type, body).await?;
    let is_list = matches!(
        edit,
        Edit::Patch {
            media_type: JSON_PATCH,
            ..
        }
    );
    let is_mapping =
        value.is_object() && (value["metadata"].is_object() || value["metadata"].is_null());
    if !is_list && !is_mapping {
        return Err(Error::invalid("the body and its metadata must be mappings"));
    }
    Ok((Action::Edit(edit, Content::Json(value)), lease))
}

fn patch_type(media_type: &str) -> Result<&'static str> {
    let kind = media_type.split('+').next();
    let known = [APPLY, JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH];
    known
        .into_iter()
        .find(|known| known.split('+').next() == kind)
        .ok_or_else(|| {
            Error::invalid(format!(
                "a patch's Content-Type is one of {}",
                known.join(", ")
            ))
        })
}

/// Kubernetes' default for a Job orphans what it owns. On the control plane that is its binding, so that is not followed.
fn deletion<'a>(asked: &KubeRequest, options: DeleteOptions) -> Result<Action<'a>> {
    let orphans = options
        .orphan_dependents
        .unwrap_or(asked.is_set("orphanDependents"));
    let cascade = match options
        .propagation_policy
        .as_deref()
        .unwrap_or(asked.value("propagationPolicy"))
    {
        "" if orphans => Cascade::Orphan,
        "" | "Background" => Cascade::Background,
        "Foreground" => Cascade::Foreground,
        "Orphan" => Cascade::Orphan,
        _ => {
            return Err(Error::invalid(
                "propagationPolicy is Background, Foreground or Orphan",
            ));
        }
    };
    let preconditions = options.preconditions.unwrap_or_default();
    Ok(Action::Delete {
        cascade,
        uid: preconditions.uid,
        version: preconditions.resource_version,
        query: asked.with_query(
            ApiPath::fixed(""),
            &["labelSelector", "fieldSelector", "limit", "continue"],
        ),
    })
}
