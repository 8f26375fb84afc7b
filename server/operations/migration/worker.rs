//! What the steps of a migration and of a rollback share.

use model::key::Key;
use model::kinds::WORKS;
use model::object::Object;
use model::resource_type::ResourceType;
use model::snapshot::Live;
use serde_json::{Value, json};

use super::outline::Instance;
use crate::base::error::{Reason, Result};
use crate::engine::{Worker, read_members};
use crate::fleet::Api;

/// Reads objects in their members, and fails if one of those cannot be read.
pub async fn read_live(member: impl Fn(&str) -> Api, wanted: Vec<(&Key, &str)>) -> Result<Live> {
    let (live, mut failures) = read_members(member, wanted).await;
    failures
        .pop_first()
        .map_or(Ok(live), |(_, error)| Err(error))
}

impl Worker<'_> {
    pub(super) async fn live(&self, instances: &[(&Key, &Instance)]) -> Result<Live> {
        let wanted = instances
            .iter()
            .map(|(key, instance)| (*key, instance.cluster.as_str()))
            .collect();
        read_live(|cluster| self.member(cluster), wanted).await
    }

    /// Karmada tries for ever to release an object that it never took. Without the flag it leaves it alone.
    pub(super) async fn stop_preserving(&self, work: &Value) -> Result<()> {
        let key = Key::new(&WORKS, work.namespace(), work.name());
        let patch = json!({"spec": {"preserveResourcesOnDeletion": false}});
        match self
            .patch(&key, work, &patch, format!("letting {key} go"))
            .await
        {
            Err(error) if !matches!(error.reason, Reason::Conflict | Reason::NotFound) => {
                Err(error)
            }
            _ => Ok(()),
        }
    }

    /// Deleting a definition deletes every template of its type, so it must have none.
    pub(super) async fn defines_templates(&self, definition: &Value) -> Result<bool> {
        let Some(kind) = ResourceType::defined_by(definition).into_iter().next() else {
            return Ok(false);
        };
        match self.plane.list_metadata(&kind, "", "").await {
            Err(error) if error.reason == Reason::TypeNotServed => Ok(false),
            templates => Ok(!templates?.is_empty()),
        }
    }
}
