//! Reads all that the planner needs, as the caller.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use karmada_gateway_proto::v1::CreateMigrationRequest;
use model::cluster::Cluster;
use model::key::{Key, Objects};
use model::kinds::NAMESPACES;
use model::object::Object;
use model::resource_type::ResourceType;
use model::snapshot::Live;
use model::text::some_of;
use serde_json::Value;

use super::source::{Source, Versions};
use super::{bundle, rights};
use crate::auth::Caller;
use crate::base::error::{Reason, Result};
use crate::engine::Reader;
use crate::fleet::Fleet;

#[derive(Default)]
pub struct Survey {
    pub sources: Vec<Source>,
    /// It takes what KubeFed manages, and nothing else.
    pub is_handover: bool,

    /// What the control plane has already under the candidates' names.
    pub templates: Objects,
    /// The candidates' types that the control plane does not serve.
    pub new_types: BTreeSet<ResourceType>,
    /// Karmada's interpreter customizations and webhooks.
    pub interpreters: Vec<Value>,
}

impl Survey {
    pub async fn take(
        fleet: &Fleet,
        reader: &mut Reader,
        request: &CreateMigrationRequest,
        is_handover: bool,
    ) -> Result<Self> {
        let plane = reader.plane.clone();
        let caller = plane.caller();
        let clusters = fleet.members_for(caller, &request.clusters).await?;
        let versions = Versions::new(plane.catalog().await?);
        let read = |cluster: &Cluster| {
            Source::read(
                fleet.member(caller, cluster.name()),
                cluster.clone(),
                request,
                &versions,
            )
        };
        let mut sources = try_join_all(clusters.iter().map(read).collect::<Vec<_>>()).await?;
        sources
            .iter_mut()
            .filter(|_| is_handover)
            .for_each(Source::skip_unfederated);
        check_found(fleet, caller, &sources, request).await?;

        let keys: BTreeSet<_> = sources
            .iter()
            .flat_map(Source::candidates)
            .map(|(key, _)| key.clone())
            .collect();
        if keys.is_empty() {
            return Ok(Self {
                sources,
                ..Self::default()
            });
        }
        plane.require(&rights::to_stage(&keys)).await?;
        bundle::read_surroundings(reader, keys.clone()).await?;
        let new_types = keys
            .iter()
            .map(|key| &key.kind)
            .filter(|kind| versions.on_plane(kind).is_none())
            .cloned()
            .collect();
        for namespace in keys
            .iter()
            .map(|key| &key.namespace)
            .collect::<BTreeSet<_>>()
        {
            reader.list_bindings(namespace, "").await?;
        }
        let templates = keys
            .iter()
            .filter_map(|key| Some((key.clone(), reader.snapshot.template(key)?.clone())));
        Ok(Self {
            templates: templates.collect(),
            interpreters: reader.karmada.interpreters().await?,
            is_handover,
            sources,
            new_types,
        })
    }

    pub fn live(&self) -> Live {
        let mut live = Live::default();
        for source in &self.sources {
            let copies = source
                .candidates()
                .chain(source.definitions())
                .map(|(key, object)| (key.clone(), object.clone()));
            live.add(source.name(), source.absent.clone(), copies.collect());
        }
        live
    }
}

/// A named object must exist in some member, and so must the namespace of a selection.
async fn check_found(
    fleet: &Fleet,
    caller: &Caller,
    sources: &[Source],
    request: &CreateMigrationRequest,
) -> Result<()> {
    let members = some_of(&request.clusters);
    let mut absent = Vec::new();
    for (index, resource) in request.resources.iter().enumerate() {
        let keys: Vec<(&Source, &Key)> = sources
            .iter()
            .filter_map(|source| Some((source, source.named[index].as_ref()?)))
            .collect();
        let Some((_, key)) = keys.first() else {
            return Err(Reason::TypeNotServed.because(format!(
                "there is no resource type {:?} in {members}",
                resource.r#type
            )));
        };
        if keys.iter().all(|(source, key)| source.absent.contains(key)) {
            absent.push(key.to_string());
        }
    }
    if absent.is_empty() && sources.iter().all(|source| source.roots.is_empty()) {
        let namespace = Key::new(&NAMESPACES, "", &request.namespace);
        let mut is_anywhere = false;
        for source in sources {
            is_anywhere |= !matches!(
                fleet.member(caller, source.name()).lookup(&namespace).await,
                Ok(None)
            );
        }
        absent.extend((!is_anywhere).then(|| namespace.to_string()));
    }
    if absent.is_empty() {
        Ok(())
    } else {
        Err(Reason::NotFound.because(format!("there is no {} in {members}", some_of(absent))))
    }
}
