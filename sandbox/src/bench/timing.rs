//! Times contenders. Each first runs once untimed, and what it returned then is checked object by
//! object. A timed run reads every byte, and must be of the same size.

use std::{
    fmt::Debug,
    fs,
    ops::RangeBounds,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures::future::{LocalBoxFuture, try_join_all};
use http_body_util::BodyExt;
use reqwest::RequestBuilder;

use super::objects::Objects;
use crate::{Fleet, cluster::accepted};

const RATE_TIME: Duration = Duration::from_secs(5);

/// The bodies of one run. They are kept only if they are to be checked.
#[derive(Default)]
pub struct Download {
    pub keeps: bool,
    pub bodies: Vec<Vec<u8>>,
    pub bytes: usize,
}

impl Download {
    pub fn add(&mut self, body: Vec<u8>) {
        self.bytes += body.len();
        self.bodies.push(body);
    }

    pub async fn fetch(&mut self, request: RequestBuilder) -> Result<()> {
        let response = http::Response::from(accepted(request.send().await?).await?);
        let (mut head, mut body) = response.into_parts();
        let mut kept = Vec::new();
        while let Some(frame) = body.frame().await {
            match frame?.into_data() {
                Ok(data) if self.keeps => kept.extend_from_slice(&data),
                Ok(data) => self.bytes += data.len(),
                Err(frame) => head
                    .headers
                    .extend(frame.into_trailers().unwrap_or_default()),
            }
        }
        let is_ok = head
            .headers
            .get("grpc-status")
            .is_none_or(|code| code == "0");
        ensure!(
            is_ok,
            "the RPC failed: {:?}",
            head.headers.get("grpc-message")
        );
        self.add(kept);
        Ok(())
    }
}

/// One way to get some objects, over connections of its own.
pub trait Contender {
    fn name(&self) -> String;
    fn run<'a>(&'a self, download: &'a mut Download) -> LocalBoxFuture<'a, Result<()>>;
    fn objects(&self, bodies: &[Vec<u8>]) -> Result<Objects>;
}

/// A contender that has returned the right objects.
pub struct Checked<'a> {
    contender: &'a dyn Contender,
    pub objects: Objects,
    pub bytes: usize,
}

impl<'a> Checked<'a> {
    pub async fn new(contender: &'a dyn Contender, expected: &Objects) -> Result<Self> {
        let checking = async {
            let mut download = Download {
                keeps: true,
                ..Default::default()
            };
            contender.run(&mut download).await?;
            let objects = contender.objects(&download.bodies)?;
            objects.check(expected)?;
            anyhow::Ok(Self {
                contender,
                objects,
                bytes: download.bytes,
            })
        };
        checking.await.with_context(|| contender.name())
    }

    async fn seconds(&self) -> Result<f64> {
        let (mut download, started) = (Download::default(), Instant::now());
        self.contender
            .run(&mut download)
            .await
            .with_context(|| self.contender.name())?;
        let seconds = started.elapsed().as_secs_f64();
        // Ages change their length. A missing cluster would be a twentieth.
        let is_alike = download.bytes.abs_diff(self.bytes) <= self.bytes / 30;
        ensure!(
            is_alike,
            "{} gave {} bytes, and {} before",
            self.contender.name(),
            download.bytes,
            self.bytes
        );
        Ok(seconds)
    }
}

/// The median seconds of each. They take turns, so that a busy spell falls on all alike.
pub async fn medians<const N: usize>(
    contenders: [&dyn Contender; N],
    expected: &Objects,
    runs: usize,
) -> Result<[f64; N]> {
    let mut checked = Vec::new();
    for contender in contenders {
        checked.push(Checked::new(contender, expected).await?);
    }
    let mut times = [(); N].map(|()| Vec::new());
    for _ in 0..runs {
        for (contender, times) in checked.iter().zip(&mut times) {
            times.push(contender.seconds().await?);
        }
    }
    Ok(times.map(middle))
}

/// Answers a second, with each of these asking again as soon as it has one.
pub async fn rate(clients: &[impl Contender], expected: &Objects) -> Result<f64> {
    let clients = try_join_all(clients.iter().map(|client| Checked::new(client, expected))).await?;
    let started = Instant::now();
    let keep_asking = async |client: &Checked<'_>| {
        let mut answers = 0;
        while started.elapsed() < RATE_TIME {
            client.seconds().await?;
            answers += 1;
        }
        anyhow::Ok(answers)
    };
    let answers: u32 = try_join_all(clients.iter().map(keep_asking))
        .await?
        .iter()
        .sum();
    Ok(f64::from(answers) / started.elapsed().as_secs_f64())
}

/// A line of `/proc/PID/status` such as `VmRSS`, in megabytes.
pub fn megabytes(pid: u32, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    let kibibytes: f64 = line
        .context("no such line")?
        .trim()
        .trim_end_matches(" kB")
        .parse()?;
    Ok(kibibytes * 1024.0 / 1e6)
}

/// The median seconds of so many runs, after one that is not timed.
pub async fn median(runs: usize, run: impl AsyncFn() -> Result<()>) -> Result<f64> {
    run().await?;
    let mut times = Vec::new();
    for _ in 0..runs {
        times.push(seconds(run()).await?);
    }
    Ok(middle(times))
}

pub fn middle(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

pub async fn seconds(work: impl Future<Output = Result<()>>) -> Result<f64> {
    let started = Instant::now();
    work.await?;
    Ok(started.elapsed().as_secs_f64())
}

/// What one of the fleet's command-line clients prints.
pub async fn printed(program: &Path, fleet: &Fleet, args: &str) -> Result<String> {
    printed_with(program, fleet, fleet.control_plane().kubeconfig(), args).await
}

pub async fn printed_with(
    program: &Path,
    fleet: &Fleet,
    kubeconfig: &Path,
    args: &str,
) -> Result<String> {
    let mut command = tokio::process::Command::new(program);
    command.args(args.split(' ')).env("KUBECONFIG", kubeconfig);
    let output = command
        .env("HOME", fleet.dir())
        .env("NO_PROXY", "*")
        .output()
        .await?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}

/// A ratio, its bar, and whether it is met.
pub fn verdict(ratio: f64, bar: impl RangeBounds<f64> + Debug) -> String {
    format!(
        "{ratio:>7.2}  {} ({bar:?})",
        if bar.contains(&ratio) {
            "met"
        } else {
            "MISSED"
        }
    )
}
