//! The HTTP client for a host that the operator has named, such as an issuer or a webhook's receiver.

use std::net::IpAddr;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use reqwest::{Certificate, Client, ClientBuilder, Url};

/// With `ca_file`, it trusts those authorities alone.
pub fn client_for(url: &Url, ca_file: Option<&Path>) -> Result<ClientBuilder> {
    let mut client =
        Client::builder().user_agent(concat!("karmada-gateway/", env!("CARGO_PKG_VERSION")));
    if let Some(path) = ca_file {
        let pem = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let authorities = Certificate::from_pem_bundle(&pem).unwrap_or_default();
        ensure!(
            !authorities.is_empty(),
            "{} holds no PEM certificate",
            path.display()
        );
        client = client.tls_certs_only(authorities);
    }
    Ok(if is_loopback(url) {
        client.no_proxy()
    } else {
        client
    })
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost"
        || host
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback())
}
