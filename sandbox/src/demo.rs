//! The guided tour behind `./dev demo`.

mod apps;
mod moving;
mod release;

use std::{collections::BTreeMap, io::Write, path::Path};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::{
    Cluster, Fleet, Gateway,
    client::{Client, ensure_succeeded},
    object::Object,
    programs,
};
use apps::{App, BILLING, SEARCH, SHOP};

/// Installs the sample apps, migrates one, checks that its pods stayed, and prints lines to try.
pub async fn run(fleet: &Fleet, gateway: &Gateway, out: &mut (impl Write + Send)) -> Result<()> {
    let members = fleet.members();
    ensure!(!members.is_empty(), "the demo needs a member");
    let [first, second, third] = [0, 1, 2].map(|index| &members[index % members.len()]);
    writeln!(out, "\nSample apps, running outside Karmada:")?;
    let apps = [
        (SHOP, first),
        (BILLING, second),
        (SEARCH, second),
        (SEARCH, third),
    ];
    try_join_all(apps.iter().map(|(app, member)| app.install(member))).await?;
    // So that a plan for both clusters has a difference to show.
    let larger = json!({"spec": {"replicas": 3, "minReadySeconds": 5}});
    third
        .merge_patch(
            "/apis/apps/v1/namespaces/demo-search/deployments/crawler",
            &larger,
        )
        .await?;
    for (app, member) in apps {
        writeln!(
            out,
            "  {}  {}/{}",
            member.name(),
            app.namespace,
            app.deployment
        )?;
    }

    let api = Client::of(gateway)?;
    let before = SHOP.pod_uids_by_name(first).await?;
    migrate(&api, first, out).await?;
    ensure!(
        SHOP.is_managed(first).await?,
        "the job succeeded, but Karmada does not manage the app"
    );
    show_same_pods(&before, &SHOP.pod_uids_by_name(first).await?, out)?;
    if members.len() > 1 {
        moving::move_one(fleet, &api, [first, second], out).await?;
    }
    release::pause_one(fleet, &api, out).await?;
    suggest(
        &api,
        &shell_variables(fleet, &api.url, &api.token),
        second,
        out,
    )
}

/// The shell lines that `docs/tutorial.md` starts from. They give kubectl a context for each cluster.
pub fn shell_variables(fleet: &Fleet, url: &str, token: &str) -> String {
    let clusters = std::iter::once(fleet.control_plane()).chain(fleet.members());
    let kubeconfigs: Vec<_> = clusters
        .map(|cluster| quoted(cluster.kubeconfig()))
        .collect();
    format!(
        "  GATEWAY={url}\n  TOKEN={token}\n  export KUBECONFIG={}",
        kubeconfigs.join(":")
    )
}

fn quoted(path: &Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', r"'\''"))
}

fn migration_of(app: &App, member: &Cluster) -> Value {
    let resources = json!([{"type": "deploy", "name": app.deployment}]);
    json!({"clusters": [member.name()], "namespace": app.namespace, "resources": resources})
}

async fn migrate(api: &Client, member: &Cluster, out: &mut (impl Write + Send)) -> Result<()> {
    let request = migration_of(&SHOP, member);
    writeln!(out, "\nPOST /v1/migrations {request}")?;
    let job = api.post("/v1/migrations", &request).await?;
    let show = |event: Value| {
        let stage = Some(event["step"].text())
            .filter(|step| !step.is_empty())
            .unwrap_or("job");
        writeln!(out, "  {stage:<7} {}", event["message"].text())?;
        Ok(true)
    };
    api.follow(&job, show).await?;
    ensure_succeeded(&api.ended(&job).await?)
}

type PodUids = BTreeMap<String, String>;

fn show_same_pods(before: &PodUids, after: &PodUids, out: &mut impl Write) -> Result<()> {
    ensure!(
        !before.is_empty() && before == after,
        "the pods were {before:?}, and are now {after:?}"
    );
    writeln!(
        out,
        "\nKarmada now manages {}. Its {} pods are the same ones:",
        SHOP.deployment,
        after.len()
    )?;
    for (name, uid) in after {
        writeln!(out, "  {name}  UID before and after: {uid}")?;
    }
    Ok(())
}

fn suggest(api: &Client, variables: &str, member: &Cluster, out: &mut impl Write) -> Result<()> {
    let Client { url, token, .. } = api;
    let address = url.trim_start_matches("http://");
    let migration = migration_of(&BILLING, member);
    let mut dry_run = migration.clone();
    dry_run["dryRun"] = true.into();
    let curl = r#"curl -sS -H "Authorization: Bearer $TOKEN""#;
    let post = "-H 'Content-Type: application/json' -d";
    let grpcurl = r#"grpcurl -plaintext -H "Authorization: Bearer $TOKEN""#;
    let pods = json!({
        "type": "pods", "namespace": SHOP.namespace, "operationScope": "OPERATION_SCOPE_MEMBERS",
    });
    let next = BILLING.deployment;
    Ok(writeln!(
        out,
        "
Gateway   {url}
Explorer  {url}/docs
Console   {url}/console/#token={token}

In another terminal, paste these lines:

{variables}

Then follow docs/tutorial.md, or try these calls:

  # Every Deployment in the fleet
  {curl} '{url}/v1/resources/deploy?operationScope=all'

  # What migrating {next} would create; this writes nothing
  {curl} -H 'Accept: application/yaml' {post} '{dry_run}' {url}/v1/migrations

  # Migrate it, and look at the newest job
  {curl} {post} '{migration}' {url}/v1/migrations
  {curl} '{url}/v1/jobs?pageSize=1'

  # gRPC, on the same port
  {grpcurl} {address} karmada.gateway.v1.ClusterService/ListClusters
  {grpcurl} -d '{pods}' {address} karmada.gateway.v1.ResourceService/ListResources"
    )?)
}

/// Prints kubectl lines to try. kubectl sends a token only over TLS, so they go to the replica that this returns.
pub async fn suggest_kubectl(
    fleet: &Fleet,
    gateway: &Gateway,
    out: &mut impl Write,
) -> Result<Gateway> {
    let (replica, kubectl) =
        tokio::try_join!(gateway.replica_with_tls(fleet), programs::find("kubectl"))?;
    let kubectl = format!(
        "{} --kubeconfig {}",
        quoted(&kubectl),
        quoted(&replica.kubeconfig(fleet, &["--ttl", "24h"])?)
    );
    let App {
        namespace,
        deployment,
        ..
    } = SHOP;
    writeln!(
        out,
        "
  # kubectl: all members as one cluster, and what a write would do in each
  {kubectl} --context gateway-members get pods -A
  {kubectl} -n {namespace} scale deploy/{deployment} --replicas 4 --dry-run=server"
    )?;
    Ok(replica)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replaced_or_missing_pod_fails_the_demo() {
        let pod = |uid: &str| PodUids::from([("web-0".to_owned(), uid.to_owned())]);
        let passes = |before, after| show_same_pods(&before, &after, &mut Vec::new()).is_ok();
        assert!(passes(pod("a"), pod("a")));
        assert!(!passes(pod("a"), pod("b")));
        assert!(!passes(PodUids::new(), PodUids::new()));
    }
}
