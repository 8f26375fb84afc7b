//! Reads from one member what a request selects, and all that it leads to.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use karmada_gateway_proto::v1::CreateMigrationRequest;
use model::cluster::Cluster;
use model::finding::Code;
use model::key::{Key, Objects};
use model::kinds::CLUSTER_ROLES;
use model::kinds::{AUTOSCALERS, PODS};
use model::markers::KUBEFED_MANAGED;
use model::object::Object;
use model::related;
use model::resource_type::ResourceType;
use model::{dependencies, names};
use serde_json::Value;

use super::skips::{self, Skip};
use crate::base::error::{Error, Reason, Result};
use crate::fleet::media::JSON;
use crate::fleet::{Api, Catalog};

#[derive(Default)]
pub struct Source {
    /// The member's Cluster object.
    pub cluster: Cluster,
    /// What the request names or selects here, in its order. A named object may be absent.
    pub roots: Vec<Key>,
    /// For each entry of the request's `resources`, its key; `None` if the member lacks the type.
    pub named: Vec<Option<Key>>,
    /// For each entry of the request's `exclude`, its type.
    pub excluded: Vec<ResourceType>,
    pub objects: Objects,
    pub absent: BTreeSet<Key>,
    pub skips: BTreeMap<Key, Skip>,
    pub autoscalers: Vec<Value>,
    /// Why a selection may have missed objects.
    pub gaps: Vec<Error>,
    /// The cluster-wide types of `related` that the caller may not list.
    pub unlisted: Vec<ResourceType>,
}

/// Picks one version of each type for all clusters.
pub struct Versions {
    plane: Arc<Catalog>,
    for_new_types: Mutex<HashMap<String, ResourceType>>,
}

impl Versions {
    pub fn new(plane: Arc<Catalog>) -> Self {
        Self {
            plane,
            for_new_types: Mutex::default(),
        }
    }

    /// The control plane's preferred version, which is the only one that Karmada watches.
    pub fn on_plane(&self, kind: &ResourceType) -> Option<&ResourceType> {
        let mut served = self.plane.entries.iter().map(|entry| &entry.resource_type);
        served.find(|served| served.is_version_of(kind))
    }

    async fn shared(&self, member: &Api, kind: ResourceType) -> Result<ResourceType> {
        let chosen = self.on_plane(&kind).cloned().unwrap_or_else(|| {
            let mut chosen = self
                .for_new_types
                .lock()
                .unwrap_or_else(PoisonError::into_inner);
            chosen
                .entry(format!("{}.{}", kind.plural, kind.group()))
                .or_insert(kind)
                .clone()
        });
        member.resolve_kind(&chosen.api_version, &chosen.kind).await.map_err(|mut error| {
            error.detail += "; that is the version that Karmada would write, so leave the type out with exclude";
            error
        })
    }
}

impl Source {
    pub async fn read(
        member: Api,
        cluster: Cluster,
        request: &CreateMigrationRequest,
        versions: &Versions,
    ) -> Result<Self> {
        let source = Self {
            cluster,
            ..Self::default()
        };
        let mut reader = SourceReader {
            member,
            request,
            versions,

            neighbours: BTreeMap::new(),
            source,
        };
        for entry in &request.exclude {
            // A misspelt type must not let through what was meant to stay out.
            reader
                .source
                .excluded
                .push(reader.member.resolve(&entry.r#type).await?);
        }
        reader.read_named().await?;
        if request.all || !request.label_selector.is_empty() {
            reader.read_selected().await?;
        }
        reader.follow().await?;
        reader.read_surroundings().await?;
        Ok(reader.source)
    }

    pub fn name(&self) -> &str {
        self.cluster.name()
    }

    /// The objects that exist and are not skipped.
    pub fn candidates(&self) -> impl Iterator<Item = (&Key, &Value)> {
        self.objects
            .iter()
            .filter(|(key, _)| !self.skips.contains_key(key))
    }

    /// The definitions that only the control plane is to get.
    pub fn definitions(&self) -> impl Iterator<Item = (&Key, &Value)> {
        self.objects
            .iter()
            .filter(|(key, _)| self.skips.get(key) == Some(&Skip::DefinitionOnly))
    }

    /// Whether what an object leads to is wanted: a managed workload may have unmanaged dependencies.
    pub fn leads_on(&self, key: &Key) -> bool {
        self.skips
            .get(key)
            .is_none_or(|skip| *skip == Skip::AlreadyManaged)
    }

    /// A namesake in a cluster that KubeFed does not place the object in is someone else's.
    pub fn skip_unfederated(&mut self) {
        for (key, _) in self
            .objects
            .iter()
            .filter(|(_, live)| live.label(KUBEFED_MANAGED) != "true")
        {
            self.skips.entry(key.clone()).or_insert(Skip::NotFederated);
        }
    }

    pub fn autoscaler_of(&self, live: &Value) -> Option<&Value> {
        self.autoscalers
            .iter()
            .find(|autoscaler| related::belongs_to(autoscaler, live))
    }
}

struct SourceReader<'a> {
    member: Api,
    request: &'a CreateMigrationRequest,
    versions: &'a Versions,

    /// The namespace's objects of each type that `Skip` has needed.
    neighbours: BTreeMap<&'static ResourceType, Vec<Value>>,
    source: Source,
}

impl SourceReader<'_> {
    async fn resolve(&self, name: &str) -> Result<ResourceType> {
        self.versions
            .shared(&self.member, self.member.resolve(name).await?)
            .await
    }

