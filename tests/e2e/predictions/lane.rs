//! One namespace, whose edits are made one at a time and each judged once Karmada has settled.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::ensure;
use fastrand::Rng;
use tokio::time::Instant;

use super::cases::{Case, Surroundings};
use super::edits::Edit;
use super::objects::{DEPLOYMENTS, Generator};
use super::rule::mismatches;
use super::sentinel::Sentinel;
use super::state::{POLICY_API, State};
use super::tally::Tally;
use crate::support::*;

/// How long a predicted effect may take after Karmada seems to have settled, as when it retries a conflict.
const EFFECT_PATIENCE: Duration = Duration::from_secs(10);
const SETTLING_PATIENCE: Duration = Duration::from_secs(60);

pub struct Lane<'a> {
    world: &'a World,
    sentinel: &'a Sentinel<'a>,
    generator: Generator,
    pub surroundings: Surroundings,
    /// As it was when it last settled.
    state: State,
    last_edit: String,
    pub tally: Tally,
}

impl<'a> Lane<'a> {
    /// In some lanes a member lacks the namespace, and in some it has an unmanaged namesake.
    pub async fn new(
        world: &'a World,
        sentinel: &'a Sentinel<'a>,
        clusters: &[Value],
        index: usize,
        rng: Rng,
    ) -> Result<Self> {
        let namespace = world.unique("lane");
        let metadata = json!({"name": namespace, "labels": {"namespace.karmada.io/skip-auto-propagation": "true"}});
        let members = &world.fleet.members()[..if index % 6 == 5 { 2 } else { 3 }];
        let mut namespaces = BTreeMap::new();
        for cluster in members.iter().chain([world.plane()]) {
            let created = cluster
                .create("/api/v1/namespaces", &json!({"metadata": metadata}))
                .await?;
            namespaces.insert(cluster.name().to_owned(), created);
        }
        let definition = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/propagationpolicies.policy.karmada.io";
        let schema = world.plane().get(definition).await?.to_string();
        let knows_overflow =
            schema.contains("overflowAffinities") || !schema.contains("affinityName");
        let mut generator = Generator {
            rng,
            namespace,
            knows_overflow,
        };
        if index % 3 == 1 {
            members[1]
                .apply_object(&generator.create("Deployment", DEPLOYMENTS[0]))
                .await?;
        }
        let mut lane = Self {
            world,
            sentinel,
            generator,
            surroundings: Surroundings {
                clusters: clusters.to_vec(),
                namespaces,
            },
            state: State::default(),
            last_edit: String::new(),
            tally: Tally::default(),
        };
        lane.state = lane.settled().await?;
        Ok(lane)
    }

    pub async fn step(&mut self, client: &Client) -> Result<()> {
        self.expect_rest().await?;
        let edit = self.generator.edit(&self.state);
        self.tally.edits += 1;
        match edit.send(client).await {
            Ok(answer) => self.judge(&edit, &answer).await,
            Err(refusal) => {
                self.fail(format!("{edit}\n    {refusal}"));
                self.state = self.settled().await?;
                Ok(())
            }
        }
    }

    /// Looks again, to catch what changed after the last edit was judged.
    pub async fn expect_rest(&mut self) -> Result<()> {
        let now = self.read(&self.state).await?;
        if now.is_same_as(&self.state) {
            self.state = now;
            return Ok(());
        }
        let now = self.settled().await?;
        for late in mismatches(&[], &self.state.changes_to(&now)) {
            self.fail(format!("long after {}\n    {}", self.last_edit, late.text));
        }
        self.state = now;
        Ok(())
    }

    pub async fn judge(&mut self, edit: &Edit, answer: &Value) -> Result<()> {
        self.last_edit = edit.to_string();
        let entries = answer["impact"].as_array().into_iter().flatten();
        let impact: Vec<_> = entries
            .filter(|entry| entry["object"]["namespace"] == self.generator.namespace)
            .cloned()
            .collect();
        let deadline = Instant::now() + EFFECT_PATIENCE;
        let (after, observed, found) = loop {
            let after = self.settled().await?;
            let observed = self.state.changes_to(&after);
            let found = mismatches(&impact, &observed);
            if Instant::now() > deadline || !found.iter().any(|mismatch| mismatch.is_predicted) {
                break (after, observed, found);
            }
        };
        self.tally.count(&impact);
        let case = Case::new(
            &edit.sort,
            &self.surroundings,
            &self.state,
            answer,
            &observed,
        );
        if found.is_empty() {
            self.tally.true_cases.push(case);
        } else {
            self.tally.false_cases.push(case);
            let lines: Vec<_> = found.into_iter().map(|mismatch| mismatch.text).collect();
            self.fail(format!("{}\n    {}", self.last_edit, lines.join("\n    ")));
        }
        self.state = after;
        self.clear_hung_works().await
    }

    pub fn fail(&mut self, what: String) {
        let (namespace, edit) = (&self.generator.namespace, self.tally.edits);
        println!("{namespace}, edit {edit}: {what}");
        self.tally.failures += 1;
    }

    pub async fn remove(&self) -> Result<()> {
        let (plane, namespace) = (self.world.plane(), &self.generator.namespace);
        plane
            .delete(&format!(
                "{POLICY_API}/clusterpropagationpolicies/{namespace}"
            ))
            .await?;
        plane
            .delete(&format!("/api/v1/namespaces/{namespace}"))
            .await
    }

    /// A hung Work would keep its object from that member for the rest of the run.
    async fn clear_hung_works(&mut self) -> Result<()> {
        let mut works = self
            .state
            .works
            .iter()
            .filter(|(place, work)| self.state.hangs(place, work))
            .peekable();
        if works.peek().is_none() {
            return Ok(());
        }
        for (_, work) in works {
            let plane = self.world.plane();
            let path = plane.path_of(work).await?;
            plane
                .merge_patch(
                    &path,
                    &json!({"spec": {"preserveResourcesOnDeletion": false}}),
                )
                .await?;
        }
        self.state = self.settled().await?;
        Ok(())
    }

    /// The state once no controller has work left in it, and a pass of the sentinel has changed nothing.
    async fn settled(&self) -> Result<State> {
        let deadline = Instant::now() + SETTLING_PATIENCE;
        self.sentinel.pass().await?;
        let mut earlier = self.read(&self.state).await?;
        loop {
            self.sentinel.pass().await?;
            let state = self.read(&earlier).await?;
            let unfinished = state.unfinished();
            if unfinished.is_none() && state.is_same_as(&earlier) {
                return Ok(state);
            }
            let culprit = unfinished
                .as_deref()
                .unwrap_or("something that keeps changing");
            ensure!(
                Instant::now() < deadline,
                "Karmada did not settle, because of {culprit}, after {}",
                self.last_edit
            );
            earlier = state;
        }
    }

    async fn read(&self, earlier: &State) -> Result<State> {
        State::read(self.world, &self.generator.namespace, earlier).await
    }
}
