//! Watches of all members: from a list's version, on any replica, and through a member's loss.

use std::collections::BTreeSet;

use karmada_gateway_sandbox::Informer;
use reqwest::Method;

use crate::cache::{FILL, SHORT_STALENESS, add_pod, cached, delete_pod, let_read, two_pods};
use crate::support::*;

#[derive(Clone, Copy, Debug)]
enum Source {
    Cache,
    Live,
}

impl Source {
    fn flag(self) -> &'static str {
        match self {
            Self::Cache => "--cache-memory=64Mi",
            Self::Live => "--cache-memory=0",
        }
    }
}

pub fn register(suite: &mut Suite) {
    each!(
        suite,
        [Source::Cache, Source::Live],
        [
            a_lists_version_starts_a_watch_with_no_gap_on_another_replica,
            an_informer_converges_through_a_members_loss_and_return,
        ]
    );
    tests!(
        suite,
        [
            kubectl_watches_all_members,
            a_failed_members_objects_are_never_reported_as_deleted,
            a_lost_right_is_recorded_and_ends_the_watch,
            a_mirror_that_is_behind_the_client_is_not_listed_from,
        ]
    );
}

const LOST: &str = "/member1/proxy";

fn pods(namespace: &str, query: &str) -> String {
    format!("/kubernetes/members/api/v1/namespaces/{namespace}/pods?{query}")
}

async fn list(client: &Client, namespace: &str, query: &str) -> Result<Value> {
    Ok(client
        .http(Method::GET, &pods(namespace, query))
        .send()
        .await?
        .json()
        .await?)
}

struct Watch {
    response: reqwest::Response,
    unread: Vec<u8>,
    /// Each event so far, other than bookmarks.
    log: Vec<String>,
    version: String,
}

impl Watch {
    async fn from(client: &Client, namespace: &str, query: &str, version: &Value) -> Result<Self> {
        let version = version.as_str().unwrap().to_owned();
        let query = format!("{query}&watch=1&allowWatchBookmarks=1&resourceVersion={version}");
        let response = client
            .http(Method::GET, &pods(namespace, &query))
            .send()
            .await?
            .error_for_status()?;
        Ok(Self {
            response,
            unread: Vec::new(),
            log: Vec::new(),
            version,
        })
    }

    async fn until(&mut self, wanted: &str) -> Result<()> {
        while !self.log.iter().any(|line| line == wanted) {
            let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') else {
                let chunk = tokio::time::timeout(wait::PATIENCE, self.response.chunk()).await;
                let Ok(Ok(Some(chunk))) = chunk else {
                    anyhow::bail!("{wanted} is not in {:?}", self.log)
                };
                self.unread.extend(chunk);
                continue;
            };
            let event: Value = serde_json::from_slice(self.unread.drain(..=end).as_slice())?;
            let (verb, object) = (event["type"].as_str().unwrap(), &event["object"]);
            object["metadata"]["resourceVersion"]
                .as_str()
                .unwrap_or_default()
                .clone_into(&mut self.version);
            let what = object["metadata"]["name"]
                .as_str()
                .or(object["reason"].as_str());
            self.log.extend(what.map(|what| format!("{verb} {what}")));
        }
        Ok(())
    }

    fn without_modifications(&self) -> BTreeSet<&str> {
        self.log
            .iter()
            .map(String::as_str)
            .filter(|line| !line.starts_with("MODIFIED"))
            .collect()
    }
}

