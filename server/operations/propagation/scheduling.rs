//! The flag that keeps Karmada's scheduler off a binding.

use karmada_gateway_proto::v1::{
    ListSuspendedSchedulingRequest, ListSuspendedSchedulingResponse, Scheduling,
    SetSchedulingRequest, SetSchedulingResponse,
};
use model::CONTROL_PLANE;
use model::binding::Binding;
use model::finding::Code;
use model::index::Mark;
use model::labels::check_namespace;
use model::object::Object;
use serde_json::json;

use super::Propagation;
use crate::auth::Caller;
use crate::base::error::{Error, Result};
use crate::base::page::Page;
use crate::base::refusal::refusal;
use crate::fleet::{Edit, Writer, typed};

impl Propagation {
    pub async fn suspended_scheduling(
        &self,
        caller: &Caller,
        request: ListSuspendedSchedulingRequest,
    ) -> Result<ListSuspendedSchedulingResponse> {
        check_namespace(&request.namespace)?;
        let page = Page::new(
            request.page_size,
            &request.page_token,
            &("scheduling", &request.namespace),
        )?;
        let position =
            |binding: &Binding| (binding.namespace().to_owned(), binding.name().to_owned());
        let backend = &self.0.backend;
        let plane = backend.fleet.control_plane(caller);
        let mut bindings = backend
            .cache
            .bindings_with(
                &Mark::SuspendedScheduling,
                &request.namespace,
                &plane,
                request.consistency(),
            )
            .await?;
        bindings.retain(|binding| binding.spec.is_scheduling_suspended());
        let next_page_token = page.select(&mut bindings, position)?;
        Ok(ListSuspendedSchedulingResponse {
            items: bindings.iter().map(show).collect(),
            next_page_token,
        })
    }

    pub async fn set_scheduling(
        &self,
        caller: &Caller,
        request: SetSchedulingRequest,
    ) -> Result<SetSchedulingResponse> {
        let (Some(workload), Some(is_suspended)) = (&request.workload, request.suspended) else {
            return Err(Error::invalid(
                "give workload, and suspended as true or false",
            ));
        };
        let mut plan = self.0.plan(caller, &request).await?;
        let key = plan.writer.workload_key(workload).await?;
        let patch = json!({"spec": {"suspension": {"scheduling": is_suspended.then_some(true)}}});
        let stored = key.binding();
        let write = async |plane: &Writer| {
            let unbound = || {
                refusal(Code::NotBound.about(
                    &key,
                    CONTROL_PLANE,
                    format!("Karmada has no binding for {key}"),
                ))
            };
            let binding = plane
                .lookup(&stored)
                .await?
                .map(typed::<Binding>)
                .transpose()?;
            binding
                .filter(|binding| key.names(&binding.template()))
                .ok_or_else(unbound)?;
            let written = plane
                .write(&stored.kind, stored.place(), Edit::MERGE, &patch)
                .await?;
            Ok::<_, Error>(Some(show(&typed(written.object)?)))
        };
        let scheduling = write(&plan.writer).await?;
        if is_suspended {
            let message = format!(
                "the clusters of {key} and their replicas are held, but a new image \
                 or any other edit still reaches them; pause it to hold those"
            );
            plan.findings
                .push(Code::NotAPause.about(&key, CONTROL_PLANE, message));
        }
        let review = plan.review().await?;
        let mut response = SetSchedulingResponse {
            scheduling,
            ..review.answer()
        };
        if let Some(plane) = review.approve(&response)? {
            response.scheduling = write(&plane).await?;
        }
        Ok(response)
    }
}

fn show(stored: &Binding) -> Scheduling {
    Scheduling {
        binding: Some(stored.reference()),
        workload: Some(stored.template()),
        suspended: stored.spec.is_scheduling_suspended(),
        clusters: stored.clusters().into_iter().map(str::to_owned).collect(),
    }
}
