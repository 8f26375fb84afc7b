//! `rbac`, `check` with a role, and the groups that Karmada's proxy may not impersonate.

use crate::cache::two_pods;
use crate::diagnostics::check;
use crate::support::*;

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [
            check_passes_only_for_the_role_that_a_user_has,
            the_chart_grants_what_rbac_prints,
            a_grant_that_would_be_wider_or_emptier_than_meant_is_refused,
            unbound_groups_are_left_out_all_at_once_and_a_refusal_says_so,
        ]
    );
    suite.phase = Phase::Alone;
    tests!(suite, [a_grant_to_a_group_alone_lets_in_whoever_joins_it]);
}

async fn check_passes_only_for_the_role_that_a_user_has(world: &World) -> Result<()> {
    let namespace = world.unique("app");
    let ann = Team::new(world, "viewer", &namespace).await?;
    let failures = async |role: &str, namespace: &str| {
        let flags = [
            "--cache-memory=0",
            "--user",
            &ann.user,
            "--group",
            &ann.group,
            "--role",
            role,
            "--namespace",
            namespace,
        ];
        let (is_ok, report) = check(world, world.plane().kubeconfig(), &flags).await?;
        let failed = words(&report)
            .into_iter()
            .filter(|line| line.first().is_some_and(|state| state == "FAILED"));
        let failed: Vec<_> = failed.map(|line| line[1..3].join(" ")).collect();
        assert_eq!(is_ok, failed.is_empty(), "{report}");
        anyhow::Ok((failed, report))
    };
    let (failed, report) = failures("viewer", &namespace).await?;
    assert_eq!(failed, [""; 0], "{report}");
    let (failed, report) = failures("operator", &namespace).await?;
    assert_eq!(failed, ["role Karmada", "role member1", "role member2"]);
    assert_mentions(
        &report,
        "may not create clusters.cluster.karmada.io/proxy of member1",
    );

    let role = format!(
        "/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/roles/karmada-gateway:viewer:{namespace}:team.{}",
        ann.group
    );
    let mut rules = world.member("member2").get(&role).await?["rules"].take();
    rules
        .as_array_mut()
        .unwrap()
        .retain(|rule| rule["resources"] != json!(["pods/log"]));
    world
        .member("member2")
        .merge_patch(&role, &json!({"rules": rules}))
        .await?;
    let (failed, report) = wait::until("the right to go", || async {
        Ok(Some(failures("viewer", &namespace).await?).filter(|it| !it.0.is_empty()))
    })
    .await?;
    assert_eq!(failed, ["role member2"]);
    assert_mentions(
        &report,
        &format!("may not get pods/log in namespace {namespace}; apply"),
    );
    Ok(())
}

async fn the_chart_grants_what_rbac_prints(world: &World) -> Result<()> {
    for (grant, flags) in [
        (
            json!({"role": "operator", "namespace": "shop", "users": ["oidc:a: #b", "system:serviceaccount:ci:robot"], "groups": ["no"], "clusters": ["m1", "m2"], "resources": ["widgets.example.com"], "team": "x"}),
            &[
                "--role=operator",
                "--namespace=shop",
                "--user=oidc:a: #b",
                "--user=system:serviceaccount:ci:robot",
                "--group=no",
                "--clusters=m1,m2",
                "--resource=widgets.example.com",
                "--team=x",
            ][..],
        ),
        (
            json!({"role": "viewer", "groups": ["all"]}),
            &["--role=viewer", "--group=all"],
        ),
        (
            json!({"role": "admin", "users": ["root"]}),
            &["--role=admin", "--user=root"],
        ),
    ] {
        for place in ["karmada", "member"] {
            let printed: Vec<Value> =
                serde_saphyr::from_multiple(&rbac(&[flags, &["--for", place]].concat()).await?)?;
            let mut rendered: Vec<Value> = serde_saphyr::from_multiple(
                &crate::chart::render(world, "g", json!({"render": place, "grants": [grant]}))
                    .await?,
            )?;
            rendered.retain(|object| {
                object["metadata"]["labels"]["gateway.karmada.io/role"].is_string()
            });
            let sorted = |mut objects: Vec<Value>| {
                objects.sort_by_key(|object| {
                    json!([object["kind"], object["metadata"]["name"]]).to_string()
                });
                objects
            };
            assert!(printed.len() >= 2);
            assert_eq!(sorted(printed), sorted(rendered), "{place}");
        }
    }
    Ok(())
}

