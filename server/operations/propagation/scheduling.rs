//! The flag that keeps Karmada's scheduler off a binding.

use karmada_gateway_proto::v1::{
    ListSuspendedSchedulingRequest, ListSuspendedSchedulingResponse, Scheduling,
    SetSchedulingRequest, SetSchedulingResponse,
};
use model::finding::FindingCode;
use model::labels::check_namespace;
use model::object::Object;
use model::{CONTROL_PLANE, binding};
use serde_json::{Value, json};

use super::codes::Code;
use super::{Pauses, Propagation};
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::base::page::Page;
use crate::engine::gate::{self, refuse_unaccepted};
use crate::engine::lookup;
use crate::fleet::Edit;

pub const FLAG: &str = "/spec/suspension/scheduling";

impl Propagation {
    pub async fn suspended_scheduling(
        &self,
        caller: &Caller,
        request: ListSuspendedSchedulingRequest,
    ) -> Result<ListSuspendedSchedulingResponse> {
        check_namespace(&request.namespace)?;
        let page = Page::<(String, String)>::new(
            request.page_size,
            &request.page_token,
            &("scheduling", &request.namespace),
        )?;
        let position = |it: &Value| (it.namespace().to_owned(), it.name().to_owned());
        let mut bindings = lookup::bindings(
            &self.backend.fleet.control_plane(caller),
            &request.namespace,
        )
        .await?;
        bindings.retain(|it| it.flag(FLAG) && Some(position(it)) > page.after);
        bindings.sort_by_cached_key(position);
        let next_page_token = page.cut(&mut bindings, position)?;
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
        Code::check_accept(&request.accept)?;
        let (Some(workload), Some(is_suspended)) = (&request.workload, request.suspended) else {
            return Err(Error::invalid(
                "give workload, and suspended as true or false",
            ));
        };
        let plane = self.backend.fleet.control_plane(caller);
        let key = plane.workload_key(workload).await?;
        let before = lookup::binding(&plane, &key.reference()).await?;
        let before = before.ok_or_else(|| {
            let unbound = Code::NotBound.about(
                &key,
                CONTROL_PLANE,
                format!("Karmada has no binding for {key}"),
            );
            gate::stop(Reason::Refused, vec![unbound])
        })?;
        let patch = json!({"spec": {"suspension": {"scheduling": is_suspended.then_some(true)}}});
        let write = async |is_rehearsal| {
            let (plane, place) = (
                plane.rehearsing(is_rehearsal),
                (before.namespace(), before.name()),
            );
            plane
                .write(
                    binding::type_for(&key.namespace),
                    place,
                    Edit::MERGE,
                    &patch,
                )
                .await
        };
        let mut after = write(true).await?.object;

        let breaches = Pauses::standing(&self.backend.store)
            .await?
            .against_edit(&plane, Some(&before), &after)
            .await?;
        let mut findings = Vec::from_iter(
            breaches
                .into_iter()
                .map(|it| it.finding(Code::BreachesPause)),
        );
        if is_suspended {
            let message = format!(
                "the clusters of {key} and their replicas are held, but a new image or any other edit still reaches them; pause it to hold those"
            );
            findings.push(Code::NotAPause.about(&key, CONTROL_PLANE, message));
        }
        refuse_unaccepted(&findings, &request.accept)?;
        if !request.dry_run {
            after = write(false).await?.object;
        }
        Ok(SetSchedulingResponse {
            scheduling: Some(show(&after)),
            findings,
            dry_run: request.dry_run,
        })
    }
}

fn show(stored: &Value) -> Scheduling {
    Scheduling {
        binding: Some(stored.reference()),
        workload: Some(binding::template(stored)),
        suspended: stored.flag(FLAG),
        clusters: binding::clusters(stored)
            .into_iter()
            .map(str::to_owned)
            .collect(),
    }
}
