//! Whether a member will have an object that another one needs: a namespace, a definition or a dependency.

use super::state::State;
use crate::key::Key;
use crate::kinds::NAMESPACES;
use crate::markers::is_sent_everywhere;
use crate::object::Object;
use crate::snapshot::{Chain, Seen};

impl State<'_> {
    /// `None` if that cannot be told.
    pub fn will_have(&self, key: &Key, cluster: &str) -> Option<bool> {
        if key.is(&NAMESPACES) && key.name == "default" {
            return Some(true);
        }
        let chain = self.read_chain(key)?;
        let work = chain.works.get(cluster);
        if self.will_send(key, chain, cluster) {
            // A suspended Work sends nothing, but the member may have the object from before.
            if !self
                .spec(key)
                .is_some_and(|spec| spec.is_suspended_in(cluster))
            {
                return Some(true);
            }
        } else if let Some(work) =
            work.filter(|work| work.failure().is_none() && !work.is_suspended())
        {
            let is_leaving = work.is_being_deleted() || chain.binding.is_some();
            return Some(!is_leaving || work.preserves());
        }
        match self.read_live(key, cluster) {
            Seen::Present(live) => Some(!live.is_being_deleted()),
            Seen::Absent => Some(false),
            Seen::Unknown => None,
        }
    }

    /// Also counts a template that Karmada has yet to bind or schedule, as just after it was written.
    fn will_send(&self, key: &Key, chain: &Chain, cluster: &str) -> bool {
        let next = self.chains.get(key);
        let template = next.map_or(chain.template.present(), |next| next.template);
        if template.is_some_and(is_sent_everywhere)
            || self
                .spec(key)
                .is_some_and(|spec| spec.targets().any(|target| target.name == cluster))
        {
            return true;
        }
        let is_behind = next.is_none_or(|next| !next.needs_scheduling)
            && chain
                .binding
                .as_ref()
                .is_none_or(|binding| binding.applied_placement().is_none());
        let policy = template
            .filter(|_| is_behind)
            .and_then(|template| self.best_policy(template));
        policy
            .zip(self.clusters.get(cluster))
            .is_some_and(|(policy, cluster)| {
                let placement = &policy.spec.placement;
                !policy.is_lazy()
                    && placement.groups()[0].matches(cluster)
                    && placement.untolerated_taint(cluster).is_none()
            })
    }
}
