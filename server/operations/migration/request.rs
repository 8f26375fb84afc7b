//! The checks of a request that need no cluster.

use karmada_gateway_proto::v1::{CreateMigrationRequest, ResourceName};
use model::labels::namespace_or_default;

use crate::base::error::{Error, Result};
use crate::fleet::ApiPath;

/// Fills in defaults.
pub fn normalize(mut request: CreateMigrationRequest) -> Result<CreateMigrationRequest> {
    request.clusters.sort();
    request.clusters.dedup();
    let is_selection = request.all || !request.label_selector.trim().is_empty();
    for (is_wrong, fault) in [
        (
            request.clusters.is_empty(),
            "clusters must name the members that the objects run in",
        ),
        (
            request.resources.is_empty() && !is_selection,
            r#"give resources, as in [{"type": "deploy", "name": "web"}], or a labelSelector, or "all": true"#,
        ),
        (
            request.all && !request.label_selector.is_empty(),
            "give all or labelSelector, not both",
        ),
        (
            request.all && request.namespace.is_empty(),
            "all takes a whole namespace, so namespace must be given",
        ),
        (
            !request.types.is_empty() && !is_selection,
            "types limits labelSelector or all, and neither is given",
        ),
        (
            request.exclude.iter().any(|entry| entry.r#type.is_empty()),
            "each entry of exclude needs a type",
        ),
    ] {
        if is_wrong {
            return Err(Error::invalid(fault));
        }
    }
    request.label_selector = request.label_selector.trim().to_owned();
    check_names(&request.resources)?;
    request.namespace = namespace_or_default(&request.namespace)?.to_owned();
    request.dependencies.get_or_insert(true);
    Ok(request)
}

pub fn check_names(resources: &[ResourceName]) -> Result<()> {
    for (index, resource) in resources.iter().enumerate() {
        if resource.r#type.is_empty() || resource.name.is_empty() {
            return Err(Error::invalid(format!(
                "resources[{index}] needs both a type and a name"
            )));
        }
        ApiPath::check_name(&resource.name)?;
    }
    Ok(())
}
