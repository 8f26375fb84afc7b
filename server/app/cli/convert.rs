//! `karmada-gateway convert`, which needs no cluster and no database.

use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use karmada_gateway_proto::v1::Finding;
use model::text::{self, printable};
use model::{kubefed, yaml};

/// 1 is a failure, and 2 a wrong command line.
const LOSSY: u8 = 3;

#[derive(clap::Args)]
pub struct ConvertArgs {
    /// The namespace of the documents that have none
    #[arg(short, long, default_value = "default")]
    namespace: String,

    /// KubeFed's name for a cluster, and Karmada's; may be repeated
    #[arg(long = "rename-cluster", value_name = "OLD=NEW")]
    rename_clusters: Vec<String>,

    /// Suspend the policies, so that what they would change can be read as pending first
    #[arg(long)]
    suspended: bool,

    /// YAML or JSON files, folders of them, or - for standard input
    #[arg(required = true, value_name = "FILE|DIR|-")]
    inputs: Vec<PathBuf>,
}

/// After a failure nothing is on standard output, so that no part of it can be piped into a cluster.
pub fn run(args: &ConvertArgs) -> anyhow::Result<ExitCode> {
    let mut files = Vec::new();
    args.inputs
        .iter()
        .try_for_each(|input| read(input, &mut files))?;
    let options = kubefed::Options {
        namespace: args.namespace.clone(),
        rename_clusters: args.rename_clusters.clone(),
        suspended: args.suspended,
    };
    let conversion = match kubefed::convert(&files, &options) {
        Ok(conversion) => conversion,
        Err(error) if error.findings.is_empty() => anyhow::bail!("{}", printable(&error.detail)),
        Err(error) => {
            report(&error.findings);
            return Ok(ExitCode::FAILURE);
        }
    };
    report(&conversion.findings);
    let output = yaml::stream(&[], &conversion.manifests)?;
    std::io::stdout()
        .write_all(output.as_bytes())
        .context("cannot write to standard output")?;
    Ok(if conversion.lossy {
        LOSSY.into()
    } else {
        ExitCode::SUCCESS
    })
}

fn report(findings: &[Finding]) {
    for finding in findings {
        let severity = format!("{:?}", finding.severity()).to_lowercase();
        eprintln!(
            "{severity} {}: {}",
            finding.code,
            printable(&finding.message)
        );
    }
}

fn read(path: &Path, files: &mut Vec<(String, String)>) -> anyhow::Result<()> {
    let name = path.display().to_string();
    let failure = || format!("cannot read {name}");
    if path.is_dir() {
        let mut entries = fs::read_dir(path)
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .with_context(failure)?;
        entries.sort_by_key(fs::DirEntry::file_name);
        let is_wanted = |entry: &&fs::DirEntry| {
            let name = entry.file_name().to_string_lossy().to_lowercase();
            let is_manifest = [".yaml", ".yml", ".json"]
                .iter()
                .any(|ending| name.ends_with(ending));
            // A link to a folder is not followed, as it may lead back here.
            !name.starts_with('.')
                && !name.starts_with("kustomization.")
                && (is_manifest || entry.file_type().is_ok_and(|kind| kind.is_dir()))
        };
        return entries
            .iter()
            .filter(is_wanted)
            .try_for_each(|entry| read(&entry.path(), files));
    }
    let mut bytes = Vec::new();
    match name.as_str() {
        "-" => std::io::stdin().read_to_end(&mut bytes),
        _ => fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)),
    }
    .with_context(failure)?;
    let content = text::decode(&bytes)
        .with_context(|| format!("{name} is neither UTF-8 nor UTF-16 with a byte order mark"))?;
    let name = if name == "-" { String::new() } else { name };
    files.push((name, content.into_owned()));
    Ok(())
}
