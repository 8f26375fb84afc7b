//! Plans a rollout: a resume in waves.
//!
//! `waves` says which clusters go when, and `release` what they get, with its `revisions`. The `job` lifts the pauses
//! wave by wave, each behind the `gate`. `undo` is the way back, which a failed wave takes, or `revert` as a job of its own.

mod gate;
mod job;
mod release;
mod revert;
mod revisions;
mod undo;
mod waves;

use karmada_gateway_proto::v1::{
    CreateRolloutRequest, CreateRolloutResponse, OnFailure, RolloutPlan,
};
use model::cluster_set::ClusterSet;

pub use self::job::Rollout;
use self::release::Release;
pub use self::revert::Revert;
use super::lifting::{self, Naming};
use super::{Propagation, request};
use crate::auth::Caller;
use crate::base::digest::digest;
use crate::base::error::Result;
use crate::engine::{Outcome, Proposal};

impl Propagation {
    pub async fn roll_out(
        &self,
        caller: &Caller,
        request: CreateRolloutRequest,
    ) -> Result<CreateRolloutResponse> {
        let Outcome { plan, job } = self
            .0
            .submit(caller, &request, self.propose_rollout(caller, &request))
            .await?;
        Ok(CreateRolloutResponse { plan, job })
    }

    async fn propose_rollout(
        &self,
        caller: &Caller,
        request: &CreateRolloutRequest,
    ) -> Result<Proposal<Rollout, RolloutPlan>> {
        let backend = &self.0.backend;
        request::check_reason(&request.reason)?;
        let timeout = gate::timeout(request.timeout)?;
        let named: Vec<_> = request
            .waves
            .iter()
            .flat_map(|wave| wave.clusters.clone())
            .collect();
        backend.fleet.check_members(caller, &named).await?;
        let naming = Naming {
            pause_id: &request.pause_id,
            target: (&request.policy, &request.workload, request.all),
            accept: &request.accept,
        };
        let mut plan = self.0.plan(caller, request).await?;
        let records = lifting::find(&mut plan, backend, naming, &ClusterSet::ALL).await?;
        let waves = waves::of(request, &plan.reader, &records).await?;
        let mut rollout = Rollout {
            release: Release {
                pause_ids: lifting::ids(&records),
                ..Release::default()
            },
            reason: request.reason.clone(),
            waves: waves.clone(),
            timeout,
            rolls_back: request.on_failure() == OnFailure::Rollback,
            attempt: 0,
            soaks_again_before: None,
        };
        rollout.try_rest(&mut plan, backend, &records, &[]).await?;
        let objects = rollout.objects(&plan.reader.snapshot);
        let mut review = plan.review().await?;
        // Labels may put a cluster in another wave by the time of the real call, with the very same effects.
        let order: Vec<_> = waves.iter().map(|wave| &wave.clusters).collect();
        review.plan_id = format!("{:.16}", digest(&(&review.plan_id, order))?);
        Ok(Proposal {
            clusters: waves
                .iter()
                .flat_map(|wave| wave.clusters.clone())
                .collect(),
            answer: RolloutPlan {
                pause_ids: lifting::ids(&records),
                waves,
                objects: objects.clone(),
                ..review.answer()
            },
            operation: rollout,
            objects,
            review,
        })
    }
}
