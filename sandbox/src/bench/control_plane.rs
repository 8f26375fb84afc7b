//! Times the control plane's side on real Karmada, at some number of bindings and at ten times as many.
//!
//! `plane` makes the objects, `queries` and `previews` are timed at both sizes, and the `freeze` at the larger.

mod freeze;
mod plane;
mod previews;
mod queries;

use std::{io::Write, path::Path};

use anyhow::{Result, ensure};

use self::plane::Plane;
use super::timing::{median, megabytes, printed, verdict};
use crate::{Fleet, Gateway, Mode, Postgres, client::Client, programs};

const POLLED: [&str; 3] = ["/v1/clusters", "/v1/health", "/v1/propagation/pauses"];

pub async fn control_plane(
    binary: &Path,
    bindings: usize,
    with_freeze: bool,
    out: &mut impl Write,
) -> Result<()> {
    ensure!(
        Mode::from_env() == Mode::Real,
        "the benchmark needs real Karmada; set KARMADA_BIN"
    );
    let (fleet, postgres) = tokio::try_join!(Fleet::start(2), Postgres::start())?;
    let flags = [
        postgres.new_database_flag().await?,
        "--allow-no-execute".to_owned(),
    ];

    let start = || Gateway::of(&fleet, binary, &flags);
    let mut plane = Plane::new(&fleet).await?;
    let mut sizes = Vec::new();
    for size in [bindings / 10, bindings] {
        plane.grow_to(size).await?;
        let mut gateway = start().await?;
        let (client, pid) = (Client::of(&gateway)?, gateway.process().pid());
        client.get("/v1/api-resources").await?;
        let idle = megabytes(pid, "VmRSS")?;
        queries::until_sound(&client).await?;
        let memory = megabytes(pid, "VmRSS")? - idle;
        let (queries, previews) = (
            queries::time(&client, size).await?,
            previews::time(&client, &plane).await?,
        );
        writeln!(
            out,
            "{size} bindings: memory changes by {memory:.0} MB as the index fills"
        )?;
        for (work, seconds) in &queries {
            writeln!(out, "  {work:<32}{:>10.1} ms", seconds * 1e3)?;
        }
        for (work, seconds, bare) in &previews {
            writeln!(
                out,
                "  {work:<32}{:>10.1} ms; a bare fetch {:.1} ms",
                seconds * 1e3,
                bare * 1e3
            )?;
        }
        sizes.push((queries, previews, memory));
    }

    let kubectl = programs::find("kubectl").await?;
    let listing = median(3, async || {
        let rows = printed(&kubectl, &fleet, "get resourcebindings -A")
            .await?
            .lines()
            .count();
        ensure!(rows > bindings, "kubectl printed {rows} rows");
        Ok(())
    })
    .await?;
    writeln!(
        out,
        "  {:<32}{:>10.1} ms",
        "kubectl get resourcebindings -A",
        listing * 1e3
    )?;
    let (few, many) = (&sizes[0], &sizes[1]);
    let mut judge = |what: String, verdict: String| writeln!(out, "{what:<56}{verdict}");
    for ((work, before), (_, after)) in few.0.iter().zip(&many.0) {
        if *work != "/v1/health" {
            judge(format!("{work}: growth"), verdict(after / before, ..=2.0))?;
        }
        if POLLED.contains(work) {
            judge(
                format!("{work}: times as fast as kubectl"),
                verdict(listing / after, 20.0..),
            )?;
        }
    }
    for ((work, before, _), (_, after, bare)) in few.1.iter().zip(&many.1) {
        judge(format!("{work}: growth"), verdict(after / before, ..=12.0))?;
        judge(
            format!("{work}: over a bare fetch"),
            verdict(after / bare, ..=3.0),
        )?;
    }
    // A gateway also gives back what it took to start, so only the difference is the index's.
    let per_binding = (many.2 - few.2) * 1e3 / (bindings - bindings / 10) as f64;
    judge(
        "KB for each binding".to_owned(),
        verdict(per_binding, ..=10.0),
    )?;
    if with_freeze {
        let gateway = start().await?;
        freeze::compare(&Client::of(&gateway)?, &plane, out).await?;
    }
    Ok(())
}
