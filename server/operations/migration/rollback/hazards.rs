//! What releasing an object could do to it.

use karmada_gateway_proto::v1::Finding;
use model::diff::differences;
use model::finding::Code;
use model::key::Key;
use model::markers::is_managed;
use model::own_values::is_refused;
use model::services;
use model::work::Work;
use serde_json::Value;

/// A release writes the Work's manifest one last time, suspended or not.
pub fn of_release(
    key: &Key,
    cluster: &str,
    work: Option<&Work>,
    live: Option<&Value>,
) -> Option<Finding> {
    let (Some(work), Some(live)) = (work, live.filter(|live| is_managed(live))) else {
        let message = format!(
            "Karmada has not applied {key} in {cluster}, and would wait \
             for ever to release it; trace the template to see why"
        );
        return Some(Code::ObjectChanged.about(key, cluster, message));
    };
    let misfit = services::misfits(work.manifest())
        .first()
        .map(|path| format!("its type of Service takes no {path}"));
    let shifted =
        is_refused(work.manifest()).then(|| "an edit has shifted its overrides".to_owned());
    if let Some(why) = misfit.or(shifted).or(work.failure().map(str::to_owned)) {
        let message = format!(
            "{cluster} refuses the Work of {key} ({why}), and a release would wait for ever to write it once more; \
             POST the object's repair, undo the template's last edit, or remove the cause in {cluster}"
        );
        return Some(Code::ReleaseWouldStall.about(key, cluster, message));
    }
    let differences = differences(live, work.manifest());
    let path = &differences.first()?.path;
    let (code, message) = if work.is_suspended() {
        (
            Code::PendingChanges,
            format!(
                "{key} is paused in {cluster}, and releasing it would ship \
                 its pending {path}; revert the template, or resume it first"
            ),
        )
    } else {
        (
            Code::WouldChange,
            format!(
                "releasing {key} writes its Work once more, which would change {path} in {cluster}"
            ),
        )
    };
    Some(Finding {
        differences,
        ..code.about(key, cluster, message)
    })
}
