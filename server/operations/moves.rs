//! Moves, drains and failbacks. docs/moving.md says what each write guards against.
//!
//! All three read a `survey`, have the model route it into legs, and check the `targets` for a `proposal`. `failback`
//! finds where things were. The `job` takes each `leg` through the same `protocol`: `policies`, `pins`, `overrides` and
//! `copies` make its writes, and `readiness` watches the members. `verdict` sums the job up. `replan` judges it again for a retry or an approval.

mod copies;
mod failback;
mod itinerary;
mod job;
mod leg;
mod overrides;
mod pins;
mod policies;
mod proposal;
mod protocol;
mod readiness;
mod replan;
mod survey;
mod targets;
mod verdict;

use std::collections::BTreeSet;
use std::sync::Arc;

use karmada_gateway_proto::v1::{CreateMoveRequest, DrainClusterRequest, MoveResponse};
use model::key::Key;
use model::kinds::policy_types;
use model::labels::check_namespace;
use model::moves::Clusters;
use model::moves::hazards::Options;
use model::moves::planner::{Wish, homes};
use model::object::Object;
use model::text::some_of;
use serde_json::{Value, json};

use self::itinerary::{Cordon, Itinerary, Merging, Pace};
use self::job::{Drain, Failback, Move, Relocation};
use self::proposal::{Asked, propose};
use crate::auth::Caller;
use crate::base::concurrent::map_at_once;
use crate::base::error::{Error, Reason, Result};
use crate::engine::OperationKind;
use crate::engine::{Backend, Engine, Outcome, Plan, job_kind};

pub struct Moves(pub Engine);

impl Moves {
    pub fn job_kinds(backend: &Backend) -> Vec<Arc<dyn OperationKind>> {
        vec![
            job_kind::<Relocation<Move>>(backend),
            job_kind::<Relocation<Drain>>(backend),
            job_kind::<Relocation<Failback>>(backend),
        ]
    }

    pub async fn create(
        &self,
        caller: &Caller,
        request: CreateMoveRequest,
    ) -> Result<MoveResponse> {
        let proposal = async {
            let mut plan = self.0.plan(caller, &request).await?;
            let asked = self.asked_of_move(&mut plan, &request).await?;
            propose::<Move>(&self.0, plan, asked).await
        };
        let Outcome { plan, job } = self.0.submit(caller, &request, proposal).await?;
        Ok(MoveResponse { plan, job })
    }

    async fn asked_of_move(&self, plan: &mut Plan, request: &CreateMoveRequest) -> Result<Asked> {
        check(request)?;
        let pace = Pace {
            requires_approval: request.require_approval,
            ..Pace::new(0, request.timeout, request.soak, None)?
        };
        let [from, to] = self
            .clusters(plan.writer.caller(), &request.from, &request.to)
            .await?;

        let (namespace, selected) = select(plan, request, &from).await?;
        let wish = match &request.placement {
            Some(placement) => Wish::Placement(
                admitted(plan, &namespace, placement.parse().unwrap_or_default()).await?,
            ),
            None => Wish::Shift { from, to },
        };
        let is_whole = request.workload.is_none() && request.label_selector.is_empty();
        let options = Options {
            stopping: selected
                .iter()
                .filter(|_| request.stop_first && request.workload.is_some())
                .cloned()
                .collect(),
            stops_writers: request.stop_first,
            copies_overrides: request.copy_overrides.unwrap_or(true),
        };
        let merging = if is_whole {
            Merging::Namespaced
        } else {
            Merging::None
        };
        let itinerary = Itinerary {
            pace,
            merging,
            ..Itinerary::default()
        };
        Ok(Asked {
            wish,
            selected,
            options,
            itinerary,
        })
    }

    pub async fn drain(
        &self,
        caller: &Caller,
        request: DrainClusterRequest,
    ) -> Result<MoveResponse> {
        let proposal = async {
            let mut plan = self.0.plan(caller, &request).await?;
            let asked = self.asked_of_drain(&mut plan, &request).await?;
            propose::<Drain>(&self.0, plan, asked).await
        };
        let Outcome { plan, job } = self.0.submit(caller, &request, proposal).await?;
        Ok(MoveResponse { plan, job })
    }

    async fn asked_of_drain(
        &self,
        plan: &mut Plan,
        request: &DrainClusterRequest,
    ) -> Result<Asked> {
        let cluster = request.name.clone();
        let pace = Pace::new(request.parallelism, request.timeout, request.soak, None)?;
        let [_, to] = self
            .clusters(
                plan.writer.caller(),
                std::slice::from_ref(&cluster),
                &request.to,
            )
            .await?;

        survey::list(plan, &request.namespaces).await?;
        let snapshot = &plan.reader.snapshot;
        let placed = snapshot
            .bound()
            .filter(|(_, _, binding)| homes(snapshot, binding).contains(&cluster));
        let selected = placed.map(|(key, ..)| key.clone()).collect();
        let options = Options {
            stopping: BTreeSet::new(),
            stops_writers: request.stop_first,
            copies_overrides: request.copy_overrides.unwrap_or(true) && !to.is_empty(),
        };
        let itinerary = Itinerary {
            pace,
            cordon: Some(Cordon::of(&plan.reader.snapshot, &cluster, true)),
            namespaces: request.namespaces.clone(),
            merging: if request.namespaces.is_empty() {
                Merging::All
            } else {
                Merging::Namespaced
            },
            ..Itinerary::default()
        };
        Ok(Asked {
            wish: Wish::Drain { cluster, to },
            selected,
            options,
            itinerary,
        })
    }

