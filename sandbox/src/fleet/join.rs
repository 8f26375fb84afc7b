//! Registers members with the accounts, Secrets and Cluster that a Push join leaves behind.

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    Cluster,
    object::{Object, owned_by, stub},
    wait,
};

pub(crate) const CLUSTERS: &str = "/apis/cluster.karmada.io/v1alpha1/clusters";
const NAMESPACE: &str = "karmada-cluster";
const RBAC: &str = "rbac.authorization.k8s.io/v1";

pub(super) async fn join(plane: &Cluster, member: &Cluster) -> Result<()> {
    let name = member.name();
    member
        .insert(&stub("v1", "Namespace", "", NAMESPACE))
        .await?;
    let id = member.get("/api/v1/namespaces/kube-system").await?;
    register(plane, member, name, member.server(), id.uid(), &["*"]).await?;
    until_usable(plane, name).await
}

pub(super) async fn until_usable(plane: &Cluster, name: &str) -> Result<()> {
    wait::until(&format!("{name} to be Ready"), || async {
        let cluster = plane.get(&format!("{CLUSTERS}/{name}")).await?;
        let is_ready = cluster.condition("Ready")["status"] == "True";
        Ok((is_ready && cluster["spec"]["taints"].items().is_empty()).then_some(()))
    })
    .await?;
    // Once this account exists, the member's controllers are running and pods are admitted.
    let account =
        format!("{CLUSTERS}/{name}/proxy/api/v1/namespaces/default/serviceaccounts/default");
    wait::until(&format!("{name} to answer through the proxy"), || {
        plane.get_opt(&account)
    })
    .await
    .map(drop)
}

pub(super) async fn add_alias(
    plane: &Cluster,
    member: &Cluster,
    name: &str,
    endpoint: &str,
) -> Result<()> {
    let id = uuid::Uuid::new_v4().to_string();
    register(
        plane,
        member,
        name,
        endpoint,
        &id,
        &["get", "list", "watch"],
    )
    .await
}

pub(super) async fn remove_alias(plane: &Cluster, name: &str) -> Result<()> {
    let path = format!("{CLUSTERS}/{name}");
    plane.delete(&path).await?;
    let works = format!("/apis/work.karmada.io/v1alpha1/namespaces/karmada-es-{name}/works");
    wait::until(&format!("the Cluster {name} to go"), || async {
        // These would wait for ever to delete something through an alias.
        for work in plane.get(&works).await?["items"].items() {
            plane
                .remove_finalizer(work, "karmada.io/execution-controller")
                .await?;
        }
        Ok(plane.get_opt(&path).await?.is_none().then_some(()))
    })
    .await?;
    // Left to the garbage collector, they could vanish under a new alias of the same name.
    for secret in [name.to_owned(), format!("{name}-impersonator")] {
        plane
            .remove(&stub("v1", "Secret", NAMESPACE, &secret))
            .await?;
    }
    Ok(())
}

/// Makes the Cluster `name`, through which Karmada's controllers may use `verbs` on `member`.
async fn register(
    plane: &Cluster,
    member: &Cluster,
    name: &str,
    endpoint: &str,
    id: &str,
    verbs: &[&str],
) -> Result<()> {
    let account = format!("karmada-{name}");
    let rules = json!([
        {"apiGroups": ["*"], "resources": ["*"], "verbs": verbs},
        {"nonResourceURLs": ["*"], "verbs": ["get"]},
    ]);
    let subject = json!({"kind": "ServiceAccount", "namespace": NAMESPACE, "name": account});
    grant(
        member,
        &format!("karmada-controller-manager:{account}"),
        rules,
        subject,
    )
    .await?;
    let (own, impersonator) = tokio::try_join!(
        credentials(member, &account),
        credentials(member, "karmada-impersonator")
    )?;

    let secrets = [
        secret(
            name,
            json!({"token": own["token"], "caBundle": own["ca.crt"]}),
        ),
        secret(
            &format!("{name}-impersonator"),
            json!({"token": impersonator["token"]}),
        ),
    ];
    for secret in &secrets {
        plane.insert(secret).await?;
    }
    let mut cluster = stub("cluster.karmada.io/v1alpha1", "Cluster", "", name);
    cluster["spec"] = json!({
        "id": id, "syncMode": "Push", "apiEndpoint": endpoint,
        "secretRef": secrets[0]["metadata"], "impersonatorSecretRef": secrets[1]["metadata"],
    });
    let cluster = plane.create(CLUSTERS, &cluster).await?;
    let ownership = json!({"metadata": {"ownerReferences": owned_by(&cluster)}});
    for secret in &secrets {
        plane
            .merge_patch(&plane.path_of(secret).await?, &ownership)
            .await?;
    }
    Ok(())
}

fn secret(name: &str, data: Value) -> Value {
    let mut secret = stub("v1", "Secret", NAMESPACE, name);
    secret["data"] = data;
    secret
}

/// Makes a ServiceAccount, and returns the data of its token Secret.
async fn credentials(member: &Cluster, account: &str) -> Result<Value> {
    member
        .apply_object(&stub("v1", "ServiceAccount", NAMESPACE, account))
        .await?;
    let mut secret = stub("v1", "Secret", NAMESPACE, account);
    secret["type"] = "kubernetes.io/service-account-token".into();
    secret.set_annotation("kubernetes.io/service-account.name", account);
    member.apply_object(&secret).await?;
    wait::until(
        &format!("a token for {account} on {}", member.name()),
        || async {
            let data = member
                .fetch(&secret)
                .await?
                .map(|mut secret| secret["data"].take());
            Ok(data.filter(|data| data["token"].is_string()))
        },
    )
    .await
}

/// Binds `subject` to a ClusterRole of `rules`; both objects are called `name`.
pub(crate) async fn grant(
    cluster: &Cluster,
    name: &str,
    rules: Value,
    subject: Value,
) -> Result<()> {
    let mut role = stub(RBAC, "ClusterRole", "", name);
    role["rules"] = rules;
    cluster.apply_object(&role).await?;
    let mut binding = stub(RBAC, "ClusterRoleBinding", "", name);
    binding["roleRef"] =
        json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name});
    binding["subjects"] = json!([subject]);
    cluster.apply_object(&binding).await.map(drop)
}
