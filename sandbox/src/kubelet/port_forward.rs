//! Port-forward over SPDY, to a port that echoes what it is sent.
//!
//! A client opens two streams for each connection, the first for errors. So no header need be read.

use anyhow::Result;
use axum::{
    extract::Request,
    response::{IntoResponse, Response},
};
use http::{StatusCode, header};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const SYN_STREAM: u32 = 0x8003_0001;
const SYN_REPLY: u32 = 0x8003_0002;
const PING: u32 = 0x8003_0006;
const CONTROL: u32 = 1 << 31;
const FIN: u32 = 1 << 24;
const ZLIB_START: &[u8] = b"\x78\x01";
/// A count of no headers in a stored block, and an empty block that flushes it.
const NO_HEADERS: &[u8] = b"\0\x04\0\xfb\xff\0\0\0\0\0\0\0\xff\xff";

pub(super) async fn serve(mut request: Request) -> Response {
    tokio::spawn(echo(hyper::upgrade::on(&mut request)));
    let headers = [
        (header::CONNECTION, "Upgrade"),
        (header::UPGRADE, "SPDY/3.1"),
    ];
    let protocol = [("x-stream-protocol-version", "portforward.k8s.io")];
    (StatusCode::SWITCHING_PROTOCOLS, headers, protocol).into_response()
}

async fn echo(upgrade: OnUpgrade) -> Result<()> {
    let mut connection = TokioIo::new(upgrade.await?);
    let mut start = ZLIB_START;
    loop {
        let (kind, flags_and_length) = (connection.read_u32().await?, connection.read_u32().await?);
        let mut payload = vec![0; (flags_and_length & (FIN - 1)) as usize];
        connection.read_exact(&mut payload).await?;
        let answer = match (kind, payload.first_chunk::<4>()) {
            (SYN_STREAM, Some(stream)) => frame(
                SYN_REPLY,
                0,
                &[&stream[..], std::mem::take(&mut start), NO_HEADERS].concat(),
            ),
            (PING | ..CONTROL, _) => frame(kind, flags_and_length & FIN, &payload),
            _ => continue,
        };
        connection.write_all(&answer).await?;
        connection.flush().await?;
    }
}

fn frame(kind: u32, flags: u32, payload: &[u8]) -> Vec<u8> {
    [
        &kind.to_be_bytes(),
        &(flags | payload.len() as u32).to_be_bytes(),
        payload,
    ]
    .concat()
}
