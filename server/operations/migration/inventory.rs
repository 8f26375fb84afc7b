//! Lists the apps that run in the members. This reads them, and `appraisal` judges one namespace's.
//!
//! The workloads' names alone decide what is on a page, so only those namespaces are parsed, and only when they have changed.

mod appraisal;
mod variants;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use karmada_gateway_proto::v1::{App, Consistency, Inventory, ListInventoryRequest, View};
use model::cluster::Cluster;
use model::key::Key;
use model::kinds::{
    AUTOSCALERS, BUDGETS, CLAIMS, CONFIG_MAPS, INGRESSES, SECRETS, SERVICE_ACCOUNTS, SERVICES,
    WORKLOADS,
};
use model::labels::check_namespace;
use model::names::is_system_namespace;
use model::object::Object;
use model::resource_type::ResourceType;
use model::text::some_of;
use prost::Message;

use self::appraisal::{Holdings, appraise};
use crate::auth::Caller;
use crate::base::concurrent::map_at_once;
use crate::base::cpu;
use crate::base::error::{Error, Reason, Result};
use crate::base::page::Page;
use crate::base::recent::Recent;
use crate::cache::{Cache, Listed, Selectors};
use crate::fleet::{self, Api, Fleet, Outcomes, Provenance, Roster};

static COMPANIONS: [&ResourceType; 7] = [
    &SERVICES,
    &CONFIG_MAPS,
    &SERVICE_ACCOUNTS,
    &CLAIMS,
    &INGRESSES,
    &AUTOSCALERS,
    &BUDGETS,
];
const APPRAISAL_LIFETIME: Duration = Duration::from_secs(15 * 60);

type Apps = Arc<BTreeMap<Key, App>>;

pub struct Inventories {
    fleet: Fleet,
    cache: Cache,
    /// By namespace and a hash of all that was read of it, so a caller gets only what their own reads would give.
    appraisals: Recent<(String, u64), Apps>,
}

/// What one member has of some types.
struct Shelves {
    cluster: String,
    objects: Vec<(ResourceType, Vec<Listed>)>,
    /// The types that the caller may not list there.
    refusals: Vec<(&'static ResourceType, Error)>,
}

impl Inventories {
    pub fn new(fleet: Fleet, cache: Cache) -> Self {
        let weigh = |apps: &Apps| 1 + 4 * apps.values().map(App::encoded_len).sum::<usize>();
        Self {
            appraisals: Recent::new(APPRAISAL_LIFETIME, cache.options().memory / 8, weigh),
            fleet,
            cache,
        }
    }

    pub async fn list(&self, caller: &Caller, request: ListInventoryRequest) -> Result<Inventory> {
        let ListInventoryRequest {
            namespace,
            clusters,
            managed,
            ..
        } = &request;
        check_namespace(namespace)?;
        let page = Page::new(
            request.page_size,
            &request.page_token,
            &("inventory", namespace, clusters, managed),
        )?;
        let (started, deadline) = (Instant::now(), fleet::deadline(request.timeout)?);
        let roster = if request.consistency() == Consistency::Live {
            Roster::Live
        } else {
            Roster::Recent
        };
        let (mut scope, members) = self
            .fleet
            .member_scope(roster, caller, clusters, deadline)
            .await?;

        let mut outcomes = Outcomes::default();
        let is_listed = |of: &str| !namespace.is_empty() || !is_system_namespace(of);
        let read = async |member: Api| {
            let (shelves, provenance) = self.scan(&member, &WORKLOADS, &request, is_listed).await?;
            match shelves
                .refusals
                .first()
                .filter(|_| shelves.objects.is_empty())
            {
                Some((_, refusal)) => Err(refusal.clone()),
                None => Ok((shelves, provenance)),
            }
        };
        // A hung member must leave time to read the others' companions.
        let mut all = outcomes
            .ask_anywhere(&scope.targets, deadline * 2 / 3, read)
            .await;
        outcomes.require_an_answer()?;
        let mut heads = workloads(&all, *managed);
        let next_page_token = page.select(&mut heads, |key| {
            (
                key.namespace.clone(),
                key.name.clone(),
                key.kind.kind.to_string(),
            )
        })?;

        // Secrets are never cached, so they are listed only for one namespace.
        let mut kinds = COMPANIONS.to_vec();
        kinds.extend((!namespace.is_empty()).then_some(&SECRETS));
        let namespaces: BTreeSet<_> = heads.iter().map(|key| key.namespace.as_str()).collect();
        scope
            .targets
            .retain(|target| !heads.is_empty() && outcomes.has_answered(target.api.cluster()));
        let read = async |member: Api| {
            self.scan(&member, &kinds, &request, |of| namespaces.contains(of))
                .await
        };
        let mut later = Outcomes::default();
        let left = deadline.saturating_sub(started.elapsed());
        all.extend(later.ask_anywhere(&scope.targets, left, read).await);

        let holdings = holdings(&all, &namespaces, &members);
        let appraised = map_at_once(holdings, |(namespace, holdings)| {
            self.appraise(namespace, holdings)
        })
        .await?;
        let appraised: BTreeMap<_, _> = namespaces.into_iter().zip(appraised).collect();
        let app = |key: &Key| appraised.get(key.namespace.as_str())?.get(key).cloned();
        let mut gaps: Vec<_> = all.iter().filter_map(Shelves::gap).collect();
        gaps.extend(
            later
                .failures()
                .iter()
                .map(|error| format!("companions could not be read: {error}")),
        );
        Ok(Inventory {
            items: heads.iter().filter_map(app).collect(),
            partial: outcomes.is_partial() || !gaps.is_empty(),
            clusters: outcomes.into_statuses(),
            warnings: [scope.warnings, gaps].concat(),
            next_page_token,
        })
    }

