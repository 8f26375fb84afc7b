//! What the console needs to sign a person in with an issuer.

use anyhow::{Context, ensure};
use reqwest::Url;
use serde::{Deserialize, Serialize};

use super::IssuerSettings;

/// An issuer's `[issuers.console]`.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ConsoleSettings {
    pub client_id: String,
    pub scopes: Option<Vec<String>>,
    pub token_origin: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SignIn {
    issuer: String,
    client_id: String,
    scope: String,
    token: Bearer,
    /// Where the page must be allowed to connect.
    #[serde(skip)]
    pub origins: Vec<String>,
}

/// Which of the issuer's tokens the gateway takes.
#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Bearer {
    Id,
    Access,
}

impl SignIn {
    /// One for each issuer that has a client for the console.
    pub fn with_each(issuers: &[IssuerSettings]) -> anyhow::Result<Vec<Self>> {
        let offered = issuers
            .iter()
            .filter_map(|issuer| Some((issuer, issuer.console.as_ref()?)));
        offered
            .map(|(issuer, console)| {
                Self::new(issuer, console)
                    .with_context(|| format!("the console cannot sign in with {}", issuer.issuer))
            })
            .collect()
    }

    fn new(issuer: &IssuerSettings, console: &ConsoleSettings) -> anyhow::Result<Self> {
        ensure!(!console.client_id.is_empty(), "its client id is empty");
        let scopes = console
            .scopes
            .as_ref()
            .map_or("openid profile email".to_owned(), |scopes| scopes.join(" "));
        ensure!(
            scopes.split(' ').any(|scope| scope == "openid"),
            "its scopes lack openid"
        );
        let urls = [Some(&issuer.issuer), console.token_origin.as_ref()];
        Ok(Self {
            issuer: issuer.issuer.clone(),
            client_id: console.client_id.clone(),
            scope: scopes,
            // An ID token's audience is its client.
            token: if issuer.audiences.contains(&console.client_id) {
                Bearer::Id
            } else {
                Bearer::Access
            },
            origins: urls
                .into_iter()
                .flatten()
                .map(|url| origin_of(url))
                .collect::<anyhow::Result<_>>()?,
        })
    }
}

fn origin_of(url: &str) -> anyhow::Result<String> {
    let parsed = Url::parse(url)
        .ok()
        .filter(|url| ["http", "https"].contains(&url.scheme()));
    let origin = parsed.map(|url| url.origin().ascii_serialization());
    // Either would end the directive of the content security policy.
    origin
        .filter(|origin| !origin.contains([';', ',']))
        .with_context(|| format!("{url:?} is not a web address"))
}
