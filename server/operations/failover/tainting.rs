//! Cordon, uncordon, taint and untaint.

use std::collections::HashSet;
use std::time::Duration;

use karmada_gateway_proto::v1::{
    CordonClusterRequest, Finding, Forecast, Taint, TaintClusterRequest, TaintClusterResponse,
    UncordonClusterRequest,
};
use model::finding::Code;
use model::key::Key;
use model::kinds::CLUSTERS;
use model::taints::{self, NO_EXECUTE};
use model::text::counted;
use serde_json::Value;

use super::Failover;
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::base::wait::wait;
use crate::engine::KarmadaApi;
use crate::fleet::{self, Writer};

impl Failover {
    pub async fn cordon(
        &self,
        caller: &Caller,
        CordonClusterRequest {
            name,
            dry_run,
            accept,
            expect_plan,
        }: CordonClusterRequest,
    ) -> Result<TaintClusterResponse> {
        self.taint(
            caller,
            TaintClusterRequest {
                name,
                dry_run,
                accept,
                expect_plan,
                add: vec![taints::cordon()],
                ..Default::default()
            },
        )
        .await
    }

    pub async fn uncordon(
        &self,
        caller: &Caller,
        UncordonClusterRequest {
            name,
            dry_run,
            accept,
            expect_plan,
        }: UncordonClusterRequest,
    ) -> Result<TaintClusterResponse> {
        self.taint(
            caller,
            TaintClusterRequest {
                name,
                dry_run,
                accept,
                expect_plan,
                remove: vec![taints::cordon()],
                ..Default::default()
            },
        )
        .await
    }

    pub async fn taint(
        &self,
        caller: &Caller,
        request: TaintClusterRequest,
    ) -> Result<TaintClusterResponse> {
        let TaintClusterRequest {
            name, add, remove, ..
        } = &request;
        check(&request)?;
        let timeout = fleet::wait_timeout(request.timeout)?;
        let mut plan = self.0.plan(caller, &request).await?;
        let karmada = plan.reader.karmada.clone();
        let before = self.0.backend.fleet.cluster(caller, name).await?;
        let after = edit(&plan.writer, name, add, remove).await?;
        plan.findings = remarks(&karmada, &request, &before.spec.taints).await?;
        let review = plan.review().await?;
        let mut response = TaintClusterResponse {
            taints: taints::of(&after),
            ..review.answer()
        };
        if let Some(plane) = review.approve(&response)? {
            response.taints = taints::of(&edit(&plane, name, add, remove).await?);
            response.partial = watch(&karmada, name, &mut response.forecasts, timeout).await?;
        }
        Ok(response)
    }
}

fn is_named_by(taint: &Taint, removal: &Taint) -> bool {
    taint.key == removal.key && (removal.effect.is_empty() || taint.effect == removal.effect)
}

fn check(TaintClusterRequest { add, remove, .. }: &TaintClusterRequest) -> Result<()> {
    taints::check(add).map_err(Error::invalid)?;
    for removal in remove {
        let effect = if removal.effect.is_empty() {
            NO_EXECUTE
        } else {
            &removal.effect
        };
        taints::check(&[Taint {
            effect: effect.to_owned(),
            ..removal.clone()
        }])
        .map_err(Error::invalid)?;
        if add.iter().any(|taint| is_named_by(taint, removal)) {
            return Err(Error::invalid(format!(
                "the taint {} is both in add and in remove",
                removal.key
            )));
        }
    }
    if add.is_empty() && remove.is_empty() {
        Err(Error::invalid(
            r#"give add or remove, as in {"add": [{"key": "example.com/maintenance", "effect": "NoSchedule"}]}"#,
        ))
    } else {
        Ok(())
    }
}

/// The list is written whole, so only onto the version that it was made from.
pub async fn edit(plane: &Writer, cluster: &str, add: &[Taint], remove: &[Taint]) -> Result<Value> {
    let is_removed = |taint: &Taint| remove.iter().any(|removal| is_named_by(taint, removal));
    let change = |stored: &Value| Ok(Some(taints::patch(stored, add, is_removed)));
    let amended = plane
        .amend(&Key::new(&CLUSTERS, "", cluster), change)
        .await?;
    amended.ok_or_else(|| Reason::ClusterNotFound.because(format!("{cluster} has been unjoined")))
}

async fn remarks(
    karmada: &KarmadaApi,
    TaintClusterRequest {
        name, add, remove, ..
    }: &TaintClusterRequest,
    before: &[Taint],
) -> Result<Vec<Finding>> {
    let mut found = Vec::new();
    for removal in remove
        .iter()
        .filter(|removal| !before.iter().any(|taint| is_named_by(taint, removal)))
    {
        found.push(Code::NoSuchTaint.finding(
            name,
            None,
            format!(
                "{name} did not have the taint {}",
                taints::name(removal).trim_end_matches(':')
            ),
        ));
    }
    if !add.is_empty() && add.iter().all(|taint| taint.effect != NO_EXECUTE) {
        let message = format!(
            "what is placed in {name} stays, and a divided workload that is scaled up may still grow there"
        );
        found.push(Code::NothingEvicted.finding(name, None, message));
    }
    if before.iter().any(|taint| {
        taint.effect == NO_EXECUTE && remove.iter().any(|removal| is_named_by(taint, removal))
    }) {
        found.extend(continuing_evictions(karmada, name).await?);
    }
    Ok(found)
}

pub async fn continuing_evictions(karmada: &KarmadaApi, cluster: &str) -> Result<Option<Finding>> {
    let bindings = karmada.bindings("", "").await?;
    let count = bindings
        .iter()
        .filter(|binding| binding.spec.eviction(cluster).is_some())
        .count();
    let message = format!(
        "the evictions from {cluster} ({count} now) go on without the taint, and end \
         in deletions; to keep the pods, POST /v1/clusters/{cluster}/rescue"
    );
    Ok((count > 0).then(|| Code::EvictionsContinue.finding(cluster, None, message)))
}

/// Marks the evictions that are seen to begin. True if some that are due did not; an error if none did.
async fn watch(
    karmada: &KarmadaApi,
    cluster: &str,
    forecasts: &mut [Forecast],
    timeout: Duration,
) -> Result<bool> {
    let is_due = |forecast: &&mut Forecast| {
        forecast
            .evicted_after
            .and_then(|delay| delay.to_std())
            .is_some_and(|delay| delay.is_zero())
    };
    let mut due: Vec<_> = forecasts.iter_mut().filter(is_due).collect();
    if due.is_empty() {
        return Ok(false);
    }
    let look = || async {
        let bindings = karmada.bindings("", "").await?;
        let staying = bindings
            .iter()
            .filter(|binding| binding.spec.scheduled_in(cluster).is_some());
        Ok(staying
            .map(|binding| Some(binding.template()))
            .collect::<HashSet<_>>())
    };
    let staying = wait(timeout, look, |staying| {
        due.iter()
            .all(|forecast| !staying.contains(&forecast.object))
    })
    .await?
    .seen;
    due.iter_mut()
        .for_each(|forecast| forecast.evicted = !staying.contains(&forecast.object));
    if due.iter().any(|forecast| forecast.evicted) {
        return Ok(due.iter().any(|forecast| !forecast.evicted));
    }
    Err(Reason::Stalled.because(format!(
        "the taint is set, but nothing was evicted from {cluster} in {}s, although \
         {} should have left; Karmada evicts only if its controller manager runs \
         with --feature-gates=Failover=true and --enable-no-execute-taint-eviction",
        timeout.as_secs(),
        counted(due.len(), "binding")
    )))
}
