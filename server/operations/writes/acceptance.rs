//! How kubectl and Helm accept a risk: by a word that the refusal gives, such as `ORPHANED@3f9a1c2b7d4e`.
//!
//! It is a digest of the write, the object as it is stored, the harm that was shown, and the fields that would change. So it fits no
//! other, and is spent once the object changes. It grants nothing: on `/v1` the same caller would name the codes.

use std::collections::BTreeSet;

use karmada_gateway_proto::v1::{Finding, Severity};
use model::object::Object;
use serde_json::{Value, json};

use super::Subject;

use crate::base::digest::digest;
use crate::base::error::{Error, RefusedPlan, Result};
use crate::engine::GateOptions;

/// What the value of `--as` begins with.
pub const ACCEPT_PREFIX: &str = "accept:";
const MOST_SHOWN: usize = 20;

/// Has the gate let the refused plan through, if one of the `given` words is its own. Otherwise it fails with that word.
pub fn open(
    gate: &mut GateOptions,
    refusal: Error,
    write: (&Subject, Value),
    given: &[String],
) -> Result<()> {
    let risks = Vec::from_iter(refusing(&refusal));
    let Some(plan) = refusal
        .plan()
        .filter(|_| !risks.is_empty() && risks.iter().all(|it| it.severity() == Severity::Risk))
    else {
        return Err(in_full(refusal));
    };
    let codes = Vec::from_iter(BTreeSet::from_iter(
        risks.iter().map(|risk| risk.code.clone()),
    ));
    let word = format!(
        "{}@{:.12}",
        codes.join("+"),
        fingerprint(write, &risks, plan)?
    );
    if given.contains(&word) {
        (gate.accept, gate.expect_plan) = (codes, plan.id.clone());
        return Ok(());
    }
    // The command's other writes may need the words that it has already.
    let words = [given, &[word]].concat().join(",");
    let mut refusal = in_full(refusal);
    refusal.detail += &format!(
        "\nTo go ahead, repeat the command with --as={ACCEPT_PREFIX}{words} (in Helm, --kube-as-user takes that value)"
    );
    Err(refusal)
}

fn fingerprint(
    (subject, write): (&Subject, Value),
    risks: &[&Finding],
    plan: &RefusedPlan,
) -> Result<String> {
    // Karmada writes a status all the time, so the resource version will do only for a type that has none.
    let state = subject.before.present().map(|stored| {
        let edits = stored
            .items("/metadata/managedFields")
            .iter()
            .filter(|entry| entry["subresource"] != "status");
        let count = ["/metadata/generation", "/metadata/resourceVersion"]
            .into_iter()
            .find_map(|count| stored.pointer(count));
        json!([stored.uid(), count, Vec::from_iter(edits)])
    });
    let harm = BTreeSet::from_iter(risks.iter().map(|risk| json!(risk).to_string()));
    // Updates are left out: they include earlier edits that are still on their way to the members.
    let placements = plan.impact.iter().filter(|entry| entry.fate != "updated");
    let placements = placements.map(|entry| (&entry.cluster, &entry.object, &entry.fate));
    digest(&json!([
        write,
        subject.key,
        state,
        harm,
        plan.changes,
        Vec::from_iter(placements)
    ]))
}

fn refusing(refusal: &Error) -> impl Iterator<Item = &Finding> {
    refusal
        .findings()
        .iter()
        .filter(|found| found.severity() != Severity::Warning)
}

/// Puts a refusal's findings into its message, which is all that kubectl prints.
pub fn in_full(mut refusal: Error) -> Error {
    let lines = Vec::from_iter(
        refusing(&refusal).map(|found| format!("\n  {}: {}", found.code, found.message)),
    );
    if !lines.is_empty() {
        let (shown, rest) = lines.split_at(lines.len().min(MOST_SHOWN));
        refusal.detail = format!("karmada-gateway refuses this write:{}", shown.concat());
        refusal
            .detail
            .extend((!rest.is_empty()).then(|| format!("\n  and {} more", rest.len())));
    }
    refusal
}

