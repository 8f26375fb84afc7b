//! A pause: the call plans and rehearses it, and a job sets and confirms it.

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;
use karmada_gateway_proto::v1::{
    ObjectResult, ObjectState, PausePropagationRequest, PausePropagationResponse,
};
use model::finding::FindingCode;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::codes::Code;
use super::cover::{Cover, Wish};
use super::delivery::{self, Observer, result};
use super::holding::{TURN, Writer};
use super::layout::Layout;
use super::reach::Reach;
use super::record::{Record, Target, Terms};
use super::{Backend, Propagation, request};
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::jobs::{Change, Context, Flow, JobKind, NewJob};

const KIND: &str = "pause";
/// The note that is written once the pause is set. From then on no failure takes it back.
const SET: &str = "set";
/// Stands for the id of a pause that is only rehearsed.
const REHEARSAL: &str = "rehearsal";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Order {
    target: Target,
    reach: Reach,
    reason: String,
    with_neighbours: bool,
    ttl: Option<Duration>,
    patience: Duration,
}

impl Propagation {
    pub async fn pause(
        &self,
        caller: &Caller,
        mut request: PausePropagationRequest,
    ) -> Result<PausePropagationResponse> {
        let key = std::mem::take(&mut request.request_id);
        let order = self.order(caller, &request).await?;
        let members = self.backend.member_names().await?;
        let rehearse = async {
            let (layout, cover) = order.cover(&self.backend, caller, &order.reach).await?;
            let plane = self.backend.fleet.control_plane(caller).rehearsing(true);
            let writer = Writer {
                plane,
                job: None,
                layout: &layout,
                members: &members,
            };
            writer.hold(&cover, REHEARSAL, &order.reach).await?;
            Ok::<_, Error>(cover)
        };
        if request.dry_run {
            let cover = rehearse.await?;
            let terms = order.terms(caller, order.reach.clone(), &cover);
            let record = Record {
                id: String::new(),
                terms,
                created_at: None,
                expires_at: None,
                ended_at: None,
            };
            return Ok(PausePropagationResponse {
                pause: Some(record.show(&members)),
                objects: pending(&cover),
                findings: cover.findings,
                partial: false,
                dry_run: true,
            });
        }
        let prepare = async {
            let cover = rehearse.await?;
            let input = serde_json::to_value(&order).map_err(Error::internal)?;
            let clusters = order.reach.among(&members);
            Ok(NewJob {
                kind: KIND,
                clusters,
                input,
                objects: Vec::new(),
                findings: cover.findings,
                locks: BTreeSet::new(),
            })
        };
        let job = self
            .jobs
            .outcome(&self.jobs.start(caller, &key, &request, prepare).await?)
            .await?;
        Ok(PausePropagationResponse {
            partial: delivery::is_partial(&job)?,
            pause: Some(self.backend.record(&job.id).await?.show(&members)),
            objects: job.objects,
            findings: job.findings,
            dry_run: false,
        })
    }

    async fn order(&self, caller: &Caller, request: &PausePropagationRequest) -> Result<Order> {
        Code::check_accept(&request.accept)?;
        request::check_reason(&request.reason)?;
        let (ttl, patience) = (
            request::span("ttl", request.ttl)?,
            crate::base::patience::requested(request.timeout)?,
        );
        if ttl.is_some_and(|ttl| ttl.is_zero()) {
            return Err(Error::invalid(
                "ttl must be more than 0s; leave it out for a pause that does not expire",
            ));
        }
        let plane = self.backend.fleet.control_plane(caller);
        let fields = (&request.policy, &request.workload, request.all);
        let target = request::target(&plane, fields, "policy, workload and all").await?;
        self.backend.fleet.members(&request.clusters).await?;
        if let Target::Workload(key) = &target
            && plane.lookup(key).await?.is_none()
        {
            return Err(
                Reason::NotFound.because(format!("the control plane has no template {key}"))
            );
        }
        Ok(Order {
            target,
            reach: Reach::requested(&request.clusters),
            reason: request.reason.clone(),
            with_neighbours: request
                .accept
                .iter()
                .any(|code| code == Code::NeighboursPaused.name()),
            ttl,
            patience,
        })
    }
}

