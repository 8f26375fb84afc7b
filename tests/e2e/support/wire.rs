//! A TCP relay on loopback that a test can cut, and that drops idle connections as some proxies do.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::Result;

/// Dropping it cuts its connections, and refuses new ones.
pub struct Wire {
    pub url: String,
    _relay: AbortOnDropHandle<()>,
}

impl Wire {
    /// A connection on which the server is silent for `idle_limit` is dropped.
    pub async fn to(url: &str, idle_limit: Duration) -> Result<Self> {
        Self::on_port(0, url, idle_limit).await
    }

    /// With a reserved port, a wire that was cut can be laid again.
    pub async fn on_port(port: u16, url: &str, idle_limit: Duration) -> Result<Self> {
        let (scheme, server) = url.split_once("://").unwrap();
        let listener = TcpListener::bind(("127.0.0.1", port)).await?;
        let (url, server) = (
            format!("{scheme}://{}", listener.local_addr()?),
            server.to_owned(),
        );
        let relay = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(join(client, server.clone(), idle_limit));
            }
        });
        Ok(Self {
            url,
            _relay: AbortOnDropHandle::new(relay),
        })
    }
}

async fn join(mut client: TcpStream, server: String, idle_limit: Duration) -> Result<()> {
    let mut server = TcpStream::connect(server).await?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    tokio::select! {
        end = carry(from_client, to_server, Duration::MAX) => end,
        end = carry(from_server, to_client, idle_limit) => end,
    }
}

async fn carry(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, idle_limit: Duration) -> Result<()> {
    let mut buffer = vec![0; 16 << 10];
    while let length @ 1.. = timeout(idle_limit, from.read(&mut buffer)).await?? {
        to.write_all(&buffer[..length]).await?;
    }
    Ok(())
}
