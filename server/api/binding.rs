//! One RPC on both transports: what a row of the table in `services` becomes.
//!
//! gRPC sends a handler's answer as it is. REST lays it out in the format that the client accepts, and a `Form` says
//! how, both to the code that answers and to the OpenAPI description.

use std::sync::Arc;

use anyhow::Context;
use axum::response::Response;
use http::Method;
use karmada_gateway_proto::v1::{
    CreateHandoverResponse, CreateMigrationResponse, CreateRolloutResponse, HandoverPlan, Job,
    MigrationPlan, RollbackPlan, RollbackResponse, RolloutPlan, UnjoinClusterResponse, UnjoinPlan,
};
use karmada_gateway_proto::v1::{MovePlan, MoveResponse};
use serde_json::json;

use super::call::{Answer, Call, Handler, Message};
use super::descriptors::{Descriptors, grpc_path};
use super::format::Format;
use super::grpc::Rpc;
use super::operations::{Operation, Operations};
use super::refusal::refuse;
use super::rest::{Content, Route, plan, reply};
use crate::auth::watchdog::Feed;
use crate::base::cpu;
use crate::base::error::{Error, Result};
use crate::telemetry::metrics::Length;

pub struct Binding {
    pub rpc: Rpc,
    pub route: Option<Route>,
    is_offline: bool,
    is_finite: bool,
}

impl Binding {
    pub fn new(rpc: Rpc, route: impl Into<Option<Route>>) -> Self {
        Self {
            rpc,
            route: route.into(),
            is_offline: false,
            is_finite: false,
        }
    }

    /// It touches no cluster, so it is not audited, though it is posted.
    pub fn offline(mut self) -> Self {
        self.is_offline = true;
        self
    }

    /// It is streamed but ends by itself, so it counts among its caller's calls and not its streams.
    pub fn finite(mut self) -> Self {
        self.is_finite = true;
        self
    }

    /// Its answers may be large, so gRPC compresses them for a client that accepts that, as REST always does.
    pub fn compressed(mut self) -> Self {
        self.rpc.is_compressed = true;
        self
    }

    /// On REST, this string field takes the body as it is. All others are then in the query.
    pub fn body_in(mut self, field: &'static str) -> Self {
        if let Some(route) = &mut self.route {
            route.body_field = Some(field);
        }
        self
    }

    /// On REST, this header stands for the field of that JSON name.
    pub fn header(mut self, name: &'static str, field: &'static str) -> Self {
        self.route = self.route.map(|route| route.header(name, field));
        self
    }

    pub fn idempotent(mut self) -> Self {
        self.route = self.route.map(Route::idempotent);
        self
    }
}

/// How the intake treats the calls of each binding. Every RPC of the .proto files must have one.
pub fn operations(bindings: &[Binding]) -> anyhow::Result<Operations> {
    let mut operations = Operations::new(refuse);
    for service in Descriptors::load()?.services() {
        for rpc in service.methods() {
            let binding = bindings
                .iter()
                .find(|binding| binding.rpc.name == rpc.name());
            let binding = binding
                .with_context(|| format!("{} has no row in the table of services", rpc.name()))?;
            let route = binding
                .route
                .as_ref()
                .map(|route| (route.method.clone(), route.path));
            let writes = route
                .as_ref()
                .is_some_and(|(method, _)| method != Method::GET)
                && !binding.is_offline;
            let is_endless = rpc.is_server_streaming() && !binding.is_finite;
            let operation = Operation {
                name: rpc.name().to_owned(),
                is_audited: writes || rpc.is_client_streaming(),
                length: if is_endless {
                    Length::Stream
                } else {
                    Length::Call
                },
                has_whole_request: !rpc.is_client_streaming(),
                refuse,
            };
            operations.add(operation, grpc_path(&rpc), route);
        }
    }
    Ok(operations)
}

type Render<Out> = dyn Fn(Format, Out) -> Result<Response> + Send + Sync;

/// How REST answers with one message.
pub struct Form<Out> {
    render: Arc<Render<Out>>,
    describe: fn(Route) -> Route,
}

impl<Out: Message> Form<Out> {
    pub fn new(
        render: impl Fn(Format, Out) -> Result<Response> + Send + Sync + 'static,
        describe: fn(Route) -> Route,
    ) -> Self {
        Self {
            render: Arc::new(render),
            describe,
        }
    }

    pub fn bind<In: Message, A: Answer<Out>>(
        self,
        method: Method,
        path: &'static str,
        rpc: &'static str,
        handler: impl Handler<In, A>,
    ) -> Binding {
        let serve = move |call: Call, request| {
            let render = self.render.clone();
            async move {
                let format = call.format;
                let answer = handler(call, request).await?;
                let is_slow = matches!(format, Format::Yaml | Format::Text);
                cpu::run_if(is_slow, move || render(format, answer)).await?
            }
        };
        Binding::new(
            Rpc::unary(rpc, handler),
            (self.describe)(Route::new(method, path, rpc, serve)),
        )
    }
}

