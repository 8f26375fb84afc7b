//! A real OpenID Connect provider on loopback: `oidc-provider`, run by Node.js.

use std::{path::Path, process::Command};

use anyhow::Result;
use serde_json::Value;

use crate::{Process, ports, programs, wait};

/// Each start has a new signing key, and no other. Stopped on drop.
pub struct Issuer {
    _process: Process,
}

impl Issuer {
    /// The audience of its access tokens.
    pub const AUDIENCE: &str = "urn:karmada-gateway";

    /// A gateway must be told of the issuer before the issuer can be told where the console is.
    pub fn reserve_url() -> Result<String> {
        Ok(format!("http://127.0.0.1:{}", ports::reserve()?))
    }

    pub async fn start(url: &str, console_url: &str, log: &Path) -> Result<Self> {
        let mut node = Command::new(programs::find("node").await?);
        node.arg(programs::repository().join("tests/issuer/provider.js"))
            .args([url, console_url]);
        let mut process = Process::spawn("oidc-provider", node, log)?;
        let http = reqwest::Client::builder().no_proxy().build()?;
        let discovery = format!("{url}/.well-known/openid-configuration");
        let answers = || async {
            Ok(Some(
                http.get(&discovery).send().await?.json::<Value>().await?,
            ))
        };
        process
            .await_ready(wait::until("oidc-provider to answer", answers))
            .await?;
        Ok(Self { _process: process })
    }
}
