//! Spans of time as API servers print them in a table, such as `3d4h`.

use std::fmt::Write;

use karmada_gateway_proto::v1::Column;

/// A unit's letter, and its length in seconds.
type Unit = (char, i64);

const SECOND: Unit = ('s', 1);
const MINUTE: Unit = ('m', 60);
const HOUR: Unit = ('h', 3600);
const DAY: Unit = ('d', 86400);
const YEAR: Unit = ('y', 365 * 86400);

/// Below each limit: the unit that is printed, and the one for the remainder.
const SCALES: [(i64, Unit, Option<Unit>); 8] = [
    (2 * MINUTE.1, SECOND, None),
    (10 * MINUTE.1, MINUTE, Some(SECOND)),
    (3 * HOUR.1, MINUTE, None),
    (8 * HOUR.1, HOUR, Some(MINUTE)),
    (2 * DAY.1, HOUR, None),
    (8 * DAY.1, DAY, Some(HOUR)),
    (2 * YEAR.1, DAY, None),
    (8 * YEAR.1, YEAR, Some(DAY)),
];

pub fn print(seconds: i64, out: &mut String) {
    if seconds < -1 {
        return out.push_str("<invalid>");
    }
    let seconds = seconds.max(0);
    let scale = SCALES.iter().find(|(limit, ..)| seconds < *limit);
    let (major, minor) = scale.map_or((YEAR, None), |(_, major, minor)| (*major, *minor));
    _ = write!(out, "{}{}", seconds / major.1, major.0);
    if let Some((letter, length)) = minor.filter(|(_, length)| seconds % major.1 >= *length) {
        _ = write!(out, "{}{letter}", seconds % major.1 / length);
    }
}

pub fn parse(text: &str) -> Option<i64> {
    let parts = text.split_inclusive(|c: char| !c.is_ascii_digit());
    let seconds = parts.map(|part| {
        let units = [YEAR, DAY, HOUR, MINUTE, SECOND];
        let (letter, length) = units.iter().find(|(letter, _)| part.ends_with(*letter))?;
        Some(i64::from(part.strip_suffix(*letter)?.parse::<u32>().ok()?) * length)
    });
    let total = seconds.reduce(|sum, part| sum?.checked_add(part?));
    total.flatten()
}

/// Whether a column holds the time since something. Only this tells 5m, the minutes, from 5m, the millicores.
pub fn is_column(column: &Column) -> bool {
    column.r#type == "date"
        || column.name == "Age"
        || column.name.ends_with(" Seen")
        || column.name.starts_with("Last ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_scale_begins_and_ends_where_kubernetes_has_it() {
        let (hour, day, year) = (HOUR.1, DAY.1, YEAR.1);
        for (seconds, text) in [
            (-2, "<invalid>"),
            (-1, "0s"),
            (119, "119s"),
            (120, "2m"),
            (599, "9m59s"),
            (659, "10m"),
            (3 * hour - 1, "179m"),
            (3 * hour + 59, "3h"),
            (8 * hour - 1, "7h59m"),
            (2 * day - 1, "47h"),
            (8 * day - 1, "7d23h"),
            (2 * year - 1, "729d"),
            (8 * year - 1, "7y364d"),
            (9 * year - 1, "8y"),
        ] {
            let mut printed = String::new();
            print(seconds, &mut printed);
            assert_eq!(printed, text);
        }
    }

    #[test]
    fn only_a_span_is_read() {
        assert_eq!(parse("2d1h"), Some(49 * 3600));
        assert_eq!(["", "5", "m", "5Mi", "<none>"].map(parse), [None; 5]);
    }
}
