//! Reads all that the planner needs, as the caller, and checks that the job will have its rights.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use karmada_gateway_proto::v1::{CreateMigrationRequest, ObjectRef};
use serde_json::Value;

use super::{CONCURRENCY, checks, dependencies, manifests, pods};
use crate::auth::Caller;
use crate::error::{Error, Reason, Result};
use crate::fleet::{Api, ApiPath, ControlPlane, Fleet, ResourceType, Right};
use crate::karmada::{OVERRIDE_POLICIES, PROPAGATION_POLICIES, RESOURCE_BINDINGS, WORKS, names};
use crate::object::Object;

pub static NAMESPACES: ResourceType = ResourceType::cluster_scoped("v1", "Namespace", "namespaces");
const AUTOSCALERS: ResourceType = ResourceType::namespaced(
    "autoscaling/v1",
    "HorizontalPodAutoscaler",
    "horizontalpodautoscalers",
);

/// An object in the migration's namespace.
pub type Key = (ResourceType, String);

#[derive(Default)]
pub struct Survey {
    /// The member's Cluster object.
    pub cluster: Value,
    pub namespace: String,
    /// What the request names, in its order.
    pub named: Vec<Key>,
    /// Those and their dependencies, as the member has them; `None` for an absent dependency.
    pub objects: BTreeMap<Key, Option<Value>>,
    pub autoscalers: Vec<Value>,
    pub plane: PlaneSurvey,
}

/// What the control plane holds already.
#[derive(Default)]
pub struct PlaneSurvey {
    pub namespace: Option<Value>,
    pub templates: BTreeSet<Key>,
    pub policies: Vec<Value>,
    pub override_names: Vec<String>,
}

impl Survey {
    pub async fn take(
        fleet: &Fleet,
        caller: &Caller,
        request: &CreateMigrationRequest,
    ) -> Result<Self> {
        let cluster = fleet
            .members(&request.clusters)
            .await?
            .pop()
            .unwrap_or_default();
        let (member, plane) = (
            fleet.member(caller, cluster.name()),
            fleet.control_plane(caller),
        );
        let mut survey = Self {
            cluster,
            namespace: request.namespace.clone(),
            ..Self::default()
        };
        survey.read_named(&member, &plane, request).await?;
        if request.dependencies() {
            survey.read_dependencies(&member).await?;
        }
        if survey.candidates().next().is_some() {
            plane.require(&survey.rights()).await?;
            survey.read_surroundings(&member).await?;
            survey.plane = survey.read_plane(&plane).await?;
        }
        Ok(survey)
    }

    pub fn live(&self, object: &ObjectRef) -> Option<&Value> {
        self.objects
            .values()
            .flatten()
            .find(|live| live.name() == object.name && live.reference() == *object)
    }

    /// The objects that exist and are not to be skipped.
    fn candidates(&self) -> impl Iterator<Item = (&Key, &Value)> {
        let present = self
            .objects
            .iter()
            .filter_map(|(key, live)| Some((key, live.as_ref()?)));
        present.filter(|(_, live)| checks::reason_to_skip(live).is_none())
    }