    fn excludes(&self, kind: &ResourceType, name: &str) -> bool {
        let mut entries = self.source.excluded.iter().zip(&self.request.exclude);
        entries.any(|(excluded, only)| {
            excluded.is_version_of(kind) && ["", name].contains(&only.name.as_str())
        })
    }

    async fn read_named(&mut self) -> Result<()> {
        for resource in &self.request.resources {
            let kind = match self.member.resolve(&resource.r#type).await {
                Err(error) if error.reason == Reason::TypeNotServed => None,
                kind => Some(self.versions.shared(&self.member, kind?).await?),
            };
            self.source
                .named
                .push(kind.map(|kind| Key::new(&kind, &self.request.namespace, &resource.name)));
        }
        self.source.roots = self.source.named.iter().flatten().cloned().collect();
        self.read(self.source.roots.iter().cloned().collect()).await
    }

    async fn read_selected(&mut self) -> Result<()> {
        let CreateMigrationRequest {
            namespace,
            label_selector,
            types,
            all,
            accept,
            ..
        } = self.request;
        let mut selected = Objects::new();
        let mut to_list = BTreeSet::new();
        for name in types {
            let kind = self.resolve(name).await?;
            if *all && !kind.namespaced {
                return Err(Error::invalid(format!(
                    "{} is in no namespace; select it by name or by labelSelector",
                    kind.kind
                )));
            }
            to_list.insert(kind);
        }
        if types.is_empty() {
            let is_wanted = |kind: &ResourceType| {
                !names::is_never_propagated(kind.group(), &kind.kind) && !self.excludes(kind, "")
            };
            let inventory = self
                .member
                .inventory(namespace, label_selector, JSON, is_wanted)
                .await?;
            self.source.gaps = inventory.gaps;
            for (kind, object) in inventory.objects {
                match self.versions.shared(&self.member, kind.clone()).await? {
                    shared if shared == kind => {
                        drop(selected.insert(Key::new(&kind, namespace, object.name()), object))
                    }
                    shared => drop(to_list.insert(shared)),
                }
            }
        }
        for kind in to_list {
            selected.extend(self.list(&kind, label_selector).await?);
        }
        let takes_finished = Code::FinishedJob.is_among(accept);
        selected.retain(|key, _| !self.source.objects.contains_key(key));
        for (key, live) in selected {
            self.source.roots.push(key.clone());
            let is_left_out = skips::is_finished_job(&live) && !takes_finished;
            self.add(key.clone(), live).await?;
            if is_left_out {
                self.source.skips.entry(key).or_insert(Skip::Finished);
            }
        }
        Ok(())
    }

    async fn list(&self, kind: &ResourceType, labels: &str) -> Result<Objects> {
        let namespace = &self.request.namespace;
        let listed = self.member.list(kind, namespace, labels).await?.into_iter();
        Ok(listed
            .map(|object| (Key::new(kind, namespace, object.name()), object))
            .collect())
    }

