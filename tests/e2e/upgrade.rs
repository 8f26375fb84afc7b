//! What the first release left unfinished is finished by this build.
//!
//! `fixtures/release-1` was recorded with the binary of commit 78ce189 on Karmada 1.18, once for each
//! database. Through its API, it was asked for:
//!
//! - a migration of the Deployment `first`, which waits for approval;
//! - a pause of `s1`, which shares the policy `team` with `s2`, and whose image was then edited;
//! - a rollout of a new image of `web`, which waits for approval of its second wave.
//!
//! `store.sql` is the output of `sqlite3 .dump`, or of `pg_dump --inserts` less its comments and session
//! settings. `objects.jsonl` has what the clusters held, less statuses and whatever controllers make.
//! Never edit them to make a test pass: they are what users have.

use std::collections::BTreeMap;
use std::path::Path;

use aws_lc_rs::digest::{SHA256, digest};
use sqlx::{AnyConnection, AssertSqlSafe, Connection};

use crate::support::*;

const POLICY_ID: &str = "propagationpolicy.karmada.io/permanent-id";
const IMAGE: &str = "/spec/template/spec/containers/0/image";
const OLD_IMAGE: &str = "images.example.com/app:1";
const NEW_IMAGE: &str = "images.example.com/app:2";

pub fn register(suite: &mut Suite) {
    each!(
        suite,
        Database::BOTH,
        [jobs_and_a_pause_of_the_first_release_are_finished]
    );
}

async fn jobs_and_a_pause_of_the_first_release_are_finished(
    world: &World,
    database: Database,
) -> Result<()> {
    let name = format!("{database:?}").to_lowercase();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("e2e/fixtures/release-1")
        .join(&name);
    let mut site = Site {
        world,
        legacy: format!("upgrade-{name}-legacy"),
        team: format!("upgrade-{name}-team"),
        replacements: BTreeMap::new(),
    };
    site.restore(&std::fs::read_to_string(fixture.join("objects.jsonl"))?)
        .await?;
    let home = world.home(database).await?;
    std::fs::create_dir(&home.dir)?;
    let url = match database {
        Database::Sqlite => format!("sqlite:{}?mode=rwc", home.dir.join("gateway.db").display()),
        Database::Postgres => home.args.last().unwrap().clone(),
    };
    load(
        &url,
        site.translate(&std::fs::read_to_string(fixture.join("store.sql"))?),
    )
    .await?;

    let gateway = home.start(world.plane().kubeconfig()).await?;
    let client = Client::new(&gateway, Transport::Rest, &[]).await?;
    approve_the_migration(&site, &client).await?;
    resume_the_pause(&site, &client).await?;
    approve_the_rollout(&site, &client).await?;
    let pauses = client
        .ok("ListPauses", json!({"namespace": site.team}))
        .await?;
    assert_eq!(pauses["items"], json!([]));
    Ok(())
}

async fn approve_the_migration(site: &Site<'_>, client: &Client) -> Result<()> {
    let member = site.world.member("member1");
    let pods = format!("/api/v1/namespaces/{}/pods", site.legacy);
    let before = member.get(&pods).await?;
    let managed = async || {
        let path = format!(
            "/apis/apps/v1/namespaces/{}/deployments?labelSelector=karmada.io/managed",
            site.legacy
        );
        anyhow::Ok(column(&member.get(&path).await?["items"], "/metadata/name").join(" "))
    };
    assert_eq!(managed().await?, "");

    let job = approve(client, "migration").await?;
    assert_eq!(column(&job["objects"], "/state"), ["managed"; 2]);
    assert_eq!(managed().await?, "first");
    assert_eq!(
        column(&member.get(&pods).await?["items"], "/metadata/uid"),
        column(&before["items"], "/metadata/uid")
    );
    Ok(())
}

