//! What the steps of a migration and of a rollback share.

use model::key::Key;
use model::object::Object;
use model::snapshot::Live;
use model::work::Work;

use super::outline::Instance;
use crate::base::concurrent::map_at_once;
use crate::base::error::Result;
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

    /// Karmada tries for ever to release an object that it never took. Without the flag it might delete it.
    pub(super) async fn let_work_go(&self, work: &Work) -> Result<()> {
        self.log(format!(
            "letting the Work of {} in {} go",
            work.manifest().reference(),
            work.cluster()
        ))
        .await?;
        self.free_work(work).await
    }
}