    /// Adds what the objects refer to and what belongs to them, until nothing is new.
    async fn follow(&mut self) -> Result<()> {
        let mut pool = Objects::new();
        for name in self
            .request
            .related()
            .flat_map(related::type_names)
            .collect::<BTreeSet<_>>()
        {
            let kind = self.resolve(name).await?;
            match self.list(&kind, "").await {
                // Whatever is bound cluster-wide stays as it is in the member.
                Err(error) if error.reason == Reason::Forbidden && !kind.namespaced => {
                    self.source.unlisted.push(kind)
                }
                listed => pool.extend(listed?),
            }
        }
        let mut followed = BTreeSet::new();
        loop {
            let source = &self.source;
            let fresh: Vec<_> = source
                .objects
                .iter()
                .filter(|(key, _)| source.leads_on(key) && followed.insert((*key).clone()))
                .collect();
            if fresh.is_empty() {
                return Ok(());
            }
            let is_unread =
                |key: &Key| !source.objects.contains_key(key) && !source.absent.contains(key);
            let belonging = pool.extract_if(.., |key, other| {
                is_unread(key)
                    && fresh
                        .iter()
                        .any(|(_, live)| related::belongs_to(other, live))
            });
            let belonging: Vec<_> = belonging.collect();
            let referred = fresh
                .iter()
                .filter(|_| self.request.dependencies())
                .flat_map(|(key, live)| {
                    let definition = self
                        .versions
                        .on_plane(&key.kind)
                        .is_none()
                        .then(|| key.definition());
                    dependencies::of(live).into_keys().chain(definition)
                });
            let referred = referred.filter(is_unread).collect();
            self.read(referred).await?;
            for (key, live) in belonging {
                self.add(key, live).await?;
            }
        }
    }

    /// An excluded object is not read, so the caller needs no right to it.
    async fn read(&mut self, mut keys: BTreeSet<Key>) -> Result<()> {
        for key in keys
            .extract_if(.., |key| self.excludes(&key.kind, &key.name))
            .collect::<Vec<_>>()
        {
            self.add(key.clone(), key.kind.stub(&key.namespace, &key.name))
                .await?;
        }
        // A RoleBinding may refer to a ClusterRole, which is not the team's. The member keeps its own.
        let mut roles: BTreeSet<_> = keys
            .iter()
            .filter(|key| key.is(&CLUSTER_ROLES) && !self.source.roots.contains(key))
            .cloned()
            .collect();
        let asked = roles.clone();
        self.member.lookup_allowed(&mut roles).await?;
        for key in asked.difference(&roles) {
            keys.remove(key);
            self.source.skips.insert(key.clone(), Skip::NotYours);
            self.source.objects.insert(key.clone(), key.stub());
        }
        for (key, live) in self.member.lookup_all(keys.clone()).await? {
            keys.remove(&key);
            self.add(key, live).await?;
        }
        self.source.absent.extend(keys);
        Ok(())
    }

    async fn add(&mut self, key: Key, live: Value) -> Result<()> {
        let skip = if self.excludes(&key.kind, &key.name) {
            Some(Skip::Excluded)
        } else if key.is_definition() && !self.source.roots.contains(&key) {
            Some(Skip::DefinitionOnly)
        } else {
            let is_named = self
                .source
                .named
                .iter()
                .flatten()
                .any(|named| *named == key);
            Skip::of(&live, self.neighbours_of(&live).await?, is_named)
        };
        self.source
            .skips
            .extend(skip.map(|skip| (key.clone(), skip)));
        self.source.objects.insert(key, live);
        Ok(())
    }

    async fn neighbours_of(&mut self, live: &Value) -> Result<&[Value]> {
        let Some(kind) = skips::maker_type(live) else {
            return Ok(&[]);
        };
        if !self.neighbours.contains_key(kind) {
            let listed = self.member.list(kind, &self.request.namespace, "").await?;
            self.neighbours.insert(kind, listed);
        }
        Ok(&self.neighbours[kind])
    }

    async fn read_surroundings(&mut self) -> Result<()> {
        let namespace = &self.request.namespace;
        let any = |test: fn(&Value) -> bool| self.source.candidates().any(|(_, live)| test(live));
        let has_pods = any(|live| dependencies::pod_spec(live).is_some());
        let has_replicas = any(|live| live.pointer("/spec/replicas").is_some());
        if has_pods {
            // The job will list pods; a caller who may not is told now.
            self.member
                .list_metadata(&PODS, namespace, "gateway.karmada.io/nothing")
                .await?;
        }
        if has_replicas {
            self.source.autoscalers = self.member.list(&AUTOSCALERS, namespace, "").await?;
        }
        Ok(())
    }
}
