//! Installs a pinned package from conda-forge, and from no other channel.

use std::{
    env::consts::ARCH,
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use super::{catalog::Package, on_path};
use crate::Process;

pub(super) struct Installer {
    name: &'static str,
    path: PathBuf,
}

impl Installer {
    pub fn detect() -> Option<Self> {
        let found = |name| {
            Some(Self {
                name,
                path: on_path(name)?,
            })
        };
        ["micromamba", "conda", "pixi"].into_iter().find_map(found)
    }

    /// Leaves the package's programs in `prefix/bin`.
    pub async fn install(&self, package: &Package, prefix: &Path, log: &Path) -> Result<()> {
        let mut command = Command::new(&self.path);
        if self.name == "pixi" {
            command
                .args(["install", "--manifest-path"])
                .arg(pixi_workspace(package, prefix)?);
        } else {
            command.args([
                "create",
                "--yes",
                "--override-channels",
                "--channel",
                "conda-forge",
            ]);
            command
                .arg("--prefix")
                .arg(prefix)
                .arg(format!("{}=={}", package.name, package.version));
        }
        Process::run(self.name, command, log).await
    }
}

fn pixi_workspace(package: &Package, prefix: &Path) -> Result<PathBuf> {
    let Package { name, version, .. } = package;
    let platform = if ARCH == "x86_64" { "64" } else { ARCH };
    let manifest = format!(
        "[workspace]\nname = 'sandbox'\nchannels = ['conda-forge']\nplatforms = ['linux-{platform}']\n\
         [dependencies]\n{name} = '=={version}'\n"
    );
    // A user's settings may put environments elsewhere, where the link below would not find them.
    fs::create_dir_all(prefix.join(".pixi"))?;
    fs::write(
        prefix.join(".pixi/config.toml"),
        "detached-environments = false\n",
    )?;
    symlink(".pixi/envs/default/bin", prefix.join("bin"))?;
    let path = prefix.join("pixi.toml");
    fs::write(&path, manifest)?;
    Ok(path)
}
