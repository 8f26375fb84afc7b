//! Lines up the tables of clusters whose versions print different columns.

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{Column, ResourceItem};

use crate::fleet::Chunk;

/// The union of the clusters' columns, matched by name.
#[derive(Clone, Default)]
pub struct Columns(Vec<Column>);

/// Where one cluster's cells go among all columns.
pub struct Layout {
    places: Vec<usize>,
    width: usize,
    is_in_place: bool,
}

impl Columns {
    pub fn of<'a>(chunks: impl IntoIterator<Item = &'a Chunk>) -> Self {
        let mut columns = Self::default();
        columns.add(chunks);
        columns
    }

    pub fn add<'a>(&mut self, chunks: impl IntoIterator<Item = &'a Chunk>) {
        for chunk in chunks {
            place(&chunk.columns, &mut self.0);
        }
    }

    /// Adds those of a cluster's columns that are new.
    pub fn layout(&mut self, columns: &[Column]) -> Layout {
        let places = place(columns, &mut self.0);
        let width = self.0.len();
        Layout {
            is_in_place: places.iter().copied().eq(0..width),
            places,
            width,
        }
    }

    pub fn as_slice(&self) -> &[Column] {
        &self.0
    }
}

impl Layout {
    /// Moves every cell under its own column.
    pub fn arrange(&self, mut item: ResourceItem) -> ResourceItem {
        if !self.is_in_place || item.cells.len() != self.width {
            let mut cells = vec![Json::from_text("null"); self.width];
            for (cell, place) in item.cells.drain(..).zip(&self.places) {
                cells[*place] = cell;
            }
            item.cells = cells;
        }
        item
    }
}

impl From<Columns> for Vec<Column> {
    fn from(columns: Columns) -> Self {
        columns.0
    }
}

/// The index in `merged` of each column, adding those that it lacks. A CRD may use a name twice.
fn place(columns: &[Column], merged: &mut Vec<Column>) -> Vec<usize> {
    let mut places = Vec::new();
    for column in columns {
        let known = (0..merged.len())
            .find(|place| merged[*place].name == column.name && !places.contains(place));
        places.push(known.unwrap_or_else(|| {
            merged.push(column.clone());
            merged.len() - 1
        }));
    }
    places
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fleet::Row;

    fn chunk(cells: &[(&str, i32)]) -> Chunk {
        let columns = cells.iter().map(|(name, _)| Column {
            name: (*name).into(),
            ..Default::default()
        });
        let cells = cells
            .iter()
            .map(|(_, value)| Json::from(&json!(value)))
            .collect();
        Chunk {
            columns: columns.collect(),
            rows: vec![Row {
                item: ResourceItem {
                    cells,
                    ..Default::default()
                },
                ..Default::default()
            }],
            ..Default::default()
        }
    }

    #[test]
    fn cells_follow_their_column_name() {
        let chunks = [
            chunk(&[("Name", 1), ("Age", 2)]),
            chunk(&[("Name", 3), ("Zone", 4), ("Age", 5), ("Zone", 6)]),
        ];
        let mut columns = Columns::of(&chunks);
        let items = chunks.map(|mut chunk| {
            columns
                .layout(&chunk.columns)
                .arrange(chunk.rows.remove(0).item)
        });
        let names: Vec<_> = Vec::from(columns)
            .into_iter()
            .map(|column| column.name)
            .collect();
        assert_eq!(names, ["Name", "Age", "Zone", "Zone"]);
        assert_eq!(json!(items[0].cells), json!([1, 2, null, null]));
        assert_eq!(json!(items[1].cells), json!([3, 5, 4, 6]));
    }
}
