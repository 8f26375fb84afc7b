//! The fleet's health and its inventory.

use karmada_gateway_proto::v1::{App, FleetHealth, HealthItem, Inventory, Variant};
use model::text::{counted, plain, printable, some_of};

use super::{age, footnotes, headed, indented};

pub fn health(health: &FleetHealth) -> String {
    let row = |item: &HealthItem| {
        let urgency = format!("{:?}", item.urgency()).to_lowercase();
        vec![
            urgency,
            item.code.clone(),
            item.cluster.clone(),
            age(item.since),
            item.message.clone(),
        ]
    };
    let rows = match (health.items.is_empty(), health.partial) {
        (true, false) => "Nothing is wrong\n".to_owned(),
        (true, true) => "Nothing is wrong in what could be read\n".to_owned(),
        _ => {
            let steps = health
                .items
                .iter()
                .map(|item| format!("Next: {}", item.next_step));
            with_details(
                &headed(
                    "URGENCY CODE CLUSTER AGE CAUSE",
                    health.items.iter().map(row),
                ),
                steps,
            )
        }
    };
    rows + &footnotes(&[], &health.warnings, &health.next_page_token)
}

pub fn inventory(inventory: &Inventory) -> String {
    let row = |app: &App| {
        let object = app.object.clone().unwrap_or_default();
        let managed = match app.unmanaged_in.len() {
            0 => "yes",
            count if count < app.clusters.len() => "partly",
            _ => "no",
        };
        let alike = match (app.alike, app.not_compared.is_empty()) {
            (false, _) => "no",
            (true, true) => "yes",
            (true, false) => "as far as read",
        };
        let owners = Vec::from_iter(app.owners.iter().map(|owner| {
            format!("{} {}", owner.tool, owner.name)
                .trim_end()
                .to_owned()
        }));
        let name = format!("{}/{}", object.kind, object.name);
        vec![
            object.namespace,
            name,
            some_of(&app.clusters),
            managed.into(),
            alike.into(),
            owners.join(", "),
        ]
    };
    let rows = match inventory.items.as_slice() {
        [] => "No apps found\n".to_owned(),
        apps => with_details(
            &headed(
                "NAMESPACE APP CLUSTERS MANAGED ALIKE OWNER",
                apps.iter().map(row),
            ),
            apps.iter().map(details),
        ),
    };
    rows + &footnotes(
        &inventory.clusters,
        &inventory.warnings,
        &inventory.next_page_token,
    )
}

/// A table with a block indented below each row.
fn with_details(table: &str, details: impl Iterator<Item = String>) -> String {
    let blocks = [String::new()].into_iter().chain(details);
    table
        .lines()
        .zip(blocks)
        .map(|(row, block)| format!("{row}\n{}", indented(&block)))
        .collect()
}

fn details(app: &App) -> String {
    let mut lines = Vec::from_iter(
        (!app.companions.is_empty()).then(|| format!("With: {}", some_of(&app.companions))),
    );
    lines.extend(app.variants.iter().map(variant));
    lines.extend(
        (!app.not_compared.is_empty())
            .then(|| format!("Not compared: {}", some_of(&app.not_compared))),
    );
    lines.extend(
        app.findings
            .iter()
            .map(|finding| format!("{}: {}", finding.code, finding.message)),
    );
    lines.extend(app.adoption.iter().filter_map(|it| {
        Some(format!(
            "Adopt: POST {} {}",
            it.path,
            it.request.as_ref()?.as_str()
        ))
    }));
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn variant(variant: &Variant) -> String {
    let (object, clusters) = (
        variant.object.clone().unwrap_or_default(),
        some_of(&variant.clusters),
    );
    let shown = |value: &Option<karmada_gateway_proto::Json>| {
        value
            .as_ref()
            .and_then(|json| json.parse().ok())
            .map_or("absent".to_owned(), |value| {
                format!("{:.80}", plain(&value))
            })
    };
    match variant.fields.as_slice() {
        [] => format!("Differs: {clusters} lacks {object}"),
        [field] => format!(
            "Differs: {object} in {clusters}: {} is {}, not {}",
            field.path,
            shown(&field.value),
            shown(&field.common)
        ),
        fields => format!(
            "Differs: {object} in {clusters}: {}, {}",
            counted(fields.len(), "field"),
            some_of(fields.iter().map(|it| &it.path))
        ),
    }
}
