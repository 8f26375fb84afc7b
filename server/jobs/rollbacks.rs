//! What a job's record shows once another has taken its work back.

use std::collections::HashSet;

use karmada_gateway_proto::v1::{Job, ObjectResult, ObjectState};

/// Marks the objects that a rollback, which has succeeded, has worked on.
pub fn mark(objects: &mut [ObjectResult], rollback: &Job) {
    let is_worked_on = |result: &&ObjectResult| result.state() != ObjectState::Skipped;
    let taken_back: HashSet<_> = rollback
        .objects
        .iter()
        .filter(is_worked_on)
        .map(|result| (&result.object, result.cluster.as_str()))
        .collect();
    for result in objects {
        let was_changed = !matches!(
            result.state(),
            ObjectState::Skipped | ObjectState::Untouched
        );
        if was_changed && taken_back.contains(&(&result.object, result.cluster.as_str())) {
            result.set_state(ObjectState::Undone);
            result.message = format!("rolled back by job {}", rollback.id);
        }
    }
}