async fn resume_the_pause(site: &Site<'_>, client: &Client) -> Result<()> {
    let pauses = client
        .ok("ListPauses", json!({"namespace": site.team}))
        .await?;
    let mut pauses = pauses["items"].as_array().unwrap().iter();
    let pause = pauses
        .find(|pause| pause["reason"] == "freeze")
        .expect("the pause is not listed");
    assert_eq!(site.images("s1").await?, [OLD_IMAGE; 2]);

    crate::pausing::resume(client, json!({"pauseId": pause["id"]})).await?;
    site.until_images("s1", [NEW_IMAGE; 2]).await?;
    let policies = format!(
        "/apis/policy.karmada.io/v1alpha1/namespaces/{}/propagationpolicies",
        site.team
    );
    wait::until("s1 to return to the shared policy", || async {
        let plane = site.world.plane();
        let template = plane.get(&site.deployment("s1")).await?;
        let is_back =
            template["metadata"]["annotations"]["propagationpolicy.karmada.io/name"] == "team";
        let policies = plane.get(&policies).await?;
        Ok(
            (is_back && column(&policies["items"], "/metadata/name") == ["team", "web"])
                .then_some(()),
        )
    })
    .await
}

async fn approve_the_rollout(site: &Site<'_>, client: &Client) -> Result<()> {
    assert_eq!(site.images("web").await?, [NEW_IMAGE, OLD_IMAGE]);
    let job = approve(client, "rollout").await?;
    assert_eq!(column(&job["objects"], "/state"), ["healthy"; 2]);
    assert_eq!(site.images("web").await?, [NEW_IMAGE; 2]);
    Ok(())
}

/// Approves the one job of a kind, and returns it once it has succeeded.
async fn approve(client: &Client, kind: &str) -> Result<Value> {
    let jobs = client.ok("ListJobs", json!({})).await?;
    let mut jobs = jobs["items"].as_array().unwrap().iter();
    let job = jobs
        .find(|job| job["kind"] == kind)
        .expect("the job is not listed");
    assert_eq!(job["state"], "waiting", "{job}");
    client.run("ApproveJob", json!({"id": job["id"]})).await
}

async fn load(url: &str, dump: String) -> Result<()> {
    sqlx::any::install_default_drivers();
    let mut connection = AnyConnection::connect(url).await?;
    sqlx::raw_sql(AssertSqlSafe(dump))
        .execute(&mut connection)
        .await?;
    Ok(connection.close().await?)
}

/// The recording's two namespaces, in this fleet.
struct Site<'a> {
    world: &'a World,
    legacy: String,
    team: String,
    /// For each recorded value that only a server can assign, the one that it has assigned here.
    replacements: BTreeMap<String, String>,
}

