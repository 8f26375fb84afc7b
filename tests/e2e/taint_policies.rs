//! ClusterTaintPolicies.

use karmada_gateway_sandbox::Mode;

use crate::joining::CLUSTERS;
use crate::support::*;
use crate::taints::{RISKS, by_name, evicting};

pub fn register(suite: &mut Suite) {
    rpcs! {
        ListTaintPolicies: ListTaintPoliciesRequest => ListTaintPoliciesResponse,
        GetTaintPolicy: GetTaintPolicyRequest => TaintPolicy,
        CreateTaintPolicy: CreateTaintPolicyRequest => TaintPolicyResponse,
        ReplaceTaintPolicy: ReplaceTaintPolicyRequest => TaintPolicyResponse,
        DeleteTaintPolicy: DeleteTaintPolicyRequest => DeleteTaintPolicyResponse,
    }
    each!(
        suite,
        Transport::BOTH,
        [what_karmada_would_accept_and_ignore_is_refused]
    );
    tests!(
        suite,
        [a_no_execute_policy_is_previewed_for_the_day_it_fires]
    );
    suite.phase = Phase::Alone;
    tests!(suite, [a_policy_shows_its_effects_and_what_it_leaves]);
}

fn ready(operator: &str, statuses: &[&str]) -> Value {
    json!({"conditionType": "Ready", "operator": operator, "statusValues": statuses})
}

fn policy(fields: Value) -> Value {
    let taints = json!([{"key": "example.com/watched", "effect": "NoSchedule"}]);
    let rules = json!({"name": "watched", "targetClusters": {"clusterNames": ["member3"]}, "addOnConditions": [ready("In", &["True"])], "taints": taints});
    with(&rules, fields)
}

async fn what_karmada_would_accept_and_ignore_is_refused(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let client = world.admin(transport).await?;
    let taint = json!({"key": "a", "effect": "NoSchedule"});
    let selecting = |selector: &str, key: &str, operator: &str| json!({"targetClusters": {selector: {"matchExpressions": [{"key": key, "operator": operator, "values": ["x"]}]}}});
    for (fields, mentions) in [
        (
            json!({"addOnConditions": [ready("Equals", &["True"])]}),
            "Equals",
        ),
        (
            json!({"removeOnConditions": [ready("In", &["true"])]}),
            "in removeOnConditions, statusValues",
        ),
        (
            json!({"addOnConditions": [ready("NotIn", &["True", "False", "Unknown"])]}),
            "no status",
        ),
        (
            json!({"addOnConditions": [ready("In", &["False"]), ready("In", &["Unknown"])]}),
            "tested twice",
        ),
        (json!({"addOnConditions": []}), "never matches"),
        (json!({"taints": []}), "at least one"),
        (json!({"taints": [taint, taint]}), "twice"),
        (
            json!({"taints": [{"key": "a", "effect": "PreferNoSchedule"}]}),
            "PreferNoSchedule",
        ),
        (
            json!({"taints": [{"key": "a/b/c", "effect": "NoSchedule"}]}),
            "a/b/c",
        ),
        (selecting("fieldSelector", "country", "In"), "country"),
        (selecting("labelSelector", "tier", "Exists"), "without"),
    ] {
        let request = with(&policy(fields), json!({"dryRun": true}));
        assert_problem(
            &client.problem("CreateTaintPolicy", request).await,
            400,
            "INVALID_ARGUMENT",
            mentions,
        );
    }
    let fields = json!({"dryRun": true, "targetClusters": {"clusterNames": ["member1", "membr2"]}, "addOnConditions": [ready("In", &["Unknown"])]});
    let doubts = client.ok("CreateTaintPolicy", policy(fields)).await?["policy"]["findings"].take();
    for doubt in ["membr2", "removed by hand", "Ready=False"] {
        assert_mentions(&doubts, doubt);
    }
    client
        .ok(
            "CreateTaintPolicy",
            with(
                &policy(selecting("fieldSelector", "region", "In")),
                json!({"dryRun": true}),
            ),
        )
        .await
        .map(drop)
}

