//! What one cluster gets of a template.

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::{GetInClusterRequest, InCluster, OwnValue, WorkloadName};
use model::diff::edits;
use model::lists::drop_void;
use model::object::Object;
use model::own_values::OwnValues;

use super::Resources;
use super::lookup::naming_namespace;
use crate::auth::Caller;
use crate::base::error::Result;
use crate::engine::require_own_secrets;
use crate::engine::{Reader, unreadable_overrides};

impl Resources {
    pub async fn get_in_cluster(
        &self,
        caller: &Caller,
        request: GetInClusterRequest,
    ) -> Result<InCluster> {
        let GetInClusterRequest {
            r#type,
            name,
            namespace,
            cluster,
        } = request;
        self.fleet
            .check_members(caller, std::slice::from_ref(&cluster))
            .await?;
        let mut reader = Reader::open(&self.fleet, caller).await?;
        reader.use_index(&self.cache);
        let key = reader
            .plane
            .workload_key(&WorkloadName {
                r#type,
                name,
                namespace,
            })
            .await?;
        let template = reader
            .plane
            .read(&key)
            .await
            .map_err(|error| naming_namespace(error, &key.kind, &key.namespace))?;
        reader.set_template(&key, Some(template.clone()).into());
        reader.read_whole([key.clone()].into()).await?;

        require_own_secrets(&reader, &template).await?;
        let snapshot = &reader.snapshot;
        let overrides = Vec::from_iter(snapshot.overrides.values());
        let read = OwnValues::read(&key, &template, snapshot, &overrides);
        let both = read.and_then(|values| Ok((values.rendered(&cluster)?, values.shared())));
        let (mut object, shared) = both.map_err(|why| unreadable_overrides(&key, &why))?;
        drop_void(&mut object);
        let own = edits(&shared, &object)
            .into_iter()
            .filter(|edit| !edit.path.ends_with("last-applied-configuration"));
        let addressing = snapshot
            .overrides_of(&template)
            .into_iter()
            .filter(|policy| {
                let member = snapshot.clusters.get(&cluster);
                member.is_some_and(|member| policy.overriders_for(member).next().is_some())
            });
        let failure = snapshot
            .work(&key, &cluster)
            .and_then(|work| work.failure().map(str::to_owned));
        Ok(InCluster {
            own_values: own
                .map(|edit| OwnValue {
                    path: edit.path,
                    shared: edit.live,
                    own: edit.proposed,
                })
                .collect(),
            overrides: addressing.map(|policy| policy.reference()).collect(),
            placed: snapshot
                .chains
                .get(&key)
                .is_some_and(|chain| chain.clusters().contains(&cluster)),
            message: snapshot.override_failure(&key, &cluster).or(failure),
            object: Some(Json::from(&object)),
            cluster,
        })
    }
}
