//! What any of the members serves.

use std::collections::HashSet;

use http::HeaderMap;
use model::cluster_set::ClusterSet;
use serde_json::{Map, Value, json};

use crate::auth::Caller;
use crate::base::error::{Reason, Result};
use crate::fleet::{self, Api, ApiPath, Entry, Outcomes, Relayed, media};
use crate::queries::Resources;

impl Resources {
    /// Each type once, in the first member's order of preference.
    pub async fn types_in_union(&self, caller: &Caller, is_afresh: bool) -> Result<Vec<Entry>> {
        let catalog = async |member: Api| match is_afresh {
            true => member.catalog().await,
            false => member.recent_catalog().await,
        };
        let (catalogs, mut seen) = (self.ask_all(caller, catalog).await?, HashSet::new());
        let entries = catalogs.iter().flat_map(|catalog| &catalog.entries);
        Ok(entries
            .filter(|entry| seen.insert(&entry.resource_type))
            .cloned()
            .collect())
    }

    /// The index of the OpenAPI 3 documents.
    pub async fn openapi_of_union(&self, caller: &Caller) -> Result<Value> {
        let index = async |member: Api| {
            member
                .fetch(&ApiPath::fixed("/openapi/v3"), media::JSON)
                .await?
                .parse::<Value>()
        };
        let indexes = self.ask_all(caller, index).await?;
        let paths = indexes
            .iter()
            .rev()
            .filter_map(|index| index["paths"].as_object())
            .flatten();
        Ok(
            json!({"paths": Map::from_iter(paths.map(|(path, place)| (path.clone(), place.clone())))}),
        )
    }

    /// From the first member that has it.
    pub async fn document_of_union(
        &self,
        caller: &Caller,
        path: &ApiPath,
        headers: &HeaderMap,
    ) -> Result<Relayed> {
        let mut outcomes = Outcomes::default();
        for target in self
            .members_in(caller, &ClusterSet::ALL)
            .await?
            .targets
            .chunks(1)
        {
            let read = async |member: Api| member.relay(path, headers).await;
            if let Some(document) = outcomes
                .ask(target, fleet::deadline(None)?, read)
                .await
                .pop()
            {
                return Ok(document);
            }
        }
        outcomes.require_an_answer()?;
        Err(Reason::NotFound.because("no member cluster is registered with Karmada"))
    }

    async fn ask_all<T, F: Future<Output = Result<T>>>(
        &self,
        caller: &Caller,
        read: impl Fn(Api) -> F,
    ) -> Result<Vec<T>> {
        let (targets, mut outcomes) = (
            self.members_in(caller, &ClusterSet::ALL).await?.targets,
            Outcomes::unaudited(),
        );
        let answers = outcomes.ask(&targets, fleet::deadline(None)?, read).await;
        outcomes.require_an_answer().map(|()| answers)
    }
}
