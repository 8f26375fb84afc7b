//! Which operation a request is for, by REST or gRPC, and how such calls are treated.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{MatchedPath, Request};
use axum::response::Response;
use http::{HeaderMap, Method};

use crate::base::error::Error;
use crate::telemetry::metrics::Length;

/// Encodes an error for a client, given its request's headers.
pub type Refuse = fn(&HeaderMap, Error) -> Response;

pub struct Operation {
    /// The RPC's name, or `Kubernetes` and a verb.
    pub name: String,
    /// It writes, or opens a terminal.
    pub is_audited: bool,
    pub length: Length,
    /// Its request is whole before its answer begins.
    pub has_whole_request: bool,
    pub refuse: Refuse,
}

pub struct Operations {
    by_route: HashMap<String, Vec<(Method, Arc<Operation>)>>,
    by_rpc_path: HashMap<String, Arc<Operation>>,
    unknown: Arc<Operation>,
}

impl Operations {
    pub fn new(refuse: Refuse) -> Self {
        // Reflection is among the unknown, and its requests are a stream.
        let unknown = Operation {
            name: "unknown".to_owned(),
            is_audited: false,
            length: Length::Call,
            has_whole_request: false,
            refuse,
        };
        Self {
            by_route: HashMap::new(),
            by_rpc_path: HashMap::new(),
            unknown: unknown.into(),
        }
    }

    pub fn add(&mut self, operation: Operation, rpc_path: String, route: Option<(Method, &str)>) {
        let operation = Arc::new(operation);
        if let Some((method, path)) = route {
            self.by_route
                .entry(path.to_owned())
                .or_default()
                .push((method, operation.clone()));
        }
        self.by_rpc_path.insert(rpc_path, operation);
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
