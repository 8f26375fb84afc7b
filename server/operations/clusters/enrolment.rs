//! The accounts and Secrets through which Karmada reaches a Push member, named as karmadactl names them.

use std::time::Duration;

use model::key::Key;
use model::kinds::{CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, NAMESPACES, SECRETS, SERVICE_ACCOUNTS};
use model::markers::SYSTEM;
use model::object::Object;
use model::resource_type::ResourceType;
use serde_json::{Value, json};

use crate::base::error::{Reason, Result};
use crate::base::wait::wait;
use crate::fleet::{Api, IMPERSONATOR, Writer};

pub const NAMESPACE: &str = "karmada-cluster";
const TIMEOUT: Duration = Duration::from_secs(30);

pub type Manifest = (Key, Value);

pub fn account(cluster: &str) -> String {
    format!("karmada-{cluster}")
}

/// The name of the account's ClusterRole, and of its binding.
pub fn role(cluster: &str) -> String {
    format!("karmada-controller-manager:{}", account(cluster))
}

/// On the control plane: the Secret of Karmada's controllers, and that of its proxy.
pub fn secrets(cluster: &str) -> [Key; 2] {
    [cluster.to_owned(), format!("{cluster}-impersonator")]
        .map(|name| Key::new(&SECRETS, NAMESPACE, &name))
}

pub fn manifest(kind: &ResourceType, name: &str, fields: Value) -> Manifest {
    let key = Key::new(kind, NAMESPACE, name);
    let mut object = kind.stub(&key.namespace, name);
    object.set_metadata("labels", SYSTEM, "true");
    json_patch::merge(&mut object, &fields);
    (key, object)
}

pub fn namespace() -> Manifest {
    manifest(&NAMESPACES, NAMESPACE, json!({}))
}

/// What the member gets, in the order in which it must be created.
pub fn in_member(cluster: &str) -> Vec<Manifest> {
    let account = account(cluster);
    let role = role(cluster);
    let mut manifests = vec![namespace()];
    for name in [IMPERSONATOR, &account] {
        let token = json!({
            "type": "kubernetes.io/service-account-token",
            "metadata": {"annotations": {"kubernetes.io/service-account.name": name}},
        });
        manifests.extend([
            manifest(&SERVICE_ACCOUNTS, name, json!({})),
            manifest(&SECRETS, name, token),
        ]);
    }
    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}, {"nonResourceURLs": ["*"], "verbs": ["get"]}]);
    let grant = json!({
        "roleRef": {"apiGroup": CLUSTER_ROLES.group(), "kind": CLUSTER_ROLES.kind, "name": role},
        "subjects": [{"kind": SERVICE_ACCOUNTS.kind, "namespace": NAMESPACE, "name": account}],
    });
    manifests.extend([
        manifest(&CLUSTER_ROLES, &role, json!({"rules": rules})),
        manifest(&CLUSTER_ROLE_BINDINGS, &role, grant),
    ]);
    manifests
}

/// The control plane's two Secrets, once the member has issued their tokens.
pub async fn credentials(member: &Api, cluster: &str) -> Result<[Manifest; 2]> {
    let account = account(cluster);
    let (own, impersonator) =
        tokio::try_join!(issued(member, &account), issued(member, IMPERSONATOR))?;
    let [first, second] = secrets(cluster);
    Ok([
        manifest(
            &SECRETS,
            &first.name,
            json!({"data": {"token": own["token"], "caBundle": own["ca.crt"]}}),
        ),
        manifest(
            &SECRETS,
            &second.name,
            json!({"data": {"token": impersonator["token"]}}),
        ),
    ])
}

async fn issued(member: &Api, account: &str) -> Result<Value> {
    let has_token = |secret: &Value| !secret.text("/data/token").is_empty();
    let waited = wait(
        TIMEOUT,
        || member.get(&SECRETS, NAMESPACE, account),
        has_token,
    )
    .await?;
    if waited.is_done {
        Ok(waited.seen["data"].clone())
    } else {
        Err(Reason::Stalled
            .because(format!(
                "no token was issued for {account}; check the token controller"
            ))
            .in_cluster(member.cluster()))
    }
}

/// What a join has created, so that a failure can take exactly that back.
#[derive(Default)]
pub struct Created(Vec<(Writer, Manifest)>);

impl Created {
    /// One that exists is left as it is, and is not this join's.
    pub async fn ensure(&mut self, api: &Writer, manifest: &Manifest) -> Result<()> {
        // A failed join just before may have deleted the namespace, which takes a few seconds to go.
        let is_settled =
            |found: &Option<Value>| !found.as_ref().is_some_and(Object::is_being_deleted);
        match wait(TIMEOUT, || api.lookup(&manifest.0), is_settled)
            .await?
            .seen
        {
            Some(_) => Ok(()),
            None => self.create(api, manifest).await,
        }
    }

    pub async fn create(&mut self, api: &Writer, (key, object): &Manifest) -> Result<()> {
        let created = api.create(&key.kind, object).await;
        match &created {
            Ok(stored) => self.0.push((api.clone(), (key.clone(), stored.clone()))),
            // Its answer may have been lost on the way.
            Err(error) if error.reason.is_transient() => {
                self.0.push((api.clone(), (key.clone(), object.clone())))
            }
            Err(_) => {}
        }
        created.map(drop)
    }

    /// Returns what could not be removed.
    pub async fn take_back(self) -> Vec<String> {
        let mut left = Vec::new();
        for (api, (key, stored)) in self.0.into_iter().rev() {
            if api.delete_same(&key.kind, &stored).await.is_err() {
                left.push(format!("{key} in {}", api.cluster()));
            }
        }
        left
    }
}
