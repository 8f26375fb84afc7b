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

/// The releases whose schedulers place differently.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum SchedulerRelease {
    /// 1.16 or earlier.
    V1_16,
    V1_17,
    #[default]
    Newer,
}

impl SchedulerRelease {
    /// From the OpenAPI description of the policies. 1.17 and 1.18 have the same libraries, but each has a new field.
    pub fn of_policies(description: &Value) -> Self {
        let policy =
            &description["components"]["schemas"]["io.karmada.policy.v1alpha1.PropagationPolicy"];
        let placement = &policy["properties"]["spec"]["properties"]["placement"]["properties"];
        match placement["clusterAffinities"]["items"]["properties"].as_object() {
            Some(_) if placement.get("workloadAffinity").is_none() => Self::V1_16,
            Some(group) if !group.contains_key("overflowAffinities") => Self::V1_17,
            _ => Self::Newer,
        }
    }

    /// Whether a `zone In` selector must list all of a cluster's zones, and not only one.
    pub fn needs_every_zone(self) -> bool {
        self != Self::Newer
    }

    /// Whether a cluster that no longer fits keeps its part of the replicas when dynamic shares are scaled down.
    pub fn scales_down_unfit_clusters(self) -> bool {
        self == Self::V1_16
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_fields_of_a_placement_tell_the_scheduler() {
        let release = |placement: Value| {
            let policy = ["placement", "spec"].iter().fold(
                json!({"properties": placement}),
                |schema, field| json!({"properties": {*field: schema}}),
            );
            SchedulerRelease::of_policies(
                &json!({"components": {"schemas": {"io.karmada.policy.v1alpha1.PropagationPolicy": policy}}}),
            )
        };
        let groups = |field: &str| json!({"items": {"properties": {field: {}}}});
        for (placement, expected) in [
            (
                json!({"clusterAffinities": groups("affinityName")}),
                SchedulerRelease::V1_16,
            ),
            (
                json!({"clusterAffinities": groups("affinityName"), "workloadAffinity": {}}),
                SchedulerRelease::V1_17,
            ),
            (
                json!({"clusterAffinities": groups("overflowAffinities"), "workloadAffinity": {}}),
                SchedulerRelease::Newer,
            ),
            (json!({}), SchedulerRelease::Newer),
        ] {
            assert_eq!(release(placement), expected);
        }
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
