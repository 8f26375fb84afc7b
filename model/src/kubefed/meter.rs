//! Bounds a conversion. Its time and memory grow with objects times clusters, which the input's size does not show.

use crate::budget::Budget;
use crate::error::{Error, Result};

/// A template is copied about this often while it is converted, so it may take only that part of the budget.
const COPIES: usize = 10;
/// How many budgets all templates may add up to, when each is counted once for each of its clusters.
const RENDERINGS: usize = 20;

/// Once a method has failed, the conversion unwinds, and `verdict` has the cause.
pub struct Meter<'a> {
    budget: Budget,
    is_wanted: &'a dyn Fn() -> bool,
    kept: Budget,
    work: usize,
    failure: Option<String>,
}

impl<'a> Meter<'a> {
    pub fn new(budget: Budget, is_wanted: &'a dyn Fn() -> bool) -> Self {
        Self {
            budget,
            is_wanted,
            kept: Budget::default(),
            work: 0,
            failure: None,
        }
    }

    pub fn budget(&self) -> Budget {
        self.budget
    }

    /// Counts one rendering of a template of this weight.
    pub fn render(&mut self, weight: usize) -> Result<(), String> {
        let most = self.budget.values / COPIES;
        if weight > most {
            self.fail(format!(
                "a template may have {most} values at most, with one cluster's overrides"
            ));
        }
        self.work(weight)
    }

    pub fn work(&mut self, weight: usize) -> Result<(), String> {
        let most = self.budget.values * RENDERINGS;
        self.work += weight;
        if self.work > most {
            self.fail(format!(
                "a conversion may render {most} values at most, over all its objects and clusters"
            ));
        } else if !(self.is_wanted)() {
            self.fail("the conversion was abandoned".to_owned());
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Counts a part of the result.
    pub fn keep(&mut self, size: Budget) -> Result<(), String> {
        self.kept.add(size);
        self.hold(self.kept)
    }

    /// Checks the size of something that is held for a while.
    pub fn hold(&mut self, size: Budget) -> Result<(), String> {
        if self.budget.check(size).is_err() {
            let Budget { values, bytes } = self.budget;
            self.fail(format!(
                "a conversion may make {values} values and {} MiB of text at most",
                bytes >> 20
            ));
        }
        self.work(0)
    }

    pub fn verdict(&self) -> Result<()> {
        match &self.failure {
            Some(limit) => Err(Error::too_large(format!(
                "{limit}; split the input, or run `karmada-gateway convert`"
            ))),
            None => Ok(()),
        }
    }

    fn fail(&mut self, limit: String) {
        self.failure.get_or_insert(limit);
    }
}
