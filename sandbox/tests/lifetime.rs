//! What the sandbox starts, it also takes away.

use std::{fs, path::Path, process::Command};

use anyhow::Result;
use karmada_gateway_sandbox::{Postgres, Process, programs, wait};

/// The processes whose working directory is, or was, inside `folder`.
fn processes_in(folder: &Path) -> usize {
    let entries = fs::read_dir("/proc").unwrap().flatten();
    entries
        .filter_map(|entry| fs::read_link(entry.path().join("cwd")).ok())
        .filter(|cwd| cwd.starts_with(folder))
        .count()
}

/// Interrupts a fleet that has started etcd and two API servers.
async fn leaves_nothing_after(stop: impl AsyncFnOnce(&mut Process) -> Result<()>) -> Result<()> {
    // A first download must not count against the deadline below.
    programs::find("etcd").await?;
    programs::find("kube-apiserver").await?;
    let (folder, log) = (tempfile::tempdir()?, tempfile::NamedTempFile::new()?);
    let temp = folder.path().canonicalize()?;
    let mut command = Command::new(env!("CARGO_BIN_EXE_karmada-gateway-sandbox"));
    command
        .args(["fleet", "--members", "1"])
        .env("TMPDIR", &temp);
    let mut owner = Process::spawn("sandbox", command, log.path())?;
    wait::until("servers to start", || async {
        Ok((processes_in(&temp) >= 3).then_some(()))
    })
    .await?;
    stop(&mut owner).await?;
    let is_clean = || async {
        Ok((processes_in(&temp) == 0 && fs::read_dir(&temp)?.count() == 0).then_some(()))
    };
    wait::until("the servers and their folder to go", is_clean).await
}

#[tokio::test]
async fn a_killed_owner_leaves_nothing() -> Result<()> {
    leaves_nothing_after(async |owner| {
        owner.kill();
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_terminated_owner_leaves_nothing() -> Result<()> {
    leaves_nothing_after(async |owner| {
        assert_eq!(owner.terminate().await?.code(), Some(143));
        Ok(())
    })
    .await
}

#[tokio::test]
async fn postgres_wants_its_password_and_takes_its_data_along() -> Result<()> {
    let psql = programs::find("initdb").await?.with_file_name("psql");
    let query = |url: &str, sql: &str| -> Result<String, String> {
        let output = Command::new(&psql)
            .args(["-XAtw", "-c", sql, url])
            .env_clear()
            .output()
            .unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() {
            Ok(text(&output.stdout))
        } else {
            Err(text(&output.stderr))
        }
    };
    let postgres = Postgres::start().await?;
    let (first, second) = tokio::try_join!(postgres.create_database(), postgres.create_database())?;
    query(&first, "create table jobs (id int)").unwrap();
    assert!(
        query(&second, "table jobs")
            .unwrap_err()
            .contains("does not exist")
    );
    assert!(
        query(&first.replace('@', "x@"), "select")
            .unwrap_err()
            .contains("password authentication failed")
    );
    assert_eq!(query(&first, "show listen_addresses").unwrap(), "127.0.0.1");

    let data = query(&first, "show data_directory").unwrap();
    assert!(processes_in(Path::new(&data)) > 0);
    drop(postgres);
    assert!(!Path::new(&data).exists());
    assert_eq!(processes_in(Path::new(&data).parent().unwrap()), 0);
    Ok(())
}
