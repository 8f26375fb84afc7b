//! The objects that each cluster makes for itself.

use serde_json::Value;

use crate::object::Object;

/// It needs only the object's type and metadata.
pub fn is_generated(live: &Value) -> bool {
    const TRUST_BUNDLES: [&str; 3] = [
        "kube-root-ca.crt",
        "openshift-service-ca.crt",
        "istio-ca-root-cert",
    ];
    let is_api_server = (live.namespace(), live.name()) == ("default", "kubernetes");
    match live.group_kind() {
        ("", "ServiceAccount") => live.name() == "default",
        ("", "ConfigMap") => TRUST_BUNDLES.contains(&live.name()),
        ("", "Secret") => !live
            .annotation("kubernetes.io/service-account.name")
            .is_empty(),
        ("", "Service") | ("discovery.k8s.io", "EndpointSlice") => is_api_server,
        ("", "Endpoints") => {
            is_api_server
                || !live.label("endpoints.kubernetes.io/managed-by").is_empty()
                || !live
                    .annotation("endpoints.kubernetes.io/last-change-trigger-time")
                    .is_empty()
        }
        ("", "Event") | ("events.k8s.io" | "coordination.k8s.io", _) => true,
        ("rbac.authorization.k8s.io", _) => !live.label("kubernetes.io/bootstrapping").is_empty(),
        _ => false,
    }
}
