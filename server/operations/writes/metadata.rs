//! Label and annotate.

use karmada_gateway_proto::v1::{EditMetadataRequest, WriteResponse};
use model::object::Object;
use serde_json::{Map, Value, json};

use super::Subject;
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::fleet::Edit;
use crate::queries::Resources;

/// Controllers write to the object too, and each of their writes costs an attempt.
const ATTEMPTS: usize = 10;

impl Resources {
    pub async fn label(
        &self,
        caller: &Caller,
        request: EditMetadataRequest,
    ) -> Result<WriteResponse> {
        self.edit_metadata(caller, "labels", request).await
    }

    pub async fn annotate(
        &self,
        caller: &Caller,
        request: EditMetadataRequest,
    ) -> Result<WriteResponse> {
        self.edit_metadata(caller, "annotations", request).await
    }

    async fn edit_metadata(
        &self,
        caller: &Caller,
        map: &str,
        request: EditMetadataRequest,
    ) -> Result<WriteResponse> {
        let plane = self.writable(
            caller,
            request.operation_scope(),
            &request.clusters,
            request.dry_run,
        )?;
        let changes = changes(&request)?;
        let guard = self.guard(&request.accept).await?;
        let subject = Subject::new(
            plane,
            &guard,
            &request.r#type,
            &request.namespace,
            &request.name,
        )
        .await?;
        let mut attempts_left = if request.resource_version.is_empty() {
            ATTEMPTS
        } else {
            1
        };
        loop {
            let before = subject.get().await?;
            let entries = &before["metadata"][map];
            let differs = |(key, value): &(&String, &String)| {
                entries.get(key).is_some_and(|old| old != *value)
            };
            if let Some((key, _)) = request
                .set
                .iter()
                .find(differs)
                .filter(|_| !request.overwrite)
            {
                return Err(Reason::AlreadyExists.because(format!(
                    "{key:?} has another value in the {map} of {}; set overwrite to change it",
                    before.reference()
                )));
            }
            // Without overwrite, the check above holds only for the version that it saw.
            let version = match request.resource_version.as_str() {
                "" if request.overwrite => "",
                "" => before.text("/metadata/resourceVersion"),
                given => given,
            };
            let mut patch = json!({"metadata": {map: changes}});
            if !version.is_empty() {
                patch["metadata"]["resourceVersion"] = version.into();
            }
            attempts_left -= 1;
            let (mut written, findings) =
                match subject.write(Some(&before), Edit::MERGE, &patch).await {
                    Err(error) if error.reason == Reason::Conflict && attempts_left > 0 => continue,
                    written => written?,
                };
            let absent = request
                .remove
                .iter()
                .filter(|key| entries.get(key).is_none());
            written
                .warnings
                .extend(absent.map(|key| format!("{key:?} was not among the {map}")));
            return Ok(subject.response(Some(&before), (written, findings)));
        }
    }
}

/// The request as a merge patch of the map.
fn changes(request: &EditMetadataRequest) -> Result<Map<String, Value>> {
    if let Some(key) = request
        .remove
        .iter()
        .find(|key| request.set.contains_key(*key))
    {
        return Err(Error::invalid(format!(
            "{key:?} is both in set and in remove"
        )));
    }
    let set = request
        .set
        .iter()
        .map(|(key, value)| (key.clone(), value.as_str().into()));
    let changes: Map<_, _> = set
        .chain(request.remove.iter().map(|key| (key.clone(), Value::Null)))
        .collect();
    match changes.is_empty() {
        true => Err(Error::invalid(
            r#"give set or remove, as in {"set": {"team": "checkout"}}"#,
        )),
        false => Ok(changes),
    }
}
