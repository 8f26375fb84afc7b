//! What is wrong now. `model::trouble` has the rules, and this finds what they judge, mostly in the index.
//!
//! A `Checkup` goes on without any part that cannot be read, and says so. Its `overrides` and the members' `strays` have modules of their own.

mod overrides;
mod strays;

use std::time::{Duration, Instant};

use futures::future::join_all;
use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::{
    Consistency, FleetHealth, GetHealthRequest, HealthCount, HealthItem, Job, ListPausesResponse,
};
use model::cluster::Cluster;
use model::cluster_set::ClusterSet;
use model::index::{BINDINGS, Index, Mark, PLACING, TEMPLATES};
use model::key::Key;
use model::kinds::CLUSTERS;
use model::labels::check_namespace;
use model::object::Object;
use model::resource_type::ResourceType;
use model::text::without_names;
use model::trouble::{self, Trouble};
use serde_json::Value;

pub use self::overrides::Verdicts;
use super::Resources;
use super::gaps::Gaps;
use crate::auth::Caller;
use crate::base::error::{Expected, Reason, Result};
use crate::base::page::Page;
use crate::fleet::{self, Api, Right, within, within_since};
use crate::store::Store;

/// An item's rank, and then what tells it from the others.
type Position = (usize, String, String, String);

pub struct Checkup {
    items: Vec<HealthItem>,
    gaps: Gaps,
    page: Page<Position>,
    clusters: ClusterSet,
}

/// One call's look at the fleet.
struct Examination<'a> {
    resources: &'a Resources,
    /// As the caller.
    plane: Api,
    namespace: &'a str,
    consistency: Consistency,
    /// For all the parts together.
    deadline: Duration,
    started: Instant,
    members: Vec<Cluster>,
    sight: ClusterSet,
    /// Those that the request asks about.
    clusters: ClusterSet,
}

impl Resources {
    /// All but the pauses and the jobs.
    pub async fn examine(
        &self,
        caller: &Caller,
        store: &Store,
        request: &GetHealthRequest,
    ) -> Result<Checkup> {
        let GetHealthRequest {
            namespace,
            clusters,
            ..
        } = request;
        check_namespace(namespace)?;
        let page = Page::new(
            request.page_size,
            &request.page_token,
            &("health", namespace, clusters),
        )?;
        let deadline = fleet::deadline(request.timeout)?;
        self.fleet.check_members(caller, clusters).await?;
        let plane = self.fleet.control_plane(caller).with_timeout(deadline);
        let started = Instant::now();
        let (members, sight) = within(deadline, async {
            tokio::try_join!(
                self.cache.members(&plane, request.consistency()),
                self.fleet.sight(caller)
            )
        })
        .await?;
        let examination = Examination {
            resources: self,
            plane,
            namespace,
            consistency: request.consistency(),
            deadline,
            started,
            members,
            sight,
            clusters: ClusterSet::requested(clusters),
        };
        let mut checkup = Checkup {
            items: Vec::new(),
            gaps: Gaps::default(),
            page,
            clusters: examination.clusters.clone(),
        };
        examination.run(store, &mut checkup).await?;
        Ok(checkup)
    }
}

/// What one part of an examination has found, and what it has missed.
type Part = (Vec<HealthItem>, Vec<String>);

