//! What a call comes to know on its way that belongs in its audit record.

use std::cell::RefCell;

use super::error::Error;

#[derive(Default)]
pub struct Trail {
    /// The job that it started.
    pub job_id: String,
    /// Its failure, where the answer's status does not show that.
    pub failure: Option<Error>,
    /// The clusters that refused it.
    pub refused_by: Vec<String>,
}

tokio::task_local! {
    static TRAIL: RefCell<Trail>;
}

/// Outside a call, as in a job, this does nothing.
pub fn note(change: impl FnOnce(&mut Trail)) {
    _ = TRAIL.try_with(|trail| change(&mut trail.borrow_mut()));
}

pub async fn left_by<T>(call: impl Future<Output = T>) -> (T, Trail) {
    TRAIL
        .scope(RefCell::default(), async {
            (call.await, TRAIL.with(RefCell::take))
        })
        .await
}
