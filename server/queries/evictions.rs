//! Lists the evictions that are in flight.

use karmada_gateway_proto::v1::{Eviction, ListEvictionsRequest, ListEvictionsResponse};
use model::binding::Binding;
use model::index::Mark;
use model::labels::check_namespace;

use super::Resources;
use crate::auth::Caller;
use crate::base::error::Result;
use crate::base::page::Page;

impl Resources {
    pub async fn evictions(
        &self,
        caller: &Caller,
        request: ListEvictionsRequest,
    ) -> Result<ListEvictionsResponse> {
        let ListEvictionsRequest {
            namespace,
            clusters,
            ..
        } = &request;
        check_namespace(namespace)?;
        let page = Page::new(
            request.page_size,
            &request.page_token,
            &("evictions", namespace, clusters),
        )?;
        self.fleet.check_members(caller, clusters).await?;
        let plane = self.fleet.control_plane(caller);
        let bindings = self
            .cache
            .bindings_with(&Mark::Evicting, namespace, &plane, request.consistency())
            .await?;

        let position = |eviction: &Eviction| {
            (
                eviction.cluster.clone(),
                eviction.object.as_ref().map(ToString::to_string),
            )
        };
        let mut items: Vec<_> = bindings.iter().flat_map(Binding::evictions).collect();
        items.retain(|item| clusters.is_empty() || clusters.contains(&item.cluster));
        let next_page_token = page.select(&mut items, position)?;
        Ok(ListEvictionsResponse {
            items,
            next_page_token,
        })
    }
}