    async fn read_named(
        &mut self,
        member: &Api,
        plane: &ControlPlane,
        request: &CreateMigrationRequest,
    ) -> Result<()> {
        for resource in &request.resources {
            let key = (
                shared_type(member, plane, &resource.r#type).await?,
                resource.name.clone(),
            );
            if !self.named.contains(&key) {
                self.named.push(key);
            }
        }
        self.objects = find_all(member, &self.namespace, self.named.clone()).await?;
        let absent = self.objects.iter().filter(|(_, live)| live.is_none());
        let absent: Vec<_> = absent
            .map(|((kind, name), _)| format!("{} {}/{name}", kind.kind, self.namespace))
            .collect();
        if !absent.is_empty() {
            return Err(Reason::NotFound
                .because(format!("there is no {}", absent.join(", ")))
                .in_cluster(member.cluster()));
        }
        Ok(())
    }

    async fn read_dependencies(&mut self, member: &Api) -> Result<()> {
        loop {
            let referred = self
                .candidates()
                .flat_map(|(_, live)| dependencies::of(live));
            let referred = referred.map(|dependency| (dependency.resource_type, dependency.name));
            let unread: BTreeSet<_> = referred
                .filter(|key| !self.objects.contains_key(key))
                .collect();
            if unread.is_empty() {
                return Ok(());
            }
            self.objects
                .extend(find_all(member, &self.namespace, unread.into_iter().collect()).await?);
        }
    }

    async fn read_surroundings(&mut self, member: &Api) -> Result<()> {
        // The job will list pods; a caller who may not is told now.
        let workload = self
            .candidates()
            .find(|(_, live)| pods::selector(live).is_some());
        if let Some((_, live)) = workload {
            pods::of(member, live).await?;
        }
        if self
            .candidates()
            .any(|(_, live)| live.pointer("/spec/replicas").is_some())
        {
            self.autoscalers = member.list(&AUTOSCALERS, &self.namespace, "").await?;
        }
        Ok(())
    }

    async fn read_plane(&self, plane: &ControlPlane) -> Result<PlaneSurvey> {
        let keys = self.candidates().map(|(key, _)| key.clone()).collect();
        let (namespace, templates, policies) = tokio::try_join!(
            plane.find(&NAMESPACES, "", &self.namespace),
            find_all(plane, &self.namespace, keys),
            plane.list(&PROPAGATION_POLICIES, &self.namespace, ""),
        )?;
        if namespace.is_none() {
            plane
                .require(&[Right::new("create", &NAMESPACES, "")])
                .await?;
        }
        let overrides = match self.needs_overrides() {
            true => {
                plane
                    .list_metadata(&OVERRIDE_POLICIES, &self.namespace, "")
                    .await?
            }
            false => Vec::new(),
        };
        Ok(PlaneSurvey {
            namespace,
            templates: templates
                .into_iter()
                .filter_map(|(key, template)| template.map(|_| key))
                .collect(),
            policies,
            override_names: overrides
                .iter()
                .map(|policy| policy.name().to_owned())
                .collect(),
        })
    }

    fn needs_overrides(&self) -> bool {
        self.candidates()
            .any(|(_, live)| !manifests::node_ports(live).is_empty())
    }

    /// What the job and its undo do on the control plane, apart from the namespace.
    fn rights(&self) -> Vec<Right> {
        let mut rights = BTreeSet::from([
            Right::new("get", &RESOURCE_BINDINGS, &self.namespace),
            Right::new(
                "get",
                &WORKS,
                &names::execution_namespace(self.cluster.name()),
            ),
        ]);
        let mut add = |verbs: &[&'static str], kind: &ResourceType| {
            rights.extend(
                verbs
                    .iter()
                    .map(|verb| Right::new(verb, kind, &self.namespace)),
            );
        };
        add(
            &["get", "list", "create", "patch", "delete"],
            &PROPAGATION_POLICIES,
        );
        if self.needs_overrides() {
            add(&["get", "list", "create", "delete"], &OVERRIDE_POLICIES);
        }
        for ((kind, _), _) in self.candidates() {
            add(&["get", "create", "delete"], kind);
        }
        rights.into_iter().collect()
    }
}

/// The type that `name` means in the member, at the version that Karmada's detector watches.
async fn shared_type(member: &Api, plane: &ControlPlane, name: &str) -> Result<ResourceType> {
    let kind = member.resolve(name).await?;
    if !kind.namespaced {
        return Err(Error::invalid(format!(
            "{} is cluster-scoped; only objects in a namespace can be migrated",
            kind.kind
        )));
    }
    let preferred = plane
        .resolve(&format!("{}.{}", kind.plural, kind.group()))
        .await
        .map_err(|mut error| {
            if error.reason == Reason::TypeNotServed {
                error.detail += "; install its CustomResourceDefinition on the control plane first";
            }
            error
        })?;
    member.resolve(&preferred.full_name()).await
}

async fn find_all(
    api: &Api,
    namespace: &str,
    keys: Vec<Key>,
) -> Result<BTreeMap<Key, Option<Value>>> {
    let find = |(kind, name): Key| async move {
        // A pod may refer to a name that no object can have.
        let object = match ApiPath::check_name(&name) {
            Ok(()) => api.find(&kind, namespace, &name).await?,
            Err(_) => None,
        };
        Ok::<_, Error>(((kind, name), object))
    };
    stream::iter(keys)
        .map(find)
        .buffered(CONCURRENCY)
        .try_collect()
        .await
}
