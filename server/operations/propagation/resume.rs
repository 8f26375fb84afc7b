//! A resume: the call plans and rehearses it, and a job lifts the pauses and watches the members.

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::try_join_all;
use karmada_gateway_proto::v1::{
    Finding, ObjectResult, ObjectState, ResumePropagationRequest, ResumePropagationResponse,
};
use model::CONTROL_PLANE;
use model::finding::FindingCode;
use model::key::Key;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::codes::Code;
use super::delivery::{self, Observer, Sighting, result};
use super::lifting::{Lifting, Naming};
use super::reach::Reach;
use super::record::Record;
use super::{Backend, Propagation, request};
use crate::auth::Caller;
use crate::base::error::{Error, Result};
use crate::engine::gate::refuse_unaccepted;
use crate::jobs::{Context, Flow, JobKind, NewJob};

const KIND: &str = "resume";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    pub pause_ids: Vec<String>,
    pub namespace: String,
    pub clusters: Reach,
    pub reason: String,
    pub patience: Duration,
}

struct Plan {
    order: Order,
    after: Vec<Record>,
    objects: Vec<ObjectResult>,
    findings: Vec<Finding>,
}

impl Order {
    pub fn into_job(self, members: &[String], findings: Vec<Finding>) -> Result<NewJob> {
        let (clusters, input) = (
            self.clusters.among(members),
            serde_json::to_value(self).map_err(Error::internal)?,
        );
        Ok(NewJob {
            kind: KIND,
            clusters,
            input,
            objects: Vec::new(),
            findings,
            locks: BTreeSet::new(),
        })
    }
}

impl Propagation {
    pub async fn resume(
        &self,
        caller: &Caller,
        mut request: ResumePropagationRequest,
    ) -> Result<ResumePropagationResponse> {
        let key = std::mem::take(&mut request.request_id);
        let members = self.backend.member_names().await?;
        let show = |records: &[Record]| records.iter().map(|it| it.show(&members)).collect();
        if request.dry_run {
            let Plan {
                after,
                objects,
                findings,
                ..
            } = self.plan_resume(caller, &request).await?;
            return Ok(ResumePropagationResponse {
                pauses: show(&after),
                objects,
                findings,
                dry_run: true,
                ..Default::default()
            });
        }
        let prepare = async {
            let plan = self.plan_resume(caller, &request).await?;
            plan.order.into_job(&members, plan.findings)
        };
        let job = self
            .jobs
            .outcome(&self.jobs.start(caller, &key, &request, prepare).await?)
            .await?;
        let partial = delivery::is_partial(&job)?;
        let order: Order = self.jobs.input(&job).await?;
        let pauses = show(&self.backend.records(&order.pause_ids).await?);
        Ok(ResumePropagationResponse {
            pauses,
            objects: job.objects,
            findings: job.findings,
            partial,
            dry_run: false,
            job_id: job.id,
        })
    }

    async fn plan_resume(
        &self,
        caller: &Caller,
        request: &ResumePropagationRequest,
    ) -> Result<Plan> {
        request::check_reason(&request.reason)?;
        let patience = crate::base::patience::requested(request.timeout)?;
        self.backend.fleet.members(&request.clusters).await?;
        let asked = Reach::requested(&request.clusters);
        let target = (&request.policy, &request.workload, request.all);
        let naming = Naming {
            pause_id: &request.pause_id,
            target,
            accept: &request.accept,
        };
        let mut lifting = Lifting::find(&self.backend, caller, naming, &asked).await?;
        let clusters = lifting.reach().and(&asked);
        let after = lifting.rehearse(&self.backend, caller, &clusters).await?;

        let (mut objects, mut findings) = (Vec::new(), std::mem::take(&mut lifting.findings));
        findings.extend(
            lifting
                .side_effects(&self.backend, caller, &clusters, &after, Code::StillPaused)
                .await?,
        );
        refuse_unaccepted(&findings, &request.accept)?;
        for instance in lifting.instances(&clusters) {
            let holders = lifting.other_holders(&instance);
            let state = if holders.is_some() {
                ObjectState::Paused
            } else {
                ObjectState::Pending
            };
            objects.push(result(
                &instance,
                state,
                holders.as_deref().unwrap_or_default(),
            ));
            findings.extend(
                holders.map(|message| Code::StillPaused.about(&instance.0, &instance.1, message)),
            );
        }
        for (record, after) in lifting.records.iter().zip(&after) {
            let (code, message) = match (&record.terms.reach, &after.terms.reach) {
                (before, left) if before == left => (
                    Code::NothingAffected,
                    format!("{record} holds nothing in {asked}"),
                ),
                (before, Reach::AllBut(_)) if *before == Reach::ALL => (
                    Code::NewClusters,
                    "the other clusters are now held by name, so one that joins later is not"
                        .to_owned(),
                ),
                _ => continue,
            };
            findings.push(code.finding(
                CONTROL_PLANE,
                record.terms.target.key().map(Key::reference),
                message,
            ));
        }
        let (pause_ids, namespace) = (lifting.ids(), lifting.namespace().to_owned());
        let order = Order {
            pause_ids,
            namespace,
            clusters,
            reason: request.reason.clone(),
            patience,
        };
        Ok(Plan {
            order,
            after,
            objects,
            findings,
        })
    }
}

impl Backend {
    pub async fn records(&self, ids: &[String]) -> Result<Vec<Record>> {
        try_join_all(ids.iter().map(|id| self.record(id))).await
    }
}

pub struct ResumeJob(pub Backend);

#[async_trait]
impl JobKind for ResumeJob {
    fn name(&self) -> &'static str {
        KIND
    }

    fn steps(&self, _: &Value) -> Vec<String> {
        ["lift", "confirm"].map(String::from).into()
    }

    fn point_of_no_return(&self) -> Option<&'static str> {
        Some("lift")
    }

    async fn run(&self, context: &Context) -> Result<Flow> {
        let order: Order = context.input()?;
        match context.step.as_str() {
            "lift" => {
                let why = if order.reason.is_empty() {
                    "no reason given"
                } else {
                    &order.reason
                };
                for record in self.0.records(&order.pause_ids).await? {
                    context
                        .log(format!(
                            "{} lifts {record} in {}: {why}",
                            context.caller.user, order.clusters
                        ))
                        .await?;
                    self.0.lift(context, &record.id, &order.clusters).await?;
                }
            }
            "confirm" => self.confirm(context, &order).await?,
            _ => return Err(context.unknown_step()),
        }
        Ok(Flow::Next)
    }
}

impl ResumeJob {
    async fn confirm(&self, context: &Context, order: &Order) -> Result<()> {
        let observer = Observer::new(&self.0, context, &order.namespace);
        let look = || async {
            let (records, layout) = (
                self.0.records(&order.pause_ids).await?,
                observer.layout().await?,
            );
            let lifting = Lifting {
                records,
                layout,
                findings: Vec::new(),
            };
            let (mut sightings, mut free) = (Vec::new(), Vec::new());
            for instance in lifting.instances(&order.clusters) {
                match lifting.other_holders(&instance) {
                    Some(holders) => {
                        sightings.push((instance, Sighting::Reached(ObjectState::Paused, holders)))
                    }
                    None => free.push(instance),
                }
            }
            sightings.extend(observer.deliveries(&lifting.layout, free, false).await);
            Ok(sightings)
        };
        observer.confirm(order.patience, look).await
    }
}
