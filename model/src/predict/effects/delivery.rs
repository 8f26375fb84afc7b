//! What writing a manifest does in a member, and whether the member can take it.

use karmada_gateway_proto::v1::Fate;
use serde_json::Value;

use super::MemberCopy;
use crate::binding::Doubt;
use crate::diff::{differences, edits};
use crate::key::Key;
use crate::kinds::NAMESPACES;
use crate::markers::{CONFLICT_RESOLUTION, is_managed};
use crate::object::Object;
use crate::predict::outcome::{Effect, Obstacle};
use crate::snapshot::Seen;
use crate::work::Work;
use crate::{dependencies, workload};

impl MemberCopy<'_> {
    /// `baseline` is the present Work's manifest in a form that compares with the new one, if that is not its own.
    pub fn deliver(&self, manifest: &Value, baseline: Option<&Value>) -> Option<Effect> {
        let present = baseline.or(self.work.map(|work| work.manifest_of(self.key)));
        let mut effect = self.new_effect(if present.is_some() {
            Fate::Updated
        } else {
            Fate::Created
        });
        effect.differences = present
            .map(|present| edits(present, manifest))
            .unwrap_or_default();
        let is_unchanged = present.is_some() && effect.differences.is_empty();
        let was_held = self.work.is_some_and(Work::is_suspended);
        let has_failed = self.work.is_some_and(|work| work.failure().is_some());
        let overwrites = self.overwrites(manifest);
        // Only where the Work is no measure of the member is the member itself read.
        let needs_live = !effect.is_paused
            && (present.is_none() || was_held || has_failed && (overwrites || !is_unchanged));
        let mut running = present;
        match needs_live.then(|| self.state.read_live(self.key, self.cluster)) {
            None if is_unchanged
                && self.target.is_none_or(|target| target.doubt == Doubt::None) =>
            {
                return None;
            }
            None => {}
            Some(Seen::Unknown) => (effect.is_certain, effect.is_unchecked) = (false, true),
            Some(Seen::Absent) => {
                effect.fate = Fate::Created;
                effect.differences.clear();
                running = None;
            }
            Some(Seen::Present(live)) => {
                effect.fate = Fate::Updated;
                effect.differences = differences(live, manifest);
                effect.is_foreign = !is_managed(live) || self.work.is_none();
                running = Some(live);
                if !is_managed(live) && !overwrites {
                    return Some(effect.blocked_by(Obstacle::NameTaken));
                } else if effect.differences.is_empty() && !effect.is_foreign {
                    return None;
                }
            }
        }
        // The member may go on refusing, and may have an object that nobody has seen.
        effect.is_certain &= !has_failed || effect.is_foreign;
        effect.may_overwrite =
            effect.is_unchecked && overwrites && self.work.is_none_or(has_yet_to_overwrite);
        effect.is_foreign |= effect.may_overwrite;
        effect.restarts_pods = workload::restarts_pods(manifest, &effect.differences);
        Some(if effect.is_paused {
            effect
        } else {
            self.check_needs(effect, manifest, running)
        })
    }

    /// The template's annotation beats its policy.
    fn overwrites(&self, manifest: &Value) -> bool {
        match manifest.annotation(CONFLICT_RESOLUTION) {
            "overwrite" => true,
            "abort" => false,
            _ => self
                .spec()
                .is_some_and(|spec| spec.conflict_resolution == "Overwrite"),
        }
    }

    /// Looks for the namespace of a new object, and for each dependency that `running` does not have already.
    fn check_needs(&self, mut effect: Effect, manifest: &Value, running: Option<&Value>) -> Effect {
        let Self {
            state,
            key,
            cluster,
            ..
        } = *self;
        if running.is_none() && key.kind.namespaced {
            match state.will_have(&Key::new(&NAMESPACES, "", &key.namespace), cluster) {
                Some(true) => {}
                Some(false) => return effect.blocked_by(Obstacle::NoNamespace),
                None => (effect.is_certain, effect.is_unchecked) = (false, true),
            }
        }
        let had = running.map(dependencies::required).unwrap_or_default();
        for needed in dependencies::required(manifest).difference(&had) {
            // Karmada may take along a template that the caller cannot read.
            let may_be_carried = self.spec().is_some_and(|spec| spec.propagate_deps)
                && state
                    .before
                    .chains
                    .get(needed)
                    .is_some_and(|chain| chain.template.is_unknown());
            match state.will_have(needed, cluster) {
                Some(true) => {}
                Some(false) if !may_be_carried => effect.missing.push(needed.clone()),
                _ => effect.is_unchecked = true,
            }
        }
        effect
    }
}

/// Whether the member may have an object of its own that this Work has left alone so far.
fn has_yet_to_overwrite(work: &Work) -> bool {
    let is_aborting = work.manifest().annotation(CONFLICT_RESOLUTION) != "overwrite";
    work.condition("Applied").is_none() || work.failure().is_some() && is_aborting
}
