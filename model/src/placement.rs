//! A placement: which clusters an object may go to, and how its replicas are shared among them.

use std::sync::LazyLock;
use std::time::Duration;

use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::Taint;
use serde::Deserialize;

use crate::cluster::Cluster;
use crate::object::Object;
use crate::selector::Selector;
use crate::taints::NO_EXECUTE;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Placement {
    pub cluster_affinity: Option<Affinity>,
    /// Groups of clusters, which the scheduler tries in order.
    pub cluster_affinities: Vec<Affinity>,
    pub cluster_tolerations: Vec<Toleration>,
    pub spread_constraints: Vec<SpreadConstraint>,
    pub replica_scheduling: Option<ReplicaScheduling>,
}

/// A group of clusters. Every part must admit a cluster, and an empty part admits all.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Affinity {
    pub affinity_name: String,
    pub cluster_names: Vec<String>,
    pub exclude: Vec<String>,
    pub label_selector: Option<Selector>,
    pub field_selector: FieldSelector,
    /// The groups that take the replicas for which this one has no room.
    pub overflow_affinities: Vec<Affinity>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FieldSelector {
    match_expressions: Vec<FieldRequirement>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FieldRequirement {
    key: String,
    operator: String,
    values: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Toleration {
    key: String,
    operator: String,
    value: String,
    effect: String,
    toleration_seconds: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SpreadConstraint {
    /// Empty for `cluster`.
    pub spread_by_field: String,
    pub min_groups: usize,
    pub max_groups: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReplicaScheduling {
    replica_scheduling_type: String,
    replica_division_preference: String,
    weight_preference: WeightPreference,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WeightPreference {
    static_weight_list: Vec<StaticWeight>,
    dynamic_weight: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StaticWeight {
    pub target_cluster: Affinity,
    pub weight: i64,
}

/// How a workload's replicas are assigned to its clusters.
#[derive(Clone, Copy, PartialEq)]
pub enum Strategy<'a> {
    /// Each cluster runs them all.
    Duplicated,
    /// With no weight that applies, all clusters weigh the same.
    StaticWeight(&'a [StaticWeight]),
    /// By the room that each cluster has.
    DynamicWeight,
    /// In as few clusters as have room.
    Aggregated,
}

/// The part of an affinity that rules a cluster out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mismatch {
    Excluded,
    NotNamed,
    Labels,
    Fields,
}

impl Placement {
    /// The groups that the scheduler tries, in order. There is always one.
    pub fn groups(&self) -> &[Affinity] {
        static ALL: LazyLock<Affinity> = LazyLock::new(Affinity::default);
        match self.cluster_affinities.as_slice() {
            [] => std::slice::from_ref(self.cluster_affinity.as_ref().unwrap_or(&ALL)),
            groups => groups,
        }
    }

    /// The groups from the one in use. The scheduler never goes back to an earlier one.
    pub fn groups_from(&self, in_use: &str) -> &[Affinity] {
        let groups = self.groups();
        let position = groups
            .iter()
            .position(|group| group.affinity_name == in_use);
        &groups[position.unwrap_or_default()..]
    }

    pub fn strategy(&self) -> Strategy<'_> {
        match &self.replica_scheduling {
            None => Strategy::Duplicated,
            Some(rule) if rule.replica_scheduling_type == "Duplicated" => Strategy::Duplicated,
            Some(rule) if rule.replica_division_preference == "Aggregated" => Strategy::Aggregated,
            Some(rule) if !rule.weight_preference.dynamic_weight.is_empty() => {
                Strategy::DynamicWeight
            }
            Some(rule) => Strategy::StaticWeight(&rule.weight_preference.static_weight_list),
        }
    }

    pub fn divides_replicas(&self) -> bool {
        self.strategy() != Strategy::Duplicated
    }

    /// The first taint that keeps a new copy off a cluster.
    pub fn untolerated_taint<'a>(&self, cluster: &'a Cluster) -> Option<&'a Taint> {
        cluster
            .spec
            .taints
            .iter()
            .find(|taint| self.toleration_of(taint).is_none())
    }

    /// How long a copy may stay in a cluster that has NoExecute taints; `None` for ever.
    pub fn eviction_delay(&self, cluster: &Cluster, now: Timestamp) -> Option<Duration> {
        let evicting = cluster
            .spec
            .taints
            .iter()
            .filter(|taint| taint.effect == NO_EXECUTE);
        let seconds_left = evicting.filter_map(|taint| {
            let Some(toleration) = self.toleration_of(taint) else {
                return Some(0);
            };
            let elapsed = now.seconds - taint.added_at.unwrap_or(now).seconds;
            Some(toleration.toleration_seconds?.saturating_sub(elapsed))
        });
        let least = seconds_left.min()?;
        Some(Duration::from_secs(least.try_into().unwrap_or(0)))
    }

    /// Only the first toleration that covers a taint counts.
    fn toleration_of(&self, taint: &Taint) -> Option<&Toleration> {
        self.cluster_tolerations.iter().find(|toleration| {
            let covers_value = match toleration.operator.as_str() {
                "" | "Equal" => toleration.value == taint.value,
                operator => operator == "Exists",
            };
            covers_value
                && ["", &taint.effect].contains(&toleration.effect.as_str())
                && ["", &taint.key].contains(&toleration.key.as_str())
        })
    }
}

impl Affinity {
    pub fn matches(&self, cluster: &Cluster) -> bool {
        self.mismatch(cluster).is_none()
    }

    /// This group and then its overflow groups.
    pub fn tiers(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(&self.overflow_affinities)
    }

    /// Whether the cluster is in this group or in one of its overflow groups.
    pub fn admits(&self, cluster: &Cluster) -> bool {
        self.tiers().any(|tier| tier.matches(cluster))
    }

    pub fn mismatch(&self, cluster: &Cluster) -> Option<Mismatch> {
        let has_labels = self
            .label_selector
            .iter()
            .all(|labels| labels.matches(cluster));
        let requirements = &self.field_selector.match_expressions;
        let has_fields = requirements.iter().all(|field| field.matches(cluster));
        self.mismatch_by_name(cluster.name())
            .or((!has_labels).then_some(Mismatch::Labels))
            .or((!has_fields).then_some(Mismatch::Fields))
    }

    /// What rules a cluster out whatever its labels and fields.
    pub fn mismatch_by_name(&self, cluster: &str) -> Option<Mismatch> {
        let lists = |names: &[String]| names.iter().any(|name| name == cluster);
        if lists(&self.exclude) {
            return Some(Mismatch::Excluded);
        }
        (!self.cluster_names.is_empty() && !lists(&self.cluster_names))
            .then_some(Mismatch::NotNamed)
    }
}

impl FieldRequirement {
    fn matches(&self, cluster: &Cluster) -> bool {
        let values = cluster.field(&self.key);
        let overlaps = self
            .values
            .iter()
            .any(|wanted| values.contains(&wanted.as_str()));
        match self.operator.as_str() {
            "In" if cluster.spec.scheduler.needs_every_zone() => {
                overlaps
                    && values
                        .iter()
                        .all(|value| self.values.iter().any(|wanted| wanted == value))
            }
            "In" => overlaps,
            "NotIn" => !overlaps,
            "Exists" => !values.is_empty(),
            "DoesNotExist" => values.is_empty(),
            _ => false,
        }
    }
}
