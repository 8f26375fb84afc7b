//! Looks in the member for what an unjoin should have kept or deleted.

use karmada_gateway_proto::v1::ObjectState;
use model::key::Objects;
use model::markers::is_managed;
use model::object::Object;
use model::text::some_of;

use super::UnjoinRun;
use crate::base::concurrent::each_at_once;
use crate::base::error::{Reason, Result};
use crate::operations::clusters::unjoin::{ManagedObject, tidy};

impl UnjoinRun<'_> {
    pub(super) async fn verify(&self, has_proxy: bool) -> Result<()> {
        let unjoin = &self.unjoin;
        let is_blind = !has_proxy
            || !unjoin.can_tidy
                && (unjoin.deletes_workloads
                    || unjoin.objects.iter().any(|object| object.uid.is_empty()));
        let live = if is_blind {
            None
        } else {
            Some(
                self.worker
                    .context
                    .persist(|| self.release_and_read())
                    .await?,
            )
        };
        let judged: Vec<_> = unjoin
            .objects
            .iter()
            .map(|object| (object, judge(object, live.as_ref())))
            .collect();
        let objects = judged
            .iter()
            .map(|(object, (state, message))| object.key.result(&unjoin.cluster, *state, message))
            .enumerate()
            .collect();
        self.worker.context.report(objects, Vec::new()).await?;
        let faults: Vec<_> = judged
            .iter()
            .filter(|(_, (state, _))| *state == ObjectState::Unconfirmed && !is_blind)
            .collect();
        if faults.is_empty() {
            Ok(())
        } else {
            Err(Reason::Unverified.because(some_of(
                faults
                    .iter()
                    .map(|(object, (_, why))| format!("{}: {why}", object.key)),
            )))
        }
    }

    async fn release_and_read(&self) -> Result<Objects> {
        if self.unjoin.can_tidy {
            self.worker
                .log("removing Karmada's labels and annotations in the member".to_owned())
                .await?;
            let kept = self.unjoin.objects.iter().filter(|object| object.is_kept);
            each_at_once(kept, |object| tidy::unmark(&self.member, &object.key)).await?;
        }
        self.member.lookup_all(self.unjoin.keys()).await
    }
}

fn judge(object: &ManagedObject, live: Option<&Objects>) -> (ObjectState, &'static str) {
    let Some(live) = live else {
        return (ObjectState::Unconfirmed, "the member could not be read");
    };
    let same = live
        .get(&object.key)
        .filter(|live| live.uid() == object.uid && !live.is_being_deleted());
    match (object.is_kept, same) {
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
