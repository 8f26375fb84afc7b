//! PostgreSQL refuses to run as root, so under root it runs as `nobody`, who must reach its files.

use std::{
    fs,
    os::unix::{
        fs::{PermissionsExt, chown},
        process::CommandExt,
    },
    path::Path,
    process::Command,
};

use anyhow::Result;

const NOBODY: u32 = 65534;

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub(crate) fn run_as(command: &mut Command) {
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
}

pub(crate) fn hand_over(path: &Path) -> Result<()> {
    if is_root() {
        chown(path, Some(NOBODY), Some(NOBODY))?;
    }
    Ok(())
}

/// Whether that user can pass through every part of `path` that exists.
pub(crate) fn can_reach(path: &Path) -> bool {
    let is_open = |part: &Path| {
        fs::metadata(part).map_or(true, |meta| meta.permissions().mode() & 0o001 != 0)
    };
    let existing = path.ancestors().find_map(|part| part.canonicalize().ok());
    !is_root()
        || path
            .ancestors()
            .chain(existing.iter().flat_map(|real| real.ancestors()))
            .all(is_open)
}

/// Undoes a strict umask on a folder and everything in it.
pub(crate) fn open_up(folder: &Path) -> Result<()> {
    if is_root() {
        let status = Command::new("chmod")
            .args(["-R", "a+rX"])
            .arg(folder)
            .status()?;
        anyhow::ensure!(
            status.success(),
            "cannot make {} readable",
            folder.display()
        );
    }
    Ok(())
}
