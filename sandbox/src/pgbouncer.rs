//! A real PgBouncer on loopback, in front of one database.

use std::{env, fs, path::PathBuf, process::Command};

use anyhow::{Context, Result};
use reqwest::Url;
use tokio::net::TcpStream;

use crate::{Process, ports, scratch::Scratch, unprivileged, wait};

/// Stopped on drop.
pub struct PgBouncer {
    _process: Process,
    url: String,
    _scratch: Scratch,
}

impl PgBouncer {
    /// The one on PATH, or where Debian puts it.
    fn program() -> Result<PathBuf> {
        let path = env::var_os("PATH").unwrap_or_default();
        let folders = env::split_paths(&path).chain([PathBuf::from("/usr/sbin")]);
        let mut programs = folders.map(|folder| folder.join("pgbouncer"));
        programs
            .find(|program| program.is_file())
            .context("pgbouncer is needed; install it with your package manager")
    }

    /// Whether it is 1.21 or later, which can keep track of prepared statements in transaction mode.
    pub fn tracks_statements() -> bool {
        let version = || {
            let output = Command::new(Self::program().ok()?)
                .arg("--version")
                .output()
                .ok()?;
            let text = String::from_utf8(output.stdout).ok()?;
            let mut numbers = text
                .split_whitespace()
                .nth(1)?
                .split('.')
                .map(str::parse::<u32>);
            Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
        };
        version().is_some_and(|version| version >= (1, 21))
    }

    /// `settings` are further lines of its `[pgbouncer]` section.
    pub async fn start(database_url: &str, settings: &[&str]) -> Result<Self> {
        let (mut url, port) = (Url::parse(database_url)?, ports::reserve()?);
        let scratch = Scratch::new_in("/tmp".as_ref())?;
        let server = url.port().context("the database's URL has no port")?;
        let login = format!(
            "\"{}\" \"{}\"\n",
            url.username(),
            url.password().unwrap_or_default()
        );
        let own = format!(
            "[databases]\n* = host=127.0.0.1 port={server}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\nauth_type = md5\nauth_file = users\n{}\n",
            settings.join("\n")
        );
        for (name, content) in [("users", login), ("settings.ini", own)] {
            fs::write(scratch.path().join(name), content)?;
            unprivileged::hand_over(&scratch.path().join(name))?;
        }
        unprivileged::hand_over(scratch.path())?;
        let mut command = Command::new(Self::program()?);
        command.arg("settings.ini").current_dir(scratch.path());
        unprivileged::run_as(&mut command);
        let mut process =
            Process::spawn("pgbouncer", command, &scratch.path().join("pgbouncer.log"))?;
        let listens = || async { Ok(Some(TcpStream::connect(("127.0.0.1", port)).await?)) };
        process
            .await_ready(wait::until("PgBouncer to listen", listens))
            .await?;
        url.set_port(Some(port))
            .ok()
            .context("the database's URL has no host")?;
        Ok(Self {
            _process: process,
            url: url.into(),
            _scratch: scratch,
        })
    }

    /// The database's URL, by way of PgBouncer.
    pub fn url(&self) -> &str {
        &self.url
    }
}
