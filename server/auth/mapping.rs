//! From an outside token's claims to a Kubernetes user and groups.

use anyhow::ensure;
use serde_json::Value;

use super::{Caller, IssuerSettings, impersonated};
use crate::base::error::{Reason, Result};

pub const DEFAULT_PREFIX: &str = "oidc:";
/// Kubernetes' own users and groups, among them its administrators.
const RESERVED: &str = "system:";

pub struct Mapping {
    user_claim: String,
    user_prefix: String,
    groups_claim: String,
    group_prefix: String,
    /// The groups to keep, as the token names them. Each may end in `*`. `None` keeps all.
    groups: Option<Vec<String>>,
}

impl Mapping {
    pub fn new(settings: &IssuerSettings) -> anyhow::Result<Self> {
        let or = |setting: &Option<String>, default: &str| {
            setting.as_deref().unwrap_or(default).to_owned()
        };
        let user_prefix = or(&settings.user_prefix, DEFAULT_PREFIX);
        let group_prefix = or(&settings.group_prefix, &user_prefix);
        let is_reserved = [&user_prefix, &group_prefix]
            .iter()
            .any(|prefix| prefix.starts_with(RESERVED));
        ensure!(!is_reserved, "a prefix must not begin with {RESERVED:?}");
        Ok(Self {
            user_claim: or(&settings.user_claim, "sub"),
            groups_claim: or(&settings.groups_claim, "groups"),
            groups: settings.groups.clone(),
            user_prefix,
            group_prefix,
        })
    }

    pub fn caller(&self, claims: &Value) -> Result<Caller> {
        let refuse = |why: String| Err(Reason::Unauthenticated.because(why));
        let Some(user) = claim(claims, &self.user_claim)
            .as_str()
            .filter(|name| !name.is_empty())
        else {
            return refuse(format!(
                "the token lacks the claim {:?}, as text that names its user",
                self.user_claim
            ));
        };
        let verified = &claims["email_verified"];
        if self.user_claim == "email"
            && !(verified.is_null() || verified == true || verified == "true")
        {
            return refuse("the token's email address is not verified".into());
        }
        let listed = match claim(claims, &self.groups_claim) {
            Value::Null if self.has_too_many_groups(claims) => {
                return refuse(format!(
                    "the user is in more groups than the issuer puts in a token, so it lacks the claim {:?}; \
         have the issuer send only the groups that are assigned to this application, or use its roles",
                    self.groups_claim
                ));
            }
            Value::Null => &[],
            Value::Array(groups) => groups.as_slice(),
            one => std::slice::from_ref(one),
        };
        let Some(mut groups) = listed.iter().map(Value::as_str).collect::<Option<Vec<_>>>() else {
            return refuse(format!(
                "the token's claim {:?} is not a list of texts",
                self.groups_claim
            ));
        };
        groups.retain(|group| self.keeps(group));
        let user = format!("{}{user}", self.user_prefix);
        let groups: Vec<_> = groups
            .iter()
            .map(|group| format!("{}{group}", self.group_prefix))
            .collect();
        if let Some(name) = groups
            .iter()
            .chain([&user])
            .find(|name| name.starts_with(RESERVED))
        {
            return refuse(format!(
                "the token claims {name:?}, and no outside issuer may claim a {RESERVED} identity"
            ));
        }
        impersonated(user, groups)
    }

    /// Entra ID then says where to fetch them, or only that there are some.
    fn has_too_many_groups(&self, claims: &Value) -> bool {
        let is_elsewhere = !claims["_claim_names"][&self.groups_claim].is_null()
            || (self.groups_claim == "groups"
                && (claims["hasgroups"] == true || claims["hasgroups"] == "true"));
        is_elsewhere && self.groups.as_ref().is_none_or(|kept| !kept.is_empty())
    }

    fn keeps(&self, group: &str) -> bool {
        let fits = |pattern: &String| {
            pattern
                .strip_suffix('*')
                .map_or(pattern == group, |start| group.starts_with(start))
        };
        self.groups
            .as_ref()
            .is_none_or(|patterns| patterns.iter().any(fits))
    }
}

/// A claim by its whole name, which may be a URL, or else by a path such as `realm_access.roles`.
fn claim<'a>(claims: &'a Value, name: &str) -> &'a Value {
    claims
        .get(name)
        .unwrap_or_else(|| name.split('.').fold(claims, |value, part| &value[part]))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn mapped(settings: &str, claims: Value) -> String {
        match Mapping::new(&toml::from_str(settings).unwrap())
            .unwrap()
            .caller(&claims)
        {
            Ok(caller) => [vec![caller.user], caller.groups].concat().join(" "),
            Err(error) => error.detail,
        }
    }

    #[test]
    fn claims_become_a_prefixed_user_and_filtered_groups() {
        let nested = "user-claim = 'email'\nuser-prefix = ''\ngroups-claim = 'realm.roles'\ngroup-prefix = 'r:'\ngroups = ['ops', 'team-*']";
        for (settings, claims, expected) in [
            (
                "",
                json!({"sub": "ann", "groups": ["dev", "system:masters"]}),
                "oidc:ann oidc:dev oidc:system:masters",
            ),
            (
                "user-prefix = 'a/'",
                json!({"sub": "ann", "groups": "dev"}),
                "a/ann a/dev",
            ),
            (
                "groups-claim = 'https://a.example/g'",
                json!({"sub": "ann", "https://a.example/g": ["x"]}),
                "oidc:ann oidc:x",
            ),
            (
                "groups = []",
                json!({"sub": "ann", "groups": ["dev"]}),
                "oidc:ann",
            ),
            (
                "groups-claim = 'roles'",
                json!({"sub": "ann", "roles": ["dev"], "_claim_names": {"groups": "src1"}}),
                "oidc:ann oidc:dev",
            ),
            (
                "groups = []",
                json!({"sub": "ann", "hasgroups": true}),
                "oidc:ann",
            ),
            (
                nested,
                json!({"email": "a@b", "realm": {"roles": ["ops", "ops2", "team-1", "team"]}}),
                "a@b r:ops r:team-1",
            ),
        ] {
            assert_eq!(mapped(settings, claims), expected);
        }
    }

    #[test]
    fn claims_that_cannot_be_trusted_or_read_are_refused() {
        for (settings, claims, mentions) in [
            (
                "user-prefix = ''",
                json!({"sub": "system:admin"}),
                "no outside issuer",
            ),
            (
                "user-prefix = ''",
                json!({"sub": "ann", "groups": ["system:masters"]}),
                "no outside issuer",
            ),
            (
                "user-prefix = 'sys'",
                json!({"sub": "tem:admin"}),
                "no outside issuer",
            ),
            ("user-prefix = ''", json!({"sub": " system:admin"}), "space"),
            (
                "user-claim = 'email'",
                json!({"email": "a@b", "email_verified": false}),
                "not verified",
            ),
            ("", json!({"sub": ""}), "lacks the claim"),
            (
                "",
                json!({"sub": "ann", "_claim_names": {"groups": "src1"}}),
                "more groups",
            ),
            ("", json!({"sub": "ann", "hasgroups": true}), "more groups"),
            (
                "",
                json!({"sub": "ann", "groups": [1]}),
                "not a list of texts",
            ),
        ] {
            let refusal = mapped(settings, claims);
            assert!(refusal.contains(mentions), "{refusal}");
        }
    }
}
