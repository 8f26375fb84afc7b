//! The usage of pods and nodes, as `kubectl top` prints it.

use karmada_gateway_proto::v1::{
    Capacity, PodUsage, TopNodesResponse, TopPodsResponse, UsageSum, UsageTotals,
};

use super::{footnotes, headed};

const UNKNOWN: &str = "<unknown>";

fn cpu(millicores: i64) -> String {
    format!("{millicores}m")
}

fn memory(bytes: i64) -> String {
    format!("{}Mi", bytes >> 20)
}

pub fn top_pods(top: &TopPodsResponse) -> String {
    let has_containers = top.items.iter().any(|pod| !pod.containers.is_empty());
    let rows = |pod: &PodUsage| {
        let row = |container: Option<&String>, millicores, bytes| {
            let names = [&pod.namespace, &pod.name]
                .into_iter()
                .chain(container)
                .chain([&pod.cluster]);
            names
                .cloned()
                .chain([cpu(millicores), memory(bytes)])
                .collect::<Vec<_>>()
        };
        if has_containers {
            pod.containers
                .iter()
                .map(|container| {
                    row(
                        Some(&container.name),
                        container.cpu_millicores,
                        container.memory_bytes,
                    )
                })
                .collect()
        } else {
            vec![row(None, pod.cpu_millicores, pod.memory_bytes)]
        }
    };
    let pod = if has_containers { "POD " } else { "" };
    headed(
        &format!("NAMESPACE {pod}NAME CLUSTER CPU(cores) MEMORY(bytes)"),
        top.items.iter().flat_map(rows),
    ) + &totals(top.totals.as_ref(), "PODS")
        + &footnotes(&top.clusters, &top.warnings, &top.next_page_token)
}

pub fn top_nodes(top: &TopNodesResponse) -> String {
    let rows = top.items.iter().map(|node| {
        let Capacity {
            cpu_percent,
            memory_percent,
            ..
        } = node.capacity.unwrap_or_default();
        let percent = |percent: Option<i32>| percent.map(|percent| format!("{percent}%"));
        let figures = [
            node.cpu_millicores.map(cpu),
            percent(cpu_percent),
            node.memory_bytes.map(memory),
            percent(memory_percent),
        ];
        let figures = figures.map(|figure| figure.unwrap_or_else(|| UNKNOWN.to_owned()));
        [node.name.clone(), node.cluster.clone()]
            .into_iter()
            .chain(figures)
            .collect()
    });
    headed("NAME CLUSTER CPU(cores) CPU% MEMORY(bytes) MEMORY%", rows)
        + &totals(top.totals.as_ref(), "NODES")
        + &footnotes(&top.clusters, &top.warnings, &top.next_page_token)
}

fn totals(totals: Option<&UsageTotals>, counted: &str) -> String {
    let Some(totals) = totals.filter(|totals| !totals.clusters.is_empty()) else {
        return String::new();
    };
    let groups = [
        ("cluster ", &totals.clusters[..]),
        ("namespace ", &totals.namespaces),
        ("all", totals.fleet.as_slice()),
    ];
    let rows = groups.into_iter().flat_map(|(label, sums)| {
        sums.iter().map(move |sum: &UsageSum| {
            vec![
                format!("{label}{}", sum.name),
                sum.count.to_string(),
                cpu(sum.cpu_millicores),
                memory(sum.memory_bytes),
            ]
        })
    });
    format!(
        "\n{}",
        headed(&format!("TOTAL {counted} CPU(cores) MEMORY(bytes)"), rows)
    )
}
