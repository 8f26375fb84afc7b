//! Label and annotate.

use karmada_gateway_proto::v1::{EditMetadataRequest, WriteResponse};
use serde_json::{Map, Value, json};

use super::upkeep::{self, Asked};
use super::{Subject, Writes};
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::fleet::{CONFLICT_ATTEMPTS, Edit};

impl Writes {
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
        let mut attempts_left = if request.resource_version.is_empty() {
            CONFLICT_ATTEMPTS
        } else {
            1
        };
        loop {
            attempts_left -= 1;
            match self.try_editing(caller, map, &request).await {
                Err(error) if error.reason == Reason::Conflict && attempts_left > 0 => {}
                outcome => return outcome,
            }
        }
    }

    async fn try_editing(
        &self,
        caller: &Caller,
        map: &str,
        request: &EditMetadataRequest,
    ) -> Result<WriteResponse> {
        let plan = self.plan(caller, request).await?;
        let mut patch = json!({"metadata": {map: changes(request)?}});
        let plane = plan.writer.dry_run();
        let subject =
            Subject::named(&plane, &request.r#type, &request.namespace, &request.name).await?;
        let key = &subject.key;
        let before = match subject.before.present() {
            Some(before) => before.clone(),
            None => plane
                .read(key)
                .await
                .map_err(|error| subject.explain(error))?,
        };
        let entries = &before["metadata"][map];
        let differs =
            |(name, value): &(&String, &String)| entries.get(name).is_some_and(|old| old != *value);
        if let Some((name, _)) = request
            .set
            .iter()
            .find(differs)
            .filter(|_| !request.overwrite)
        {
            return Err(Reason::AlreadyExists.because(format!(
                "{name:?} has another value in the {map} of {key}; set overwrite to change it"
            )));
        }
        // Without overwrite, the check above holds only for the version that it saw.
        if !request.resource_version.is_empty() {
            patch["metadata"]["resourceVersion"] = request.resource_version.as_str().into();
        } else if !request.overwrite {
            patch["metadata"]["resourceVersion"] = before["metadata"]["resourceVersion"].clone();
        }
        let tried = subject.send(&plane, Edit::MERGE, &patch).await?;
        let mut response =
            upkeep::write(&subject, plan, Asked::new(Edit::MERGE, &patch), tried).await?;
        let absent = request
            .remove
            .iter()
            .filter(|name| entries.get(name).is_none());
        response
            .warnings
            .extend(absent.map(|name| format!("{name:?} was not among the {map}")));
        Ok(response)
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
    if changes.is_empty() {
        Err(Error::invalid(
            r#"give set or remove, as in {"set": {"team": "checkout"}}"#,
        ))
    } else {
        Ok(changes)
    }
}
