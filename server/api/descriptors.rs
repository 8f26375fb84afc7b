//! The .proto files at run time: the source of each operation's fields and description.

use std::sync::LazyLock;

use anyhow::Context;
use prost_reflect::{
    DescriptorError, DescriptorPool, FileDescriptor, MessageDescriptor, MethodDescriptor,
    ServiceDescriptor,
};

#[derive(Clone)]
pub struct Descriptors(DescriptorPool);

impl Descriptors {
    pub fn load() -> anyhow::Result<Self> {
        static POOL: LazyLock<Result<DescriptorPool, DescriptorError>> =
            LazyLock::new(|| DescriptorPool::decode(karmada_gateway_proto::FILE_DESCRIPTOR_SET));
        let pool = POOL.as_ref().map_err(|error| anyhow::anyhow!("{error}"))?;
        Ok(Self(pool.clone()))
    }

    pub fn services(&self) -> impl Iterator<Item = ServiceDescriptor> {
        self.0.services()
    }

    /// RPC names are unique across the services.
    pub fn rpc(&self, name: &str) -> anyhow::Result<MethodDescriptor> {
        let found = self
            .services()
            .find_map(|service| service.methods().find(|method| method.name() == name));
        found.with_context(|| format!("the .proto files have no RPC {name}"))
    }
}

pub fn grpc_path(rpc: &MethodDescriptor) -> String {
    format!("/{}/{}", rpc.parent_service().full_name(), rpc.name())
}

/// The fields of an RPC's REST request. Of a stream of requests, those are the ones in its `start`.
pub fn rest_input(rpc: &MethodDescriptor) -> MessageDescriptor {
    let start = rpc.input().get_field_by_name("start");
    start
        .filter(|_| rpc.is_client_streaming())
        .and_then(|start| start.kind().as_message().cloned())
        .unwrap_or_else(|| rpc.input())
}

/// The comment above the element at `path`.
pub fn comment(file: &FileDescriptor, path: &[i32]) -> String {
    let mut locations = file
        .file_descriptor_proto()
        .source_code_info
        .iter()
        .flat_map(|info| &info.location);
    let text = locations
        .find(|location| location.path == path)
        .map(|location| location.leading_comments());
    text.unwrap_or_default()
        .lines()
        .map(str::trim)
        .collect::<Vec<_>>()
        .join("\n")
}
