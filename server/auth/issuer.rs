//! An outside issuer of tokens, such as an OpenID Connect provider.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{bail, ensure};
use jsonwebtoken::errors::ErrorKind;
use serde::Deserialize;
use serde_json::Value;

use super::keys::{Key, KeyRing};
use super::local_key::GATEWAY;
use super::mapping::{DEFAULT_PREFIX, Mapping};
use super::{Caller, explain, validation};
use crate::base::error::{Reason, Result};
use crate::base::setting::Interval;

/// One `[[issuers]]` of the settings.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct IssuerSettings {
    pub issuer: String,
    pub audiences: Vec<String>,
    pub jwks_url: Option<String>,
    pub key_files: Vec<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub key_refresh: Option<Interval>,
    pub user_claim: Option<String>,
    pub user_prefix: Option<String>,
    pub groups_claim: Option<String>,
    pub group_prefix: Option<String>,
    pub groups: Option<Vec<String>>,
    pub console: Option<super::ConsoleSettings>,
}

/// Two issuers may each have an `alice`, and they are different people unless the operator says otherwise.
pub fn check_apart(issuers: &[IssuerSettings]) -> anyhow::Result<()> {
    for (index, one) in issuers.iter().enumerate() {
        for other in &issuers[..index] {
            ensure!(
                one.issuer != other.issuer,
                "the issuer {} is configured twice",
                one.issuer
            );
            if one.user_prefix.is_none() && other.user_prefix.is_none() {
                bail!(
                    "the users of {} and {} would both be prefixed {DEFAULT_PREFIX:?}; give one a user-prefix",
                    other.issuer,
                    one.issuer
                );
            }
        }
    }
    Ok(())
}

pub struct Issuer {
    name: String,
    audiences: Vec<String>,
    mapping: Mapping,
    keys: Arc<KeyRing>,
}

impl Issuer {
    pub async fn start(settings: &IssuerSettings) -> anyhow::Result<Self> {
        let IssuerSettings {
            issuer, audiences, ..
        } = settings;
        ensure!(
            !["", GATEWAY].contains(&issuer.as_str()),
            "`issuer` must be the iss of its tokens, and not {GATEWAY:?}"
        );
        ensure!(
            !audiences.is_empty() && audiences.iter().all(|audience| !audience.is_empty()),
            "it needs an audience (--oidc-audience, or audiences), \
             or its tokens for any other service would be good here"
        );
        Ok(Self {
            name: issuer.clone(),
            audiences: audiences.clone(),
            mapping: Mapping::new(settings)?,
            keys: KeyRing::start(settings).await?,
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub async fn fault(&self) -> Option<String> {
        self.keys.refresh().await
    }

    /// The caller, and when the token expires.
    pub async fn verify(&self, token: &str) -> Result<(Caller, i64)> {
        let mut claims = self.verify_with(&self.keys.current(), token)?;
        let mut fault = None;
        if claims.is_none() {
            // The issuer may have a new key.
            fault = self.keys.refresh().await;
            claims = self.verify_with(&self.keys.current(), token)?;
        }
        match (claims, fault) {
            (Some(claims), _) => Ok((
                self.mapping.caller(&claims)?,
                claims["exp"].as_f64().unwrap_or_default() as i64,
            )),
            (None, None) => Err(Reason::Unauthenticated
                .because("the token's signature is by none of its issuer's keys")),
            (None, Some(_)) => Err(Reason::IssuerUnavailable.because(
                "the token is signed by no key that the gateway has, \
                 and its issuer's keys cannot be read now; try again",
            )),
        }
    }

    /// `None` if none of the keys made the signature.
    fn verify_with(&self, keys: &[Key], token: &str) -> Result<Option<Value>> {
        let refusal = |kind: &ErrorKind| Reason::Unauthenticated.because(explain(kind));
        let header = jsonwebtoken::decode_header(token).map_err(|error| refusal(error.kind()))?;
        let validation = validation(header.alg, &self.name, &self.audiences);
        for key in keys.iter().filter(|key| key.may_have_signed(&header)) {
            match jsonwebtoken::decode(token, &key.public, &validation)
                .map_err(|error| error.into_kind())
            {
                Ok(verified) => return Ok(Some(verified.claims)),
                Err(
                    ErrorKind::InvalidSignature
                    | ErrorKind::InvalidEcdsaKey
                    | ErrorKind::InvalidKeyFormat,
                ) => {}
                Err(kind) => return Err(refusal(&kind)),
            }
        }
        Ok(None)
    }
}