impl Examination<'_> {
    async fn run(&self, store: &Store, checkup: &mut Checkup) -> Result<()> {
        self.plane
            .require(&Right::to_list_bindings(self.namespace))
            .await
            .map_err(|mut refusal| {
                if self.namespace.is_empty() && refusal.reason == Reason::Forbidden {
                    refusal.detail += "; to ask about one namespace, name it";
                }
                refusal
            })?;
        let (propagation, templates, overrides, strays) = tokio::join!(
            within_since(self.started, self.deadline, self.propagation()),
            within_since(self.started, self.deadline, self.templates()),
            within_since(self.started, self.deadline, self.overrides()),
            self.strays(store),
        );
        checkup.add("clusters, bindings and Works", propagation);
        checkup.add("templates", templates);
        checkup.add("overrides", overrides);
        checkup.add("the members' workloads", strays);
        Ok(())
    }

    async fn ask<T>(
        &self,
        kinds: &[&ResourceType],
        question: impl FnMut(&Index) -> T,
    ) -> Result<T> {
        let cache = &self.resources.cache;
        cache
            .ask_index_or_list(
                self.namespace,
                &self.plane,
                kinds,
                self.consistency,
                question,
            )
            .await
    }

    async fn propagation(&self) -> Result<Part> {
        let (namespace, now) = (self.namespace, Timestamp::now());
        let look = |index: &Index| {
            let placed = |member: &Cluster| {
                index.count_in(&Mark::PlacedIn(member.name().to_owned()), namespace)
            };
            (
                index.troubles(namespace, now),
                Vec::from_iter(self.members.iter().map(placed)),
            )
        };
        let (items, placed) = self.ask(&PLACING, look).await?;
        let mut items = items?;
        let may_read = self.members.iter().any(|member| !member.is_ready())
            && self
                .plane
                .allows(&Right::new("list", &CLUSTERS, ""))
                .await?;
        // Where their objects are placed is the caller's to know, though they may not look there.
        let mut hidden = std::collections::BTreeSet::new();
        for (member, placed) in self.members.iter().zip(placed) {
            if placed == 0 && !self.sight.contains(member.name()) {
                hidden.insert(member.name().to_owned());
            } else if placed > 0 || namespace.is_empty() {
                items.extend(trouble::of_cluster(member, placed, may_read, now));
            }
        }
        for item in items.iter_mut().filter(|_| !hidden.is_empty()) {
            item.message = without_names(&item.message, &hidden);
            item.cluster = without_names(&item.cluster, &hidden);
        }
        Ok((items, Vec::new()))
    }

    async fn templates(&self) -> Result<Part> {
        let mut gaps = Gaps::default();
        let mut unclaimed = Vec::new();
        let found = join_all(TEMPLATES.map(|kind| self.unclaimed(kind))).await;
        for (kind, found) in TEMPLATES.iter().zip(found) {
            unclaimed.extend(gaps.allow(&kind.plural, found).into_iter().flatten());
        }
        let now = Timestamp::now();
        let judge = |index: &Index| {
            let mut items = Vec::new();
            for (key, template) in &unclaimed {
                items.extend(trouble::of_unclaimed(
                    template,
                    index.binding(&key.binding())?.as_ref(),
                    now,
                ));
            }
            Ok(items)
        };
        let items: Result<_> = match unclaimed.is_empty() {
            true => Ok(Vec::new()),
            false => self.ask(&BINDINGS, judge).await?,
        };
        Ok((items?, gaps.into_warnings()))
    }

    async fn unclaimed(&self, kind: &ResourceType) -> Result<Vec<(Key, Value)>> {
        self.plane
            .require(&[Right::new("list", kind, self.namespace)])
            .await?;
        let found = self
            .ask(&[kind], |index| index.unclaimed(self.namespace))
            .await;
        Ok(found
            .none_if(Reason::TypeNotServed)?
            .transpose()?
            .unwrap_or_default())
    }
}

impl Checkup {
    fn add(&mut self, what: &str, part: Result<Part>) {
        let (items, warnings) = self.gaps.allow(what, part).unwrap_or_default();
        self.items.extend(items);
        warnings
            .into_iter()
            .for_each(|warning| self.gaps.note(warning));
    }

    pub fn add_pauses(&mut self, pauses: Result<ListPausesResponse>) {
        let judge = |pauses: ListPausesResponse| {
            (
                pauses.items.iter().flat_map(trouble::of_pause).collect(),
                pauses.warnings,
            )
        };
        self.add("pauses", pauses.map(judge));
    }

    pub fn add_jobs(&mut self, jobs: Result<(Vec<Job>, Vec<String>)>) {
        let judge = |(jobs, warnings): (Vec<Job>, _)| {
            (jobs.iter().filter_map(trouble::of_job).collect(), warnings)
        };
        self.add("jobs", jobs.map(judge));
    }

    pub fn into_answer(self) -> Result<FleetHealth> {
        let Self {
            mut items,
            gaps,
            page,
            clusters,
        } = self;
        trouble::keep_causes(&mut items);
        // Jobs and pauses were chosen by their clusters, though they are in no one member.
        items.retain(|item| {
            clusters.contains(&item.cluster)
                || Trouble::PauseOverdue.is(item)
                || item.job_id.is_some()
        });
        let position = |item: &HealthItem| {
            let object = item
                .object
                .as_ref()
                .map(|it| format!("{} {} {}", it.namespace, it.name, it.kind));
            let record = [item.job_id(), item.pause_id()].concat();
            (
                Trouble::rank(item),
                object.unwrap_or_default(),
                item.cluster.clone(),
                record,
            )
        };
        items.sort_by_cached_key(position);
        items.dedup_by(|a, b| position(a) == position(b));
        let count = |kind: &Trouble| HealthCount {
            code: kind.name().to_owned(),
            count: items
                .iter()
                .filter(|item| kind.is(item))
                .count()
                .try_into()
                .unwrap_or(i32::MAX),
        };
        let counts = Trouble::ALL
            .iter()
            .map(count)
            .filter(|it| it.count > 0)
            .collect();
        let next_page_token = page.select(&mut items, position)?;
        let warnings = gaps.into_warnings();
        Ok(FleetHealth {
            items,
            counts,
            partial: !warnings.is_empty(),
            warnings,
            next_page_token,
        })
    }
}
