//! The gateway's binary, run as its users run it.

use std::{
    env, fs,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use uuid::Uuid;

use crate::{Fleet, Process, wait};

/// A running `karmada-gateway serve`, killed on drop.
pub struct Gateway {
    process: Process,
    url: String,
    log: PathBuf,
    binary: PathBuf,
    data_dir: PathBuf,
    args: Vec<String>,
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
            args: extra_args.to_vec(),
        })
    }

    /// The fleet's one gateway, with its data in the fleet's folder.
    pub async fn of(fleet: &Fleet, binary: &Path, args: &[String]) -> Result<Self> {
        Self::start(
            binary,
            fleet.control_plane().kubeconfig(),
            &fleet.dir().join("gateway"),
            args,
        )
        .await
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
        printed(command(&self.binary, "token", &self.data_dir).args(args))
    }

    /// A replica on the same database and key that serves TLS.
    pub async fn replica_with_tls(&self, fleet: &Fleet) -> Result<Self> {
        let args = [&self.args[..], &fleet.gateway_tls_args()].concat();
        Self::start(
            &self.binary,
            fleet.control_plane().kubeconfig(),
            &self.data_dir,
            &args,
        )
        .await
    }

    /// A file from `karmada-gateway kubeconfig`, for a server with TLS and a token with `args`.
    pub fn kubeconfig(&self, fleet: &Fleet, args: &[&str]) -> Result<PathBuf> {
        let mut kubeconfig = Command::new(&self.binary);
        kubeconfig.args([
            "kubeconfig",
            "--server",
            &self.url,
            "--token",
            &self.token(args)?,
        ]);
        kubeconfig
            .arg("--certificate-authority")
            .arg(fleet.authority())
            .env("NO_PROXY", "*");
        let file = self.data_dir.join(format!("{}.kubeconfig", Uuid::now_v7()));
        fs::write(&file, printed(&mut kubeconfig)?)?;
        Ok(file)
    }

    pub fn process(&mut self) -> &mut Process {
        &mut self.process
    }
}

fn printed(command: &mut Command) -> Result<String> {
    let output = command.output().context("cannot run karmada-gateway")?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "karmada-gateway failed: {}",
        complaint.trim()
    );
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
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
