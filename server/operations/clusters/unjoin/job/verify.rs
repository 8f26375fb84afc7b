//! Looks in the member for what an unjoin should have kept or deleted.

use karmada_gateway_proto::v1::ObjectState;
use model::key::Objects;
use model::markers::is_managed;
use model::object::Object;
use model::text::some_of;

use super::Run;
use crate::base::concurrent::several_at_once;
use crate::base::error::{Reason, Result};
use crate::jobs::Change;
use crate::operations::clusters::unjoin::{Resident, tidy};

impl Run<'_> {
    pub(super) async fn verify(&self, has_proxy: bool) -> Result<()> {
        let order = &self.order;
        let is_blind = !has_proxy
            || !order.can_tidy
                && (order.deletes_workloads || order.objects.iter().any(|it| it.uid.is_empty()));
        let live = match is_blind {
            true => None,
            false => Some(self.context.persist(|| self.release_and_read()).await?),
        };
        let judged = Vec::from_iter(
            order
                .objects
                .iter()
                .map(|it| (it, judge(it, live.as_ref()))),
        );
        let objects = judged
            .iter()
            .map(|(it, (state, message))| order.result(it, *state, message))
            .enumerate()
            .collect();
        self.context
            .record(Change {
                objects,
                ..Change::default()
            })
            .await?;
        let faults = Vec::from_iter(
            judged
                .iter()
                .filter(|(_, (state, _))| *state == ObjectState::Unconfirmed && !is_blind),
        );
        match faults.is_empty() {
            true => Ok(()),
            false => Err(Reason::Unverified.because(some_of(
                faults
                    .iter()
                    .map(|(it, (_, why))| format!("{}: {why}", it.key)),
            ))),
        }
    }

    async fn release_and_read(&self) -> Result<Objects> {
        if self.order.can_tidy {
            self.context
                .log("removing Karmada's labels and annotations in the member".to_owned())
                .await?;
            let kept = self.order.objects.iter().filter(|it| it.is_kept);
            several_at_once(kept.map(|it| tidy::unmark(&self.member, &it.key))).await?;
        }
        self.member.lookup_all(self.order.keys()).await
    }
}

fn judge(resident: &Resident, live: Option<&Objects>) -> (ObjectState, &'static str) {
    let Some(live) = live else {
        return (ObjectState::Unconfirmed, "the member could not be read");
    };
    let same = live
        .get(&resident.key)
        .filter(|it| it.uid() == resident.uid && !it.is_being_deleted());
    match (resident.is_kept, same) {
        (true, Some(live)) if is_managed(live) => (
            ObjectState::Released,
            "same UID; it still has Karmada's labels",
        ),
        (true, Some(_)) => (ObjectState::Released, "same UID"),
        (true, None) => (ObjectState::Unconfirmed, "it was deleted or replaced"),
        (false, None) => (ObjectState::Deleted, ""),
        (false, Some(_)) => (ObjectState::Unconfirmed, "it is still there"),
    }
}
