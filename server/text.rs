//! Plain text for a terminal.

const GAP: usize = 3;

/// Text from a cluster on one line, with nothing in it that a terminal would obey.
pub fn printable(text: &str) -> String {
    text.chars().fold(String::new(), |mut safe, character| {
        match character.is_control() {
            true => safe.extend(character.escape_default()),
            false => safe.push(character),
        }
        safe
    })
}

/// Rows of cells as aligned columns, in kubectl's manner.
pub fn table(rows: &[Vec<String>]) -> String {
    let rows: Vec<Vec<_>> = rows
        .iter()
        .map(|row| row.iter().map(|cell| printable(cell)).collect())
        .collect();
    let columns = rows.iter().map(Vec::len).max().unwrap_or_default();
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell| cell.chars().count())
            .max()
    };
    let widths: Vec<_> = (0..columns)
        .map(|column| width(column).unwrap_or_default() + GAP)
        .collect();
    let mut text = String::new();
    for row in &rows {
        let padded = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| cell.clone() + &" ".repeat(width - cell.chars().count()));
        text += padded.collect::<String>().trim_end();
        text.push('\n');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_and_escape_sequences_stay_text() {
        let rows =
            [["NAME", "NOTE"], ["zo\u{eb}", "\x1b[2J\n"]].map(|row| row.map(String::from).to_vec());
        assert_eq!(table(&rows), "NAME   NOTE\nzo\u{eb}    \\u{1b}[2J\\n\n");
    }
}
