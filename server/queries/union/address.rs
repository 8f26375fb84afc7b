//! The names under which all members' objects are one cluster's: `web@member1`.
//!
//! Clients go from an object to others by its name, its owners, its claims and its selector. So each of those carries the cluster,
//! and a request that has one in its path or selectors goes to that member alone.

use std::borrow::Cow;
use std::collections::BTreeMap;

use karmada_gateway_proto::Json;
use karmada_gateway_proto::v1::ResourceItem;
use model::cluster_set::ClusterSet;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::base::error::{Error, Reason, Result};
use crate::cache::{Selectors, comparison, label_term, terms};

/// No cluster's name has it, and kubectl takes it in an object's.
const AT: char = '@';
const CLUSTER_LABEL: &str = "gateway.karmada.io/cluster";

#[derive(Clone, Debug, PartialEq)]
pub enum Members {
    All,
    One(String),
}

/// How much of its object each row of a table has. Reading that is most of kubectl's time.
#[derive(Clone, Copy, PartialEq)]
pub enum Rows {
    Whole,
    /// Less the managed fields.
    Metadata,
    /// Only what kubectl can print beside the cells.
    Brief,
}

/// What a request is for, in the members' own names.
#[derive(Clone)]
pub struct Address {
    pub type_name: String,
    pub name: String,
    pub selectors: Selectors,
    /// Whether objects are shown with their cluster.
    pub is_qualified: bool,
    pub(super) clusters: ClusterSet,
    /// As the request had it, if that was with a cluster. A client files objects under the namespace that it asked for.
    qualified_namespace: Option<String>,
    rows: Rows,
}

impl Address {
    pub fn new(
        members: &Members,
        type_name: String,
        name: &str,
        selectors: Selectors,
    ) -> Result<Self> {
        let mut address = Self {
            type_name,
            name: name.to_owned(),
            selectors: selectors.clone(),
            is_qualified: *members == Members::All,
            clusters: ClusterSet::ALL,
            qualified_namespace: None,
            rows: Rows::Metadata,
        };
        if let Members::One(cluster) = members {
            address.clusters = ClusterSet::of([cluster]);
            return Ok(address);
        }
        address.name = address.route(name).to_owned();
        address.selectors.namespace = address.route(&selectors.namespace).to_owned();
        address.qualified_namespace = Some(selectors.namespace).filter(|given| given.contains(AT));
        let mut labels = Vec::new();
        for term in terms(&selectors.labels) {
            match label_term(term).filter(|(key, ..)| key == CLUSTER_LABEL) {
                Some((_, names, true)) => {
                    address.clusters = address.clusters.difference(&ClusterSet::of(&names))
                }
                Some((_, names, false)) => {
                    address.clusters = address.clusters.intersection(&ClusterSet::of(&names))
                }
                None => labels.push(address.route_term(term, |_| true)?),
            }
        }
        // kubectl finds a node's events with its name as the UID.
        let is_name = |field: &str| {
            ["name", "Name", "namespace", "uid"]
                .iter()
                .any(|end| field.ends_with(end))
        };
        let fields = terms(&selectors.fields).map(|term| address.route_term(term, is_name));
        address.selectors.fields = fields.collect::<Result<Vec<_>>>()?.join(",");
        address.selectors.labels = labels.join(",");
        if address.clusters.is_empty() {
            return Err(Error::invalid(
                "the name, the namespace and the selectors have no cluster in common",
            ));
        }
        Ok(address)
    }

    pub fn with_rows(self, rows: Rows) -> Self {
        Self { rows, ..self }
    }

