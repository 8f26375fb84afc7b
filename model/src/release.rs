//! Which release of Karmada a control plane runs, as far as that can be told.
//!
//! Karmada reports its version nowhere. From 1.15, its aggregated API server gives that of the Kubernetes libraries
//! which it was built with, in its OpenAPI description. That tells of the running program, as the CRDs do not.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum KarmadaRelease {
    /// 1.14 or earlier.
    Older,
    V1_15,
    V1_16,
    /// 1.17 or later.
    Newer,
}

impl KarmadaRelease {
    pub const OLDEST_SUPPORTED: Self = Self::V1_16;

    /// From `info.version`, such as `1.34`.
    pub fn of_libraries(version: &str) -> Option<Self> {
        let minor = version
            .trim_start_matches('v')
            .strip_prefix("1.")?
            .split('.')
            .next()?;
        Some(match minor.parse::<u32>().ok()? {
            ..33 => Self::Older,
            33 => Self::V1_15,
            34 => Self::V1_16,
            _ => Self::Newer,
        })
    }
}

impl fmt::Display for KarmadaRelease {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Older => "1.14 or earlier",
            Self::V1_15 => "1.15",
            Self::V1_16 => "1.16",
            Self::Newer => "1.17 or later",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_libraries_tell_the_release() {
        for (version, release) in [
            ("1.0", Some(KarmadaRelease::Older)),
            ("1.33", Some(KarmadaRelease::V1_15)),
            ("v1.34.1", Some(KarmadaRelease::V1_16)),
            ("1.100", Some(KarmadaRelease::Newer)),
            ("unversioned", None),
            ("", None),
        ] {
            assert_eq!(KarmadaRelease::of_libraries(version), release, "{version}");
        }
    }
}
