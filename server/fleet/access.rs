//! Asks a cluster what the caller may do.

use std::fmt;

use model::index::BINDINGS;
use model::kinds::CLUSTERS;
use model::object::Object;
use model::resource_type::ResourceType;
use serde_json::json;

use super::{Api, ApiPath, media};
use crate::base::concurrent::map_at_most;
use crate::base::error::{Reason, Result};

const REVIEWS_AT_ONCE: usize = 16;

/// A verb on a type of object, in a namespace or everywhere.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Right {
    verb: String,
    group: String,
    resource: String,
    namespace: String,
    subresource: String,
    name: String,
}

impl Right {
    /// What it takes to learn what is bound in a namespace, or with none anywhere.
    pub fn to_list_bindings(namespace: &str) -> Vec<Self> {
        let kinds = BINDINGS
            .iter()
            .filter(|kind| kind.namespaced || namespace.is_empty());
        kinds
            .map(|kind| Self::new("list", kind, namespace))
            .collect()
    }

    pub fn new(verb: &str, kind: &ResourceType, namespace: &str) -> Self {
        Self::of_rule(verb, kind.group(), &kind.plural, kind.scoped(namespace))
    }

    /// As RBAC writes it, with a resource such as `pods`, `pods/log` or `*`.
    pub fn of_rule(verb: &str, group: &str, resource: &str, namespace: &str) -> Self {
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        Self {
            verb: verb.into(),
            group: group.into(),
            resource: resource.into(),
            namespace: namespace.into(),
            subresource: subresource.into(),
            name: String::new(),
        }
    }

    /// Its API group, resource and verb.
    pub fn rule(&self) -> (&str, &str, &str) {
        (&self.group, &self.resource, &self.verb)
    }

    /// The GET that takes this right, at a version that no cluster serves. It is authorized, and then not found.
    fn trial(&self) -> Result<ApiPath> {
        let mut path = match self.group.as_str() {
            "" => ApiPath::version("v0")?,
            group => ApiPath::version(&format!("{group}/v0"))?,
        };
        // Kubernetes counts a Namespace as being in itself.
        let is_itself = self.resource == "namespaces" && !self.namespace.is_empty();
        if !self.namespace.is_empty() && !is_itself {
            path = path.join("namespaces")?.join(&self.namespace)?;
        }
        path = path.join(&self.resource)?;
        if self.verb == "get" {
            let name = if is_itself {
                &self.namespace
            } else {
                &self.name
            };
            path = path.join(if name.is_empty() { "any" } else { name })?;
        }
        if !self.subresource.is_empty() {
            path = path.join(&self.subresource)?;
        }
        Ok(path.query("watch", if self.verb == "watch" { "1" } else { "" }))
    }

    /// To send a member requests of this verb through the cluster proxy; with no name, every member.
    pub fn to_proxy(verb: &str, member: &str) -> Self {
        Self::new(verb, &CLUSTERS, "").on_subresource(member, "proxy")
    }

    /// The same verb, on a subresource of one object.
    pub fn on_subresource(self, name: &str, subresource: &str) -> Self {
        Self {
            subresource: subresource.into(),
            name: name.into(),
            ..self
        }
    }
}

impl fmt::Display for Right {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.verb, self.resource)?;
        if !self.group.is_empty() {
            write!(out, ".{}", self.group)?;
        }
        if !self.subresource.is_empty() {
            write!(out, "/{}", self.subresource)?;
        }
        if !self.subresource.is_empty() && !self.name.is_empty() {
            write!(out, " of {}", self.name)?;
        }
        if !self.namespace.is_empty() {
            write!(out, " in namespace {}", self.namespace)?;
        }
        Ok(())
    }
}

impl Api {
    pub async fn allows(&self, right: &Right) -> Result<bool> {
        // A review is posted, and whoever only reads a member may not post through its proxy.
        if self.is_member() && ["get", "list", "watch"].contains(&right.verb.as_str()) {
            return match self.fetch(&right.trial()?, media::JSON).await {
                Err(error)
                    if error.reason == Reason::Forbidden
                        && error.status().text("/details/kind") == right.resource =>
                {
                    Ok(false)
                }
                Err(error)
                    if ![Reason::TypeNotServed, Reason::NotFound].contains(&error.reason) =>
                {
                    Err(error)
                }
                _ => Ok(true),
            };
        }
        let path = ApiPath::fixed("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews");
        let attributes = json!({
            "verb": right.verb, "group": right.group, "resource": right.resource,
            "subresource": right.subresource, "namespace": right.namespace, "name": right.name,
        });
        let review = self
            .review(&path, &json!({"spec": {"resourceAttributes": attributes}}))
            .await?;
        Ok(review.flag("/status/allowed"))
    }

    /// Those of the rights that the caller lacks.
    pub async fn denied<'a>(&self, rights: &'a [Right]) -> Result<Vec<&'a Right>> {
        let verdicts =
            map_at_most(REVIEWS_AT_ONCE, rights.iter(), |right| self.allows(right)).await?;
        Ok(rights
            .iter()
            .zip(verdicts)
            .filter_map(|(right, is_allowed)| (!is_allowed).then_some(right))
            .collect())
    }

    /// Fails with every right that the caller lacks, so that one grant can mend them all.
    pub async fn require(&self, rights: &[Right]) -> Result<()> {
        let denied: Vec<_> = self
            .denied(rights)
            .await?
            .into_iter()
            .map(Right::to_string)
            .collect();
        if denied.is_empty() {
            return Ok(());
        }
        let detail = format!("user {:?} may not {}", self.caller.user, denied.join("; "));
        Err(Reason::Forbidden
            .because(detail + &self.remark_on_groups().await)
            .in_cluster(self.cluster()))
    }
}
