//! Sums for the fleet, for each cluster and for each namespace.

use std::collections::BTreeMap;

use karmada_gateway_proto::v1::{Capacity, UsageSum, UsageTotals};

use super::{Sample, Usage};

pub fn of(samples: &[&Sample]) -> UsageTotals {
    let measured: Vec<_> = samples
        .iter()
        .copied()
        .filter(|sample| sample.usage.is_some())
        .collect();
    let by = |name: fn(&Sample) -> &str| {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for sample in measured.iter().filter(|sample| !name(sample).is_empty()) {
            groups.entry(name(sample)).or_default().push(*sample);
        }
        groups
            .into_iter()
            .map(|(name, group)| sum(name, &group))
            .collect()
    };
    UsageTotals {
        fleet: Some(sum("", &measured)),
        clusters: by(|sample| &sample.cluster),
        namespaces: by(|sample| &sample.namespace),
    }
}

fn sum(name: &str, samples: &[&Sample]) -> UsageSum {
    let usage = samples
        .iter()
        .filter_map(|sample| sample.usage)
        .fold(Usage::default(), Usage::plus);
    let size = samples.iter().try_fold(Usage::default(), |size, sample| {
        Some(size.plus(sample.capacity?))
    });
    UsageSum {
        name: name.to_owned(),
        count: samples.len().try_into().unwrap_or(i32::MAX),
        cpu_millicores: usage.cpu.millis(),
        memory_bytes: usage.memory.units(),
        capacity: size
            .filter(|_| !samples.is_empty())
            .map(|size| capacity(size, Some(usage))),
    }
}

pub fn capacity(size: Usage, usage: Option<Usage>) -> Capacity {
    Capacity {
        cpu_millicores: size.cpu.millis(),
        memory_bytes: size.memory.units(),
        cpu_percent: usage.and_then(|usage| usage.cpu.percent_of(size.cpu)),
        memory_percent: usage.and_then(|usage| usage.memory.percent_of(size.memory)),
    }
}
