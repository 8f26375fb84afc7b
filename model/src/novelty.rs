//! What a job's new plan has that nobody was shown when it was started.

use std::collections::HashMap;

use karmada_gateway_proto::v1::{Difference, Fate, Finding, MemberImpact, ObjectRef, Severity};

use crate::finding::Code;

type Place<'a> = (&'a str, &'a Option<ObjectRef>);

/// The findings and effects that people have gone ahead with.
pub struct Shown<'a> {
    findings: HashMap<Place<'a>, Vec<&'a Finding>>,
    /// `None` if they were not recorded.
    effects: Option<HashMap<Place<'a>, &'a MemberImpact>>,
}

impl<'a> Shown<'a> {
    pub fn new(findings: &'a [Finding], impact: Option<&'a [MemberImpact]>) -> Self {
        let mut by_place = HashMap::<_, Vec<_>>::new();
        for found in findings {
            by_place
                .entry((found.cluster.as_str(), &found.object))
                .or_default()
                .push(found);
        }
        let placed = |effect: &'a MemberImpact| ((effect.cluster.as_str(), &effect.object), effect);
        Self {
            findings: by_place,
            effects: impact.map(|impact| impact.iter().map(placed).collect()),
        }
    }

    /// An accepted code covers only the object, the cluster and the differences that it was accepted for.
    pub fn has(&self, found: &Finding) -> bool {
        let earlier = self.findings.get(&(found.cluster.as_str(), &found.object));
        found.severity() != Severity::Blocker
            && earlier.into_iter().flatten().any(|earlier| {
                earlier.code == found.code && are_among(&found.differences, &earlier.differences)
            })
    }

    fn has_effect(&self, effect: &MemberImpact) -> bool {
        self.effects.as_ref().is_none_or(|effects| {
            effects
                .get(&(effect.cluster.as_str(), &effect.object))
                .is_some_and(|earlier| {
                    // A job that was taken back may have left the copy that it made, which it now only has to take over.
                    let is_harmless =
                        effect.fate() == Fate::Updated && effect.differences.is_empty();
                    (earlier.fate == effect.fate || is_harmless)
                        && (earlier.restarts_pods || !effect.restarts_pods)
                        && are_among(&effect.differences, &earlier.differences)
                })
        })
    }

    /// What an approval is `awaited` for, the new findings, and a risk for each new effect that none of those is about.
    pub fn what_is_new(
        &self,
        awaited: &[Finding],
        findings: &[Finding],
        impact: &[MemberImpact],
    ) -> Vec<Finding> {
        let asked = Shown::new(awaited, None);
        let unseen = findings
            .iter()
            .filter(|found| !self.has(found) && !asked.has(found));
        let mut new: Vec<_> = awaited.iter().chain(unseen).cloned().collect();
        let refusing: Vec<_> = new
            .iter()
            .filter(|found| found.severity() != Severity::Warning)
            .cloned()
            .collect();
        let told = Shown::new(&refusing, None).findings;
        let effects = impact.iter().filter(|effect| {
            !self.has_effect(effect)
                && !told.contains_key(&(effect.cluster.as_str(), &effect.object))
        });
        new.extend(effects.map(new_effect));
        new
    }
}

fn are_among(some: &[Difference], all: &[Difference]) -> bool {
    some.iter().all(|difference| all.contains(difference))
}

fn new_effect(effect: &MemberImpact) -> Finding {
    let object = effect
        .object
        .as_ref()
        .map_or("an object".to_owned(), ToString::to_string);
    let message = format!(
        "{object} would be {} in {}, in a way that the job's last plan did not show",
        format!("{:?}", effect.fate()).to_lowercase(),
        effect.cluster
    );
    Finding {
        differences: effect.differences.clone(),
        ..Code::NewEffect.finding(&effect.cluster, effect.object.clone(), message)
    }
}

#[cfg(test)]
mod tests {
    use karmada_gateway_proto::Json;
    use serde_json::json;

    use super::*;

    fn object(name: &str) -> Option<ObjectRef> {
        Some(ObjectRef {
            name: name.to_owned(),
            ..ObjectRef::default()
        })
    }

    fn image(tag: &str) -> Vec<Difference> {
        vec![Difference {
            path: "/image".to_owned(),
            live: None,
            proposed: Some(Json::from(&json!(tag))),
        }]
    }

    fn effect(name: &str, fate: Fate, tag: &str) -> MemberImpact {
        MemberImpact {
            cluster: "a".to_owned(),
            object: object(name),
            fate: fate.into(),
            differences: image(tag),
            ..MemberImpact::default()
        }
    }

    fn codes(findings: Vec<Finding>) -> Vec<String> {
        findings.into_iter().map(|found| found.code).collect()
    }

    #[test]
    fn a_risk_was_accepted_for_its_object_cluster_and_values_alone() {
        let risk = |cluster, name, tag| Finding {
            differences: image(tag),
            ..Code::WouldChange.finding(cluster, object(name), String::new())
        };
        let accepted = [risk("a", "web", "1")];
        let shown = Shown::new(&accepted, None);
        assert!(shown.has(&risk("a", "web", "1")));
        for other in [
            risk("b", "web", "1"),
            risk("a", "db", "1"),
            risk("a", "web", "2"),
        ] {
            assert!(!shown.has(&other), "{other:?}");
        }
    }

    #[test]
    fn an_effect_is_new_by_its_object_fate_or_values_and_less_is_not_new() {
        let planned = [
            effect("web", Fate::Updated, "1"),
            effect("db", Fate::Updated, "1"),
        ];
        let shown = Shown::new(&[], Some(&planned));
        assert_eq!(shown.what_is_new(&[], &[], &planned[..1]), []);
        for other in [
            effect("web", Fate::Updated, "2"),
            effect("web", Fate::Deleted, "1"),
            effect("api", Fate::Updated, "1"),
        ] {
            assert_eq!(codes(shown.what_is_new(&[], &[], &[other])), ["NEW_EFFECT"]);
        }
    }

    #[test]
    fn taking_over_a_copy_that_was_to_be_created_is_new_only_if_it_changes() {
        let planned = [effect("data", Fate::Created, "1")];
        let shown = Shown::new(&[], Some(&planned));
        let mut takeover = [effect("data", Fate::Updated, "1")];
        assert_eq!(
            codes(shown.what_is_new(&[], &[], &takeover)),
            ["NEW_EFFECT"]
        );
        takeover[0].differences.clear();
        assert_eq!(shown.what_is_new(&[], &[], &takeover), []);
    }

    #[test]
    fn a_new_effect_with_a_risk_of_its_own_needs_one_code_and_a_warning_covers_nothing() {
        let new = |code: Code| {
            let found = [code.finding("a", object("web"), String::new())];
            codes(Shown::new(&[], Some(&[])).what_is_new(
                &[],
                &found,
                &[effect("web", Fate::Deleted, "1")],
            ))
        };
        assert_eq!(new(Code::CopyDeleted), ["COPY_DELETED"]);
        assert_eq!(new(Code::Rescheduled), ["RESCHEDULED", "NEW_EFFECT"]);
    }
}
