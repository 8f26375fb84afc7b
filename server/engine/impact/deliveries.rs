//! The Works that go when an object on the control plane is deleted.

use futures::future::try_join_all;
use karmada_gateway_proto::v1::ObjectRef;
use model::kinds::{RESOURCE_BINDINGS, WORKS};
use model::object::{Object, group_of};
use model::resource_type::ResourceType;
use model::{binding, names, work};
use serde_json::Value;

use crate::base::error::{Reason, Result};
use crate::engine::lookup;
use crate::fleet::Api;

/// One object that Karmada keeps in one member.
pub struct Delivery {
    pub cluster: String,
    pub object: ObjectRef,
    pub is_preserved: bool,
}

pub async fn ended_by(plane: &Api, members: &[Value], deleted: &Value) -> Result<Vec<Delivery>> {
    let (group, kind) = deleted.group_kind();
    let name = deleted.name();
    match (group, kind) {
        ("work.karmada.io", "Work") => Ok(of_works(&[plane
            .get(&WORKS, deleted.namespace(), name)
            .await?])),
        ("work.karmada.io", _) => {
            let binding = plane
                .get(
                    binding::type_for(deleted.namespace()),
                    deleted.namespace(),
                    name,
                )
                .await?;
            of_bindings(plane, &[binding]).await
        }
        ("cluster.karmada.io", "Cluster") => Ok(of_works(
            &plane
                .list(&WORKS, &names::execution_namespace(name), "")
                .await?,
        )),
        ("", "Namespace") if names::cluster_of(name).is_some() => {
            Ok(of_works(&plane.list(&WORKS, name, "").await?))
        }
        ("", "Namespace") => {
            let mut deliveries =
                of_bindings(plane, &plane.list(&RESOURCE_BINDINGS, name, "").await?).await?;
            // Karmada sends a namespace everywhere with no binding.
            let namespace = deleted.reference();
            let own = try_join_all(
                members
                    .iter()
                    .map(|member| lookup::work(plane, &namespace, member.name())),
            )
            .await?;
            deliveries.extend(of_works(&own.into_iter().flatten().collect::<Vec<_>>()));
            Ok(deliveries)
        }
        ("apiextensions.k8s.io", _) => {
            let mut deliveries = of_template(plane, deleted).await?;
            if let Some(defined) = ResourceType::defined_by(deleted).first() {
                let mut bindings = plane
                    .list(binding::type_for(defined.scoped("any")), "", "")
                    .await?;
                bindings.retain(|binding| {
                    let template = binding::template(binding);
                    (group_of(&template.api_version), template.kind.as_str())
                        == (defined.group(), &defined.kind)
                });
                deliveries.extend(of_bindings(plane, &bindings).await?);
            }
            Ok(deliveries)
        }
        ("policy.karmada.io", "FederatedResourceQuota")
        | ("networking.karmada.io", "MultiClusterService") => {
            let prefix = format!("{}.karmada.io", kind.to_lowercase());
            let labels = format!(
                "{prefix}/namespace={},{prefix}/name={name}",
                deleted.namespace()
            );
            Ok(of_works(&plane.list(&WORKS, "", &labels).await?))
        }
        _ if names::is_never_propagated(group, kind) => Ok(Vec::new()),
        _ => of_template(plane, deleted).await,
    }
}

/// A template's own, and those of the dependencies that only it takes along.
async fn of_template(plane: &Api, template: &Value) -> Result<Vec<Delivery>> {
    let Some(own) = lookup::binding(plane, &template.reference()).await? else {
        return Ok(Vec::new());
    };
    let mut deliveries = of_bindings(plane, std::slice::from_ref(&own)).await?;
    if !own.flag("/spec/propagateDeps") || own.namespace().is_empty() {
        return Ok(deliveries);
    }
    for follower in plane.list(&RESOURCE_BINDINGS, own.namespace(), "").await? {
        let kept = binding::clusters_without(&follower, |parent| parent == own.name());
        if kept != binding::clusters(&follower) {
            let all = of_bindings(plane, std::slice::from_ref(&follower)).await?;
            deliveries.extend(
                all.into_iter()
                    .filter(|delivery| !kept.contains(delivery.cluster.as_str())),
            );
        }
    }
    Ok(deliveries)
}

/// Karmada reads the preserve flag from the Work, which lags its binding by about a second. The
/// binding's word is taken only for a caller who may not list Works.
async fn of_bindings(plane: &Api, bindings: &[Value]) -> Result<Vec<Delivery>> {
    match lookup::works_of(plane, bindings).await {
        Err(error) if error.reason == Reason::Forbidden => {}
        works => return Ok(of_works(&works?)),
    }
    let of_binding = |binding| {
        binding::clusters(binding)
            .into_iter()
            .map(move |cluster| Delivery {
                cluster: cluster.to_owned(),
                object: binding::template(binding),
                is_preserved: work::preserves(binding),
            })
    };
    Ok(bindings.iter().flat_map(of_binding).collect())
}

fn of_works(works: &[Value]) -> Vec<Delivery> {
    let mut deliveries = Vec::new();
    for work in works {
        deliveries.extend(work.items(work::MANIFESTS).iter().map(|manifest| Delivery {
            cluster: work::cluster(work).to_owned(),
            object: manifest.reference(),
            is_preserved: work::preserves(work),
        }));
    }
    deliveries
}
