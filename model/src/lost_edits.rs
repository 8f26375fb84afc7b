//! An edit in a member that a write of Karmada's has overwritten: how to tell it, and how to put it back.

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{Difference, Finding, Job};
use serde_json::{Value, json};

use crate::diff::differences;
use crate::finding::Code;
use crate::lists::drop_void;
use crate::markers::is_managed;
use crate::object::pointer_part;
use crate::portable::portable;

/// What Karmada overwrote with the write that made `newer` of `older`, given the object as it is `now`.
///
/// Each difference has the edit as `live`, and what took its place as `proposed`.
pub fn overwritten(older: &Value, newer: &Value, now: &Value) -> Vec<Difference> {
    let mut lost = differences(older, newer);
    // Only a write that takes over or lets go is surely Karmada's.
    if is_managed(older) != is_managed(newer) {
        return lost;
    }
    // Another is Karmada's if it has lasted, unless it is a controller's that adds a label.
    let is_content = |it: &Difference| !it.path.starts_with("/metadata/");
    let since = differences(newer, now);
    let has_lasted = !since.iter().any(is_content);
    let is_undone_since = |it: &Difference| since.iter().any(|later| later.path == it.path);
    lost.retain(|it| {
        is_managed(newer)
            && has_lasted
            && (is_content(it) || it.live.is_some() && !is_undone_since(it))
    });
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
    let mut steps = Vec::new();
    for (path, edit, written) in lost.iter().flat_map(by_key) {
        let now = content.pointer(&path).cloned();
        let op = match (&now, &edit) {
            _ if now == edit => continue,
            _ if now != written => return Err(path),
            (None, _) => "add",
            (_, None) => "remove",
            _ => "replace",
        };
        steps.push(json!({"op": op, "path": path, "value": edit}));
    }
    Ok(steps)
}

/// A difference's path, edit and written value. Labels and annotations go one by one, as Karmada's lie among them.
fn by_key(difference: &Difference) -> Vec<(String, Option<Value>, Option<Value>)> {
    let value = |side: &Option<Json>| side.as_ref().and_then(|json| json.parse::<Value>().ok());
    let (path, edit, written) = (
        &difference.path,
        value(&difference.live),
        value(&difference.proposed),
    );
    match written.as_ref().and_then(Value::as_object) {
        Some(entries) if path.starts_with("/metadata/") => {
            let entry = |(key, value): (&String, &Value)| {
                (
                    format!("{path}/{}", pointer_part(key)),
                    None,
                    Some(value.clone()),
                )
            };
            entries.iter().map(entry).collect()
        }
        _ => vec![(path.clone(), edit, written)],
    }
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
        let lost = overwritten(&settings(false, json!({})), &labelled, &labelled);
        assert_eq!(
            json!(restoring(&lost, &labelled).unwrap()),
            json!([{"op": "remove", "path": "/metadata/labels/team", "value": null}])
        );
    }

    #[test]
    fn a_controllers_later_annotation_hides_no_lost_edit() {
        let written = settings(true, json!({"A": "1"}));
        let mut now = written.clone();
        now["metadata"]["annotations"] = json!({"example.com/seen": "yes"});
        for was_managed in [false, true] {
            assert_eq!(
                paths(&settings(was_managed, json!({"A": "2"})), &written, &now),
                ["/data/A"]
            );
        }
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
