//! When the new copies of a leg may stand alone. `origin` is the schedule that it began with.

use serde_json::Value;

use super::steering::Shares;
use super::{Clusters, Leg};
use crate::binding::BindingSpec;
use crate::delivery::Delivery;
use crate::health::{self, Health};
use crate::object::Object;
use crate::work::{APPLIED_OVERRIDES, Work};
use crate::workload;

/// The clusters that lose replicas, or the object. Their Works are held until the others are healthy.
pub fn shrinking(origin: &Shares, now: &Shares) -> Clusters {
    let shrunk = origin
        .iter()
        .filter(|(cluster, had)| now.get(*cluster) < Some(had));
    shrunk.map(|(cluster, _)| cluster.clone()).collect()
}

/// The clusters that must be healthy first: those that grow, and where the sum falls, all that carry on.
pub fn witnesses(
    leg: &Leg,
    origin: &Shares,
    now: &Shares,
    is_ready: impl Fn(&str) -> bool,
) -> Clusters {
    let sum = |shares: &Shares| {
        shares
            .values()
            .map(|replicas| i64::from(*replicas).max(1))
            .sum::<i64>()
    };
    // A cluster that is down counts only if no other is left.
    let has_ready = now.keys().any(|cluster| is_ready(cluster));
    let carries_on = |cluster: &str| sum(now) < sum(origin) && (is_ready(cluster) || !has_ready);
    let witnesses =
        now.iter().filter(
            |(cluster, has)| match origin.get(*cluster).cmp(&Some(has)) {
                std::cmp::Ordering::Less => true,
                std::cmp::Ordering::Equal => leg.arriving.contains(*cluster) || carries_on(cluster),
                std::cmp::Ordering::Greater => false,
            },
        );
    witnesses.map(|(cluster, _)| cluster.clone()).collect()
}

/// Why a member does not have what the binding gives it.
pub fn lag(spec: &BindingSpec, work: Option<&Work>, live: Option<&Value>) -> Option<String> {
    let (Delivery::Written(_), Some(work), Some(live)) =
        (Delivery::of(work, live.into()), work, live)
    else {
        return Some(match Delivery::of(work, live.into()) {
            Delivery::NoWork => {
                "Karmada has made no Work for it; an override may be failing".to_owned()
            }
            Delivery::Suspended => "its Work is suspended".to_owned(),
            Delivery::Failing(why) => format!("Karmada cannot write it: {why}"),
            _ => "the member does not have this revision yet".to_owned(),
        });
    };
    let sent = work.manifest();
    let count = workload::count(sent).filter(|_| spec.is_workload())?;
    let step = format!(r#""path":"{}""#, workload::count_path(sent));
    let is_overridden = APPLIED_OVERRIDES
        .iter()
        .any(|record| work.annotation(record).contains(&step));
    let is_current = is_overridden
        || spec
            .scheduled_in(work.cluster())
            .is_some_and(|target| count == i64::from(target.replicas));
    let has_count = workload::count(live) == Some(count) || workload::retains_replicas(sent);
    (!is_current || !has_count).then(|| "the member does not have its new count yet".to_owned())
}

/// A custom resource that no controller has seen has no condition at all, so it must show the source's.
pub fn health(leg: &Leg, live: &Value) -> Health {
    match (health::of(live), &leg.signal) {
        (Health::Healthy, Some(signal)) if !live.has_condition(signal, "True") => {
            Health::Progressing(format!("its condition {signal} is not true"))
        }
        (health, _) => health,
    }
}

/// The replicas at which an autoscaled workload starts in a new cluster, given those that its members have.
pub fn starting_count(leg: &Leg, live: &Shares) -> Option<i32> {
    let replaced = live
        .iter()
        .filter(|(cluster, _)| leg.leaving.contains(*cluster))
        .map(|(_, count)| *count);
    let new = leg
        .arriving
        .iter()
        .filter(|cluster| !live.contains_key(*cluster))
        .count();
    let count = match super::typed(&leg.after).divides_replicas() {
        true => {
            let sum = replaced.fold(0, i32::saturating_add).unsigned_abs();
            sum.div_ceil(u32::try_from(new).ok()?.max(1))
                .try_into()
                .ok()
        }
        false => replaced.max().or(live.values().copied().max()),
    };
    count.filter(|count| *count > 0 && new > 0)
}