impl Site<'_> {
    /// The team's workloads first run unpaused on the old image, as they did before the recording.
    async fn restore(&mut self, lines: &str) -> Result<()> {
        let mut edited = Vec::new();
        for line in lines.lines() {
            let line: Value = serde_json::from_str(line)?;
            let mut object = line["object"].clone();
            if object["metadata"]["namespace"] == self.team {
                edited.push(object.clone());
                object["spec"].as_object_mut().unwrap().remove("suspension");
                if let Some(image) = object.pointer_mut(IMAGE) {
                    *image = OLD_IMAGE.into();
                }
            }
            let stored = self.put(line["cluster"].as_str().unwrap(), &object).await?;
            self.learn(&line["object"], &stored);
        }
        self.until_running("member1", &self.legacy, 2).await?;
        for member in &MEMBERS[..2] {
            self.until_running(member, &self.team, 6).await?;
        }
        let (templates, policies): (Vec<_>, Vec<_>) = edited
            .iter()
            .partition(|object| object["kind"] == "Deployment");
        for policy in policies {
            self.put("karmada", policy).await?;
        }
        self.until_held(&self.legacy, "", 2).await?;
        self.until_held(&self.team, "", 3).await?;
        for template in templates {
            self.put("karmada", template).await?;
        }
        self.until_held(&self.team, NEW_IMAGE, 3).await?;
        self.until_images("web", [NEW_IMAGE, OLD_IMAGE]).await
    }

    async fn put(&self, cluster: &str, recorded: &Value) -> Result<Value> {
        let mut object: Value = serde_json::from_str(&self.translate(&recorded.to_string()))?;
        object["metadata"].as_object_mut().unwrap().remove("uid");
        if object["kind"] == "PropagationPolicy"
            && object["metadata"]["labels"] == recorded["metadata"]["labels"]
        {
            object["metadata"]["labels"]
                .as_object_mut()
                .unwrap()
                .remove(POLICY_ID);
        }
        let cluster = self
            .world
            .fleet
            .member(cluster)
            .unwrap_or(self.world.plane());
        cluster.apply_object(&object).await?;
        // The stand-in gives a policy its ID only after storing it.
        let path = cluster.path_of(&object).await?;
        wait::until("the policy to have an ID", || async {
            let stored = cluster.get(&path).await?;
            let lacks_id = stored["kind"] == "PropagationPolicy"
                && stored["metadata"]["labels"][POLICY_ID].is_null();
            Ok((!lacks_id).then_some(stored))
        })
        .await
    }

    fn learn(&mut self, recorded: &Value, stored: &Value) {
        let [old, new] = [recorded, stored].map(|object| &object["metadata"]);
        let mut pairs = vec![(&old["uid"], &new["uid"])];
        if recorded["kind"] == "PropagationPolicy" {
            pairs.push((&old["labels"][POLICY_ID], &new["labels"][POLICY_ID]));
        }
        for (old, new) in pairs {
            self.replacements.insert(
                old.as_str().unwrap().to_owned(),
                new.as_str().unwrap().to_owned(),
            );
        }
        if recorded["kind"] == "Deployment" && old["name"] == "web" {
            self.replacements.insert(
                fingerprint(&old["uid"], recorded),
                fingerprint(&new["uid"], recorded),
            );
        }
    }

    fn translate(&self, recorded: &str) -> String {
        let replacements = self.replacements.iter();
        replacements.fold(recorded.to_owned(), |text, (old, new)| {
            text.replace(old, new)
        })
    }

    fn deployment(&self, name: &str) -> String {
        format!("/apis/apps/v1/namespaces/{}/deployments/{name}", self.team)
    }

    /// In member1 and member2.
    async fn images(&self, name: &str) -> Result<Vec<Value>> {
        let mut images = Vec::new();
        for member in &MEMBERS[..2] {
            let live = self
                .world
                .member(member)
                .get(&self.deployment(name))
                .await?;
            images.extend(live.pointer(IMAGE).cloned());
        }
        Ok(images)
    }

    async fn until_images(&self, name: &str, wanted: [&str; 2]) -> Result<()> {
        wait::until(&format!("{name} to run {wanted:?}"), || async {
            Ok((self.images(name).await? == wanted).then_some(()))
        })
        .await
    }

    async fn until_running(&self, member: &str, namespace: &str, count: usize) -> Result<()> {
        let path = format!("/api/v1/namespaces/{namespace}/pods");
        wait::until(&format!("the pods of {namespace} to run"), || async {
            let pods = self.world.member(member).get(&path).await?;
            Ok((column(&pods["items"], "/status/phase") == vec!["Running"; count]).then_some(()))
        })
        .await
    }

    /// Waits for so many suspended Works whose manifests have this part.
    async fn until_held(&self, namespace: &str, part: &str, count: usize) -> Result<()> {
        wait::until(&format!("{count} held Works in {namespace}"), || async {
            let works = self
                .world
                .plane()
                .get("/apis/work.karmada.io/v1alpha1/works")
                .await?;
            let held = works["items"].as_array().unwrap().iter().filter(|work| {
                let manifest = &work["spec"]["workload"]["manifests"][0];
                work["spec"]["suspendDispatching"] == true
                    && manifest["metadata"]["namespace"] == namespace
                    && manifest.to_string().contains(part)
            });
            Ok((held.count() == count).then_some(()))
        })
        .await
    }
}

/// How the first release tells that a template has changed under a rollout. It covers the UID, so it
/// cannot be restored as recorded.
fn fingerprint(uid: &Value, template: &Value) -> String {
    let mut content = template.clone();
    let metadata = &template["metadata"];
    content["metadata"] = json!({"name": metadata["name"], "namespace": metadata["namespace"], "labels": {"app": metadata["name"]}});
    content["spec"].as_object_mut().unwrap().remove("replicas");
    let hash = digest(&SHA256, json!([uid, content]).to_string().as_bytes());
    hash.as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
