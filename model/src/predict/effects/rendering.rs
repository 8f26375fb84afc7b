//! Renders a template for one member: its share of the replicas, and then the overrides.

use karmada_gateway_proto::v1::{Difference, Fate};
use serde_json::{Value, json};

use super::MemberCopy;
use crate::binding::{BindingSpec, Target};
use crate::cluster::Cluster;
use crate::diff::edits;
use crate::object::{Object, overlap};
use crate::overriders::{apply_policy, misdirected_path, normalize_embedded, render};
use crate::own_values::rules::{WRITTEN_FOR, is_own};
use crate::policy::{OverridePolicy, override_order};
use crate::predict::Misdirection;
use crate::predict::outcome::{Effect, MaskedEdit, Obstacle};
use crate::workload;

impl MemberCopy<'_> {
    pub fn render(&self) -> Option<Effect> {
        let Self { next, chain, .. } = *self;
        let template = next
            .template
            .filter(|_| next.needs_rendering || next.is_edited)?;
        let cluster = self.state.clusters.get(self.cluster)?;
        let overrides = self.overrides_of(template);
        let is_overridden_anew = next.is_approximate
            && overriders(&overrides, cluster)
                != overriders(&self.state.before.overrides_of(template), cluster);
        let unseen_update = || Effect {
            is_certain: false,
            ..self.new_effect(Fate::Updated)
        };
        // Comparing a new override with a Secret that the caller may not read would confirm a guess at its values.
        if is_overridden_anew && template.is_secret() {
            return Some(unseen_update());
        }
        let share = self
            .target
            .filter(|_| self.spec().is_some_and(BindingSpec::is_workload));
        let mut scaled = with_replicas(template, share);
        // Karmada's claim gives a template both maps before any override runs. Only a dependency needs no claim.
        for map in ["labels", "annotations"] {
            if self.spec().is_some_and(|spec| spec.placement.is_some())
                && scaled["metadata"][map].is_null()
            {
                json_patch::merge(&mut scaled, &json!({"metadata": {map: {}}}));
            }
        }
        let rendered = render(scaled, &overrides, cluster);
        let blocked = |obstacle| Some(self.new_effect(Fate::Blocked).blocked_by(obstacle));
        let manifest = match rendered {
            Ok(manifest) => manifest,
            Err(why) if !matches!(self.rendered_before(), Some(Err(_))) => {
                return blocked(Obstacle::OverrideFails(why));
            }
            Err(why) if next.is_edited => return blocked(Obstacle::Stale(why)),
            Err(_) => return None,
        };
        // Karmada also divides a Job's completions, and an interpreter may revise any field.
        let is_revised_unseen =
            self.spec().is_some_and(BindingSpec::is_divided) && self.key.kind.group() != "apps";
        let is_approximate = next.is_approximate || is_revised_unseen;
        let baseline = match self.work {
            Some(_) if is_approximate => self.rendered_before().and_then(Result::ok),
            work => work.map(|work| {
                let mut present = work.manifest_of(self.key).clone();
                normalize_embedded(&mut present, &overrides, cluster);
                present
            }),
        };
        if !next.needs_rendering {
            let differences = edits(&baseline?, &manifest);
            let why = next.stale.clone().or_else(|| {
                chain
                    .policy()
                    .map(|policy| format!("{policy} does not bind it again"))
            })?;
            return blocked(Obstacle::Stale(why))
                .filter(|_| !differences.is_empty())
                .map(|effect| Effect {
                    differences,
                    ..effect
                });
        }
        // A Work that stands in for the template has the old overrides in it, and so hides their removal.
        let delivered = self.deliver(&manifest, baseline.as_ref());
        let mut effect = delivered.or_else(|| is_overridden_anew.then(unseen_update))?;
        effect.is_certain &= !is_approximate && !has_unallocated_port(template);
        Some(effect)
    }

    /// The template before and after, and the member, if an edit is meant for this copy.
    fn edit(&self) -> Option<(&Value, &Value, &Cluster)> {
        let before = self
            .chain
            .template
            .present()
            .filter(|_| self.next.is_edited && self.target.is_some())?;
        Some((
            before,
            self.next.template?,
            self.state.clusters.get(self.cluster)?,
        ))
    }

    /// The edited fields that come out the same in this cluster as before the edit.
    pub fn masked_edit(&self) -> Option<MaskedEdit> {
        let (before, after, cluster) = self.edit()?;
        let overrides = self.overrides_of(after);
        let [old, new] =
            [before, after].map(|template| render(template.clone(), &overrides, cluster));
        let reaching = edits(&old.ok()?, &new.ok()?);
        let reaches = |edit: &Difference| {
            reaching
                .iter()
                .any(|reached| overlap(&reached.path, &edit.path))
        };
        let paths: Vec<_> = edits(before, after)
            .into_iter()
            .filter(|edit| !reaches(edit))
            .map(|edit| edit.path)
            .collect();
        (!paths.is_empty()).then(|| MaskedEdit {
            key: self.key.clone(),
            cluster: self.cluster.to_owned(),
            paths,
        })
    }

    /// The first step of an override that the edit leaves as it is, and points at another element of a list.
    pub fn misdirection(&self) -> Option<Misdirection> {
        let (before, after, cluster) = self.edit()?;
        let (mut old, mut new) = (before.clone(), after.clone());
        for policy in self.overrides_of(after) {
            let stored = self.state.before.overrides.get(&policy.key());
            // The gateway's own rules have checks, and fail sooner than go astray.
            let has_checks = !policy.annotation(WRITTEN_FOR).is_empty() && is_own(policy, self.key);
            let is_unchanged =
                !has_checks && stored.is_some_and(|stored| stored.spec == policy.spec);
            if let Some(path) = is_unchanged
                .then(|| misdirected_path(policy, cluster, &old, &new))
                .flatten()
            {
                return Some(Misdirection {
                    key: self.key.clone(),
                    cluster: self.cluster.to_owned(),
                    policy: policy.key(),
                    path,
                });
            }
            stored
                .iter()
                .try_for_each(|stored| apply_policy(stored, cluster, &mut old))
                .ok()?;
            apply_policy(policy, cluster, &mut new).ok()?;
        }
        None
    }

    fn overrides_of(&self, template: &Value) -> Vec<&OverridePolicy> {
        override_order(
            self.state.overrides.values().map(|policy| &**policy),
            template,
        )
    }

    /// What the present template and overrides render to; `None` if it is not placed here now.
    fn rendered_before(&self) -> Option<Result<Value, String>> {
        let snapshot = self.state.before;
        let spec = &self.chain.binding.as_ref()?.spec;
        let target = spec.targets().find(|target| target.name == self.cluster)?;
        let template = self.chain.content(self.key)?;
        let scaled = with_replicas(template, spec.is_workload().then_some(target));
        Some(render(
            scaled,
            &snapshot.overrides_of(template),
            snapshot.clusters.get(self.cluster)?,
        ))
    }
}

fn overriders<'a>(policies: &[&'a OverridePolicy], cluster: &'a Cluster) -> Vec<&'a Value> {
    let each = policies.iter().map(|policy| policy.overriders_for(cluster));
    each.flatten().collect()
}

fn with_replicas(template: &Value, share: Option<&Target>) -> Value {
    let mut scaled = template.clone();
    if let Some(target) = share {
        workload::set_replicas(&mut scaled, target.replicas);
    }
    scaled
}

/// A dry run gives a Service made-up node ports, counted from 1.
fn has_unallocated_port(template: &Value) -> bool {
    const LOWEST_REAL_PORT: u64 = 1024;
    let mut ports = template
        .items("/spec/ports")
        .iter()
        .filter_map(|port| port["nodePort"].as_u64());
    ports.any(|port| port < LOWEST_REAL_PORT)
}
