//! What override policies make of a template in one cluster.

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::{
    markers::{APPLIED_CLUSTER_OVERRIDES, APPLIED_OVERRIDES},
    selectors::{Specificity, affinity_matches, is_in_scope, specificity},
};
use crate::object::{ANNOTATIONS, LABELS, Object};

/// Edits `object`, and returns the Work annotations that record what ran.
///
/// Cluster-wide policies run first, then the less specific, then by name; the last write wins.
pub fn apply(object: &mut Value, policies: &[Value], cluster: &Value) -> Result<Value> {
    let mut matching: Vec<_> = policies
        .iter()
        .filter_map(|policy| Some((rank(policy, object)?, policy)))
        .collect();
    matching.sort_by_key(|(rank, policy)| (!policy.namespace().is_empty(), *rank, policy.name()));
    let (mut cluster_wide, mut namespaced) = (Vec::new(), Vec::new());
    for (_, policy) in matching {
        for rule in rules(policy)
            .iter()
            .filter(|rule| affinity_matches(&rule["targetCluster"], cluster))
        {
            run(object, &rule["overriders"])
                .with_context(|| format!("override {}", policy.name()))?;
            let record = if policy.namespace().is_empty() {
                &mut cluster_wide
            } else {
                &mut namespaced
            };
            record.push(json!({"policyName": policy.name(), "overriders": rule["overriders"]}));
        }
    }
    let records = [
        (APPLIED_CLUSTER_OVERRIDES, cluster_wide),
        (APPLIED_OVERRIDES, namespaced),
    ];
    let used = records.into_iter().filter(|(_, record)| !record.is_empty());
    Ok(used
        .map(|(key, record)| (key, Value::from(record).to_string()))
        .collect())
}

fn rank(policy: &Value, object: &Value) -> Option<Specificity> {
    match policy["spec"]["resourceSelectors"].items() {
        [] => is_in_scope(policy, object).then_some(Specificity::Kind),
        _ => specificity(policy, object),
    }
}

/// The older form of a policy is a single rule in the spec itself.
fn rules(policy: &Value) -> &[Value] {
    match policy["spec"]["overrideRules"].items() {
        [] => std::slice::from_ref(&policy["spec"]),
        rules => rules,
    }
}

fn run(object: &mut Value, overriders: &Value) -> Result<()> {
    for unsupported in ["commandOverrider", "argsOverrider", "fieldOverrider"] {
        if !overriders[unsupported].items().is_empty() {
            bail!("the stand-in has no {unsupported}");
        }
    }
    for overrider in overriders["imageOverrider"].items() {
        override_images(object, overrider)?;
    }
    for map in [LABELS, ANNOTATIONS] {
        for overrider in overriders[format!("{map}Overrider")].items() {
            override_metadata(object, map, overrider);
        }
    }
    for step in overriders["plaintext"].items() {
        let operation =
            json!({"op": step["operator"], "path": step["path"], "value": step["value"]});
        json_patch::patch(object, &[serde_json::from_value(operation)?])?;
    }
    Ok(())
}

fn override_metadata(object: &mut Value, map: &str, overrider: &Value) {
    for key in overrider["value"].keys() {
        let exists = !object["metadata"][map][key].is_null();
        match overrider["operator"].text() {
            "remove" => object.remove_keys(&format!("/metadata/{map}"), &[key]),
            "replace" if !exists => {}
            _ => object["metadata"][map][key] = overrider["value"][key].clone(),
        }
    }
}

fn override_images(object: &mut Value, overrider: &Value) -> Result<()> {
    let containers = match object.kind() {
        "Pod" => "/spec/containers",
        "Deployment" | "ReplicaSet" | "DaemonSet" | "StatefulSet" | "Job" => {
            "/spec/template/spec/containers"
        }
        _ => "/no-containers",
    };
    let count = object
        .pointer(containers)
        .map_or(0, |list| list.items().len());
    let paths = match overrider["predicate"]["path"].as_str() {
        Some(path) => vec![path.to_owned()],
        None => (0..count)
            .map(|index| format!("{containers}/{index}/image"))
            .collect(),
    };
    for path in paths {
        let image = object
            .pointer_mut(&path)
            .with_context(|| format!("no image at {path}"))?;
        *image = override_image(image.text(), overrider).into();
    }
    Ok(())
}

fn override_image(image: &str, overrider: &Value) -> String {
    let (registry, rest) = match image.split_once('/') {
        Some((host, rest)) if host.contains(['.', ':']) || host == "localhost" => (host, rest),
        _ => ("", image),
    };
    let (repository, tag) = rest.split_once([':', '@']).unwrap_or((rest, ""));
    let edited = |component: &str, old: &str| match overrider["operator"].text() {
        _ if overrider["component"] != component => old.to_owned(),
        "add" => format!("{old}{}", overrider["value"].text()),
        "replace" => overrider["value"].text().to_owned(),
        _ => String::new(),
    };
    let (registry, repository, tag) = (
        edited("Registry", registry),
        edited("Repository", repository),
        edited("Tag", tag),
    );
    let slash = if registry.is_empty() { "" } else { "/" };
    let separator = match &tag {
        tag if tag.is_empty() => "",
        digest if digest.contains(':') && !digest.contains('@') => "@",
        _ => ":",
    };
    format!("{registry}{slash}{repository}{separator}{tag}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::stub;

    fn policy(namespace: &str, name: &str, cluster: &str, overriders: Value) -> Value {
        let mut policy = stub("", "", namespace, name);
        policy["spec"]["overrideRules"] =
            json!([{"targetCluster": {"clusterNames": [cluster]}, "overriders": overriders}]);
        policy
    }

    fn image_in_member1(policies: &[Value]) -> Result<String> {
        let mut pod = stub("v1", "Pod", "shop", "web");
        pod["spec"]["containers"] = json!([{"image": "web:1"}]);
        apply(&mut pod, policies, &stub("", "", "", "member1"))?;
        Ok(pod["spec"]["containers"][0]["image"].text().to_owned())
    }

    fn plaintext(path: &str) -> Value {
        json!({"plaintext": [{"operator": "replace", "path": path, "value": "web:2"}]})
    }

    #[test]
    fn a_namespaced_override_has_the_last_word_in_its_own_clusters() {
        let registry = json!({"imageOverrider": [
            {"component": "Registry", "operator": "replace", "value": "mirror.test"},
        ]});
        let broad = policy("", "z", "member1", registry);
        let own = |cluster| policy("shop", "a", cluster, plaintext("/spec/containers/0/image"));
        assert_eq!(
            image_in_member1(&[own("member1"), broad.clone()]).unwrap(),
            "web:2"
        );
        assert_eq!(
            image_in_member1(&[own("member2"), broad]).unwrap(),
            "mirror.test/web:1"
        );
    }

    #[test]
    fn replacing_a_missing_key_fails() {
        let broken = policy("shop", "typo", "member1", plaintext("/spec/missing"));
        assert_eq!(
            image_in_member1(&[broken]).unwrap_err().to_string(),
            "override typo"
        );
    }

    #[test]
    fn one_image_component_changes_and_the_others_stay() {
        let edit = |image, component, operator| {
            override_image(
                image,
                &json!({"component": component, "operator": operator, "value": "x"}),
            )
        };
        assert_eq!(
            edit("host:5000/team/web:1", "Tag", "replace"),
            "host:5000/team/web:x"
        );
        assert_eq!(
            edit("host.test/team/web@sha256:ab", "Registry", "remove"),
            "team/web@sha256:ab"
        );
        assert_eq!(edit("team/web", "Repository", "add"), "team/webx");
    }
}
