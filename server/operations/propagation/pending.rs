//! What resuming would change: each held Work against the member's object.

use std::collections::{BTreeMap, BTreeSet};

use karmada_gateway_proto::v1::{
    Difference, ListPendingChangesRequest, ListPendingChangesResponse, PendingChange, PendingState,
};
use model::diff::differences;
use model::key::{Key, Objects};
use model::labels::check_namespace;
use model::markers::MANAGED;
use model::object::{Object, pointer_part};
use model::text::some_of;
use model::{managed_fields, work};
use serde_json::Value;

use super::layout::{Instance, Layout};
use super::overrides::Sources;
use super::reach::Reach;
use super::{Propagation, split};
use crate::auth::Caller;
use crate::base::error::{Result, tolerating_refusal};
use crate::base::page::Page;
use crate::engine::holdings::Holding;
use crate::fleet::{self, Api, Outcomes};

impl Propagation {
    pub async fn pending(
        &self,
        caller: &Caller,
        request: ListPendingChangesRequest,
    ) -> Result<ListPendingChangesResponse> {
        let fleet = &self.backend.fleet;
        let query = ListPendingChangesRequest {
            page_size: 0,
            page_token: String::new(),
            timeout: None,
            ..request.clone()
        };
        let page = Page::<(String, Key)>::new(request.page_size, &request.page_token, &query)?;
        let deadline = fleet::deadline(request.timeout)?;
        check_namespace(&request.namespace)?;
        let namespace = match (request.namespace.as_str(), request.pause_id.as_str()) {
            (namespace, "") => namespace.to_owned(),
            ("", id) => self
                .backend
                .record(id)
                .await?
                .terms
                .target
                .namespace()
                .to_owned(),
            (namespace, id) => self
                .backend
                .record(id)
                .await
                .map(|_| namespace.to_owned())?,
        };
        let plane = fleet.control_plane(caller);
        let layout = Layout::read(&plane, &namespace).await?;
        let members = fleet.members(&request.clusters).await?;

        let position = |(key, cluster): &Instance| (cluster.clone(), key.clone());
        let mut instances = held(&plane, &layout, &request).await?;
        instances.retain(|it| Some(position(it)) > page.after);
        instances.sort_by_cached_key(position);
        let next_page_token = page.cut(&mut instances, position)?;

        let keys_in = |cluster: &str| {
            BTreeSet::from_iter(
                instances
                    .iter()
                    .filter(|(_, it)| it == cluster)
                    .map(|(key, _)| key.clone()),
            )
        };
        let asked = members
            .iter()
            .filter(|member| !keys_in(member.name()).is_empty());
        let targets = Vec::from_iter(
            asked.map(|member| fleet.target(caller, member, !request.clusters.is_empty())),
        );
        let read = |member: Api| async move {
            Ok((
                member.cluster().to_owned(),
                member.lookup_all(keys_in(member.cluster())).await?,
            ))
        };
        let mut outcomes = Outcomes::default();
        let live = BTreeMap::from_iter(outcomes.ask(&targets, deadline, read).await);
        let keys = instances.iter().map(|(key, _)| key.clone()).collect();
        let sources = tolerating_refusal(Sources::read(fleet, &plane, &namespace, keys)).await?;
        Ok(ListPendingChangesResponse {
            items: instances
                .iter()
                .map(|it| change(&layout, &sources, it, live.get(&it.1)))
                .collect(),
            partial: outcomes.is_partial(),
            clusters: outcomes.into_statuses(),
            next_page_token,
        })
    }
}

async fn held(
    plane: &Api,
    layout: &Layout,
    request: &ListPendingChangesRequest,
) -> Result<Vec<Instance>> {
    let kind = match request.r#type.as_str() {
        "" => None,
        name => Some(plane.resolve_preferred(name).await?),
    };
    let is_under_policy = |holding: &Holding| {
        let origin = layout
            .policy_of(holding)
            .and_then(|(_, policy)| split::origin_of(policy));
        holding
            .policy()
            .into_iter()
            .chain(origin)
            .any(|it| it.name == request.policy)
    };
    let mut instances = layout.instances(&Reach::requested(&request.clusters), |key, holding| {
        kind.as_ref().is_none_or(|kind| *kind == key.kind)
            && (request.name.is_empty() || request.name == key.name)
            && (request.policy.is_empty() || is_under_policy(holding))
    });
    instances.retain(|instance @ (key, cluster)| {
        let holding = &layout.holdings[key];
        match request.pause_id.as_str() {
            "" => {
                layout.work(instance).is_some_and(work::is_suspended)
                    || Reach::suspended_by(&holding.binding).has(cluster)
            }
            id => layout
                .ledger_of(holding)
                .pauses_in(cluster)
                .any(|it| it.eq_ignore_ascii_case(id)),
        }
    });
    Ok(instances)
}

fn change(
    layout: &Layout,
    sources: &Sources,
    instance: &Instance,
    live: Option<&Objects>,
) -> PendingChange {
    let (key, cluster) = instance;
    let (its_work, object) = (
        layout.work(instance),
        live.and_then(|objects| objects.get(key)),
    );
    let differences = its_work
        .zip(object)
        .map(|(its_work, live)| differences(live, work::manifest(its_work)))
        .unwrap_or_default();
    let diverged = layout.diverged_origin(&layout.holdings[key]);
    let (state, mut message) = match (sources.failure(key, cluster), live, object) {
        (Some(why), ..) => (PendingState::Blocked, why),
        (None, None, _) => (
            PendingState::Unknown,
            "the member could not be read".to_owned(),
        ),
        (None, _, None) => (
            PendingState::Missing,
            "the member does not have it, and resuming creates it".to_owned(),
        ),
        _ if its_work.is_none() => (PendingState::Unknown, "it has no Work yet".to_owned()),
        _ if differences.is_empty() && diverged.is_some() => {
            (PendingState::Changed, "its content is current".to_owned())
        }
        _ if differences.is_empty() => {
            (PendingState::Current, "resuming changes nothing".to_owned())
        }
        _ => (
            PendingState::Changed,
            format!(
                "resuming changes {}",
                some_of(differences.iter().map(|it| &it.path))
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
        pause_ids: layout
            .ledger_of(&layout.holdings[key])
            .pauses_in(cluster)
            .cloned()
            .collect(),
    }
}

/// Who has written the differing fields since Karmada did. An adopted object's first owner is older than that.
fn drifters(live: &Value, differences: &[Difference]) -> Vec<String> {
    let label = format!("/metadata/labels/{}", pointer_part(MANAGED));
    let Some(karmada) = managed_fields::owners(live, &label).next() else {
        return Vec::new();
    };
    // A write to the scale subresource has no time.
    let is_later = |entry: &&Value| {
        entry["manager"] != karmada["manager"]
            && (entry["time"].is_null() || entry.text("/time") >= karmada.text("/time"))
    };
    let owners = differences
        .iter()
        .flat_map(|it| managed_fields::owners(live, &it.path))
        .filter(is_later);
    Vec::from_iter(BTreeSet::from_iter(
        owners.map(|entry| entry.text("/manager").to_owned()),
    ))
}
