//! Looks back through an object's revisions in its member, for an edit that Karmada has overwritten.
//!
//! Nothing can prevent that, because Karmada writes over whatever revision it finds.

use karmada_gateway_proto::v1::Difference;
use model::key::Key;
use model::lost_edits::overwritten;
use model::markers::is_managed;
use model::object::Object;
use model::snapshot::Live;
use serde_json::Value;

use super::baseline::{Baseline, History};
use super::outline::Instance;
use crate::base::concurrent::each_at_once;
use crate::base::error::Result;
use crate::engine::Worker;
use crate::fleet::Api;
use crate::jobs::JobUpdate;

/// A controller that writes its status without pause must not keep a job looking.
const MAX_REVISIONS: usize = 200;

impl Worker<'_> {
    /// Gives each baseline its history, once its object `is_written`, and stores them under `note` if any has gained one.
    pub(super) async fn look_back(
        &self,
        instances: &[(&Key, &Instance)],
        note: &str,
        baselines: &mut [Baseline],
        live: &Live,
        is_written: fn(&Value) -> bool,
    ) -> Result<()> {
        let mut due = Vec::new();
        for ((key, instance), baseline) in instances.iter().zip(&mut *baselines) {
            let now = live.get(key, &instance.cluster);
            let now = now.filter(|now| {
                baseline.history.is_none() && now.uid() == instance.uid && is_written(now)
            });
            due.extend(now.map(|now| trace(self.member(&instance.cluster), key, baseline, now)));
        }
        let has_any = !due.is_empty();
        each_at_once(due, std::convert::identity).await?;
        if has_any {
            let note = Some((note.to_owned(), serde_json::json!(baselines)));
            self.context
                .record(JobUpdate {
                    note,
                    ..JobUpdate::default()
                })
                .await?;
        }
        Ok(())
    }
}

async fn trace(member: Api, key: &Key, baseline: &mut Baseline, now: &Value) -> Result<()> {
    let mut newer = now.clone();
    let (mut lost, mut is_whole) = (Vec::<Difference>::new(), false);
    let mut was_left_as_it_was = false;
    for _ in 0..MAX_REVISIONS {
        let is_takeover_passed = is_managed(now) && !is_managed(&newer);
        is_whole = is_takeover_passed || baseline.is_of(&newer);
        if is_whole {
            break;
        }
        let Some(older) = member.revision_before(key, &newer).await? else {
            break;
        };
        was_left_as_it_was |=
            is_managed(&older) && !is_managed(&newer) && baseline.has_content_of(&newer)?;
        let mut edits = baseline.edits_among(&older, overwritten(&older, &newer, now))?;
        edits.retain(|edit| lost.iter().all(|later| later.path != edit.path));
        lost.extend(edits);
        newer = older;
    }
    baseline.history = Some(match (lost.is_empty(), is_whole) {
        (true, true) if was_left_as_it_was => History::LeftAsItWas,
        (true, true) => History::Clean,
        (true, false) if !baseline.was_written_twice(now) => History::Unknown,
        _ => History::Overwritten(lost),
    });
    Ok(())
}
