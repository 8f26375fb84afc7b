//! Refuses requests with fields or enum values that this release does not know.
//!
//! Protobuf would drop them silently, and a newer client's safeguard would then be ignored. A request
//! that passes is declared to its audit record.

use std::sync::Arc;

use axum::BoxError;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use bytes::{Bytes, BytesMut};
use futures::StreamExt;
use prost_reflect::{DynamicMessage, FieldDescriptor, MessageDescriptor, ReflectMessage, Value};

use crate::api::descriptors::Descriptors;
use crate::api::visit::Visit;
use crate::api::{read_body, refuse};
use crate::base::error::{Error, Result};

/// A compression flag and a length.
const FRAME_HEADER_BYTES: usize = 5;

pub async fn refuse_unknown_fields(
    State(descriptors): State<Descriptors>,
    request: Request,
    next: Next,
) -> Response {
    let visit = match Visit::of(request.extensions()) {
        Ok(visit) => visit,
        Err(error) => return refuse(request.headers(), error),
    };
    let rpc = descriptors.rpc(request.uri().path().rsplit('/').next().unwrap_or_default());
    let Ok(rpc) = rpc else {
        return next.run(request).await;
    };
    if rpc.is_client_streaming() {
        return next
            .run(request.map(|body| check_each(visit, rpc.input(), body)))
            .await;
    }
    let (head, body) = request.into_parts();
    let checked = async {
        let frame = read_body(body).await?;
        check_frame(&visit, rpc.input(), &frame)
            .await
            .map(|()| frame)
    };
    match checked.await {
        Ok(frame) => next.run(Request::from_parts(head, Body::from(frame))).await,
        Err(error) => refuse(&head.headers, error),
    }
}

/// Fails a stream in place of the chunk that completes a faulty message. tonic limits their size.
fn check_each(visit: Arc<Visit>, input: MessageDescriptor, body: Body) -> Body {
    let mut pending = BytesMut::new();
    Body::from_stream(body.into_data_stream().then(move |chunk| {
        pending.extend(chunk.iter().cloned());
        let mut frames = Vec::new();
        while let Some(&[_, length @ ..]) = pending.first_chunk::<FRAME_HEADER_BYTES>() {
            let end = FRAME_HEADER_BYTES + u32::from_be_bytes(length) as usize;
            if pending.len() < end {
                break;
            }
            frames.push(pending.split_to(end).freeze());
        }
        let (visit, input) = (visit.clone(), input.clone());
        async move {
            for frame in frames {
                check_frame(&visit, input.clone(), &frame)
                    .await
                    .map_err(tonic::Status::from)?;
            }
            Ok::<_, BoxError>(chunk?)
        }
    }))
}

async fn check_frame(visit: &Visit, input: MessageDescriptor, frame: &Bytes) -> Result<()> {
    // What cannot be decoded here, such as a compressed message, tonic goes on to refuse.
    if frame.len() < FRAME_HEADER_BYTES || frame[0] != 0 {
        return Ok(());
    }
    let encoded = frame.slice(FRAME_HEADER_BYTES..);
    // Else tonic would act on a part of what is checked here, perhaps without its dry_run.
    if frame[1..FRAME_HEADER_BYTES] != (encoded.len() as u32).to_be_bytes() {
        return Err(Error::invalid("the request is not one whole gRPC message"));
    }
    let message = DynamicMessage::decode(input.clone(), encoded.clone()).map_err(|error| {
        Error::invalid(format!("the request is not a {}: {error}", input.name()))
    })?;
    check(&message)?;
    visit.declare(input, encoded).await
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
