//! Which operation a request is for, by either transport, and how such calls are treated.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{MatchedPath, Request};
use http::Method;

use super::descriptors::Descriptors;
use super::services;
use crate::auth::limits::Length;

/// Posted, for the size of its input, but it touches no cluster.
const OFFLINE: &str = "ConvertKubefed";
/// Streamed, but it ends by itself.
const FINITE: &str = "StreamResources";

pub struct Operation {
    /// The RPC's name.
    pub name: String,
    /// It writes, or opens a terminal.
    pub is_audited: bool,
    pub length: Length,
    /// Its request is whole before its answer begins.
    pub has_whole_request: bool,
}

pub struct Operations {
    by_route: HashMap<String, Vec<(Method, Arc<Operation>)>>,
    by_rpc_path: HashMap<String, Arc<Operation>>,
    unknown: Arc<Operation>,
}

impl Operations {
    pub fn load() -> anyhow::Result<Self> {
        let routes: Vec<_> = services::routes().collect();
        let (mut by_route, mut by_rpc_path) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
        for service in Descriptors::load()?.services() {
            for rpc in service.methods() {
                let route = routes.iter().find(|route| route.rpc == rpc.name());
                let writes =
                    route.is_some_and(|route| route.method != Method::GET) && rpc.name() != OFFLINE;
                let is_endless = rpc.is_server_streaming() && rpc.name() != FINITE;
                let operation = Arc::new(Operation {
                    name: rpc.name().to_owned(),
                    is_audited: writes || rpc.is_client_streaming(),
                    length: if is_endless {
                        Length::Stream
                    } else {
                        Length::Call
                    },
                    has_whole_request: !rpc.is_client_streaming(),
                });
                if let Some(route) = route {
                    by_route
                        .entry(route.path.to_owned())
                        .or_default()
                        .push((route.method.clone(), operation.clone()));
                }
                by_rpc_path.insert(
                    format!("/{}/{}", service.full_name(), rpc.name()),
                    operation,
                );
            }
        }
        // Reflection is among these, and its requests are a stream.
        let unknown = Operation {
            name: "unknown".to_owned(),
            is_audited: false,
            length: Length::Call,
            has_whole_request: false,
        };
        Ok(Self {
            by_route,
            by_rpc_path,
            unknown: unknown.into(),
        })
    }

    pub fn of(&self, request: &Request) -> Arc<Operation> {
        let on_rest = || {
            let methods = self
                .by_route
                .get(request.extensions().get::<MatchedPath>()?.as_str())?;
            let method = if request.method() == Method::HEAD {
                &Method::GET
            } else {
                request.method()
            };
            methods
                .iter()
                .find(|(taken, _)| taken == method)
                .map(|(_, operation)| operation)
        };
        self.by_rpc_path
            .get(request.uri().path())
            .or_else(on_rest)
            .unwrap_or(&self.unknown)
            .clone()
    }
}
