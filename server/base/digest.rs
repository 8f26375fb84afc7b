//! Fingerprints.

use aws_lc_rs::digest::SHA256;
use serde::Serialize;

use super::error::{Error, Result};

/// The SHA-256 of a value's JSON, in hex.
pub fn digest(value: &impl Serialize) -> Result<String> {
    let json = serde_json::to_vec(value).map_err(Error::internal)?;
    let hash = aws_lc_rs::digest::digest(&SHA256, &json);
    Ok(hash
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect())
}
