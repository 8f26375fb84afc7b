//! The folder of installed packages, shared by every run of one user.

use std::{
    fs::{self, File, Permissions, TryLockError},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};

use crate::{mode::path_from_env, unprivileged};

const NAME: &str = "karmada-gateway-sandbox";
const COMPLETE: &str = ".complete";

pub(super) fn root(for_unprivileged: bool) -> Result<PathBuf> {
    let personal = path_from_env("XDG_CACHE_HOME")
        .or_else(|| Some(std::env::home_dir()?.join(".cache")))
        .context("neither XDG_CACHE_HOME nor HOME is set")?;
    // Root's home is usually closed to everyone else.
    let is_closed = for_unprivileged && !(personal.exists() && unprivileged::can_reach(&personal));
    let is_root = rustix::process::geteuid().is_root();
    let root = if is_root && is_closed {
        Path::new("/var/cache")
    } else {
        &personal
    }
    .join(NAME);
    if !root.exists() {
        fs::create_dir_all(&root).with_context(|| format!("cannot make {}", root.display()))?;
        fs::set_permissions(&root, Permissions::from_mode(0o755))?;
    }
    Ok(root)
}

/// The folder `name` under `root`, filled once by `install(folder, log)`.
///
/// A conda environment cannot be moved, so it is made in place: a lock keeps other runs out, and a
/// marker written last tells a whole folder from an interrupted one.
pub(super) async fn ensure<F>(
    root: &Path,
    name: &str,
    install: impl FnOnce(PathBuf, PathBuf) -> F,
) -> Result<PathBuf>
where
    F: Future<Output = Result<()>>,
{
    let prefix = root.join(name);
    let _lock = lock(&root.join(format!("{name}.lock"))).await?;
    if !prefix.join(COMPLETE).exists() {
        if prefix.exists() {
            fs::remove_dir_all(&prefix)?;
        }
        let log = root.join(format!("{name}.log"));
        File::create(&log)?;
        install(prefix.clone(), log).await?;
        File::create(prefix.join(COMPLETE))?;
    }
    Ok(prefix)
}

/// Polls, because a blocked thread could not be cancelled.
async fn lock(path: &Path) -> Result<File> {
    let file = File::create(path).with_context(|| format!("cannot write {}", path.display()))?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(50)).await,
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    #[tokio::test]
    async fn concurrent_runs_install_once() {
        let root = tempfile::tempdir().unwrap();
        let installs = AtomicU32::new(0);
        let install = async |prefix: PathBuf, _| {
            installs.fetch_add(1, Ordering::Relaxed);
            tokio::task::yield_now().await;
            Ok(fs::create_dir(prefix)?)
        };
        tokio::try_join!(
            ensure(root.path(), "tool", install),
            ensure(root.path(), "tool", install)
        )
        .unwrap();
        assert_eq!(installs.into_inner(), 1);
    }

    #[tokio::test]
    async fn an_interrupted_install_starts_over() {
        let root = tempfile::tempdir().unwrap();
        let broken = ensure(root.path(), "tool", async |prefix: PathBuf, _| {
            fs::create_dir_all(prefix.join("half"))?;
            anyhow::bail!("cut off")
        });
        broken.await.unwrap_err();
        let whole = async |prefix: PathBuf, _| Ok(fs::create_dir_all(prefix.join("bin"))?);
        let prefix = ensure(root.path(), "tool", whole).await.unwrap();
        assert!(prefix.join("bin").exists());
        assert!(!prefix.join("half").exists());
    }
}
