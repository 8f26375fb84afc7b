//! What the steps of a migration and of a rollback share.

use model::key::Key;
use model::kinds::WORKS;
use model::snapshot::Live;
use model::work::Work;
use serde_json::{Value, json};

use super::outline::Instance;
use crate::base::concurrent::map_at_once;
use crate::base::error::{Expected, Reason, Result};
use crate::engine::{Worker, read_live};

impl Worker<'_> {
    pub(super) async fn live(&self, instances: &[(&Key, &Instance)]) -> Result<Live> {
        let wanted = instances
            .iter()
            .map(|(key, instance)| (*key, instance.cluster.as_str()))
            .collect();
        read_live(|cluster| self.member(cluster), wanted).await
    }

    /// Each instance's Work, if it has one.
    pub(super) async fn works(&self, instances: &[(&Key, &Instance)]) -> Result<Vec<Option<Work>>> {
        map_at_once(instances, |(key, instance)| {
            self.karmada.work(key, &instance.cluster)
        })
        .await
    }

    /// Karmada tries for ever to release an object that it never took. Without the flag it leaves it alone.
    pub(super) async fn stop_preserving(&self, work: &Value) -> Result<()> {
        let key = Key::of(&WORKS, work);
        let patch = json!({"spec": {"preserveResourcesOnDeletion": false}});
        let patched = self.patch(&key, work, &patch, format!("letting {key} go"));
        let patched = patched.await.none_if(Reason::Conflict);
        patched.none_if(Reason::NotFound).map(drop)
    }
}
