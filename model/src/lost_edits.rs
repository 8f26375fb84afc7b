//! An edit in a member that a write of Karmada's has overwritten: how to tell it, and how to put it back.

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{Difference, Finding, Job};
use serde_json::{Value, json};

use crate::diff::differences;
use crate::finding::Code;
use crate::lists::drop_void;
use crate::markers::is_managed;
use crate::portable::portable;

/// What Karmada overwrote with the write that made `newer` of `older`, given the object as it is `now`.
///
/// Each difference has the edit as `live`, and what took its place as `proposed`.
pub fn overwritten(older: &Value, newer: &Value, now: &Value) -> Vec<Difference> {
    let may_be_karmadas =
        (is_managed(older) || is_managed(newer)) && differences(newer, now).is_empty();
    if !may_be_karmadas {
        return Vec::new();
    }
    let mut lost = differences(older, newer);
    // Only a write that takes over or lets go is surely Karmada's. Another may be a controller's, adding a label.
    if is_managed(older) == is_managed(newer) {
        lost.retain(|it| it.live.is_some() || !it.path.starts_with("/metadata/"));
    }
    lost
}

/// The edits that a job has failed for.
pub fn of_job(job: &Job) -> Vec<Finding> {
    let findings = job.error.iter().flat_map(|error| &error.findings);
    findings
        .filter(|found| found.code == Code::EditLost.name())
        .cloned()
        .collect()
}

/// The JSON patch that puts a lost edit back into `object`; no step is needed for what is back already.
///
/// The error is a path that has been given a third value since.
pub fn restoring(lost: &[Difference], object: &Value) -> Result<Vec<Value>, String> {
    let mut content = portable(object);
    drop_void(&mut content);
    let value = |side: &Option<Json>| side.as_ref().and_then(|json| json.parse::<Value>().ok());
    let mut steps = Vec::new();
    for Difference {
        path,
        live,
        proposed,
    } in lost
    {
        let (now, edit) = (content.pointer(path).cloned(), value(live));
        let op = match (&now, &edit) {
            _ if now == edit => continue,
            _ if now != value(proposed) => return Err(path.clone()),
            (None, _) => "add",
            (_, None) => "remove",
            _ => "replace",
        };
        steps.push(json!({"op": op, "path": path, "value": edit}));
    }
    Ok(steps)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(is_managed: bool, data: Value) -> Value {
        let labels = if is_managed {
            json!({"karmada.io/managed": "true"})
        } else {
            json!({})
        };
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "labels": labels}, "data": data})
    }

    fn paths(older: &Value, newer: &Value, now: &Value) -> Vec<String> {
        overwritten(older, newer, now)
            .into_iter()
            .map(|it| it.path)
            .collect()
    }

    #[test]
    fn an_edit_is_lost_to_a_takeover_a_correction_or_a_release_and_not_to_its_own_author() {
        let [planned, edited] =
            ["1", "2"].map(|value| move |is_managed| settings(is_managed, json!({"A": value})));
        for (was_managed, is_managed) in [(false, true), (true, true), (true, false)] {
            let written = planned(is_managed);
            assert_eq!(paths(&edited(was_managed), &written, &written), ["/data/A"]);
            assert_eq!(paths(&planned(was_managed), &written, &written), [""; 0]);
        }
        assert_eq!(
            paths(&edited(false), &planned(false), &planned(true)),
            [""; 0]
        );
        assert_eq!(
            paths(&planned(true), &edited(true), &planned(true)),
            [""; 0]
        );
    }

    #[test]
    fn a_label_that_comes_back_is_a_lost_edit_only_in_a_write_that_is_surely_karmadas() {
        let mut labelled = settings(true, json!({}));
        labelled["metadata"]["labels"]["team"] = "a".into();
        assert_eq!(
            paths(&settings(true, json!({})), &labelled, &labelled),
            [""; 0]
        );
        assert_eq!(
            paths(&settings(false, json!({})), &labelled, &labelled),
            ["/metadata/labels"]
        );
    }

    #[test]
    fn restoring_undoes_each_kind_of_difference_once_and_spares_a_later_edit() {
        let edited = settings(false, json!({"changed": "2", "added": "x"}));
        let written = settings(true, json!({"changed": "1", "removed": "y"}));
        let lost = overwritten(&edited, &written, &written);
        let mut restored = written.clone();
        let steps: json_patch::Patch =
            serde_json::from_value(restoring(&lost, &written).unwrap().into()).unwrap();
        json_patch::patch(&mut restored, &steps).unwrap();
        assert_eq!(restored["data"], edited["data"]);
        assert_eq!(restoring(&lost, &restored), Ok(Vec::new()));
        let later = settings(true, json!({"changed": "3", "removed": "y"}));
        assert_eq!(restoring(&lost, &later), Err("/data/changed".to_owned()));
    }
}
