//! What resuming would change: each held Work against the member's object. What was resumed and has not arrived is here too.

use std::collections::BTreeSet;

use karmada_gateway_proto::v1::{
    Difference, ListPendingChangesRequest, ListPendingChangesResponse, PendingChange, PendingState,
};
use model::cluster_set::ClusterSet;
use model::delivery::{Delivery, karmadas_entry};
use model::diff::differences;
use model::key::Instance;
use model::labels::check_namespace;
use model::managed_fields;
use model::object::Object;
use model::pause::split;
use model::predict::{Prediction, predict_resume};
use model::snapshot::{Chain, Seen, Snapshot};
use model::text::some_of;
use model::work::Work;
use serde_json::Value;

use super::{Propagation, scope};
use crate::auth::Caller;
use crate::base::error::Result;
use crate::base::page::Page;
use crate::engine::Reader;
use crate::engine::pauses::PauseRecord;
use crate::fleet::{self, Api};

impl Propagation {
    pub async fn pending(
        &self,
        caller: &Caller,
        request: ListPendingChangesRequest,
    ) -> Result<ListPendingChangesResponse> {
        let fleet = &self.0.backend.fleet;
        let query = ListPendingChangesRequest {
            page_size: 0,
            page_token: String::new(),
            timeout: None,
            ..request.clone()
        };
        let page = Page::new(request.page_size, &request.page_token, &query)?;
        let mut reader = Reader::open(fleet, caller).await?;
        reader.deadline = fleet::deadline(request.timeout)?;
        check_namespace(&request.namespace)?;
        let mut namespace = request.namespace.clone();
        let record = match request.pause_id.as_str() {
            "" => None,
            id => Some(self.0.backend.pause(id).await?),
        };
        if let Some(record) = record.as_ref().filter(|_| namespace.is_empty()) {
            record.terms.target.namespace().clone_into(&mut namespace);
        }
        let sight = reader.require_sight_of(&namespace).await;
        let by_id = record.iter().filter(|_| request.namespace.is_empty());
        sight.map_err(|error| by_id.fold(error, |error, record| record.refusal(error)))?;
        fleet.check_members(caller, &request.clusters).await?;

        let position = |(key, cluster): &Instance| (cluster.clone(), key.clone());
        let store = &self.0.backend.store;
        let mut resumed: Vec<PauseRecord> = match record {
            Some(record) => vec![record],
            None => [
                store.standing_pauses().await?,
                store.ended_pauses_with("unconfirmed").await?,
            ]
            .concat(),
        };
        let cache = &self.0.backend.cache;
        scope::read_held(&mut reader, cache, (&namespace, &request.name), &resumed).await?;
        resumed.retain(|record| !record.terms.unconfirmed.is_empty());
        let mut instances = selected(&reader.plane, &reader.snapshot, &request, &resumed).await?;
        let next_page_token = page.select(&mut instances, position)?;

        reader
            .read_templates(instances.iter().map(|(key, _)| key.clone()).collect())
            .await?;
        let outcomes = reader
            .read_live(instances.clone(), !request.clusters.is_empty())
            .await;
        let mut prediction = predict_resume(&reader.snapshot, &instances);
        while reader
            .read_missing(std::mem::take(&mut prediction.unread))
            .await?
        {
            prediction = predict_resume(&reader.snapshot, &instances);
        }
        let snapshot = &reader.snapshot;
        let item = |instance: &Instance| {
            if is_held(snapshot, &request, instance) {
                Some(change(snapshot, &prediction, instance))
            } else {
                undelivered(snapshot, instance)
            }
        };
        Ok(ListPendingChangesResponse {
            items: instances.iter().filter_map(item).collect(),
            partial: outcomes.is_partial(),
            clusters: outcomes.into_statuses(),
            next_page_token,
        })
    }
}

/// What is held, and what these pauses have `resumed` without seeing it arrive.
async fn selected(
    plane: &Api,
    snapshot: &Snapshot,
    request: &ListPendingChangesRequest,
    resumed: &[PauseRecord],
) -> Result<Vec<Instance>> {
    let kind = match request.r#type.as_str() {
        "" => None,
        name => Some(plane.resolve_preferred(name).await?),
    };
    let is_under_policy = |chain: &Chain| {
        let origin = snapshot
            .policy_of(chain)
            .and_then(|(_, policy)| split::origin_of(policy));
        chain
            .policy()
            .into_iter()
            .chain(origin)
            .any(|policy| policy.name == request.policy)
    };
    let mut instances =
        snapshot.instances(&ClusterSet::requested(&request.clusters), |key, chain| {
            kind.as_ref().is_none_or(|kind| *kind == key.kind)
                && (request.name.is_empty() || request.name == key.name)
                && (request.policy.is_empty() || is_under_policy(chain))
        });
    instances.retain(|instance @ (key, cluster)| {
        let has_resumed = |record: &PauseRecord| {
            record.terms.unconfirmed.contains(cluster)
                && record.terms.coverage.has(key, &snapshot.chains[key])
        };
        is_held(snapshot, request, instance) || resumed.iter().any(has_resumed)
    });
    Ok(instances)
}

