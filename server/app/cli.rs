//! The command line.
//!
//! The commands that need no running server have modules of their own: `check`, `convert`, `kubeconfig` and `rbac`.

mod check;
mod convert;
mod kubeconfig;
mod rbac;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use super::serve;
use super::settings::Settings;
use crate::api;
use crate::auth::LocalKey;
use crate::base::setting::positive_duration;

#[derive(Parser)]
#[command(name = "karmada-gateway", version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// A TOML file of settings, named like the flags. Flags and variables take precedence
    #[arg(
        long,
        global = true,
        env = "KARMADA_GATEWAY_CONFIG",
        value_name = "FILE"
    )]
    config: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Serve REST and gRPC on one port, and run jobs
    Serve(Box<Settings>),
    /// Test the settings of `serve`: the control plane, each member, the rights and the database
    ///
    /// It prints any missing RBAC as YAML, and exits with 1 if a test failed.
    Check(Box<check::CheckArgs>),
    /// Print the RBAC that a viewer, an operator or an admin needs, as YAML for `kubectl apply`
    Rbac(rbac::RbacArgs),
    /// Print a kubeconfig, with which kubectl, Helm and k9s work through the gateway
    Kubeconfig(Box<kubeconfig::KubeconfigArgs>),
    /// Print a JWT signed with the key in the data directory
    Token(TokenArgs),
    /// Convert KubeFed manifests to Karmada's: YAML to standard output, findings to standard error
    ///
    /// It exits with 0 if the result is equivalent, 3 if something is lost, and 1 if it failed.
    Convert(convert::ConvertArgs),
    /// Print the OpenAPI description of the REST API
    Openapi,
}

#[derive(Args)]
struct TokenArgs {
    /// The Kubernetes user to act as [default: the identity of the gateway's kubeconfig]
    #[arg(long)]
    user: Option<String>,

    /// A group of that user; repeat for more
    #[arg(long = "group", requires = "user", value_name = "GROUP")]
    groups: Vec<String>,

    /// How long the token is valid
    #[arg(long, default_value = "1h", value_parser = positive_duration)]
    ttl: Duration,

    /// The data directory of `serve` [default: ~/.local/share/karmada-gateway]
    #[arg(long, env = "KARMADA_GATEWAY_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    let matches = without_empty_variables(Cli::command()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    match dispatch(cli) {
        Ok(code) => code,
        Err(error) => {
            eprintln!("error: {}", crate::base::error::one_line(error.as_ref()));
            ExitCode::FAILURE
        }
    }
}

/// Compose files and charts pass an unset setting as an empty variable.
fn without_empty_variables(command: clap::Command) -> clap::Command {
    let is_empty = |name| std::env::var_os(name).is_some_and(|value| value.is_empty());
    command
        .mut_args(|arg| {
            if arg.get_env().map(ToOwned::to_owned).is_some_and(is_empty) {
                arg.env(None)
            } else {
                arg
            }
        })
        .mut_subcommands(without_empty_variables)
}

fn dispatch(cli: Cli) -> anyhow::Result<ExitCode> {
    let config = cli.config.as_deref();
    match cli.command {
        Command::Serve(settings) => serve::run(settings.over_file(config)?),
        Command::Check(mut args) => {
            args.settings = args.settings.over_file(config)?;
            return check::run(&args);
        }
        Command::Token(args) => {
            let settings = Settings {
                data_dir: args.data_dir,
                ..Settings::default()
            };
            let key = LocalKey::open(&settings.over_file(config)?.data_dir()?)?;
            print(&key.sign(args.user.as_deref(), &args.groups, args.ttl)?)
        }
        Command::Rbac(args) => rbac::run(args),
        Command::Kubeconfig(args) => kubeconfig::run(*args),
        Command::Convert(args) => return convert::run(&args),
        Command::Openapi => print(&format!("{:#}", api::openapi()?)),
    }
    .map(|()| ExitCode::SUCCESS)
}

fn print(text: &str) -> anyhow::Result<()> {
    writeln!(std::io::stdout(), "{text}").context("cannot write to standard output")
}
