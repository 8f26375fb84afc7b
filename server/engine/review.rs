//! What a plan would do, and the gate that lets it through or refuses it.

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{
    self, Arrival, AuditedObject, Finding, Forecast, MemberImpact, RefusedImpact,
};
use model::CONTROL_PLANE;
use model::finding::Code;
use serde::Serialize;

use super::request::GateOptions;
use crate::base::audit_notes;
use crate::base::error::{Error, RefusedPlan, Result};
use crate::base::refusal::refuse_unaccepted;
use crate::fleet::{Api, Writer};

/// `impact`, `forecasts` and `arrivals` are views of one prediction.
pub struct Review {
    pub plan_id: String,
    pub impact: Vec<MemberImpact>,
    pub forecasts: Vec<Forecast>,
    pub arrivals: Vec<Arrival>,
    pub findings: Vec<Finding>,
    /// For the audit record, and a refusal's word of acceptance.
    pub(super) changes: Vec<AuditedObject>,
    /// Set if the write keeps to one.
    pub(super) namespace: Option<String>,
    pub(super) dry_run: bool,
    pub(super) gate: GateOptions,
    pub(super) plane: Api,
}

/// The answer to a write, which shows its review.
pub trait Reviewed {
    fn of(review: &Review) -> Self;
}

/// Each answer has `impact` and `plan_id`, and the other views of the review that are listed for it.
macro_rules! answers {
    ($($answer:ident: $($view:ident)*;)*) => {$(
        impl Reviewed for v1::$answer {
            #[allow(clippy::needless_update)]
            fn of(review: &Review) -> Self {
                Self {
                    impact: review.impact.clone(),
                    plan_id: review.plan_id.clone(),
                    $($view: review.$view.clone(),)*
                    ..Self::default()
                }
            }
        }
    )*};
}

answers! {
    DeleteTaintPolicyResponse: dry_run findings;
    HandoverPlan: ;
    JoinClusterResponse: dry_run findings arrivals;
    MigrationPlan: findings;
    MovePlan: findings;
    PausePropagationResponse: dry_run findings;
    RemoveRescueTolerationsResponse: dry_run findings forecasts;
    RescueWorkloadsResponse: dry_run findings;
    ResumePropagationResponse: dry_run findings;
    RollbackPlan: findings;
    RolloutPlan: findings;
    SetSchedulingResponse: dry_run findings;
    TaintClusterResponse: dry_run findings forecasts;
    TaintPolicyResponse: dry_run forecasts;
    UnjoinPlan: findings;
    WriteResponse: dry_run findings;
}

impl Review {
    /// An answer with what the review tells, and the defaults for the rest.
    pub fn answer<Answer: Reviewed>(&self) -> Answer {
        Answer::of(self)
    }

    /// Whether this is a dry run that the gate lets through.
    pub fn is_passing_dry_run(&self) -> bool {
        self.dry_run && self.check().is_ok()
    }

    fn check(&self) -> Result<()> {
        let mut findings = self.findings.clone();
        if !["", self.plan_id.as_str()].contains(&self.gate.expect_plan.as_str()) {
            let message = format!(
                "the plan is now {}, which is not the one in expectPlan; look at it again",
                self.plan_id
            );
            findings.insert(0, Code::PlanChanged.finding(CONTROL_PLANE, None, message));
        }
        refuse_unaccepted(&findings, &self.gate.accept)
    }

    /// The writer to go ahead with; `None` in a dry run. A refusal holds `answer`, which must have no Secret value.
    pub fn approve(&self, answer: &impl Serialize) -> Result<Option<Writer>> {
        let Err(refusal) = self.check() else {
            audit_notes::note(|notes| notes.changes.clone_from(&self.changes));
            return Ok((!self.dry_run).then(|| Writer::for_real(self.plane.clone())));
        };
        let answer = serde_json::to_string(answer)
            .and_then(|text| serde_json::from_str::<Json>(&text))
            .map_err(Error::internal)?;
        let impact = self.impact.iter().cloned().map(spelt_out).collect();
        Err(refusal.with_plan(RefusedPlan {
            id: self.plan_id.clone(),
            impact,
            changes: self.changes.clone(),
            answer,
        }))
    }
}

/// With its fate as a word.
pub fn spelt_out(impact: MemberImpact) -> RefusedImpact {
    RefusedImpact {
        fate: format!("{:?}", impact.fate()).to_lowercase(),
        cluster: impact.cluster,
        object: impact.object,
        managed: impact.managed,
        differences: impact.differences,
        restarts_pods: impact.restarts_pods,
        paused: impact.paused,
        certain: impact.certain,
        message: impact.message,
    }
}
