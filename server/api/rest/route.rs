//! One REST operation: what serves it and what describes it, declared once.

use std::sync::Arc;

use axum::RequestExt;
use axum::extract::{Request, State, WebSocketUpgrade};
use axum::response::Response;
use axum::routing::{MethodFilter, MethodRouter};
use futures::FutureExt;
use futures::future::BoxFuture;
use http::Method;
use karmada_gateway_proto::v1::Job;
use serde::Serialize;
use serde::de::DeserializeOwned;
use utoipa::ToSchema;
use utoipa::openapi::{RefOr, Schema};

use super::decode::{self, Decoder};
use super::reply::{self, Format};
use crate::api::authenticate::session;
use crate::api::descriptors::{Descriptors, rest_input};
use crate::api::gateway::Gateway;
use crate::api::visit::Visit;
use crate::auth::{Caller, Session};
use crate::base::error::Result;

type Handler =
    Arc<dyn Fn(Call, Arc<Decoder>, Request) -> BoxFuture<'static, Result<Response>> + Send + Sync>;

/// A request message of the API.
pub trait Input: prost::Message + Default + DeserializeOwned + ToSchema + 'static {}

impl<T: prost::Message + Default + DeserializeOwned + ToSchema + 'static> Input for T {}

pub struct Call {
    pub gateway: Arc<Gateway>,
    pub session: Session,
    pub format: Format,
    /// The body's media type, without its parameters.
    pub content_type: String,
    /// Present if the request is a WebSocket handshake.
    pub upgrade: Option<WebSocketUpgrade>,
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
    /// The string field that takes the body as it is; all others are then in the query.
    pub body_field: Option<&'static str>,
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
    Text,
    Ndjson,
    /// No body, as after a protocol switch.
    Nothing,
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
            async move {
                let visit = Visit::of(request.extensions())?;
                let input: In = decoder.decode(request).await?;
                visit
                    .declare(decoder.message.clone(), input.encode_to_vec().into())
                    .await?;
                serve(call, input).await
            }
            .boxed()
        });
        Self {
            method,
            path,
            rpc,
            headers: Vec::new(),
            body_field: None,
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
        Out: Serialize + ToSchema + 'static,
        F: Future<Output = Result<Out>> + Send,
    {
        Self::unary(Method::GET, path, rpc, read, None)
    }

    /// An operation that answers 200 with one message, which `as_text` renders for `Accept: text/plain`.
    pub fn unary<In, Out, F>(
        method: Method,
        path: &'static str,
        rpc: &'static str,
        operate: impl Fn(Call, In) -> F + Copy + Send + Sync + 'static,
        as_text: Option<fn(&Out) -> String>,
    ) -> Self
    where
        In: Input,
        Out: Serialize + ToSchema + 'static,
        F: Future<Output = Result<Out>> + Send,
    {
        let serve = move |call: Call, request| async move {
            let format = call.format;
            let answer = operate(call, request).await?;
            match as_text.filter(|_| format == Format::Text) {
                Some(as_text) => Ok(reply::text(as_text(&answer))),
                None => reply::document(format, &answer),
            }
        };
        let route = Self::new(method, path, rpc, serve).answers::<Out>(
            200,
            Content::Document,
            "The answer.",
        );
        match as_text {
            Some(_) => route.answers::<Out>(
                200,
                Content::Text,
                "As plain text, it is laid out for people.",
            ),
            None => route,
        }
    }

    pub fn body_in(self, field: &'static str) -> Self {
        Self {
            body_field: Some(field),
            ..self
        }
    }

    pub fn header(mut self, name: &'static str, field: &'static str) -> Self {
        self.headers.push((name, field));
        self
    }

    pub fn starting_a_job(self) -> Self {
        self.header("Idempotency-Key", "requestId").answers::<Job>(
            202,
            Content::Document,
            "The job was started; `Location` is its URL.",
        )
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
        !matches!(self.method, Method::GET | Method::DELETE)
    }

    pub(super) fn into_method_router(
        self,
        descriptors: &Descriptors,
    ) -> anyhow::Result<MethodRouter<Arc<Gateway>>> {
        let message = rest_input(&descriptors.rpc(self.rpc)?);
        let decoder = Arc::new(Decoder {
            message,
            has_body: self.has_body(),
            body_field: self.body_field,
            headers: self.headers,
        });
        let handler = self.handler;
        let serve = move |State(gateway), mut request: Request| async move {
            let call = Call {
                gateway,
                session: session(request.extensions_mut())?,
                format: Format::accepted_by(request.headers()),
                content_type: decode::media_type(request.headers()),
                upgrade: request.extract_parts().await.ok(),
            };
            handler(call, decoder, request).await
        };
        Ok(axum::routing::on(
            MethodFilter::try_from(self.method)?,
            serve,
        ))
    }
}
