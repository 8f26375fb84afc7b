//! A cluster's own watch, passed on unread for as long as the caller has the right to it.

use std::future::ready;

use futures::{StreamExt, TryStreamExt};
use http::{HeaderMap, Response};
use tokio::sync::mpsc;

use super::Resources;
use crate::auth::{Session, watchdog};
use crate::base::error::Result;
use crate::fleet::{Api, ApiPath, Relayed, Right};

impl Resources {
    pub async fn relay_watch(
        &self,
        session: &Session,
        (api, right): (Api, Right),
        collection: ApiPath,
        headers: &HeaderMap,
    ) -> Result<Relayed> {
        let (head, mut chunks) = api
            .relay(&collection.switch("watch", true), headers)
            .await?
            .into_parts();
        let still_allowed = move || {
            let (api, rights) = (api.clone(), [right.clone()]);
            async move { api.require(&rights).await }
        };
        let relay = async move |client: mpsc::Sender<_>| {
            while let Some(chunk) = chunks.try_next().await? {
                _ = client.send(chunk).await;
            }
            Ok(())
        };
        // However it ends, the client opens it again, and is then told of whatever stands in the way.
        let chunks = watchdog::watch(session, &self.shutdown, still_allowed, relay)
            .take_while(|chunk| ready(chunk.is_ok()));
        Ok(Response::from_parts(head, chunks.boxed()))
    }
}
