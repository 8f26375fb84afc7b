//! The gateway's binary, run as its users run it.

use std::{
    env, fs,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use uuid::Uuid;

use crate::{Process, wait};

/// A running `karmada-gateway serve`, killed on drop.
pub struct Gateway {
    process: Process,
    url: String,
    log: PathBuf,
    binary: PathBuf,
    data_dir: PathBuf,
}

impl Gateway {
    /// Returns once the server has announced its address.
    pub async fn start(
        binary: &Path,
        kubeconfig: &Path,
        data_dir: &Path,
        extra_args: &[String],
    ) -> Result<Self> {
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(data_dir)?;
        // A log of its own, so that no earlier run's or other replica's address is taken for ours.
        let log = data_dir.join(format!("serve-{}.log", Uuid::now_v7()));
        let mut serve = command(binary, "serve", data_dir);
        serve
            .arg("--kubeconfig")
            .arg(kubeconfig)
            .args(["--listen", "127.0.0.1:0"])
            // The fleet is on loopback, which a join refuses unless it is listed.
            .env("KARMADA_GATEWAY_JOIN_ENDPOINTS", "127.0.0.1")
            .args(extra_args);
        let mut process = Process::spawn("karmada-gateway", serve, &log)?;
        let announced = wait::until("karmada-gateway to listen", || async {
            Ok(announced_url(&fs::read_to_string(&log)?))
        });
        let url = process.await_ready(announced).await?;
        Ok(Self {
            process,
            url,
            log,
            binary: binary.to_owned(),
            data_dir: data_dir.to_owned(),
        })
    }

    /// `http://127.0.0.1:PORT`, or `https` with TLS.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// This run's stdout and stderr.
    pub fn log(&self) -> &Path {
        &self.log
    }

    /// Runs `karmada-gateway token` with `args`, on this server's signing key.
    pub fn token(&self, args: &[&str]) -> Result<String> {
        let mut token = command(&self.binary, "token", &self.data_dir);
        let output = token
            .args(args)
            .output()
            .context("cannot run karmada-gateway token")?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "karmada-gateway token failed: {}",
            complaint.trim()
        );
        Ok(String::from_utf8(output.stdout)?.trim().to_owned())
    }

    pub fn process(&mut self) -> &mut Process {
        &mut self.process
    }
}

/// A subcommand that the developer's own gateway settings cannot reach.
fn command(binary: &Path, subcommand: &str, data_dir: &Path) -> Command {
    let mut command = Command::new(binary);
    command
        .arg(subcommand)
        .arg("--data-dir")
        .arg(data_dir)
        .env_remove("DATABASE_URL");
    for (name, _) in env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"KARMADA_GATEWAY_") {
            command.env_remove(name);
        }
    }
    // The fleet is on loopback, where a configured HTTP proxy could not follow.
    command.env_remove("HTTPS_PROXY").env_remove("https_proxy");
    command
}

fn announced_url(log: &str) -> Option<String> {
    let mut whole_lines = log
        .split_inclusive('\n')
        .filter_map(|line| line.strip_suffix('\n'));
    whole_lines
        .find_map(|line| line.strip_prefix("listening on "))
        .map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_half_written_address_is_not_taken() {
        assert_eq!(
            announced_url("starting\nlistening on http://127.0.0.1:41"),
            None
        );
        let url = announced_url("starting\nlistening on http://127.0.0.1:41234\n");
        assert_eq!(url.as_deref(), Some("http://127.0.0.1:41234"));
    }
}
