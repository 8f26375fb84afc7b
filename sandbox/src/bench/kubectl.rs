//! Times kubectl through the gateway: a list beside karmadactl's, and a write beside a direct one.

use std::{io::Write, path::Path};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::{
    fixture::{Fixture, PODS_EACH, READER},
    peers::given,
    timing::{median, middle, printed, printed_with, seconds, verdict},
};
use crate::{Fleet, Gateway, Postgres, object::stub, programs, wait, workloads};

const WRITES: usize = 21;
const NAMESPACE: &str = "bench";

pub async fn kubectl(binary: &Path, out: &mut impl Write) -> Result<()> {
    let karmadactl =
        given("karmadactl").context("the benchmark needs real Karmada; set KARMADA_BIN")?;
    let (fixture, postgres, kubectl) = tokio::try_join!(
        Fixture::start(),
        Postgres::start(),
        programs::pinned("kubectl")
    )?;
    let (fleet, pods) = (&fixture.fleet, fixture.clusters.len() * PODS_EACH);
    let mut flags = fleet.gateway_tls_args().to_vec();
    flags.push(postgres.new_database_flag().await?);
    let gateway = Gateway::of(fleet, binary, &flags).await?;

    let reader = gateway.kubeconfig(fleet, &["--user", READER])?;
    let has_all = |table: String| {
        let rows = table.lines().count() - 1;
        ensure!(rows == pods, "{rows} of {pods} pods were printed");
        Ok(())
    };
    let list = async || {
        has_all(
            printed_with(
                &kubectl,
                fleet,
                &reader,
                "--context gateway-members get pods -A",
            )
            .await?,
        )
    };
    let first = seconds(list()).await?;
    let (http, token) = (
        fleet.http_client()?.build()?,
        gateway.token(&["--user", READER])?,
    );
    wait::until("the cache to fill", || async {
        let url = format!(
            "{}/v1/resources/pods?operationScope=members&pageSize=1",
            gateway.url()
        );
        let page = http
            .get(url)
            .bearer_auth(&token)
            .send()
            .await?
            .error_for_status()?
            .text()
            .await?;
        Ok((!page.contains(r#""source":"live""#)).then_some(()))
    })
    .await?;
    let ours = median(7, list).await?;
    let theirs = median(3, async || {
        has_all(printed(&karmadactl, fleet, "get pods -A --operation-scope=members").await?)
    })
    .await?;

    propagate(fleet).await?;
    let admin = gateway.kubeconfig(fleet, &[])?;
    let (mut direct, mut guarded) = (Vec::new(), Vec::new());
    for round in 0..WRITES {
        let ways = [
            (fleet.control_plane().kubeconfig(), &mut direct),
            (&*admin, &mut guarded),
        ];
        for (way, (kubeconfig, times)) in ways.into_iter().enumerate() {
            let tag = format!("{round}.{way}");
            let command = format!(
                "-n {NAMESPACE} set image deploy/{} main=images.example.com/app:{tag}",
                workloads::name(0)
            );
            times.push(
                seconds(async {
                    printed_with(&kubectl, fleet, kubeconfig, &command)
                        .await
                        .map(drop)
                })
                .await?,
            );
            until_running(fleet, &tag).await?;
        }
    }
    let (direct, guarded) = (middle(direct), middle(guarded));
    for (work, seconds) in [
        ("karmadactl get pods -A", theirs),
        ("kubectl get pods -A, the first time", first),
        ("kubectl get pods -A", ours),
        ("kubectl set image, direct", direct),
        ("kubectl set image", guarded),
    ] {
        writeln!(out, "{work:<40}{:>10.1} ms", seconds * 1e3)?;
    }
    writeln!(
        out,
        "{:<40}{}",
        "the list: times as fast",
        verdict(theirs / ours, 5.0..)
    )?;
    Ok(writeln!(
        out,
        "{:<40}{}",
        "the write: times as long",
        verdict(guarded / direct, ..=3.0)
    )?)
}

/// One Deployment, in two members.
async fn propagate(fleet: &Fleet) -> Result<()> {
    let plane = fleet.control_plane();
    let mut namespace = stub("v1", "Namespace", "", NAMESPACE);
    namespace["metadata"]["labels"] = json!({"namespace.karmada.io/skip-auto-propagation": "true"});
    for cluster in fleet.members().iter().chain([plane]) {
        cluster.insert(&namespace).await?;
    }
    let mut policy = stub(
        "policy.karmada.io/v1alpha1",
        "PropagationPolicy",
        NAMESPACE,
        "all",
    );
    policy["spec"] = json!({
        "resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}],
        "placement": {"clusterAffinity": {"clusterNames": ["member1", "member2"]}},
    });
    plane.insert(&policy).await?;
    plane.insert(&workloads::deployment(NAMESPACE, 0)).await?;
    until_running(fleet, "1").await
}

/// So that no write is timed while the last one rolls out.
async fn until_running(fleet: &Fleet, tag: &str) -> Result<()> {
    let path = format!(
        "/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{}",
        workloads::name(0)
    );
    for member in &fleet.members()[..2] {
        wait::until("the image to run", || async {
            let live = member.get(&path).await?;
            let (image, status) = (
                &live["spec"]["template"]["spec"]["containers"][0]["image"],
                &live["status"],
            );
            let is_done = status["observedGeneration"] == live["metadata"]["generation"]
                && status["replicas"] == 1
                && status["updatedReplicas"] == 1;
            Ok((is_done && *image == format!("images.example.com/app:{tag}")).then_some(()))
        })
        .await?;
    }
    Ok(())
}
