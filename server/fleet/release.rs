//! Asks the control plane which release of Karmada it runs.

use std::time::Duration;

use model::cluster::Cluster;
use model::kinds::{CLUSTERS, PROPAGATION_POLICIES};
use model::object::Object;
use model::release::{KarmadaRelease, SchedulerRelease};
use model::resource_type::ResourceType;
use serde_json::Value;

use super::{Api, ApiPath, Fleet, media};
use crate::base::error::{Expected, Reason, Result};
use crate::base::recent::Recent;

/// How long an upgrade may go unnoticed.
const LIFETIME: Duration = Duration::from_secs(30);

pub struct RecentRelease {
    release: Recent<(), Option<KarmadaRelease>>,
    scheduler: Recent<(), SchedulerRelease>,
}

impl Default for RecentRelease {
    fn default() -> Self {
        Self {
            release: Recent::new(LIFETIME, 2, |_| 1),
            scheduler: Recent::new(LIFETIME, 2, |_| 1),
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

    /// Readies clusters to be chosen by placements, as this control plane does it.
    pub async fn with_scheduler(&self, mut clusters: Vec<Cluster>) -> Result<Vec<Cluster>> {
        let plane = self.as_itself();
        let ask = || async move {
            let description = describe(&plane, &PROPAGATION_POLICIES).await?;
            Ok(SchedulerRelease::of_policies(&description))
        };
        let scheduler = self
            .0
            .release
            .scheduler
            .steady((), ask)
            .await
            .value
            .clone()?;
        for cluster in &mut clusters {
            cluster.spec.scheduler = scheduler;
        }
        Ok(clusters)
    }
}

impl Api {
    /// The Cluster objects that the caller may list, with their scheduler.
    pub async fn clusters(&self) -> Result<Vec<Cluster>> {
        let clusters = self.list_typed(&CLUSTERS, "", "").await?;
        self.fleet.with_scheduler(clusters).await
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
