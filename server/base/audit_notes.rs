//! What a call comes to know on its way that belongs in its audit record.

use std::cell::RefCell;

use super::error::Error;

#[derive(Default)]
pub struct AuditNotes {
    /// The job that it started.
    pub job_id: String,
    /// Its failure, where the answer's status does not show that.
    pub failure: Option<Error>,
    /// The clusters that refused it.
    pub refused_by: Vec<String>,
}

tokio::task_local! {
    static NOTES: RefCell<AuditNotes>;
}

/// Outside a call, as in a job, this does nothing.
pub fn note(change: impl FnOnce(&mut AuditNotes)) {
    _ = NOTES.try_with(|notes| change(&mut notes.borrow_mut()));
}

pub async fn left_by<T>(call: impl Future<Output = T>) -> (T, AuditNotes) {
    NOTES
        .scope(RefCell::default(), async {
            (call.await, NOTES.with(RefCell::take))
        })
        .await
}
