//! Edits a placement so that it leaves some clusters and takes others, and keeps the rest of what it says.

use serde::Deserialize;
use serde_json::{Value, json};

use super::steering::{Shares, shifted};
use super::{Clusters, typed};
use crate::cluster::Cluster;
use crate::object::Object;
use crate::placement::{Affinity, StaticWeight, Strategy};

pub struct Shift<'a> {
    pub from: &'a Clusters,
    pub to: &'a Clusters,
    pub members: Vec<&'a Cluster>,
}

impl Shift<'_> {
    /// `group` is the one in use. Also tells whether a selector had to give way to the names that it selects now.
    pub fn apply(&self, stored: &Value, group: &str) -> (Value, bool) {
        let old = typed(stored);
        let in_use = &old.groups_from(group)[0];
        let admitted = self.matching(in_use);
        let mut placement = stored.clone();
        let mut is_pinned = false;

        let mut edit = |group: &mut Value| {
            if group.text("/affinityName") == in_use.affinity_name {
                is_pinned |= self.admit(group, &admitted);
            }
            self.bar(group);
            let overflow = group
                .get_mut("overflowAffinities")
                .and_then(Value::as_array_mut);
            overflow
                .into_iter()
                .flatten()
                .for_each(|tier| self.bar(tier));
        };
        match placement
            .get_mut("clusterAffinities")
            .and_then(Value::as_array_mut)
            .filter(|groups| !groups.is_empty())
        {
            Some(groups) => groups.iter_mut().for_each(edit),
            None => {
                edit(&mut placement["clusterAffinity"]);
                placement.keep_keys("/clusterAffinity", |_| true);
                if placement["clusterAffinity"].is_null() {
                    placement.discard("/clusterAffinity");
                }
            }
        }

        // With no weights all clusters weigh the same, and stay so if one only takes another's place.
        let stays_even = self.from.is_empty()
            || self.from.len() == self.to.len() && self.to.is_disjoint(&admitted);
        if let Strategy::StaticWeight(rules) = old.strategy()
            && !self.to.is_empty()
            && !(rules.is_empty() && stays_even)
        {
            let weights = shifted(&self.weights(rules, &admitted), self.from, self.to);
            let rule = |(cluster, weight)| json!({"targetCluster": {"clusterNames": [cluster]}, "weight": weight});
            placement["replicaScheduling"]["weightPreference"]["staticWeightList"] = weights
                .into_iter()
                .filter(|(_, weight)| *weight > 0)
                .map(rule)
                .collect();
            is_pinned |= rules
                .iter()
                .any(|rule| rule.target_cluster.cluster_names.is_empty());
        }
        (placement, is_pinned)
    }

    fn matching(&self, group: &Affinity) -> Clusters {
        let matching = self.members.iter().filter(|member| group.matches(member));
        matching.map(|member| member.name().to_owned()).collect()
    }

    /// The parts of an affinity cannot be joined by "or", so a selector that misses a target has to go.
    fn admit(&self, group: &mut Value, admitted: &Clusters) -> bool {
        if self.to.is_subset(admitted) {
            return false;
        }
        set_names(group, "exclude", &names(group, "exclude") - self.to);
        if !group.items("/clusterNames").is_empty() {
            set_names(
                group,
                "clusterNames",
                &names(group, "clusterNames") | self.to,
            );
        }
        let is_missed = !self
            .to
            .is_subset(&self.matching(&Affinity::deserialize(&*group).unwrap_or_default()));
        if is_missed {
            group.keep_keys("", |field| {
                !matches!(field, "labelSelector" | "fieldSelector" | "exclude")
            });
            set_names(group, "clusterNames", admitted | self.to);
        }
        is_missed
    }

    fn bar(&self, group: &mut Value) {
        let barred =
            &self.matching(&Affinity::deserialize(&*group).unwrap_or_default()) & self.from;
        let left = &names(group, "clusterNames") - &barred;
        match (barred.is_empty(), left.is_empty()) {
            (true, _) => {}
            // An empty list of names would admit every cluster.
            (false, true) => set_names(group, "exclude", &names(group, "exclude") | &barred),
            (false, false) => set_names(group, "clusterNames", left),
        }
    }

    fn weights(&self, rules: &[StaticWeight], admitted: &Clusters) -> Shares {
        let weight = |member: &&Cluster| {
            let matching = rules
                .iter()
                .filter(|rule| rule.target_cluster.matches(member));
            let weight = matching
                .map(|rule| rule.weight)
                .max()
                .filter(|_| admitted.contains(member.name()))?;
            Some((
                member.name().to_owned(),
                weight.try_into().unwrap_or(i32::MAX),
            ))
        };
        let weights: Shares = self.members.iter().filter_map(weight).collect();
        match weights.is_empty() {
            true => admitted
                .iter()
                .map(|cluster| (cluster.clone(), 1))
                .collect(),
            false => weights,
        }
    }
}

fn names(group: &Value, field: &str) -> Clusters {
    group[field]
        .items("")
        .iter()
        .map(|name| name.text("").to_owned())
        .collect()
}

fn set_names(group: &mut Value, field: &str, names: Clusters) {
    match names.is_empty() {
        true => group.discard(&format!("/{field}")),
        false => group[field] = json!(names),
    }
}
