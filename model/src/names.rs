//! The names that Karmada gives the objects it derives from a template.

pub const MAX_NAME_BYTES: usize = 253;

/// The namespace that holds a member's Works.
pub fn execution_namespace(cluster: &str) -> String {
    format!("karmada-es-{cluster}")
}

/// The member whose Works a namespace holds.
pub fn cluster_of(namespace: &str) -> Option<&str> {
    namespace.strip_prefix("karmada-es-")
}

pub fn binding(kind: &str, name: &str) -> String {
    format!("{}-{kind}", name.replace(':', ".")).to_lowercase()
}

/// RBAC allows names, and any kind allows lengths, of which no binding's name can be made.
pub fn can_bind(kind: &str, name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    let binding = binding(kind, name);
    binding.len() <= MAX_NAME_BYTES && binding.split('.').all(is_label)
}

/// A name for the policy of one object, which `take` has accepted as free.
pub fn free_policy_name(kind: &str, name: &str, mut take: impl FnMut(&str) -> bool) -> String {
    // As long as a label's value, so that a name can be used as one.
    const MAX_LENGTH: usize = 63;
    let mut stem = binding(kind, name).replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    stem.truncate(MAX_LENGTH - "-9999".len());
    let stem = stem.trim_matches('-');
    let numbered = (2..).map(|number: u64| format!("{stem}-{number}"));
    [stem.to_owned()]
        .into_iter()
        .chain(numbered)
        .find(|name| take(name))
        .unwrap_or_default()
}

pub fn work(kind: &str, namespace: &str, name: &str) -> String {
    let hashed = match namespace {
        "" => binding(kind, name),
        _ => format!("{namespace}-{}", binding(kind, name)),
    };
    format!(
        "{}-{}",
        name.replace(':', ".").to_lowercase(),
        hash(&hashed)
    )
}

/// The hash with each decimal digit replaced, as Kubernetes' `SafeEncodeString` does.
fn hash(text: &str) -> String {
    let digits = fnv(text).to_string();
    digits
        .bytes()
        .map(|digit| char::from(b"456789bcdf"[usize::from(digit - b'0')]))
        .collect()
}

/// 32-bit FNV-1a.
pub fn fnv(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |sum, byte| {
        (sum ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    })
}

/// Karmada's detector ignores these namespaces, whatever its flags say.
pub fn is_reserved_namespace(namespace: &str) -> bool {
    matches!(namespace, "karmada-system" | "karmada-cluster")
        || namespace.starts_with("karmada-es-")
}

/// Whether it is Karmada's own, or one of Kubernetes', which Karmada ignores by default.
pub fn is_system_namespace(namespace: &str) -> bool {
    is_reserved_namespace(namespace) || namespace.starts_with("kube-")
}

/// Karmada's detector ignores these types.
pub fn is_never_propagated(group: &str, kind: &str) -> bool {
    const OWN_GROUPS: [&str; 8] = [
        "apps",
        "autoscaling",
        "cluster",
        "config",
        "networking",
        "policy",
        "remedy",
        "work",
    ];
    matches!(
        (group, kind),
        ("", "Event") | ("events.k8s.io" | "coordination.k8s.io", _)
    ) || group
        .strip_suffix(".karmada.io")
        .is_some_and(|group| OWN_GROUPS.contains(&group))
}

/// Whether an API group is one of Kubernetes' own. Those under `x-k8s.io`, and the Gateway API, are custom.
pub fn is_built_in(group: &str) -> bool {
    const CUSTOM: [&str; 3] = [
        "gateway.networking.k8s.io",
        "snapshot.storage.k8s.io",
        "autoscaling.k8s.io",
    ];
    !group.contains('.') || (group.ends_with(".k8s.io") && !CUSTOM.contains(&group))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_those_that_karmada_makes() {
        assert_eq!(work("Deployment", "default", "nginx"), "nginx-687f7fb96f");
        assert_eq!(binding("Role", "Team:reader"), "team.reader-role");
    }
}
