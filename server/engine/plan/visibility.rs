//! What a caller is shown of a prediction, which the gateway has made with rights of its own.

use std::collections::{BTreeSet, HashSet};

use karmada_gateway_proto::v1::{Finding, Forecast, ObjectRef};
use model::CONTROL_PLANE;
use model::finding::{Code, withheld};
use model::key::Key;
use model::kinds::binding_type;
use model::predict::{Change, Effect};
use model::text::without_names;

use crate::base::concurrent::map_at_once;
use crate::base::error::Result;
use crate::engine::reader::Reader;
use crate::fleet::Right;

const A_HIDDEN_MEMBER: &str = "this concerns a member that you may not reach";

pub struct Visibility {
    /// The caller may not read these templates, and so sees none of their fields.
    unreadable: HashSet<ObjectRef>,
    /// Nor may they list the bindings of these, and so they do not learn their names.
    hidden: HashSet<ObjectRef>,
    /// The members that the caller may not know, and in which nothing that they may see is placed.
    hidden_members: BTreeSet<String>,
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
        let hidden: HashSet<_> = hidden.map(|key| key.reference()).collect();
        // Whoever may change an object is told where that takes effect.
        let changed: BTreeSet<_> = changes.iter().map(|change| &change.key).collect();
        let chains = reader.snapshot.chains.iter();
        let readable = chains.filter(|(key, chain)| {
            !chain.template.is_unknown()
                || open.contains(key.namespace.as_str())
                || changed.contains(key)
        });
        let placed: BTreeSet<_> = readable
            .flat_map(|(_, chain)| chain.binding.iter().flat_map(|binding| binding.clusters()))
            .collect();
        let members = reader.snapshot.clusters.keys();
        let hidden_members = members
            .filter(|name| !reader.sight.contains(name) && !placed.contains(name.as_str()))
            .cloned()
            .collect();
        Ok(Self {
            unreadable,
            hidden,
            hidden_members,
        })
    }

    fn shows(&self, key: &Key) -> bool {
        !self.hidden.contains(&key.reference())
    }

    /// A forecast without the members that are hidden; `None` if it is about one, or about a hidden object.
    pub fn forecast(&self, (key, mut forecast): (Key, Forecast)) -> Option<(Key, Forecast)> {
        forecast
            .destinations
            .retain(|name| !self.hidden_members.contains(name));
        if self.names_a_hidden_member(&forecast.message) {
            forecast.message = A_HIDDEN_MEMBER.to_owned();
        }
        (self.shows(&key) && !self.hidden_members.contains(&forecast.cluster))
            .then_some((key, forecast))
    }

    fn names_a_hidden_member(&self, text: &str) -> bool {
        without_names(text, &self.hidden_members) != text
    }

    /// A risk to a hidden object or member still refuses the write. It is reported once, by its code alone.
    pub fn redact(&self, effects: &mut Vec<Effect>, findings: &mut Vec<Finding>) {
        let count = effects.len();
        effects.retain(|effect| self.shows(&effect.key));
        let of_objects = effects.len();
        effects.retain(|effect| !self.hidden_members.contains(&effect.cluster));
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
            let secrecy = if is_in(&self.hidden) {
                Some("this concerns an object that you may not read")
            } else {
                (self.hidden_members.contains(&finding.cluster)
                    || self.names_a_hidden_member(&finding.message))
                .then_some(A_HIDDEN_MEMBER)
            };
            if let Some(why) = secrecy {
                *finding = withheld(finding, why);
                return reported.insert(finding.code.clone());
            } else if is_in(&self.unreadable) {
                finding.differences.clear();
            }
            true
        });
        for (is_short, what) in [
            (of_objects < count, "objects that you may not read"),
            (effects.len() < of_objects, "members that you may not reach"),
        ] {
            findings.extend(is_short.then(|| {
                Code::PartlyChecked.finding(
                    CONTROL_PLANE,
                    None,
                    format!("the impact leaves out {what}"),
                )
            }));
        }
    }
}
