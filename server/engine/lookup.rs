//! Finds the objects that Karmada derives from a template, and the policies that bear on it.

use karmada_gateway_proto::v1::ObjectRef;
use model::kinds::{CLUSTER_RESOURCE_BINDINGS, RESOURCE_BINDINGS, WORKS};
use model::object::{Object, group_of};
use model::{binding, names};
use serde_json::Value;

use crate::base::error::Result;
use crate::fleet::Api;

pub async fn binding(plane: &Api, template: &ObjectRef) -> Result<Option<Value>> {
    let name = names::binding(&template.kind, &template.name);
    let found = plane
        .find(
            binding::type_for(&template.namespace),
            &template.namespace,
            &name,
        )
        .await?;
    // The name leaves the API group out.
    Ok(found.filter(|found| {
        group_of(found.text("/spec/resource/apiVersion")) == group_of(&template.api_version)
    }))
}

/// Those of a namespace; with none, those of all namespaces and the cluster-scoped ones.
pub async fn bindings(plane: &Api, namespace: &str) -> Result<Vec<Value>> {
    let mut bindings = plane.list(&RESOURCE_BINDINGS, namespace, "").await?;
    if namespace.is_empty() {
        bindings.extend(plane.list(&CLUSTER_RESOURCE_BINDINGS, "", "").await?);
    }
    Ok(bindings)
}

pub async fn work(plane: &Api, template: &ObjectRef, cluster: &str) -> Result<Option<Value>> {
    let name = names::work(&template.kind, &template.namespace, &template.name);
    plane
        .find(&WORKS, &names::execution_namespace(cluster), &name)
        .await
}

/// The Works of many bindings, in a few requests. It takes the right to list Works everywhere.
pub async fn works_of(plane: &Api, bindings: &[Value]) -> Result<Vec<Value>> {
    const IDS_PER_REQUEST: usize = 100;
    let mut works = Vec::new();
    let of_one_scope = bindings.chunk_by(|a, b| binding::id_label(a) == binding::id_label(b));
    for batch in of_one_scope.flat_map(|bindings| bindings.chunks(IDS_PER_REQUEST)) {
        let label = binding::id_label(&batch[0]);
        let ids: Vec<_> = batch.iter().map(|binding| binding.label(label)).collect();
        works.extend(
            plane
                .list(&WORKS, "", &format!("{label} in ({})", ids.join(",")))
                .await?,
        );
    }
    Ok(works)
}
