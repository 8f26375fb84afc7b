//! The `managed` filter. Karmada labels only what it writes itself, so for the rest the filter follows their controllers up.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use futures::{StreamExt, TryStreamExt};
use karmada_gateway_proto::v1::{Consistency, View};

use super::lines::{Line, Lines};
use crate::base::error::{Expected, Reason, Result};
use crate::cache::{Cache, Listed, Selectors};
use crate::fleet::Api;

/// Owner references may form a circle.
const MAX_DEPTH: usize = 8;

/// One type's objects in a member, by `namespace/name`; `None` if the caller may not list them.
type Owners = Option<Arc<HashMap<String, Listed>>>;

pub struct Lineage {
    wanted: bool,
    cache: Cache,
    namespace: String,
    consistency: Consistency,
    /// By cluster, and then `apiVersion kind`.
    owners: Mutex<HashMap<(String, String), Owners>>,
    warnings: Mutex<BTreeSet<String>>,
}

impl Lineage {
    pub fn new(wanted: bool, cache: &Cache, namespace: &str, consistency: Consistency) -> Self {
        Self {
            wanted,
            cache: cache.clone(),
            namespace: namespace.to_owned(),
            consistency,
            owners: Mutex::default(),
            warnings: Mutex::default(),
        }
    }

    /// Whether an object passes. One whose controller cannot be read passes neither way.
    pub async fn passes(
        &self,
        member: &Api,
        namespace: &str,
        is_labelled: bool,
        controller: Option<&str>,
    ) -> Result<bool> {
        let (mut is_managed, mut controller) = (is_labelled, controller.map(str::to_owned));
        for _ in 0..MAX_DEPTH {
            let Some((kind, name)) = controller
                .as_deref()
                .filter(|_| !is_managed)
                .and_then(split)
            else {
                break;
            };
            let Some(owners) = self.owners(member, kind).await? else {
                return Ok(false);
            };
            let owner = [namespace, ""]
                .iter()
                .find_map(|scope| owners.get(&format!("{scope}/{name}")));
            is_managed = owner.is_some_and(Listed::is_managed);
            controller = owner.and_then(Listed::controller).map(str::to_owned);
        }
        Ok(is_managed == self.wanted)
    }

    async fn owners(&self, member: &Api, kind: &str) -> Result<Owners> {
        let address = (member.cluster().to_owned(), kind.to_owned());
        let known = || self.owners.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(owners) = known().get(&address) {
            return Ok(owners.clone());
        }
        let owners = match self.list(member, kind).await.none_if(Reason::TypeNotServed) {
            Err(refusal) if refusal.reason == Reason::Forbidden => {
                let warning = format!(
                    "what a {kind} has made in {} is left out, as whether that is managed cannot be told: {}",
                    member.cluster(),
                    refusal.detail
                );
                self.warnings
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .insert(warning);
                None
            }
            listed => Some(Arc::new(listed?.unwrap_or_default())),
        };
        known().insert(address, owners.clone());
        Ok(owners)
    }

    async fn list(&self, member: &Api, kind: &str) -> Result<HashMap<String, Listed>> {
        let (api_version, kind) = kind.split_once(' ').unwrap_or_default();
        let kind = member.resolve_kind(api_version, kind).await?;
        let selectors = Selectors {
            namespace: self.namespace.clone(),
            ..Selectors::default()
        };
        let form = (View::Metadata, self.consistency);
        let (found, _) = self
            .cache
            .scan((member, &kind), &selectors, form, |_| true)
            .await?;
        let by_place =
            |listed: Listed| (format!("{}/{}", listed.place().0, listed.place().1), listed);
        Ok(found.into_iter().map(by_place).collect())
    }

    /// Gives each item the filter's verdict, and the list what could not be told.
    pub fn mark(self: Arc<Self>, lines: Lines) -> Lines {
        let mark = move |mut line| {
            match &mut line {
                Line::Start(_) => {}
                Line::Items(items) => items.iter_mut().for_each(|item| item.managed = self.wanted),
                Line::End(list) => {
                    let warnings = self.warnings.lock().unwrap_or_else(PoisonError::into_inner);
                    list.partial |= !warnings.is_empty();
                    list.warnings.extend(warnings.iter().cloned());
                }
            }
            line
        };
        lines.map_ok(mark).boxed()
    }
}

/// A controller's `apiVersion kind`, and its name.
fn split(controller: &str) -> Option<(&str, &str)> {
    let (end, _) = controller.match_indices(' ').nth(1)?;
    Some((&controller[..end], &controller[end + 1..]))
}
