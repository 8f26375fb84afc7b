//! One fetch of a member's figures, shared between the callers who may read them.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use karmada_gateway_proto::v1::{Consistency, ResourceItem, View};
use model::resource_type::ResourceType;
use prost::Message;

use super::{Container, Sample};
use crate::auth::Caller;
use crate::base::error::Result;
use crate::base::recent::Recent;
use crate::cache::{Cache, Grant, Selectors};
use crate::fleet::{Api, ApiPath, Chunk, Form, Provenance, Row};

/// metrics-server measures every 15 s at best.
const LIFETIME: Duration = Duration::from_secs(10);
/// The figures may take this fraction of the cache's budget, on top of it.
const SHARE_OF_BUDGET: usize = 4;

#[derive(Clone)]
pub struct SharedUsage {
    fetches: Recent<(Arc<str>, String), Fetch>,
    cache: Cache,
}

#[derive(Clone)]
struct Fetch {
    by: Arc<Caller>,
    measured: Arc<Measured>,
}

/// One cluster's figures.
#[derive(Default)]
pub struct Measured {
    pub samples: Vec<Sample>,
    /// What they leave out.
    pub warning: Option<String>,
    /// They lack something that another caller might be allowed to see.
    pub is_limited: bool,
    /// The figures as the member sent them, with their list's version, in place of `samples`.
    pub objects: (Vec<ResourceItem>, String),
}

/// What a fetch reads.
pub struct Reading<'a> {
    pub kinds: &'a [&'a ResourceType],
    pub namespace: &'a str,
    /// The same for any two fetches with the same result.
    pub key: ApiPath,
    pub consistency: Consistency,
}

impl SharedUsage {
    pub fn beside(cache: &Cache) -> Self {
        let weigh = |fetch: &Fetch| {
            // The three names, with the allocator's rounding.
            let of_sample = |sample: &Sample| {
                size_of::<Sample>()
                    + 128
                    + sample.containers.capacity() * (size_of::<Container>() + 16)
            };
            let of_object = |item: &ResourceItem| size_of::<ResourceItem>() + item.encoded_len();
            1024 + fetch.measured.samples.iter().map(of_sample).sum::<usize>()
                + fetch
                    .measured
                    .objects
                    .0
                    .iter()
                    .map(of_object)
                    .sum::<usize>()
        };
        let options = cache.options();
        Self {
            fetches: Recent::new(
                LIFETIME.min(options.staleness),
                options.memory / SHARE_OF_BUDGET,
                weigh,
            ),
            cache: cache.clone(),
        }
    }

    /// `measure` fetches as `api`'s caller.
    pub(super) async fn get<F>(
        &self,
        api: &Api,
        reading: Reading<'_>,
        measure: impl Fn() -> F,
    ) -> Result<(Arc<Measured>, Provenance)>
    where
        F: Future<Output = Result<Measured>> + Send,
    {
        let live = async || Ok((Arc::new(measure().await?), Provenance::Live));
        if !api.is_member() || self.cache.options().memory == 0 {
            return live().await;
        }
        let key = (api.origin().clone(), reading.key.as_str().to_owned());
        let mut is_own = false;
        let fetch = async {
            is_own = true;
            let measured = measure().await?.into();
            Ok(Fetch {
                by: api.caller().clone(),
                measured,
            })
        };
        let answer = match reading.consistency {
            Consistency::Live => self.fetches.afresh(key, fetch).await,
            _ => {
                self.fetches
                    .younger_than(self.fetches.lifetime(), key, fetch)
                    .await
            }
        };
        match &answer.value {
            fetched if is_own => Ok((fetched.clone()?.measured, Provenance::Live)),
            Ok(fetch) if self.may_have(api, &reading, fetch).await => {
                Ok((fetch.measured.clone(), Provenance::Cache(answer.asked_at)))
            }
            _ => live().await,
        }
    }

    /// A whole list of metrics, for `kubectl top`.
    pub async fn list(
        &self,
        api: &Api,
        kind: &ResourceType,
        selectors: &Selectors,
    ) -> Result<Chunk> {
        let path = selectors.path(kind)?;
        let reading = Reading {
            kinds: &[kind],
            namespace: &selectors.namespace,
            key: path.clone().switch("whole", true),
            consistency: Consistency::Auto,
        };
        let fetch = || async {
            let chunk = Chunk::fetch_list(api, kind, path.clone(), Form::of(View::Full)).await?;
            let items = chunk.rows.into_iter().map(|row| row.item).collect();
            Ok(Measured {
                objects: (items, chunk.version),
                ..Measured::default()
            })
        };
        let (items, version) = self.get(api, reading, fetch).await?.0.objects.clone();
        let rows = items
            .into_iter()
            .map(|item| Row {
                item,
                ..Row::default()
            })
            .collect();
        Ok(Chunk {
            rows,
            version,
            ..Chunk::default()
        })
    }

    async fn may_have(&self, api: &Api, reading: &Reading<'_>, fetch: &Fetch) -> bool {
        let confirm = |kind: &&ResourceType| {
            self.cache
                .rights()
                .confirm(api, Grant::to_list(api, kind, reading.namespace))
        };
        fetch.by == *api.caller()
            || (!fetch.measured.is_limited
                && try_join_all(reading.kinds.iter().map(confirm))
                    .await
                    .is_ok())
    }
}
