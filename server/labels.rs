//! Kubernetes' rules for the keys and values of labels, which taints and selectors share.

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
    is_valid.then_some(()).ok_or_else(|| format!("value may have {MAX_NAME} letters and digits, with -, _ and . between them, so not {value:?}"))
}
