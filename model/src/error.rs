//! Why a caller's input cannot be used.

use std::fmt;

use karmada_gateway_proto::v1::Finding;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Default)]
pub struct Error {
    /// For the caller to read. It never quotes the input, which may hold a Secret.
    pub detail: String,
    pub findings: Vec<Finding>,
    /// The input may be well-formed, but it is past a limit.
    pub is_too_large: bool,
}

impl Error {
    pub fn invalid(detail: impl Into<String>) -> Self {
        Self {
            detail: detail.into(),
            ..Self::default()
        }
    }

    pub fn too_large(detail: String) -> Self {
        Self {
            detail,
            is_too_large: true,
            ..Self::default()
        }
    }

    /// Names the place in the input before the cause.
    pub fn at(mut self, place: impl fmt::Display) -> Self {
        self.detail = format!("{place}: {}", self.detail);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.detail)
    }
}

impl std::error::Error for Error {}
