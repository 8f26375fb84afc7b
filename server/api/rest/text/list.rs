//! A list of resources as kubectl's table, with columns for the cluster and for whether Karmada manages each.

use karmada_gateway_proto::v1::{ResourceItem, ResourceList};
use model::CONTROL_PLANE;
use model::text::{plain, table};

use super::footnotes;

pub struct Layout {
    pub is_wide: bool,
    pub spans_namespaces: bool,
}

pub fn list(list: &ResourceList, layout: &Layout) -> String {
    let has_namespaces =
        layout.spans_namespaces && list.items.iter().any(|item| !item.namespace.is_empty());
    let columns = list.columns.iter().enumerate();
    let shown: Vec<_> = columns
        .filter(|(_, column)| column.name != "Name" && (layout.is_wide || column.priority == 0))
        .collect();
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
        line(
            [&item.namespace, &item.name, &item.cluster, managed],
            cells.collect(),
        )
    };
    let headings = shown
        .iter()
        .map(|(_, column)| column.name.to_uppercase())
        .collect();
    let headings = line(["NAMESPACE", "NAME", "CLUSTER", "MANAGED"], headings);
    let rows = if list.items.is_empty() {
        "No resources found\n".to_owned()
    } else {
        table(
            &[headings]
                .into_iter()
                .chain(list.items.iter().map(row))
                .collect::<Vec<_>>(),
        )
    };
    rows + &footnotes(&list.clusters, &list.warnings, &list.next_page_token)
}
