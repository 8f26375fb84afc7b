//! The names that Karmada derives, and the ones it leaves alone.

use serde_json::Value;

use crate::object::Object;

const EXECUTION_SPACE: &str = "karmada-es-";

pub fn execution_space(cluster: &str) -> String {
    format!("{EXECUTION_SPACE}{cluster}")
}

pub fn cluster_of(work: &Value) -> &str {
    work.namespace()
        .strip_prefix(EXECUTION_SPACE)
        .unwrap_or_default()
}

pub fn binding(template: &Value) -> String {
    format!("{}-{}", template.name(), template.kind())
        .replace(':', ".")
        .to_lowercase()
}

pub fn work(template: &Value) -> String {
    let identity = match template.namespace() {
        "" => binding(template),
        namespace => format!("{namespace}-{}", binding(template)),
    };
    let fnv1a = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    let digits = identity.bytes().fold(0x811c_9dc5, fnv1a).to_string();
    let suffix: String = digits
        .bytes()
        .map(|digit| char::from(b"456789bcdf"[usize::from(digit - b'0')]))
        .collect();
    format!(
        "{}-{suffix}",
        template.name().replace(':', ".").to_lowercase()
    )
}

/// Nothing in such a namespace is ever propagated, and no error says so.
pub fn is_skipped_namespace(name: &str) -> bool {
    matches!(name, "karmada-system" | "karmada-cluster")
        || name.starts_with(EXECUTION_SPACE)
        || name.starts_with("kube-")
}

pub fn is_skipped_kind(api_version: &str, kind: &str) -> bool {
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    group.ends_with(".karmada.io")
        || matches!(
            (group, kind),
            ("" | "events.k8s.io", "Event") | ("coordination.k8s.io", _)
        )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::stub;

    #[test]
    fn names_equal_karmadas() {
        let nginx = stub("apps/v1", "Deployment", "default", "nginx");
        assert_eq!(binding(&nginx), "nginx-deployment");
        assert_eq!(work(&nginx), "nginx-687f7fb96f");
        let role = stub(
            "rbac.authorization.k8s.io/v1",
            "ClusterRole",
            "",
            "app:Reader",
        );
        assert_eq!(binding(&role), "app.reader-clusterrole");
    }

    #[test]
    fn system_namespaces_are_skipped_but_default_is_not() {
        assert!(
            ["kube-system", "karmada-cluster", "karmada-es-member1"]
                .into_iter()
                .all(is_skipped_namespace)
        );
        assert!(
            !["default", "karmada-apps", "kubernetes"]
                .into_iter()
                .any(is_skipped_namespace)
        );
    }
}
