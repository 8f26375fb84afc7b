//! Times fleet reads beside karmadactl, karmada-search and a bare fetch of the same requests.

mod growth;
mod million;
mod report;
mod wire;

use std::{io::Write, path::Path, time::Duration};

use anyhow::Result;

use serde_json::{Value, json};

use self::report::{Bar, Report};
use super::{
    fixture::{APPS, Fixture, ONE_APP, PODS_EACH},
    objects::Objects,
    peers::{BareFetch, Karmadactl, Search, given},
    subject::{Operation, Subject, Transport},
    timing::{Checked, Contender, medians, megabytes, rate},
};
use crate::{fleet::SEARCH, wait};

const CONNECTIONS: usize = 8;

/// For a server that has just filled its cache to finish its own work, before it is weighed.
const REST: Duration = Duration::from_secs(5);
const BARE: &str = "bare fetch";
const WIRE: &str = "bare TLS";

/// What a cache of all pods does, or without karmada-search, what asking each cluster does.
struct Rival {
    name: &'static str,
    full: f64,
    rate: f64,
    /// Of all pods in full.
    bytes: usize,
    /// At rest, and after the load.
    memory: Option<[f64; 2]>,
    all_pods: Objects,
    one_app: Objects,
}

pub async fn reads(binary: &Path, with_growth: bool, out: &mut impl Write) -> Result<()> {
    writeln!(out, "Filling 20 clusters with {PODS_EACH} pods each...")?;
    let mut fixture = Fixture::start().await?;
    writeln!(
        out,
        "On {}, with {} cores. Times are medians.",
        fixture.fleet.mode(),
        std::thread::available_parallelism()?
    )?;
    let mut report = Report(out);
    let rival = Rival::measure(&fixture).await?;
    compare(binary, &fixture, &rival, &mut report).await?;
    if with_growth {
        growth::grow(binary, &mut fixture, &mut report).await?;
        million::measure(binary, &mut fixture, &mut report).await?;
    }
    Ok(())
}

impl Rival {
    async fn measure(fixture: &Fixture) -> Result<Self> {
        let (namespace, selector) = ONE_APP;
        let one_app = format!("/api/v1/namespaces/{namespace}/pods?labelSelector={selector}");
        if given(SEARCH).is_none() {
            let clients = clients(|| BareFetch::of(fixture, &one_app))?;
            return Self::time(
                BARE,
                fixture,
                &BareFetch::of(fixture, "/api/v1/pods")?,
                &clients,
            )
            .await;
        }
        let pid = Search::start(fixture).await?;
        let (clients, expected) = (
            clients(|| Search::of(fixture, &one_app))?,
            fixture.pods_of_one_app(),
        );
        wait::until("karmada-search to fill its cache", || async {
            Checked::new(&clients[0], &expected).await.map(|_| Some(()))
        })
        .await?;
        tokio::time::sleep(REST).await;
        let at_rest = megabytes(pid, "VmRSS")?;
        let mut rival = Self::time(
            SEARCH,
            fixture,
            &Search::of(fixture, "/api/v1/pods")?,
            &clients,
        )
        .await?;
        rival.memory = Some([at_rest, megabytes(pid, "VmRSS")?]);
        fixture.fleet.stop_search().await?;
        Ok(rival)
    }

    async fn time(
        name: &'static str,
        fixture: &Fixture,
        all: &dyn Contender,
        clients: &[impl Contender],
    ) -> Result<Self> {
        let Checked {
            objects: all_pods,
            bytes,
            ..
        } = Checked::new(all, &fixture.all_pods()).await?;
        let one_app = Checked::new(&clients[0], &fixture.pods_of_one_app())
            .await?
            .objects;
        Ok(Self {
            full: medians([all], &all_pods, 3).await?[0],
            rate: rate(clients, &one_app).await?,
            memory: None,
            bytes,
            name,
            all_pods,
            one_app,
        })
    }

    fn bar(&self, least: f64) -> Bar {
        if self.name == SEARCH {
            Bar::AtLeast(least)
        } else {
            Bar::None
        }
    }
}

fn clients<T>(connect: impl Fn() -> Result<T>) -> Result<Vec<T>> {
    (0..CONNECTIONS).map(|_| connect()).collect()
}

async fn time_both(
    subject: &Subject<'_>,
    operation: Operation,
    request: Value,
    expected: &Objects,
    runs: usize,
) -> Result<[f64; 2]> {
    let [rest, grpc] = subject.on_both(operation, &request)?;
    medians([&rest, &grpc], expected, runs).await
}

