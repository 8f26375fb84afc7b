//! Sums a job up, and after a drain says whether its member is safe to unjoin.

use std::collections::BTreeSet;
use std::time::Duration;

use model::finding::Code;
use model::kinds::{CLAIMS, DAEMON_SETS};
use model::moves::Stage;
use model::object::Object;
use model::text::{counted, some_of};

use super::itinerary::{Itinerary, Phase};
use super::leg::LegRun;
use super::survey;
use crate::base::error::{Reason, Result};
use crate::base::refusal::failure;
use crate::engine::Worker;
use crate::fleet::Api;
use crate::jobs::Flow;

const POD_TIME: Duration = Duration::from_secs(15);

pub async fn conclude(worker: &Worker<'_>, itinerary: &Itinerary) -> Result<Flow> {
    let runs = LegRun::open_all(worker, itinerary, 0..itinerary.legs.len()).await?;
    let main: Vec<_> = runs
        .iter()
        .filter(|run| run.leg.stage == Stage::Main)
        .collect();
    let moved = main
        .iter()
        .filter(|run| run.progress.phase == Phase::Done)
        .count();
    let mut summary = format!("moved {moved} of {}", counted(main.len(), "workload"));
    if let Some(cordon) = itinerary.cordon.as_ref().filter(|cordon| cordon.is_set) {
        let name = &cordon.cluster;
        let verdict = safety(worker, &worker.member(name)).await;
        summary += &format!(
            "; {}",
            verdict.unwrap_or_else(|error| format!(
                "whether {name} is safe to unjoin cannot be told: {error}"
            ))
        );
    }

    let stuck = runs
        .iter()
        .filter(|run| run.progress.phase != Phase::Done)
        .filter_map(|run| {
            let (head, why) = (&run.leg.head, run.progress.failure.as_ref()?);
            Some(Code::MoveFailed.about(
                head,
                run.leg.leaving.first().map_or("", String::as_str),
                format!("{head} has not moved: {why}"),
            ))
        });
    let stuck: Vec<_> = stuck.collect();
    let error = (!stuck.is_empty()).then(|| {
        let mut error = failure(Reason::Unverified, stuck);
        error.detail = format!("{summary}. {}", error.detail);
        error
    });
    Ok(Flow::Conclude(summary, error))
}

/// By what the member itself runs, in all but the system's namespaces.
async fn safety(worker: &Worker<'_>, member: &Api) -> Result<String> {
    let name = member.cluster();
    let workloads = survey::workloads(member, &[], "").await?;
    let workloads = workloads
        .into_iter()
        .filter(|(key, _)| !key.is(&DAEMON_SETS));
    let mut left: BTreeSet<_> = workloads.map(|(key, _)| key.to_string()).collect();
    if left.is_empty() {
        // The pods of what has just left take a moment to be deleted.
        let look = || survey::pods(member, &[]);
        let awaited = |pods: &Vec<serde_json::Value>| {
            pods.iter()
                .any(|pod| pod.controller().is_some())
                .then(|| format!("the last pods to leave {name}"))
        };
        let pods = worker.context.wait(POD_TIME, look, awaited).await?.seen;
        left.extend(pods.iter().map(|pod| pod.reference().to_string()));
    }
    if !left.is_empty() {
        return Ok(format!(
            "{name} is not safe to unjoin: it still runs {}",
            some_of(left)
        ));
    }
    Ok(match member.list_metadata(&CLAIMS, "", "").await?.len() {
        0 => format!("{name} is safe to unjoin"),
        claims => format!(
            "{name} is safe to unjoin, but it holds the data of {}",
            counted(claims, "claim")
        ),
    })
}
