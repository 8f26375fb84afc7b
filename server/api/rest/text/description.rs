//! An object with its conditions, related objects and events, as `kubectl describe` prints it.

use karmada_gateway_proto::v1::{Condition, Description};
use model::object::Object;
use model::text::{plain, table};
use model::yaml;
use serde_json::Value;

use super::{age, footnotes, headed, section};

pub fn description(description: &Description) -> String {
    let mut object: Value = description
        .object
        .as_ref()
        .and_then(|object| object.parse().ok())
        .unwrap_or_default();
    let mut text = table(&heading(description, &object));
    for (title, map) in [("Labels", "labels"), ("Annotations", "annotations")] {
        let entries = object["metadata"][map].as_object().into_iter().flatten();
        let rows: Vec<_> = entries
            .map(|(key, value)| vec![format!("{key}={}", plain(value))])
            .collect();
        text += &section(title, &table(&rows));
    }
    object.discard("/status/conditions");
    let parts = object.as_object().into_iter().flatten();
    let is_shown = |(name, part): &(&String, &Value)| {
        !["apiVersion", "kind", "metadata"].contains(&name.as_str())
            && part.as_object().is_none_or(|fields| !fields.is_empty())
    };
    for (name, part) in parts.filter(is_shown) {
        let mut letters = name.chars();
        let title: String = letters
            .next()
            .map(|first| first.to_ascii_uppercase())
            .into_iter()
            .chain(letters)
            .collect();
        text += &section(&title, &yaml::render(part).unwrap_or_default());
    }
    text += &conditions(&description.conditions);
    let pods = description.pods.iter().map(|pod| {
        [
            &pod.namespace,
            &pod.name,
            &pod.ready,
            &pod.status,
            &pod.restarts,
            &pod.node,
        ]
        .map(String::clone)
        .to_vec()
    });
    if !description.pods.is_empty() {
        text += &section(
            "Pods",
            &headed("NAMESPACE NAME READY STATUS RESTARTS NODE", pods),
        );
    }
    let events = description.events.iter().map(|event| {
        vec![
            age(event.last_seen_at),
            event.count.to_string(),
            event.r#type.clone(),
            event.reason.clone(),
            event.source.clone(),
            event.message.clone(),
        ]
    });
    if !description.events.is_empty() {
        text += &section(
            "Events",
            &headed("AGE COUNT TYPE REASON FROM MESSAGE", events),
        );
    }
    text + &footnotes(&[], &description.warnings, "")
}

fn heading(description: &Description, object: &Value) -> Vec<Vec<String>> {
    let owners: Vec<_> = description.owners.iter().map(ToString::to_string).collect();
    let facts = [
        ("Name", object.name()),
        ("Namespace", object.namespace()),
        (
            "Kind",
            &format!("{} ({})", object.kind(), object.text("/apiVersion")),
        ),
        ("Cluster", &description.cluster),
        (
            "Managed By",
            if description.managed { "Karmada" } else { "" },
        ),
        ("Owners", &owners.join(", ")),
        ("Created", object.text("/metadata/creationTimestamp")),
        ("Deleting Since", object.text("/metadata/deletionTimestamp")),
        (
            "Finalizers",
            &object
                .items("/metadata/finalizers")
                .iter()
                .map(plain)
                .collect::<Vec<_>>()
                .join(", "),
        ),
    ];
    let essentials = description
        .essentials
        .iter()
        .map(|essential| (essential.name.as_str(), essential.value.as_str()));
    let known = facts
        .into_iter()
        .chain(essentials)
        .filter(|(_, value)| !value.is_empty());
    known
        .map(|(name, value)| vec![format!("{name}:"), value.to_owned()])
        .collect()
}

pub fn conditions(conditions: &[Condition]) -> String {
    let rows = conditions.iter().map(|condition| {
        vec![
            condition.r#type.clone(),
            condition.status.clone(),
            age(condition.changed_at),
            condition.reason.clone(),
            condition.message.clone(),
        ]
    });
    match conditions {
        [] => String::new(),
        _ => section(
            "Conditions",
            &headed("TYPE STATUS AGE REASON MESSAGE", rows),
        ),
    }
}
