//! An object's way from its template to each member.

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{ClusterTrace, ObjectRef, ReleaseHealth, Trace};
use model::text::{printable, table};

use super::description::conditions;
use super::{footnotes, section};

pub fn trace(trace: &Trace) -> String {
    let mut text = printable(&trace.summary) + "\n\n";
    text += &section(
        "Claim",
        trace.claim.as_ref().map_or("", |claim| &claim.explanation),
    );
    if let Some(binding) = &trace.binding {
        text += &section(
            "Binding",
            &format!(
                "{}\n{}",
                name(&binding.object),
                conditions(&binding.conditions)
            ),
        );
    }
    for cluster in &trace.clusters {
        let stale = if cluster.stale { ", stale" } else { "" };
        let health = match cluster.health() {
            ReleaseHealth::Progressing => ", not healthy",
            ReleaseHealth::Failed => ", stuck",
            _ => "",
        };
        let title = format!(
            "{} ({}{health}{stale})",
            cluster.name,
            format!("{:?}", cluster.state()).to_lowercase()
        );
        text += &section(
            &title,
            &format!(
                "{}\n{}",
                printable(&cluster.explanation),
                table(&details(cluster))
            ),
        );
    }
    if let Some(ready) = trace.ready_replicas {
        text += &format!("Ready replicas: {ready}\n");
    }
    let statuses: Vec<_> = trace
        .clusters
        .iter()
        .filter_map(|cluster| cluster.status.clone())
        .collect();
    text + &footnotes(&statuses, &trace.warnings, "")
}

fn details(cluster: &ClusterTrace) -> Vec<Vec<String>> {
    let overrides = cluster.overrides.iter().map(|applied| {
        let standing = applied.error.as_deref().unwrap_or(if applied.applied {
            "applied"
        } else {
            "not applied"
        });
        (
            "Override:",
            format!("{}: {standing}", name(&applied.policy)),
        )
    });
    let work = cluster
        .work
        .iter()
        .map(|work| ("Carrier:", name(&work.object)));
    let differences = cluster
        .live
        .iter()
        .flat_map(|live| &live.differences)
        .map(|entry| {
            let [live, proposed] = [&entry.live, &entry.proposed]
                .map(|value| value.as_ref().map_or("nothing", Json::as_str));
            (
                "Differs:",
                format!("{} is {live}, and {proposed} in the Work", entry.path),
            )
        });
    overrides
        .chain(work)
        .chain(differences)
        .map(|(label, text)| vec![label.to_owned(), text])
        .collect()
}

fn name(object: &Option<ObjectRef>) -> String {
    object.as_ref().map(ToString::to_string).unwrap_or_default()
}
