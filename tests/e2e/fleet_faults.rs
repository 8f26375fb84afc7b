//! Reads while members hang, or Karmada cannot list them or impersonate the caller.

use crate::resources::{everywhere, rows, seed};
use crate::support::*;

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [
            a_hung_member_is_waited_for_once_and_asked_again_when_it_answers,
            one_callers_short_timeout_does_not_shut_a_healthy_member_out,
            a_hung_member_is_a_gap_in_the_answers_for_the_whole_fleet,
            the_control_plane_is_read_while_the_members_cannot_be_listed,
            a_user_that_the_proxy_may_not_impersonate_is_named,
        ]
    );
}

async fn a_hung_member_is_waited_for_once_and_asked_again_when_it_answers(
    world: &World,
) -> Result<()> {
    let namespace = seed(world, [&[], &["a"], &["b"], &[]]).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let request = with(&everywhere(&namespace), json!({"timeout": "5s"}));
    client
        .ok("ListResources", with(&request, json!({"timeout": "1m"})))
        .await?;
    let hang = tap.trap(Fault::HoldRequest, &["/member2/proxy"]);
    let asked_it = || {
        tap.take_seen()
            .iter()
            .any(|seen| seen.text.contains("/member2/proxy") && seen.text.contains("configmaps"))
    };
    tap.take_seen();
    for is_first in [true, false, false] {
        let list = client.ok("ListResources", request.clone()).await?;
        assert_eq!(named(&list["clusters"], "member2")["reason"], "TIMED_OUT");
        assert_eq!(
            (rows(&list), asked_it()),
            (vec!["member1/a".to_owned()], is_first)
        );
    }
    drop(hang);
    wait::until("member2 to be asked again", || async {
        Ok((rows(&client.ok("ListResources", request.clone()).await?)
            == ["member1/a", "member2/b"])
        .then_some(()))
    })
    .await
}

async fn one_callers_short_timeout_does_not_shut_a_healthy_member_out(world: &World) -> Result<()> {
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let request = json!({"type": "ns", "operationScope": "members", "clusters": ["member1"]});
    let _slow = tap.trap(Fault::HoldRequest, &["/member1/proxy", "/secrets"]);
    let problem = client
        .problem(
            "ListResources",
            with(&request, json!({"type": "secrets", "timeout": "4s"})),
        )
        .await;
    assert_problem(&problem, 504, "TIMED_OUT", "member1");
    assert_eq!(client.ok("ListResources", request).await?["partial"], false);
    Ok(())
}

async fn a_hung_member_is_a_gap_in_the_answers_for_the_whole_fleet(world: &World) -> Result<()> {
    let namespace = seed(world, [&[], &["a"], &["b"], &[]]).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let request =
        json!({"namespace": namespace, "clusters": ["member1", "member2"], "timeout": "1m"});
    let several = with(
        &request,
        json!({"type": "configmaps,services", "labelSelector": "set", "operationScope": "members"}),
    );
    // A namespace's health asks only about the members that it uses, so this is the whole fleet's.
    let health = with(&request, json!({"namespace": ""}));
    // This fills the index, and leaves member2 out of the cache.
    client
        .ok("GetHealth", with(&health, json!({"clusters": ["member1"]})))
        .await?;
    let _hang = tap.trap(Fault::HoldRequest, &["/member2/proxy"]);
    let ask = |rpc, request| client.ok(rpc, with(request, json!({"timeout": "50s"})));
    let (list, inventory, health) = tokio::try_join!(
        ask("ListResources", &several),
        ask("ListInventory", &request),
        ask("GetHealth", &health)
    )?;
    assert_eq!(rows(&list), ["member1/a"]);
    for answer in [&list, &inventory] {
        assert_eq!(
            named(&answer["clusters"], "member1")["ok"],
            true,
            "{answer}"
        );
        assert_eq!(named(&answer["clusters"], "member2")["reason"], "TIMED_OUT");
    }
    assert_mentions(&health["warnings"], "could not be read: member2");
    assert!(
        [list, inventory, health]
            .iter()
            .every(|answer| answer["partial"] == true)
    );
    Ok(())
}

async fn the_control_plane_is_read_while_the_members_cannot_be_listed(world: &World) -> Result<()> {
    let namespace = seed(world, [&["k"], &["a"], &[], &[]]).await?;
    let (tap, _gateway, client) = world.tapped(Transport::Rest).await?;
    let _hang = tap.trap(Fault::HoldRequest, &["/clusters?"]);
    let request = with(&everywhere(&namespace), json!({"timeout": "4s"}));
    let members = with(&request, json!({"operationScope": "members"}));
    let (list, problem) = tokio::join!(
        client.ok("ListResources", request),
        client.problem("ListResources", members)
    );
    let list = list?;
    assert_eq!(
        (rows(&list), &list["partial"]),
        (vec!["Karmada/k".to_owned()], &json!(true))
    );
    assert_eq!(named(&list["clusters"], "*")["reason"], "TIMED_OUT");
    assert_problem(
        &problem,
        504,
        "TIMED_OUT",
        "cannot list Karmada's members: no answer within 4s",
    );
    Ok(())
}

async fn a_user_that_the_proxy_may_not_impersonate_is_named(world: &World) -> Result<()> {
    let request = json!({"type": "ns", "operationScope": "members", "clusters": ["member1"]});
    let token = ["--user", "unbound-admin", "--group", "system:masters"];
    let client = Client::new(&world.gateway, Transport::Rest, &token).await?;
    let problem = client.problem("ListResources", request).await;
    assert_problem(&problem, 403, "FORBIDDEN", r#"User "unbound-admin""#);
    assert_mentions(
        &problem["detail"],
        "ClusterRoleBinding whose role covers clusters/proxy",
    );
    Ok(())
}
