//! Decodes a request's body: JSON, YAML, CBOR, or the protobuf of `DeleteOptions`.
//!
//! Any other protobuf is left to the control plane, which alone has every type's schema.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use ciborium::Value as Cbor;
use model::yaml;
use prost::Message;
use serde::Deserialize;
use serde_json::Value;

use crate::base::error::{Error, Reason, Result};
use crate::base::input::{self, Lease};
use crate::fleet::media::PROTOBUF;

/// Of protobuf and CBOR. etcd takes no larger object, and each byte can become 32 before it is counted.
const MAX_BINARY_BYTES: usize = 3 << 19;
/// Marks the bytes that JSON has in base64. Kubernetes sends text as bytes with no tag.
const BASE64_TAG: u64 = 22;

pub async fn value(media_type: &str, body: Bytes) -> Result<(Value, Lease)> {
    let text = if media_type.ends_with("cbor") {
        let body = binary(body)?;
        input::with_whole_budget(move |_| cbor_as_json(&body)).await??
    } else {
        String::from_utf8(body.into()).map_err(|_| Error::invalid("the body is not UTF-8"))?
    };
    let (mut documents, lease) = input::parse(text, yaml::documents).await?;
    match (documents.pop(), documents.is_empty()) {
        (Some(only), true) => Ok((only.value, lease)),
        _ => Err(Error::invalid("the body must be one document")),
    }
}

pub fn binary(body: Bytes) -> Result<Bytes> {
    let fitting = Some(body).filter(|body| body.len() <= MAX_BINARY_BYTES);
    fitting.ok_or_else(|| {
        Reason::TooLarge.because("a body in protobuf or CBOR may have 1.5 MiB at most")
    })
}

fn cbor_as_json(body: &[u8]) -> Result<String> {
    let json = ciborium::from_reader(body).ok().and_then(to_json);
    json.map(|json| json.to_string())
        .ok_or_else(|| Error::invalid("the body is not Kubernetes' CBOR"))
}

fn to_json(value: Cbor) -> Option<Value> {
    Some(match value {
        Cbor::Tag(BASE64_TAG, bytes) => BASE64_STANDARD.encode(bytes.as_bytes()?).into(),
        Cbor::Tag(_, value) => to_json(*value)?,
        Cbor::Bytes(text) => String::from_utf8(text).ok()?.into(),
        Cbor::Array(items) => items.into_iter().map(to_json).collect::<Option<_>>()?,
        Cbor::Map(fields) => {
            let field =
                |(name, value)| Some((to_json(name)?.as_str()?.to_owned(), to_json(value)?));
            fields.into_iter().map(field).collect::<Option<_>>()?
        }
        scalar => scalar.deserialized().ok()?,
    })
}

/// What Kubernetes wraps each protobuf message in.
#[derive(Message)]
struct Envelope {
    #[prost(bytes = "bytes", tag = "2")]
    raw: Bytes,
}

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeleteOptions {
    #[prost(message, optional, tag = "2")]
    pub preconditions: Option<Preconditions>,
    #[prost(bool, optional, tag = "3")]
    pub orphan_dependents: Option<bool>,
    #[prost(string, optional, tag = "4")]
    pub propagation_policy: Option<String>,
    #[prost(string, repeated, tag = "5")]
    pub dry_run: Vec<String>,
}

#[derive(Clone, PartialEq, Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Preconditions {
    #[prost(string, optional, tag = "1")]
    pub uid: Option<String>,
    #[prost(string, optional, tag = "2")]
    pub resource_version: Option<String>,
}

pub async fn delete_options(media_type: &str, body: Bytes) -> Result<DeleteOptions> {
    let options = if body.is_empty() {
        Some(DeleteOptions::default())
    } else if media_type == PROTOBUF {
        let envelope = body
            .strip_prefix(b"k8s\0")
            .and_then(|rest| Envelope::decode(rest).ok());
        envelope
            .filter(|it| it.raw.len() <= 4096)
            .and_then(|envelope| DeleteOptions::decode(envelope.raw).ok())
    } else {
        let (mut options, _lease) = value(media_type, body).await?;
        options
            .as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|_, value| !value.is_null()));
        serde_json::from_value(options).ok()
    };
    options.ok_or_else(|| Error::invalid("the body is not DeleteOptions"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn cbor_has_text_as_bytes_and_binary_data_under_a_tag() {
        // Self-described: {h'data': {h'k': 22(h'00ff')}, "n": [-1, true, null]}
        let body = b"\xd9\xd9\xf7\xa2\x44data\xa1\x41k\xd6\x42\x00\xff\x61n\x83\x20\xf5\xf6";
        let (decoded, _lease) = value("application/cbor", body[..].into()).await.unwrap();
        assert_eq!(
            decoded,
            json!({"data": {"k": "AP8="}, "n": [-1, true, null]})
        );
        assert!(value("application/cbor", body[..9].into()).await.is_err());
        assert!(
            value("application/cbor", vec![0x81; 100_000].into())
                .await
                .is_err()
        );
    }

    #[tokio::test]
    async fn a_dry_run_is_seen_in_each_encoding_of_delete_options() {
        for (media_type, body) in [
            (
                PROTOBUF,
                &b"k8s\0\x0a\x00\x12\x0d\x22\x06Orphan\x2a\x03All"[..],
            ),
            (
                "application/json",
                br#"{"propagationPolicy": "Orphan", "dryRun": ["All"], "preconditions": null}"#,
            ),
            (
                "application/cbor",
                b"\xa2\x51propagationPolicy\x46Orphan\x46dryRun\x81\x43All",
            ),
        ] {
            let options = delete_options(media_type, body.into()).await.unwrap();
            assert_eq!(
                (options.propagation_policy.unwrap(), options.dry_run),
                ("Orphan".into(), vec!["All".to_owned()])
            );
        }
        assert!(delete_options(PROTOBUF, b"{}"[..].into()).await.is_err());
    }
}
