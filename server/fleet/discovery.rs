//! Learns which types each cluster serves, and remembers that for a while.
//!
//! Kubernetes shows its catalog to every authenticated user, so one caller's copy serves the next.
//! The request that follows is still made, and authorized, as that caller.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use futures::future::join_all;
use model::object::Object;
use model::resource_type::ResourceType;
use serde_json::Value;

use super::catalog::{Catalog, Entry};
use super::media::JSON;
use super::{Api, ApiPath};
use crate::base::error::{Error, Reason, Result};

const LIFETIME: Duration = Duration::from_secs(300);
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";

#[derive(Default)]
pub struct Catalogs(Mutex<HashMap<String, (Instant, Arc<Catalog>)>>);

impl Catalogs {
    fn recall(&self, cluster: &str) -> Option<Arc<Catalog>> {
        let by_cluster = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (fetched, catalog) = by_cluster.get(cluster)?;
        (fetched.elapsed() < LIFETIME).then(|| catalog.clone())
    }

    fn remember(&self, cluster: &str, catalog: Arc<Catalog>) {
        let mut by_cluster = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        by_cluster.retain(|_, (fetched, _)| fetched.elapsed() < LIFETIME);
        by_cluster.insert(cluster.to_owned(), (Instant::now(), catalog));
    }
}

impl Api {
    /// The type that `name` means here. A miss asks the cluster again, so a new CRD is found at once.
    pub async fn resolve(&self, name: &str) -> Result<ResourceType> {
        match self.known_type(name) {
            Some(kind) => Ok(kind),
            None => self.resolve_afresh(name).await,
        }
    }

    /// Like `resolve`, but it does not ask the cluster.
    pub fn known_type(&self, name: &str) -> Option<ResourceType> {
        let known = self.fleet.0.catalogs.recall(self.cluster())?;
        Some(known.find(name)?.resource_type.clone())
    }

    /// Whether one of the names means this type, by the catalog that it was resolved with.
    pub fn is_among(&self, kind: &ResourceType, names: &[String]) -> bool {
        let known = self.fleet.0.catalogs.recall(self.cluster());
        known.is_some_and(|catalog| {
            let mut meant = names.iter().filter_map(|name| catalog.find(name));
            meant.any(|entry| entry.resource_type.is_version_of(kind))
        })
    }

    /// The type at its preferred version, which is the one that bindings name.
    pub async fn resolve_preferred(&self, name: &str) -> Result<ResourceType> {
        let named = self.resolve(name).await?;
        self.resolve(&named.group_name()).await
    }

    /// The type that a manifest or an owner reference names.
    pub async fn resolve_kind(&self, api_version: &str, kind: &str) -> Result<ResourceType> {
        let find =
            |catalog: &Catalog| Some(catalog.find_kind(api_version, kind)?.resource_type.clone());
        self.resolve_by(find, |catalog| catalog.lacks(api_version, kind))
            .await
    }

    /// The type that an API path names.
    pub async fn resolve_plural(&self, api_version: &str, plural: &str) -> Result<ResourceType> {
        let find = |catalog: &Catalog| {
            let mut kinds = catalog.entries.iter().map(|entry| &entry.resource_type);
            kinds
                .find(|kind| kind.api_version == api_version && kind.plural == plural)
                .cloned()
        };
        let lack = |_: &_| {
            Reason::TypeNotServed.because(format!(
                "there is no resource type {plural:?} in {api_version:?}"
            ))
        };
        self.resolve_by(find, lack).await
    }

    async fn resolve_by(
        &self,
        find: impl Fn(&Catalog) -> Option<ResourceType>,
        lack: impl Fn(&Catalog) -> Error,
    ) -> Result<ResourceType> {
        if let Some(known) = self
            .fleet
            .0
            .catalogs
            .recall(self.cluster())
            .and_then(|known| find(&known))
        {
            return Ok(known);
        }
        let catalog = self.catalog().await?;
        find(&catalog).ok_or_else(|| lack(&catalog).in_cluster(self.cluster()))
    }

    /// What the cluster served a moment ago, or else serves now.
    pub async fn recent_catalog(&self) -> Result<Arc<Catalog>> {
        match self.fleet.0.catalogs.recall(self.cluster()) {
            Some(known) => Ok(known),
            None => self.catalog().await,
        }
    }

    /// Runs a read on the type that `name` means, and once more if that type has since been replaced.
    pub async fn with_type<T, F>(&self, name: &str, read: impl Fn(ResourceType) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        match read(self.resolve(name).await?).await {
            Err(error) if error.reason == Reason::TypeNotServed => {
                read(self.resolve_afresh(name).await?).await
            }
            result => result,
        }
    }

    async fn resolve_afresh(&self, name: &str) -> Result<ResourceType> {
        let catalog = self.catalog().await?;
        let entry = catalog.find(name).ok_or_else(|| {
            let is_its = |down: &&String| {
                down.split_once('/')
                    .is_some_and(|(group, version)| name.ends_with(&format!(".{version}.{group}")))
            };
            if let Some(down) = catalog.unavailable.iter().find(is_its) {
                return Reason::Unreachable
                    .because(format!("the API {down} is down"))
                    .in_cluster(self.cluster());
            }
            let mut detail = format!("there is no resource type {name:?}");
            if !catalog.unavailable.is_empty() {
                detail += &format!(
                    ", unless it is in an API that is down ({})",
                    catalog.unavailable.join(", ")
                );
            }
            Reason::TypeNotServed
                .because(detail)
                .in_cluster(self.cluster())
        })?;
        Ok(entry.resource_type.clone())
    }

