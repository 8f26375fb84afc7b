//! Refuses requests with fields or enum values that this release does not know.
//!
//! Protobuf would drop them silently, and a newer client's safeguard would then be ignored.

use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use prost_reflect::{DynamicMessage, FieldDescriptor, ReflectMessage, Value};

use crate::api::descriptors::Descriptors;
use crate::api::{read_body, refuse};
use crate::error::{Error, Result};

/// A compression flag and a length.
const FRAME_HEADER_BYTES: usize = 5;

pub async fn refuse_unknown_fields(
    State(descriptors): State<Descriptors>,
    request: Request,
    next: Next,
) -> Response {
    let rpc = descriptors.rpc(request.uri().path().rsplit('/').next().unwrap_or_default());
    let Some(rpc) = rpc.ok().filter(|rpc| !rpc.is_client_streaming()) else {
        return next.run(request).await;
    };
    let (head, body) = request.into_parts();
    let checked = read_body(body).await.and_then(|frame| {
        // What cannot be decoded here, such as a compressed message, tonic goes on to refuse.
        if let Some(message) = frame.get(FRAME_HEADER_BYTES..).filter(|_| frame[0] == 0) {
            let message = DynamicMessage::decode(rpc.input(), message);
            check(&message.map_err(|error| {
                Error::invalid(format!(
                    "the request is not a {}: {error}",
                    rpc.input().name()
                ))
            })?)?;
        }
        Ok(frame)
    });
    match checked {
        Ok(frame) => next.run(Request::from_parts(head, Body::from(frame))).await,
        Err(error) => refuse(&head.headers, error),
    }
}

fn check(message: &DynamicMessage) -> Result<()> {
    if let Some(unknown) = message.unknown_fields().next() {
        let (name, number) = (message.descriptor().name().to_owned(), unknown.number());
        return Err(Error::invalid(format!(
            "{name} has no field number {number}; the client may be newer than the gateway"
        )));
    }
    message
        .fields()
        .try_for_each(|(field, value)| check_value(&field, value))
}

fn check_value(field: &FieldDescriptor, value: &Value) -> Result<()> {
    match value {
        Value::List(values) => values
            .iter()
            .try_for_each(|value| check_value(field, value)),
        Value::Message(message)
            if message.descriptor().full_name() == "google.protobuf.Timestamp" =>
        {
            let time = message
                .transcode_to::<karmada_gateway_proto::Timestamp>()
                .ok();
            let is_valid =
                time.is_some_and(|time| jiff::Timestamp::new(time.seconds, time.nanos).is_ok());
            if is_valid {
                Ok(())
            } else {
                Err(Error::invalid(format!("{} is out of range", field.name())))
            }
        }
        Value::Message(message) => check(message),
        // An unspecified value, 0, can be sent only as an element of a list.
        Value::EnumNumber(number)
            if *number == 0
                || field
                    .kind()
                    .as_enum()
                    .and_then(|it| it.get_value(*number))
                    .is_none() =>
        {
            Err(Error::invalid(format!(
                "{} cannot be {number}",
                field.name()
            )))
        }
        _ => Ok(()),
    }
}
