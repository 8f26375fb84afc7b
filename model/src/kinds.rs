//! The types of Kubernetes and of Karmada that the gateway addresses by name.

use crate::resource_type::ResourceType;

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
pub static DEPLOYMENTS: ResourceType =
    ResourceType::namespaced("apps/v1", "Deployment", "deployments");
pub static DAEMON_SETS: ResourceType =
    ResourceType::namespaced("apps/v1", "DaemonSet", "daemonsets");
pub static JOBS: ResourceType = ResourceType::namespaced("batch/v1", "Job", "jobs");
pub static CRON_JOBS: ResourceType = ResourceType::namespaced("batch/v1", "CronJob", "cronjobs");
pub static BUDGETS: ResourceType =
    ResourceType::namespaced("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");
pub static INGRESSES: ResourceType =
    ResourceType::namespaced("networking.k8s.io/v1", "Ingress", "ingresses");
pub static QUOTAS: ResourceType = ResourceType::namespaced("v1", "ResourceQuota", "resourcequotas");
pub static STORAGE_CLASSES: ResourceType =
    ResourceType::cluster_scoped("storage.k8s.io/v1", "StorageClass", "storageclasses");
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
pub static SERVICES: ResourceType = ResourceType::namespaced("v1", "Service", "services");
pub static SERVICE_ACCOUNTS: ResourceType =
    ResourceType::namespaced("v1", "ServiceAccount", "serviceaccounts");

pub static CLUSTERS: ResourceType =
    ResourceType::cluster_scoped("cluster.karmada.io/v1alpha1", "Cluster", "clusters");
pub static PROPAGATION_POLICIES: ResourceType = ResourceType::namespaced(
    "policy.karmada.io/v1alpha1",
    "PropagationPolicy",
    "propagationpolicies",
);
pub static OVERRIDE_POLICIES: ResourceType = ResourceType::namespaced(
    "policy.karmada.io/v1alpha1",
    "OverridePolicy",
    "overridepolicies",
);
pub static RESOURCE_BINDINGS: ResourceType = ResourceType::namespaced(
    "work.karmada.io/v1alpha2",
    "ResourceBinding",
    "resourcebindings",
);
pub static CLUSTER_PROPAGATION_POLICIES: ResourceType = ResourceType::cluster_scoped(
    "policy.karmada.io/v1alpha1",
    "ClusterPropagationPolicy",
    "clusterpropagationpolicies",
);
pub static CLUSTER_OVERRIDE_POLICIES: ResourceType = ResourceType::cluster_scoped(
    "policy.karmada.io/v1alpha1",
    "ClusterOverridePolicy",
    "clusteroverridepolicies",
);
pub static CLUSTER_RESOURCE_BINDINGS: ResourceType = ResourceType::cluster_scoped(
    "work.karmada.io/v1alpha2",
    "ClusterResourceBinding",
    "clusterresourcebindings",
);
pub static TAINT_POLICIES: ResourceType = ResourceType::cluster_scoped(
    "policy.karmada.io/v1alpha1",
    "ClusterTaintPolicy",
    "clustertaintpolicies",
);
pub static INTERPRETERS: [ResourceType; 2] = [
    ResourceType::cluster_scoped(
        "config.karmada.io/v1alpha1",
        "ResourceInterpreterCustomization",
        "resourceinterpretercustomizations",
    ),
    ResourceType::cluster_scoped(
        "config.karmada.io/v1alpha1",
        "ResourceInterpreterWebhookConfiguration",
        "resourceinterpreterwebhookconfigurations",
    ),
];
pub static WORKS: ResourceType =
    ResourceType::namespaced("work.karmada.io/v1alpha1", "Work", "works");

/// The built-in types that people run pods by.
pub static WORKLOADS: [&ResourceType; 5] = [
    &DEPLOYMENTS,
    &STATEFUL_SETS,
    &DAEMON_SETS,
    &CRON_JOBS,
    &JOBS,
];

/// The propagation and override policy types for objects of this scope.
pub fn policy_types(is_namespaced: bool) -> [&'static ResourceType; 2] {
    if is_namespaced {
        [&PROPAGATION_POLICIES, &OVERRIDE_POLICIES]
    } else {
        [&CLUSTER_PROPAGATION_POLICIES, &CLUSTER_OVERRIDE_POLICIES]
    }
}

/// The type of the bindings of templates in `namespace`, which is empty for cluster-scoped ones.
pub fn binding_type(namespace: &str) -> &'static ResourceType {
    match namespace {
        "" => &CLUSTER_RESOURCE_BINDINGS,
        _ => &RESOURCE_BINDINGS,
    }
}

/// Its objects are measurements, and so are those of the custom and external metrics groups.
pub const METRICS_GROUP: &str = "metrics.k8s.io";