    /// What the cluster serves right now.
    pub async fn catalog(&self) -> Result<Arc<Catalog>> {
        let root = async |path| {
            self.fetch(&ApiPath::fixed(path), AGGREGATED)
                .await?
                .parse::<Value>()
        };
        let (core, groups) = tokio::try_join!(root("/api"), root("/apis"))?;
        let mut catalog = Catalog::default();
        for document in [core, groups] {
            match document.kind() {
                "APIGroupDiscoveryList" => add_aggregated(&mut catalog, &document),
                _ => self.add_one_by_one(&mut catalog, &document).await,
            }
        }
        let catalog = Arc::new(catalog);
        self.fleet
            .0
            .catalogs
            .remember(self.cluster(), catalog.clone());
        Ok(catalog)
    }

    /// Before Kubernetes 1.27, each API version has to be asked for its types.
    async fn add_one_by_one(&self, catalog: &mut Catalog, root: &Value) {
        let versions = listed_versions(root);
        let lists = versions.iter().map(|api_version| async {
            self.fetch(&ApiPath::version(api_version)?, JSON)
                .await?
                .parse::<Value>()
        });
        for (api_version, list) in versions.iter().zip(join_all(lists).await) {
            match list {
                Ok(list) => add_listed(catalog, api_version, &list),
                Err(_) => catalog.unavailable.push((*api_version).to_owned()),
            }
        }
    }
}

impl Catalog {
    /// The error for a kind that `find_kind` does not find.
    pub fn lacks(&self, api_version: &str, kind: &str) -> Error {
        let mut detail = format!("there is no kind {kind:?} in {api_version:?}");
        if let Some(Entry { resource_type, .. }) = self.find(kind) {
            detail += &format!(
                "; there is {} in {}",
                resource_type.kind, resource_type.api_version
            );
        }
        Reason::TypeNotServed.because(detail)
    }
}

fn add_aggregated(catalog: &mut Catalog, document: &Value) {
    for group in document.items("/items") {
        for version in group.items("/versions") {
            let api_version = match group.name() {
                "" => version.text("/version").to_owned(),
                group => format!("{group}/{}", version.text("/version")),
            };
            for resource in version.items("/resources") {
                let names = ["/responseKind/kind", "/resource", "/singularResource"];
                catalog.entries.push(entry(
                    &api_version,
                    resource,
                    names,
                    resource["scope"] == "Namespaced",
                ));
            }
            if version["freshness"] == "Stale" {
                catalog.unavailable.push(api_version);
            }
        }
    }
}

/// The API versions in an `APIVersions` or `APIGroupList`, each group's preferred one first.
fn listed_versions(root: &Value) -> Vec<&str> {
    let mut versions: Vec<_> = root
        .items("/versions")
        .iter()
        .map(|version| version.text(""))
        .collect();
    for group in root.items("/groups") {
        let start = versions.len();
        versions.extend(
            group
                .items("/versions")
                .iter()
                .map(|version| version.text("/groupVersion")),
        );
        versions[start..]
            .sort_by_key(|version| *version != group.text("/preferredVersion/groupVersion"));
    }
    versions
}

fn add_listed(catalog: &mut Catalog, api_version: &str, list: &Value) {
    let is_subresource = |resource: &Value| resource.text("/name").contains('/');
    for resource in list
        .items("/resources")
        .iter()
        .filter(|resource| !is_subresource(resource))
    {
        let names = ["/kind", "/name", "/singularName"];
        catalog.entries.push(entry(
            api_version,
            resource,
            names,
            resource.flag("/namespaced"),
        ));
    }
}

fn entry(
    api_version: &str,
    resource: &Value,
    [kind, plural, singular]: [&str; 3],
    namespaced: bool,
) -> Entry {
    let words = |list| {
        resource
            .items(list)
            .iter()
            .map(|word| word.text("").to_owned())
            .collect()
    };
    Entry {
        resource_type: ResourceType {
            api_version: api_version.to_owned().into(),
            kind: resource.text(kind).to_owned().into(),
            plural: resource.text(plural).to_owned().into(),
            namespaced,
        },
        singular: resource.text(singular).to_owned(),
        short_names: words("/shortNames"),
        verbs: words("/verbs"),
        categories: words("/categories"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_old_server_is_read_preferred_version_first_and_without_subresources() {
        let root = json!({"groups": [{"preferredVersion": {"groupVersion": "batch/v1"},
            "versions": [{"groupVersion": "batch/v1beta1"}, {"groupVersion": "batch/v1"}]}]});
        assert_eq!(listed_versions(&root), ["batch/v1", "batch/v1beta1"]);
        assert_eq!(listed_versions(&json!({"versions": ["v1"]})), ["v1"]);

        let mut catalog = Catalog::default();
        let list = json!({"resources": [
            {"name": "cronjobs/status", "kind": "CronJob", "namespaced": true},
            {"name": "cronjobs", "kind": "CronJob", "namespaced": true, "shortNames": ["cj"]}]});
        add_listed(&mut catalog, "batch/v1", &list);
        for name in ["cj", "cronjob"] {
            let found = &catalog.find(name).unwrap().resource_type;
            assert_eq!(
                *found,
                ResourceType::namespaced("batch/v1", "CronJob", "cronjobs")
            );
        }
    }
}
