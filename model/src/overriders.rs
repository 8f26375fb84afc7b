//! What a rule of an override policy does to an object. Errors name paths, never values.

use serde_json::{Value, json};

use crate::budget::Budget;
use crate::cluster::Cluster;
use crate::image::Image;
use crate::lists::align;
use crate::object::Object;
use crate::own_values::rules::is_gateways;
use crate::policy::OverridePolicy;
use crate::yaml;

type Outcome = Result<(), String>;

/// Runs the rules of `policy` that address `cluster`.
pub fn apply_policy(policy: &OverridePolicy, cluster: &Cluster, object: &mut Value) -> Outcome {
    policy
        .overriders_for(cluster)
        .try_for_each(|overriders| apply(overriders, object))
}

/// A template as one member gets it, under these policies in their order.
pub fn render(
    mut template: Value,
    policies: &[&OverridePolicy],
    cluster: &Cluster,
) -> Result<Value, String> {
    for policy in policies {
        apply_policy(policy, cluster, &mut template).map_err(|why| {
            let advice = if is_gateways(policy) {
                "; POST the object's repair to deliver the edit"
            } else {
                ""
            };
            format!(
                "{} fails, so Karmada does not update the Work: {why}{advice}",
                policy.reference()
            )
        })?;
    }
    Ok(template)
}

/// Lays out the documents that field overriders patch as `render` does, so that the two compare.
pub fn normalize_embedded(manifest: &mut Value, policies: &[&OverridePolicy], cluster: &Cluster) {
    let rules = policies
        .iter()
        .flat_map(|policy| policy.overriders_for(cluster));
    for overrider in rules.flat_map(|overriders| overriders.items("/fieldOverrider")) {
        if let Some(Value::String(text)) = manifest.pointer_mut(overrider.text("/fieldPath"))
            && let Ok(document) = yaml::parse::<Value>(text, Budget::REQUEST)
        {
            *text = document.to_string();
        }
    }
}

/// The first path of a policy that leads through one element of a list in `old`, and through another in `new`.
pub fn misdirected_path(
    policy: &OverridePolicy,
    cluster: &Cluster,
    old: &Value,
    new: &Value,
) -> Option<String> {
    let (mut old, mut new) = (old.clone(), new.clone());
    let kinds = [
        ("imageOverrider", "/predicate/path"),
        ("fieldOverrider", "/fieldPath"),
        ("plaintext", "/path"),
    ];
    for overriders in policy.overriders_for(cluster) {
        for (kind, field) in kinds {
            for step in overriders[kind].items("") {
                let path = step.text(field);
                // An insertion harms no element, wherever it lands.
                let is_insertion = kind == "plaintext" && step["operator"] == "add";
                let through = path
                    .rsplit_once('/')
                    .filter(|_| is_insertion)
                    .map_or(path, |(parent, _)| parent);
                if leads_elsewhere(through, &old, &new) {
                    return Some(path.to_owned());
                }
                [&mut old, &mut new]
                    .into_iter()
                    .try_for_each(|object| apply(&json!({kind: [step]}), object))
                    .ok()?;
            }
        }
    }
    None
}

fn leads_elsewhere(path: &str, old: &Value, new: &Value) -> bool {
    path.match_indices('/').any(|(end, _)| {
        let (list, rest) = (&path[..end], &path[end + 1..]);
        let index = rest
            .split('/')
            .next()
            .and_then(|part| part.parse::<usize>().ok());
        let origins = align(
            list.rsplit('/').next().unwrap_or_default(),
            old.items(list),
            new.items(list),
        );
        index.is_some_and(|index| {
            index < old.items(list).len()
                && origins
                    .get(index)
                    .is_some_and(|origin| *origin != Some(index))
        })
    })
}

/// Runs one rule's overriders, in Karmada's fixed order.
pub fn apply(overriders: &Value, object: &mut Value) -> Outcome {
    for overrider in overriders.items("/imageOverrider") {
        override_images(overrider, object)?;
    }
    for field in ["command", "args"] {
        for overrider in overriders.items(&format!("/{field}Overrider")) {
            override_words(overrider, field, object);
        }
    }
    for map in ["labels", "annotations"] {
        for overrider in overriders.items(&format!("/{map}Overrider")) {
            override_metadata(overrider, map, object);
        }
    }
    for overrider in overriders.items("/fieldOverrider") {
        override_embedded(overrider, object)?;
    }
    patch(overriders.items("/plaintext"), "/path", object)
}

/// Where the containers are that Karmada finds by itself. It finds none in a CronJob.
fn containers_path(object: &Value) -> Option<&'static str> {
    match object.kind() {
        "Pod" => Some("/spec/containers"),
        "Deployment" | "ReplicaSet" | "DaemonSet" | "StatefulSet" | "Job" => {
            Some("/spec/template/spec/containers")
        }
        _ => None,
    }
}

fn override_images(overrider: &Value, object: &mut Value) -> Outcome {
    let paths: Vec<_> = match (
        overrider["predicate"]["path"].as_str(),
        containers_path(object),
    ) {
        (Some(path), _) => vec![path.to_owned()],
        (None, Some(list)) => (0..object.items(list).len())
            .map(|index| format!("{list}/{index}/image"))
            .collect(),
        (None, None) => Vec::new(),
    };
    for path in paths {
        let Some(Value::String(name)) = object.pointer_mut(&path) else {
            return Err(format!("there is no image at {path}"));
        };
        let mut image = Image::parse(name);
        let part = match overrider.text("/component") {
            "Registry" => &mut image.registry,
            "Repository" => &mut image.repository,
            _ => &mut image.version,
        };
        match overrider.text("/operator") {
            "add" => *part += overrider.text("/value"),
            "replace" => overrider.text("/value").clone_into(part),
            _ => part.clear(),
        }
        *name = image.to_string();
    }
    Ok(())
}

