//! Kubernetes' rules for the keys and values of labels, which taints and selectors share.

use serde_json::Value;

use crate::error::{Error, Result};
use crate::object::Object;

const MAX_NAME: usize = 63;
const MAX_DOMAIN: usize = 253;

pub fn is_dns_label(text: &str) -> bool {
    is_word(text, "-") && !text.contains(|c: char| c.is_ascii_uppercase())
}

/// Letters and digits, with these other characters between them.
fn is_word(text: &str, inner: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    text.len() <= MAX_NAME
        && text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || inner.contains(c))
}

pub fn check_key(key: &str) -> Result<(), String> {
    let is_valid = match key.split_once('/') {
        Some((domain, name)) => {
            domain.len() <= MAX_DOMAIN
                && domain.split('.').all(is_dns_label)
                && is_word(name, "-_.")
        }
        None => is_word(key, "-_."),
    };
    is_valid.then_some(()).ok_or_else(|| {
        format!("key must be like maintenance or example.com/maintenance, not {key:?}")
    })
}

pub fn check_value(value: &str) -> Result<(), String> {
    let is_valid = value.is_empty() || is_word(value, "-_.");
    is_valid.then_some(()).ok_or_else(|| {
        format!(
            "value may have {MAX_NAME} letters and digits, \
         with -, _ and . between them, so not {value:?}"
        )
    })
}

/// Checks a `metav1.LabelSelector`.
pub fn check_selector(selector: &Value) -> Result<(), String> {
    for (field, value) in selector
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null())
    {
        match (field.as_str(), value) {
            ("matchLabels", Value::Object(_)) | ("matchExpressions", Value::Array(_)) => {}
            _ => {
                return Err(format!(
                    "{field} is neither a mapping called matchLabels nor a list called matchExpressions"
                ));
            }
        }
    }
    let check_text = |key: &str, value: &Value| {
        value.as_str().map_or_else(
            || Err(format!("value for {key} must be a string; quote it")),
            check_value,
        )
    };
    for (key, value) in selector["matchLabels"].as_object().into_iter().flatten() {
        check_key(key)
            .and(check_text(key, value))
            .map_err(|why| format!("a label's {why}"))?;
    }
    for requirement in selector.items("/matchExpressions") {
        let key = requirement.text("/key");
        let values = requirement.items("/values");
        check_key(key)
            .and(values.iter().try_for_each(|value| check_text(key, value)))
            .map_err(|why| format!("a label's {why}"))?;
        match (requirement.text("/operator"), values) {
            ("In" | "NotIn", [_, ..]) | ("Exists" | "DoesNotExist", []) => {}
            _ => {
                return Err(format!(
                    "the test of {key} must be In or NotIn with values, or Exists or DoesNotExist without"
                ));
            }
        }
    }
    Ok(())
}

/// Refuses what no namespace can be called; an empty one passes.
pub fn check_namespace(namespace: &str) -> Result<()> {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    if namespace.len() > 63
        || !namespace.bytes().all(is_allowed)
        || namespace.trim_matches('-') != namespace
    {
        return Err(Error::invalid(format!(
            "{namespace:?} is not a namespace name: those have at most 63 lower-case letters, digits and inner dashes"
        )));
    }
    Ok(())
}

/// The namespace in which a named object is looked up.
pub fn namespace_or_default(namespace: &str) -> Result<&str> {
    check_namespace(namespace)?;
    Ok(if namespace.is_empty() {
        "default"
    } else {
        namespace
    })
}