async fn compare(
    binary: &Path,
    fixture: &Fixture,
    rival: &Rival,
    report: &mut Report<'_, impl Write>,
) -> Result<()> {
    let subject = Subject::start(binary, fixture).await?;
    subject.fill_cache().await?;
    tokio::time::sleep(REST).await;
    let at_rest = subject.megabytes("VmRSS")?;

    let table = BareFetch::of(fixture, &format!("/api/v1/pods?limit={PODS_EACH}"))?.in_a_table();
    let work = (
        "Table of all pods",
        Operation::Stream,
        "get pods -A --operation-scope=members",
    );
    compare_with_karmadactl(
        &subject,
        fixture,
        work,
        &table,
        [Bar::AtLeast(4.0), Bar::AtMost(1.3), Bar::AtLeast(100.0)],
        report,
    )
    .await?;
    let metrics = BareFetch::of(fixture, "/apis/metrics.k8s.io/v1beta1/pods")?;
    let work = ("Top of all pods", Operation::Top, "top pod -A");
    compare_with_karmadactl(
        &subject,
        fixture,
        work,
        &metrics,
        [Bar::None, Bar::AtMost(1.2), Bar::AtLeast(30.0)],
        report,
    )
    .await?;

    let full = time_both(
        &subject,
        Operation::Stream,
        json!({"view": "full"}),
        &rival.all_pods,
        7,
    )
    .await?;
    report.times(
        "All pods in full, cached",
        full,
        (rival.name, rival.full),
        rival.bar(50.0),
    )?;
    let wire = wire::seconds(rival.bytes, 1).await?;
    report.times("All pods in full, cached", full, (WIRE, wire), Bar::None)?;
    let by_name = json!({"view": "full", "sortBy": "name"});
    let sorted = time_both(&subject, Operation::Stream, by_name, &rival.all_pods, 3).await?;
    report.times(
        "The same, sorted",
        sorted,
        (rival.name, rival.full),
        Bar::None,
    )?;
    let (namespace, selector) = ONE_APP;
    let one_app = json!({"view": "full", "namespace": namespace, "labelSelector": selector});
    for (transport, name) in [(Transport::Rest, "REST"), (Transport::Grpc, "gRPC")] {
        let clients = clients(|| subject.call(transport, Operation::Page, one_app.clone()))?;
        let ours = rate(&clients, &rival.one_app).await?;
        let figures = format!("{ours:.0} a second; {} {:.1}", rival.name, rival.rate);
        report.line(
            &format!("200 pods by label, cached, {name}"),
            figures,
            ours / rival.rate,
            rival.bar(50.0),
        )?;
    }

    let most = APPS as f64 / wire::seconds(rival.bytes, CONNECTIONS).await?;
    let figures = format!("{most:.0} a second; {} {:.1}", rival.name, rival.rate);
    report.line(
        &format!("The same bytes over {WIRE}"),
        figures,
        most / rival.rate,
        Bar::None,
    )?;

    let memory = [
        ("Memory at rest", at_rest),
        ("Memory after load", subject.megabytes("VmRSS")?),
    ];
    for (index, (work, ours)) in memory.into_iter().enumerate() {
        let (peer, theirs) = rival
            .memory
            .map_or(("the pods as JSON", rival.bytes as f64 / 1e6), |it| {
                (rival.name, it[index])
            });
        report.line(
            work,
            format!("{ours:.0} MB; {peer} {theirs:.0} MB"),
            theirs / ours,
            rival.bar(20.0),
        )?;
    }
    Ok(())
}

/// The bars are for live over karmadactl, live over the bare fetch, and cached over karmadactl.
async fn compare_with_karmadactl(
    subject: &Subject<'_>,
    fixture: &Fixture,
    (work, operation, command): (&str, Operation, &'static str),
    bare: &BareFetch<'_>,
    [live_bar, bare_bar, cached_bar]: [Bar; 3],
    report: &mut Report<'_, impl Write>,
) -> Result<()> {
    let pods = fixture.all_pods();
    let karmadactl = match given("karmadactl") {
        Some(program) => Some(
            medians(
                [&Karmadactl {
                    fixture,
                    program,
                    command,
                }],
                &pods,
                3,
            )
            .await?[0],
        ),
        None => None,
    };
    let [rest, grpc] = subject.on_both(operation, &json!({"consistency": "live"}))?;
    let [bare, live @ ..] = medians([bare, &rest, &grpc], &pods, 7).await?;
    let cached = time_both(subject, operation, json!({}), &pods, 15).await?;
    let (as_live, as_cached) = (format!("{work}, live"), format!("{work}, cached"));
    report.times(&as_live, live, (BARE, bare), bare_bar)?;
    let Some(seconds) = karmadactl else {
        return report.times(&as_cached, cached, (BARE, bare), Bar::None);
    };
    report.times(&as_live, live, ("karmadactl", seconds), live_bar)?;
    report.times(&as_cached, cached, ("karmadactl", seconds), cached_bar)
}
