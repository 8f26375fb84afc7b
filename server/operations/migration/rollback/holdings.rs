//! Reads the holdings that a rollback must weigh.

use model::key::Key;
use model::kinds::RESOURCE_BINDINGS;

use crate::base::concurrent::several_at_once;
use crate::base::error::Result;
use crate::engine::holdings::{self, Holdings};
use crate::engine::lookup;
use crate::fleet::Api;

/// All of the namespace, because any of it may need what is released, and the cluster-scoped `keys`.
///
/// Those of the `keys` that are placed nowhere come with their template.
pub async fn read(plane: &Api, namespace: &str, keys: Vec<&Key>) -> Result<Holdings> {
    let mut bindings = match keys.iter().any(|key| key.kind.namespaced) {
        true => plane.list(&RESOURCE_BINDINGS, namespace, "").await?,
        false => Vec::new(),
    };
    let unscoped = Vec::from_iter(
        keys.iter()
            .filter(|key| !key.kind.namespaced)
            .map(|key| key.reference()),
    );
    let found = several_at_once(
        unscoped
            .iter()
            .map(|template| lookup::binding(plane, template)),
    )
    .await?;
    bindings.extend(found.into_iter().flatten());
    let mut holdings = holdings::of(plane, bindings).await?;
    for key in keys {
        if let Some(unplaced) = holdings.get_mut(key).filter(|it| it.clusters().is_empty()) {
            unplaced.template = plane.lookup(key).await?;
        }
    }
    Ok(holdings)
}
