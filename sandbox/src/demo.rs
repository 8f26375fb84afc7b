//! The guided tour behind `./dev demo`.

mod apps;

use std::{collections::BTreeMap, io::Write};

use anyhow::{Context, Result, ensure};
use reqwest::{Method, RequestBuilder, Response};
use serde_json::{Value, json};

use crate::{Cluster, Fleet, Gateway, mirror::lines, object::Object};
use apps::{App, BILLING, SEARCH, SHOP};

/// Installs the sample apps, migrates one, checks that its pods stayed, and prints lines to try.
pub async fn run(fleet: &Fleet, gateway: &Gateway, out: &mut (impl Write + Send)) -> Result<()> {
    let members = fleet.members();
    ensure!(!members.is_empty(), "the demo needs a member");
    let [first, second, third] = [0, 1, 2].map(|index| &members[index % members.len()]);
    writeln!(out, "\nSample apps, running outside Karmada:")?;
    tokio::try_join!(
        SHOP.install(first),
        BILLING.install(second),
        SEARCH.install(third)
    )?;
    for (app, member) in [(SHOP, first), (BILLING, second), (SEARCH, third)] {
        writeln!(
            out,
            "  {}  {}/{}",
            member.name(),
            app.namespace,
            app.deployment
        )?;
    }

    let api = Api {
        http: reqwest::Client::builder().no_proxy().build()?,
        url: gateway.url(),
        token: gateway.token(&["--ttl", "24h"])?,
    };
    let before = SHOP.pod_uids_by_name(first).await?;
    migrate(&api, first, out).await?;
    ensure!(
        SHOP.is_managed(first).await?,
        "the job succeeded, but Karmada does not manage the app"
    );
    show_same_pods(&before, &SHOP.pod_uids_by_name(first).await?, out)?;
    suggest(&api, second, out)
}

struct Api<'a> {
    http: reqwest::Client,
    url: &'a str,
    token: String,
}

impl Api<'_> {
    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http
            .request(method, format!("{}{path}", self.url))
            .bearer_auth(&self.token)
    }
}

async fn send(request: RequestBuilder) -> Result<Response> {
    let response = request.send().await.context("cannot reach the gateway")?;
    let status = response.status();
    ensure!(
        status.is_success(),
        "the gateway answered {status}: {}",
        response.text().await?
    );
    Ok(response)
}

fn migration_of(app: &App, member: &Cluster) -> Value {
    let resources = json!([{"type": "deploy", "name": app.deployment}]);
    json!({"clusters": [member.name()], "namespace": app.namespace, "resources": resources})
}

async fn migrate(api: &Api<'_>, member: &Cluster, out: &mut (impl Write + Send)) -> Result<()> {
    let request = migration_of(&SHOP, member);
    writeln!(out, "\nPOST /v1/migrations {request}")?;
    let job: Value = send(api.request(Method::POST, "/v1/migrations").json(&request))
        .await?
        .json()
        .await?;
    let path = format!("/v1/jobs/{}", job["id"].text());

    let mut stream = lines(send(api.request(Method::GET, &format!("{path}/events"))).await?);
    while let Some(line) = stream.next_line().await? {
        if let Some(data) = line.strip_prefix("data:") {
            let event: Value = serde_json::from_str(data)?;
            let stage = event["step"]
                .as_str()
                .filter(|step| !step.is_empty())
                .unwrap_or("job");
            writeln!(out, "  {stage:<7} {}", event["message"].text())?;
        }
    }
    let job: Value = send(api.request(Method::GET, &path)).await?.json().await?;
    ensure!(
        job["state"] == "succeeded",
        "the migration is {}: {}",
        job["state"],
        job["error"]
    );
    Ok(())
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

fn suggest(api: &Api<'_>, member: &Cluster, out: &mut impl Write) -> Result<()> {
    let Api { url, token, .. } = api;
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

In another terminal:

  TOKEN={token}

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
