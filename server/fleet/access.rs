//! Asks a cluster what the caller may do.

use std::fmt;

use futures::future::try_join_all;
use model::object::Object;
use model::resource_type::ResourceType;
use serde_json::json;

use super::{Api, ApiPath};
use crate::base::error::{Reason, Result};

/// A verb on a type of object, in a namespace or everywhere.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Right {
    verb: &'static str,
    group: String,
    resource: String,
    namespace: String,
    subresource: &'static str,
    name: String,
}

impl Right {
    pub fn new(verb: &'static str, kind: &ResourceType, namespace: &str) -> Self {
        let namespace = kind.scoped(namespace);
        Self {
            verb,
            group: kind.group().into(),
            resource: kind.plural.to_string(),
            namespace: namespace.into(),
            subresource: "",
            name: String::new(),
        }
    }

    /// The same verb, on a subresource of one object.
    pub fn on_subresource(self, name: &str, subresource: &'static str) -> Self {
        Self {
            subresource,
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
            write!(out, "/{} of {}", self.subresource, self.name)?;
        }
        if !self.namespace.is_empty() {
            write!(out, " in namespace {}", self.namespace)?;
        }
        Ok(())
    }
}

impl Api {
    pub async fn allows(&self, right: &Right) -> Result<bool> {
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

    /// Fails with every right that the caller lacks, so that one grant can mend them all.
    pub async fn require(&self, rights: &[Right]) -> Result<()> {
        let verdicts = try_join_all(rights.iter().map(|right| self.allows(right))).await?;
        let denied = rights.iter().zip(verdicts).filter(|(_, allowed)| !allowed);
        let denied: Vec<_> = denied.map(|(right, _)| right.to_string()).collect();
        if denied.is_empty() {
            return Ok(());
        }
        let detail = format!("user {:?} may not {}", self.caller.user, denied.join("; "));
        Err(Reason::Forbidden.because(detail).in_cluster(self.cluster()))
    }
}
