//! What a handler knows of its call beside the request message, by either transport.

use std::sync::Arc;

use axum::extract::{Request, WebSocketUpgrade};
use serde::Serialize;
use serde::de::DeserializeOwned;
use utoipa::ToSchema;

use super::authenticate::session;
use super::format::Format;
use super::gateway::Gateway;
use crate::auth::{Caller, Session};
use crate::base::error::Result;

/// The last three fields are REST's. On gRPC they keep their defaults.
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
    pub fn new(gateway: Arc<Gateway>, request: &mut Request) -> Result<Self> {
        Ok(Self {
            gateway,
            session: session(request.extensions_mut())?,
            format: Format::Json,
            content_type: String::new(),
            upgrade: None,
        })
    }

    pub fn caller(&self) -> &Caller {
        &self.session.caller
    }
}

/// An async function of a call and its request.
pub trait Handler<In, Answer>: Fn(Call, In) -> Answer + Copy + Send + Sync + 'static {}

impl<In, Answer, F: Fn(Call, In) -> Answer + Copy + Send + Sync + 'static> Handler<In, Answer>
    for F
{
}

/// The future of a handler.
pub trait Answer<Out>: Future<Output = Result<Out>> + Send + 'static {}

impl<Out, F: Future<Output = Result<Out>> + Send + 'static> Answer<Out> for F {}

/// A message of the API.
pub trait Message:
    prost::Message + Default + Serialize + DeserializeOwned + ToSchema + 'static
{
}

impl<T: prost::Message + Default + Serialize + DeserializeOwned + ToSchema + 'static> Message
    for T
{
}
