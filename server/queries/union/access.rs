//! Answers `kubectl auth can-i` for the members, as the gateway would treat the request itself.

use model::object::Object;
use serde_json::{Value, json};

use super::{Address, Members};
use crate::auth::Caller;
use crate::base::error::{Expected, Reason, Result};
use crate::cache::Selectors;
use crate::fleet::{self, Api, Outcomes, Right};
use crate::queries::Resources;

impl Resources {
    /// The `status` for the `spec` of an access review. Of several members one is enough, as a list leaves the others out.
    pub async fn review_in_union(
        &self,
        caller: &Caller,
        members: &Members,
        spec: &Value,
    ) -> Result<Value> {
        let asked = &spec["resourceAttributes"];
        let [verb, group, resource, subresource] =
            ["/verb", "/group", "/resource", "/subresource"].map(|field| asked.text(field));
        let is_stream = (group, resource) == ("", "pods")
            && ["exec", "attach", "portforward"].contains(&subresource);
        let is_served = match verb {
            "get" | "list" | "watch" => subresource != "proxy",
            "create" => is_stream,
            _ => false,
        };
        if !is_served || resource.is_empty() {
            return Ok(
                json!({"allowed": false, "reason": "through the gateway, members' resources can only be read"}),
            );
        }
        let selectors = Selectors {
            namespace: asked.text("/namespace").to_owned(),
            ..Selectors::default()
        };
        let address = Address::new(members, String::new(), asked.text("/name"), selectors)?;
        let right = |verb| {
            Right::of_rule(verb, group, resource, &address.selectors.namespace)
                .on_subresource(&address.name, subresource)
        };
        let rights = if is_stream {
            vec![right("create"), right("get")]
        } else {
            vec![right(verb)]
        };
        let allows = async |member: Api| Ok(member.denied(&rights).await?.is_empty());
        let scope = self
            .members_in(caller, &address.clusters)
            .await
            .none_if(Reason::Forbidden)?;
        let targets = scope.map(|scope| scope.targets).unwrap_or_default();
        // Most callers have the same rights everywhere, so the first member mostly settles it.
        let (first, rest) = targets.split_at(targets.len().min(1));
        let mut outcomes = Outcomes::unaudited();
        for targets in [first, rest] {
            if outcomes
                .ask(targets, fleet::deadline(None)?, &allows)
                .await
                .contains(&true)
            {
                return Ok(json!({"allowed": true}));
            }
        }
        let unknown = outcomes
            .failures()
            .iter()
            .find(|failure| failure.reason != Reason::Forbidden);
        Ok(
            json!({"allowed": false, "evaluationError": unknown.map(ToString::to_string).unwrap_or_default()}),
        )
    }
}