fn override_words(overrider: &Value, field: &str, object: &mut Value) {
    let containers =
        containers_path(object).and_then(|list| object.pointer_mut(list)?.as_array_mut());
    let named = containers
        .into_iter()
        .flatten()
        .filter(|container| container["name"] == overrider["containerName"]);
    for container in named.filter_map(Value::as_object_mut) {
        let mut words = container
            .get(field)
            .map(|words| words.items("").to_vec())
            .unwrap_or_default();
        let given = overrider.items("/value");
        match overrider.text("/operator") {
            "add" => words.extend_from_slice(given),
            "remove" => words.retain(|word| !given.contains(word)),
            _ => {}
        }
        container.insert(field.to_owned(), words.into());
    }
}

fn override_metadata(overrider: &Value, map: &str, object: &mut Value) {
    for (key, value) in overrider["value"].as_object().into_iter().flatten() {
        match overrider.text("/operator") {
            "remove" => object.keep_keys(&format!("/metadata/{map}"), |kept| kept != key),
            "replace" if object["metadata"][map][key].is_null() => {}
            _ => object.set_metadata(map, key, value.text("")),
        }
    }
}

/// Patches a document that is held in a string. Its layout comes out differently from Karmada's.
fn override_embedded(overrider: &Value, object: &mut Value) -> Outcome {
    let path = overrider.text("/fieldPath");
    let Some(Value::String(text)) = object.pointer_mut(path) else {
        return Err(format!("there is no string at {path}"));
    };
    let (format, document) = match overrider.items("/yaml") {
        [] => ("json", serde_json::from_str(text).ok()),
        _ => ("yaml", yaml::parse(text, Budget::REQUEST).ok()),
    };
    let mut document =
        document.ok_or_else(|| format!("the string at {path} is not {}", format.to_uppercase()))?;
    patch(overrider[format].items(""), "/subPath", &mut document)
        .map_err(|why| format!("within {path}, {why}"))?;
    *text = document.to_string();
    Ok(())
}

fn patch(steps: &[Value], path_field: &str, document: &mut Value) -> Outcome {
    for step in steps {
        let operator = step.text("/operator");
        let path = step.text(path_field);
        let operation = json!({"op": operator, "path": path, "value": step["value"]});
        let fault = match serde_json::from_value(operation) {
            Err(_) => "the path is not a JSON Pointer",
            Ok(operation)
                if json_patch::patch(document, std::slice::from_ref(&operation)).is_ok() =>
            {
                continue;
            }
            Ok(_) if operator == "add" => "its parent does not exist",
            Ok(_) => "there is no such field",
        };
        return Err(format!("{operator} {path}: {fault}"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn overridden(overriders: Value) -> Result<Value, String> {
        let mut pod = json!({"kind": "Pod", "metadata": {"labels": {"a": "1", "b": "2"}}, "data": {"c": "x: 1"},
            "spec": {"containers": [{"name": "main", "image": "old.example.com:5000/team/web:1", "args": ["-a", "-b"]}]}});
        apply(&overriders, &mut pod).map(|()| pod)
    }

    #[test]
    fn each_overrider_edits_its_part_and_plaintext_comes_last() {
        let pod = overridden(json!({
            "plaintext": [{"operator": "add", "path": "/spec/containers/0/args/-", "value": "last"}],
            "imageOverrider": [{"component": "Registry", "operator": "remove"}, {"component": "Tag", "operator": "add", "value": "-eu"}],
            "argsOverrider": [{"containerName": "main", "operator": "remove", "value": ["-a"]}],
            "commandOverrider": [{"containerName": "main", "operator": "add", "value": ["run"]}],
            "labelsOverrider": [{"operator": "replace", "value": {"a": "9", "absent": "9"}}, {"operator": "remove", "value": {"b": ""}}],
            "fieldOverrider": [{"fieldPath": "/data/c", "yaml": [{"subPath": "/x", "operator": "replace", "value": 2}]}],
        })).unwrap();
        assert_eq!(
            pod["spec"]["containers"][0],
            json!({"name": "main", "image": "team/web:1-eu", "command": ["run"], "args": ["-b", "last"]})
        );
        assert_eq!(
            (&pod["metadata"]["labels"], pod.text("/data/c")),
            (&json!({"a": "9"}), r#"{"x":2}"#)
        );
    }

    #[test]
    fn what_karmada_fails_on_is_named() {
        let plaintext = |operator, path| json!({"plaintext": [{"operator": operator, "path": path, "value": 1}]});
        for (overriders, error) in [
            (
                plaintext("replace", "/spec/paused"),
                "replace /spec/paused: there is no such field",
            ),
            (
                plaintext("add", "/status/x"),
                "add /status/x: its parent does not exist",
            ),
            (
                plaintext("remove", "spec.x"),
                "remove spec.x: the path is not a JSON Pointer",
            ),
            (
                json!({"imageOverrider": [{"predicate": {"path": "/spec/image"}}]}),
                "there is no image at /spec/image",
            ),
            (
                json!({"fieldOverrider": [{"fieldPath": "/data/c", "json": [{}]}]}),
                "the string at /data/c is not JSON",
            ),
        ] {
            assert_eq!(overridden(overriders).unwrap_err(), error);
        }
    }
}
