//! Turns a bearer token into the Kubernetes identity that a call runs as.
//!
//! A token is signed by the `local_key`, or by an `issuer`, whose `keys` verify it and whose `mapping` names the
//! user. The caller then counts against `limits`, and a `watchdog` ends their streams when they lose access.
//! `sign_in` tells the console how to get a token.

mod issuer;
mod keys;
pub mod limits;
mod local_key;
mod mapping;
mod sign_in;
pub mod watchdog;

use std::sync::Arc;

use anyhow::Context;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, Validation};
use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::Identity;
use serde::{Deserialize, Serialize};

use self::issuer::Issuer;
pub use self::issuer::IssuerSettings;
use self::limits::Permit;
pub use self::local_key::LocalKey;
pub use self::sign_in::{ConsoleSettings, SignIn};
use crate::base::error::{Reason, Result};

const CLOCK_SKEW_SECONDS: u64 = 5;

/// Who a call or a job runs as. Jobs store this, never the token.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Caller {
    pub user: String,
    pub groups: Vec<String>,
    /// False only for the gateway's own identity.
    pub impersonated: bool,
}

/// Records that an open stream is refused: why, and whether only in one of its clusters.
pub type OnDenial = Arc<dyn Fn(&str, bool) + Send + Sync>;

/// A verified token.
#[derive(Clone)]
pub struct Session {
    pub caller: Caller,
    /// The call's place within its caller's limits.
    pub permit: Option<Arc<Permit>>,
    pub on_denial: Option<OnDenial>,
    issuer: String,
    expires_at: Timestamp,
}

impl Session {
    pub fn identity(&self) -> Identity {
        Identity {
            user: self.caller.user.clone(),
            groups: self.caller.groups.clone(),
            impersonated: self.caller.impersonated,
            issuer: self.issuer.clone(),
            expires_at: Some(self.expires_at),
        }
    }
}

pub struct Authenticator {
    key: Option<LocalKey>,
    issuers: Vec<Issuer>,
    own_identity: Caller,
}

impl Authenticator {
    /// An issuer that is down does not fail this; its tokens are refused until it answers.
    pub async fn new(
        key: Option<LocalKey>,
        issuers: &[IssuerSettings],
        own_identity: Caller,
    ) -> anyhow::Result<Self> {
        issuer::check_apart(issuers)?;
        let mut trusted = Vec::new();
        for settings in issuers {
            let issuer = Issuer::start(settings).await;
            trusted.push(
                issuer.with_context(|| format!("cannot use the issuer {}", settings.issuer))?,
            );
        }
        Ok(Self {
            key,
            issuers: trusted,
            own_identity,
        })
    }

    pub async fn authenticate(&self, token: &str) -> Result<Session> {
        let named = if self.issuers.is_empty() {
            String::new()
        } else {
            claimed_issuer(token)
        };
        let (caller, issuer, expires) = match (
            self.issuers.iter().find(|issuer| issuer.name() == named),
            &self.key,
        ) {
            (Some(issuer), _) => {
                let (caller, expires) = issuer.verify(token).await?;
                // That identity may impersonate anyone.
                if caller.user == self.own_identity.user {
                    return Err(Reason::Unauthenticated.because(
                        "the token's user is the gateway's own, which no outside issuer may claim",
                    ));
                }
                (caller, named, expires)
            }
            (None, Some(key)) if named.is_empty() || named == local_key::GATEWAY => {
                let claims = key.verify(token)?;
                let caller = if claims.own_identity {
                    self.own_identity.clone()
                } else {
                    impersonated(claims.sub, claims.groups)?
                };
                (caller, claims.iss, claims.exp)
            }
            (None, _) => {
                return Err(Reason::Unauthenticated.because(match named.as_str() {
                    "" => "the token is not a well-formed, signed JWT with an issuer (iss)",
                    local_key::GATEWAY => {
                        "tokens from `karmada-gateway token` are off, as an \
                     issuer is configured; --local-key turns them on"
                    }
                    _ => "the token's issuer (iss) is not one that the gateway trusts",
                }));
            }
        };
        Ok(Session {
            caller,
            permit: None,
            on_denial: None,
            issuer,
            expires_at: Timestamp {
                seconds: expires.min(jiff::Timestamp::MAX.as_second()),
                nanos: 0,
            },
        })
    }

    /// Each issuer, and why its keys could not be read the last time.
    pub async fn issuer_faults(&self) -> Vec<(&str, Option<String>)> {
        let each = self
            .issuers
            .iter()
            .map(async |issuer| (issuer.name(), issuer.fault().await));
        futures::future::join_all(each).await
    }
}

/// Unverified, and so good only for choosing the keys to verify with.
fn claimed_issuer(token: &str) -> String {
    #[derive(Deserialize)]
    struct Claims {
        iss: String,
    }
    let payload = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap_or_default());
    serde_json::from_slice(&payload.unwrap_or_default())
        .map_or(String::new(), |claims: Claims| claims.iss)
}

/// jsonwebtoken checks the issuer and audience only of a token that has them, unless they are required.
fn validation(algorithm: Algorithm, issuer: &str, audiences: &[impl ToString]) -> Validation {
    let mut validation = Validation::new(algorithm);
    validation.set_required_spec_claims(&["iss", "aud", "sub", "exp"]);
    validation.set_issuer(&[issuer]);
    validation.set_audience(audiences);
    validation.validate_nbf = true;
    validation.leeway = CLOCK_SKEW_SECONDS;
    validation
}

/// What is wrong with a token, in words that fit any issuer.
fn explain(kind: &ErrorKind) -> String {
    match kind {
        ErrorKind::ExpiredSignature => "the token has expired".into(),
        ErrorKind::ImmatureSignature => "the token is not valid yet (nbf)".into(),
        ErrorKind::InvalidIssuer => {
            "the token's issuer (iss) is not one that the gateway trusts".into()
        }
        ErrorKind::InvalidAudience => "the token's audience (aud) is not the gateway's".into(),
        ErrorKind::MissingRequiredClaim(claim) => format!("the token lacks the claim {claim:?}"),
        ErrorKind::InvalidClaimFormat(claim) => format!("the token's claim {claim:?} is malformed"),
        _ => "the token is not a well-formed, signed JWT".into(),
    }
}

fn impersonated(user: String, groups: Vec<String>) -> Result<Caller> {
    check_names(&user, &groups)
        .map_err(|fault| Reason::Unauthenticated.because(format!("the token's {fault}")))?;
    Ok(Caller {
        user,
        groups,
        impersonated: true,
    })
}

/// Names travel in headers. An empty user would switch impersonation off, and the API server
/// would trim `"admin "` to `"admin"`.
fn check_names(user: &str, groups: &[String]) -> Result<(), String> {
    let groups = groups.iter().map(|group| ("group", group.as_str()));
    for (role, name) in std::iter::once(("user", user)).chain(groups) {
        if name.is_empty() || name.trim() != name || name.contains(char::is_control) {
            return Err(format!(
                "{role} {name:?} is empty, has a control character, or begins or ends with a space"
            ));
        }
    }
    Ok(())
}
