//! What is left of a job, as a retry or an approval plans it again.

use std::collections::BTreeSet;

use karmada_gateway_proto::v1::ObjectResult;
use serde_json::Value;

use super::review::Review;

pub struct Remainder {
    pub review: Review,
    /// The job's objects as they are at a start, if they are other than they were.
    pub objects: Option<Vec<ObjectResult>>,
}

impl From<Review> for Remainder {
    fn from(review: Review) -> Self {
        Self {
            review,
            objects: None,
        }
    }
}

/// A remainder, with what its operation now stores.
pub struct Replan {
    pub remainder: Remainder,
    pub input: Value,
    pub locks: BTreeSet<String>,
    pub steps: Vec<String>,
    pub awaits_approval_first: bool,
}
