//! What is wrong with a template's overrides. The words name policies and paths, and never a value.

use karmada_gateway_proto::v1::HealthItem;
use serde_json::Value;

use super::Trouble;
use crate::CONTROL_PLANE;
use crate::cluster::Cluster;
use crate::object::Object;
use crate::overriders::render;
use crate::own_values::is_refused;
use crate::own_values::rules::{WRITTEN_FOR, is_gateways};
use crate::policy::{OverridePolicy, override_order};
use crate::text::some_of;

const REPAIR: &str = "POST the object's repair, which writes the override anew.";

/// `policies` are all that may select the template, and `clusters` those that it is placed in.
pub fn of_overrides(
    template: &Value,
    policies: &[&OverridePolicy],
    clusters: &[&Cluster],
) -> Vec<HealthItem> {
    let (object, policies) = (
        template.reference(),
        override_order(policies.iter().copied(), template),
    );
    let has_own = policies.iter().any(|policy| is_gateways(policy));
    let failure = |cluster: &&Cluster| {
        let why = match render(template.clone(), &policies, cluster) {
            Err(why) => why,
            Ok(copy) if is_refused(&copy) && !is_refused(template) => format!(
                "the steps of {} land on other elements of its lists than they were written for, which the member refuses",
                some_of(
                    policies
                        .iter()
                        .filter(|policy| policy.overriders_for(cluster).next().is_some())
                        .map(|policy| policy.reference())
                )
            ),
            Ok(_) => return None,
        };
        let next_step = if has_own {
            REPAIR
        } else {
            "Mend the override policy, or give the template what that expects."
        };
        let message = format!("no edit of {object} reaches {}: {why}", cluster.name());
        Some(Trouble::OverrideFails.item(Some(object.clone()), cluster.name(), message, next_step))
    };
    let mut items: Vec<_> = clusters.iter().filter_map(failure).collect();
    let unchecked = policies
        .iter()
        .filter(|policy| is_gateways(policy) && policy.annotation(WRITTEN_FOR).is_empty());
    items.extend(unchecked.filter_map(|policy| {
        let message = format!(
            "{} knows {} of {object} by its position alone, so an edit by kubectl can send a cluster's own value to another element",
            policy.reference(),
            path_by_position(policy)?
        );
        Some(Trouble::OverrideUnsafe.item(Some(object.clone()), CONTROL_PLANE, message, REPAIR))
    }));
    items
}

fn path_by_position(policy: &OverridePolicy) -> Option<&str> {
    let paths = policy.rules().iter().flat_map(|rule| {
        let steps = rule
            .overriders
            .items("/plaintext")
            .iter()
            .map(|step| step.text("/path"));
        steps.chain(
            rule.overriders
                .items("/imageOverrider")
                .iter()
                .map(|step| step.text("/predicate/path")),
        )
    });
    paths.into_iter().find(|path| {
        path.starts_with("/spec/") && path.split('/').any(|part| part.parse::<usize>().is_ok())
    })
}
