//! A rollback's plan, which is also what its job stores.

use std::collections::BTreeSet;

use karmada_gateway_proto::v1::{
    Finding, ObjectState, PolicyChange, ReleasedObject, RollbackPlan, SkippedObject,
};
use model::key::{Key, Objects, key_of};
use model::markers::CREATED_BY_JOB;
use model::object::Object;
use model::resource_type::ResourceType;
use model::work;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::job::KIND;
use super::needs::{Selection, Wishes};
use super::tidy::{self, Tidying};
use super::withdrawal::{self, Hold};
use super::{hazards, holdings};
use crate::auth::Caller;
use crate::base::concurrent::several_at_once;
use crate::base::error::{Error, Reason, Result};
use crate::engine::gate::refuse_unaccepted;
use crate::engine::holdings::{Holding, Holdings};
use crate::fleet::{ControlPlane, Edit, Fleet};
use crate::jobs::NewJob;
use crate::operations::migration::baseline::Pods;
use crate::operations::migration::checks;
use crate::operations::migration::outline::{self, Instance};
use crate::operations::migration::surroundings::Surroundings;
use crate::operations::migration::worker::Live;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    pub items: Vec<Released>,
    /// The policies that place the objects, and must preserve them meanwhile.
    pub policies: BTreeSet<Key>,
    /// The policies that lose clusters, and those clusters.
    pub narrowed: Vec<(Key, Vec<String>)>,
    /// The policies to delete or trim at the end.
    pub tidied: Vec<Key>,
    /// The policies of the objects that a member rejects.
    pub holds: Vec<Hold>,
    pub findings: Vec<Finding>,
    #[serde(skip)]
    pub deleted: Vec<Key>,
    #[serde(skip)]
    skipped: Vec<SkippedObject>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Released {
    pub key: Key,
    pub template_uid: String,
    pub instances: Vec<Instance>,
    /// It leaves all its clusters, so its template is deleted.
    pub is_whole: bool,
    /// The clusters that keep rejecting Karmada's first write.
    pub rejected_in: Vec<String>,
}

impl Release {
    pub async fn plan(
        fleet: &Fleet,
        caller: &Caller,
        wishes: Wishes,
        accept: &[String],
    ) -> Result<Self> {
        let plane = fleet.control_plane(caller);
        let in_job = wishes
            .job
            .iter()
            .flat_map(|(_, outline)| outline.items())
            .map(|item| &item.key);
        let holdings = holdings::read(
            &plane,
            &wishes.namespace,
            BTreeSet::from_iter(wishes.named.iter().chain(in_job))
                .into_iter()
                .collect(),
        )
        .await?;
        let in_use =
            definitions_in_use(&plane, &Selection::asked_for(&wishes, &holdings), &holdings)
                .await?;
        let Selection { released, skipped } = Selection::make(&wishes, &holdings, &in_use);
        let mut release = Self {
            skipped,
            ..Self::default()
        };
        if released.is_empty() {
            return Ok(release);
        }
        let names = Vec::from_iter(BTreeSet::from_iter(released.values().flatten().cloned()));
        let members = match names.is_empty() {
            true => Vec::new(),
            false => fleet.members(&names).await?,
        };
        refuse_unaccepted(
            &Vec::from_iter(members.iter().filter_map(checks::of_cluster)),
            accept,
        )?;

        let member = |cluster: &str| fleet.member(caller, cluster);
        let placed = Vec::from_iter(released.iter().flat_map(|(key, clusters)| {
            clusters.iter().map(move |cluster| (key, cluster.as_str()))
        }));
        let live = Live::read(member, placed).await?;
        // The job will list pods; a caller who may not is told now.
        Pods::of(member, &live).await?;
        released
            .iter()
            .for_each(|(key, clusters)| release.add(key, clusters, &holdings[key], &live));

        let policies = plane.lookup_all(release.policies.clone()).await?;
        release.check_policies(&released, &holdings, &policies);
        let around =
            Surroundings::read(&plane, Vec::new(), &Vec::from_iter(released.keys())).await?;
        let known: Objects = around
            .policies
            .into_iter()
            .chain(around.overrides)
            .map(|policy| (key_of(&policy), policy))
            .chain(policies)
            .collect();
        // A migration's rollback leaves what people wrote; `release` is asked to clear that too.
        let may_go = |policy: &serde_json::Value| {
            wishes.job.is_none() || !policy.annotation(CREATED_BY_JOB).is_empty()
        };
        for (key, policy) in known.iter().filter(|(_, policy)| may_go(policy)) {
            let tidying = tidy::of(policy, &release.items);
            release
                .deleted
                .extend(matches!(tidying, Some(Tidying::Delete)).then(|| key.clone()));
            release.tidied.extend(tidying.map(|_| key.clone()));
        }
        release.plan_holds(&holdings, &known);
        refuse_unaccepted(&release.findings, accept)?;
        release.rehearse(&plane.rehearsing(true), &known).await?;
        Ok(release)
    }

