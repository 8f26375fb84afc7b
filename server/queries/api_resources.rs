//! The types that one cluster serves.

use karmada_gateway_proto::v1::{ApiResource, ListApiResourcesRequest, ListApiResourcesResponse};
use model::object::group_of;

use super::Resources;
use crate::auth::Caller;
use crate::base::error::Result;
use crate::base::page::Page;

impl Resources {
    pub async fn api_resources(
        &self,
        caller: &Caller,
        request: ListApiResourcesRequest,
    ) -> Result<ListApiResourcesResponse> {
        let constant = ListApiResourcesRequest {
            page_size: 0,
            page_token: String::new(),
            ..request.clone()
        };
        let page = Page::new(request.page_size, &request.page_token, &constant)?;
        let (api, mut warnings) = self
            .fleet
            .single(caller, request.operation_scope(), &request.cluster)
            .await?;
        let catalog = api.catalog().await?;
        let wanted = catalog.preferred().filter(|entry| {
            request
                .api_group
                .as_ref()
                .is_none_or(|group| group == entry.resource_type.group())
                && request
                    .namespaced
                    .is_none_or(|namespaced| namespaced == entry.resource_type.namespaced)
                && request.verbs.iter().all(|verb| entry.takes(verb))
                && request
                    .categories
                    .iter()
                    .all(|category| entry.categories.contains(category))
        });
        let mut items: Vec<_> = wanted
            .map(|entry| ApiResource {
                name: entry.resource_type.plural.to_string(),
                short_names: entry.short_names.clone(),
                api_version: entry.resource_type.api_version.to_string(),
                namespaced: entry.resource_type.namespaced,
                kind: entry.resource_type.kind.to_string(),
                verbs: entry.verbs.clone(),
                categories: entry.categories.clone(),
            })
            .collect();
        let position =
            |item: &ApiResource| (group_of(&item.api_version).to_owned(), item.name.clone());

        warnings.extend(
            catalog
                .unavailable
                .iter()
                .map(|api| format!("the API {api} is down, so its types may be missing")),
        );
        Ok(ListApiResourcesResponse {
            cluster: api.cluster().to_owned(),
            next_page_token: page.select(&mut items, position)?,
            items,
            partial: !catalog.unavailable.is_empty(),
            warnings,
        })
    }
}
