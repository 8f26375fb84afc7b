//! Which policy has a template, and why.

use karmada_gateway_proto::v1::{Claim, ObjectRef};
use model::markers::{Claimant, SKIP_AUTO_PROPAGATION};
use model::names;
use model::object::Object;
use model::policies::{Specificity, claim_order, priority, specificity};
use model::text::{plain, some_of};
use serde_json::Value;

use super::Evidence;

pub fn of(evidence: &Evidence) -> Claim {
    let template = &evidence.template;
    let policy = claimant(template);
    let ranked = claim_order(&evidence.policies, template);
    let leaders = evidence
        .binding
        .found()
        .map_or(&[][..], |binding| binding.items("/spec/requiredBy"));
    let explanation = match &policy {
        Some(policy) => why_claimed(evidence, policy, &ranked),
        None if !leaders.is_empty() => format!(
            "No policy has claimed it; it goes along with {}.",
            some_of(leaders.iter().map(|it| it.text("/name")))
        ),
        None => format!("It is unclaimed: {}.", why_unclaimed(evidence)),
    };
    let rivals = ranked
        .iter()
        .map(|rival| rival.reference())
        .filter(|rival| Some(rival) != policy.as_ref());
    Claim {
        rivals: rivals.collect(),
        policy,
        explanation,
    }
}

pub fn claimant(template: &Value) -> Option<ObjectRef> {
    Claimant::of(template).map(|claimant| claimant.reference(template.namespace()))
}

fn why_claimed(evidence: &Evidence, policy: &ObjectRef, ranked: &[&Value]) -> String {
    let template = &evidence.template;
    let Some(place) = ranked.iter().position(|it| it.reference() == *policy) else {
        return match evidence.has_all_policies {
            true => format!("{policy} claimed it, but is gone or no longer selects it."),
            false => format!(
                "{policy} claimed it; you may not read all the policies that would tell why."
            ),
        };
    };
    let winner = ranked[place];
    let closeness = |policy| specificity(policy, template);
    let how = match closeness(winner) {
        Some(Specificity::Name) => "by name",
        Some(Specificity::Labels) => "by its labels",
        _ => "by its kind",
    };
    let Some(rival) = ranked.get(usize::from(place == 0)) else {
        let others = if evidence.has_all_policies {
            "no other policy does"
        } else {
            "no other that you may read does"
        };
        return format!("{policy} selects it {how}, and {others}.");
    };
    let (name, ours, theirs) = (rival.reference(), priority(winner), priority(rival));
    let edge = if place > 0 {
        format!("keeps it because a claim sticks, although {name} would win it now")
    } else if winner.kind() != rival.kind() {
        format!("beats {name}, as a namespaced policy always does")
    } else if ours != theirs {
        format!("beats {name} by priority, {ours} to {theirs}")
    } else if closeness(winner) != closeness(rival) {
        format!("beats {name}, whose selector is broader")
    } else {
        format!("beats {name}, whose name comes later in the alphabet")
    };
    format!("{policy} selects it {how}, and {edge}.")
}

/// A clause that can follow "because".
pub fn why_unclaimed(evidence: &Evidence) -> String {
    let template = &evidence.template;
    let ((group, kind), namespace) = (template.group_kind(), template.namespace());
    if names::is_never_propagated(group, kind) {
        return format!(
            "no policy can propagate a {kind}; whatever Karmada's controllers make of one is not traced"
        );
    }
    if names::is_reserved_namespace(namespace) {
        return format!("Karmada propagates nothing from its own namespace {namespace}");
    }
    if namespace.starts_with("kube-") {
        return format!(
            "Karmada ignores {namespace} unless its --skipped-propagating-namespaces was changed"
        );
    }
    if let Some(best) = claim_order(&evidence.policies, template).first() {
        let exists = |name: &&Value| {
            evidence
                .overrides
                .iter()
                .any(|it| *name == it.name() && it.namespace() == best.namespace())
        };
        let awaited: Vec<_> = best
            .items("/spec/dependentOverrides")
            .iter()
            .filter(|name| !exists(name))
            .map(plain)
            .collect();
        return match awaited.is_empty() {
            true => format!(
                "Karmada has yet to act on {}, which selects it",
                best.reference()
            ),
            false => format!(
                "{} waits for the override policies in its dependentOverrides: {}",
                best.reference(),
                some_of(awaited)
            ),
        };
    }
    let other_version = evidence.policies.iter().find_map(|policy| {
        let mut selectors = policy.items("/spec/resourceSelectors").iter();
        let near = selectors.find(|it| {
            it.kind() == kind
                && ["", template.name()].contains(&it.text("/name"))
                && it["apiVersion"] != template["apiVersion"]
        })?;
        Some(format!(
            " ({} asks for the apiVersion {})",
            policy.reference(),
            near.text("/apiVersion")
        ))
    });
    let readable = if evidence.has_all_policies {
        ""
    } else {
        " that you may read"
    };
    let unselected = format!(
        "no propagation policy{readable} selects it{}",
        other_version.unwrap_or_default()
    );
    match (group, kind) {
        ("", "Namespace") if template.label(SKIP_AUTO_PROPAGATION) == "true" => {
            format!("{unselected}, and it has the label {SKIP_AUTO_PROPAGATION}")
        }
        ("", "Namespace") => format!(
            "{unselected}; Karmada sends namespaces everywhere by itself, apart from default and reserved or skipped ones"
        ),
        _ => unselected,
    }
}
