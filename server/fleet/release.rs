//! Asks the control plane which release of Karmada it runs.

use std::time::Duration;

use model::kinds::CLUSTERS;
use model::object::Object;
use model::release::KarmadaRelease;
use serde::Deserialize;
use serde_json::Value;

use super::{ApiPath, Fleet, media};
use crate::base::error::{Expected, Reason, Result};
use crate::base::recent::Recent;

/// How long an upgrade may go unnoticed.
const LIFETIME: Duration = Duration::from_secs(30);

pub struct RecentRelease(Recent<(), Option<KarmadaRelease>>);

impl Default for RecentRelease {
    fn default() -> Self {
        Self(Recent::new(LIFETIME, 2, |_| 1))
    }
}

impl Fleet {
    /// `None` if the control plane does not say.
    pub async fn release(&self) -> Result<Option<KarmadaRelease>> {
        #[derive(Deserialize)]
        struct Description {
            #[serde(default)]
            info: Value,
        }
        let plane = self.as_itself();
        let ask = || async move {
            let fetched = plane
                .fetch(&ApiPath::openapi(&CLUSTERS.api_version)?, media::JSON)
                .await;
            let Some(reply) = fetched.none_if(Reason::TypeNotServed)? else {
                return Ok(None);
            };
            Ok(KarmadaRelease::of_libraries(
                reply.parse::<Description>()?.info.text("/version"),
            ))
        };
        self.0.release.0.steady((), ask).await.value.clone()
    }
}
