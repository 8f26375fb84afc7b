//! Marks the templates whose status includes a member that is down.
//!
//! Karmada keeps a lost member's last report, so a Deployment can show 2/2 with no pod running.

use std::collections::HashMap;
use std::time::Duration;

use karmada_gateway_proto::v1::ResourceItem;
use model::binding::Binding;
use model::kinds::binding_type;
use model::object::Object;
use model::resource_type::ResourceType;
use model::text::some_of;

use super::Resources;
use crate::auth::Caller;
use crate::base::error::Result;
use crate::fleet::Row;

impl Resources {
    /// Takes rows of any clusters, and the type that the control plane's have. Returns a warning.
    pub(super) async fn mark_stale<'a>(
        &self,
        caller: &Caller,
        deadline: Duration,
        kind: Option<&ResourceType>,
        rows: impl IntoIterator<Item = &'a mut Row>,
    ) -> Option<String> {
        let templates = rows.into_iter().filter(|row| row.is_claimed_template);
        let templates: Vec<_> = templates.map(|row| &mut row.item).collect();
        let kind = kind.filter(|_| !templates.is_empty())?;
        self.mark(caller, deadline, kind, templates)
            .await
            .unwrap_or_else(|error| {
                Some(format!(
                    "the templates' status may be stale, which could not be checked: {}",
                    error.detail
                ))
            })
    }

    async fn mark(
        &self,
        caller: &Caller,
        deadline: Duration,
        kind: &ResourceType,
        templates: Vec<&mut ResourceItem>,
    ) -> Result<Option<String>> {
        let mut down = self.fleet.members_within(deadline).await?;
        down.retain(|member| member.unreadiness().is_some());
        let Some(first) = templates.first().filter(|_| !down.is_empty()) else {
            return Ok(None);
        };
        let namespace = first.namespace.as_str();
        let is_shared = templates.iter().all(|item| item.namespace == namespace);
        let plane = self.fleet.control_plane(caller).with_timeout(deadline);
        let bindings: Vec<Binding> = plane
            .list_typed(
                binding_type(namespace),
                if is_shared { namespace } else { "" },
                "",
            )
            .await?;
        let by_template: HashMap<_, _> = bindings
            .iter()
            .filter(|binding| binding.text("/spec/resource/kind") == kind.kind)
            .map(|binding| {
                (
                    (binding.namespace(), binding.text("/spec/resource/name")),
                    binding,
                )
            })
            .collect();
        let mut stale = Vec::new();
        for item in templates {
            let binding = by_template.get(&(item.namespace.as_str(), item.name.as_str()));
            let placed = binding.into_iter().flat_map(|binding| binding.clusters());
            let lost = placed.filter(|cluster| down.iter().any(|member| member.name() == *cluster));
            item.stale_clusters = lost.map(str::to_owned).collect();
            stale.extend((!item.stale_clusters.is_empty()).then_some(&item.name));
        }
        Ok((!stale.is_empty()).then(|| {
            let names = some_of(stale);
            format!(
                "the status of {names} includes the last report of a member \
                 that is not ready; trace counts only what is ready now"
            )
        }))
    }
}
