//! The Ed25519 key in the data directory, and the tokens that it signs.

use std::fs;
use std::io::{self, ErrorKind as IoErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow};
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::Deserialize;
use serde_json::json;

use crate::base::error::{Reason, Result};

const FILE_NAME: &str = "signing-key.pem";
/// Both the issuer and the audience.
pub const GATEWAY: &str = "karmada-gateway";

/// Absent claims are left for `Validation` to name.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Claims {
    pub iss: String,
    pub sub: String,
    pub exp: i64,
    pub groups: Vec<String>,
    /// The token acts as the gateway's own kubeconfig identity.
    pub own_identity: bool,
}

pub struct LocalKey {
    private: EncodingKey,
    public: DecodingKey,
    validation: Validation,
}

impl LocalKey {
    /// Reads the key in `data_dir`, making it first if there is none.
    pub fn open(data_dir: &Path) -> anyhow::Result<Self> {
        let path = data_dir.join(FILE_NAME);
        let open = || {
            if !path.try_exists()? {
                generate(&path)?;
            }
            Self::from_pkcs8(pem::parse(fs::read(&path)?)?.contents())
        };
        open().with_context(|| format!("cannot use the signing key {}", path.display()))
    }

    fn from_pkcs8(der: &[u8]) -> anyhow::Result<Self> {
        let pair = Ed25519KeyPair::from_pkcs8(der).context("it is not an Ed25519 private key")?;
        Ok(Self {
            private: EncodingKey::from_ed_der(der),
            public: DecodingKey::from_ed_der(pair.public_key().as_ref()),
            validation: super::validation(Algorithm::EdDSA, GATEWAY, &[GATEWAY]),
        })
    }

    pub fn sign(
        &self,
        user: Option<&str>,
        groups: &[String],
        ttl: Duration,
    ) -> anyhow::Result<String> {
        let subject = user.unwrap_or(GATEWAY);
        super::check_names(subject, groups).map_err(|fault| anyhow!("the {fault}"))?;
        let now = jsonwebtoken::get_current_timestamp();
        let claims = json!({
            "iss": GATEWAY, "aud": GATEWAY, "sub": subject, "groups": groups,
            "own_identity": user.is_none(), "iat": now, "nbf": now, "exp": now + ttl.as_secs(),
        });
        Ok(jsonwebtoken::encode(
            &Header::new(Algorithm::EdDSA),
            &claims,
            &self.private,
        )?)
    }

    pub(super) fn verify(&self, token: &str) -> Result<Claims> {
        jsonwebtoken::decode(token, &self.public, &self.validation)
            .map(|token| token.claims)
            .map_err(|error| Reason::Unauthenticated.because(explain(error.kind())))
    }
}

/// Links a finished file into place, so that `serve` and `token` started together agree on a key.
fn generate(path: &Path) -> anyhow::Result<()> {
    let der = Ed25519KeyPair::generate()?.to_pkcs8v1()?;
    let text = pem::encode(&pem::Pem::new("PRIVATE KEY", der.as_ref()));
    let draft = path.with_extension(uuid::Uuid::new_v4().to_string());
    let publish = || -> io::Result<()> {
        let mut file = fs::OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&draft)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        fs::hard_link(&draft, path)
    };
    let published = publish();
    drop(fs::remove_file(&draft));
    match published {
        Err(error) if error.kind() != IoErrorKind::AlreadyExists => Err(error.into()),
        _ => Ok(()),
    }
}

fn explain(kind: &ErrorKind) -> String {
    match kind {
        ErrorKind::ExpiredSignature => {
            "the token has expired; make another with `karmada-gateway token`".into()
        }
        ErrorKind::InvalidSignature | ErrorKind::InvalidAlgorithm => {
            "the token's signature is not this gateway's; run \
             `karmada-gateway token` with the same --data-dir as `serve`"
                .into()
        }
        other => super::explain(other),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn keys_opened_at_once_are_one_private_key() {
        let dir = tempfile::tempdir().unwrap();
        let keys: Vec<_> = std::thread::scope(|scope| {
            let opening: Vec<_> = (0..8)
                .map(|_| scope.spawn(|| LocalKey::open(dir.path())))
                .collect();
            opening
                .into_iter()
                .map(|thread| thread.join().unwrap().unwrap())
                .collect()
        });
        let token = keys[0]
            .sign(Some("alice"), &[], Duration::from_secs(60))
            .unwrap();
        assert!(
            keys.iter()
                .all(|key| key.verify(&token).unwrap().sub == "alice")
        );
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
        let mode = fs::metadata(dir.path().join(FILE_NAME))
            .unwrap()
            .permissions()
            .mode();
        assert_eq!(mode & 0o777, 0o600);
    }

    #[test]
    fn a_damaged_key_is_reported_and_kept() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join(FILE_NAME), "rubbish").unwrap();
        assert!(
            LocalKey::open(dir.path())
                .err()
                .unwrap()
                .to_string()
                .contains(FILE_NAME)
        );
        assert_eq!(fs::read(dir.path().join(FILE_NAME)).unwrap(), b"rubbish");
    }
}
