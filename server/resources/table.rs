//! Lines up the tables of clusters whose versions print different columns.

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::Column;

use super::chunk::Chunk;

/// The union of the clusters' columns, matched by name.
#[derive(Default)]
pub struct Columns(Vec<Column>);

impl Columns {
    pub fn of<'a>(chunks: impl IntoIterator<Item = &'a Chunk>) -> Self {
        let mut merged = Vec::new();
        for chunk in chunks {
            place(&chunk.columns, &mut merged);
        }
        Self(merged)
    }

    /// Moves every cell under its own column.
    pub fn arrange(&mut self, chunk: &mut Chunk) {
        let places = place(&chunk.columns, &mut self.0);
        let width = self.0.len();
        let is_in_place = places.iter().copied().eq(0..width);
        let items = chunk.rows.iter_mut().map(|row| &mut row.item);
        for item in items.filter(|item| !is_in_place || item.cells.len() != width) {
            let mut cells = vec![Json::from_text("null"); width];
            for (cell, place) in item.cells.drain(..).zip(&places) {
                cells[*place] = cell;
            }
            item.cells = cells;
        }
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
    use karmada_gateway_proto::v1::ResourceItem;
    use serde_json::json;

    use super::*;
    use crate::resources::chunk::Row;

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
        let mut chunks = [
            chunk(&[("Name", 1), ("Age", 2)]),
            chunk(&[("Name", 3), ("Zone", 4), ("Age", 5), ("Zone", 6)]),
        ];
        let mut columns = Columns::of(&chunks);
        chunks.iter_mut().for_each(|chunk| columns.arrange(chunk));
        let names: Vec<_> = Vec::from(columns)
            .into_iter()
            .map(|column| column.name)
            .collect();
        assert_eq!(names, ["Name", "Age", "Zone", "Zone"]);
        assert_eq!(
            json!(chunks[0].rows[0].item.cells),
            json!([1, 2, null, null])
        );
        assert_eq!(json!(chunks[1].rows[0].item.cells), json!([3, 5, 4, 6]));
    }
}