    fn add(&mut self, key: &Key, clusters: &BTreeSet<String>, holding: &Holding, live: &Live) {
        let first = self
            .items
            .iter()
            .rev()
            .find_map(|item| item.instances.last())
            .map_or(0, |last| last.ordinal + 1);
        let mut rejected_in = Vec::new();
        let instances = clusters.iter().zip(first..).map(|(cluster, ordinal)| {
            let (work, live) = (holding.works.get(cluster), live.get(key, cluster));
            match withdrawal::is_rejected(work, live) {
                true => rejected_in.push(cluster.clone()),
                false => self
                    .findings
                    .extend(hazards::of_release(key, cluster, work, live)),
            }
            Instance {
                cluster: cluster.clone(),
                uid: live.map(|live| live.uid().to_owned()).unwrap_or_default(),
                ordinal,
                is_autoscaled: false,
            }
        });
        let instances = instances.collect();
        self.policies.extend(holding.policy());
        self.items.push(Released {
            key: key.clone(),
            template_uid: holding.binding.text("/spec/resource/uid").to_owned(),
            instances,
            is_whole: *clusters == holding.clusters(),
            rejected_in,
        });
    }

    pub fn rejected(&self) -> impl Iterator<Item = (&Key, &str)> {
        self.items.iter().flat_map(|item| {
            item.rejected_in
                .iter()
                .map(|cluster| (&item.key, cluster.as_str()))
        })
    }

    /// Tries each write, so that a missing right or a protected object fails the plan.
    async fn rehearse(&self, rehearsal: &ControlPlane, policies: &Objects) -> Result<()> {
        let doomed = self
            .items
            .iter()
            .filter(|item| item.is_whole)
            .map(|item| &item.key)
            .chain(&self.deleted);
        let doomed =
            Vec::from_iter(doomed.map(|key| (key, key.kind.stub(&key.namespace, &key.name))));
        several_at_once(
            doomed
                .iter()
                .map(|(key, stub)| rehearsal.delete_same(&key.kind, stub)),
        )
        .await?;
        let unpreserving = self.policies.iter().filter(|key| {
            policies
                .get(key)
                .is_some_and(|policy| !work::preserves(policy))
        });
        let trimmed = self.tidied.iter().filter(|key| !self.deleted.contains(key));
        let works = Vec::from_iter(
            self.rejected()
                .map(|(key, cluster)| withdrawal::work_key(key, cluster)),
        );
        let (patched, nothing) = (
            unpreserving
                .chain(trimmed)
                .chain(&works)
                .chain(self.holds.iter().map(|hold| &hold.policy))
                .chain(self.narrowed.iter().map(|(key, _)| key)),
            json!({}),
        );
        several_at_once(patched.map(|key| {
            rehearsal.write(
                &key.kind,
                (&key.namespace, &key.name),
                Edit::MERGE,
                &nothing,
            )
        }))
        .await
        .map(drop)
    }

    pub fn instances(&self) -> Vec<(&Key, &Instance)> {
        self.items
            .iter()
            .flat_map(|item| item.instances.iter().map(|instance| (&item.key, instance)))
            .collect()
    }

    pub fn locks(&self) -> BTreeSet<String> {
        self.items
            .iter()
            .map(|item| &item.key)
            .chain(&self.policies)
            .map(Key::lock)
            .collect()
    }

    pub fn show(self) -> RollbackPlan {
        let objects = self.items.iter().map(|item| ReleasedObject {
            object: Some(item.key.reference()),
            clusters: item
                .instances
                .iter()
                .map(|instance| instance.cluster.clone())
                .collect(),
            keeps_template: !item.is_whole,
        });
        RollbackPlan {
            objects: objects.collect(),
            skipped: self.skipped,
            findings: self.findings,
            deleted_policies: self.deleted.iter().map(Key::reference).collect(),
            narrowed_policies: self
                .narrowed
                .into_iter()
                .map(|(policy, clusters)| PolicyChange {
                    policy: Some(policy.reference()),
                    clusters,
                })
                .collect(),
        }
    }

    pub fn into_job(self) -> Result<NewJob> {
        let instances = self.instances();
        let pending = instances
            .iter()
            .map(|(key, instance)| instance.report(key, ObjectState::Pending, ""));
        Ok(NewJob {
            kind: KIND,
            clusters: BTreeSet::from_iter(
                instances
                    .iter()
                    .map(|(_, instance)| instance.cluster.clone()),
            )
            .into_iter()
            .collect(),
            objects: outline::results(pending, &self.skipped),
            findings: self.findings.clone(),
            locks: self.locks(),
            input: serde_json::to_value(&self).map_err(Error::internal)?,
        })
    }
}

/// The definitions among the released whose type has templates that stay.
async fn definitions_in_use(
    plane: &ControlPlane,
    selection: &Selection,
    holdings: &Holdings,
) -> Result<BTreeSet<Key>> {
    let mut in_use = BTreeSet::new();
    for key in selection.released.keys().filter(|key| key.is_definition()) {
        let definition = plane.lookup(key).await?.unwrap_or_default();
        let Some(kind) = ResourceType::defined_by(&definition).into_iter().next() else {
            continue;
        };
        let templates = match plane.list_metadata(&kind, "", "").await {
            Err(error) if error.reason == Reason::TypeNotServed => Vec::new(),
            templates => templates?,
        };
        let is_released = |template: &serde_json::Value| {
            let is_it = |other: &&Key| {
                other.kind.is_version_of(&kind)
                    && (&*other.namespace, &*other.name) == (template.namespace(), template.name())
            };
            selection.released.iter().any(|(other, clusters)| {
                is_it(&other)
                    && holdings
                        .get(other)
                        .is_some_and(|it| it.clusters() == *clusters)
            })
        };
        in_use.extend((!templates.iter().all(is_released)).then(|| key.clone()));
    }
    Ok(in_use)
}
