//! A list of resources as kubectl's table, with columns for the cluster and for whether Karmada manages each.

use karmada_gateway_proto::v1::{Column, ResourceItem, ResourceList};
use model::CONTROL_PLANE;
use model::text::{plain, table};

use super::footnotes;

pub struct Layout {
    pub is_wide: bool,
    pub spans_namespaces: bool,
}

/// Each type of a list of several has a table of its own.
pub fn list(list: &ResourceList, layout: &Layout) -> String {
    let by_type = list.items.chunk_by(|a, b| a.r#type == b.r#type);
    let rows = match Vec::from_iter(by_type.map(|items| rows(&list.columns, items, layout))) {
        tables if tables.is_empty() => "No resources found\n".to_owned(),
        tables => tables.join("\n"),
    };
    rows + &footnotes(&list.clusters, &list.warnings, &list.next_page_token)
}

fn rows(columns: &[Column], items: &[ResourceItem], layout: &Layout) -> String {
    let has_namespaces =
        layout.spans_namespaces && items.iter().any(|item| !item.namespace.is_empty());
    let is_used = |index: usize| {
        let has_it = |item: &ResourceItem| {
            item.cells
                .get(index)
                .is_some_and(|cell| cell.as_str() != "null")
        };
        items
            .iter()
            .any(|item| item.r#type.is_none() || has_it(item))
    };
    let columns = columns
        .iter()
        .enumerate()
        .filter(|(index, _)| is_used(*index));
    let mut shown: Vec<_> = columns
        .filter(|(_, column)| column.name != "Name" && (layout.is_wide || column.priority == 0))
        .collect();
    if items.iter().any(|item| item.r#type.is_some()) {
        // Every type has an age, which would otherwise come before a later type's own columns.
        shown.sort_by_key(|(_, column)| (column.priority, column.name == "Age"));
    }
    let line = |[namespace, name, cluster, managed]: [&str; 4], cells: Vec<String>| {
        let start = has_namespaces
            .then_some(namespace)
            .into_iter()
            .chain([name, cluster]);
        start
            .map(str::to_owned)
            .chain(cells)
            .chain([managed.to_owned()])
            .collect::<Vec<_>>()
    };
    let row = |item: &ResourceItem| {
        let cell = |index: usize| {
            item.cells
                .get(index)
                .and_then(|cell| cell.parse().ok())
                .map(|cell| plain(&cell))
        };
        let cells = shown
            .iter()
            .map(|(index, _)| cell(*index).unwrap_or_default());
        let managed = match (item.cluster == CONTROL_PLANE, item.managed) {
            (true, _) => "-",
            (false, true) => "Y",
            (false, false) => "N",
        };
        let name = item
            .r#type
            .iter()
            .chain([&item.name])
            .cloned()
            .collect::<Vec<_>>()
            .join("/");
        line(
            [&item.namespace, &name, &item.cluster, managed],
            cells.collect(),
        )
    };
    let headings = shown
        .iter()
        .map(|(_, column)| column.name.to_uppercase())
        .collect();
    let headings = line(["NAMESPACE", "NAME", "CLUSTER", "MANAGED"], headings);
    table(
        &[headings]
            .into_iter()
            .chain(items.iter().map(row))
            .collect::<Vec<_>>(),
    )
}
