//! One named object, from each cluster that has it.

use karmada_gateway_proto::v1::{GetResourceRequest, ResourceList, View};
use model::labels::namespace_or_default;
use model::resource_type::ResourceType;

use super::lines::Summary;
use super::table::Columns;
use super::{Resources, add_new, view_or};
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::fleet::{self, Api, ApiPath, Chunk, Form, Outcomes};

impl Resources {
    pub async fn get(&self, caller: &Caller, request: GetResourceRequest) -> Result<ResourceList> {
        ApiPath::check_name(&request.name)?;
        let namespace = namespace_or_default(&request.namespace)?;
        let view = view_or(request.view(), View::Full);
        let deadline = fleet::deadline(request.timeout)?;
        let scope = self
            .fleet
            .scope(
                caller,
                request.operation_scope(),
                &request.clusters,
                deadline,
            )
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

        let mut chunks = Vec::new();
        let mut absence = None;
        for answer in answers {
            match answer {
                Lookup::Found(chunk) => chunks.push(chunk),
                Lookup::Absent(error) => absence = Some(error.detail),
            }
        }
        let might_have_it = |failure: &Error| failure.reason != Reason::TypeNotServed;
        if chunks.is_empty() && !outcomes.failures().iter().any(might_have_it) {
            let message = absence
                .unwrap_or_else(|| format!("{} {:?} not found", request.r#type, request.name));
            return Err(Reason::NotFound
                .because(message)
                .with_clusters(outcomes.into_statuses()));
        }
        let (mut columns, mut warnings, mut items) =
            (Columns::of(&chunks), scope.warnings, Vec::new());
        for mut chunk in chunks {
            let stale = self
                .mark_stale(caller, deadline, chunk.kind.as_ref(), &mut chunk.rows)
                .await;
            add_new(&mut warnings, chunk.warnings.into_iter().chain(stale));
            let layout = columns.layout(&chunk.columns);
            items.extend(chunk.rows.into_iter().map(|row| layout.arrange(row.item)));
        }
        let summary = Summary {
            columns,
            outcomes,
            warnings,
            ..Default::default()
        };
        Ok(ResourceList {
            items,
            ..summary.into()
        })
    }
}

enum Lookup {
    Found(Chunk),
    Absent(Error),
}

async fn read_one(
    api: &Api,
    kind: ResourceType,
    namespace: &str,
    name: &str,
    view: View,
) -> Result<Lookup> {
    match Chunk::fetch_object(
        api,
        &kind,
        ApiPath::object(&kind, namespace, name)?,
        Form::of(view),
    )
    .await
    {
        Err(error) if error.reason == Reason::NotFound => {
            Ok(Lookup::Absent(naming_namespace(error, &kind, namespace)))
        }
        chunk => chunk.map(Lookup::Found),
    }
}

/// Kubernetes does not say where it looked, and a forgotten namespace is the usual cause.
pub fn naming_namespace(mut error: Error, kind: &ResourceType, namespace: &str) -> Error {
    if error.reason == Reason::NotFound
        && kind.namespaced
        && error.status()["details"]["kind"] != "namespaces"
    {
        error.detail += &format!(" in namespace {namespace:?}");
    }
    error
}
