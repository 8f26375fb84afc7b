//! The same reads with ten times the pods in each cluster.

use std::{io::Write, path::Path};

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::json;

use super::{
    REST,
    report::{Bar, Report},
    time_both,
};
use crate::bench::{
    fixture::{Fixture, PODS_EACH},
    subject::{Operation, Subject, Transport},
    timing::Checked,
};

const PAGING_CALLERS: usize = 4;

/// The figures that must not grow faster than the fleet.
struct Scale {
    memory: f64,
    full: [f64; 2],
    table: [f64; 2],
    sorted_page: [f64; 2],
    /// Of a gateway that has only streamed every pod live.
    live_peak: f64,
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

pub async fn grow(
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
