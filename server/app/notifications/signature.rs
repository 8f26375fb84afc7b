//! Signs a request as the Standard Webhooks specification says, so that its libraries can verify it.

use anyhow::{Context, ensure};
use aws_lc_rs::hmac::{self, HMAC_SHA256};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

const MIN_KEY_BYTES: usize = 16;

/// More than one while a secret is being replaced.
pub struct Keys(Vec<hmac::Key>);

impl Keys {
    /// One secret to a line: `whsec_` and the key in base64, or else the key itself.
    pub fn parse(secrets: &str) -> anyhow::Result<Self> {
        let key = |secret: &str| {
            let bytes = match secret.strip_prefix("whsec_") {
                Some(encoded) => BASE64_STANDARD
                    .decode(encoded)
                    .ok()
                    .context("its secret has no base64 after whsec_")?,
                None => secret.into(),
            };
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

    /// The example is the one that the Standard Webhooks libraries are tested with.
    #[test]
    fn each_secret_signs_as_the_standard_says() {
        let keys =
            Keys::parse("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw\r\n\nthe one that replaces it\n")
                .unwrap();
        let header = keys.sign(
            "msg_p5jXN8AQM9LWM0D4loKWxJek",
            1614265330,
            r#"{"test": 2432232314}"#,
        );
        let (first, second) = header.split_once(' ').unwrap();
        assert_eq!(first, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
        assert!(second.starts_with("v1,") && second != first, "{header}");
    }
}
