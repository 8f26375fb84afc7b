//! The built-in Kubernetes types that the gateway addresses by name.

use crate::fleet::ResourceType;

/// The version that every cluster serves, which is enough to see an autoscaler's target.
pub static AUTOSCALERS: ResourceType = ResourceType::namespaced(
    "autoscaling/v1",
    "HorizontalPodAutoscaler",
    "horizontalpodautoscalers",
);
pub static CLUSTER_ROLES: ResourceType = ResourceType::cluster_scoped(
    "rbac.authorization.k8s.io/v1",
    "ClusterRole",
    "clusterroles",
);
pub static CLUSTER_ROLE_BINDINGS: ResourceType = ResourceType::cluster_scoped(
    "rbac.authorization.k8s.io/v1",
    "ClusterRoleBinding",
    "clusterrolebindings",
);
pub static ROLES: ResourceType =
    ResourceType::namespaced("rbac.authorization.k8s.io/v1", "Role", "roles");
pub static STATEFUL_SETS: ResourceType =
    ResourceType::namespaced("apps/v1", "StatefulSet", "statefulsets");
pub static CLAIMS: ResourceType =
    ResourceType::namespaced("v1", "PersistentVolumeClaim", "persistentvolumeclaims");
pub static CONFIG_MAPS: ResourceType = ResourceType::namespaced("v1", "ConfigMap", "configmaps");
pub static DEFINITIONS: ResourceType = ResourceType::cluster_scoped(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
);
pub static EVENTS: ResourceType = ResourceType::namespaced("v1", "Event", "events");
pub static NAMESPACES: ResourceType = ResourceType::cluster_scoped("v1", "Namespace", "namespaces");
pub static NODES: ResourceType = ResourceType::cluster_scoped("v1", "Node", "nodes");
pub static PODS: ResourceType = ResourceType::namespaced("v1", "Pod", "pods");
pub static SECRETS: ResourceType = ResourceType::namespaced("v1", "Secret", "secrets");
pub static SERVICE_ACCOUNTS: ResourceType =
    ResourceType::namespaced("v1", "ServiceAccount", "serviceaccounts");
