//! One namespace as the control plane and the members hold it, and what differs between two looks.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use karmada_gateway_sandbox::Cluster;

use super::rule::{Fate, Fields, Observed, Transition, changed_fields};
use crate::support::*;

/// On each ClusterPropagationPolicy: the namespace that it is confined to.
pub const OWNER_LABEL: &str = "predictions.example.com/namespace";
pub const POLICY_API: &str = "/apis/policy.karmada.io/v1alpha1";
const BINDING_ID: &str = "resourcebinding.karmada.io/permanent-id";

#[derive(Clone, Default)]
pub struct State {
    /// Policies, overrides, templates and bindings.
    pub plane: Vec<Value>,
    /// By `Kind/name@cluster`.
    pub works: BTreeMap<String, Value>,
    /// The members' objects, by `Kind/name@cluster`.
    pub live: BTreeMap<String, Value>,
}

impl State {
    /// `earlier` leads to the Works that have outlived their bindings.
    pub async fn read(world: &World, namespace: &str, earlier: &Self) -> Result<Self> {
        let templates = [
            format!("/apis/apps/v1/namespaces/{namespace}/deployments?"),
            format!(
                "/api/v1/namespaces/{namespace}/configmaps?fieldSelector=metadata.name!=kube-root-ca.crt"
            ),
        ];
        let others = [
            format!("{POLICY_API}/namespaces/{namespace}/propagationpolicies?"),
            format!("{POLICY_API}/namespaces/{namespace}/overridepolicies?"),
            format!(
                "{POLICY_API}/clusterpropagationpolicies?labelSelector={OWNER_LABEL}={namespace}"
            ),
            format!("/apis/work.karmada.io/v1alpha2/namespaces/{namespace}/resourcebindings?"),
        ];
        let mut state = Self {
            plane: list(world.plane(), &[&templates[..], &others].concat()).await?,
            ..Self::default()
        };
        let ids: BTreeSet<_> = state
            .plane
            .iter()
            .chain(earlier.works.values())
            .filter_map(|object| object["metadata"]["labels"][BINDING_ID].as_str())
            .collect();
        if !ids.is_empty() {
            let ids = ids.into_iter().collect::<Vec<_>>().join(",");
            let query = format!(
                "/apis/work.karmada.io/v1alpha1/works?labelSelector={BINDING_ID}+in+({ids})"
            );
            for work in list(world.plane(), &[query]).await? {
                let cluster = text(&work, "/metadata/namespace").trim_start_matches("karmada-es-");
                state.works.insert(place(manifest(&work), cluster), work);
            }
        }
        let lists = MEMBERS.map(|member| list(world.member(member), &templates));
        for (member, objects) in MEMBERS.into_iter().zip(try_join_all(lists).await?) {
            let placed = objects
                .into_iter()
                .map(|object| (place(&object, member), object));
            state.live.extend(placed);
        }
        Ok(state)
    }

    pub fn all<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Value> {
        self.plane
            .iter()
            .filter(move |object| object["kind"] == kind)
    }

    /// Whether no controller has written anything but a status in between.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.essence().eq(other.essence())
    }

    fn essence(&self) -> impl Iterator<Item = [&Value; 5]> {
        let objects = self
            .plane
            .iter()
            .chain(self.works.values())
            .chain(self.live.values());
        objects.map(|object| {
            let metadata = &object["metadata"];
            [
                &metadata["uid"],
                &metadata["labels"],
                &metadata["deletionTimestamp"],
                &object["spec"],
                &object["data"],
            ]
        })
    }

    /// Something that a controller has visibly yet to do.
    pub fn unfinished(&self) -> Option<String> {
        let is_unscheduled = |binding: &&Value| {
            is_claimed(binding)
                && binding["status"]["schedulerObservedGeneration"]
                    != binding["metadata"]["generation"]
                && condition(binding, "Scheduled") != "False"
        };
        let mut waiting = self.all("ResourceBinding").filter(is_unscheduled);
        if let Some(object) = waiting
            .next()
            .or(self.plane.iter().find(|object| is_deleting(object)))
        {
            return Some(format!(
                "the {} {}",
                text(object, "/kind"),
                text(object, "/metadata/name")
            ));
        }
        let is_done = |place: &str, work: &Value| {
            if is_deleting(work) {
                self.hangs(place, work)
            } else if is_suspended(work) {
                condition(work, "Dispatching") == "False"
            } else {
                let wanted = content(manifest(work));
                let has_arrived = self.live.get(place).is_some_and(|live| {
                    is_managed(live)
                        && content(live)["spec"] == wanted["spec"]
                        && live["data"] == wanted["data"]
                });
                has_arrived || condition(work, "Applied") == "False"
            }
        };
        let (place, _) = self
            .works
            .iter()
            .find(|(place, work)| !is_done(place, work))?;
        Some(format!("the Work of {place}"))
    }

    /// Karmada never finishes deleting a preserving Work that has no managed object to release.
    pub fn hangs(&self, place: &str, work: &Value) -> bool {
        is_deleting(work)
            && work["spec"]["preserveResourcesOnDeletion"] == true
            && !self.live.get(place).is_some_and(is_managed)
    }

    pub fn changes_to(&self, after: &Self) -> Vec<Observed> {
        let maps = [&self.works, &self.live, &after.works, &after.live];
        let places: BTreeSet<_> = maps.into_iter().flat_map(BTreeMap::keys).collect();
        let observe = |place: &String| {
            let [old_work, new_work] =
                [self, after].map(|state| state.works.get(place).filter(|work| !is_deleting(work)));
            Observed {
                place: place.clone(),
                member: transition(self.live.get(place), after.live.get(place)),
                work: transition(old_work.map(manifest), new_work.map(manifest)),
                is_suspended: new_work.is_some_and(is_suspended),
            }
        };
        let observed = places.into_iter().map(observe);
        observed
            .filter(|seen| seen.member.is_some() || seen.work.is_some())
            .collect()
    }
}

