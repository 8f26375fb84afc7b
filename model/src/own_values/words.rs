//! A three-way merge of lists such as `args`, whose words repeat and mean something only in their order.

use std::ops::Range;

use serde_json::Value;
use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::merge::Winner;

/// A diff may take quadratic time, so a longer list counts as changed all through.
const MAX_WORDS: usize = 2000;

#[derive(Default)]
pub struct Merged {
    pub words: Vec<Value>,
    /// The copy has kept its words against the edit's.
    pub is_masked: bool,
    /// The edit has made a change that was the copy's own.
    pub is_echoed: bool,
}

/// The words that one side has in place of a range of the old ones.
struct Hunk<'a> {
    old: Range<usize>,
    new: &'a [Value],
    is_edit: bool,
}

pub fn merge([old, edited, copy]: [&[Value]; 3], winner: Winner) -> Merged {
    let mut all = hunks(old, copy, false);
    all.extend(hunks(old, edited, true));
    all.sort_by_key(|hunk| (hunk.old.start, hunk.old.end));

    let mut merged = Merged::default();
    let (mut done, mut rest) = (0, all.as_slice());
    while let Some(first) = rest.first() {
        let mut range = first.old.clone();
        let count = 1 + rest[1..]
            .iter()
            .take_while(|hunk| {
                let overlaps = hunk.old.start < range.end || hunk.old == range;
                if overlaps {
                    range.end = range.end.max(hunk.old.end);
                }
                overlaps
            })
            .count();
        let (group, later) = rest.split_at(count);
        let [ours, own] = [true, false].map(|is_edit| version(old, &range, group, is_edit));
        let has_grown = group
            .iter()
            .any(|hunk| !hunk.is_edit && hunk.new.len() > hunk.old.len());

        merged.words.extend_from_slice(&old[done..range.start]);
        merged.is_echoed |= ours == own;
        if ours == own || ours == old[range.clone()] {
            merged.words.extend(own);
        } else if range.is_empty() {
            merged.words.extend(own.into_iter().chain(ours));
        } else if own == old[range.clone()]
            || winner == Winner::Edit
            || ours.is_empty() && !has_grown
        {
            merged.words.extend(ours);
        } else {
            merged.is_masked = true;
            merged.words.extend(own);
        }
        (done, rest) = (range.end, later);
    }
    merged.words.extend_from_slice(&old[done..]);
    merged
}

fn hunks<'a>(old: &[Value], new: &'a [Value], is_edit: bool) -> Vec<Hunk<'a>> {
    let hunk = |old: Range<usize>, words: Range<usize>| Hunk {
        old,
        new: &new[words],
        is_edit,
    };
    if old.len().max(new.len()) > MAX_WORDS {
        return vec![hunk(0..old.len(), 0..new.len())];
    }
    let [before, after] =
        [old, new].map(|words| Vec::from_iter(words.iter().map(Value::to_string)));
    let (mut found, mut from, mut to) = (Vec::new(), 0, 0);
    for operation in capture_diff_slices(Algorithm::Myers, &before, &after) {
        let (removed, added) = (operation.old_range().len(), operation.new_range().len());
        match operation.tag() {
            DiffTag::Equal => {}
            _ if removed == added => found
                .extend((0..added).map(|at| hunk(from + at..from + at + 1, to + at..to + at + 1))),
            _ => found.push(hunk(from..from + removed, to..to + added)),
        }
        (from, to) = (from + removed, to + added);
    }
    found
}

/// What one side has in place of `range`.
fn version(old: &[Value], range: &Range<usize>, group: &[Hunk<'_>], is_edit: bool) -> Vec<Value> {
    let (mut words, mut done) = (Vec::new(), range.start);
    for hunk in group.iter().filter(|hunk| hunk.is_edit == is_edit) {
        words.extend(old[done..hunk.old.start].iter().chain(hunk.new).cloned());
        done = hunk.old.end;
    }
    words.extend_from_slice(&old[done..range.end]);
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_words_keep_their_places() {
        for (sides, expected, is_masked) in [
            (
                ["-a x", "-a x --set j=2", "-a x --set k=1"],
                "-a x --set k=1 --set j=2",
                false,
            ),
            (["-a 1 -b 1", "-a 7 -b 1", "-a 2 -b 1"], "-a 2 -b 1", true),
            (["-a 1 -b 1", "-a 1 -b 7", "-a 2 -b 1"], "-a 2 -b 7", false),
            (
                ["--set a", "--set b --set a", "--set c"],
                "--set b --set c",
                false,
            ),
            (["-r eu -v", "-v", "-r us -v"], "-v", false),
            (["-v", "-v -q", "-v -q"], "-v -q", false),
            (["", "-q", "--debug"], "--debug -q", false),
        ] {
            let [old, edited, copy] =
                sides.map(|side| Vec::from_iter(side.split_whitespace().map(Value::from)));
            let merged = merge([&old, &edited, &copy], Winner::Copy);
            let words: Vec<_> = merged.words.iter().filter_map(Value::as_str).collect();
            assert_eq!(
                (words.join(" "), merged.is_masked),
                (expected.to_owned(), is_masked),
                "{sides:?}"
            );
        }
    }
}
