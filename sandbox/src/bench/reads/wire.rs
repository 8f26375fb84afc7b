//! The least that an answer can take here: its bytes, sent from memory over TLS on loopback, with no HTTP.

use std::sync::Arc;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use rustls::{
    ClientConfig, RootCertStore, ServerConfig, crypto::aws_lc_rs::default_provider,
    pki_types::PrivateKeyDer,
};
use tokio::{
    io::{self, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::bench::timing::median;

const HOST: &str = "localhost";
static BLOCK: [u8; 64 << 10] = [b' '; _];

/// The median seconds for so many bytes, shared among the connections.
pub async fn seconds(bytes: usize, connections: usize) -> Result<f64> {
    let identity = rcgen::generate_simple_self_signed([HOST.to_owned()])?;
    let mut roots = RootCertStore::empty();
    roots.add(identity.cert.der().clone())?;
    let provider = Arc::new(default_provider());
    let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
    let server = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key)?;
    let client = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let (server, client) = (Arc::new(server).into(), Arc::new(client).into());
    let blocks = bytes / connections / BLOCK.len();
    median(7, async || {
        try_join_all((0..connections).map(|_| transfer(&server, &client, blocks)))
            .await
            .map(drop)
    })
    .await
}

async fn transfer(server: &TlsAcceptor, client: &TlsConnector, blocks: usize) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let (near, (far, _)) = tokio::try_join!(
        TcpStream::connect(listener.local_addr()?),
        listener.accept()
    )?;
    far.set_nodelay(true)?;
    let (mut near, mut far) =
        tokio::try_join!(client.connect(HOST.try_into()?, near), server.accept(far))?;
    let sending = tokio::spawn(async move {
        for _ in 0..blocks {
            far.write_all(&BLOCK).await?;
        }
        far.shutdown().await?;
        // Closed now, it could reset what is still on its way.
        anyhow::Ok(far)
    });
    let received =
        tokio::spawn(async move { io::copy_buf(&mut near, &mut io::sink()).await }).await??;
    sending.await??;
    ensure!(
        received == (blocks * BLOCK.len()) as u64,
        "{received} bytes arrived"
    );
    Ok(())
}
