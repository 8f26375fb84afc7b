//! Lines up the tables of clusters whose versions print different columns.

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::Column;

use super::chunk::Chunk;

/// Returns the union of the columns, matched by name, and moves every cell under its own.
pub fn align(chunks: &mut [Chunk]) -> Vec<Column> {
    let mut merged = Vec::new();
    let placements: Vec<_> = chunks
        .iter()
        .map(|chunk| place(&chunk.columns, &mut merged))
        .collect();
    for (chunk, places) in chunks.iter_mut().zip(placements) {
        let is_in_place = places.iter().copied().eq(0..merged.len());
        for item in chunk
            .items
            .iter_mut()
            .filter(|item| !is_in_place || item.cells.len() != merged.len())
        {
            let mut cells = vec![Json::from_text("null"); merged.len()];
            for (cell, place) in item.cells.drain(..).zip(&places) {
                cells[*place] = cell;
            }
            item.cells = cells;
        }
    }
    merged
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
            items: vec![ResourceItem {
                cells,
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
        let names: Vec<_> = align(&mut chunks)
            .into_iter()
            .map(|column| column.name)
            .collect();
        assert_eq!(names, ["Name", "Age", "Zone", "Zone"]);
        assert_eq!(json!(chunks[0].items[0].cells), json!([1, 2, null, null]));
        assert_eq!(json!(chunks[1].items[0].cells), json!([3, 5, 4, 6]));
    }
}
