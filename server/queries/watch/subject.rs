//! What is watched in every cluster, and the two sources of its changes: a mirror, or a watch as the caller.

use std::time::Duration;

use model::resource_type::ResourceType;
use tokio::time::timeout;

use crate::base::error::{Error, Reason, Result};
use crate::cache::{Cache, Miss, Rights, Selectors, Subscription};
use crate::fleet::{Api, Follower, Form, within};

pub struct Subject {
    pub type_name: String,
    pub selectors: Selectors,
    pub form: Form,
    pub deadline: Duration,
}

impl Subject {
    /// As `Cache::subscribe`. After a miss, a `follower` is worth trying.
    pub async fn subscribe(
        &self,
        cache: &Cache,
        api: &Api,
        kind: &ResourceType,
    ) -> Result<Result<(Subscription, impl Future<Output = Error>), Miss>> {
        let subscribing = cache.subscribe(
            api,
            kind,
            &self.selectors,
            self.form.view,
            self.deadline / 3,
        );
        match within(self.deadline, async { Ok(subscribing.await) }).await? {
            // Were each subscriber to try for itself, a member in trouble would get all their requests.
            Err(Miss::Failed(error) | Miss::Unconfirmed(error)) if is_outage(&error) => Err(error),
            outcome => Ok(outcome),
        }
    }

    /// A subscription that can be had at once. Whatever kept a relay from the shared watch may have passed.
    pub async fn shared(
        &self,
        cache: &Cache,
        api: &Api,
        kind: &ResourceType,
    ) -> Option<Subscription> {
        let trial = async {
            // The cache tells its types by the cluster's catalog, which may have expired by now.
            api.resolve(&self.type_name).await.ok()?;
            let subscribing =
                cache.subscribe(api, kind, &self.selectors, self.form.view, Duration::ZERO);
            Some(subscribing.await.ok()?.0)
        };
        timeout(Duration::from_secs(1), trial).await.ok()?
    }

    pub fn follower(&self, cache: &Cache, api: &Api, kind: &ResourceType) -> Result<Follower> {
        let silence = cache.options().staleness.min(Rights::MAX_LIFETIME);
        Ok(Follower::new(
            api.clone(),
            kind.clone(),
            self.selectors.path(kind)?,
            self.form,
            silence,
        ))
    }
}

pub fn is_outage(error: &Error) -> bool {
    matches!(
        error.reason,
        Reason::Unreachable | Reason::TimedOut | Reason::Throttled
    )
}
