//! Refuses requests that are past the budget, or have fields or enum values that this release does not know.
//!
//! Protobuf would drop those silently, and a newer client's safeguard would then be ignored. A request
//! that passes is declared to its audit record.

use std::sync::Arc;

use axum::BoxError;
use axum::body::Body;
use axum::extract::Request;
use bytes::{Bytes, BytesMut};
use futures::StreamExt;
use model::budget::Budget;
use model::yaml::measure_json;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use prost_reflect::{
    DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, MethodDescriptor, ReflectMessage,
    Value,
};

use crate::api::body::{SMALL_BYTES, already_read};
use crate::api::call_record::CallRecord;
use crate::base::cpu;
use crate::base::error::{Error, Result};
use crate::base::input::{self, Lease};

/// A compression flag and a length.
const FRAME_HEADER_BYTES: usize = 5;

/// prost's own limit.
const MAX_DEPTH: usize = 100;

pub async fn checked(rpc: &MethodDescriptor, request: Request) -> Result<(Request, Lease)> {
    let record = CallRecord::of(request.extensions())?;
    if rpc.is_client_streaming() {
        return Ok((
            request.map(|body| check_each(record, rpc.input(), body)),
            Lease::default(),
        ));
    }
    let (head, body) = request.into_parts();
    let frame = already_read(body).await?;
    let lease = check_frame(&record, rpc.input(), &frame).await?;
    Ok((Request::from_parts(head, frame.into()), lease))
}

/// Fails a stream in place of the chunk that completes a faulty message. tonic limits their size.
fn check_each(record: Arc<CallRecord>, input: MessageDescriptor, body: Body) -> Body {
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
        let record = record.clone();
        let input = input.clone();
        async move {
            for frame in frames {
                let checked = check_frame(&record, input.clone(), &frame).await;
                drop(checked.map_err(tonic::Status::from)?);
            }
            Ok::<_, BoxError>(chunk?)
        }
    }))
}

async fn check_frame(
    record: &CallRecord,
    input: MessageDescriptor,
    frame: &Bytes,
) -> Result<Lease> {
    // What cannot be decoded here, such as a compressed message, tonic goes on to refuse.
    if frame.len() < FRAME_HEADER_BYTES || frame[0] != 0 {
        return Ok(Lease::default());
    }
    let encoded = frame.slice(FRAME_HEADER_BYTES..);
    // Else tonic would act on a part of what is checked here, perhaps without its dry_run.
    if frame[1..FRAME_HEADER_BYTES] != (encoded.len() as u32).to_be_bytes() {
        return Err(Error::invalid("the request is not one whole gRPC message"));
    }
    let is_large = encoded.len() > SMALL_BYTES;
    let request = (input.clone(), encoded.clone());
    let measuring = cpu::run_if(is_large, move || {
        let mut size = Budget::default();
        measure(&request.0, &request.1, 0, &mut size);
        size
    });
    let lease = input::admit_message(measuring.await?).await?;
    let request = (input.clone(), encoded.clone());
    cpu::run_if(is_large, move || decode_and_check(request.0, request.1)).await??;
    record.declare(input, encoded).await?;
    Ok(lease)
}

/// Counts the values of an encoded message without building them. It stops at a fault, where decoding fails too.
fn measure(
    kind: &MessageDescriptor,
    mut bytes: &[u8],
    depth: usize,
    size: &mut Budget,
) -> Option<()> {
    while !bytes.is_empty() && depth <= MAX_DEPTH && size.values <= Budget::REQUEST.values {
        let (number, wire_type) = decode_key(&mut bytes).ok()?;
        size.values += 1;
        if wire_type != WireType::LengthDelimited {
            let before = bytes.len();
            let skipped = skip_field(wire_type, number, &mut bytes, DecodeContext::default());
            // No message of ours has a group, but the fields of an unknown one would be kept.
            size.values += if wire_type == WireType::StartGroup {
                before - bytes.len()
            } else {
                0
            };
            skipped.ok()?;
            continue;
        }
        let length = decode_varint(&mut bytes).ok()?.try_into().ok()?;
        let content = bytes.split_off(..length)?;
        match kind.get_field(number).map(|field| field.kind()) {
            Some(Kind::Message(inner)) => measure(&inner, content, depth + 1, size)?,
            Some(Kind::String) if kind.name() == "Json" => {
                size.add(measure_json(str::from_utf8(content).ok()?))
            }
            Some(Kind::String | Kind::Bytes) | None => size.bytes += length,
            // A packed list has at most one number in each byte.
            Some(_) => size.values += length,
        }
    }
    Some(())
}

fn decode_and_check(kind: MessageDescriptor, encoded: Bytes) -> Result<()> {
    let message = DynamicMessage::decode(kind.clone(), encoded).map_err(|error| {
        Error::invalid(format!("the request is not a {}: {error}", kind.name()))
    })?;
    check(&message)
}

fn check(message: &DynamicMessage) -> Result<()> {
    if let Some(unknown) = message.unknown_fields().next() {
        let name = message.descriptor().name().to_owned();
        let number = unknown.number();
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
                    .and_then(|kind| kind.get_value(*number))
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
