//! The Works that no policy asks for: namespaces, and the impersonator's rights.

use std::sync::Arc;

use anyhow::Result;
use futures::future::join_all;
use serde_json::{Value, json};

use super::store_work;
use crate::{
    controller::{Controller, digest},
    object::{ANNOTATIONS, Object, owned_by, stub},
    standin::{
        Plane,
        rules::{impersonation, manifest, markers::SKIP_AUTO_PROPAGATION, names, overrides},
    },
};

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const IMPERSONATOR: &str = "karmada-impersonator";

/// Sends each namespace to every cluster. Its Works never preserve, and go when it goes.
pub(super) struct Namespaces(pub Arc<Plane>);

impl Controller for Namespaces {
    fn survey(&self) -> Vec<(Arc<Value>, u64)> {
        let clusters = self.0.clusters();
        let clusters = digest(
            clusters
                .iter()
                .map(|cluster| cluster.uid())
                .collect::<Vec<_>>(),
        );
        let namespaces = self
            .0
            .all("v1", "Namespace")
            .into_iter()
            .filter(|namespace| is_propagated(namespace));
        namespaces
            .map(|namespace| (namespace.clone(), digest((namespace.version(), clusters))))
            .collect()
    }

    async fn reconcile(&self, namespace: &Value) -> Result<()> {
        let policies = self.0.fresh_policies("OverridePolicy", "").await?;
        let clusters = self.0.clusters();
        let deliveries = clusters
            .iter()
            .map(|cluster| self.deliver(namespace, cluster, &policies));
        join_all(deliveries).await.into_iter().collect()
    }
}

impl Namespaces {
    async fn deliver(&self, namespace: &Value, cluster: &Value, policies: &[Value]) -> Result<()> {
        let mut object = namespace.clone();
        let applied = overrides::apply(&mut object, policies, cluster)?;
        let mut work = manifest::draft(&object, cluster.name());
        work["metadata"][ANNOTATIONS] = applied;
        work["metadata"]["ownerReferences"] = owned_by(namespace);
        store_work(&self.0, work).await
    }
}

fn is_propagated(namespace: &Value) -> bool {
    let opted_out = namespace
        .label(SKIP_AUTO_PROPAGATION)
        .eq_ignore_ascii_case("true");
    !(opted_out
        || namespace.is_deleting()
        || namespace.name() == "default"
        || names::is_skipped_namespace(namespace.name()))
}

/// Lets each member's impersonator act as those who may use that member's proxy.
pub(super) struct Impersonators(pub Arc<Plane>);

impl Controller for Impersonators {
    fn survey(&self) -> Vec<(Arc<Value>, u64)> {
        let rbac = [
            self.0.all(RBAC, "ClusterRole"),
            self.0.all(RBAC, "ClusterRoleBinding"),
        ]
        .concat();
        let rbac = digest(
            rbac.iter()
                .map(|object| object.version())
                .collect::<Vec<_>>(),
        );
        self.0
            .clusters()
            .into_iter()
            .map(|cluster| (cluster, rbac))
            .collect()
    }

    async fn reconcile(&self, cluster: &Value) -> Result<()> {
        let (roles, bindings) = (
            self.0.all(RBAC, "ClusterRole"),
            self.0.all(RBAC, "ClusterRoleBinding"),
        );
        let mut role = stub(RBAC, "ClusterRole", "", IMPERSONATOR);
        role["rules"] = impersonation::rules(cluster.name(), &roles, &bindings).into();
        let mut binding = stub(RBAC, "ClusterRoleBinding", "", IMPERSONATOR);
        binding["roleRef"] = json!({
            "apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": IMPERSONATOR,
        });
        let namespace = &cluster["spec"]["impersonatorSecretRef"]["namespace"];
        binding["subjects"] =
            json!([{"kind": "ServiceAccount", "namespace": namespace, "name": IMPERSONATOR}]);
        for mut object in [role, binding] {
            object.set_label("karmada.io/system", "true");
            store_work(&self.0, manifest::draft(&object, cluster.name())).await?;
        }
        Ok(())
    }
}
