//! Refuses requests with fields or enum values that this release does not know.
//!
//! Protobuf would drop them silently, and a newer client's safeguard would then be ignored.

use axum::BoxError;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use bytes::BytesMut;
use futures::StreamExt;
use prost_reflect::{DynamicMessage, FieldDescriptor, MessageDescriptor, ReflectMessage, Value};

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
    // tonic would run the call, and answer in a form that the client cannot read.
    let content_type = request.headers().get(http::header::CONTENT_TYPE);
    if content_type.is_some_and(|label| label.as_bytes().starts_with(b"application/grpc-web")) {
        let error = Error::invalid("gRPC-Web is not served; use gRPC over HTTP/2, or REST");
        return refuse(request.headers(), error);
    }
    let rpc = descriptors.rpc(request.uri().path().rsplit('/').next().unwrap_or_default());
    let Ok(rpc) = rpc else {
        return next.run(request).await;
    };
    if rpc.is_client_streaming() {
        return next
            .run(request.map(|body| check_each(rpc.input(), body)))
            .await;
    }
    let (head, body) = request.into_parts();
    let checked = read_body(body)
        .await
        .and_then(|frame| check_frame(rpc.input(), &frame).map(|()| frame));
    match checked {
        Ok(frame) => next.run(Request::from_parts(head, Body::from(frame))).await,
        Err(error) => refuse(&head.headers, error),
    }
}

/// Fails a stream in place of the chunk that completes a faulty message. tonic limits their size.
fn check_each(input: MessageDescriptor, body: Body) -> Body {
    let mut pending = BytesMut::new();
    Body::from_stream(body.into_data_stream().map(move |chunk| {
        let chunk = chunk?;
        pending.extend_from_slice(&chunk);
        while let Some(&[_, length @ ..]) = pending.first_chunk::<FRAME_HEADER_BYTES>() {
            let end = FRAME_HEADER_BYTES + u32::from_be_bytes(length) as usize;
            if pending.len() < end {
                break;
            }
            check_frame(input.clone(), &pending.split_to(end)).map_err(tonic::Status::from)?;
        }
        Ok::<_, BoxError>(chunk)
    }))
}

fn check_frame(input: MessageDescriptor, frame: &[u8]) -> Result<()> {
    // What cannot be decoded here, such as a compressed message, tonic goes on to refuse.
    let Some(message) = frame.get(FRAME_HEADER_BYTES..).filter(|_| frame[0] == 0) else {
        return Ok(());
    };
    let message = DynamicMessage::decode(input.clone(), message).map_err(|error| {
        Error::invalid(format!("the request is not a {}: {error}", input.name()))
    })?;
    check(&message)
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
