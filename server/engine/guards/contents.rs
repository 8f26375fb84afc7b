//! What a member loses with a namespace, a definition or a StatefulSet that Karmada deletes.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use karmada_gateway_proto::v1::{Fate, Finding};
use model::finding::Code;
use model::generated::is_generated;
use model::key::Key;
use model::kinds::{CLAIMS, NAMESPACES, STATEFUL_SETS};
use model::markers::is_managed;
use model::object::Object;
use model::predict::{Cause, Effect};
use model::resource_type::ResourceType;
use serde_json::Value;

use crate::base::error::{Error, Result};
use crate::engine::reader::Reader;
use crate::fleet::media::METADATA_LIST;
use crate::fleet::{Api, Inventory, Outcomes};

/// A container, what it holds, and the first reason why that may not be all.
type Contents<'a> = (&'a Effect, Vec<(ResourceType, Value)>, Option<Error>);

/// An eviction is left to its forecast, which calls the whole container a risk.
pub async fn judge(reader: &Reader, effects: &mut Vec<Effect>) -> Vec<Finding> {
    let is_container =
        |key: &Key| key.is(&NAMESPACES) || key.is_definition() || key.is(&STATEFUL_SETS);
    let is_doomed = |effect: &&Effect| {
        effect.fate == Fate::Deleted && effect.cause != Cause::Eviction && is_container(&effect.key)
    };
    let containers: Vec<_> = effects.iter().filter(is_doomed).cloned().collect();
    if containers.is_empty() {
        return Vec::new();
    }
    let mut fates: BTreeMap<_, _> = effects
        .drain(..)
        .map(|effect| ((effect.key.clone(), effect.cluster.clone()), effect))
        .collect();
    let mut findings = Vec::new();
    for (container, contents, gap) in read(reader, &containers).await {
        let cluster = &container.cluster;
        if let Some(cause) = gap {
            let message = format!(
                "what would be deleted with {} cannot be told: {cause}",
                container.key
            );
            findings.push(Code::ImpactUnknown.about(&container.key, cluster, message));
        }
        for (kind, content) in contents {
            let key = Key::of(&kind, &content);
            let instance = (key.clone(), cluster.clone());
            if fates
                .get(&instance)
                .is_some_and(|known| known.fate == Fate::Deleted)
            {
                continue;
            }
            let standing = if is_managed(&content) {
                "was to be preserved"
            } else {
                "is not managed by Karmada"
            };
            let message = format!(
                "{key} in {cluster} {standing}, and would be deleted with {}",
                container.key
            );
            findings.push(Code::UnmanagedDeleted.about(&key, cluster, message));
            let effect = Effect::new(&key, cluster, Fate::Deleted, Cause::Deletion);
            fates.insert(
                instance,
                Effect {
                    is_foreign: !is_managed(&content),
                    is_certain: container.is_certain,
                    ..effect
                },
            );
        }
    }
    effects.extend(fates.into_values());
    findings
}

/// Karmada acts on a member that cannot be seen now, too: at once, or when it is back.
async fn read<'a>(reader: &Reader, containers: &'a [Effect]) -> Vec<Contents<'a>> {
    let clusters: BTreeSet<_> = containers
        .iter()
        .map(|container| &container.cluster)
        .collect();
    let targets: Vec<_> = clusters
        .into_iter()
        .filter_map(|cluster| reader.target(cluster, false))
        .collect();
    let look = |member: Api| async move {
        let mut found = Vec::new();
        for container in containers {
            if container.cluster == member.cluster() {
                let live = reader.snapshot.live.get(&container.key, &container.cluster);
                let Inventory { objects, gaps } =
                    contents_of(&member, &container.key, live).await?;
                found.push((container, objects, gaps.into_iter().next()));
            }
        }
        Ok(found)
    };
    let mut outcomes = Outcomes::default();
    let mut all: Vec<_> = outcomes
        .ask(&targets, reader.deadline, look)
        .await
        .into_iter()
        .flatten()
        .collect();
    for failure in outcomes.failures() {
        let unseen = containers
            .iter()
            .filter(|container| failure.cluster.as_ref() == Some(&container.cluster));
        all.extend(unseen.map(|container| (container, Vec::new(), Some(failure.clone()))));
    }
    all
}

/// Leaves out what the cluster would make again, and what goes with an owner that is listed. A
/// claim is never left out, because its data goes with it.
async fn contents_of(member: &Api, container: &Key, live: Option<&Value>) -> Result<Inventory> {
    let live = match live {
        Some(live) => live.clone(),
        None => member.lookup(container).await?.unwrap_or_default(),
    };
    if !container.is(&NAMESPACES) {
        let kind = ResourceType::defined_by(&live)
            .into_iter()
            .next()
            .unwrap_or_else(|| CLAIMS.clone());
        let mut listed = member
            .list_metadata(&kind, &container.namespace, "")
            .await?;
        listed.retain(|object| kind != CLAIMS || object.owners().any(|owner| owner == live.uid()));
        let objects = listed
            .into_iter()
            .map(|object| (kind.clone(), object))
            .collect();
        return Ok(Inventory {
            objects,
            gaps: Vec::new(),
        });
    }
    let mut inventory = member
        .inventory(&container.name, "", METADATA_LIST, |_| true)
        .await?;
    let uids: HashSet<_> = inventory
        .objects
        .iter()
        .map(|(_, object)| object.uid().to_owned())
        .collect();
    inventory.objects.retain(|(kind, object)| {
        let is_implied = object.owners().any(|owner| uids.contains(owner)) && *kind != CLAIMS;
        // A token that someone made by hand would not come back.
        let is_hand_made_token = object.is_secret() && !object.name().starts_with("default-token-");
        !is_implied && (!is_generated(object) || is_hand_made_token)
    });
    Ok(inventory)
}
