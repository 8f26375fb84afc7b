use axum::{Router, routing::get};
use flate2::{Compression, write::GzEncoder};
use tokio::net::TcpListener;

use super::*;

const SCRIPT: &[u8] = b"#!/bin/sh\necho it runs\n";

fn sha256(bytes: &[u8]) -> String {
    hex(digest::digest(&SHA256, bytes).as_ref())
}

fn archive(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (name, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o755);
        builder
            .append_data(&mut header, format!("tool-1.0/{name}"), *bytes)
            .unwrap();
    }
    builder.into_inner().unwrap().finish().unwrap()
}

/// Installs from a loopback server. Returns what the installed tool prints.
async fn install_served(
    file: Option<&[u8]>,
    checksums: String,
    contents: Contents,
) -> Result<String> {
    let mut site = Router::new().route("/sums", get(async || checksums));
    if let Some(file) = file.map(<[u8]>::to_vec) {
        site = site.route("/release", get(async || file));
    }
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let base = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, site).into_future());

    let release = Release {
        url: format!("{base}/release"),
        checksums_url: format!("{base}/sums"),
        contents,
    };
    let prefix = tempfile::tempdir()?;
    let outcome = install(&[release], prefix.path(), &prefix.path().join("log")).await;
    let tool = prefix.path().join("bin/tool");
    assert_eq!(
        super::super::is_executable(&tool),
        outcome.is_ok(),
        "{outcome:?}"
    );
    outcome?;
    Ok(String::from_utf8(
        Command::new("sh").arg(tool).output()?.stdout,
    )?)
}

#[tokio::test]
async fn a_program_with_a_bare_checksum_is_installed() {
    let printed = install_served(Some(SCRIPT), sha256(SCRIPT), Contents::Program("tool")).await;
    assert_eq!(printed.unwrap(), "it runs\n");
}

#[tokio::test]
async fn an_archive_is_checked_against_its_own_line() {
    let file = archive(&[("README", b"hello"), ("tool", SCRIPT)]);
    let checksums = format!(
        "{}  other-release\n{} *release\n",
        sha256(b"other"),
        sha256(&file)
    );
    let printed = install_served(Some(&file), checksums, Contents::ArchivedProgram("tool")).await;
    assert_eq!(printed.unwrap(), "it runs\n");
}

#[tokio::test]
async fn source_is_configured_and_built() {
    let configure = br#"printf 'all:\n\techo echo %s >tool\ninstall:\n\tinstall tool %s/bin\n' "$3" "$2" >Makefile"#;
    let file = archive(&[("configure", configure)]);
    let outcome = install_served(Some(&file), sha256(&file), Contents::Source(&["--small"])).await;
    match on_path("make") {
        Some(_) => assert_eq!(outcome.unwrap(), "--small\n"),
        None => assert!(outcome.unwrap_err().to_string().contains("needs make")),
    }
}

#[tokio::test]
async fn a_wrong_checksum_installs_nothing() {
    let error = install_served(Some(SCRIPT), sha256(b"other"), Contents::Program("tool"))
        .await
        .unwrap_err();
    assert!(
        error
            .to_string()
            .contains(&format!("has SHA-256 {}", sha256(SCRIPT))),
        "{error}"
    );
}

#[tokio::test]
async fn a_file_without_a_checksum_installs_nothing() {
    let checksums = format!("{}  other-release\n", sha256(SCRIPT));
    let error = install_served(Some(SCRIPT), checksums, Contents::Program("tool"))
        .await
        .unwrap_err();
    assert!(
        error.to_string().ends_with("lists no checksum for release"),
        "{error}"
    );
}

#[tokio::test]
async fn a_missing_file_is_named() {
    let error = install_served(None, sha256(SCRIPT), Contents::Program("tool"))
        .await
        .unwrap_err();
    let message = format!("{error:#}");
    assert!(
        message.contains("/release") && message.contains("404"),
        "{message}"
    );
}
