//! The karmada-gateway API: its messages, and gRPC clients and servers for them.
//!
//! The messages also implement serde's traits, in the form that the REST API uses. Later releases
//! add fields and enum values, so build a message with `..Default::default()` and give a `match`
//! on an enum a wildcard arm.

mod json;
mod time;
mod word;

pub use json::Json;
pub use time::{Duration, Timestamp};

/// Package `karmada.gateway.v1`.
pub mod v1 {
    include!(concat!(env!("OUT_DIR"), "/karmada.gateway.v1.rs"));
}

/// The encoded `FileDescriptorSet` of the API, with its comments and imports.
pub const FILE_DESCRIPTOR_SET: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

impl std::fmt::Display for v1::ObjectRef {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.namespace.as_str() {
            "" => write!(out, "{} {}", self.kind, self.name),
            namespace => write!(out, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

impl v1::JobState {
    /// Whether a job in this state has ended.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled)
    }
}
