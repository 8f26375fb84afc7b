//! What a call comes to know on its way that belongs in its audit record.

use std::cell::RefCell;

use karmada_gateway_proto::v1::AuditedObject;

use super::error::Error;

/// How many objects a record names.
pub const MAX_OBJECTS: usize = 100;

#[derive(Default)]
pub struct AuditNotes {
    /// The job that it started.
    pub job_id: String,
    /// Its failure, where the answer's status does not show that.
    pub failure: Option<Error>,
    /// The clusters that refused it.
    pub refused_by: Vec<String>,
    /// What its plan changes, once that has passed the gate.
    pub changes: Vec<AuditedObject>,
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