async fn a_lists_version_starts_a_watch_with_no_gap_on_another_replica(
    world: &World,
    source: Source,
) -> Result<()> {
    let (namespace, request) = two_pods(world).await?;
    let (first, second) = (world.member("member1"), world.member("member2"));
    let flags = [source.flag()];
    let ((_one, one), (_other, other)) = tokio::try_join!(
        world.gateway_with(Transport::Rest, &flags),
        world.gateway_with(Transport::Rest, &flags)
    )?;
    if let Source::Cache = source {
        tokio::try_join!(
            cached(&one, "ListResources", &request),
            cached(&other, "ListResources", &request)
        )?;
    }
    let selector = "labelSelector=app!%3Dhidden";
    let listed = list(&one, &namespace, selector).await?;
    assert_eq!(
        column(&listed["items"], "/metadata/name"),
        ["a@member1", "b@member2"]
    );
    add_pod(first, &namespace, "b").await?;
    delete_pod(second, &namespace, "b").await?;
    let mut watch = Watch::from(
        &other,
        &namespace,
        selector,
        &listed["metadata"]["resourceVersion"],
    )
    .await?;
    watch.until("ADDED b@member1").await?;
    watch.until("DELETED b@member2").await?;
    assert_eq!(watch.without_modifications().len(), 2, "{:?}", watch.log);

    // From its last event, as a client goes on when its watch ends.
    let mut watch = Watch::from(&one, &namespace, selector, &json!(watch.version)).await?;
    add_pod(first, &namespace, "hidden").await?;
    delete_pod(first, &namespace, "hidden").await?;
    let relabel = json!({"metadata": {"labels": {"app": "hidden"}}});
    first
        .merge_patch(&format!("/api/v1/namespaces/{namespace}/pods/a"), &relabel)
        .await?;
    add_pod(first, &namespace, "c").await?;
    watch.until("ADDED c@member1").await?;
    assert_eq!(
        watch.without_modifications(),
        ["DELETED a@member1", "ADDED c@member1"].into()
    );

    for foreign in ["7", "fleet.00000000-7"] {
        Watch::from(&one, &namespace, "", &json!(foreign))
            .await?
            .until("ERROR Expired")
            .await?;
    }
    Ok(())
}

async fn an_informer_converges_through_a_members_loss_and_return(
    world: &World,
    source: Source,
) -> Result<()> {
    let ((namespace, _), tap) = (two_pods(world).await?, Tap::start(world).await?);
    let (first, second) = (world.member("member1"), world.member("member2"));
    let gateway = world.tls_gateway(&tap.kubeconfig, &[source.flag()]).await?;
    let informer = Informer::start(
        &gateway.kubeconfig(&world.fleet, &[])?,
        ALL_MEMBERS,
        &namespace,
    )
    .await?;
    let until_it_has = async |names: &[&str]| {
        wait::until(&format!("the informer to have {names:?}"), || async {
            let held = informer.names();
            anyhow::ensure!(held.iter().eq(names), "it has {held:?}");
            Ok(Some(()))
        })
        .await
    };
    add_pod(first, &namespace, "stays").await?;
    until_it_has(&["a@member1", "b@member2", "stays@member1"]).await?;
    add_pod(second, &namespace, "watched").await?;
    until_it_has(&["a@member1", "b@member2", "stays@member1", "watched@member2"]).await?;
    informer.take_states();

    let outage = tap.trap(Fault::Status(503), &[LOST]);
    tap.befall(Mishap::Cut, &[LOST, "/pods?"]).await?;
    outage.sprung().await?;
    delete_pod(first, &namespace, "a").await?;
    add_pod(first, &namespace, "c").await?;
    delete_pod(second, &namespace, "b").await?;
    until_it_has(&["a@member1", "stays@member1", "watched@member2"]).await?;
    drop(outage);
    until_it_has(&["c@member1", "stays@member1", "watched@member2"]).await?;
    assert!(
        informer
            .take_states()
            .iter()
            .every(|held| held.contains("stays@member1"))
    );
    Ok(())
}

async fn kubectl_watches_all_members(world: &World) -> Result<()> {
    let (namespace, _) = two_pods(world).await?;
    let (_gateway, kubectl) = world.kubectl(&namespace).await?;
    let mut all = kubectl
        .at(ALL_MEMBERS)
        .start("get pods -w --output-watch-events --chunk-size 1")
        .await?;
    let mut one = kubectl
        .at("gateway-cluster-member2")
        .start("get pod b -w --output-watch-events")
        .await?;
    all.until(&["ADDED", "b@member2"]).await?;
    one.until(&["ADDED", " b "]).await?;
    add_pod(world.member("member3"), &namespace, "b").await?;
    assert_eq!(
        words(&all.until(&["ADDED"]).await?)[0][1..3],
        ["b@member3", "member3"]
    );
    delete_pod(world.member("member2"), &namespace, "b").await?;
    all.until(&["DELETED", "b@member2"]).await?;
    one.until(&["DELETED", " b "]).await.map(drop)
}

