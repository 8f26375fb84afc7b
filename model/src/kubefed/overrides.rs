//! One cluster's KubeFed overrides, as the overriders of a Karmada rule.

use serde_json::{Value, json};

use super::semantics::{self, Step};
use super::spec::Operation;
use super::versions::{self, may_be_dropped, with_dependent_defaults};
use crate::derive::Derivation;
use crate::object::Object;
use crate::overriders;

pub struct Rendering {
    /// What KubeFed makes, in today's API version.
    pub wanted: Value,
    /// `None` if that is the template itself.
    pub overriders: Option<Value>,
}

/// The steps carry over one by one where their paths hold. What then still differs is derived: the
/// labels and annotations, which Karmada has its own markers among, and the dependent defaults.
pub fn convert(
    template: &Value,
    operations: &[Operation],
    takes_dots: bool,
) -> Result<Rendering, String> {
    let mut steps = Vec::new();
    let made = semantics::render(template, operations, takes_dots, |step, before| {
        if !step.path().starts_with("/metadata") {
            steps.extend(plaintext(step, before));
        }
    })?;
    if made["apiVersion"] != template["apiVersion"] || made.reference() != template.reference() {
        return Err("an override cannot change an object's apiVersion, kind or name".to_owned());
    }
    let is_dotted = operations
        .iter()
        .any(|operation| !operation.path.starts_with('/'));
    if is_dotted || versions::is_reshaped(template) || versions::is_reshaped(&made) {
        steps.clear();
    }
    let wanted = versions::modernize(made)?;
    let mut patched = with_dependent_defaults(&versions::modernize(template.clone())?);
    overriders::apply(&json!({"plaintext": steps}), &mut patched)?;
    let rest = Derivation::between(
        &with_dependent_defaults(&patched),
        &with_dependent_defaults(&wanted),
    );
    let mut overriders = rest.overriders().unwrap_or(json!({}));
    steps.extend_from_slice(overriders.items("/plaintext"));
    overriders["plaintext"] = steps.into();
    versions::drop_empty(&mut overriders);
    Ok(Rendering {
        wanted,
        overriders: Some(overriders).filter(|overriders| *overriders != json!({})),
    })
}

/// The control plane drops empty fields, so no step may rely on one being there.
fn plaintext(step: &Step, before: &Value) -> Vec<Value> {
    let path = step.path();
    let add = |path: &str, value: &Value| json!({"path": path, "operator": "add", "value": value});
    let parent = before.pointer(&step.parent).unwrap_or(&Value::Null);
    let is_in_list = |pointer: &str| {
        pointer
            .rsplit_once('/')
            .and_then(|(list, _)| before.pointer(list))
            .is_some_and(Value::is_array)
    };
    let mut steps = Vec::new();
    if may_be_dropped(parent) && !is_in_list(&step.parent) {
        steps.push(add(&step.parent, parent));
    }
    if step.operator != "remove" {
        steps.push(json!({"path": path, "operator": step.operator, "value": step.value}));
        return steps;
    }
    if !parent.is_array() && before.pointer(&path).is_some_and(may_be_dropped) {
        steps.push(add(&path, &json!("")));
    }
    steps.push(json!({"path": path, "operator": "remove"}));
    steps
}
