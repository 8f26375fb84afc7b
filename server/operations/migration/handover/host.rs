//! Reads the cluster that runs KubeFed, as the caller.

use std::collections::BTreeSet;
use std::sync::Arc;

use karmada_gateway_proto::v1::CreateHandoverRequest;
use model::key::Key;

use model::kubefed::selects;
use model::kubefed::spec::Spec;
use model::kubefed::types::{self, Target};
use model::object::{Object, group_of};
use model::resource_type::ResourceType;
use serde_json::Value;

use crate::auth::Caller;
use crate::base::concurrent::map_at_once;
use crate::base::error::{Reason, Result};
use crate::fleet::{Api, Catalog, Fleet, Right};

/// The earlier groups had another label and another way to orphan.
const CORE_GROUP: &str = "core.kubefed.io";

pub struct Host {
    pub api: Api,
    catalog: Arc<Catalog>,
    /// Each Federated type, with what it stands for if that is known.
    types: Vec<(ResourceType, Option<Target>)>,
}

pub struct Federated {
    pub key: Key,
    pub target: Target,
    pub object: Value,
    has_preference: bool,
}

impl Federated {
    /// The group is left to the members, since a type config may name one that they no longer serve.
    pub fn target_type(&self) -> String {
        match group_of(&self.target.api_version) {
            "" | "extensions" => self.target.kind.clone(),
            group => format!("{}.{group}", self.target.kind),
        }
    }

    pub fn is_for(&self, key: &Key) -> bool {
        key.kind.kind == self.target.kind && key.name == self.key.name
    }

    pub fn is_placed_dynamically(&self) -> bool {
        self.has_preference || self.object["spec"]["placement"]["clusters"].is_null()
    }
}

impl Host {
    pub async fn open(fleet: &Fleet, caller: &Caller, name: &str) -> Result<Self> {
        if !fleet.has_kubeconfig_for(name) {
            fleet.members_for(caller, &[name.to_owned()]).await?;
        }
        let api = fleet.member(caller, name);
        let mut host = Self {
            catalog: api.catalog().await?,
            api,
            types: Vec::new(),
        };
        let configs = host.list(CORE_GROUP, "FederatedTypeConfig", "").await?;
        let configs = configs.ok_or_else(|| {
            Reason::TypeNotServed.because(format!(
                "{name} is no KubeFed host: it does not serve {CORE_GROUP}"
            ))
        })?;
        for kind in host
            .catalog
            .preferred()
            .map(|entry| &entry.resource_type)
            .filter(|kind| types::is_federated(kind.group(), &kind.kind, &configs))
        {
            host.types.push((
                kind.clone(),
                types::target(kind.group(), &kind.kind, &configs),
            ));
        }
        Ok(host)
    }

    /// `None` if the host lacks the type.
    async fn list(&self, group: &str, kind: &str, namespace: &str) -> Result<Option<Vec<Value>>> {
        let mut served = self.catalog.preferred().map(|entry| &entry.resource_type);
        match served.find(|served| (served.group(), &*served.kind) == (group, kind)) {
            Some(kind) => self.api.list(kind, namespace, "").await.map(Some),
            None => Ok(None),
        }
    }

    /// Every Federated object in a namespace but its FederatedNamespace, with its type's target.
    pub async fn contents(&self, namespace: &str) -> Result<Vec<(Key, Option<Target>, Value)>> {
        let kinds: Vec<_> = self
            .types
            .iter()
            .filter(|(kind, target)| kind.namespaced && !is_namespace(target))
            .collect();
        let lists =
            map_at_once(kinds.iter(), |(kind, _)| self.api.list(kind, namespace, "")).await?;
        let each = kinds
            .into_iter()
            .zip(lists)
            .flat_map(|((kind, target), list)| {
                list.into_iter().map(move |object| {
                    (
                        Key::new(kind, namespace, object.name()),
                        target.clone(),
                        object,
                    )
                })
            });
        Ok(each.collect())
    }