    /// Keeps to the cluster that a text ends in, and returns the rest.
    fn route<'a>(&mut self, text: &'a str) -> &'a str {
        let Some((rest, cluster)) = text.rsplit_once(AT) else {
            return text;
        };
        self.clusters = self
            .clusters
            .intersection(&ClusterSet::of([&cluster.trim().to_owned()]));
        rest
    }

    fn route_term<'a>(&mut self, term: &'a str, is_name: impl Fn(&str) -> bool) -> Result<&'a str> {
        match comparison(term).filter(|(field, value, _)| is_name(field) && value.contains(AT)) {
            None => Ok(term),
            Some((.., false)) => Ok(self.route(term)),
            Some((.., true)) => Err(Error::invalid(format!(
                "a selector can keep to a name with a cluster, but cannot rule one out: {term}"
            ))),
        }
    }

    pub fn sole_cluster(&self) -> Option<&str> {
        match &self.clusters {
            ClusterSet::Only(names) if names.len() == 1 => names.first().map(String::as_str),
            _ => None,
        }
    }

    pub fn shown_name(&self, name: &str, cluster: &str) -> String {
        format!("{name}{AT}{cluster}")
    }

    /// Writes an item's object as a client is shown it, with this resource version in place of its own.
    pub fn write_object(
        &self,
        out: &mut Vec<u8>,
        item: &ResourceItem,
        version: Option<&str>,
    ) -> Result<()> {
        let text = item.object.as_ref().map_or("{}", Json::as_str);
        if !self.is_qualified && version.is_none() {
            out.extend_from_slice(text.as_bytes());
            return Ok(());
        }
        let mut object = Fields::parse(text)?;
        object.edit_within("metadata", |metadata| {
            self.show_metadata(metadata, item, version)
        })?;
        if let Some(labels) = self.labels_in_selector() {
            object.edit_within("spec", |spec| {
                spec.edit("selector", |selector| {
                    // An absent selector selects nothing, as does a Service's empty one.
                    let fields = selector
                        .as_object_mut()
                        .filter(|fields| labels.is_some() || !fields.is_empty());
                    match (fields, labels) {
                        (Some(fields), Some(labels)) => {
                            set_cluster(fields.entry(labels).or_insert(Value::Null), &item.cluster)
                        }
                        (Some(_), None) => set_cluster(selector, &item.cluster),
                        (None, _) => {}
                    }
                })
            })?;
        }
        if self.is_qualified && self.type_name == "pods.v1." && text.contains("claimName") {
            object.edit_within("spec", |spec| {
                spec.edit("volumes", |volumes| {
                    self.qualify(volumes, "/persistentVolumeClaim/claimName", &item.cluster)
                })
            })?;
        }
        serde_json::to_writer(out, &object).map_err(Error::internal)
    }

    /// The object of a table's row.
    pub fn write_row_object(
        &self,
        out: &mut Vec<u8>,
        item: &ResourceItem,
        version: Option<&str>,
    ) -> Result<()> {
        #[derive(Deserialize)]
        struct Head<'a> {
            #[serde(borrow)]
            metadata: Fields<'a>,
        }
        if self.rows == Rows::Whole {
            return self.write_object(out, item, version);
        }
        let Head { mut metadata } = parse(item.object.as_ref().map_or("", Json::as_str))?;
        metadata.0.retain(|field, _| match self.rows {
            Rows::Brief => ["name", "namespace", "labels"].contains(&&**field),
            _ => field != "managedFields",
        });
        self.show_metadata(&mut metadata, item, version)?;
        out.extend_from_slice(
            br#"{"apiVersion":"meta.k8s.io/v1","kind":"PartialObjectMetadata","metadata":"#,
        );
        serde_json::to_writer(&mut *out, &metadata).map_err(Error::internal)?;
        out.push(b'}');
        Ok(())
    }

    fn show_metadata(
        &self,
        metadata: &mut Fields,
        item: &ResourceItem,
        version: Option<&str>,
    ) -> Result<()> {
        if let Some(version) = version {
            metadata.set("resourceVersion", version);
        }
        if !self.is_qualified {
            return Ok(());
        }
        metadata.set("name", &self.shown_name(&item.name, &item.cluster));
        if let Some(namespace) = self
            .qualified_namespace
            .as_ref()
            .filter(|_| !item.namespace.is_empty())
        {
            metadata.set("namespace", namespace);
        }
        metadata.edit("labels", |labels| set_cluster(labels, &item.cluster))?;
        metadata.edit("ownerReferences", |owners| {
            self.qualify(owners, "/name", &item.cluster)
        })
    }

    /// Adds the cluster to the name at `pointer` in each element of a list.
    fn qualify(&self, list: &mut Value, pointer: &str, cluster: &str) {
        for name in list
            .as_array_mut()
            .into_iter()
            .flatten()
            .filter_map(|element| element.pointer_mut(pointer))
        {
            *name = self
                .shown_name(name.as_str().unwrap_or_default(), cluster)
                .into();
        }
    }

    /// For a type that selects pods: the field of its selector that holds the labels, unless the selector is those itself.
    fn labels_in_selector(&self) -> Option<Option<&'static str>> {
        let mut parts = self.type_name.splitn(3, '.');
        match (parts.next().filter(|_| self.is_qualified)?, parts.nth(1)?) {
            ("services" | "replicationcontrollers", "") => Some(None),
            (_, "apps") | ("jobs", "batch") | ("poddisruptionbudgets", "policy") => {
                Some(Some("matchLabels"))
            }
            _ => None,
        }
    }
}

