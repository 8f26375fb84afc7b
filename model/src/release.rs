//! Which release of Karmada a control plane runs, as far as that can be told.
//!
//! Karmada reports its version nowhere. From 1.15, its aggregated API server gives that of the Kubernetes libraries
//! which it was built with, in its OpenAPI description. That tells of the running program, as the CRDs do not.

use std::fmt;

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum KarmadaRelease {
    /// 1.14 or earlier.
    Older,
    V1_15,
    V1_16,
    /// 1.17 or later.
    Newer,
}

impl KarmadaRelease {
    pub const OLDEST_SUPPORTED: Self = Self::V1_16;

    /// From `info.version`, such as `1.34`.
    pub fn of_libraries(version: &str) -> Option<Self> {
        let minor = version
            .trim_start_matches('v')
            .strip_prefix("1.")?
            .split('.')
            .next()?;
        Some(match minor.parse::<u32>().ok()? {
            ..33 => Self::Older,
            33 => Self::V1_15,
            34 => Self::V1_16,
            _ => Self::Newer,
        })
    }
}

impl fmt::Display for KarmadaRelease {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Older => "1.14 or earlier",
            Self::V1_15 => "1.15",
            Self::V1_16 => "1.16",
            Self::Newer => "1.17 or later",
        })
    }
}

/// Which of a cluster's zones a `zone In` selector must list.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ZoneRule {
    /// From 1.18.
    #[default]
    AnyZone,
    /// Up to 1.17.
    EveryZone,
}

impl ZoneRule {
    /// From the OpenAPI description of the policies. 1.17 and 1.18 have the same libraries, but 1.18 has a new field.
    pub fn of_policies(description: &Value) -> Self {
        let fields = ["spec", "placement", "clusterAffinities"];
        let policy =
            &description["components"]["schemas"]["io.karmada.policy.v1alpha1.PropagationPolicy"];
        let groups = fields
            .iter()
            .fold(policy, |schema, field| &schema["properties"][field]);
        match groups["items"]["properties"].as_object() {
            Some(group) if !group.contains_key("overflowAffinities") => Self::EveryZone,
            _ => Self::AnyZone,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_fields_of_an_affinity_group_tell_the_zone_rule() {
        let rule = |group: Value| {
            let policy = ["clusterAffinities", "placement", "spec"].iter().fold(
                json!({"items": group}),
                |schema, field| json!({"properties": {*field: schema}}),
            );
            ZoneRule::of_policies(
                &json!({"components": {"schemas": {"io.karmada.policy.v1alpha1.PropagationPolicy": policy}}}),
            )
        };
        assert_eq!(
            rule(json!({"properties": {"affinityName": {}}})),
            ZoneRule::EveryZone
        );
        assert_eq!(
            rule(json!({"properties": {"affinityName": {}, "overflowAffinities": {}}})),
            ZoneRule::AnyZone
        );
        assert_eq!(rule(json!({})), ZoneRule::AnyZone);
    }

    #[test]
    fn the_libraries_tell_the_release() {
        for (version, release) in [
            ("1.0", Some(KarmadaRelease::Older)),
            ("1.33", Some(KarmadaRelease::V1_15)),
            ("v1.34.1", Some(KarmadaRelease::V1_16)),
            ("1.100", Some(KarmadaRelease::Newer)),
            ("unversioned", None),
            ("", None),
        ] {
            assert_eq!(KarmadaRelease::of_libraries(version), release, "{version}");
        }
    }
}