async fn a_no_execute_policy_is_previewed_for_the_day_it_fires(world: &World) -> Result<()> {
    let (sent, (_gateway, client)) = (
        crate::pausing::web(world).await?,
        evicting(world, world.plane().kubeconfig()).await?,
    );
    sent.deploy("pinned", &["member1"], json!({})).await?;
    let request = |operator: &str, accept: &[&str]| {
        let (taints, target) = (
            json!([{"key": "lost", "effect": "NoExecute"}]),
            json!({"exclude": ["member3"]}),
        );
        policy(
            json!({"dryRun": true, "taints": taints, "targetClusters": target, "addOnConditions": [ready(operator, &["True"])], "accept": accept}),
        )
    };
    let stranded = async |operator| {
        by_name(
            &client
                .problem("CreateTaintPolicy", request(operator, &[]))
                .await["findings"],
            &sent,
            "code",
        )
    };
    assert_eq!(stranded("NotIn").await, json!({"pinned": "STRANDED"}));
    assert_eq!(
        stranded("In").await,
        json!({"pinned": "STRANDED", "web": "STRANDED"}),
        "both its clusters would be tainted at once"
    );
    let preview = client
        .ok("CreateTaintPolicy", request("NotIn", &RISKS))
        .await?;
    assert_eq!(
        by_name(&preview["forecasts"], &sent, "verdict"),
        json!({"pinned": "stranded", "web": "moves"})
    );
    Ok(())
}

async fn a_policy_shows_its_effects_and_what_it_leaves(world: &World) -> Result<()> {
    let (client, name) = (
        world.admin(Transport::Rest).await?,
        json!({"name": "watched"}),
    );
    let taints = async || {
        anyhow::Ok(
            world.plane().get(&format!("{CLUSTERS}/member3")).await?["spec"]["taints"]
                .as_array()
                .map_or(0, Vec::len),
        )
    };
    let created = client.ok("CreateTaintPolicy", policy(json!({}))).await?["policy"].take();
    assert_eq!(
        json!([
            column(&created["clusters"], "/cluster"),
            column(&created["clusters"][0]["added"], "/key")
        ]),
        json!([["member3"], ["example.com/watched"]])
    );
    // The stand-in has no controller for these, just as Karmada without its Failover gate.
    let has_gate = world.fleet.mode() == Mode::Real;
    assert_eq!(
        (
            created["findings"].to_string().contains("Failover=true"),
            taints().await?
        ),
        (!has_gate, usize::from(has_gate))
    );
    client
        .ok(
            "TaintCluster",
            json!({"name": "member3", "add": created["taints"]}),
        )
        .await?;
    let listed = world
        .admin(Transport::Grpc)
        .await?
        .all_pages("ListTaintPolicies", json!({}))
        .await?;
    assert_eq!(
        listed["items"],
        json!([client.ok("GetTaintPolicy", name.clone()).await?])
    );
    assert_eq!(
        column(&listed["items"][0]["clusters"][0]["present"], "/key"),
        ["example.com/watched"]
    );

    let elsewhere =
        policy(json!({"targetClusters": {"clusterNames": ["member2"]}, "dryRun": true}));
    assert_mentions(
        &client.ok("ReplaceTaintPolicy", elsewhere).await?["policy"]["findings"],
        "member3 keeps example.com/watched:NoSchedule",
    );
    let update = policy(
        json!({"removeOnConditions": [ready("In", &["False"])], "resourceVersion": created["resourceVersion"]}),
    );
    assert_eq!(
        client.ok("ReplaceTaintPolicy", update.clone()).await?["policy"]["removeOnConditions"],
        update["removeOnConditions"]
    );
    assert_problem(
        &client.problem("ReplaceTaintPolicy", update).await,
        409,
        "CONFLICT",
        "modified",
    );

    let left = client
        .ok("DeleteTaintPolicy", with(&name, json!({"dryRun": true})))
        .await?;
    assert_eq!(
        (column(&left["findings"], "/code"), taints().await?),
        (vec!["TAINTS_LEFT"], 1)
    );
    let deleted = client
        .ok(
            "DeleteTaintPolicy",
            with(&name, json!({"removeTaints": true})),
        )
        .await?;
    assert_eq!(
        (
            column(&deleted["clusters"][0]["removed"], "/key"),
            taints().await?
        ),
        (vec!["example.com/watched"], 0)
    );
    assert_problem(
        &client.problem("GetTaintPolicy", name).await,
        404,
        "NOT_FOUND",
        "watched",
    );
    Ok(())
}
