//! What a run has checked, and what it found wrong.

use std::collections::BTreeMap;

use super::cases::Case;
use super::state::text;
use crate::support::Value;

#[derive(Default)]
pub struct Tally {
    pub edits: usize,
    /// By fate, or `paused` for a write that is held.
    pub certain: BTreeMap<String, usize>,
    pub uncertain: usize,
    pub failures: usize,
    pub true_cases: Vec<Case>,
    pub false_cases: Vec<Case>,
}

impl Tally {
    pub fn count(&mut self, impact: &[Value]) {
        for entry in impact {
            if entry["certain"] != true {
                self.uncertain += 1;
                continue;
            }
            let sort = match text(entry, "/fate") {
                "created" | "updated" if entry["paused"] == true => "paused",
                fate => fate,
            };
            *self.certain.entry(sort.to_owned()).or_default() += 1;
        }
    }

    pub fn add(&mut self, other: Self) {
        self.edits += other.edits;
        for (sort, count) in other.certain {
            *self.certain.entry(sort).or_default() += count;
        }
        self.uncertain += other.uncertain;
        self.failures += other.failures;
        self.true_cases.extend(other.true_cases);
        self.false_cases.extend(other.false_cases);
    }
}
