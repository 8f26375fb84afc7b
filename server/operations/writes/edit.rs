//! Replace and patch.

use karmada_gateway_proto::v1::{
    PatchResourceRequest, PatchType, ReplaceResourceRequest, Subresource, WriteResponse,
};
use model::key::Key;
use model::labels::check_namespace;
use model::manifests::{self, Manifest};
use model::markers::{CLAIM, CREATED_BY_JOB, RETAIN_REPLICAS};
use model::object::Object;
use model::yaml;
use serde_json::Value;

use super::batch::namespace_of;
use super::upkeep::{self, Asked};
use super::{Subject, Writes, again_if_overtaken};
use crate::auth::Caller;
use crate::base::error::{Error, Result};
use crate::base::input;
use crate::fleet::media::{JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH};
use crate::fleet::{ApiPath, Edit};

impl Writes {
    pub async fn replace(
        &self,
        caller: &Caller,
        request: ReplaceResourceRequest,
    ) -> Result<WriteResponse> {
        again_if_overtaken(|| self.try_replacing(caller, &request)).await
    }

    async fn try_replacing(
        &self,
        caller: &Caller,
        request: &ReplaceResourceRequest,
    ) -> Result<WriteResponse> {
        let plan = self.plan(caller, request).await?;
        let (read, _lease) = input::parse(request.manifest.clone(), manifests::read).await?;
        let Manifest { place, mut object } = only(read, "manifest")?;
        let plane = plan.writer.dry_run();
        ApiPath::check_name(&request.name)?;
        let named = plane.resolve(&request.r#type).await?;
        if object.group_kind() != (named.group(), &named.kind) || object.name() != request.name {
            let kind = object.kind();
            let name = object.name();
            return Err(place
                .fault(format_args!(
                    "this is {kind} {name}, but the request is for {} {}",
                    named.kind, request.name
                ))
                .into());
        }
        check_namespace(&request.namespace)?;
        let kind = plane
            .resolve_kind(object.text("/apiVersion"), object.kind())
            .await?;
        let namespace =
            namespace_of(&object, &kind, &request.namespace).map_err(|error| place.fault(error))?;
        let subject = Subject::read(&plane, Key::new(&kind, &namespace, &request.name)).await?;

        subject
            .before
            .present()
            .iter()
            .for_each(|before| keep_marks(before, &mut object));
        let tried = subject.send(&plane, Edit::Replace, &object).await?;
        upkeep::write(&subject, plan, Asked::new(Edit::Replace, &object), tried).await
    }

    pub async fn patch(
        &self,
        caller: &Caller,
        request: PatchResourceRequest,
    ) -> Result<WriteResponse> {
        again_if_overtaken(|| self.try_patching(caller, &request)).await
    }

    async fn try_patching(
        &self,
        caller: &Caller,
        request: &PatchResourceRequest,
    ) -> Result<WriteResponse> {
        let plan = self.plan(caller, request).await?;
        let (read, _lease) = input::parse(request.patch.clone(), yaml::documents).await?;
        let patch = only(read, "patch")?.value;
        let media_type = media_type(request.patch_type(), &patch)?;
        let subresource = match request.subresource() {
            Subresource::Unspecified => None,
            Subresource::Scale => Some("scale"),
            Subresource::Status => Some("status"),
        };
        let subject = Subject::named(
            &plan.writer,
            &request.r#type,
            &request.namespace,
            &request.name,
        )
        .await?;
        let plane = plan.writer.dry_run();
        let mut edit = Edit::Patch {
            media_type,
            subresource,
        };
        let mut tried = subject.send(&plane, edit, &patch).await;
        // A custom type takes no strategic patch, and only its refusal tells that it is one.
        if request.patch_type() == PatchType::Unspecified
            && tried
                .as_ref()
                .is_err_and(|error| error.status()["reason"] == "UnsupportedMediaType")
        {
            edit = Edit::Patch {
                media_type: MERGE_PATCH,
                subresource,
            };
            tried = subject.send(&plane, edit, &patch).await;
        }
        upkeep::write(&subject, plan, Asked::new(edit, &patch), tried?).await
    }
}

/// No manifest has these, and without the label Karmada would reset the replicas that an autoscaler has set.
/// An adopted template also keeps its claim, which its policy would only make again.
pub fn keep_marks(before: &Value, manifest: &mut Value) {
    let claim = CLAIM
        .into_iter()
        .filter(|_| !before.annotation(CREATED_BY_JOB).is_empty());
    for (map, key) in claim.chain([("labels", RETAIN_REPLICAS), ("annotations", CREATED_BY_JOB)]) {
        if let Some(value) = before["metadata"][map][key]
            .as_str()
            .filter(|_| manifest["metadata"][map][key].is_null())
        {
            manifest.set_metadata(map, key, value);
        }
    }
}

pub fn media_type(asked: PatchType, patch: &Value) -> Result<&'static str> {
    match (asked, patch) {
        (PatchType::Json | PatchType::Unspecified, Value::Array(_)) => Ok(JSON_PATCH),
        (PatchType::Merge, Value::Object(_)) => Ok(MERGE_PATCH),
        (PatchType::Strategic | PatchType::Unspecified, Value::Object(_)) => Ok(STRATEGIC_PATCH),
        _ => Err(Error::invalid(
            "a json patch is a list of operations, and a merge or strategic patch is a mapping",
        )),
    }
}

pub fn only<T>(documents: Vec<T>, field: &str) -> Result<T> {
    let count = documents.len();
    let one = documents.into_iter().next().filter(|_| count == 1);
    one.ok_or_else(|| Error::invalid(format!("the {field} must be one document, not {count}")))
}