fn is_held(
    snapshot: &Snapshot,
    request: &ListPendingChangesRequest,
    (key, cluster): &Instance,
) -> bool {
    let chain = &snapshot.chains[key];
    match request.pause_id.as_str() {
        "" => {
            snapshot.work(key, cluster).is_some_and(Work::is_suspended)
                || chain.suspended().contains(cluster)
        }
        id => snapshot
            .ledger_of(key)
            .pauses_in(cluster)
            .any(|pause| pause.eq_ignore_ascii_case(id)),
    }
}

/// The member's object against the Work, or against the template's latest edit if the Work lags that.
fn outstanding(snapshot: &Snapshot, (key, cluster): &Instance) -> Option<Vec<Difference>> {
    let (work, live) = (
        snapshot.work(key, cluster)?,
        snapshot.live.get(key, cluster)?,
    );
    let next = snapshot.next_manifest(key, cluster);
    Some(differences(live, next.as_ref().unwrap_or(work.manifest())))
}

/// `None` if the member has the latest after all.
fn undelivered(snapshot: &Snapshot, instance @ (key, cluster): &Instance) -> Option<PendingChange> {
    let live = snapshot.live.seen(key, cluster);
    let mut differences = outstanding(snapshot, instance).unwrap_or_default();
    let failure = snapshot.override_failure(key, cluster);
    if matches!(live, Seen::Present(_)) && differences.is_empty() && failure.is_none() {
        return None;
    }
    let (state, why) = match (failure, Delivery::of(snapshot.work(key, cluster), live)) {
        (Some(why), _) => (PendingState::Undelivered, why),
        (_, Delivery::Failing(why)) if snapshot.template(key).is_some() => (
            PendingState::Undelivered,
            format!("Karmada cannot write it: {why}"),
        ),
        _ if !snapshot.is_up(cluster) => (
            PendingState::Undelivered,
            format!("{cluster} is not ready, so Karmada does not write to it"),
        ),
        _ if live.is_unknown() => (
            PendingState::Unknown,
            "the member could not be read".to_owned(),
        ),
        _ => (
            PendingState::Undelivered,
            "the member does not have the latest yet".to_owned(),
        ),
    };
    differences.retain(|_| snapshot.template(key).is_some());
    Some(PendingChange {
        object: Some(key.reference()),
        cluster: cluster.clone(),
        state: state.into(),
        message: format!("it has been resumed, but {why}"),
        differences,
        ..PendingChange::default()
    })
}

fn change(
    snapshot: &Snapshot,
    prediction: &Prediction,
    instance @ (key, cluster): &Instance,
) -> PendingChange {
    let object = snapshot.live.get(key, cluster);
    // An unmanaged namesake is compared like any other, since that is how an adoption is checked before it is made.
    let predicted = prediction.effect(key, cluster);
    let mut differences = outstanding(snapshot, instance).unwrap_or_default();
    let is_changed = !differences.is_empty();
    // The Work is the gateway's to read, so its fields are only for a caller who may read the template.
    differences.retain(|_| snapshot.template(key).is_some());
    let diverged = snapshot.diverged_origin(&snapshot.chains[key]);
    let obstacle = snapshot
        .override_failure(key, cluster)
        .or_else(|| predicted.filter(|effect| !effect.is_foreign)?.why_blocked());
    let (state, mut message) = match (obstacle, snapshot.live.seen(key, cluster), is_changed) {
        (Some(why), ..) => (PendingState::Blocked, why),
        (_, Seen::Unknown, _) => (
            PendingState::Unknown,
            "the member could not be read".to_owned(),
        ),
        (_, Seen::Absent, _) => (
            PendingState::Missing,
            "the member does not have it, and resuming creates it".to_owned(),
        ),
        _ if snapshot.work(key, cluster).is_none() => {
            (PendingState::Unknown, "it has no Work yet".to_owned())
        }
        (_, _, false) if diverged.is_some() => {
            (PendingState::Changed, "its content is current".to_owned())
        }
        (_, _, false) => (PendingState::Current, "resuming changes nothing".to_owned()),
        _ if differences.is_empty() => (PendingState::Changed, "resuming writes it".to_owned()),
        _ => (
            PendingState::Changed,
            format!(
                "resuming changes {}",
                some_of(differences.iter().map(|difference| &difference.path))
            ),
        ),
    };
    if let Some(origin) = diverged {
        message =
            format!("{message}; {origin} has changed or gone, so the last resume places it anew");
    }
    PendingChange {
        object: Some(key.reference()),
        cluster: cluster.clone(),
        state: state.into(),
        message,
        drifted_by: object
            .map(|live| drifters(live, &differences))
            .unwrap_or_default(),
        differences,
        pause_ids: snapshot
            .ledger_of(key)
            .pauses_in(cluster)
            .cloned()
            .collect(),
    }
}

/// Who has written the differing fields since Karmada did. An adopted object's first owner is older than that.
fn drifters(live: &Value, differences: &[Difference]) -> Vec<String> {
    let Some(karmada) = karmadas_entry(live) else {
        return Vec::new();
    };
    // A write to the scale subresource has no time.
    let is_later = |entry: &&Value| {
        entry["manager"] != karmada["manager"]
            && (entry["time"].is_null() || entry.text("/time") >= karmada.text("/time"))
    };
    let owners = differences
        .iter()
        .flat_map(|difference| managed_fields::owners(live, &difference.path))
        .filter(is_later);
    let managers: BTreeSet<_> = owners.map(|entry| entry.text("/manager")).collect();
    managers.into_iter().map(str::to_owned).collect()
}
