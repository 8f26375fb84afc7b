//! Gives a target the overrides of the one cluster that a workload leaves, and says how the two still differ.

use std::collections::BTreeSet;

use super::{Assessment, Options, rendered};
use crate::diff::edits;
use crate::finding::Code;
use crate::key::Key;
use crate::moves::Stage;
use crate::moves::overrides::{self, Inheritance};
use crate::moves::planner::Routing;
use crate::snapshot::Snapshot;
use crate::text::some_of;

impl Assessment {
    pub(super) fn inherit(
        &mut self,
        snapshot: &mut Snapshot,
        routing: &Routing,
        options: &Options,
    ) {
        let mut pairs = BTreeSet::new();
        for leg in routing
            .legs
            .iter()
            .filter(|leg| leg.stage == Stage::Main && leg.leaving.len() == 1)
        {
            let supports = routing
                .legs
                .iter()
                .filter(|other| other.stage == Stage::Ahead && other.is_used_by(&leg.head));
            for key in leg
                .objects()
                .chain(&leg.carried)
                .chain(supports.map(|support| &support.head))
            {
                let source = leg
                    .leaving
                    .iter()
                    .filter(|cluster| snapshot.work(key, cluster).is_some());
                let targets = || {
                    leg.arriving
                        .iter()
                        .filter(|cluster| snapshot.work(key, cluster).is_none())
                };
                pairs.extend(source.flat_map(|source| {
                    targets().map(move |target| (key.clone(), source.clone(), target.clone()))
                }));
            }
        }
        for (object, source, target) in pairs {
            let mut policies = overrides::inherited(snapshot, &object, &source, &target);
            policies.retain(|_| options.copies_overrides);
            let before = differences(snapshot, &object, &source, &target);
            for policy in policies.into_iter().filter(|_| !before.is_empty()) {
                let (object, source, target) = (object.clone(), source.clone(), target.clone());
                self.inheritances.push(Inheritance {
                    object,
                    source,
                    target,
                    policy: policy.key(),
                });
                self.overrides.insert(policy.key(), policy.clone());
                snapshot.overrides.insert(policy.key(), policy);
            }
            let after = differences(snapshot, &object, &source, &target);
            let copied = &before - &after;
            let clauses = [
                (!copied.is_empty()).then(|| {
                    format!(
                        "gets {source}'s overrides of {object}, at {}",
                        some_of(&copied)
                    )
                }),
                (!after.is_empty()).then(|| {
                    format!(
                        "has other values of {object} than {source}, at {}",
                        some_of(&after)
                    )
                }),
            ];
            for clause in clauses.into_iter().flatten() {
                self.findings.push(Code::TargetOverrides.about(
                    &object,
                    &target,
                    format!("{target} {clause}"),
                ));
            }
        }
    }
}

/// The paths at which two clusters get an object differently.
fn differences(snapshot: &Snapshot, key: &Key, one: &str, other: &str) -> BTreeSet<String> {
    let [one, other] = [one, other].map(|cluster| rendered(snapshot, key, cluster, None));
    let found = one
        .zip(other)
        .map(|(one, other)| edits(&one, &other))
        .unwrap_or_default();
    found
        .into_iter()
        .map(|difference| difference.path)
        .collect()
}
