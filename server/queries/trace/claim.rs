//! Which policy has a template, and why.

use karmada_gateway_proto::v1::{Claim, ObjectRef};
use model::key::Key;
use model::markers::{SKIP_AUTO_PROPAGATION, claimant};
use model::names;
use model::object::Object;
use model::policy::{Policy, Specificity, claim_order};
use model::text::{plain, some_of};
use serde_json::Value;

use super::Evidence;

pub fn of(evidence: &Evidence<'_>) -> Claim {
    let template = evidence.template;
    let policy = claimant(template).as_ref().map(Key::reference);
    let ranked = claim_order(evidence.snapshot.policies.values(), template);
    let leaders = evidence
        .binding
        .map_or(&[][..], |binding| binding.items("/spec/requiredBy"));
    let explanation = match &policy {
        Some(policy) => why_claimed(evidence, policy, &ranked),
        None if !leaders.is_empty() => format!(
            "No policy has claimed it; it goes along with {}.",
            some_of(leaders.iter().map(|leader| leader.text("/name")))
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

fn why_claimed(evidence: &Evidence<'_>, policy: &ObjectRef, ranked: &[&Policy]) -> String {
    let template = evidence.template;
    let Some(place) = ranked
        .iter()
        .position(|ranked| ranked.reference() == *policy)
    else {
        return format!("{policy} claimed it, but is gone or no longer selects it.");
    };
    let winner = ranked[place];
    let closeness = |policy: &Policy| policy.specificity(template);
    let how = match closeness(winner) {
        Some(Specificity::Name) => "by name",
        Some(Specificity::Labels) => "by its labels",
        _ => "by its kind",
    };
    let Some(rival) = ranked.get(usize::from(place == 0)) else {
        return format!("{policy} selects it {how}, and no other policy does.");
    };
    let name = rival.reference();
    let ours = winner.spec.priority;
    let theirs = rival.spec.priority;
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
pub fn why_unclaimed(evidence: &Evidence<'_>) -> String {
    let template = evidence.template;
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
    if let Some(best) = claim_order(evidence.snapshot.policies.values(), template).first() {
        let exists = |name: &&Value| {
            evidence
                .snapshot
                .overrides
                .values()
                .any(|policy| *name == policy.name() && policy.namespace() == best.namespace())
        };
        let awaited: Vec<_> = best
            .items("/spec/dependentOverrides")
            .iter()
            .filter(|name| !exists(name))
            .map(plain)
            .collect();
        return if awaited.is_empty() {
            format!(
                "Karmada has yet to act on {}, which selects it",
                best.reference()
            )
        } else {
            format!(
                "{} waits for the override policies in its dependentOverrides: {}",
                best.reference(),
                some_of(awaited)
            )
        };
    }
    let other_version = evidence.snapshot.policies.values().find_map(|policy| {
        let mut selectors = policy.items("/spec/resourceSelectors").iter();
        let near = selectors.find(|selector| {
            selector.kind() == kind
                && ["", template.name()].contains(&selector.text("/name"))
                && ["", template.namespace()].contains(&selector.text("/namespace"))
                && selector["apiVersion"] != template["apiVersion"]
        })?;
        Some(format!(
            " ({} asks for the apiVersion {})",
            policy.reference(),
            near.text("/apiVersion")
        ))
    });

    let unselected = format!(
        "no propagation policy selects it{}",
        other_version.unwrap_or_default()
    );
    match (group, kind) {
        ("", "Namespace") if template.label(SKIP_AUTO_PROPAGATION) == "true" => {
            format!("{unselected}, and it has the label {SKIP_AUTO_PROPAGATION}")
        }
        ("", "Namespace") => format!(
            "{unselected}; Karmada sends namespaces everywhere by \
             itself, apart from default and reserved or skipped ones"
        ),
        _ => unselected,
    }
}
