//! A resource version of several members: each one's own, so that any replica can go on from it.

use std::collections::BTreeMap;

use super::Address;
use crate::base::digest::digest;
use crate::base::error::{Error, Reason, Result};
use crate::fleet::{Api, Target};

const PREFIX: &str = "fleet";
/// Stands for a member of which the client has only some objects.
pub const PARTIAL: u64 = 0;

/// By `mark`. A member that is absent has given the client nothing.
#[derive(Clone, Default, PartialEq)]
pub struct Versions(pub BTreeMap<String, u64>);

/// Short, since every watch event has them all. It also tells a member from an earlier one of its name.
pub fn mark(member: &Api) -> Result<String> {
    Ok(format!("{:.8}", digest(&member.origin().as_ref())?))
}

pub fn expired(why: &str) -> Error {
    Reason::Expired.because(format!("{why}; list again"))
}

impl Versions {
    /// A plain number is an object's own version, and so will do only for a single member.
    pub fn parse(text: &str, targets: &[Target]) -> Result<Self> {
        match (text, text.parse(), targets) {
            ("" | "0", ..) => Ok(Self::default()),
            (_, Ok(number), [only]) => Ok(Self([(mark(&only.api)?, number)].into())),
            _ => Self::of_several(text).ok_or_else(|| {
                expired("this resourceVersion is not that of a list of these members")
            }),
        }
    }

    fn of_several(text: &str) -> Option<Self> {
        let mut parts = text.split('.');
        parts.next().filter(|first| *first == PREFIX)?;
        let one = |part: &str| {
            let (mark, version) = part.split_once('-')?;
            Some((mark.to_owned(), version.parse().ok()?))
        };
        parts.map(one).collect::<Option<_>>().map(Self)
    }

    pub fn of(&self, member: &Api) -> Result<Option<u64>> {
        Ok(self.0.get(&mark(member)?).copied())
    }

    /// For one member at its own base URL, that is the member's own number.
    pub fn text(&self, address: &Address) -> String {
        if !address.is_qualified {
            return self
                .0
                .values()
                .next()
                .map(u64::to_string)
                .unwrap_or_default();
        }
        let each = self
            .0
            .iter()
            .map(|(mark, version)| format!(".{mark}-{version}"));
        [PREFIX.to_owned()].into_iter().chain(each).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::Members;
    use super::*;

    #[test]
    fn a_version_is_read_back_and_a_foreign_one_has_expired() {
        let address = Address::new(&Members::All, String::new(), "", Default::default()).unwrap();
        for versions in [
            Versions::default(),
            Versions([("0a".into(), 7), ("ff".into(), PARTIAL)].into()),
        ] {
            assert!(Versions::parse(&versions.text(&address), &[]).unwrap() == versions);
        }
        for text in ["7", "fleet.0a", "fleet.0a-x", "fleets", "."] {
            assert_eq!(
                Versions::parse(text, &[]).err().unwrap().reason,
                Reason::Expired,
                "{text}"
            );
        }
    }
}