    /// The members to leave and those to go to, which must exist and differ.
    async fn clusters(
        &self,
        caller: &Caller,
        from: &[String],
        to: &[String],
    ) -> Result<[Clusters; 2]> {
        self.0
            .backend
            .fleet
            .check_members(caller, &[from, to].concat())
            .await?;
        let [from, to] = [from, to].map(|names| Clusters::from_iter(names.iter().cloned()));
        match from.intersection(&to).next() {
            Some(both) => Err(Error::invalid(format!(
                "{both} cannot be both left and gone to; take it out of to"
            ))),
            None => Ok([from, to]),
        }
    }
}

fn check(request: &CreateMoveRequest) -> Result<()> {
    let names_clusters = !request.from.is_empty() || !request.to.is_empty();
    let faults = [
        (
            request.workload.is_some() != request.namespace.is_empty(),
            r#"give either workload, as in {"type": "deploy", "namespace": "shop", "name": "web"}, or namespace"#,
        ),
        (
            request.workload.is_some() && !request.label_selector.is_empty(),
            "labelSelector limits namespace, and does not go with workload",
        ),
        (
            names_clusters == request.placement.is_some(),
            "give from, to or both; or else placement",
        ),
    ];
    faults
        .into_iter()
        .find(|(holds, _)| *holds)
        .map_or(Ok(()), |(_, fault)| Err(Error::invalid(fault)))
}

/// The request's namespace, and the bound templates that it means.
async fn select(
    plan: &mut Plan,
    request: &CreateMoveRequest,
    from: &Clusters,
) -> Result<(String, BTreeSet<Key>)> {
    let named = match &request.workload {
        Some(workload) => Some(plan.writer.workload_key(workload).await?),
        None => None,
    };
    let namespace = named
        .as_ref()
        .map_or(&request.namespace, |key| &key.namespace)
        .clone();
    check_namespace(&namespace)?;
    survey::list(
        plan,
        &Vec::from_iter(Some(namespace.clone()).filter(|namespace| !namespace.is_empty())),
    )
    .await?;
    let snapshot = &plan.reader.snapshot;
    if let Some(key) = named {
        plan.writer.read(&key).await?;
        let placed = snapshot
            .binding(&key)
            .map(|binding| {
                binding
                    .clusters()
                    .into_iter()
                    .map(str::to_owned)
                    .chain(homes(snapshot, binding))
                    .collect::<Clusters>()
            })
            .unwrap_or_default();
        if let Some(absent) = from.iter().find(|cluster| !placed.contains(*cluster)) {
            let placed = some_of(placed);
            return Err(Error::invalid(format!(
                "Karmada does not place {key} in {absent}; its clusters are: {placed}"
            )));
        }
        return Ok((namespace, [key].into()));
    }

    let leaving = snapshot
        .bound()
        .filter(|(_, _, binding)| from.is_empty() || !from.is_disjoint(&homes(snapshot, binding)));
    let mut selected: BTreeSet<_> = leaving.map(|(key, ..)| key.clone()).collect();
    if !request.label_selector.is_empty() {
        let kinds: BTreeSet<_> = selected.iter().map(|key| key.kind.clone()).collect();
        let lists = map_at_once(&kinds, |kind| {
            plan.writer
                .list_metadata(kind, &namespace, &request.label_selector)
        })
        .await?;
        let matching = kinds
            .iter()
            .zip(&lists)
            .flat_map(|(kind, list)| list.iter().map(|template| Key::of(kind, template)));
        selected = matching.filter(|key| selected.contains(key)).collect();
    }
    match selected.is_empty() {
        true => Err(Reason::NotFound.because(format!("Karmada places nothing of namespace {namespace} that matches; check from and labelSelector, and migrate what it does not manage"))),
        false => Ok((namespace, selected)),
    }
}

/// A placement as Karmada's webhook checks it and fills it in.
async fn admitted(plan: &Plan, namespace: &str, placement: Value) -> Result<Value> {
    if !placement.is_object() {
        return Err(Error::invalid(
            r#"placement must be a mapping, as in {"clusterAffinity": {"clusterNames": ["member2"]}}"#,
        ));
    }
    let kind = policy_types(!namespace.is_empty())[0];
    let mut policy = kind.stub(
        namespace,
        &format!("move-{}", uuid::Uuid::new_v4().simple()),
    );
    policy["spec"] = json!({"resourceSelectors": [{"apiVersion": "v1", "kind": "ConfigMap", "name": policy.name()}], "placement": placement});
    Ok(plan.writer.dry_run().create(kind, &policy).await?["spec"]["placement"].take())
}