/// The message itself. As text, it has the general layout.
pub fn message<Out: Message>() -> Form<Out> {
    Form::new(
        |format, answer| reply::document(format, &answer),
        described::<Out>,
    )
}

/// The message itself, with a layout of its own as text.
pub fn text<Out: Message>(as_text: fn(&Out) -> String) -> Form<Out> {
    let render = move |format, answer| match format {
        Format::Text => Ok(reply::text(as_text(&answer))),
        _ => reply::document(format, &answer),
    };
    Form::new(render, described::<Out>)
}

fn described<Out: Message>(route: Route) -> Route {
    route.answers_in_any_format::<Out>(200, "The answer.")
}

/// Like `text`, for a list of usage whose items can also be had as NDJSON.
pub fn top<Out: Message, Item: Message>(
    as_text: fn(&Out) -> String,
    items: fn(&mut Out) -> &mut Vec<Item>,
) -> Form<Out> {
    const NDJSON: &str = "As NDJSON, it is every item with no paging, \
        and a last line with `totals`, `clusters`, `partial` and `warnings`.";
    let render = move |format, mut answer: Out| {
        if format != Format::Ndjson {
            return (text(as_text).render)(format, answer);
        }
        let items = std::mem::take(items(&mut answer));
        let mut rest = json!(answer);
        if let Some(fields) = rest.as_object_mut() {
            fields.retain(|name, _| name != "items" && name != "nextPageToken");
        }
        Ok(reply::ndjson(items, rest))
    };
    Form::new(render, |route| {
        described::<Out>(route).answers::<Item>(200, Content::Ndjson, NDJSON)
    })
}

/// The answer of a call that starts a job or, as a dry run, gives its plan.
pub trait JobOrPlan: Message {
    type Plan: Message;

    fn split(self) -> (Option<Job>, Option<Self::Plan>);
}

macro_rules! job_or_plan {
    ($($answer:ty: $plan:ty,)*) => {$(
        impl JobOrPlan for $answer {
            type Plan = $plan;

            fn split(self) -> (Option<Job>, Option<$plan>) {
                (self.job, self.plan)
            }
        }
    )*};
}

job_or_plan! {
    CreateHandoverResponse: HandoverPlan,
    CreateMigrationResponse: MigrationPlan,
    CreateRolloutResponse: RolloutPlan,
    MoveResponse: MovePlan,
    RollbackResponse: RollbackPlan,
    UnjoinClusterResponse: UnjoinPlan,
}

/// The job with the status 202, or the plan with 200.
pub fn job_or_plan<Out: JobOrPlan>() -> Form<Out> {
    Form::new(
        |format, answer| either(format, answer, reply::document),
        |route| {
            route
                .answers_in_any_format::<Out::Plan>(200, "The plan of a dry run.")
                .starting_a_job()
        },
    )
}

/// Like `job_or_plan`, but as YAML the plan is its manifests.
pub fn migration() -> Form<CreateMigrationResponse> {
    const PLAN: &str = "The plan of a dry run; as YAML, its manifests, ready for kubectl.";
    Form::new(
        |format, answer| either(format, answer, plan::reply),
        |route| {
            route
                .answers_in_any_format::<MigrationPlan>(200, PLAN)
                .starting_a_job()
        },
    )
}

fn either<Out: JobOrPlan>(
    format: Format,
    answer: Out,
    render_plan: fn(Format, &Out::Plan) -> Result<Response>,
) -> Result<Response> {
    match answer.split() {
        (Some(job), _) => reply::started(format, &job),
        (None, Some(plan)) => render_plan(format, &plan),
        (None, None) => Err(Error::internal("a call gave neither a job nor a plan")),
    }
}

/// How REST answers with a stream of messages: as server-sent events.
pub struct Events<Out> {
    id: fn(&Out) -> String,
}

/// `id` gives an event's id, which may be empty.
pub fn events<Out>(id: fn(&Out) -> String) -> Events<Out> {
    Events { id }
}

impl<Out: Message> Events<Out> {
    pub fn bind<In: Message, A: Answer<Feed<Out>>>(
        self,
        method: Method,
        path: &'static str,
        rpc: &'static str,
        handler: impl Handler<In, A>,
    ) -> Binding {
        const EVENTS: &str = "Server-sent events, each with one of these as its `data`.";
        let id = self.id;
        let serve = move |call, request| async move {
            Ok(reply::events(handler(call, request).await?, id))
        };
        let route =
            Route::new(method, path, rpc, serve).answers::<Out>(200, Content::Events, EVENTS);
        Binding::new(Rpc::stream(rpc, handler), route)
    }
}
