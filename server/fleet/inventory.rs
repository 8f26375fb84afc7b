//! Everything that a namespace holds, of whatever type.

use futures::{StreamExt, stream};
use model::kinds::METRICS_GROUP;
use model::resource_type::ResourceType;
use serde_json::Value;

use super::{Api, ApiPath};
use crate::base::error::{Error, Reason, Result};

const TYPES_AT_ONCE: usize = 8;

#[derive(Default)]
pub struct Inventory {
    pub objects: Vec<(ResourceType, Value)>,
    /// Why some types could not be listed.
    pub gaps: Vec<Error>,
}

impl Api {
    /// Lists each type that stores objects and is wanted, in the form that `accept` asks for.
    pub async fn inventory(
        &self,
        namespace: &str,
        labels: &str,
        accept: &'static str,
        is_wanted: impl Fn(&ResourceType) -> bool,
    ) -> Result<Inventory> {
        let catalog = self.catalog().await?;
        let stored = catalog
            .preferred()
            .filter(|entry| entry.takes("list") && entry.takes("delete"));
        let kinds: Vec<_> = stored
            .map(|entry| entry.resource_type.clone())
            .filter(|kind| kind.namespaced && kind.group() != METRICS_GROUP && is_wanted(kind))
            .collect();
        let lists = stream::iter(kinds).map(|kind| async move {
            let path = ApiPath::collection(&kind, namespace)?.query("labelSelector", labels);
            let objects = self.list_at(&kind, &path, accept).await?;
            Ok::<_, Error>((kind, objects))
        });
        let mut inventory = Inventory::default();
        for list in lists.buffered(TYPES_AT_ONCE).collect::<Vec<_>>().await {
            match list {
                Ok((kind, objects)) => {
                    let typed = objects.into_iter().map(|object| (kind.clone(), object));
                    inventory.objects.extend(typed);
                }
                Err(error) if error.reason == Reason::TypeNotServed => {}
                Err(error) if error.reason == Reason::Forbidden => inventory.gaps.push(error),
                Err(error) => return Err(error),
            }
        }
        let down = catalog
            .unavailable
            .iter()
            .filter(|api| !api.contains(METRICS_GROUP));
        inventory.gaps.extend(down.map(|api| {
            Reason::Upstream
                .because(format!("the API {api} is down"))
                .in_cluster(self.cluster())
        }));
        Ok(inventory)
    }
}
