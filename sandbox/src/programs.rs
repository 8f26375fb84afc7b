//! Finds the programs that the sandbox runs: on PATH, else in its cache, which it fills from
//! conda-forge or from the makers' releases.

mod cache;
mod catalog;
mod conda;
mod download;

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};

use crate::unprivileged;
use catalog::Package;

/// Set to `download` to pass over micromamba, conda and pixi.
const INSTALLER_VARIABLE: &str = "KARMADA_SANDBOX_INSTALLER";

/// The path of `program`, which is installed first if need be.
pub async fn find(program: &str) -> Result<PathBuf> {
    match already_installed(&catalog::providing(program)?, program) {
        Some(found) => Ok(found),
        None => pinned(program).await,
    }
}

/// Like `find`, but never from PATH, for a program whose behaviour differs between versions.
pub async fn pinned(program: &str) -> Result<PathBuf> {
    let package = catalog::providing(program)?;
    let root = cache::root(package.runs_unprivileged)?;
    let prefix = cache::ensure(&root, &package.folder(), |prefix, log| {
        install(&package, prefix, log)
    })
    .await
    .with_context(|| {
        format!(
            "{program} is needed, and installing {} failed",
            package.name
        )
    })?;
    Ok(prefix.join("bin").join(program))
}

/// The checkout that the sandbox was built from.
pub fn repository() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

/// A program of the Python environment that `./dev` sets up.
pub fn python_tool(program: &str) -> Result<PathBuf> {
    let path = repository().join(".venv/bin").join(program);
    anyhow::ensure!(
        path.exists(),
        "{} is missing; ./dev test installs it",
        path.display()
    );
    Ok(path)
}

async fn install(package: &Package, prefix: PathBuf, log: PathBuf) -> Result<()> {
    let installer = match env::var(INSTALLER_VARIABLE).unwrap_or_default().as_str() {
        "" => conda::Installer::detect(),
        "download" => None,
        other => bail!("{INSTALLER_VARIABLE} is {other:?}; it can only be \"download\""),
    };
    let source = if installer.is_some() {
        "conda-forge"
    } else {
        "its makers' release"
    };
    eprintln!(
        "sandbox: installing {} from {source} into {}",
        package.name,
        prefix.display()
    );
    match installer {
        Some(installer) => installer
            .install(package, &prefix, &log)
            .await
            .with_context(|| {
                format!(
                    "conda-forge failed; {INSTALLER_VARIABLE}=download tries the makers' release"
                )
            })?,
        None => download::install(&(package.releases)()?, &prefix, &log).await?,
    }
    if let Some(missing) = package
        .programs
        .iter()
        .find(|p| !is_executable(&prefix.join("bin").join(p)))
    {
        bail!("the package holds no {missing}");
    }
    if package.runs_unprivileged {
        unprivileged::open_up(&prefix)?;
    }
    Ok(())
}

fn already_installed(package: &Package, program: &str) -> Option<PathBuf> {
    if !package.runs_unprivileged {
        return on_path(program);
    }
    // PostgreSQL's programs must come from one installation, so links are followed to its folder.
    let folders = path_folders().into_iter().chain(debian_postgres_folders());
    folders
        .filter_map(|folder| folder.join(program).canonicalize().ok())
        .find(|found| {
            let is_whole = package
                .programs
                .iter()
                .all(|name| is_executable(&found.with_file_name(name)));
            is_whole && unprivileged::can_reach(found)
        })
}

fn on_path(program: &str) -> Option<PathBuf> {
    path_folders()
        .into_iter()
        .map(|folder| folder.join(program))
        .find(|path| is_executable(path))
}

fn path_folders() -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path)
        .filter(|folder| folder.is_absolute())
        .collect()
}

/// Debian keeps the server's programs off PATH. The newest version comes first.
fn debian_postgres_folders() -> Vec<PathBuf> {
    let versions = fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .flatten();
    let mut versions: Vec<_> = versions.collect();
    versions.sort_by_key(|entry| entry.file_name().to_string_lossy().parse::<u32>().ok());
    versions
        .iter()
        .rev()
        .map(|entry| entry.path().join("bin"))
        .collect()
}

fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|meta| meta.is_file() && meta.permissions().mode() & 0o111 != 0)
}
