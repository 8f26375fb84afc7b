//! Environment variables that differ between clusters.
//!
//! A member accepts two variables of one name, so nothing there would catch an override that has hit the wrong one.
//! One that stands last in every cluster is therefore left out of the template and appended, where it wins even if the
//! template gains its namesake. One that must keep its place stays, between two brackets: variables of a shape that no
//! other has, whose removal fails if an edit has moved them.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::lists::places_in_order;
use crate::object::Object;

const OPENING: &str = "KARMADA_GATEWAY_OWN_VALUES_BEGIN_";
const CLOSING: &str = "KARMADA_GATEWAY_OWN_VALUES_END_";

/// The field that shows a variable to be a bracket.
pub const BRACKET_FIELD: &str = "/valueFrom/resourceFieldRef/containerName";

/// No variable may have `=` in its name, so a member refuses an object with this one, and quotes it.
pub const TRIPWIRE: &str =
    "an edit has moved this cluster's own variables; to mend=POST /v1/resources/TYPE/NAME/repair";

pub fn is_bracket(variable: &Value) -> bool {
    let name = variable.text("/name");
    name.starts_with(OPENING) || name.starts_with(CLOSING)
}

pub fn opens(variable: &Value) -> bool {
    variable.text("/name").starts_with(OPENING)
}

/// It is a valid variable, so a cluster that got it would still start its pods.
fn bracket(prefix: &str, number: usize, container: &str) -> Value {
    let source = json!({"containerName": container, "resource": "limits.cpu", "divisor": "0"});
    json!({"name": format!("{prefix}{number}"), "valueFrom": {"resourceFieldRef": source}})
}

/// The template's variables for one container, given the `shared` ones and each cluster's.
pub fn for_template(container: &str, shared: &[Value], clusters: &[&[Value]]) -> Vec<Value> {
    let mut common = shared.to_vec();
    for own in clusters {
        let mut places = places_in_order(&common, own, |variable| variable).into_iter();
        common.retain(|_| places.next().flatten().is_some());
    }
    let brackets = |number| [OPENING, CLOSING].map(|prefix| bracket(prefix, number, container));
    if shared.is_empty() && clusters.iter().any(|own| !own.is_empty()) {
        // An override can make a list only by replacing it, which would hide what the template gains later.
        return brackets(1).into();
    } else if common.is_empty() {
        return shared.to_vec();
    }

    let mut last: HashSet<_> = shared
        .iter()
        .map(|variable| variable.text("/name"))
        .collect();
    for own in clusters.iter().chain([&shared]) {
        let places = places_in_order(&common, own, |variable| variable);
        let end = places
            .last()
            .copied()
            .flatten()
            .map_or(0, |place| place + 1);
        let names: HashSet<_> = own[end..]
            .iter()
            .map(|variable| variable.text("/name"))
            .collect();
        last.retain(|name| names.contains(name));
    }
    let places: HashSet<_> = places_in_order(&common, shared, |variable| variable)
        .into_iter()
        .flatten()
        .collect();
    let end = places.iter().max().map_or(0, |place| place + 1);
    let is_left_out = |(place, variable): &(usize, &Value)| {
        *place >= end && last.contains(variable.text("/name"))
    };
    let kept: Vec<_> = shared
        .iter()
        .enumerate()
        .filter(|entry| !is_left_out(entry))
        .collect();

    let mut variables = Vec::new();
    let mut runs = 0;
    for (place, variable) in kept {
        let is_own = !places.contains(&place);
        runs += usize::from(is_own);
        let [opening, closing] = brackets(runs).map(|bracket| is_own.then_some(bracket));
        variables.extend(opening.into_iter().chain([variable.clone()]).chain(closing));
    }
    variables
}

/// Calls `visit` with each list of variables in an object, and its place among them.
pub fn for_each_list(value: &mut Value, visit: &mut impl FnMut(&str, &mut Vec<Value>)) {
    match value {
        Value::Object(fields) => {
            let container = fields
                .get("name")
                .map_or("", |name| name.text(""))
                .to_owned();
            for (name, field) in fields {
                match field {
                    Value::Array(variables) if name == "env" => visit(&container, variables),
                    _ => for_each_list(field, visit),
                }
            }
        }
        Value::Array(elements) => elements
            .iter_mut()
            .for_each(|element| for_each_list(element, visit)),
        _ => {}
    }
}

/// The places of the variables with which a later one is expanded, and which must so stay ahead of it.
pub fn referred_to(variables: &[Value]) -> HashSet<usize> {
    let (mut names, mut places) = (HashSet::new(), HashSet::new());
    for (place, variable) in variables.iter().enumerate().rev() {
        places.extend(names.contains(variable.text("/name")).then_some(place));
        let references = variable.text("/value").split("$(").skip(1);
        names.extend(references.filter_map(|rest| Some(rest.split_once(')')?.0)));
    }
    places
}

/// Whether the order means nothing, as no variable is expanded with another or overrules one.
pub fn is_in_any_order(variables: &[Value]) -> bool {
    let mut names = HashSet::new();
    variables.iter().all(|variable| {
        names.insert(variable.text("/name")) && !variable.text("/value").contains("$(")
    })
}
