//! One REST operation: what serves it and what describes it, declared once.

use std::sync::Arc;

use axum::RequestExt;
use axum::extract::{Request, State};
use axum::response::Response;
use axum::routing::{MethodFilter, MethodRouter};
use futures::FutureExt;
use futures::future::BoxFuture;
use http::Method;
use karmada_gateway_proto::v1::Job;
use utoipa::ToSchema;
use utoipa::openapi::{RefOr, Schema};

use super::decode::{self, Decoder};
use crate::api::call::{self, Call, Message};
use crate::api::call_record::CallRecord;
use crate::api::descriptors::{Descriptors, rest_input};
use crate::api::format::Format;
use crate::api::gateway::Gateway;
use crate::base::error::Result;

type Handler =
    Arc<dyn Fn(Call, Arc<Decoder>, Request) -> BoxFuture<'static, Result<Response>> + Send + Sync>;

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
    pub fn new<In: Message, A: call::Answer<Response>>(
        method: Method,
        path: &'static str,
        rpc: &'static str,
        serve: impl Fn(Call, In) -> A + Clone + Send + Sync + 'static,
    ) -> Self {
        let handler: Handler = Arc::new(move |call, decoder, request| {
            let serve = serve.clone();
            async move {
                let record = CallRecord::of(request.extensions())?;
                let (input, _lease) = decoder.decode::<In>(request).await?;
                record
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

    pub fn header(mut self, name: &'static str, field: &'static str) -> Self {
        self.headers.push((name, field));
        self
    }

    pub fn idempotent(self) -> Self {
        self.header("Idempotency-Key", "requestId")
    }

    pub fn starting_a_job(self) -> Self {
        self.idempotent()
            .answers_in_any_format::<Job>(202, "The job was started; `Location` is its URL.")
    }

    pub fn answers_in_any_format<Out: ToSchema>(
        self,
        status: u16,
        description: &'static str,
    ) -> Self {
        self.answers::<Out>(status, Content::Document, description)
            .answers::<Out>(
                status,
                Content::Text,
                "As plain text, it is laid out for people.",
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
            let mut call = Call::new(gateway, &mut request)?;
            call.format = Format::accepted_by(request.headers());
            call.content_type = decode::media_type(request.headers());
            call.upgrade = request.extract_parts().await.ok();
            handler(call, decoder, request).await
        };
        Ok(axum::routing::on(
            MethodFilter::try_from(self.method)?,
            serve,
        ))
    }
}
