//! Judges a fault run by the jobs' logs, and by the clusters themselves.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Write,
};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{NAMESPACE, is_resumption};
use crate::{
    Fleet,
    client::{Client, ensure_succeeded},
    object::Object,
    wait, workloads,
};

/// All the events of a job, once it has ended. A gateway may still be recovering.
pub(super) async fn history(client: &Client, job: &Value) -> Result<Vec<Value>> {
    wait::until(&format!("the job {} to end", job["id"].text()), || async {
        client.ended(job).await?;
        let mut events = Vec::new();
        let keep = |event| {
            events.push(event);
            Ok(true)
        };
        client.follow(job, keep).await?;
        Ok(events
            .iter()
            .all(|event| event["reason"].is_null())
            .then_some(events))
    })
    .await
}

pub(super) async fn judge(
    fleet: &Fleet,
    client: &Client,
    accepted: &[Value],
    pods_before: &BTreeMap<String, String>,
    out: &mut impl Write,
) -> Result<()> {
    let ids = |jobs: &[Value]| Vec::from_iter(jobs.iter().map(|job| job["id"].text().to_owned()));
    let recorded = client.get("/v1/jobs?pageSize=10000").await?;
    ensure_same("the history", ids(recorded["items"].items()), ids(accepted))?;
    recorded["items"]
        .items()
        .iter()
        .try_for_each(ensure_succeeded)?;

    let mut resumed = 0;
    for job in accepted {
        let events = history(client, job).await?;
        ensure!(
            is_done_once(&events),
            "a job has a gap or a repeat in its log: {}",
            Value::from(events)
        );
        resumed += usize::from(events.iter().any(is_resumption));
    }
    ensure!(
        resumed > 0,
        "no fault interrupted a job, so this run shows nothing"
    );

    for (root, collection) in [
        ("apps/v1", "deployments"),
        ("policy.karmada.io/v1alpha1", "propagationpolicies"),
    ] {
        let made = fleet
            .control_plane()
            .get(&format!("/apis/{root}/namespaces/{NAMESPACE}/{collection}"))
            .await?;
        let makers = made["items"]
            .items()
            .iter()
            .map(|it| it.annotation(CREATED_BY_JOB).to_owned());
        ensure_same(
            &format!("the control plane's {collection}"),
            makers.collect(),
            ids(accepted),
        )?;
    }
    let member = &fleet.members()[0];
    ensure!(
        workloads::are_all_managed(member, NAMESPACE).await?,
        "a job succeeded, and Karmada does not manage its Deployment"
    );
    ensure!(
        workloads::pods(member, NAMESPACE).await? == *pods_before,
        "a pod was changed or replaced"
    );

    let (jobs, pods) = (accepted.len(), pods_before.len());
    writeln!(
        out,
        "\n{jobs} jobs were accepted and {jobs} succeeded, {resumed} of them after an interruption."
    )?;
    writeln!(
        out,
        "Each finished every step once, and made one template and one policy."
    )?;
    Ok(writeln!(
        out,
        "All {pods} pods have the UID and resource version that they had before."
    )?)
}

const CREATED_BY_JOB: &str = "gateway.karmada.io/job";

fn ensure_same(place: &str, mut found: Vec<String>, mut accepted: Vec<String>) -> Result<()> {
    found.sort();
    accepted.sort();
    ensure!(
        found == accepted,
        "{place} must have one entry for each of {} jobs, and has {found:?}",
        accepted.len()
    );
    Ok(())
}

/// The events count from 1, no step is done twice, and the job ends with the last.
fn is_done_once(events: &[Value]) -> bool {
    let mut done = BTreeSet::new();
    events.iter().zip(1..).all(|(event, id)| {
        event["id"] == id
            && (event["message"] != "done" || done.insert(event["step"].text()))
            && (event["state"] == "succeeded") == (id == events.len())
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_gap_a_repeated_step_or_a_second_end_is_caught() {
        let step =
            |id: u8| json!({"id": id, "state": "running", "step": "stage", "message": "done"});
        let end = |id: u8| json!({"id": id, "state": "succeeded", "message": "succeeded"});
        assert!(is_done_once(&[step(1), end(2)]));
        assert!(!is_done_once(&[step(1), end(3)]));
        assert!(!is_done_once(&[step(1), step(2), end(3)]));
        assert!(!is_done_once(&[step(1), end(2), end(3)]));
    }
}