    /// A type that the member does not serve has no objects.
    async fn scan(
        &self,
        member: &Api,
        kinds: &[&'static ResourceType],
        request: &ListInventoryRequest,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<(Shelves, Provenance)> {
        let of_type = async |kind: &ResourceType| {
            let selectors = Selectors {
                namespace: request.namespace.clone(),
                // Helm's records are large, and no app refers to them.
                fields: if *kind == SECRETS {
                    "type!=helm.sh/release.v1"
                } else {
                    ""
                }
                .to_owned(),
                ..Selectors::default()
            };
            let scan = async |served: ResourceType| {
                let form = (View::Full, request.consistency());
                let scanned = self
                    .cache
                    .scan((member, &served), &selectors, form, |(of, _)| is_wanted(of))
                    .await?;
                Ok((served, scanned))
            };
            member.with_type(&kind.group_name(), scan).await
        };
        let mut shelves = Shelves {
            cluster: member.cluster().to_owned(),
            objects: Vec::new(),
            refusals: Vec::new(),
        };
        let mut oldest = None;
        for (kind, outcome) in kinds
            .iter()
            .zip(join_all(kinds.iter().copied().map(of_type)).await)
        {
            match outcome {
                Ok((served, (found, provenance))) => {
                    shelves.objects.push((served, found));
                    oldest = Some(match oldest {
                        Some(earlier) => provenance.with(earlier),
                        None => provenance,
                    });
                }
                Err(error) if error.reason == Reason::TypeNotServed => {}
                Err(error) if error.reason == Reason::Forbidden => {
                    shelves.refusals.push((kind, error))
                }
                Err(error) => return Err(error),
            }
        }
        Ok((shelves, oldest.unwrap_or_default()))
    }

    async fn appraise(&self, namespace: &str, holdings: Vec<Holdings>) -> Result<Apps> {
        let mut hasher = DefaultHasher::new();
        for Holdings { cluster, objects } in &holdings {
            (
                cluster.name(),
                cluster.is_ready(),
                cluster.keeps_node_ports(),
                objects.len(),
            )
                .hash(&mut hasher);
            for (kind, found) in objects {
                (kind, Vec::from_iter(found.iter().map(Listed::revision))).hash(&mut hasher);
            }
        }
        let question = async { cpu::run(move || appraise(&holdings).map(Arc::new)).await? };
        let key = (namespace.to_owned(), hasher.finish());
        self.appraisals
            .younger_than(APPRAISAL_LIFETIME, key, question)
            .await
            .value
            .clone()
    }
}

impl Shelves {
    /// A viewer is not meant to list Secrets, and each app says which of its own were not compared.
    fn gap(&self) -> Option<String> {
        let mut refused = self
            .refusals
            .iter()
            .map(|(kind, _)| &kind.plural)
            .filter(|plural| **plural != SECRETS.plural)
            .peekable();
        refused.peek()?;
        Some(format!(
            "you may not list {} in {}",
            some_of(refused),
            self.cluster
        ))
    }
}

/// The workloads that no other has made, and that are `managed` everywhere or not, if that is asked.
fn workloads(all: &[Shelves], managed: Option<bool>) -> Vec<Key> {
    let mut found = BTreeMap::new();
    for (kind, listed) in all.iter().flat_map(|shelves| &shelves.objects) {
        for listed in listed.iter().filter(|listed| appraisal::is_head(listed)) {
            *found.entry((listed.place(), kind)).or_insert(true) &= listed.is_managed();
        }
    }
    let wanted = found
        .into_iter()
        .filter(|(_, is_managed)| managed.is_none_or(|wanted| wanted == *is_managed));
    wanted
        .map(|(((namespace, name), kind), _)| Key::new(kind, namespace, name))
        .collect()
}

/// What each member has in each of these namespaces.
fn holdings<'a>(
    all: &[Shelves],
    namespaces: &BTreeSet<&'a str>,
    members: &[Cluster],
) -> BTreeMap<&'a str, Vec<Holdings>> {
    let mut by_namespace: BTreeMap<_, Vec<Holdings>> =
        namespaces.iter().map(|name| (*name, Vec::new())).collect();
    for member in members {
        let shelves = all
            .iter()
            .filter(|shelves| shelves.cluster == member.name());
        let kinds = Vec::from_iter(shelves.flat_map(|shelves| &shelves.objects));
        let cluster = Arc::new(member.clone());
        let mut here = BTreeMap::new();
        for (place, (_, found)) in kinds.iter().enumerate() {
            for listed in found
                .iter()
                .filter(|listed| namespaces.contains(listed.place().0))
            {
                let empty =
                    || Vec::from_iter(kinds.iter().map(|(kind, _)| (kind.clone(), Vec::new())));
                here.entry(listed.place().0).or_insert_with(empty)[place]
                    .1
                    .push(listed.clone());
            }
        }
        for (namespace, objects) in here {
            if let Some(holdings) = by_namespace.get_mut(namespace) {
                holdings.push(Holdings {
                    cluster: cluster.clone(),
                    objects,
                });
            }
        }
    }
    by_namespace
}