fn transition(before: Option<&Value>, after: Option<&Value>) -> Option<Transition> {
    let (fate, fields) = match (before, after) {
        (None, None) => return None,
        (None, Some(_)) => (Fate::Created, Fields::new()),
        (Some(_), None) => (Fate::Deleted, Fields::new()),
        (Some(old), Some(new)) => {
            let fields = changed_fields("", &content(old), &content(new));
            let fate = match (is_managed(old), is_managed(new)) {
                _ if old["metadata"]["uid"] != new["metadata"]["uid"] => Fate::Replaced,
                (true, false) => Fate::Released,
                (false, true) => Fate::TakenOver,
                _ if fields.is_empty() => return None,
                _ => Fate::Updated,
            };
            (fate, fields)
        }
    };
    Some(Transition { fate, fields })
}

/// What a user writes of an object: no status, no server metadata and none of Karmada's markers.
pub fn content(object: &Value) -> Value {
    let mut content = object.clone();
    content.as_object_mut().unwrap().remove("status");
    let metadata = content["metadata"].as_object_mut().unwrap();
    metadata
        .retain(|key, _| ["name", "namespace", "labels", "annotations"].contains(&key.as_str()));
    for map in metadata.values_mut().filter_map(Value::as_object_mut) {
        map.retain(|key, _| {
            !key.contains("karmada.io/") && !key.starts_with("deployment.kubernetes.io/")
        });
    }
    content
}

/// Reads from the watch cache, because listing etcd this often would starve the controllers.
async fn list(cluster: &Cluster, queries: &[String]) -> Result<Vec<Value>> {
    let lists = queries
        .iter()
        .map(async |query| cluster.get(&format!("{query}&resourceVersion=0")).await);
    let mut objects = Vec::new();
    for mut list in try_join_all(lists).await? {
        let mut items = std::mem::take(list["items"].as_array_mut().unwrap());
        items.sort_by(|a, b| text(a, "/metadata/name").cmp(text(b, "/metadata/name")));
        for mut item in items {
            item["apiVersion"] = list["apiVersion"].clone();
            item["kind"] = text(&list, "/kind").trim_end_matches("List").into();
            objects.push(item);
        }
    }
    Ok(objects)
}

pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object
        .pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or_default()
}

fn place(object: &Value, cluster: &str) -> String {
    format!(
        "{}/{}@{cluster}",
        text(object, "/kind"),
        text(object, "/metadata/name")
    )
}

fn manifest(work: &Value) -> &Value {
    &work["spec"]["workload"]["manifests"][0]
}

fn condition<'a>(object: &'a Value, kind: &str) -> &'a str {
    let mut conditions = object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    let found = conditions.find(|condition| condition["type"] == kind);
    found.map_or("", |condition| text(condition, "/status"))
}

/// The scheduler ignores a binding that no policy claims, even if it has a placement.
fn is_claimed(binding: &Value) -> bool {
    let labels = binding["metadata"]["labels"].as_object();
    let mut keys = labels.into_iter().flat_map(|labels| labels.keys());
    keys.any(|key| key.ends_with("propagationpolicy.karmada.io/permanent-id"))
}

fn is_managed(object: &Value) -> bool {
    object["metadata"]["labels"]["karmada.io/managed"] == "true"
}

fn is_suspended(work: &Value) -> bool {
    work["spec"]["suspendDispatching"] == true
}

fn is_deleting(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}
