//! Lists the evictions that are in flight.

use karmada_gateway_proto::v1::{Eviction, ListEvictionsRequest, ListEvictionsResponse};
use model::binding;
use model::labels::check_namespace;

use super::Failover;
use crate::auth::Caller;
use crate::base::error::Result;
use crate::base::page::Page;
use crate::engine::lookup;

impl Failover {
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
        let page = Page::<(String, Option<String>)>::new(
            request.page_size,
            &request.page_token,
            &("evictions", namespace, clusters),
        )?;
        let bindings = lookup::bindings(&self.fleet.control_plane(caller), namespace).await?;
        self.fleet.members(clusters).await?;
        let position = |it: &Eviction| {
            (
                it.cluster.clone(),
                it.object.as_ref().map(ToString::to_string),
            )
        };
        let mut items = Vec::from_iter(bindings.iter().flat_map(binding::evictions));
        items.retain(|it| {
            (clusters.is_empty() || clusters.contains(&it.cluster))
                && Some(position(it)) > page.after
        });
        items.sort_by_cached_key(position);
        let next_page_token = page.cut(&mut items, position)?;
        Ok(ListEvictionsResponse {
            items,
            next_page_token,
        })
    }
}
