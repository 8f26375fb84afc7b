use std::{env, fmt, path::PathBuf};

/// What plays Karmada in a fleet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Karmada's own binaries, from `KARMADA_BIN`.
    Real,
    /// A test double inside this process.
    StandIn,
}

impl Mode {
    pub fn from_env() -> Self {
        match karmada_bin() {
            Some(_) => Self::Real,
            None => Self::StandIn,
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Real => "real Karmada",
            Self::StandIn => "a stand-in for Karmada",
        })
    }
}

pub(crate) fn karmada_bin() -> Option<PathBuf> {
    path_from_env("KARMADA_BIN")
}

pub(crate) fn karmada_manifests() -> Option<PathBuf> {
    path_from_env("KARMADA_MANIFESTS")
}

pub(crate) fn path_from_env(name: &str) -> Option<PathBuf> {
    // `absolute` refuses an empty path, so an empty variable counts as unset.
    std::path::absolute(env::var_os(name)?).ok()
}