fn set_cluster(labels: &mut Value, cluster: &str) {
    if labels.is_null() || labels.is_object() {
        labels[CLUSTER_LABEL] = cluster.into();
    }
}

/// An object's fields, of which only those that change are parsed.
#[derive(Default, Serialize, Deserialize)]
struct Fields<'a>(#[serde(borrow)] BTreeMap<Cow<'a, str>, Field<'a>>);

#[derive(Serialize, Deserialize)]
#[serde(untagged, from = "&'a RawValue", bound(deserialize = "'de: 'a"))]
enum Field<'a> {
    Kept(&'a RawValue),
    Changed(Value),
    Opened(Fields<'a>),
}

impl<'a> From<&'a RawValue> for Field<'a> {
    fn from(text: &'a RawValue) -> Self {
        Self::Kept(text)
    }
}

fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    serde_json::from_str(text).map_err(|_| {
        Reason::Upstream.because("a member sent something that is no Kubernetes object")
    })
}

impl<'a> Fields<'a> {
    fn parse(text: &'a str) -> Result<Self> {
        parse(text)
    }

    fn text(&self, name: &str) -> Option<&'a str> {
        match self.0.get(name)? {
            Field::Kept(text) => Some(text.get()),
            _ => None,
        }
    }

    fn set(&mut self, name: &'static str, text: &str) {
        self.0.insert(name.into(), Field::Changed(text.into()));
    }

    /// An absent field is null to `change`, and stays absent if it is left so.
    fn edit(&mut self, name: &'static str, change: impl FnOnce(&mut Value)) -> Result<()> {
        let mut value = parse(self.text(name).unwrap_or("null"))?;
        change(&mut value);
        if !value.is_null() {
            self.0.insert(name.into(), Field::Changed(value));
        }
        Ok(())
    }

    fn edit_within(
        &mut self,
        name: &'static str,
        change: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if let Some(text) = self.text(name) {
            let mut inner = Self::parse(text)?;
            change(&mut inner)?;
            self.0.insert(name.into(), Field::Opened(inner));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn address(type_name: &str, [name, namespace, labels, fields]: [&str; 4]) -> Result<Address> {
        let selectors = Selectors {
            namespace: namespace.into(),
            labels: labels.into(),
            fields: fields.into(),
            ..Default::default()
        };
        Address::new(&Members::All, type_name.into(), name, selectors)
    }

    fn shown(address: &Address, object: Value) -> Value {
        let item = ResourceItem {
            cluster: "a".into(),
            namespace: "shop".into(),
            name: "web".into(),
            object: Some(Json::from(&object)),
            ..Default::default()
        };
        let mut out = Vec::new();
        address.write_object(&mut out, &item, None).unwrap();
        serde_json::from_slice(&out).unwrap()
    }

    #[test]
    fn a_cluster_in_any_part_of_a_request_routes_it_and_is_taken_out() {
        let label = |rest: &str| format!("{CLUSTER_LABEL}{rest}");
        for (given, clusters, rest) in [
            (
                ["ann@example.com@a", "shop", "", ""],
                "a",
                ["ann@example.com", "shop", "", ""],
            ),
            (["web", "shop@b", "", ""], "b", ["web", "shop", "", ""]),
            (
                ["", "", &format!("app=web,{},x in (1,2)", label("=a")), ""],
                "a",
                ["", "", "app=web,x in (1,2)", ""],
            ),
            (["", "", &label(" in (a, c)"), ""], "ac", [""; 4]),
            (["", "", &label("!=a"), ""], "bc", [""; 4]),
            (["", "", &label(""), ""], "abc", [""; 4]),
            (
                ["", "", "kubernetes.io/service-name=web@c", ""],
                "c",
                ["", "", "kubernetes.io/service-name=web", ""],
            ),
            (
                ["", "", "", "spec.nodeName=n@b,status.phase!=Failed"],
                "b",
                ["", "", "", "spec.nodeName=n,status.phase!=Failed"],
            ),
            (
                ["", "", "", "metadata.name=web,spec.user=ann@a"],
                "abc",
                ["", "", "", "metadata.name=web,spec.user=ann@a"],
            ),
        ] {
            let it = address("pods.v1.", given).unwrap();
            let routed = String::from_iter(
                ["a", "b", "c"]
                    .into_iter()
                    .filter(|name| it.clusters.contains(name)),
            );
            let Selectors {
                namespace,
                labels,
                fields,
                ..
            } = &it.selectors;
            assert_eq!(
                (routed.as_str(), [&*it.name, namespace, labels, fields]),
                (clusters, rest),
                "{given:?}"
            );
        }
        assert!(address("pods.v1.", ["web@a", "shop@b", "", ""]).is_err());
        assert!(address("pods.v1.", ["", "", "", "metadata.name!=web@a"]).is_err());
    }

    #[test]
    fn whatever_leads_from_an_object_to_others_has_its_cluster() {
        let of = |type_name| address(type_name, [""; 4]).unwrap();
        let set = json!({"metadata": {"name": "web", "ownerReferences": [{"name": "owner"}]}, "spec": {"selector": {"matchExpressions": []}, "n": 1}});
        assert_eq!(
            shown(&of("replicasets.v1.apps"), set),
            json!({"metadata": {"name": "web@a", "labels": {CLUSTER_LABEL: "a"}, "ownerReferences": [{"name": "owner@a"}]},
                "spec": {"selector": {"matchExpressions": [], "matchLabels": {CLUSTER_LABEL: "a"}}, "n": 1}})
        );
        let spec = |type_name, spec: Value| {
            shown(&of(type_name), json!({"metadata": {}, "spec": spec}))["spec"].take()
        };
        assert_eq!(
            spec("services.v1.", json!({"selector": {"app": "web"}})),
            json!({"selector": {"app": "web", CLUSTER_LABEL: "a"}})
        );
        assert_eq!(spec("services.v1.", json!({})), json!({}));
        assert_eq!(
            spec(
                "services.v1.example.com",
                json!({"selector": {"app": "web"}})
            ),
            json!({"selector": {"app": "web"}})
        );
        let mounting = |name| json!({"volumes": [{"emptyDir": {}}, {"persistentVolumeClaim": {"claimName": name}}]});
        assert_eq!(spec("pods.v1.", mounting("data")), mounting("data@a"));
        let in_one = address("pods.v1.", ["", "shop@a", "", ""]).unwrap();
        assert_eq!(
            shown(&in_one, json!({"metadata": {"namespace": "shop"}}))["metadata"]["namespace"],
            "shop@a"
        );
    }
}
