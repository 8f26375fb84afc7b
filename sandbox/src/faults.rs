//! The fault run behind `./dev faults`.
//!
//! Many apps go through random lives at once (`life`), each with an `operator` who sees its jobs through on two
//! `replicas`. Meanwhile the `injector` breaks things. The `witness` records what the members show, the `judge` holds
//! that against what the jobs said, and the `tally` counts the faults that struck.

mod app;
mod clock;
mod history;
mod injector;
mod judge;
mod kubefed;
mod life;
mod operator;
mod replicas;
mod scene;
mod tally;
mod verdict;
mod witness;

use std::cell::RefCell;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use futures::future::try_join_all;
use tokio::time::sleep;

use crate::Mode;
use crate::controller::digest;
use history::Kind;
use injector::Injector;
use life::Life;
use scene::Scene;
use verdict::Verdict;

/// A run of this many faults must strike every kind of job, and has a stall.
const FULL_RUN: usize = 1000;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(30);
/// A run in which no job ends for this long has nothing left to strike.
const STANDSTILL: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub struct Options {
    /// Decides each app's life, and the draw of faults [default: a random one, which is printed]
    #[arg(long)]
    seed: Option<u64>,
    /// Go on until more than this many faults have struck a job in progress
    #[arg(long, default_value_t = FULL_RUN)]
    faults: usize,
    /// How many apps live at once, besides the one whose member is drained and unjoined
    #[arg(long, default_value = "10")]
    apps: NonZeroUsize,
    /// How often Karmada is frozen until jobs time out, for over two minutes [default: once for each 1,000 faults]
    #[arg(long)]
    stalls: Option<usize>,
    /// Where a run that fails leaves its evidence, in a folder of its own
    #[arg(long, default_value = "target/faults")]
    evidence: PathBuf,
}

struct Run<'a, W> {
    options: &'a Options,
    seed: u64,
    stalls: usize,
    scene: &'a Scene,
    verdict: Verdict<'a, W>,
    out: &'a RefCell<W>,
    began: Instant,
}

/// Fails if any rule is broken, or if a full run has left a kind of job unstruck.
pub async fn run(gateway: &Path, options: &Options, out: &mut impl Write) -> Result<()> {
    let Options { faults, apps, .. } = options;
    let seed = options.seed.unwrap_or_else(|| fastrand::u64(..1_000_000));
    let mode = Mode::from_env();
    let stalls = match mode {
        Mode::Real => options.stalls.unwrap_or(faults / FULL_RUN),
        Mode::StandIn => 0,
    };
    let command =
        format!("./dev faults --seed {seed} --faults {faults} --apps {apps} --stalls {stalls}");
    writeln!(out, "{command}\nTwo replicas and three members, on {mode}.")?;

    let began = Instant::now();
    let scene = Scene::start(gateway).await?;
    let out = RefCell::new(out);
    let folder = format!("seed-{seed}-at-{}", jiff::Timestamp::now().as_second());
    let evidence = options.evidence.join(folder);
    let run = Run {
        options,
        seed,
        stalls,
        scene: &scene,
        verdict: Verdict::new(&scene, &out, &evidence),
        out: &out,
        began,
    };
    let outcome = tokio::select! {
        outcome = run.play() => outcome,
        failure = scene.keep_board() => failure,
        failure = run.show_progress() => failure,
    };
    if outcome.is_err() {
        run.verdict.keep_logs()?;
    }
    outcome.with_context(|| {
        format!(
            "`{command}` failed, and left its evidence in {}",
            evidence.display()
        )
    })
}

impl<W: Write> Run<'_, W> {
    async fn play(&self) -> Result<()> {
        let lanes = (0..=self.options.apps.get()).map(|lane| self.lane(lane));
        tokio::try_join!(self.inject(), try_join_all(lanes))?;
        let violations = self.verdict.conclude().await?;
        self.report(violations)
    }

    /// One app after another. Lane 0 has the member that is drained and unjoined.
    async fn lane(&self, lane: usize) -> Result<()> {
        for number in 1.. {
            let rng = Rng::with_seed(digest((self.seed, lane, number)));
            let mut life = Life::new(self.scene, format!("app-{lane}-{number}"), lane == 0, rng);
            let outcome = Box::pin(life.live()).await;
            // After a failure, that member may be cordoned or half unjoined.
            let is_spoilt = lane == 0 && outcome.is_err();
            self.verdict.hear(life.into_history(), outcome).await?;
            if is_spoilt || self.scene.is_over.get() {
                break;
            }
        }
        Ok(())
    }

    async fn inject(&self) -> Result<()> {
        let injector = Injector::new(self.scene);
        let mut rng = Rng::with_seed(self.seed);
        let spells = self.stalls + 1;
        for spell in 1..=spells {
            let struck = (self.options.faults + 1) * spell / spells;
            injector.strike_until(struck, &mut rng).await?;
            if spell < spells {
                injector.stall().await;
            }
        }
        self.scene.is_over.set(true);
        Ok(())
    }

    /// Returns only if the jobs have come to a standstill.
    async fn show_progress(&self) -> Result<()> {
        let mut last = (0, Instant::now());
        loop {
            sleep(PROGRESS_INTERVAL).await;
            let tally = self.scene.tally.borrow();
            let (struck, attempts) = (tally.struck(), tally.attempts());
            let seconds = self.began.elapsed().as_secs();
            let remark = match (self.scene.is_stalled(), self.scene.is_over.get()) {
                (true, _) => "; Karmada is stalled",
                (_, true) => "; the last jobs are ending",
                _ => "",
            };
            writeln!(
                self.out.borrow_mut(),
                "{seconds:>5} s: {struck} faults have struck, and {attempts} attempts at jobs have ended{remark}"
            )?;
            if attempts > last.0 {
                last = (attempts, Instant::now());
            } else if last.1.elapsed() > STANDSTILL {
                bail!("no job has ended for {STANDSTILL:?}");
            }
        }
    }

    fn report(&self, violations: usize) -> Result<()> {
        let mut out = self.out.borrow_mut();
        let tally = self.scene.tally.borrow();
        tally.print(&mut *out)?;
        let is_real = self.scene.fleet.mode() == Mode::Real;
        if !is_real {
            writeln!(
                out,
                "\nSkipped, as they need real Karmada: move, drain, failback, and freezes of its controllers."
            )?;
        }
        let unstruck: Vec<_> = Kind::ALL
            .into_iter()
            .filter(|kind| (is_real || !kind.relocates()) && !tally.has_struck(*kind))
            .map(Kind::name)
            .collect();
        if !unstruck.is_empty() {
            writeln!(out, "\nNo fault struck: {}.", unstruck.join(", "))?;
        }
        writeln!(
            out,
            "\n{} faults struck {} attempts at jobs in {} s, with {violations} violations.",
            tally.struck(),
            tally.attempts(),
            self.began.elapsed().as_secs()
        )?;
        ensure!(violations == 0, "there were {violations} violations");
        ensure!(
            unstruck.is_empty() || self.options.faults < FULL_RUN,
            "a full run must strike every kind of job"
        );
        Ok(())
    }
}
