//! Marks the templates whose status includes a member that is down.
//!
//! Karmada keeps a lost member's last report, so a Deployment can show 2/2 with no pod running.

use std::collections::HashMap;
use std::time::Duration;

use super::Resources;
use super::chunk::Chunk;
use crate::auth::Caller;
use crate::error::Result;
use crate::fleet::unreadiness;
use crate::karmada::binding;
use crate::object::Object;
use crate::text::some_of;

impl Resources {
    /// The control plane's chunk, if there is one, is the first.
    pub(super) async fn mark_stale(
        &self,
        caller: &Caller,
        deadline: Duration,
        chunks: &mut [Chunk],
    ) {
        let has_templates =
            |chunk: &&mut Chunk| chunk.rows.iter().any(|row| row.is_claimed_template);
        let Some(chunk) = chunks.first_mut().filter(has_templates) else {
            return;
        };
        if let Err(error) = self.mark(caller, deadline, chunk).await {
            chunk.warnings.push(format!(
                "the templates' status may be stale, which could not be checked: {}",
                error.detail
            ));
        }
    }

    async fn mark(&self, caller: &Caller, deadline: Duration, chunk: &mut Chunk) -> Result<()> {
        let mut down = self.fleet.members_within(deadline, &[]).await?;
        down.retain(|member| unreadiness(member).is_some());
        let (Some(kind), Some(first)) =
            (&chunk.kind, chunk.rows.first().filter(|_| !down.is_empty()))
        else {
            return Ok(());
        };
        let namespace = first.item.namespace.as_str();
        let is_shared = chunk.rows.iter().all(|row| row.item.namespace == namespace);
        let plane = (*self.fleet.control_plane(caller))
            .clone()
            .with_timeout(deadline);
        let bindings = plane
            .list(
                binding::type_for(namespace),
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
        for item in chunk.rows.iter_mut().map(|row| &mut row.item) {
            let binding = by_template.get(&(item.namespace.as_str(), item.name.as_str()));
            let placed = binding
                .into_iter()
                .flat_map(|binding| binding::clusters(binding));
            let lost = placed.filter(|cluster| down.iter().any(|member| member.name() == *cluster));
            item.stale_clusters = lost.map(str::to_owned).collect();
            stale.extend((!item.stale_clusters.is_empty()).then_some(&item.name));
        }
        if !stale.is_empty() {
            let names = some_of(stale);
            chunk.warnings.push(format!("the status of {names} includes the last report of a member that is not ready; trace counts only what is ready now"));
        }
        Ok(())
    }
}
