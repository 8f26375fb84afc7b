//! The sandbox's command line, behind `./dev` and `.ci/run`.

use std::{
    io,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Result;
use clap::Parser;
use karmada_gateway_sandbox::{
    Fleet, Gateway, Mode, Postgres, bench, demo, faults, programs, schemathesis,
};
use tokio::signal::unix::{SignalKind, signal};

/// A local Karmada fleet for karmada-gateway.
#[derive(Parser)]
enum Command {
    /// Start a fleet with sample apps and a gateway, migrate one app, and stay up.
    Demo {
        /// The karmada-gateway binary.
        #[arg(long)]
        gateway: PathBuf,
        /// Stop after the migration.
        #[arg(long)]
        exit: bool,
    },
    /// Run every kind of job on two replicas under random faults, and judge them by the members.
    Faults {
        /// The karmada-gateway binary.
        #[arg(long)]
        gateway: PathBuf,
        #[command(flatten)]
        options: faults::Options,
    },
    /// Run Schemathesis against the demo.
    Schemathesis {
        /// The karmada-gateway binary.
        #[arg(long)]
        gateway: PathBuf,
        /// More arguments for `schemathesis run`.
        #[arg(allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Time the gateway beside Karmada's own tools.
    Bench {
        /// The karmada-gateway binary.
        #[arg(long)]
        gateway: PathBuf,
        #[arg(value_enum, default_value = "reads")]
        benchmark: Benchmark,
        /// For reads and migration: leave out the larger sizes.
        #[arg(long)]
        no_growth: bool,
        /// For migration and drain: how many Deployments there are at first.
        #[arg(long, default_value_t = 100)]
        deployments: usize,
        /// For control-plane: how many bindings there are in the end. It begins with a tenth.
        #[arg(long, default_value_t = 10_000)]
        bindings: usize,
        /// For control-plane: leave out the freeze, which takes most of the time.
        #[arg(long)]
        no_freeze: bool,
    },
    /// Start an empty fleet, print its kubeconfigs, and stay up.
    Fleet {
        #[arg(long, default_value_t = 3)]
        members: usize,
        /// Start the benchmark's 20 clusters full of pods instead.
        #[arg(long, conflicts_with = "members")]
        filled: bool,
    },
    /// Print the path of each program, installing it first if need be.
    Which {
        #[arg(required = true)]
        programs: Vec<String>,
    },
}

#[derive(Clone, clap::ValueEnum)]
enum Benchmark {
    /// The preview of one workload's edit, beside a bare dry run and a trace.
    Preview,
    /// Lists and top, beside karmadactl and karmada-search.
    Reads,
    /// A migration beside a loop of `karmadactl promote`, and then one of ten times the size.
    Migration,
    /// A drain and its failback, beside plain edits of the same placements.
    Drain,
    /// Queries, previews and a freeze, as the control plane grows tenfold.
    ControlPlane,
    /// The inventory, beside karmadactl's lists of the same types.
    Inventory,
    /// kubectl through the gateway, beside karmadactl's list and a direct write.
    Kubectl,
    /// Memory and `/healthz` under the costliest requests that the limits allow.
    Limits,
}

#[tokio::main]
async fn main() -> ExitCode {
    let command = Command::parse();
    // Whichever branch loses is dropped, and that stops all it had started.
    let outcome = tokio::select! {
        biased;
        stopped = stop_signal() => stopped,
        finished = run(command) => finished.map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

/// The exit code that a shell gives a command ended by the signal.
async fn stop_signal() -> Result<ExitCode> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(ExitCode::from(tokio::select! {
        _ = interrupt.recv() => 130,
        _ = terminate.recv() => 143,
    }))
}

async fn run(command: Command) -> Result<()> {
    match command {
        Command::Demo { gateway, exit } => {
            let (mut gateway, _postgres, fleet) = start(&gateway, &["--allow-no-execute"]).await?;
            demo::run(&fleet, &gateway, &mut io::stdout()).await?;
            let _replica = demo::suggest_kubectl(&fleet, &gateway, &mut io::stdout()).await?;
            if exit {
                return Ok(());
            }
            println!(
                "\nKubeconfigs and logs are in {}. Ctrl-C stops everything.",
                fleet.dir().display()
            );
            Err(gateway.process().stopped().await)
        }
        Command::Faults { gateway, options } => {
            faults::run(&gateway, &options, &mut io::stdout()).await
        }
        Command::Schemathesis { gateway, args } => {
            let (gateway, _postgres, fleet) =
                start(&gateway, &[schemathesis::GATEWAY_FLAG]).await?;
            demo::run(&fleet, &gateway, &mut io::sink()).await?;
            schemathesis::run(&fleet, &gateway, &args).await
        }
        Command::Bench {
            gateway,
            benchmark,
            no_growth,
            deployments,
            bindings,
            no_freeze,
        } => match benchmark {
            Benchmark::ControlPlane => {
                bench::control_plane(&gateway, bindings, !no_freeze, &mut io::stdout()).await
            }
            Benchmark::Inventory => bench::inventory(&gateway, &mut io::stdout()).await,
            Benchmark::Kubectl => bench::kubectl(&gateway, &mut io::stdout()).await,
            Benchmark::Preview => bench::preview(&gateway, &mut io::stdout()).await,
            Benchmark::Reads => bench::reads(&gateway, !no_growth, &mut io::stdout()).await,
            Benchmark::Drain => bench::drain(&gateway, deployments, &mut io::stdout()).await,
            Benchmark::Limits => bench::limits(&gateway, &mut io::stdout()).await,
            Benchmark::Migration => {
                bench::migration(&gateway, deployments, !no_growth, &mut io::stdout()).await
            }
        },
        Command::Fleet { filled: true, .. } => serve_fleet(bench::filled_fleet().await?).await,
        Command::Fleet { members, .. } => serve_fleet(Fleet::start(members).await?).await,
        Command::Which { programs } => {
            for program in programs {
                println!("{}", programs::find(&program).await?.display());
            }
            Ok(())
        }
    }
}

async fn start(binary: &Path, flags: &[&str]) -> Result<(Gateway, Postgres, Fleet)> {
    anyhow::ensure!(
        binary.is_file(),
        "there is no gateway binary at {}",
        binary.display()
    );
    println!(
        "Starting PostgreSQL, a control plane and three members, on {}...",
        Mode::from_env()
    );
    let (fleet, postgres) = tokio::try_join!(Fleet::start(3), Postgres::start())?;
    let mut args = vec![postgres.new_database_flag().await?];
    args.extend(flags.iter().map(|flag| (*flag).to_owned()));
    let gateway = Gateway::of(&fleet, binary, &args).await?;
    Ok((gateway, postgres, fleet))
}

async fn serve_fleet(fleet: Fleet) -> Result<()> {
    for cluster in std::iter::once(fleet.control_plane()).chain(fleet.members()) {
        println!("{}", cluster.kubeconfig().display());
    }
    eprintln!("The fleet is up, on {}. Ctrl-C stops it.", fleet.mode());
    std::future::pending().await
}
