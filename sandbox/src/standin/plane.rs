//! What the stand-in knows of the control plane and the members.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::crds::{BINDING_API, POLICY_API, STORED_CLUSTER, STORED_CLUSTER_API};
use crate::{
    Cluster,
    cluster::client_trusting,
    mirror::{Changes, Mirror},
    object::{Object, stub},
};

/// A client, with a mirror of each kind that has been asked for.
pub(super) struct Watched {
    pub client: Cluster,
    changes: Changes,
    by_kind: Mutex<HashMap<(String, String), Arc<Mirror>>>,
}

impl Watched {
    fn new(client: Cluster, changes: &Changes) -> Self {
        Self {
            client,
            changes: changes.clone(),
            by_kind: Mutex::default(),
        }
    }

    pub fn mirror(&self, api_version: &str, kind: &str) -> Arc<Mirror> {
        let start = || {
            Arc::new(Mirror::start(
                &self.client,
                api_version,
                kind,
                &self.changes,
            ))
        };
        let key = (api_version.to_owned(), kind.to_owned());
        self.by_kind
            .lock()
            .unwrap()
            .entry(key)
            .or_insert_with(start)
            .clone()
    }
}

/// The ways into one member, made from its Cluster and that Cluster's Secrets.
pub(super) struct Member {
    pub watched: Watched,
    /// Like Karmada's proxy, it opens a new connection for every request.
    pub proxy_client: reqwest::Client,
    pub impersonator_token: String,
    cluster_uid: String,
}

pub(super) struct Plane {
    pub client: Cluster,
    pub changes: Changes,
    watched: Watched,
    members: Mutex<HashMap<String, Arc<Member>>>,
}

impl Plane {
    pub fn watch(client: &Cluster) -> Self {
        let changes = Changes::default();
        let watched = Watched::new(client.clone(), &changes);
        Self {
            client: client.clone(),
            changes,
            watched,
            members: Mutex::default(),
        }
    }

    pub fn all(&self, api_version: &str, kind: &str) -> Vec<Arc<Value>> {
        self.watched.mirror(api_version, kind).all()
    }

    pub fn policies(&self) -> Vec<Arc<Value>> {
        self.in_both_scopes(POLICY_API, "PropagationPolicy")
    }

    pub fn overrides(&self) -> Vec<Arc<Value>> {
        self.in_both_scopes(POLICY_API, "OverridePolicy")
    }

    pub fn bindings(&self) -> Vec<Arc<Value>> {
        self.in_both_scopes(BINDING_API, "ResourceBinding")
    }

    /// The Clusters that are not being deleted.
    pub fn clusters(&self) -> Vec<Arc<Value>> {
        let mut clusters = self.all(STORED_CLUSTER_API, STORED_CLUSTER);
        clusters.retain(|cluster| !cluster.is_deleting());
        clusters
    }

    pub fn cluster(&self, name: &str) -> Option<Arc<Value>> {
        self.watched
            .mirror(STORED_CLUSTER_API, STORED_CLUSTER)
            .get("", name)
    }

    /// The policies of a kind that can apply in `namespace`, read from the server, not from a mirror.
    pub async fn fresh_policies(&self, kind: &str, namespace: &str) -> Result<Vec<Value>> {
        let mut paths = vec![
            self.client
                .collection(POLICY_API, &format!("Cluster{kind}"), "")
                .await?,
        ];
        if !namespace.is_empty() {
            paths.push(self.client.collection(POLICY_API, kind, namespace).await?);
        }
        let mut policies = Vec::new();
        for path in paths {
            policies.extend_from_slice(self.client.get(&path).await?["items"].items());
        }
        policies.retain(|policy| !policy.is_deleting());
        Ok(policies)
    }

    pub fn connected_member(&self, name: &str) -> Option<Arc<Member>> {
        self.members.lock().unwrap().get(name).cloned()
    }

    pub async fn member(&self, cluster: &Value) -> Result<Arc<Member>> {
        let spec = &cluster["spec"];
        let endpoint = spec["apiEndpoint"].text();
        let is_current = |member: &Arc<Member>| {
            member.cluster_uid == cluster.uid() && member.watched.client.server() == endpoint
        };
        if let Some(member) = self.connected_member(cluster.name()).filter(is_current) {
            return Ok(member);
        }
        let ca = self.secret_text(&spec["secretRef"], "caBundle").await?;
        let token = self.secret_text(&spec["secretRef"], "token").await?;
        let client = Cluster::new(cluster.name(), endpoint, &ca, &token, PathBuf::new())?;
        let member = Arc::new(Member {
            watched: Watched::new(client, &self.changes),
            proxy_client: client_trusting(&ca)?
                .http1_only()
                .pool_max_idle_per_host(0)
                .build()?,
            impersonator_token: self
                .secret_text(&spec["impersonatorSecretRef"], "token")
                .await?,
            cluster_uid: cluster.uid().to_owned(),
        });
        self.members
            .lock()
            .unwrap()
            .insert(cluster.name().to_owned(), member.clone());
        Ok(member)
    }

    /// Karmada's controllers, unlike its proxy, need the token, and read it anew for each request.
    pub async fn controlled_member(&self, cluster: &Value) -> Result<Cluster> {
        let token = self
            .secret_text(&cluster["spec"]["secretRef"], "token")
            .await?;
        anyhow::ensure!(
            !token.is_empty(),
            "the Secret of {} has no token",
            cluster.name()
        );
        Ok(self.member(cluster).await?.watched.client.clone())
    }

    pub fn forget_member(&self, name: &str) {
        self.members.lock().unwrap().remove(name);
    }

    fn in_both_scopes(&self, api_version: &str, kind: &str) -> Vec<Arc<Value>> {
        [
            self.all(api_version, &format!("Cluster{kind}")),
            self.all(api_version, kind),
        ]
        .concat()
    }

    async fn secret_text(&self, reference: &Value, key: &str) -> Result<String> {
        let name = reference["name"]
            .as_str()
            .context("the Cluster lacks a Secret reference")?;
        let wanted = stub("v1", "Secret", reference["namespace"].text(), name);
        let secret = self
            .client
            .get(&self.client.path_of(&wanted).await?)
            .await?;
        Ok(String::from_utf8(
            BASE64_STANDARD.decode(secret["data"][key].text())?,
        )?)
    }
}
