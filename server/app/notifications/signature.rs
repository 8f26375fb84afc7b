//! Signs a request as the Standard Webhooks specification says, so that its libraries can verify it.

use anyhow::{Context, ensure};
use aws_lc_rs::hmac::{self, HMAC_SHA256};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

const MIN_KEY_BYTES: usize = 16;

/// More than one while a secret is being replaced.
pub struct Keys(Vec<hmac::Key>);

impl Keys {
    /// One secret to a line: `whsec_` and the key in base64.
    pub fn parse(secrets: &str) -> anyhow::Result<Self> {
        let key = |secret: &str| {
            let encoded = secret.strip_prefix("whsec_");
            let bytes = encoded.and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
            let bytes = bytes.context("its secret must be whsec_ and then the key in base64")?;
            ensure!(
                bytes.len() >= MIN_KEY_BYTES,
                "its secret must have at least {MIN_KEY_BYTES} bytes"
            );
            Ok(hmac::Key::new(HMAC_SHA256, &bytes))
        };
        let lines = secrets
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty());
        let keys: Vec<_> = lines.map(key).collect::<anyhow::Result<_>>()?;
        ensure!(!keys.is_empty(), "its secret is empty");
        Ok(Self(keys))
    }

    /// The value of the header `webhook-signature`.
    pub fn sign(&self, id: &str, unix_seconds: i64, body: &str) -> String {
        let content = format!("{id}.{unix_seconds}.{body}");
        let sign = |key| {
            format!(
                "v1,{}",
                BASE64_STANDARD.encode(hmac::sign(key, content.as_bytes()))
            )
        };
        self.0.iter().map(sign).collect::<Vec<_>>().join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first signature is what `openssl dgst -sha256 -hmac` gives for the decoded key.
    #[test]
    fn each_secret_signs_as_the_standard_says() {
        let secrets = "whsec_dGhlIGZpcnN0IGtleSBvZiB0aGUgdGVzdA==\r\n\nwhsec_dGhlIG9uZSB0aGF0IHJlcGxhY2VzIGl0\n";
        let header =
            Keys::parse(secrets)
                .unwrap()
                .sign("event-7", 1_800_000_000, r#"{"state": "failed"}"#);
        let (first, second) = header.split_once(' ').unwrap();
        assert_eq!(first, "v1,VsJo7J2ziNpkkPIlh8ekvB5EEm4xVsnpahBaFMw8lKQ=");
        assert!(second.starts_with("v1,") && second != first, "{header}");
    }
}
