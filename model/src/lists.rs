//! What tells the elements of Kubernetes' lists apart. A list is known by the name of its field.

use std::collections::{HashMap, HashSet, VecDeque};

use serde_json::{Value, json};

use crate::image::Image;
use crate::object::Object;

/// The maps whose keys are the user's own, as opposed to the fields of a type.
const FREE_MAPS: [&str; 8] = [
    "annotations",
    "binaryData",
    "data",
    "labels",
    "limits",
    "matchLabels",
    "nodeSelector",
    "requests",
];

/// The lists of a pod, and of a container, in which one cluster may well have elements and another none.
pub const POD_LISTS: [&str; 5] = [
    "hostAliases",
    "volumes",
    "initContainers",
    "tolerations",
    "imagePullSecrets",
];
pub const CONTAINER_LISTS: [&str; 4] = ["args", "envFrom", "ports", "volumeMounts"];

pub fn is_free_map(field: &str) -> bool {
    FREE_MAPS.contains(&field)
}

/// Whether a field is absent, or is empty where an API server takes that for the same.
pub fn is_void(field: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Object(entries) => entries.is_empty() && is_free_map(field),
        Value::Array(elements) => {
            let is_known =
                field == "env" || POD_LISTS.contains(&field) || CONTAINER_LISTS.contains(&field);
            elements.is_empty() && is_known
        }
        _ => false,
    }
}

/// Removes the void fields, at any depth.
pub fn drop_void(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.retain(|name, field| {
            drop_void(field);
            !is_void(name, field)
        }),
        Value::Array(elements) => elements.iter_mut().for_each(drop_void),
        _ => {}
    }
}

/// The field by which a strategic merge patch finds an element; `None` in a list that a patch replaces.
pub fn merge_key(list: &str, element: &Value) -> Option<&'static str> {
    let key = match list {
        "containers"
        | "initContainers"
        | "ephemeralContainers"
        | "env"
        | "volumes"
        | "imagePullSecrets"
        | "resourceClaims"
        | "schedulingGates"
        | "secrets"
        | "webhooks" => "name",
        "ports" if element.get("containerPort").is_some() => "containerPort",
        "ports" => "port",
        "volumeMounts" => "mountPath",
        "volumeDevices" => "devicePath",
        "hostAliases" => "ip",
        "topologySpreadConstraints" => "topologyKey",
        _ => return None,
    };
    element.get(key).map(|_| key)
}

/// The field that no two elements of the list at `path` may share, in an object of this kind.
pub fn unique_key(kind: &str, path: &str) -> Option<&'static str> {
    let (parent, list) = path.rsplit_once('/')?;
    match list {
        "containers" | "initContainers" | "volumes" if parent.ends_with("/spec") => Some("name"),
        "volumeMounts" if parent.contains("ontainers/") => Some("mountPath"),
        "volumeDevices" if parent.contains("ontainers/") => Some("devicePath"),
        "ports" if (kind, parent) == ("Service", "/spec") => Some("name"),
        "webhooks" if parent.is_empty() => Some("name"),
        _ => None,
    }
}

/// Whether two elements of one list share its unique key, which makes a member refuse the object.
pub fn has_twins(object: &Value) -> bool {
    fn search(kind: &str, path: &str, value: &Value) -> bool {
        match value {
            Value::Object(fields) => fields
                .iter()
                .any(|(name, field)| search(kind, &format!("{path}/{name}"), field)),
            Value::Array(elements) => {
                let mut seen = HashSet::new();
                let is_repeated = |key| {
                    elements
                        .iter()
                        .any(|element| !seen.insert(element[key].as_str()))
                };
                let is_unnamed = |element: &Value| element["name"].is_null();
                let lacks_name = kind == "Service"
                    && path == "/spec/ports"
                    && elements.len() > 1
                    && elements.iter().any(is_unnamed);
                lacks_name
                    || unique_key(kind, path).is_some_and(is_repeated)
                    || elements
                        .iter()
                        .any(|element| search(kind, &format!("{path}/-"), element))
            }
            _ => false,
        }
    }
    search(object.kind(), "", object)
}

/// For each element of `to`, the place of the one in `from` that it stems from, though it be edited or renamed.
pub fn align(list: &str, from: &[Value], to: &[Value]) -> Vec<Option<usize>> {
    let mut origins = vec![None; to.len()];
    let mut is_taken = vec![false; from.len()];
    let identities: [fn(&str, &Value) -> Option<Value>; 3] =
        [|_, element| Some(element.clone()), key, alias];
    for identity in identities {
        let mut free = HashMap::<_, VecDeque<_>>::new();
        for (place, element) in from
            .iter()
            .enumerate()
            .filter(|(place, _)| !is_taken[*place])
        {
            if let Some(identity) = identity(list, element) {
                free.entry(identity).or_default().push_back(place);
            }
        }
        for (origin, element) in origins
            .iter_mut()
            .zip(to)
            .filter(|(origin, _)| origin.is_none())
        {
            *origin =
                identity(list, element).and_then(|identity| free.get_mut(&identity)?.pop_front());
            origin.iter().for_each(|place| is_taken[*place] = true);
        }
    }
    // What has no key, and stands where an unmatched element stood, is that element.
    let mut next = 0;
    for (origin, element) in origins.iter_mut().zip(to) {
        if origin.is_none() && key(list, element).is_none() && is_taken.get(next) == Some(&false) {
            (*origin, is_taken[next]) = (Some(next), true);
        }
        next = origin.map_or(next, |place| place + 1);
    }
    origins
}

/// What names an element, if anything does.
pub fn key(list: &str, element: &Value) -> Option<Value> {
    match merge_key(list, element) {
        Some(key) => Some(json!([
            element[key],
            element["protocol"].as_str().unwrap_or("TCP")
        ])),
        None => element.get("name").cloned(),
    }
}

/// What an element is still known by when its key has been edited.
fn alias(list: &str, element: &Value) -> Option<Value> {
    match list {
        "containers" | "initContainers" => {
            Some(Image::parse(element["image"].as_str()?).repository.into())
        }
        "ports" | "volumeMounts" => Some(element["name"].clone()),
        "volumes" => {
            let mut source = element.clone();
            source.discard("/name");
            Some(source)
        }
        _ => None,
    }
}

/// The place in `whole` of each element of `part`, as far as they are there in the same order.
pub fn places_in_order(
    part: &[Value],
    whole: &[Value],
    identity: impl Fn(&Value) -> &Value,
) -> Vec<Option<usize>> {
    let mut places = HashMap::<_, VecDeque<_>>::new();
    for (place, element) in whole.iter().enumerate() {
        places
            .entry(identity(element))
            .or_default()
            .push_back(place);
    }
    let mut next = 0;
    let mut find = |element: &Value| {
        let candidates = places.get_mut(identity(element))?;
        let place = std::iter::from_fn(|| candidates.pop_front()).find(|place| *place >= next)?;
        next = place + 1;
        Some(place)
    };
    part.iter().map(&mut find).collect()
}

/// Like `places_in_order`, if they all are.
pub fn as_subsequence(
    part: &[Value],
    whole: &[Value],
    identity: impl Fn(&Value) -> &Value,
) -> Option<Vec<usize>> {
    places_in_order(part, whole, identity).into_iter().collect()
}