#[cfg(test)]
mod tests {
    use karmada_gateway_proto::v1::{AuditedObject, RefusedImpact};
    use model::finding::Code;
    use model::key::Key;
    use model::kinds::DEPLOYMENTS;

    use super::*;

    use crate::base::refusal::refusal;

    /// The codes that are accepted, or the message.
    fn verdict(
        code: Code,
        (name, generation, cluster): (&str, u32, &str),
        given: &[String],
    ) -> Result<Vec<String>, String> {
        let key = Key::new(&DEPLOYMENTS, "shop", name);
        let plan = RefusedPlan {
            id: "plan".into(),
            impact: Vec::new(),
            changes: Vec::new(),
            answer: Default::default(),
        };
        let refused = refusal(code.about(&key, cluster, "harm".into())).with_plan(plan);
        let subject = Subject::stored(
            key,
            json!({"metadata": {"uid": "u", "generation": generation}}),
        );
        let mut gate = GateOptions {
            is_dry_run: false,
            accept: Vec::new(),
            expect_plan: String::new(),
        };
        open(&mut gate, refused, (&subject, Value::Null), given)
            .map(|()| gate.accept)
            .map_err(|error| error.detail)
    }

    #[test]
    fn a_word_accepts_one_harm_to_one_state_of_one_object() {
        let message = verdict(Code::Orphaned, ("web", 1, "a"), &[]).unwrap_err();
        let word = [message
            .split(ACCEPT_PREFIX)
            .nth(1)
            .unwrap()
            .split(' ')
            .next()
            .unwrap()
            .to_owned()];
        assert_eq!(
            verdict(Code::Orphaned, ("web", 1, "a"), &word).unwrap(),
            ["ORPHANED"]
        );
        for other in [("api", 1, "a"), ("web", 2, "a"), ("web", 1, "b")] {
            assert!(
                verdict(Code::Orphaned, other, &word)
                    .unwrap_err()
                    .contains(&format!("{},", word[0]))
            );
        }
        assert!(verdict(Code::CopyDeleted, ("web", 1, "a"), &word).is_err());
        assert!(verdict(Code::Orphaned, ("web", 1, "a"), &["ORPHANED".to_owned()]).is_err());
    }

    #[test]
    fn a_word_follows_the_fields_and_placements_of_its_write_but_no_edit_in_flight() {
        let word = |path: &str, effects: &[(&str, &str)]| {
            let effect = |(cluster, fate): &(&str, &str)| RefusedImpact {
                cluster: cluster.to_string(),
                fate: fate.to_string(),
                ..Default::default()
            };
            let plan = RefusedPlan {
                id: String::new(),
                impact: effects.iter().map(effect).collect(),
                changes: vec![AuditedObject {
                    paths: vec![path.into()],
                    ..Default::default()
                }],
                answer: Default::default(),
            };
            let subject = Subject::absent(Key::new(&DEPLOYMENTS, "shop", "web"));
            fingerprint((&subject, Value::Null), &[], &plan).unwrap()
        };
        let offered = word("/spec/placement", &[("a", "deleted")]);
        assert_eq!(
            offered,
            word("/spec/placement", &[("a", "deleted"), ("b", "updated")])
        );
        assert_ne!(
            offered,
            word("/spec/placement", &[("a", "deleted"), ("b", "created")])
        );
        assert_ne!(offered, word("/spec/priority", &[("a", "deleted")]));
    }

    #[test]
    fn a_blocker_offers_no_word() {
        let message = verdict(Code::NoExecuteDisabled, ("web", 1, "a"), &[]).unwrap_err();
        assert!(
            message.contains("NO_EXECUTE_DISABLED: harm") && !message.contains(ACCEPT_PREFIX),
            "{message}"
        );
    }
}
