//! Installs a maker's release, once it matches the checksum published beside it.

use std::{
    fs::{self, File, Permissions},
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest::{self, SHA256};
use flate2::read::GzDecoder;

use super::on_path;
use crate::Process;

const SILENCE_LIMIT: Duration = Duration::from_secs(60);

pub(super) struct Release {
    pub url: String,
    pub checksums_url: String,
    pub contents: Contents,
}

pub(super) enum Contents {
    /// The file is this program.
    Program(&'static str),
    /// A `.tar.gz` of one folder that holds this program.
    ArchivedProgram(&'static str),
    /// A `.tar.gz` of one folder, built with these arguments to `configure`.
    Source(&'static [&'static str]),
}

/// Leaves the releases' programs in `prefix/bin`.
pub(super) async fn install(releases: &[Release], prefix: &Path, log: &Path) -> Result<()> {
    let (bin, work) = (prefix.join("bin"), prefix.join("work"));
    fs::create_dir_all(&bin)?;
    for release in releases {
        fs::create_dir(&work)?;
        let file = work.join("download");
        fetch_verified(release, &file).await?;
        match release.contents {
            Contents::Program(name) => place(&file, &bin.join(name))?,
            Contents::ArchivedProgram(name) => place(&unpack(&file)?.join(name), &bin.join(name))?,
            Contents::Source(options) => build(&unpack(&file)?, options, prefix, log).await?,
        }
        fs::remove_dir_all(&work)?;
    }
    Ok(())
}

async fn fetch_verified(release: &Release, target: &Path) -> Result<()> {
    let Release {
        url, checksums_url, ..
    } = release;
    let file_name = url.rsplit('/').next().unwrap_or_default();
    let checksums = get(checksums_url).await?.text().await?;
    let expected = published_checksum(&checksums, file_name)
        .with_context(|| format!("{checksums_url} lists no checksum for {file_name}"))?;

    let mut response = get(url).await?;
    let mut file = File::create(target)?;
    let mut hash = digest::Context::new(&SHA256);
    while let Some(chunk) = response
        .chunk()
        .await
        .with_context(|| format!("cannot download {url}"))?
    {
        hash.update(&chunk);
        file.write_all(&chunk)?;
    }
    let actual = hex(hash.finish().as_ref());
    ensure!(
        actual.eq_ignore_ascii_case(expected),
        "{url} has SHA-256 {actual}, but {expected} is published"
    );
    Ok(())
}

async fn get(url: &str) -> Result<reqwest::Response> {
    let mut client = reqwest::Client::builder()
        .connect_timeout(SILENCE_LIMIT)
        .read_timeout(SILENCE_LIMIT);
    if url.starts_with("http://127.0.0.1:") {
        client = client.no_proxy();
    }
    let response = client
        .build()?
        .get(url)
        .send()
        .await
        .and_then(reqwest::Response::error_for_status);
    response.with_context(|| format!("cannot download {url}"))
}

/// Reads the output of `sha256sum`, or a file that holds a bare checksum.
fn published_checksum<'a>(checksums: &'a str, file_name: &str) -> Option<&'a str> {
    checksums.lines().find_map(
        |line| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [checksum] => Some(checksum),
            [checksum, name] if name.trim_start_matches('*') == file_name => Some(checksum),
            _ => None,
        },
    )
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn place(file: &Path, program: &Path) -> Result<()> {
    fs::rename(file, program)
        .with_context(|| format!("the release holds no {}", file.display()))?;
    Ok(fs::set_permissions(program, Permissions::from_mode(0o755))?)
}

/// Unpacks an archive beside itself, and returns the folder it held.
fn unpack(archive: &Path) -> Result<PathBuf> {
    let target = archive.with_extension("unpacked");
    tar::Archive::new(GzDecoder::new(File::open(archive)?)).unpack(&target)?;
    let mut entries = fs::read_dir(&target)?.flatten().map(|entry| entry.path());
    entries
        .find(|path| path.is_dir())
        .context("the archive holds no folder")
}

async fn build(source: &Path, options: &[&str], prefix: &Path, log: &Path) -> Result<()> {
    let make = on_path("make").context(
        "its makers publish only source, and building that needs make; \
         install make, or the program itself, with your package manager",
    )?;
    eprintln!(
        "sandbox: building it from source, once; see {}",
        log.display()
    );
    let mut configure = Command::new("sh");
    configure
        .current_dir(source)
        .args(["./configure", "--prefix"])
        .arg(prefix)
        .args(options);
    Process::run("configure", configure, log).await?;
    let jobs = format!("-j{}", std::thread::available_parallelism()?);
    for goal in ["all", "install"] {
        let mut command = Command::new(&make);
        // PostgreSQL's build skips its generated headers when it believes that it is a sub-make.
        command
            .current_dir(source)
            .args([&jobs, goal])
            .env_remove("MAKELEVEL")
            .env_remove("MAKEFLAGS");
        Process::run("make", command, log).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests;
