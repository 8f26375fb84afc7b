//! Reads objects of any type from the control plane and the members.

mod chunk;
pub mod describe;
pub mod explain;
mod listing;
pub mod pods;
mod table;
pub mod top;
pub mod trace;
pub mod writes;

use karmada_gateway_proto::v1::{GetResourceRequest, ListResourcesRequest, ResourceList, View};
use tokio_util::sync::CancellationToken;

use self::chunk::Chunk;
use self::listing::Listing;
use crate::auth::Caller;
use crate::error::{Reason, Result};
use crate::fleet::{self, Api, ApiPath, Fleet, Outcomes, ResourceType};

pub struct Resources {
    fleet: Fleet,
    shutdown: CancellationToken,
}

impl Resources {
    pub fn new(fleet: Fleet, shutdown: CancellationToken) -> Self {
        Self { fleet, shutdown }
    }

    pub async fn list(
        &self,
        caller: &Caller,
        request: ListResourcesRequest,
    ) -> Result<ResourceList> {
        let listing = Listing::new(&request)?;
        let scope = self
            .fleet
            .scope(caller, request.operation_scope(), &request.clusters)
            .await?;
        let (chunks, outcomes, next_page_token) = listing.read(&scope.targets).await?;
        Ok(ResourceList {
            next_page_token,
            ..assemble(chunks, outcomes, scope.warnings)
        })
    }

    pub async fn get(&self, caller: &Caller, request: GetResourceRequest) -> Result<ResourceList> {
        ApiPath::check_name(&request.name)?;
        let namespace = fleet::namespace_or_default(&request.namespace)?;
        let view = view_or(request.view(), View::Full);
        let deadline = fleet::deadline(request.timeout)?;
        let scope = self
            .fleet
            .scope(caller, request.operation_scope(), &request.clusters)
            .await?;

        let request = &request;
        let read = |api: Api| async move {
            api.with_type(&request.r#type, |kind| {
                read_one(&api, kind, namespace, &request.name, view)
            })
            .await
        };
        let mut outcomes = Outcomes::default();
        let answers = outcomes.ask(&scope.targets, deadline, read).await;
        outcomes.require_an_answer()?;

        let might_have_it = outcomes
            .failures()
            .iter()
            .any(|failure| failure.reason != Reason::TypeNotServed);
        let (mut chunks, mut absence) = (Vec::new(), None);
        for answer in answers {
            match answer {
                Lookup::Found(chunk) => chunks.push(chunk),
                Lookup::Absent(message) => absence = Some(message),
            }
        }
        if chunks.is_empty() && !might_have_it {
            let message = absence
                .unwrap_or_else(|| format!("{} {:?} not found", request.r#type, request.name));
            let mut error = Reason::NotFound.because(message);
            error.clusters = outcomes.into_statuses();
            return Err(error);
        }
        Ok(assemble(chunks, outcomes, scope.warnings))
    }
}

enum Lookup {
    Found(Chunk),
    Absent(String),
}

async fn read_one(
    api: &Api,
    kind: ResourceType,
    namespace: &str,
    name: &str,
    view: View,
) -> Result<Lookup> {
    match Chunk::fetch_object(api, &kind, ApiPath::object(&kind, namespace, name)?, view).await {
        Err(error) if error.reason == Reason::NotFound && kind.namespaced => Ok(Lookup::Absent(
            format!("{} in namespace {namespace:?}", error.detail),
        )),
        Err(error) if error.reason == Reason::NotFound => Ok(Lookup::Absent(error.detail)),
        chunk => chunk.map(Lookup::Found),
    }
}

fn view_or(view: View, default: View) -> View {
    if view == View::Unspecified {
        default
    } else {
        view
    }
}

fn assemble(mut chunks: Vec<Chunk>, outcomes: Outcomes, mut warnings: Vec<String>) -> ResourceList {
    let columns = table::align(&mut chunks);
    let mut items = Vec::new();
    for chunk in chunks {
        items.extend(chunk.items);
        for warning in chunk.warnings {
            if !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
    }
    let partial = !outcomes.failures().is_empty();
    ResourceList {
        columns,
        items,
        clusters: outcomes.into_statuses(),
        partial,
        warnings,
        ..Default::default()
    }
}