    pub async fn select(&self, request: &CreateHandoverRequest) -> Result<Vec<Federated>> {
        let mut found = if request.all {
            self.contents(&request.namespace).await?
        } else {
            Vec::new()
        };
        for resource in &request.resources {
            let named = self.api.resolve(&resource.r#type).await?;
            let is_it = |(kind, target): &&(ResourceType, Option<Target>)| {
                !is_namespace(target)
                    && (kind.is_version_of(&named)
                        || target
                            .as_ref()
                            .is_some_and(|target| target.kind == named.kind))
            };
            let (kind, target) = self.types.iter().find(is_it).ok_or_else(|| {
                Reason::TypeNotServed.because(format!(
                    "KubeFed federates no {} that can be handed over by name",
                    named.kind
                ))
            })?;
            let key = Key::new(kind, &request.namespace, &resource.name);
            if found.iter().all(|(known, ..)| *known != key) {
                let object = self.api.get(kind, &key.namespace, &key.name).await?;
                found.push((key, target.clone(), object));
            }
        }
        let preferences = self
            .list(
                "scheduling.kubefed.io",
                "ReplicaSchedulingPreference",
                &request.namespace,
            )
            .await?
            .unwrap_or_default();
        let federated = |(key, target, object): (Key, Option<Target>, Value)| {
            let target = target.ok_or_else(|| {
                Reason::TypeNotServed
                    .because(format!("the host has no FederatedTypeConfig for {key}"))
            })?;
            if object.is_being_deleted() && object.annotation(model::kubefed::ORPHAN) != "true" {
                return Err(Reason::Refused.because(format!(
                    "{key} is being deleted, and KubeFed is deleting its copies"
                )));
            }
            let has_preference = preferences.iter().any(|preference| {
                preference.name() == key.name
                    && preference.text("/spec/targetKind") == key.kind.kind
            });
            Ok(Federated {
                key,
                target,
                object,
                has_preference,
            })
        };
        found.into_iter().map(federated).collect()
    }

    pub async fn federated_namespace(&self, namespace: &str) -> Result<Option<Federated>> {
        let Some((kind, Some(target))) = self.types.iter().find(|(_, target)| is_namespace(target))
        else {
            return Ok(None);
        };
        let key = Key::new(kind, namespace, namespace);
        Ok(self.api.lookup(&key).await?.map(|object| Federated {
            key,
            target: target.clone(),
            object,
            has_preference: false,
        }))
    }

    /// Where KubeFed means each object to be, and where its status says that it is, by KubeFed's names.
    pub async fn placements(
        &self,
        selected: &[Federated],
        namespace: Option<&Federated>,
    ) -> Result<Vec<BTreeSet<String>>> {
        let clusters = self
            .list(CORE_GROUP, "KubeFedCluster", "")
            .await?
            .unwrap_or_default();
        let spec = |federated: &Federated| {
            Spec::of(&federated.object)
                .map_err(|why| Reason::Invalid.because(format!("{}: {why}", federated.key)))
        };
        let namespace = namespace.map(spec).transpose()?;
        let mut placements = Vec::new();
        for federated in selected {
            let own = spec(federated)?;
            let namespace = namespace.as_ref().filter(|_| federated.target.namespaced);
            let meant = clusters.iter().filter(|cluster| {
                selects(&own, cluster) && namespace.is_none_or(|spec| selects(spec, cluster))
            });
            let reported = federated
                .object
                .items("/status/clusters")
                .iter()
                .map(|cluster| cluster.text("/name"));
            placements.push(
                meant
                    .map(Object::name)
                    .chain(reported)
                    .map(str::to_owned)
                    .collect(),
            );
        }
        Ok(placements)
    }
}

/// The proxy passes no dry run, so the rights are asked for instead.
pub async fn require_rights(
    fleet: &Fleet,
    caller: &Caller,
    host: &str,
    doomed: impl Iterator<Item = &Key>,
) -> Result<()> {
    let rights: BTreeSet<_> = doomed
        .flat_map(|key| {
            ["get", "patch", "delete"].map(|verb| Right::new(verb, &key.kind, &key.namespace))
        })
        .collect();
    let proxy = ["create", "patch", "delete"].map(|verb| Right::to_proxy(verb, host));
    fleet.control_plane(caller).require(&proxy).await?;
    fleet
        .member(caller, host)
        .require(&Vec::from_iter(rights))
        .await
}

fn is_namespace(target: &Option<Target>) -> bool {
    target
        .as_ref()
        .is_some_and(|target| target.kind == "Namespace")
}
