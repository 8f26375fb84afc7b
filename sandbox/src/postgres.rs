//! A private PostgreSQL server.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result};
use rustix::process::Signal;
use uuid::Uuid;

use crate::{Process, ports, programs, scratch::Scratch, unprivileged, wait};

const USER: &str = "gateway";

const SETTINGS: [&str; 6] = [
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "max_connections=300",
    "fsync=off",
    "full_page_writes=off",
    // Keeps shared memory files in the data folder, which is always removed.
    "dynamic_shared_memory_type=mmap",
];

/// Listens on loopback only, behind a random password. Dropping it removes its data.
pub struct Postgres {
    // Declared before `site`, so that it stops before its folder goes.
    server: Option<Process>,
    site: Site,
}

struct Site {
    bin: PathBuf,
    port: u16,
    password: String,
    scratch: Scratch,
}

impl Postgres {
    pub async fn start() -> Result<Self> {
        Self::start_with("--auth=scram-sha-256").await
    }

    /// For clients that reconnect all the time. SCRAM costs a debug build a good part of a second for each connection.
    pub async fn start_without_scram() -> Result<Self> {
        Self::start_with("--auth=password").await
    }

    async fn start_with(authentication: &str) -> Result<Self> {
        let site = Site::prepare().await?;
        site.initialize(authentication).await?;
        Ok(Self {
            server: Some(site.serve().await?),
            site,
        })
    }

    /// Stops the server as a crash would, and starts it again after `outage`.
    pub(crate) async fn restart(&mut self, outage: Duration) -> Result<()> {
        self.server = None;
        tokio::time::sleep(outage).await;
        self.server = Some(self.site.serve().await?);
        Ok(())
    }

    /// Makes every session read-only, the open ones too, as a standby's are; or writable again.
    pub async fn set_read_only(&self, is_read_only: bool) -> Result<()> {
        let setting = format!("ALTER SYSTEM SET default_transaction_read_only = {is_read_only}");
        self.site
            .run(
                "psql",
                &[
                    "--no-password",
                    "-c",
                    &setting,
                    "-c",
                    "SELECT pg_reload_conf()",
                ],
            )
            .await
    }

    /// All the databases, as SQL.
    pub async fn dump(&self) -> Result<String> {
        self.site
            .run("pg_dumpall", &["--no-password", "--file=dump.sql"])
            .await?;
        Ok(fs::read_to_string(
            self.site.scratch.path().join("dump.sql"),
        )?)
    }

    /// Makes an empty database and returns its URL.
    pub async fn create_database(&self) -> Result<String> {
        let name = format!("gateway_{}", Uuid::new_v4().simple());
        self.site
            .run(
                "createdb",
                &["--no-password", "--template=template0", &name],
            )
            .await?;
        let Site { password, port, .. } = &self.site;
        Ok(format!(
            "postgres://{USER}:{password}@127.0.0.1:{port}/{name}"
        ))
    }

    /// The gateway's flag for a new database.
    pub async fn new_database_flag(&self) -> Result<String> {
        Ok(format!("--database-url={}", self.create_database().await?))
    }
}

impl Site {
    async fn prepare() -> Result<Self> {
        let initdb = programs::find("initdb").await?;
        let usual = env::temp_dir();
        let parent = if unprivileged::can_reach(&usual) {
            &usual
        } else {
            Path::new("/tmp")
        };
        let scratch = Scratch::new_in(parent)?;
        unprivileged::hand_over(scratch.path())?;
        Ok(Self {
            bin: initdb
                .parent()
                .context("initdb is in no folder")?
                .to_owned(),
            port: ports::reserve()?,
            password: Uuid::new_v4().simple().to_string(),
            scratch,
        })
    }

    async fn serve(&self) -> Result<Process> {
        let mut command = self.command("postgres");
        command
            .args(["-D", "data"])
            .args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        // On SIGQUIT the server ends its workers and frees its shared memory; SIGKILL would not.
        let mut server =
            Process::spawn_stopped_by(Signal::QUIT, "postgres", command, &self.log("postgres"))?;
        let probe = || async { self.run("pg_isready", &["--quiet"]).await.map(Some) };
        server
            .await_ready(wait::until("PostgreSQL to accept connections", probe))
            .await?;
        Ok(server)
    }

    async fn initialize(&self, authentication: &str) -> Result<()> {
        let password_file = self.scratch.path().join("password");
        fs::write(&password_file, &self.password)?;
        unprivileged::hand_over(&password_file)?;
        let login = ["--username", USER, "--pwfile=password", authentication];
        let storage = [
            "--pgdata=data",
            "--encoding=UTF8",
            "--locale=C",
            "--no-sync",
        ];
        self.run("initdb", &[login, storage].concat()).await
    }

    async fn run(&self, program: &str, args: &[&str]) -> Result<()> {
        let mut command = self.command(program);
        command.args(args);
        Process::run(program, command, &self.log(program)).await
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.bin.join(program));
        // The developer's own PG* variables must not point these tools at another server.
        command
            .env_clear()
            .envs(env::vars_os().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"PG")));
        command
            .current_dir(self.scratch.path())
            .env("HOME", self.scratch.path())
            .env("LC_ALL", "C")
            .env("PGHOST", "127.0.0.1")
            .env("PGPORT", self.port.to_string())
            .env("PGUSER", USER)
            .env("PGPASSWORD", &self.password)
            .env("PGDATABASE", "postgres");
        unprivileged::run_as(&mut command);
        command
    }

    fn log(&self, program: &str) -> PathBuf {
        self.scratch.path().join(format!("{program}.log"))
    }
}
