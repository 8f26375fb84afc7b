//! Members' objects in memory, kept current by watches.
//!
//! A mirror is filled as the gateway. It answers a caller only while the caller's own request to
//! that member is known to succeed. In any doubt it does not answer: the read goes live, and so
//! gets exactly the cluster's own answer or error.
//!
//! Each type in each cluster has a `mirror`, which a `feed` fills. Its `store` holds an `entry` for each object,
//! compressed by `packing`, and counts against the `budget`. A read is checked by `rights`, and answered by
//! `selection` and an `index`; `clocks` brings its ages up to date.
//!
//! `scanning` gives a query all of a list, from a mirror or the member. `plane` keeps the control plane's index, within the same budget.

mod budget;
mod clocks;
mod entry;
mod feed;
mod index;
mod mirror;
mod packing;
mod plane;
mod rights;
mod scanning;
mod selection;
mod store;

#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use karmada_gateway_proto::v1::View;
use model::kinds::SECRETS;
use model::resource_type::ResourceType;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use self::budget::Budgets;
pub use self::entry::Entry;
pub use self::index::{Heading, Place, Sorter, Window};
pub use self::mirror::Found;
use self::mirror::Mirror;
pub use self::mirror::subscription::{News, Subscription};
pub use self::rights::{Grant, Rights};
pub use self::scanning::Listed;
pub use self::selection::Selection;
pub use self::selection::{Selectors, comparison, label_term, name_contains, terms};
use crate::base::error::{Error, Reason};
use crate::fleet::{Api, Provenance};

/// How many mirrors fill at once. Each holds a few megabytes meanwhile.
const FILLS_AT_ONCE: usize = 4;

pub struct Options {
    /// The types whose lists are served from memory, as kubectl would name them.
    pub types: Vec<String>,
    /// In bytes; none turns the cache off.
    pub memory: usize,
    /// How long a member may go unheard before its objects no longer count as current.
    pub staleness: Duration,
}

#[derive(Clone)]
pub struct Cache(Arc<Shared>);

struct Shared {
    options: Options,
    budgets: Budgets,
    rights: Rights,
    filling: Semaphore,
    mirrors: Mutex<HashMap<Address, Arc<Mirror>>>,
    table_feeds: Mutex<HashMap<ResourceType, Arc<plane::TableFeed>>>,
    /// The names by which callers have asked for a cached type.
    names_in_use: Mutex<HashSet<String>>,
}

/// What one mirror holds.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Address {
    cluster: String,
    kind: ResourceType,
    /// `None` for a cached type. Any other is held only while it is watched or scanned, and only in that namespace.
    watched_in: Option<String>,
}

impl Address {
    fn of(api: &Api, kind: &ResourceType, watched_in: Option<&str>) -> Self {
        Self {
            cluster: api.cluster().to_owned(),
            kind: kind.clone(),
            watched_in: watched_in.map(str::to_owned),
        }
    }

    /// A mirror that only watches hold is soon dropped, so a read must ask for the time that a cached type has anyway.
    fn warm_time(&self) -> Duration {
        self.watched_in
            .as_ref()
            .map_or(Duration::ZERO, |_| feed::IDLE_LIFETIME)
    }
}

/// Why the cache does not answer.
#[derive(Clone, Debug)]
pub enum Miss {
    /// It is not meant to.
    Uncached,
    Filling,
    OverBudget,
    /// The mirror's own list or watch failed.
    Failed(Error),
    /// The caller's trial request failed.
    Unconfirmed(Error),
    Selector,
    Clock,
    Metadata,
}

impl Miss {
    pub const OVER_BUDGET: &str = "the cache's memory budget is used up";
}

impl From<Miss> for Provenance {
    fn from(miss: Miss) -> Self {
        Self::Bypassed(match miss {
            Miss::Uncached => return Self::Live,
            Miss::Filling => "the cache is still being filled".into(),
            Miss::OverBudget => Miss::OVER_BUDGET.into(),
            Miss::Failed(error) if error.reason == Reason::Forbidden => {
                format!(
                    "the gateway's own identity may not fill the cache: {}",
                    error.detail
                )
            }
            Miss::Failed(error) => format!("the cache cannot follow it: {}", error.detail),
            Miss::Unconfirmed(error) => {
                format!(
                    "the caller's right to the whole list is not confirmed: {}",
                    error.detail
                )
            }
            Miss::Metadata => "the type's metadata alone is not that of its objects".into(),
            Miss::Selector => "only the API server can evaluate this selector".into(),
            Miss::Clock => "its table has a time that only the API server can keep current".into(),
        })
    }
}

impl Cache {
    pub fn new(options: Options) -> Self {
        Self(Arc::new(Shared {
            budgets: Budgets::of(options.memory),
            rights: Rights::new(options.staleness),
            filling: Semaphore::new(FILLS_AT_ONCE),
            mirrors: Mutex::default(),
            table_feeds: Mutex::default(),
            names_in_use: Mutex::default(),
            options,
        }))
    }

    pub fn options(&self) -> &Options {
        &self.0.options
    }

    pub fn rights(&self) -> &Rights {
        &self.0.rights
    }