async fn a_grant_that_would_be_wider_or_emptier_than_meant_is_refused(world: &World) -> Result<()> {
    for (flags, mentions) in [
        (
            &["--role=operator", "--user=a", "--namespace="][..],
            "lower-case letters",
        ),
        (
            &["--role=operator", "--user=a", "--clusters="],
            "lower-case letters",
        ),
        (&["--role=operator", "--user="], "is empty"),
        (&["--role=operator"], "at least one --user or --group"),
        (
            &["--role=admin", "--user=a", "--namespace=shop"],
            "use the role operator",
        ),
    ] {
        assert_mentions(
            &rbac(&[flags, &["--for=karmada"]].concat())
                .await
                .unwrap_err(),
            mentions,
        );
    }
    let values = json!({"render": "karmada", "grants": [{"role": "operator", "users": ["a"], "namespaces": ["shop"]}]});
    assert_mentions(
        &crate::chart::render(world, "g", values).await.unwrap_err(),
        "does not take namespaces",
    );
    Ok(())
}

async fn unbound_groups_are_left_out_all_at_once_and_a_refusal_says_so(
    world: &World,
) -> Result<()> {
    let (namespace, pods) = two_pods(world).await?;
    let ann = Team::new(world, "viewer", &namespace).await?;
    let secrets = with(&pods, json!({"type": "secrets"}));
    // Only her bound group may read Secrets.
    let rbac = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}");
    let rules = json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": ["list"]}]);
    let member = world.member("member1");
    member
        .create(
            &format!("{rbac}/roles"),
            &json!({"metadata": {"name": "more"}, "rules": rules}),
        )
        .await?;
    let binding = json!({"metadata": {"name": "more"}, "roleRef": {"kind": "Role", "name": "more"}, "subjects": [{"kind": "Group", "name": ann.group}]});
    member
        .create(&format!("{rbac}/rolebindings"), &binding)
        .await?;
    wait::until("her group's right", || async {
        ann.client
            .ok("ListResources", secrets.clone())
            .await
            .map(Some)
    })
    .await?;

    let groups: Vec<_> = (0..50)
        .map(|number| format!("--group=unbound-{number:02}"))
        .collect();
    let identity = [
        &["--user", &ann.user, "--group", &ann.group][..],
        &Vec::from_iter(groups.iter().map(String::as_str)),
    ]
    .concat();
    let (tap, gateway, _) = world.tapped(Transport::Rest).await?;
    let client = Client::new(&gateway, Transport::Rest, &identity).await?;
    let in_one = with(&secrets, json!({"clusters": ["member1"]}));
    assert_eq!(
        client.ok("ListResources", in_one.clone()).await?["partial"],
        false
    );
    let proxied = tap
        .take_seen()
        .into_iter()
        .filter(|seen| seen.text.contains("/proxy/"));
    let counts = std::collections::BTreeSet::from_iter(
        proxied.map(|seen| seen.headers.get_all("impersonate-group").iter().count()),
    );
    assert_eq!(
        Vec::from_iter(counts),
        [1, 51],
        "she is sent with all her groups, and then with the bound one"
    );
    let elsewhere = client
        .problem(
            "ListResources",
            with(&in_one, json!({"namespace": "default"})),
        )
        .await;
    assert_problem(
        &elsewhere,
        403,
        "FORBIDDEN",
        "the rights of the groups unbound-00",
    );

    let (strict, _) = world
        .gateway_with(Transport::Rest, &["--require-all-groups"])
        .await?;
    let refusal = Client::new(&strict, Transport::Rest, &identity)
        .await?
        .problem("ListResources", in_one)
        .await;
    assert_problem(
        &refusal,
        403,
        "FORBIDDEN",
        r#"may not impersonate the Group "unbound-00""#,
    );
    Ok(())
}

/// Alone, because meanwhile the proxy may act as anyone in that member.
async fn a_grant_to_a_group_alone_lets_in_whoever_joins_it(world: &World) -> Result<()> {
    let (namespace, group, member) = (
        world.unique("app"),
        world.unique("team"),
        world.member("member1"),
    );
    for (cluster, place) in [(world.plane(), "karmada"), (member, "member")] {
        cluster
            .apply(
                &rbac(&[
                    "--role=viewer",
                    "--namespace",
                    &namespace,
                    "--group",
                    &group,
                    "--create-namespace",
                    "--for",
                    place,
                ])
                .await?,
            )
            .await?;
    }
    let pods = json!({"type": "pods", "namespace": namespace, "operationScope": "members", "clusters": ["member1"]});
    let newcomer = Client::new(
        &world.gateway,
        Transport::Rest,
        &["--user=newcomer", "--group", &group],
    )
    .await?;
    wait::until("the grants to hold", || async {
        newcomer.ok("ListResources", pods.clone()).await.map(Some)
    })
    .await?;
    let leaver = world.user(Transport::Rest, "newcomer").await?;
    assert_eq!(
        leaver.problem("ListResources", pods).await["reason"],
        "FORBIDDEN"
    );
    member.delete(&format!("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/karmada-gateway:viewer:{namespace}:any.user")).await
}