fn pending(cover: &Cover) -> Vec<ObjectResult> {
    let instances = cover.coverage.objects.iter().flat_map(|it| {
        it.clusters
            .iter()
            .map(|cluster| (it.key.clone(), cluster.clone()))
    });
    instances
        .map(|instance| result(&instance, ObjectState::Pending, ""))
        .collect()
}

impl Order {
    async fn cover(
        &self,
        backend: &Backend,
        caller: &Caller,
        reach: &Reach,
    ) -> Result<(Layout, Cover)> {
        let layout = Layout::read(
            &backend.fleet.control_plane(caller),
            self.target.namespace(),
        )
        .await?;
        let busy = backend.store.locks().await?;
        let wish = Wish {
            target: &self.target,
            reach,
            with_neighbours: self.with_neighbours,
            busy: &busy,
        };
        let cover = Cover::make(&layout, &wish)?;
        Ok((layout, cover))
    }

    fn terms(&self, owner: &Caller, reach: Reach, cover: &Cover) -> Terms {
        Terms {
            owner: owner.clone(),
            reason: self.reason.clone(),
            target: self.target.clone(),
            reach,
            coverage: cover.coverage.clone(),
        }
    }
}

pub struct PauseJob(pub Backend);

#[async_trait]
impl JobKind for PauseJob {
    fn name(&self) -> &'static str {
        KIND
    }

    fn steps(&self, _: &Value) -> Vec<String> {
        ["hold", "confirm"].map(String::from).into()
    }

    fn point_of_no_return(&self) -> Option<&'static str> {
        Some("hold")
    }

    async fn run(&self, context: &Context) -> Result<Flow> {
        let order: Order = context.input()?;
        match context.step.as_str() {
            "hold" => {
                context
                    .exclusively(TURN, self.hold(context, &order))
                    .await?
            }
            "confirm" => self.confirm(context, &order).await?,
            _ => return Err(context.unknown_step()),
        }
        Ok(Flow::Next)
    }

    async fn undo(&self, context: &Context) -> Result<bool> {
        let id = context.job_id();
        if context.step != "hold"
            || context.note::<bool>(SET).await?.is_some()
            || self.0.store.pause::<Terms>(id).await?.is_none()
        {
            return Ok(false);
        }
        self.0.lift(context, id, &Reach::ALL).await?;
        self.0.store.forget_pause(id).await?;
        Ok(true)
    }
}

impl PauseJob {
    /// It looks afresh, since another pause may have had its turn since the plan.
    async fn hold(&self, context: &Context, order: &Order) -> Result<()> {
        let (backend, id) = (&self.0, context.job_id());
        // A retry must not take back what has been resumed meanwhile.
        let earlier = backend.store.pause::<Terms>(id).await?;
        let reach = earlier.map_or_else(|| order.reach.clone(), |it| it.terms.reach);
        if reach.is_empty() {
            return Err(
                Reason::WrongJobState.because("the pause has been lifted since; make a new one")
            );
        }
        let (layout, cover) = order.cover(backend, &context.caller, &reach).await?;
        let why = if order.reason.is_empty() {
            "no reason given"
        } else {
            &order.reason
        };
        context
            .log(format!(
                "{} pauses {} in {reach}: {why}",
                context.caller.user, order.target
            ))
            .await?;
        backend
            .store
            .put_pause(
                id,
                &order.terms(&context.caller, reach.clone(), &cover),
                order.ttl,
            )
            .await?;
        let (plane, members) = (
            backend.fleet.control_plane(&context.caller),
            backend.member_names().await?,
        );
        Writer {
            plane,
            job: Some(context),
            layout: &layout,
            members: &members,
        }
        .hold(&cover, id, &reach)
        .await?;
        context
            .record(Change {
                note: Some((SET.to_owned(), true.into())),
                ..Change::default()
            })
            .await
    }

    async fn confirm(&self, context: &Context, order: &Order) -> Result<()> {
        let observer = Observer::new(&self.0, context, order.target.namespace());
        let look = || async {
            // It may be resumed, or expire, while this waits.
            let (layout, terms) = (
                observer.layout().await?,
                self.0.record(context.job_id()).await?.terms,
            );
            let instances = layout.instances(&terms.reach, |key, holding| {
                terms.coverage.has(key, holding)
            });
            Ok(instances
                .into_iter()
                .map(|it| (delivery::of_pause(layout.work(&it)), it))
                .map(|(seen, it)| (it, seen))
                .collect())
        };
        observer.confirm(order.patience, look).await
    }
}
