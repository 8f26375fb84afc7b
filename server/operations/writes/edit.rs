//! Replace and patch.

use karmada_gateway_proto::v1::{
    PatchResourceRequest, PatchType, ReplaceResourceRequest, Subresource, WriteResponse,
};
use model::manifests::{self, Manifest};
use model::object::Object;
use model::yaml;

use super::Subject;
use super::batch::namespace_of;
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::fleet::Edit;
use crate::fleet::media::{JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH};
use crate::queries::Resources;

impl Resources {
    pub async fn replace(
        &self,
        caller: &Caller,
        request: ReplaceResourceRequest,
    ) -> Result<WriteResponse> {
        let plane = self.writable(
            caller,
            request.operation_scope(),
            &request.clusters,
            request.dry_run,
        )?;
        let (read, _lease) =
            crate::base::input::parse(request.manifest.clone(), manifests::read).await?;
        let Manifest { place, mut object } = only(read, "manifest")?;
        let guard = self.guard(&request.accept).await?;
        let mut subject = Subject::new(
            plane,
            &guard,
            &request.r#type,
            &request.namespace,
            &request.name,
        )
        .await?;
        if object.group_kind() != (subject.kind.group(), &subject.kind.kind)
            || object.name() != subject.name
        {
            return Err(place
                .fault(format_args!(
                    "this is {} {}, but the request is for {} {}",
                    object.kind(),
                    object.name(),
                    subject.kind.kind,
                    subject.name
                ))
                .into());
        }
        subject.kind = subject
            .plane
            .resolve_kind(object.text("/apiVersion"), object.kind())
            .await?;
        subject.namespace = namespace_of(&object, &subject.kind, &request.namespace)
            .map_err(|error| place.fault(error))?;

        let before = subject.peek().await?;
        // Custom resources cannot be replaced without a version, so kubectl supplies the current one too.
        if let Some(before) = before
            .as_ref()
            .filter(|_| object.text("/metadata/resourceVersion").is_empty())
        {
            object["metadata"]["resourceVersion"] = before["metadata"]["resourceVersion"].clone();
        }
        Ok(subject.response(
            before.as_ref(),
            subject
                .write(before.as_ref(), Edit::Replace, &object)
                .await?,
        ))
    }

    pub async fn patch(
        &self,
        caller: &Caller,
        request: PatchResourceRequest,
    ) -> Result<WriteResponse> {
        let plane = self.writable(
            caller,
            request.operation_scope(),
            &request.clusters,
            request.dry_run,
        )?;
        let (read, _lease) =
            crate::base::input::parse(request.patch.clone(), yaml::documents).await?;
        let patch = only(read, "patch")?.value;
        let media_type = match (request.patch_type(), patch.is_array()) {
            (PatchType::Json | PatchType::Unspecified, true) => JSON_PATCH,
            (PatchType::Merge, _) if patch.is_object() => MERGE_PATCH,
            (PatchType::Strategic | PatchType::Unspecified, _) if patch.is_object() => {
                STRATEGIC_PATCH
            }
            _ => {
                return Err(Error::invalid(
                    "a json patch is a list of operations, and a merge or strategic patch is a mapping",
                ));
            }
        };
        let subresource = match request.subresource() {
            Subresource::Unspecified => None,
            Subresource::Scale => Some("scale"),
            Subresource::Status => Some("status"),
        };
        let guard = self.guard(&request.accept).await?;
        let subject = Subject::new(
            plane,
            &guard,
            &request.r#type,
            &request.namespace,
            &request.name,
        )
        .await?;
        let before = subject.peek().await?;
        let send = |media_type| {
            subject.write(
                before.as_ref(),
                Edit::Patch {
                    media_type,
                    subresource,
                },
                &patch,
            )
        };
        // Only the refusal tells that a type is a custom one.
        let is_unsupported = |error: &Error| {
            error.reason == Reason::InvalidArgument && error.detail.contains("accepted media types")
        };
        let written = match send(media_type).await {
            Err(error)
                if request.patch_type() == PatchType::Unspecified && is_unsupported(&error) =>
            {
                send(MERGE_PATCH).await
            }
            written => written,
        };
        Ok(subject.response(before.as_ref(), written?))
    }
}

fn only<T>(documents: Vec<T>, field: &str) -> Result<T> {
    let count = documents.len();
    let one = documents.into_iter().next().filter(|_| count == 1);
    one.ok_or_else(|| Error::invalid(format!("the {field} must be one document, not {count}")))
}
