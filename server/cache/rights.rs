//! Remembers, briefly, that a caller's own request to a member succeeds.

use std::sync::Arc;
use std::time::Duration;

use model::kinds::METRICS_GROUP;
use model::resource_type::ResourceType;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::base::recent::Recent;
use crate::fleet::{Api, ApiPath};

const CAPACITY: usize = 100_000;

/// For each grant, the member's refusal if there was one.
pub struct Rights(Recent<Grant, Option<Error>>);

/// A caller's right to all objects of a type, in one namespace or all. It covers any selector.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Grant {
    caller: Arc<Caller>,
    member: Arc<str>,
    kind: ResourceType,
    namespace: String,
    watches: bool,
}

impl Grant {
    pub fn to_list(api: &Api, kind: &ResourceType, namespace: &str) -> Self {
        Self {
            caller: api.caller().clone(),
            member: api.origin().clone(),
            kind: kind.clone(),
            namespace: kind.scoped(namespace).to_owned(),
            watches: false,
        }
    }

    pub fn to_watch(api: &Api, kind: &ResourceType, namespace: &str) -> Self {
        Self {
            watches: true,
            ..Self::to_list(api, kind, namespace)
        }
    }

    async fn refusal(self, api: Api) -> Result<Option<Error>> {
        let mut path = ApiPath::collection(&self.kind, &self.namespace)?;
        if self.kind.group() == METRICS_GROUP {
            // metrics-server ignores a limit, but not a selector that matches nothing.
            path = path.query("labelSelector", "gateway.karmada.io/trial");
        }
        // Others may wait for this with a longer deadline than the call that began it.
        match api
            .with_timeout(Rights::MAX_LIFETIME)
            .try_reading(&self.kind, path, self.watches)
            .await
        {
            Err(error) if error.reason == Reason::Forbidden => Ok(Some(error)),
            outcome => outcome.map(|()| None),
        }
    }
}

impl Rights {
    /// The longest that a revoked right goes unnoticed.
    pub const MAX_LIFETIME: Duration = Duration::from_secs(30);
    pub(super) fn new(staleness: Duration) -> Self {
        Self(Recent::new(
            staleness.min(Self::MAX_LIFETIME),
            CAPACITY,
            |_| 1,
        ))
    }

    pub async fn confirm(&self, api: &Api, grant: Grant) -> Result<()> {
        let answer = self
            .0
            .steady(grant.clone(), || grant.refusal(api.clone()))
            .await;
        answer.value.clone()?.map_or(Ok(()), Err)
    }

    /// When the caller's request last succeeded, with time left to renew that.
    pub(super) async fn renew(&self, api: &Api, grant: &Grant) -> Result<Instant> {
        let question = grant.clone().refusal(api.clone());
        let answer = self
            .0
            .younger_than(self.0.renewal_age(), grant.clone(), question)
            .await;
        answer.value.clone()?.map_or(Ok(answer.asked), Err)
    }

    /// Returns when the grant is refused, or has gone unconfirmed for as long as it may.
    pub(super) async fn until_lapsed(
        &self,
        api: &Api,
        grant: Grant,
        mut confirmed: Instant,
    ) -> Error {
        loop {
            sleep_until(confirmed + self.0.renewal_age()).await;
            match timeout_at(confirmed + self.0.lifetime(), self.renew(api, &grant)).await {
                Ok(Ok(renewed)) => confirmed = renewed,
                Ok(Err(error)) => return error,
                Err(_) => {
                    return Reason::TimedOut
                        .because("it did not confirm the caller's rights in time");
                }
            }
        }
    }
}
