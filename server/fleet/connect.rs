//! Loads the kubeconfig, and checks at start that it leads to a Karmada control plane.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use serde::Deserialize;
use serde_json::json;

use super::{ApiPath, Fleet, Shared, media};
use crate::auth::Caller;
use crate::error::{Reason, Result};
use crate::object::Object;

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
    ) -> anyhow::Result<Self> {
        let (client, server) = client_for(kubeconfig, context).await?;
        let mut direct = HashMap::new();
        for (name, access) in members {
            let connected = client_for(Some(&access.kubeconfig), access.context.as_deref()).await;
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
        let probe = Self::new(client.clone(), HashMap::new(), unnamed);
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
                "{server} is not a Karmada control plane: it does not serve cluster.karmada.io; pass the kubeconfig and context of the Karmada API server"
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
        Ok(Self::new(client, direct, own_identity))
    }

    fn new(
        client: kube::Client,
        direct: HashMap<String, kube::Client>,
        own_identity: Caller,
    ) -> Self {
        Self(Arc::new(Shared {
            client,
            direct,
            own_identity,
            guest_name: None,
            catalogs: Default::default(),
            silences: Default::default(),
            members: Default::default(),
        }))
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

/// A client, and its server's URL.
async fn client_for(
    kubeconfig: Option<&Path>,
    context: Option<&str>,
) -> anyhow::Result<(kube::Client, String)> {
    let mut config = load(kubeconfig, context).await?;
    let auth = &config.auth_info;
    if auth.impersonate.is_some()
        || auth.impersonate_groups.is_some()
        || auth.impersonate_uid.is_some()
    {
        bail!(
            "the kubeconfig sets `as`, `as-groups` or `as-uid`, which would be added to every caller's identity; remove them"
        );
    }
    // kube would otherwise repeat even a POST for minutes; each call has a deadline instead.
    config.default_retry = false;
    let server = config.cluster_url.to_string();
    Ok((
        kube::Client::try_from(config).context("cannot use the kubeconfig")?,
        server,
    ))
}

/// Like kubectl, passes over the missing files of `KUBECONFIG`, unless all are missing.
fn read_listed(list: &OsStr) -> Result<Kubeconfig, KubeconfigError> {
    let mut files: Vec<_> = std::env::split_paths(list).collect();
    if files.iter().any(|file| file.exists()) {
        files.retain(|file| file.exists());
    }
    files
        .iter()
        .try_fold(Kubeconfig::default(), |merged, file| {
            merged.merge(Kubeconfig::read_from(file)?)
        })
}

async fn load(file: Option<&Path>, context: Option<&str>) -> anyhow::Result<kube::Config> {
    let listed = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
    let read = match (file, &listed) {
        (Some(file), _) => Kubeconfig::read_from(file),
        (None, Some(list)) => read_listed(list),
        (None, None) => Kubeconfig::read(),
    };
    let was_named = file.is_some() || context.is_some() || listed.is_some();
    let kubeconfig = match read {
        Ok(kubeconfig) => kubeconfig,
        // The parser's message may quote a line that holds a credential.
        Err(KubeconfigError::Parse(_)) => bail!(
            "{} is not a valid kubeconfig; `kubectl config view` can say why",
            file.map_or("the default kubeconfig".into(), Path::to_string_lossy)
        ),
        Err(error) if was_named => return Err(error).context("cannot read the kubeconfig"),
        Err(_) => {
            return kube::Config::incluster().ok().context(
                "there is no kubeconfig and no in-cluster credential; pass --kubeconfig or set KUBECONFIG",
            );
        }
    };
    let names: Vec<_> = kubeconfig
        .contexts
        .iter()
        .map(|context| context.name.as_str())
        .collect();
    if let Some(context) = context.filter(|context| !names.contains(context)) {
        bail!(
            "the kubeconfig has no context {context:?}; it has: {}",
            names.join(", ")
        );
    }
    let options = KubeConfigOptions {
        context: context.map(str::to_owned),
        ..Default::default()
    };
    kube::Config::from_custom_kubeconfig(kubeconfig, &options)
        .await
        .context("cannot use the kubeconfig")
}
