//! A checked list request, and what it asks of each API server.

use std::time::Duration;

use karmada_gateway_proto::v1::{ListResourcesRequest, View};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::chunk::Chunk;
use super::order::Order;
use super::view_or;
use crate::error::Result;
use crate::fleet::{self, Api, ApiPath, ResourceType};
use crate::page::Page;

/// How many objects to ask for at a time when all are wanted.
pub const BATCH: usize = 1000;

pub struct Query {
    pub request: ListResourcesRequest,
    pub deadline: Duration,
    pub order: Order,
    view: View,
    search: String,
}

impl Query {
    pub fn new(request: ListResourcesRequest) -> Result<Self> {
        fleet::check_namespace(&request.namespace)?;
        let view = view_or(request.view(), View::Table);
        Ok(Self {
            deadline: fleet::deadline(request.timeout)?,
            order: Order::parse(&request.sort_by, view)?,
            search: request.search.to_lowercase(),
            view,
            request,
        })
    }

    /// API servers can neither search nor sort, so for either the gateway must see every object.
    pub fn needs_scan(&self) -> bool {
        !self.search.is_empty() || !self.request.sort_by.is_empty()
    }

    pub fn page<P: Serialize + DeserializeOwned>(&self) -> Result<Page<P>> {
        let constant = ListResourcesRequest {
            page_size: 0,
            page_token: String::new(),
            timeout: None,
            wide: false,
            ..self.request.clone()
        };
        Page::new(self.request.page_size, &self.request.page_token, &constant)
    }

    /// The next `limit` objects of one cluster, less those that the search rules out.
    pub async fn fetch(
        &self,
        api: &Api,
        kind: &ResourceType,
        limit: usize,
        continuation: &str,
    ) -> Result<Chunk> {
        let needs_objects = self.view == View::Table && self.order.reads_objects();
        let path = ApiPath::collection(kind, &self.request.namespace)?
            .query("labelSelector", &self.request.label_selector)
            .query("fieldSelector", &self.request.field_selector)
            .query("includeObject", if needs_objects { "Object" } else { "" })
            .query("limit", &limit.to_string())
            .query("continue", continuation);
        let mut chunk = Chunk::fetch_list(api, kind, path, self.view, needs_objects).await?;
        if !self.search.is_empty() {
            chunk
                .rows
                .retain(|row| row.item.name.to_lowercase().contains(&self.search));
        }
        Ok(chunk)
    }

    pub fn is_table(&self) -> bool {
        self.view == View::Table
    }
}
