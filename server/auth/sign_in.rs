//! What the console needs to sign a person in with an issuer.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use reqwest::Url;
use serde::{Deserialize, Serialize};

use super::IssuerSettings;

/// The one common issuer whose token endpoint is on another host.
const GOOGLE: &str = "https://accounts.google.com";
const GOOGLE_TOKENS: &str = "https://oauth2.googleapis.com";
const OWN_PARAMETERS: [&str; 9] = [
    "response_type",
    "response_mode",
    "client_id",
    "redirect_uri",
    "scope",
    "state",
    "nonce",
    "code_challenge",
    "code_challenge_method",
];

/// An issuer's `[issuers.console]`.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ConsoleSettings {
    pub client_id: String,
    pub scopes: Option<Vec<String>>,
    pub token_origin: Option<String>,
    /// For an issuer that wants one even with PKCE. The page needs it, so anyone can read it.
    pub public_client_secret: Option<String>,
    /// More parameters of the authorization request.
    #[serde(default)]
    pub parameters: BTreeMap<String, String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SignIn {
    issuer: String,
    client_id: String,
    scope: String,
    /// Asked for as well, if the issuer says that it has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    optional_scope: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    client_secret: Option<String>,
    parameters: BTreeMap<String, String>,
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
        let elsewhere = (issuer.issuer == GOOGLE).then_some(GOOGLE_TOKENS);
        let urls = [
            Some(issuer.issuer.as_str()),
            console.token_origin.as_deref().or(elsewhere),
        ];
        // An ID token's audience is its client.
        let takes_id_token = issuer.audiences.contains(&console.client_id);
        let mut parameters = console.parameters.clone();
        if let Some(name) = OWN_PARAMETERS
            .iter()
            .find(|name| parameters.contains_key(**name))
        {
            bail!("it sets the parameter {name} itself");
        }
        // Without it, Auth0's access token is no JWT. Other issuers ignore it.
        if let Some(audience) = issuer.audiences.first().filter(|_| !takes_id_token) {
            parameters
                .entry("audience".to_owned())
                .or_insert_with(|| audience.clone());
        }
        parameters.retain(|_, value| !value.is_empty());
        Ok(Self {
            issuer: issuer.issuer.clone(),
            client_id: console.client_id.clone(),
            scope: scopes,
            // Dex and Okta send groups only for this scope, and Google refuses it.
            optional_scope: console.scopes.is_none().then_some("groups"),
            client_secret: console.public_client_secret.clone(),
            parameters,
            token: if takes_id_token {
                Bearer::Id
            } else {
                Bearer::Access
            },
            origins: urls
                .into_iter()
                .flatten()
                .map(origin_of)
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn offer(settings: &str) -> anyhow::Result<(Value, Vec<String>)> {
        let offer = SignIn::with_each(&[toml::from_str(settings)?])?.remove(0);
        Ok((serde_json::to_value(&offer)?, offer.origins))
    }

    #[test]
    fn an_access_token_is_asked_for_with_the_gateways_audience() {
        let auth0 = "issuer = 'https://t.example.com/'\naudiences = ['api']\n[console]\nclient-id = 'web'\n";
        assert_eq!(
            offer(auth0).unwrap().0["parameters"],
            json!({"audience": "api"})
        );
        let without = format!("{auth0}parameters = {{audience = '', prompt = 'login'}}");
        assert_eq!(
            offer(&without).unwrap().0["parameters"],
            json!({"prompt": "login"})
        );
        let error = offer(&format!("{auth0}parameters = {{redirect_uri = 'x'}}")).unwrap_err();
        assert!(format!("{error:#}").contains("redirect_uri"), "{error:#}");
    }

    #[test]
    fn google_gets_its_secret_and_its_second_origin() {
        let google = "issuer = 'https://accounts.google.com'\naudiences = ['web']\nconsole = {client-id = 'web', public-client-secret = 's'}";
        let (offer, origins) = offer(google).unwrap();
        assert_eq!(
            json!([offer["clientSecret"], offer["token"], offer["parameters"]]),
            json!(["s", "id", {}])
        );
        assert_eq!(
            origins,
            [
                "https://accounts.google.com",
                "https://oauth2.googleapis.com"
            ]
        );
    }
}