async fn a_failed_members_objects_are_never_reported_as_deleted(world: &World) -> Result<()> {
    let (namespace, _) = two_pods(world).await?;
    let (tap, _gateway, client) = world
        .tapped_with(Transport::Rest, &[Source::Live.flag()])
        .await?;
    let version = list(&client, &namespace, "").await?["metadata"]["resourceVersion"].take();
    let mut watch = Watch::from(&client, &namespace, "", &version).await?;
    let outage = tap.trap(Fault::Status(503), &[LOST]);
    tap.befall(Mishap::Cut, &[LOST, "/pods?"]).await?;
    outage.sprung().await?;

    let response = client
        .http(Method::GET, &pods(&namespace, ""))
        .send()
        .await?;
    assert_mentions(
        response.headers()["warning"].to_str()?,
        "member1 is left out",
    );
    let partial: Value = response.json().await?;
    assert_eq!(column(&partial["items"], "/metadata/name"), ["b@member2"]);
    let watch_partial = || {
        Watch::from(
            &client,
            &namespace,
            "",
            &partial["metadata"]["resourceVersion"],
        )
    };
    let mut late = watch_partial().await?;
    // An informer of client-go lists again with the version that it has.
    let again = list(
        &client,
        &namespace,
        &format!("resourceVersion={}", version.as_str().unwrap()),
    )
    .await?;
    assert_eq!(again["code"], 503, "{again}");

    // The expiry of one member waits for the return of the other, while a third goes on.
    tap.befall(Mishap::Gone, &["/member2/proxy", "/pods?"])
        .await?;
    late.until("ERROR Expired").await?;
    let mut late = watch_partial().await?;
    add_pod(world.member("member3"), &namespace, "c").await?;
    watch.until("ADDED c@member3").await?;
    assert_eq!(watch.without_modifications(), ["ADDED c@member3"].into());
    drop(outage);
    watch.until("ERROR Expired").await?;
    late.until("ADDED a@member1").await
}

async fn a_lost_right_is_recorded_and_ends_the_watch(world: &World) -> Result<()> {
    let ((namespace, _), user) = (two_pods(world).await?, world.unique("watcher"));
    for member in ["member1", "member2"] {
        let_read(world, &user, member, &namespace, &["list", "watch"]).await?;
    }
    let (gateway, admin) = world
        .gateway_with(Transport::Rest, &[SHORT_STALENESS])
        .await?;
    let client = Client::new(&gateway, Transport::Rest, &["--user", &user]).await?;
    for (member, end) in [("member1", "ERROR Expired"), ("member2", "ERROR Forbidden")] {
        let listed = list(&client, &namespace, "").await?;
        let again = format!(
            "resourceVersion={}",
            listed["metadata"]["resourceVersion"].as_str().unwrap()
        );
        let mut watch = Watch::from(
            &client,
            &namespace,
            "",
            &listed["metadata"]["resourceVersion"],
        )
        .await?;
        world
            .member(member)
            .delete(&format!(
                "/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/rolebindings"
            ))
            .await?;
        watch.until(end).await?;
        assert_eq!(watch.without_modifications(), [end].into());
        if member == "member1" {
            assert_eq!(list(&client, &namespace, &again).await?["code"], 503);
            wait::until("the refusal to count as lasting", || async {
                Ok((list(&client, &namespace, &again).await?["kind"] == "PodList").then_some(()))
            })
            .await?;
        }
    }
    let search = json!({"operation": ["KubernetesWatch"], "outcome": ["PARTLY_FORBIDDEN"]});
    wait::until("both refusals to be recorded", || async {
        let records = admin
            .ok("ListAuditRecords", search.clone())
            .await?
            .to_string();
        Ok(["member1: ", "member2: "]
            .iter()
            .every(|member| records.contains(member))
            .then_some(()))
    })
    .await
}

async fn a_mirror_that_is_behind_the_client_is_not_listed_from(world: &World) -> Result<()> {
    let ((namespace, request), first) = (two_pods(world).await?, world.member("member1"));
    let (_one, ahead) = world
        .gateway_with(Transport::Rest, &[Source::Live.flag()])
        .await?;
    let (tap, _other, behind) = world
        .tapped_with(Transport::Rest, &["--cache-staleness=5m"])
        .await?;
    cached(&behind, "ListResources", &request).await?;
    tap.befall(Mishap::Silence, &[LOST, FILL]).await?;
    add_pod(first, &namespace, "listed").await?;
    let version = list(&ahead, &namespace, "").await?["metadata"]["resourceVersion"].take();
    let names = async |query: &str| {
        anyhow::Ok(list(&behind, &namespace, query).await?["items"].to_string())
    };
    assert!(!names("").await?.contains("listed@member1"));
    assert_mentions(
        &names(&format!("resourceVersion={}", version.as_str().unwrap())).await?,
        "listed@member1",
    );
    Ok(())
}
