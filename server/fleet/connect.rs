//! Checks at start that the kubeconfig leads to a Karmada control plane.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use model::object::Object;
use serde::Deserialize;
use serde_json::json;

use super::connection::Connection;

use super::{ApiPath, Fleet, Shared, media};
use crate::auth::Caller;
use crate::base::error::{Reason, Result};

/// How to reach a member that Karmada's cluster proxy cannot, as in Pull mode.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DirectAccess {
    kubeconfig: PathBuf,
    context: Option<String>,
}

impl Fleet {
    /// Members are not dialled yet: one that is down must not keep the gateway from starting.
    pub async fn connect(
        kubeconfig: Option<&Path>,
        context: Option<&str>,
        members: &BTreeMap<String, DirectAccess>,
        max_requests: usize,
        requires_all_groups: bool,
    ) -> anyhow::Result<Self> {
        let (client, server) = Connection::open(kubeconfig, context).await?;
        let mut direct = HashMap::new();
        for (name, access) in members {
            let connected =
                Connection::open(Some(&access.kubeconfig), access.context.as_deref()).await;
            direct.insert(
                name.clone(),
                connected.with_context(|| format!("members.{name}"))?.0,
            );
        }

        let unnamed = Caller {
            user: "karmada-gateway".into(),
            groups: Vec::new(),
            impersonated: false,
        };
        let probe = Self(Arc::new(Shared::new(client.clone(), unnamed, max_requests)));
        match probe
            .as_itself()
            .fetch(
                &ApiPath::fixed("/apis/cluster.karmada.io/v1alpha1"),
                media::JSON,
            )
            .await
        {
            Ok(_) => {}
            Err(error) if error.reason == Reason::TypeNotServed => bail!(
                "{server} is not a Karmada control plane: it does not serve \
                 cluster.karmada.io; pass the kubeconfig and context of the Karmada API server"
            ),
            Err(error) => bail!(
                "cannot use the Karmada control plane at {server}: {}",
                error.detail
            ),
        }
        let own_identity = probe
            .ask_own_identity()
            .await
            .context("cannot learn the kubeconfig's identity")?;
        Ok(Self(Arc::new(Shared {
            direct,
            proxy_groups: (!requires_all_groups).then(Default::default),
            ..Shared::new(client, own_identity, max_requests)
        })))
    }

    async fn ask_own_identity(&self) -> Result<Caller> {
        let path = ApiPath::fixed("/apis/authentication.k8s.io/v1/selfsubjectreviews");
        let review = match self.as_itself().review(&path, &json!({})).await {
            // Before Kubernetes 1.28 nobody can be asked.
            Err(error) if error.reason == Reason::TypeNotServed => {
                return Ok(self.own_identity().clone());
            }
            review => review?,
        };
        let groups = review.items("/status/userInfo/groups").iter();
        Ok(Caller {
            user: review.text("/status/userInfo/username").to_owned(),
            groups: groups.map(|group| group.text("").to_owned()).collect(),
            impersonated: false,
        })
    }
}
