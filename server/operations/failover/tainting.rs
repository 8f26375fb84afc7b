//! Cordon, uncordon, taint and untaint.

use std::time::Duration;

use karmada_gateway_proto::v1::{
    CordonClusterRequest, Finding, Forecast, Taint, TaintClusterRequest, TaintClusterResponse,
    UncordonClusterRequest,
};
use model::binding;
use model::finding::FindingCode;
use model::kinds::CLUSTERS;
use model::taints::{self, NO_EXECUTE};
use model::text::counted;
use serde_json::{Value, json};

use super::{Code, Failover};
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::base::patience::{self, look_until};
use crate::engine::gate::refuse_unaccepted;
use crate::engine::lookup;
use crate::fleet::{Api, ControlPlane};

impl Failover {
    pub async fn cordon(
        &self,
        caller: &Caller,
        CordonClusterRequest { name, dry_run }: CordonClusterRequest,
    ) -> Result<TaintClusterResponse> {
        self.taint(
            caller,
            TaintClusterRequest {
                name,
                dry_run,
                add: vec![taints::cordon()],
                ..Default::default()
            },
        )
        .await
    }

    pub async fn uncordon(
        &self,
        caller: &Caller,
        UncordonClusterRequest { name, dry_run }: UncordonClusterRequest,
    ) -> Result<TaintClusterResponse> {
        self.taint(
            caller,
            TaintClusterRequest {
                name,
                dry_run,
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
        let (plane, patience) = (
            self.fleet.control_plane(caller),
            patience::requested(request.timeout)?,
        );
        let before = self.fleet.cluster(caller, name).await?;
        let mut after = edit(&plane.rehearsing(true), name, add, remove).await?;
        let mut preview = self.judge(&plane, Some(&before), &after).await?;
        refuse_unaccepted(&preview.findings, &request.accept)?;
        preview
            .findings
            .extend(remarks(&plane, &request, &taints::of(&before)).await);
        let mut partial = false;
        if !request.dry_run {
            after = edit(&plane, name, add, remove).await?;
            partial = watch(&plane, name, &mut preview.forecasts, patience).await?;
        }
        Ok(TaintClusterResponse {
            taints: taints::of(&after),
            forecasts: preview.forecasts,
            findings: preview.findings,
            partial,
            dry_run: request.dry_run,
        })
    }
}

fn is_named_by(taint: &Taint, removal: &Taint) -> bool {
    taint.key == removal.key && (removal.effect.is_empty() || taint.effect == removal.effect)
}

fn check(
    TaintClusterRequest {
        add,
        remove,
        accept,
        ..
    }: &TaintClusterRequest,
) -> Result<()> {
    Code::check_accept(accept)?;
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
        if add.iter().any(|it| is_named_by(it, removal)) {
            return Err(Error::invalid(format!(
                "the taint {} is both in add and in remove",
                removal.key
            )));
        }
    }
    match add.is_empty() && remove.is_empty() {
        true => Err(Error::invalid(
            r#"give add or remove, as in {"add": [{"key": "example.com/maintenance", "effect": "NoSchedule"}]}"#,
        )),
        false => Ok(()),
    }
}

/// The list is written whole, so only onto the version that it was made from.
pub async fn edit(
    plane: &ControlPlane,
    cluster: &str,
    add: &[Taint],
    remove: &[Taint],
) -> Result<Value> {
    let change = |stored: &Value| {
        let mut list = taints::of(stored);
        list.retain(|it| !remove.iter().any(|removal| is_named_by(it, removal)));
        for taint in add {
            let fresh = Taint {
                added_at: None,
                ..taint.clone()
            };
            match list.iter_mut().find(|it| taints::is_same(it, taint)) {
                Some(known) if known.value == taint.value => {}
                Some(known) => *known = fresh,
                None => list.push(fresh),
            }
        }
        Ok(Some(
            json!({"spec": {"taints": Vec::from_iter(list.iter().map(taints::to_json))}}),
        ))
    };
    let amended = plane.amend(&CLUSTERS, ("", cluster), change).await?;
    amended.ok_or_else(|| Reason::ClusterNotFound.because(format!("{cluster} has been unjoined")))
}

async fn remarks(
    plane: &Api,
    TaintClusterRequest {
        name, add, remove, ..
    }: &TaintClusterRequest,
    before: &[Taint],
) -> Vec<Finding> {
    let mut found = Vec::new();
    for removal in remove
        .iter()
        .filter(|removal| !before.iter().any(|it| is_named_by(it, removal)))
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
    if !add.is_empty() && add.iter().all(|it| it.effect != NO_EXECUTE) {
        let message = format!(
            "what is placed in {name} stays, and a divided workload that is scaled up may still grow there"
        );
        found.push(Code::NothingEvicted.finding(name, None, message));
    }
    if before
        .iter()
        .any(|it| it.effect == NO_EXECUTE && remove.iter().any(|removal| is_named_by(it, removal)))
    {
        found.extend(continuing_evictions(plane, name).await);
    }
    found
}

/// If they cannot be counted, the warning is given all the same.
pub async fn continuing_evictions(plane: &Api, cluster: &str) -> Option<Finding> {
    let count = match lookup::bindings(plane, "").await {
        Ok(bindings) => Some(
            bindings
                .iter()
                .filter(|it| binding::eviction(it, cluster).is_some())
                .count(),
        )
        .filter(|it| *it > 0)?
        .to_string(),
        Err(_) => "any".to_owned(),
    };
    let message = format!(
        "{count} evictions from {cluster} go on without the taint, and end in deletions; to keep the pods, POST /v1/clusters/{cluster}/rescue"
    );
    Some(Code::EvictionsContinue.finding(cluster, None, message))
}

/// Marks the evictions that are seen to begin. True if some that are due did not; an error if none did.
async fn watch(
    plane: &Api,
    cluster: &str,
    forecasts: &mut [Forecast],
    patience: Duration,
) -> Result<bool> {
    let is_due = |it: &&mut Forecast| {
        it.evicted_after
            .and_then(|delay| delay.to_std())
            .is_some_and(|delay| delay.is_zero())
    };
    let mut due = Vec::from_iter(forecasts.iter_mut().filter(is_due));
    if due.is_empty() {
        return Ok(false);
    }
    let look = || async {
        let bindings = lookup::bindings(plane, "").await?;
        let staying = bindings
            .iter()
            .filter(|it| binding::target(it, cluster).is_some());
        Ok(std::collections::HashSet::<_>::from_iter(
            staying.map(|it| Some(binding::template(it))),
        ))
    };
    let staying = look_until(patience, look, |staying| {
        due.iter().all(|it| !staying.contains(&it.object))
    })
    .await?;
    due.iter_mut()
        .for_each(|it| it.evicted = !staying.contains(&it.object));
    if due.iter().any(|it| it.evicted) {
        return Ok(due.iter().any(|it| !it.evicted));
    }
    Err(Reason::Stalled.because(format!(
        "the taint is set, but nothing was evicted from {cluster} in {}s, although {} should have left; Karmada evicts only if its controller manager runs with --feature-gates=Failover=true and --enable-no-execute-taint-eviction",
        patience.as_secs(), counted(due.len(), "binding")
    )))
}
