//! A control plane that is busy, or that runs an older Karmada.

use crate::support::*;

const DESCRIPTION: &str = "/openapi/v3/apis/cluster.karmada.io/v1alpha1";

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [
            a_busy_server_is_asked_again_if_the_deadline_leaves_time,
            on_an_older_karmada_reads_go_on_and_each_unsafe_job_is_refused_by_name,
            the_release_is_known_on_real_karmada,
        ]
    );
}

async fn a_busy_server_is_asked_again_if_the_deadline_leaves_time(world: &World) -> Result<()> {
    let (sent, (tap, _gateway, client)) = (
        Propagated::new(world).await?,
        world.tapped(Transport::Rest).await?,
    );
    let path = format!("/namespaces/{}/configmaps", sent.namespace);
    let attempts = || {
        tap.take_seen()
            .iter()
            .filter(|seen| seen.text.contains(&path))
            .count()
    };
    let list = json!({"type": "configmaps", "namespace": sent.namespace, "operationScope": "members", "clusters": ["member1"]});
    for status in [429, 503] {
        let _busy = tap.trap_once(Fault::Busy(status, 0), &[&path]);
        assert_eq!(
            client.ok("ListResources", list.clone()).await?["partial"],
            false
        );
        assert_eq!(attempts(), 2);
    }
    let busy = tap.trap(Fault::Busy(429, 50), &[&path]);
    assert_eq!(client.problem("ListResources", list).await["status"], 429);
    assert_eq!(attempts(), 1);
    drop(busy);

    // A write that failed in any other way may have been made.
    let _busy = tap.trap(Fault::Busy(503, 0), &["POST ", &path]);
    let manifests =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}).to_string();
    client
        .problem(
            "CreateResources",
            json!({"namespace": sent.namespace, "manifests": manifests}),
        )
        .await;
    assert_eq!(
        tap.take_seen()
            .iter()
            .filter(|seen| seen.text.starts_with("POST ") && seen.text.contains(&path))
            .count(),
        1
    );
    Ok(())
}

async fn on_an_older_karmada_reads_go_on_and_each_unsafe_job_is_refused_by_name(
    world: &World,
) -> Result<()> {
    let sent = crate::pausing::web(world).await?;
    let dry = |request: Value| with(&request, json!({"dryRun": true}));
    let jobs = [
        (
            "CreateMigration",
            "migration",
            dry(json!({"clusters": ["member1"], "namespace": sent.namespace, "all": true})),
        ),
        (
            "ReleaseResources",
            "rollback",
            dry(
                json!({"namespace": sent.namespace, "resources": [{"type": "deploy", "name": "web"}]}),
            ),
        ),
        (
            "CreateMove",
            "move",
            dry(sent.workload("web", json!({"to": ["member3"]}))),
        ),
        ("UnjoinCluster", "unjoin", dry(json!({"name": "none-such"}))),
        (
            "PausePropagation",
            "pause",
            dry(sent.workload("web", json!({}))),
        ),
    ];
    for (description, release, refused) in [
        (r#"{"info": {"version": "1.0"}}"#, "1.14 or earlier", 5),
        (r#"{"info": {"version": "1.33"}}"#, "1.15", 3),
        (r#"{"info": {"version": "1.34"}}"#, "1.16", 0),
    ] {
        let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
        let _older = tap.trap(Fault::Answer(200, description), &[DESCRIPTION]);
        for (index, (rpc, kind, request)) in jobs.iter().enumerate() {
            let answer = client
                .call(rpc, request.clone())
                .await
                .unwrap_or_else(|problem| problem)
                .to_string();
            let refusal = format!(
                "KARMADA_TOO_OLD: a job of the kind {kind} is not safe on Karmada {release};"
            );
            assert_eq!(
                answer.contains(&refusal),
                index < refused,
                "{release}: {answer}"
            );
        }
        client
            .ok(
                "TraceResource",
                sent.request("web", json!({"clusters": ["member1"]})),
            )
            .await?;
        let diagnosis = client
            .ok("Diagnose", json!({"clusters": ["member1"]}))
            .await?;
        assert_eq!(
            named(&diagnosis["checks"], "release")["state"],
            if refused == 0 { "ok" } else { "failed" }
        );
    }
    Ok(())
}

async fn the_release_is_known_on_real_karmada(world: &World) -> Result<()> {
    let client = world.admin(Transport::Rest).await?;
    // The control plane learns of an aggregated server's description some time after that has started.
    wait::until("the release to be known", || async {
        let diagnosis = client
            .ok("Diagnose", json!({"clusters": ["member1"]}))
            .await?;
        let release = named(&diagnosis["checks"], "release");
        anyhow::ensure!(
            release["state"] == "ok"
                && release["message"]
                    .to_string()
                    .contains("it runs Karmada 1."),
            "{release}"
        );
        Ok(Some(()))
    })
    .await
}
