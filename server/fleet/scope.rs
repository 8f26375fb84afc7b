//! Turns `operationScope` and `clusters` into the clusters to ask.

use karmada_gateway_proto::v1::OperationScope;
use serde_json::Value;

use super::{Api, ApiPath, Fleet, ResourceType};
use crate::auth::Caller;
use crate::error::{Error, Reason, Result};
use crate::object::Object;

pub static CLUSTERS: ResourceType =
    ResourceType::cluster_scoped("cluster.karmada.io/v1alpha1", "Cluster", "clusters");

pub struct Scope {
    /// The control plane first, then the members by name.
    pub targets: Vec<Target>,
    pub warnings: Vec<String>,
}

pub struct Target {
    pub api: Api,
    /// Why Karmada holds the member to be down, if it is not worth waiting for.
    pub(super) not_ready: Option<String>,
}

impl Fleet {
    pub async fn scope(
        &self,
        caller: &Caller,
        scope: OperationScope,
        named: &[String],
    ) -> Result<Scope> {
        let mut targets = Vec::new();
        let mut warnings = Vec::new();
        if scope != OperationScope::Members {
            targets.push(Target {
                api: Api::new(self.clone(), caller, None),
                not_ready: None,
            });
        }
        if !matches!(scope, OperationScope::Members | OperationScope::All) {
            if !named.is_empty() {
                warnings.push(
                    "clusters has no effect unless operationScope is members or all".to_owned(),
                );
            }
            return Ok(Scope { targets, warnings });
        }
        let members = self.members(named).await?;
        if members.is_empty() {
            warnings.push("no member cluster is registered with Karmada".to_owned());
        }
        targets.extend(members.iter().map(|member| Target {
            api: self.member(caller, member.name()),
            not_ready: why_not_ready(member).filter(|_| named.is_empty()),
        }));
        Ok(Scope { targets, warnings })
    }

    /// The cluster of an operation that takes only one, and warnings.
    pub async fn single(
        &self,
        caller: &Caller,
        scope: OperationScope,
        cluster: &str,
    ) -> Result<(Api, Vec<String>)> {
        if scope == OperationScope::All {
            return Err(Error::invalid(
                "this operation works on one cluster, so operationScope cannot be all",
            ));
        }
        if scope == OperationScope::Members && cluster.is_empty() {
            return Err(Error::invalid(
                "must specify a cluster when operationScope is members",
            ));
        }
        let named = Vec::from_iter((!cluster.is_empty()).then(|| cluster.to_owned()));
        let Scope {
            mut targets,
            warnings,
        } = self.scope(caller, scope, &named).await?;
        let target = targets
            .pop()
            .ok_or_else(|| Error::internal("a scope has no cluster"))?;
        Ok((target.api, warnings))
    }

    /// The named Cluster objects, or all of them, by name.
    ///
    /// They are read as the gateway, since using a member does not take the right to list them all.
    pub async fn members(&self, named: &[String]) -> Result<Vec<Value>> {
        named
            .iter()
            .try_for_each(|name| ApiPath::check_name(name))?;
        let mut members = self
            .as_itself()
            .list(&CLUSTERS, "", "")
            .await
            .map_err(|error| match error.reason {
                Reason::Forbidden => Reason::Upstream
                    .because(format!("the gateway's own identity lacks a right: {error}")),
                _ => error,
            })?;
        let unknown = named
            .iter()
            .filter(|name| members.iter().all(|member| member.name() != *name));
        let unknown: Vec<_> = unknown.map(|name| format!("{name:?}")).collect();
        if !unknown.is_empty() {
            return Err(Reason::ClusterNotFound.because(format!(
                "Karmada has no member cluster {}; GET /v1/clusters lists them",
                unknown.join(", ")
            )));
        }
        members.retain(|member| named.is_empty() || named.iter().any(|name| name == member.name()));
        members.sort_by(|a, b| a.name().cmp(b.name()));
        Ok(members)
    }
}

fn why_not_ready(cluster: &Value) -> Option<String> {
    let ready = cluster
        .condition("Ready")
        .filter(|ready| ready["status"] != "True")?;
    Some(format!(
        "Karmada reports it as not ready ({}); name it in clusters to ask it anyway",
        ready.text("/message")
    ))
}
