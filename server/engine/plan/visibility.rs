//! What a caller is shown of a prediction, which the gateway has made with rights of its own.

use std::collections::{BTreeSet, HashSet};

use karmada_gateway_proto::v1::{Finding, ObjectRef};
use model::CONTROL_PLANE;
use model::finding::Code;
use model::key::Key;
use model::kinds::binding_type;
use model::predict::{Change, Effect};

use crate::base::concurrent::map_at_once;
use crate::base::error::Result;
use crate::engine::reader::Reader;
use crate::fleet::Right;

pub struct Visibility {
    /// The caller may not read these templates, and so sees none of their fields.
    unreadable: HashSet<ObjectRef>,
    /// Nor may they list the bindings of these, and so they do not learn their names.
    hidden: HashSet<ObjectRef>,
}

impl Visibility {
    /// `keys` are the objects that the answer would name.
    pub async fn of(reader: &Reader, changes: &[Change], mut keys: BTreeSet<&Key>) -> Result<Self> {
        let is_unknown = |key: &Key| {
            reader
                .snapshot
                .chains
                .get(key)
                .is_some_and(|chain| chain.template.is_unknown())
        };
        let mut unreadable: HashSet<_> = reader
            .snapshot
            .chains
            .keys()
            .filter(|key| is_unknown(key))
            .map(Key::reference)
            .collect();
        keys.retain(|key| is_unknown(key));
        for change in changes {
            keys.remove(&change.key);
            // The answer to a write has the whole object anyway.
            if change.is_exact && change.after.is_some() {
                unreadable.remove(&change.key.reference());
            }
        }
        let namespaces: BTreeSet<_> = keys.iter().map(|key| key.namespace.as_str()).collect();
        let rights: Vec<_> = namespaces
            .iter()
            .map(|namespace| Right::new("list", binding_type(namespace), namespace))
            .collect();
        let verdicts = map_at_once(rights.iter(), |right| reader.plane.allows(right)).await?;
        let open: BTreeSet<_> = namespaces
            .into_iter()
            .zip(verdicts)
            .filter_map(|(namespace, is_allowed)| is_allowed.then_some(namespace))
            .collect();
        let hidden = keys
            .iter()
            .filter(|key| !open.contains(key.namespace.as_str()));
        Ok(Self {
            unreadable,
            hidden: hidden.map(|key| key.reference()).collect(),
        })
    }

    pub fn shows(&self, key: &Key) -> bool {
        !self.hidden.contains(&key.reference())
    }

    /// A risk to a hidden object still refuses the write. It is reported once, by its code alone.
    pub fn redact(&self, effects: &mut Vec<Effect>, findings: &mut Vec<Finding>) {
        let count = effects.len();
        effects.retain(|effect| self.shows(&effect.key));
        for effect in effects
            .iter_mut()
            .filter(|effect| self.unreadable.contains(&effect.key.reference()))
        {
            effect.differences.clear();
        }
        let mut reported = HashSet::new();
        findings.retain_mut(|finding| {
            let is_in = |objects: &HashSet<ObjectRef>| {
                finding
                    .object
                    .as_ref()
                    .is_some_and(|object| objects.contains(object))
            };
            if is_in(&self.hidden) {
                let message = "this concerns an object that you may not read".to_owned();
                *finding = Finding {
                    code: finding.code.clone(),
                    severity: finding.severity,
                    message,
                    ..Finding::default()
                };
                return reported.insert(finding.code.clone());
            } else if is_in(&self.unreadable) {
                finding.differences.clear();
            }
            true
        });
        if effects.len() < count {
            let message = "the impact leaves out objects that you may not read".to_owned();
            findings.push(Code::PartlyChecked.finding(CONTROL_PLANE, None, message));
        }
    }
}
