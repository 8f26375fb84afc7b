//! One object, with its owners, pods and events.
//!
//! This reads the object and its owners, `related` its pods, and `events` the rest.

mod events;
mod related;

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{DescribeResourceRequest, Description, Essential, ObjectRef};
use model::labels::namespace_or_default;
use model::markers::is_managed;
use model::object::{LAST_APPLIED, Object};
use model::resource_type::ResourceType;
use model::secrets::hide_secret_values;
use model::text::plain;
use serde_json::Value;

use super::Resources;
use super::gaps::Gaps;
use super::lookup::naming_namespace;
use crate::auth::Caller;
use crate::base::error::Result;
use crate::fleet::media::TABLE;
use crate::fleet::{Api, ApiPath};

/// How many pods, and how many events, a description holds.
const MAX_LISTED: usize = 100;
/// Owners may form a cycle.
const MAX_GENERATIONS: usize = 8;

impl Resources {
    pub async fn describe(
        &self,
        caller: &Caller,
        request: DescribeResourceRequest,
    ) -> Result<Description> {
        ApiPath::check_name(&request.name)?;
        let namespace = namespace_or_default(&request.namespace)?;
        let (api, mut warnings) = self
            .fleet
            .single(caller, request.operation_scope(), &request.cluster)
            .await?;
        let (kind, mut object) = get_named(&api, &request.r#type, namespace, &request.name).await?;

        let (essentials, (owners, owners_fault), pods, events) = tokio::join!(
            essentials(&api, &kind, &object),
            owners(&api, &object),
            related::pods(&api, &object),
            events::of(&api, &object),
        );
        let mut gaps = Gaps::default();
        let essentials = gaps.allow("its columns", essentials).unwrap_or_default();
        gaps.allow("its owners' owners", owners_fault);
        let mut pods = gaps.allow("its pods", pods).unwrap_or_default();
        let mut events = gaps.allow("its events", events).unwrap_or_default();
        for (what, count) in [("pods", pods.len()), ("events", events.len())] {
            if count > MAX_LISTED {
                gaps.note(format!("only {MAX_LISTED} of its {count} {what} are shown"));
            }
        }
        pods.truncate(MAX_LISTED);
        events.drain(..events.len().saturating_sub(MAX_LISTED));
        warnings.extend(gaps.into_warnings());

        object.discard("/metadata/managedFields");
        object.keep_keys("/metadata/annotations", |key| key != LAST_APPLIED);
        hide_secret_values(&mut object);
        Ok(Description {
            cluster: api.cluster().to_owned(),
            managed: api.is_member() && is_managed(&object),
            conditions: object.conditions(),
            object: Some(Json::from(&object)),
            essentials,
            owners,
            pods,
            events,
            warnings,
        })
    }
}

/// The object that a request names, with its type.
pub async fn get_named(
    api: &Api,
    kind: &str,
    namespace: &str,
    name: &str,
) -> Result<(ResourceType, Value)> {
    let get = |kind: ResourceType| async move {
        match api.get(&kind, namespace, name).await {
            Ok(object) => Ok((kind, object)),
            Err(error) => Err(naming_namespace(error, &kind, namespace)),
        }
    };
    api.with_type(kind, get).await
}

async fn essentials(api: &Api, kind: &ResourceType, object: &Value) -> Result<Vec<Essential>> {
    let path = ApiPath::object(kind, object.namespace(), object.name())?;
    let table: Value = api.fetch(&path, TABLE).await?.parse()?;
    let columns = table
        .items("/columnDefinitions")
        .iter()
        .zip(table.items("/rows/0/cells"));
    let essentials = columns.map(|(column, cell)| Essential {
        name: column.text("/name").to_owned(),
        value: plain(cell),
    });
    Ok(essentials
        .filter(|essential| essential.name != "Name")
        .collect())
}

/// The owners as far up as they can be read, and what stopped that.
async fn owners(api: &Api, object: &Value) -> (Vec<ObjectRef>, Result<()>) {
    let mut owners = Vec::new();
    let mut child = object.clone();
    let climb = async {
        for _ in 0..MAX_GENERATIONS {
            let mut parent = None;
            for owner in child.items("/metadata/ownerReferences") {
                let kind = api
                    .resolve_kind(owner.text("/apiVersion"), owner.kind())
                    .await?;
                owners.push(kind.reference(object.namespace(), owner.text("/name")));
                parent = parent.or(owner
                    .flag("/controller")
                    .then(|| (kind, owner.text("/name").to_owned())));
            }
            let Some((kind, name)) = parent else { break };
            child = api
                .find(&kind, object.namespace(), &name)
                .await?
                .unwrap_or_default();
        }
        Ok(())
    };
    let outcome = climb.await;
    (owners, outcome)
}
