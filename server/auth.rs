//! Turns a bearer token into the Kubernetes identity that a call runs as.

mod local_key;

use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::Identity;
use serde::{Deserialize, Serialize};

pub use self::local_key::LocalKey;
use crate::error::{Reason, Result};

/// Who a call or a job runs as. Jobs store this, never the token.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Caller {
    pub user: String,
    pub groups: Vec<String>,
    /// False only for the gateway's own identity.
    pub impersonated: bool,
}

/// A verified token.
#[derive(Clone)]
pub struct Session {
    pub caller: Caller,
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
    key: LocalKey,
    own_identity: Caller,
}

impl Authenticator {
    pub fn new(key: LocalKey, own_identity: Caller) -> Self {
        Self { key, own_identity }
    }

    pub fn authenticate(&self, token: &str) -> Result<Session> {
        let claims = self.key.verify(token)?;
        let caller = if claims.own_identity {
            self.own_identity.clone()
        } else {
            check_names(&claims.sub, &claims.groups)
                .map_err(|fault| Reason::Unauthenticated.because(format!("the token's {fault}")))?;
            Caller {
                user: claims.sub,
                groups: claims.groups,
                impersonated: true,
            }
        };
        let expires_at = Timestamp {
            seconds: claims.exp,
            nanos: 0,
        };
        Ok(Session {
            caller,
            issuer: claims.iss,
            expires_at,
        })
    }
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
