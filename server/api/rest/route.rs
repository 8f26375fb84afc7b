//! One REST operation: what serves it and what describes it, declared once.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::response::Response;
use axum::routing::{MethodFilter, MethodRouter};
use futures::FutureExt;
use futures::future::BoxFuture;
use http::Method;
use serde::Serialize;
use serde::de::DeserializeOwned;
use utoipa::ToSchema;
use utoipa::openapi::{RefOr, Schema};

use super::decode::Decoder;
use super::reply::{self, Format};
use crate::api::authenticate::session;
use crate::api::descriptors::Descriptors;
use crate::auth::{Caller, Session};
use crate::error::Result;
use crate::gateway::Gateway;

type Handler =
    Arc<dyn Fn(Call, Arc<Decoder>, Request) -> BoxFuture<'static, Result<Response>> + Send + Sync>;

/// A request message of the API.
pub trait Input: prost::Message + Default + DeserializeOwned + ToSchema + 'static {}

impl<T: prost::Message + Default + DeserializeOwned + ToSchema + 'static> Input for T {}

pub struct Call {
    pub gateway: Arc<Gateway>,
    pub session: Session,
    pub format: Format,
}

impl Call {
    pub fn caller(&self) -> &Caller {
        &self.session.caller
    }
}

pub struct Route {
    pub method: Method,
    pub path: &'static str,
    pub rpc: &'static str,
    /// Headers that stand for a field of the request, each with that field's JSON name.
    pub headers: Vec<(&'static str, &'static str)>,
    pub answers: Vec<Answer>,
    /// The request's schema first, then all others that the route uses.
    pub schemas: Vec<(String, RefOr<Schema>)>,
    handler: Handler,
}

pub struct Answer {
    pub status: u16,
    pub content: Content,
    pub schema: String,
    pub description: &'static str,
}

#[derive(Clone, Copy)]
pub enum Content {
    /// JSON, or YAML on request.
    Document,
    Events,
}

impl Route {
    pub fn new<In, F>(
        method: Method,
        path: &'static str,
        rpc: &'static str,
        serve: impl Fn(Call, In) -> F + Copy + Send + Sync + 'static,
    ) -> Self
    where
        In: Input,
        F: Future<Output = Result<Response>> + Send,
    {
        let handler: Handler = Arc::new(move |call, decoder, request| {
            async move { serve(call, decoder.decode(request).await?).await }.boxed()
        });
        Self {
            method,
            path,
            rpc,
            headers: Vec::new(),
            answers: Vec::new(),
            schemas: Vec::new(),
            handler,
        }
        .using::<In>()
    }

    /// A read that answers 200 with one message.
    pub fn get<In, Out, F>(
        path: &'static str,
        rpc: &'static str,
        read: impl Fn(Call, In) -> F + Copy + Send + Sync + 'static,
    ) -> Self
    where
        In: Input,
        Out: Serialize + ToSchema,
        F: Future<Output = Result<Out>> + Send,
    {
        let serve = move |call: Call, request| async move {
            let format = call.format;
            reply::document(format, &read(call, request).await?)
        };
        Self::new(Method::GET, path, rpc, serve).answers::<Out>(
            200,
            Content::Document,
            "The answer.",
        )
    }

    pub fn header(mut self, name: &'static str, field: &'static str) -> Self {
        self.headers.push((name, field));
        self
    }

    pub fn answers<Out: ToSchema>(
        mut self,
        status: u16,
        content: Content,
        description: &'static str,
    ) -> Self {
        self.answers.push(Answer {
            status,
            content,
            schema: Out::name().into_owned(),
            description,
        });
        self.using::<Out>()
    }

    fn using<T: ToSchema>(mut self) -> Self {
        self.schemas.push((T::name().into_owned(), T::schema()));
        T::schemas(&mut self.schemas);
        self
    }

    pub fn has_body(&self) -> bool {
        self.method != Method::GET
    }

    pub(super) fn into_method_router(
        self,
        descriptors: &Descriptors,
    ) -> anyhow::Result<MethodRouter<Arc<Gateway>>> {
        let message = descriptors.rpc(self.rpc)?.input();
        let decoder = Arc::new(Decoder {
            message,
            has_body: self.has_body(),
            headers: self.headers,
        });
        let handler = self.handler;
        let serve = move |State(gateway), mut request: Request| async move {
            let call = Call {
                gateway,
                session: session(request.extensions_mut())?,
                format: Format::accepted_by(request.headers()),
            };
            handler(call, decoder, request).await
        };
        Ok(axum::routing::on(
            MethodFilter::try_from(self.method)?,
            serve,
        ))
    }
}
