//! Asks the control plane which release of Karmada it runs.

use std::time::Duration;

use model::cluster::Cluster;
use model::kinds::{CLUSTERS, PROPAGATION_POLICIES};
use model::object::Object;
use model::release::{KarmadaRelease, ZoneRule};
use model::resource_type::ResourceType;
use serde_json::Value;

use super::{Api, ApiPath, Fleet, media};
use crate::base::error::{Expected, Reason, Result};
use crate::base::recent::Recent;

/// How long an upgrade may go unnoticed.
const LIFETIME: Duration = Duration::from_secs(30);

pub struct RecentRelease {
    release: Recent<(), Option<KarmadaRelease>>,
    zone_rule: Recent<(), ZoneRule>,
}

impl Default for RecentRelease {
    fn default() -> Self {
        Self {
            release: Recent::new(LIFETIME, 2, |_| 1),
            zone_rule: Recent::new(LIFETIME, 2, |_| 1),
        }
    }
}

impl Fleet {
    /// `None` if the control plane does not say.
    pub async fn release(&self) -> Result<Option<KarmadaRelease>> {
        let plane = self.as_itself();
        let ask = || async move {
            let description = describe(&plane, &CLUSTERS).await?;
            Ok(KarmadaRelease::of_libraries(
                description.text("/info/version"),
            ))
        };
        self.0.release.release.steady((), ask).await.value.clone()
    }

    async fn zone_rule(&self) -> Result<ZoneRule> {
        let plane = self.as_itself();
        let ask = || async move {
            Ok(ZoneRule::of_policies(
                &describe(&plane, &PROPAGATION_POLICIES).await?,
            ))
        };
        self.0.release.zone_rule.steady((), ask).await.value.clone()
    }
}

impl Api {
    /// The Cluster objects by name, ready to be matched as this control plane matches them.
    pub async fn clusters(&self) -> Result<Vec<Cluster>> {
        let mut clusters: Vec<Cluster> = self.list_typed(&CLUSTERS, "", "").await?;
        clusters.sort_by(|a, b| a.name().cmp(b.name()));
        if clusters
            .iter()
            .any(|cluster| !cluster.spec.zones.is_empty())
        {
            let rule = self.fleet.zone_rule().await?;
            for cluster in &mut clusters {
                cluster.spec.zone_rule = rule;
            }
        }
        Ok(clusters)
    }
}

/// The OpenAPI description of a type's group, or null if there is none.
async fn describe(plane: &Api, kind: &ResourceType) -> Result<Value> {
    let path = ApiPath::openapi(&kind.api_version)?;
    let reply = plane.fetch(&path, media::JSON).await;
    reply
        .none_if(Reason::TypeNotServed)?
        .map_or(Ok(Value::Null), |reply| reply.parse())
}
