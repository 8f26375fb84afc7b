//! Times fleet reads beside karmadactl, karmada-search and a bare fetch of the same requests.

use std::{io::Write, path::Path, time::Duration};

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::{Value, json};

use super::{
    fixture::{Fixture, ONE_APP, PODS_EACH},
    objects::Objects,
    peers::{BareFetch, Karmadactl, Search, given},
    subject::{Operation, Subject, Transport},
    timing::{Checked, Contender, medians, megabytes, rate},
};
use crate::{fleet::SEARCH, wait};

const CONNECTIONS: usize = 8;
const PAGING_CALLERS: usize = 4;
/// For a server that has just filled its cache to finish its own work, before it is weighed.
const REST: Duration = Duration::from_secs(5);
const BARE: &str = "bare fetch";

/// What a ratio must be.
#[derive(Clone, Copy)]
enum Bar {
    AtLeast(f64),
    AtMost(f64),
    /// The peer that the bar is set against was not given.
    None,
}

struct Report<'a, W>(&'a mut W);

impl<W: Write> Report<'_, W> {
    fn line(&mut self, work: &str, figures: String, ratio: f64, bar: Bar) -> Result<()> {
        let verdict = |is_met| if is_met { "met" } else { "MISSED" };
        let bar = match bar {
            Bar::AtLeast(least) => format!("at least {least}: {}", verdict(ratio >= least)),
            Bar::AtMost(most) => format!("at most {most}: {}", verdict(ratio <= most)),
            Bar::None => "no bar".to_owned(),
        };
        Ok(writeln!(
            self.0,
            "{work:<38}{figures:<48}{ratio:>8.2}  {bar}"
        )?)
    }

    /// A bar of `AtMost` is on the gateway's time over the peer's, and any other on its speed.
    fn times(
        &mut self,
        work: &str,
        ours: [f64; 2],
        (peer, theirs): (&str, f64),
        bar: Bar,
    ) -> Result<()> {
        for (transport, ours) in ["REST", "gRPC"].into_iter().zip(ours) {
            let ratio = if matches!(bar, Bar::AtMost(_)) {
                ours / theirs
            } else {
                theirs / ours
            };
            let figures = format!("{:.1} ms; {peer} {:.1} ms", ours * 1e3, theirs * 1e3);
            self.line(&format!("{work}, {transport}"), figures, ratio, bar)?;
        }
        Ok(())
    }
}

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

/// The figures that must not grow faster than the fleet.
struct Scale {
    memory: f64,
    full: [f64; 2],
    table: [f64; 2],
    sorted_page: [f64; 2],
    /// Of a gateway that has only streamed every pod live.
    live_peak: f64,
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
        grow(binary, &mut fixture, &mut report).await?;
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
        rival.bar(15.0),
    )?;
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
            rival.bar(15.0),
        )?;
    }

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

impl Scale {
    async fn measure(binary: &Path, fixture: &Fixture) -> Result<Self> {
        let (subject, pods) = (Subject::start(binary, fixture).await?, fixture.all_pods());
        let live = subject.call(
            Transport::Rest,
            Operation::Stream,
            json!({"view": "full", "consistency": "live"}),
        )?;
        let whole = Checked::new(&live, &pods).await?.objects;
        let live_peak = subject.megabytes("VmHWM")?;

        let subject = Subject::start(binary, fixture).await?;
        subject.fill_cache().await?;
        tokio::time::sleep(REST).await;
        let first_page = json!({"sortBy": "name", "pageSize": 100});
        Ok(Self {
            memory: subject.megabytes("VmRSS")?,
            full: time_both(
                &subject,
                Operation::Stream,
                json!({"view": "full"}),
                &whole,
                15,
            )
            .await?,
            table: time_both(&subject, Operation::Stream, json!({}), &pods, 15).await?,
            sorted_page: time_both(
                &subject,
                Operation::Page,
                first_page,
                &pods.first_by_name(100),
                301,
            )
            .await?,
            live_peak,
        })
    }
}

async fn grow(
    binary: &Path,
    fixture: &mut Fixture,
    report: &mut Report<'_, impl Write>,
) -> Result<()> {
    // They would each keep a copy of every pod, once for each cluster.
    fixture.fleet.stop_controllers();
    let before = Scale::measure(binary, fixture).await?;
    writeln!(report.0, "Growing to ten times the pods...")?;
    fixture.grow_to(10 * PODS_EACH, false).await?;
    let after = Scale::measure(binary, fixture).await?;

    let mut memory = |work, before: f64, after: f64, bar| {
        report.line(
            work,
            format!("{after:.0} MB; before {before:.0} MB"),
            after / before,
            bar,
        )
    };
    memory(
        "Memory at rest",
        before.memory,
        after.memory,
        Bar::AtMost(11.0),
    )?;
    memory(
        "Peak memory of a live stream",
        before.live_peak,
        after.live_peak,
        Bar::None,
    )?;
    for (work, before, after, most) in [
        ("All pods in full", before.full, after.full, 11.0),
        ("Table of all pods", before.table, after.table, 11.0),
        (
            "Sorted page of 100",
            before.sorted_page,
            after.sorted_page,
            2.0,
        ),
    ] {
        for (index, transport) in ["REST", "gRPC"].into_iter().enumerate() {
            let (before, after) = (before[index] * 1e3, after[index] * 1e3);
            let figures = format!("{after:.2} ms; before {before:.2} ms");
            report.line(
                &format!("{work}, {transport}"),
                figures,
                after / before,
                Bar::AtMost(most),
            )?;
        }
    }

    let (subject, pods) = (Subject::start(binary, fixture).await?, fixture.all_pods());
    subject.fill_cache().await?;
    let callers =
        (0..PAGING_CALLERS).map(|_| subject.call(Transport::Grpc, Operation::EveryPage, json!({})));
    let callers: Vec<_> = callers.collect::<Result<_>>()?;
    try_join_all(callers.iter().map(|caller| Checked::new(caller, &pods))).await?;
    let peak = subject.megabytes("VmHWM")?;
    let work = format!("Peak memory, {PAGING_CALLERS} callers paging");
    report.line(
        &work,
        format!("{peak:.0} MB; at rest {:.0} MB", after.memory),
        peak / after.memory,
        Bar::None,
    )
}
