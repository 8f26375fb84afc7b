//! A server-side apply that takes over the fields which a migration has left for the first one.

use model::key::Key;
use model::object::{Object, field_names, pointer_part};
use model::ownership::{GATEWAY, Inheritance};
use model::services;
use serde_json::{Value, json};

use crate::base::error::{Error, Reason, Result};
use crate::fleet::media::JSON_PATCH;
use crate::fleet::{Edit, Writer, Written};

pub async fn send(
    plane: &Writer,
    key: &Key,
    before: Option<&Value>,
    (manager, force): (&str, bool),
    manifest: &Value,
) -> Result<Written> {
    let manager = if manager.is_empty() { GATEWAY } else { manager };
    let inheritance = before
        .and_then(Inheritance::of)
        .filter(|fields| fields.is_gateways || fields.holder != manager);
    let mut manifest = manifest.clone();
    if inheritance.is_some() && !plane.is_dry_run() {
        let version = "/metadata/resourceVersion";
        let is_current =
            before.is_some_and(|before| before.text(version) == manifest.text(version));
        let passed = pass_on(plane, key, Some(manager)).await?;
        if let Some(passed) = passed.filter(|_| is_current) {
            manifest["metadata"]["resourceVersion"] = passed.text(version).into();
        }
    }
    let apply = |force| {
        plane.write(
            &key.kind,
            key.place(),
            Edit::Apply { manager, force },
            &manifest,
        )
    };
    // To the API server, the gateway's patches are another manager's than its applies.
    let gives_way = |rival: &str| {
        rival == manager
            || inheritance
                .as_ref()
                .is_some_and(|fields| fields.holder == rival)
    };
    let mut written = match apply(force).await {
        Err(error) if rivals(&error).is_some_and(|rivals| rivals.into_iter().all(gives_way)) => {
            apply(true).await?
        }
        written => written?,
    };
    if let Some(inheritance) = inheritance.filter(|_| plane.is_dry_run()) {
        let mut pruned = written.object.clone();
        inheritance.drop_unstated(&mut pruned, &manifest);
        if pruned != written.object {
            services::allocated_ports(&pruned)
                .iter()
                .for_each(|port| pruned.discard(port));
            let owners = written.object["metadata"]["managedFields"].take();
            written.object =
                try_content(plane, key, before.unwrap_or(&Value::Null), &pruned).await?;
            written.object["metadata"]["managedFields"] = owners;
        }
    }
    Ok(written)
}

/// Gives the fields that no tool has applied yet to this manager; with none, to the tool that deployed the object.
pub async fn pass_on(plane: &Writer, key: &Key, manager: Option<&str>) -> Result<Option<Value>> {
    let patch = |seen: &Value| {
        let owners = Inheritance::of(seen).map(|fields| fields.pass_to(seen, manager));
        Ok(owners.map(|owners| json!({"metadata": {"managedFields": owners}})))
    };
    plane.amend(key, patch).await
}

/// The managers that an apply conflicts with, if that is why it failed.
fn rivals(error: &Error) -> Option<Vec<&str>> {
    let causes = error.status().items("/details/causes");
    let rivals = causes.iter().map(|cause| {
        cause
            .text("/message")
            .strip_prefix("conflict with \"")?
            .split('"')
            .next()
    });
    rivals
        .collect::<Option<_>>()
        .filter(|_| error.reason == Reason::Conflict && !causes.is_empty())
}

/// What the control plane would make of a stored template that had this content: it validates it, and fills in defaults.
pub async fn try_content(
    plane: &Writer,
    key: &Key,
    stored: &Value,
    content: &Value,
) -> Result<Value> {
    let fields = field_names([stored, content])
        .into_iter()
        .filter(|field| !matches!(*field, "metadata" | "status"));
    let paths = fields
        .map(|field| format!("/{}", pointer_part(field)))
        .chain(["labels", "annotations"].map(|map| format!("/metadata/{map}")));
    let steps =
        paths.map(|path| json!({"op": "add", "value": content.pointer(&path), "path": path}));
    let edit = Edit::Patch {
        media_type: JSON_PATCH,
        subresource: None,
    };
    Ok(plane
        .dry_run()
        .write(&key.kind, key.place(), edit, &steps.collect())
        .await?
        .object)
}
