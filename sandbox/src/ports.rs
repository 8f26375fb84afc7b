//! Loopback ports for programs that cannot be handed a listening socket.

use std::{
    net::{Ipv4Addr, TcpListener},
    ops::Range,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixDatagram},
    },
    sync::Mutex,
};

use anyhow::{Result, bail};
use uuid::Uuid;

/// Below Linux's ephemeral range, so no outgoing connection takes a port before its server binds it.
const CANDIDATES: Range<u16> = 12_000..30_000;

/// An abstract socket named after each port keeps other sandboxes off it while this process lives.
static CLAIMS: Mutex<Vec<UnixDatagram>> = Mutex::new(Vec::new());

/// A loopback port that nothing listens on and that no other sandbox will pick.
pub fn reserve() -> Result<u16> {
    for _ in 0..1000 {
        let offset = Uuid::new_v4().as_fields().0 as usize % CANDIDATES.len();
        let port = CANDIDATES.start + offset as u16;
        let name = SocketAddr::from_abstract_name(format!("karmada-gateway-sandbox/{port}"))?;
        if let Ok(claim) = UnixDatagram::bind_addr(&name)
            && TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()
        {
            CLAIMS.lock().unwrap().push(claim);
            return Ok(port);
        }
    }
    bail!("no free loopback port in {CANDIDATES:?}")
}
