//! A policy of its own for an object that is paused while its neighbours are not.
//!
//! The copy places the object as its origin did, so nothing moves. It is deleted with its last pause.

use model::key::{Key, key_of};
use model::markers::CREATED_BY_JOB;
use model::names;
use model::object::Object;
use model::policies::priority;
use serde_json::{Value, json};

use super::ledger::Ledger;

/// On a copy: the name of the policy that it was made from.
const SPLIT_FROM: &str = "gateway.karmada.io/split-from";
const MAX_STEM_BYTES: usize = 200;

/// The copy of `origin` for one template, not yet suspended.
pub fn copy(origin: &Value, rivals: &[&Value], template: &Key, pause_id: &str) -> Value {
    let mut stem = names::binding(&template.kind.kind, &template.name);
    if origin.namespace() != template.namespace {
        stem = format!("{}-{stem}", template.namespace);
    }
    // The id keeps it apart from an earlier copy that Karmada has yet to finalize.
    let suffix = pause_id.rsplit('-').next().unwrap_or_default();
    let stem = stem
        .get(..MAX_STEM_BYTES)
        .unwrap_or(&stem)
        .trim_end_matches(['-', '.']);
    let mut copy = key_of(origin)
        .kind
        .stub(origin.namespace(), &format!("{stem}-paused-{suffix}"));
    copy.set_metadata("annotations", SPLIT_FROM, origin.name());
    copy.set_metadata("annotations", CREATED_BY_JOB, pause_id);
    copy["spec"] = origin["spec"].clone();
    copy.discard("/spec/suspension");
    copy.discard("/spec/preemption");
    // It must win again if the template ever loses its markers.
    let highest = rivals
        .iter()
        .map(|it| priority(it))
        .fold(priority(origin), i64::max);
    copy["spec"]["priority"] = (highest + 1).min(i32::MAX.into()).into();
    copy["spec"]["resourceSelectors"] = json!([template.reference()]);
    copy
}

pub fn is_for(copy: &Value, template: &Key) -> bool {
    let selector = &copy["spec"]["resourceSelectors"][0];
    template.kind.kind == selector.kind()
        && template.place() == (selector.text("/namespace"), selector.text("/name"))
}

pub fn origin_of(policy: &Value) -> Option<Key> {
    let name = Some(policy.annotation(SPLIT_FROM)).filter(|name| !name.is_empty())?;
    Some(Key {
        name: name.to_owned(),
        ..key_of(policy)
    })
}

/// Whether a copy holds nothing that its origin does not hold too.
pub fn is_spent(copy: &Ledger, origin: &Ledger) -> bool {
    copy.external.is_empty()
        && copy
            .pauses
            .iter()
            .all(|(id, reach)| origin.pauses.get(id) == Some(reach))
}
