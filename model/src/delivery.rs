//! Whether a member has what its Work says. The member decides, because Karmada's conditions go stale.

use karmada_gateway_proto::v1::Difference;
use serde_json::Value;

use crate::diff::differences;
use crate::markers::{TEMPLATE_GENERATION, TEMPLATE_UID, is_managed};
use crate::object::Object;
use crate::snapshot::Seen;
use crate::work::Work;

#[derive(Debug, PartialEq)]
pub enum Delivery<'a> {
    NoWork,
    Suspended,
    /// Why Karmada's last write failed.
    Failing(&'a str),
    /// The member could not be read.
    Unknown,
    /// The member lacks the object, or has one that Karmada does not manage.
    Unwritten,
    /// The member's object was written from an earlier template.
    Outdated,
    /// It was written from this revision, and still differs in these fields.
    Written(Vec<Difference>),
}

impl<'a> Delivery<'a> {
    pub fn of(work: Option<&'a Work>, live: Seen<&Value>) -> Self {
        let Some(work) = work else {
            return Self::NoWork;
        };
        let manifest = work.manifest();
        let is_from = |live: &Value, marker| live.annotation(marker) == manifest.annotation(marker);
        match (work.failure(), live) {
            _ if work.is_suspended() => Self::Suspended,
            (Some(why), _) => Self::Failing(why),
            (_, Seen::Unknown) => Self::Unknown,
            (_, Seen::Present(live)) if is_managed(live) => {
                if is_from(live, TEMPLATE_UID) && is_from(live, TEMPLATE_GENERATION) {
                    Self::Written(differences(live, manifest))
                } else {
                    Self::Outdated
                }
            }
            _ => Self::Unwritten,
        }
    }
}
