//! Exec, attach and port-forward for a client that speaks Kubernetes' own protocols. Its bytes pass unread.

use http::HeaderMap;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use karmada_gateway_proto::v1::OperationScope;
use tokio::io::copy_bidirectional;

use super::{Address, Feed, watchdog};
use crate::auth::Session;
use crate::base::error::Result;
use crate::fleet::{ApiPath, Handshake};
use crate::queries::Resources;

pub struct PodName {
    pub cluster: String,
    pub namespace: String,
    pub name: String,
}

pub struct Tunnel {
    pub pod: PodName,
    pub subresource: &'static str,
    /// Parameters alone.
    pub query: ApiPath,
    pub handshake: Handshake,
}

impl Resources {
    /// Returns the headers that finish the client's handshake. The tunnel lasts as long as the feed, which has no items.
    pub async fn tunnel(
        &self,
        session: &Session,
        tunnel: Tunnel,
        client: OnUpgrade,
    ) -> Result<(HeaderMap, Feed<()>)> {
        let address = Address {
            scope: OperationScope::Members,
            cluster: &tunnel.pod.cluster,
            namespace: &tunnel.pod.namespace,
            pod: &tunnel.pod.name,
            container: "",
        };
        let terminal = self.terminal(session, address, tunnel.subresource).await?;
        let path = terminal
            .container
            .path(tunnel.subresource)?
            .followed_by(&tunnel.query);
        let (headers, member) = terminal
            .container
            .api
            .tunnel(&path, &tunnel.handshake)
            .await?;
        let relay = async move |_| {
            if let Ok(client) = client.await {
                // Either side's failure reaches the other as a closed connection.
                _ = copy_bidirectional(&mut TokioIo::new(client), &mut TokioIo::new(member)).await;
            }
            Ok(())
        };
        Ok((
            headers,
            watchdog::watch(
                session,
                &self.shutdown,
                move || terminal.check_rights(),
                relay,
            ),
        ))
    }
}
