//! Shapes a template's lists so that each cluster's can be made from them with steps that cannot be misdirected.
//!
//! An element that some cluster lacks is left out, since adding one is safe and removing one is not. A list or a map
//! that only some clusters have is put in, since an override could make it only by hiding what the template gains there.

use std::collections::HashMap;

use serde_json::Value;

use crate::dependencies::{pod_template, pod_template_path};
use crate::lists::{CONTAINER_LISTS, POD_LISTS, is_void, places_in_order};
use crate::object::Object;
use crate::{services, variables};

/// `shared` is what a cluster gets that has no values of its own, and `copies` are what the others get.
pub fn shape(template: &mut Value, shared: &Value, copies: &[&Value]) {
    let all: Vec<_> = [shared].into_iter().chain(copies.iter().copied()).collect();
    if services::is_service(template) {
        keep_common(
            &mut template["spec"],
            &parts(&all, "/spec"),
            "ports",
            "name",
        );
    }
    let path = pod_template_path(template);
    // These cannot be edited, so they need no shape.
    let is_immutable = matches!(template.group_kind(), ("batch", "Job") | ("", "Pod"));
    let has_pods = pod_template(template).is_some() && !is_immutable;
    if let Some(pod) = template.pointer_mut(path).filter(|_| has_pods) {
        let pods = parts(&all, path);
        if pod["metadata"].is_object() {
            borrow(
                &mut pod["metadata"],
                &parts(&pods, "/metadata"),
                &["labels", "annotations"],
            );
        }
        let claims: Vec<_> = shared
            .items("/spec/volumeClaimTemplates")
            .iter()
            .map(Object::name)
            .collect();
        shape_pod(&mut pod["spec"], &parts(&pods, "/spec"), &claims);
    }
}

fn shape_pod(pod: &mut Value, all: &[&Value], claims: &[&str]) {
    borrow(pod, all, &POD_LISTS);
    borrow(pod, all, &["nodeSelector"]);
    for list in ["containers", "initContainers", "volumes"] {
        keep_common(pod, all, list, "name");
    }
    let volumes: Vec<_> = pod
        .items("/volumes")
        .iter()
        .map(|volume| volume["name"].clone())
        .collect();
    let is_there =
        |mount: &Value| volumes.contains(&mount["name"]) || claims.contains(&mount.text("/name"));
    for list in ["containers", "initContainers"] {
        let containers = pod.get_mut(list).and_then(Value::as_array_mut);
        for container in containers
            .into_iter()
            .flatten()
            .filter(|container| container.is_object())
        {
            let namesake = |pod: &&'_ Value| {
                pod[list]
                    .items("")
                    .iter()
                    .position(|other| other["name"] == container["name"])
            };
            let namesakes: Vec<_> = all
                .iter()
                .filter_map(|pod| Some(&pod[list][namesake(pod)?]))
                .collect();
            let Some((first, others)) = namesakes.split_first() else {
                continue;
            };
            borrow(container, &namesakes, &CONTAINER_LISTS);
            keep_common(container, &namesakes, "volumeMounts", "mountPath");
            for mounts in ["volumeMounts", "volumeDevices"] {
                if let Some(Value::Array(mounts)) = container.get_mut(mounts) {
                    mounts.retain(is_there);
                }
            }
            let own: Vec<_> = others.iter().map(|other| other.items("/env")).collect();
            let variables =
                variables::for_template(container.text("/name"), first.items("/env"), &own);
            if variables != container.items("/env") {
                container["env"] = variables.into();
            }
        }
    }
}

fn parts<'a>(objects: &[&'a Value], path: &str) -> Vec<&'a Value> {
    objects
        .iter()
        .map(|object| object.pointer(path).unwrap_or(&Value::Null))
        .collect()
}

/// Gives `holder` each of these fields if any of `all` has it, and otherwise takes it away.
fn borrow(holder: &mut Value, all: &[&Value], fields: &[&str]) {
    for field in fields {
        match all
            .iter()
            .map(|other| &other[field])
            .find(|lent| !is_void(field, lent))
        {
            Some(lent) if is_void(field, &holder[field]) => holder[field] = lent.clone(),
            None if !is_void(field, &holder[field]) => holder.discard(&format!("/{field}")),
            _ => {}
        }
    }
}

/// Keeps the elements that all have in the same order, unless that is none.
fn keep_common(holder: &mut Value, all: &[&Value], list: &str, key: &str) {
    let mut common = holder[list].items("").to_vec();
    let places_in = |other: &Value| {
        let each = other[list].items("").iter().enumerate().rev();
        each.map(|(place, element)| (element[key].clone(), place))
            .collect::<HashMap<_, _>>()
    };
    let (own, others) = (
        places_in(holder),
        Vec::from_iter(all.iter().map(|other| places_in(other))),
    );
    common.retain(|element| others.iter().all(|other| other.contains_key(&element[key])));
    // Where the order differs, the largest stays: it is the app, whose edits matter most.
    if let Some(largest) = common
        .iter()
        .max_by_key(|element| element.to_string().len())
        .cloned()
    {
        let is_ahead = |places: &HashMap<Value, usize>, element: &Value| {
            places.get(&element[key]) < places.get(&largest[key])
        };
        common.retain(|element| {
            others
                .iter()
                .all(|other| is_ahead(other, element) == is_ahead(&own, element))
        });
    }
    for other in all {
        let mut places =
            places_in_order(&common, other[list].items(""), |element| &element[key]).into_iter();
        common.retain(|_| places.next().flatten().is_some());
    }
    if !common.is_empty() {
        holder[list] = common.into();
    }
}
