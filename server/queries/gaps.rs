//! Lets an answer of many parts go on without one, and say so.

use crate::base::error::Result;

#[derive(Default)]
pub struct Gaps(Vec<String>);

impl Gaps {
    /// The part; or `None`, and a warning that names `what` is missing and why.
    pub fn allow<T>(&mut self, what: &str, part: Result<T>) -> Option<T> {
        part.map_err(|error| {
            self.0
                .push(format!("{what} could not be read: {}", error.detail))
        })
        .ok()
    }

    pub fn note(&mut self, warning: String) {
        self.0.push(warning);
    }

    pub fn into_warnings(self) -> Vec<String> {
        self.0
    }
}