    /// Whether a list by this name is likely to be served from memory.
    pub fn has_served(&self, type_name: &str) -> bool {
        locked(&self.0.names_in_use).contains(&type_name.to_lowercase())
    }

    pub fn note_served(&self, type_name: &str) {
        locked(&self.0.names_in_use).insert(type_name.to_lowercase());
    }

    /// Part of a list, as `api`'s caller would get it live. The first call that they may make starts the mirror.
    pub async fn read(
        &self,
        api: &Api,
        kind: &ResourceType,
        selectors: &Selectors,
        window: Window,
    ) -> Result<Found, Miss> {
        self.check_may_hold(api, kind)?;
        let address = Address::of(api, kind, None);
        if self.running(api, &address).is_none() && !api.is_among(kind, &self.0.options.types) {
            return Err(Miss::Uncached);
        }
        self.read_at(address, api, selectors, window).await
    }

    async fn read_at(
        &self,
        address: Address,
        api: &Api,
        selectors: &Selectors,
        window: Window,
    ) -> Result<Found, Miss> {
        let kind = &address.kind.clone();
        let grant = Grant::to_list(api, kind, &selectors.namespace);
        let Some(mirror) = self.running(api, &address) else {
            let cache = self.clone();
            let api = api.clone();
            tokio::spawn(async move {
                if cache.0.rights.confirm(&api, grant).await.is_ok() {
                    cache
                        .started(&api, address.clone())
                        .keep_for(address.warm_time());
                }
            });
            return Err(Miss::Filling);
        };
        check_view(kind, window.view)?;
        let selection = Selection::parse(kind, selectors).ok_or(Miss::Selector)?;
        // One that is down holds no memory, and should go on trying for as long as it is asked for.
        mirror
            .check_current()
            .await
            .inspect_err(|_| mirror.keep_for(address.warm_time()))?;
        self.0
            .rights
            .confirm(api, grant)
            .await
            .map_err(Miss::Unconfirmed)?;
        mirror.keep_for(address.warm_time());
        mirror.read(selection, window).await
    }

    /// A snapshot and its changes, from a watch that all subscribers share. It waits so long for
    /// the mirror to fill. They may be passed on only until the future that comes with them ends.
    pub async fn subscribe(
        &self,
        api: &Api,
        kind: &ResourceType,
        selectors: &Selectors,
        view: View,
        timeout: Duration,
    ) -> Result<(Subscription, impl Future<Output = Error>), Miss> {
        self.check_may_hold(api, kind)?;
        check_view(kind, view)?;
        let selection = Selection::parse(kind, selectors).ok_or(Miss::Selector)?;
        let grant = Grant::to_watch(api, kind, &selectors.namespace);
        let confirm = || self.0.rights.renew(api, &grant);
        confirm().await.map_err(Miss::Unconfirmed)?;
        let is_cached = api.is_among(kind, &self.0.options.types);
        let mirror = self.started(
            api,
            Address::of(
                api,
                kind,
                (!is_cached).then(|| kind.scoped(&selectors.namespace)),
            ),
        );
        let subscription = mirror
            .subscribe(selection, view, Instant::now() + timeout)
            .await?;
        // The fill may have outlasted the first check.
        let confirmed = confirm().await.map_err(Miss::Unconfirmed)?;
        Ok((
            subscription,
            self.0.rights.until_lapsed(api, grant, confirmed),
        ))
    }

    fn check_may_hold(&self, api: &Api, kind: &ResourceType) -> Result<(), Miss> {
        let may_hold =
            api.is_member() && self.0.options.memory > 0 && !kind.is_version_of(&SECRETS);
        may_hold.then_some(()).ok_or(Miss::Uncached)
    }

    fn running(&self, api: &Api, address: &Address) -> Option<Arc<Mirror>> {
        locked(&self.0.mirrors)
            .get(address)
            .filter(|mirror| mirror.origin == *api.origin())
            .cloned()
    }

    fn started(&self, api: &Api, address: Address) -> Arc<Mirror> {
        let mut mirrors = locked(&self.0.mirrors);
        if let Some(mirror) = mirrors
            .get(&address)
            .filter(|mirror| mirror.origin == *api.origin())
        {
            mirror.note_used();
            return mirror.clone();
        }
        let mirror = Arc::new(Mirror::new(api.origin().clone(), self.0.options.staleness));
        if let Some(of_a_namesake) = mirrors.insert(address.clone(), mirror.clone()) {
            of_a_namesake.stop.cancel();
        }
        tokio::spawn(feed::run(
            self.0.clone(),
            address,
            mirror.clone(),
            api.as_gateway(),
        ));
        mirror
    }
}

/// The API server adds annotations to these as it converts them, which it does not do for their metadata alone.
fn check_view(kind: &ResourceType, view: View) -> Result<(), Miss> {
    let gains_annotations = matches!(
        (kind.group(), &*kind.kind),
        ("apps", "DaemonSet") | ("autoscaling", "HorizontalPodAutoscaler")
    );
    (view != View::Metadata || !gains_annotations)
        .then_some(())
        .ok_or(Miss::Metadata)
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
