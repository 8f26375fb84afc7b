//! The catalogue of findings: what a write may harm, under the names by which a caller accepts that.

use karmada_gateway_proto::v1::{Finding, ObjectRef, Severity};

use crate::error::{Error, Result};
use crate::key::Key;

macro_rules! codes {
    ($($variant:ident $name:literal $severity:ident)*) => {
        /// A kind of finding. The names are part of the API.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Code { $($variant,)* }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str { match self { $(Self::$variant => $name,)* } }
            pub fn severity(self) -> Severity { match self { $(Self::$variant => Severity::$severity,)* } }
        }
    };
}

codes! {
    Adapted               "ADAPTED"                  Warning
    AlreadyUnhealthy      "ALREADY_UNHEALTHY"        Warning
    CapacityDrops         "CAPACITY_DROPS"           Warning
    EvictionsContinue     "EVICTIONS_CONTINUE"       Warning
    NothingEvicted        "EVICTS_NOTHING"           Warning
    NothingExcluded       "EXCLUDES_NOTHING"         Warning
    FieldsRestored        "FIELDS_RESTORED"          Warning
    HealthUndated         "HEALTH_UNDATED"           Warning
    HeldByMove            "HELD_BY_MOVE"             Warning
    HelmManaged           "HELM_MANAGED"             Warning
    JoinCluster           "JOIN_CLUSTER"             Warning
    MissingDependency     "MISSING_DEPENDENCY"       Warning
    MovesAlone            "MOVES_ALONE"              Warning
    NamespaceAssumed      "NAMESPACE_ASSUMED"        Warning
    NamespaceCreated      "NAMESPACE_CREATED"        Warning
    NamespaceRestricts    "NAMESPACE_RESTRICTS"      Warning
    NeverLive             "NEVER_LIVE"               Warning
    NewClusters           "NEW_CLUSTERS_NOT_HELD"    Warning
    NewPolicies           "NEW_POLICIES_NOT_HELD"    Warning
    NothingAffected       "NOTHING_AFFECTED"         Warning
    NothingSelected       "NOTHING_SELECTED"         Warning
    NotAPause             "NOT_A_PAUSE"              Warning
    NotDelivered          "NOT_DELIVERED"            Warning
    NotReadyYet           "NOT_READY_YET"            Warning
    NotRescued            "NOT_RESCUED"              Warning
    NoSuchTaint           "NO_SUCH_TAINT"            Warning
    MasksEdits            "OVERRIDE_MASKS_EDITS"     Warning
    PartlyChecked         "PARTLY_CHECKED"           Warning
    PausedAlone           "PAUSED_ALONE"             Warning
    Breached              "PAUSE_BREACHED"           Warning
    PlacedNowhere         "PLACED_NOWHERE"           Warning
    PlacementPinned       "PLACEMENT_PINNED"         Warning
    PolicyBusy            "POLICY_BUSY"              Warning
    PolicyDeleted         "POLICY_DELETED"           Warning
    PolicyDoubtful        "POLICY_DOUBTFUL"          Warning
    PolicyIneffective     "POLICY_INEFFECTIVE"       Warning
    PolicyLeft            "POLICY_LEFT"              Warning
    PreviewLimits         "PREVIEW_LIMITS"           Warning
    RemovalNotHeld        "REMOVAL_NOT_HELD"         Warning
    Rescheduled           "RESCHEDULED"              Warning
    SecretsUnowned        "SECRETS_UNOWNED"          Warning
    SecretInOverride      "SECRET_IN_OVERRIDE"       Warning
    SharedDependency      "SHARED_DEPENDENCY"        Warning
    StaysFederated        "STAYS_FEDERATED"          Warning
    StillPaused           "STILL_PAUSED"             Warning
    StopsFirst            "STOPS_FIRST"              Warning
    TaintsLeft            "TAINTS_LEFT"              Warning
    TakenAlong            "TAKEN_ALONG"              Warning
    TargetOverrides       "TARGET_OVERRIDES"         Warning
    TrafficNotShifted     "TRAFFIC_NOT_SHIFTED"      Warning
    UnfinishedJob         "UNFINISHED_JOB"           Warning
    VersionNotKept        "VERSION_NOT_KEPT"         Warning
    ZeroReplicas          "ZERO_REPLICAS"            Warning
    ActsOnPlane           "ACTS_ON_CONTROL_PLANE"    Risk
    AnothersPause         "ANOTHERS_PAUSE"           Risk
    ArrivalsUnknown       "ARRIVALS_UNKNOWN"         Risk
    AutoscaledReplicas    "AUTOSCALED_REPLICAS"      Risk
    BreachesJob           "BREACHES_JOB"             Risk
    BreachesMove          "BREACHES_MOVE"            Risk
    BreachesPause         "BREACHES_PAUSE"           Risk
    BroadOverride         "BROAD_OVERRIDE"           Risk
    ClaimDeleted          "CLAIM_DELETED"            Risk
    ClusterNotTidied      "CLUSTER_NOT_TIDIED"       Risk
    ContentsDeleted       "CONTENTS_DELETED"         Risk
    CopyDeleted           "COPY_DELETED"             Risk
    DataNotMoved          "DATA_NOT_MOVED"           Risk
    EditLost              "EDIT_LOST"                Risk
    FinishedJob           "FINISHED_JOB"             Risk
    GitOpsManaged         "GITOPS_MANAGED"           Risk
    HealthUnknown         "HEALTH_UNKNOWN"           Risk
    HurtByPause           "HURT_BY_PAUSE"            Risk
    ImpactUnknown         "IMPACT_UNKNOWN"           Risk
    InsecureEndpoint      "INSECURE_ENDPOINT"        Risk
    JobTtl                "JOB_TTL"                  Risk
    LeftBehind            "LEFT_BEHIND"              Risk
    LiveWriter            "LIVE_WRITER"              Risk
    NameTaken             "NAME_TAKEN"               Risk
    NeighboursPaused      "NEIGHBOURS_PAUSED"        Risk
    NewEffect             "NEW_EFFECT"               Risk
    NotPlaced             "NOT_PLACED"               Risk
    NotRestored           "NOT_RESTORED"             Risk
    NoEquivalent          "NO_EQUIVALENT"            Risk
    OnlyCopy              "ONLY_COPY"                Risk
    Orphaned              "ORPHANED"                 Risk
    OrphanMayGo           "ORPHAN_MAY_GO"            Risk
    OutsideRollout        "OUTSIDE_ROLLOUT"          Risk
    OverrideDeleted       "OVERRIDE_DELETED"         Risk
    OverrideFails         "OVERRIDE_FAILS"           Risk
    Misdirected           "OVERRIDE_MISDIRECTED"     Risk
    OwnValueSpreads       "OWN_VALUE_SPREADS"        Risk
    PartOfKarmada         "PART_OF_KARMADA"          Risk
    PauseExpires          "PAUSE_EXPIRES"            Risk
    PlacementWaiting      "PLACEMENT_WAITING"        Risk
    Differs               "RESULT_DIFFERS"           Risk
    RetentionCustomized   "RETENTION_CUSTOMIZED"     Risk
    SecondWriter          "SECOND_WRITER"            Risk
    SecretDiffers         "SECRET_DIFFERS"           Risk
    StaleSecret           "STALE_SECRET"             Risk
    Stranded              "STRANDED"                 Risk
    SystemNamespace       "SYSTEM_NAMESPACE"         Risk
    TargetLacksDependency "TARGET_LACKS_DEPENDENCY"  Risk
    TargetLacksNamespace  "TARGET_LACKS_NAMESPACE"   Risk
    TargetLacksRoom       "TARGET_LACKS_ROOM"        Risk
    TargetLacksStorage    "TARGET_LACKS_STORAGE"     Risk
    TargetLacksType       "TARGET_LACKS_TYPE"        Risk
    TargetOverQuota       "TARGET_OVER_QUOTA"        Risk
    TargetTainted         "TARGET_TAINTED"           Risk
    TemplateChanged       "TEMPLATE_CHANGED"         Risk
    TolerationAdded       "TOLERATION_ADDED"         Risk
    TypesNotListed        "TYPES_NOT_LISTED"         Risk
    UnknownField          "UNKNOWN_FIELD"            Risk
    UnmanagedDeleted      "UNMANAGED_DELETED"        Risk
    WouldChange           "WOULD_CHANGE"             Risk
    WouldOverwrite        "WOULD_OVERWRITE"          Risk
    BeingDeleted          "BEING_DELETED"            Blocker
    CannotMove            "CANNOT_MOVE"              Blocker
    CannotPreserve        "CANNOT_PRESERVE"          Blocker
    CannotRescue          "CANNOT_RESCUE"            Blocker
    ClusterNotMapped      "CLUSTER_NOT_MAPPED"       Blocker
    ClusterNotReady       "CLUSTER_NOT_READY"        Blocker
    ClusterUnreachable    "CLUSTER_UNREACHABLE"      Blocker
    CopyMissing           "COPY_MISSING"             Blocker
    FailingOverride       "FAILING_OVERRIDE"         Blocker
    KarmadaTooOld         "KARMADA_TOO_OLD"          Blocker
    KubefedManaged        "KUBEFED_MANAGED"          Blocker
    MoveFailed            "MOVE_FAILED"              Blocker
    NotBound              "NOT_BOUND"                Blocker
    NotPropagated         "NOT_PROPAGATED"           Blocker
    NoExecuteDisabled     "NO_EXECUTE_DISABLED"      Blocker
    NoKeptVersion         "NO_KEPT_VERSION"          Blocker
    ObjectChanged         "OBJECT_CHANGED"           Blocker
    PendingChanges        "PENDING_CHANGES"          Blocker
    PlanChanged           "PLAN_CHANGED"             Blocker
    PodsReplaced          "PODS_REPLACED"            Blocker
    PullMember            "PULL_MEMBER"              Blocker
    ReleaseWouldStall     "RELEASE_WOULD_STALL"      Blocker
    RivalPolicy           "RIVAL_POLICY"             Blocker
    SchedulingSuspended   "SCHEDULING_SUSPENDED"     Blocker
    SharedCredentials     "SHARED_CREDENTIALS"       Blocker
    SharedPolicy          "SHARED_POLICY"            Blocker
    StillArmed            "STILL_ARMED"              Blocker
    TakeoverRejected      "TAKEOVER_REJECTED"        Blocker
    TemplateExists        "TEMPLATE_EXISTS"          Blocker
    TemplateRejected      "TEMPLATE_REJECTED"        Blocker
    TypeMissing           "TYPE_MISSING"             Blocker
    Unconvertible         "UNCONVERTIBLE"            Blocker
    WaveFailed            "WAVE_FAILED"              Blocker
    WaveHeld              "WAVE_HELD"                Blocker
    WrongPlacement        "WRONG_PLACEMENT"          Blocker
}

/// The finding's code and severity alone, for someone who may not learn what it concerns.
pub fn withheld(finding: &Finding, why: &str) -> Finding {
    Finding {
        code: finding.code.clone(),
        severity: finding.severity,
        message: why.to_owned(),
        ..Finding::default()
    }
}

impl Code {
    pub fn finding(self, cluster: &str, object: Option<ObjectRef>, message: String) -> Finding {
        Finding {
            code: self.name().to_owned(),
            severity: self.severity().into(),
            object,
            cluster: cluster.to_owned(),
            message,
            differences: Vec::new(),
        }
    }

    pub fn about(self, key: &Key, cluster: &str, message: String) -> Finding {
        self.finding(cluster, Some(key.reference()), message)
    }

    pub fn is_among(self, accept: &[String]) -> bool {
        accept.iter().any(|code| code == self.name())
    }
}

/// Refuses a misspelt code, which would leave the caller wondering why a refusal stands.
pub fn check_accept(accept: &[String]) -> Result<()> {
    let is_known = |given: &&String| Code::ALL.iter().any(|code| code.name() == *given);
    let Some(unknown) = accept.iter().find(|given| !is_known(given)) else {
        return Ok(());
    };
    let risks = Code::ALL
        .iter()
        .filter(|code| code.severity() == Severity::Risk);
    let risks: Vec<_> = risks.map(|code| code.name()).collect();
    Err(Error::invalid(format!(
        "accept has the unknown code {unknown:?}; the risks are {}",
        risks.join(", ")
    )))
}

/// Whether a finding refuses a write that accepts these codes.
pub fn refuses(finding: &Finding, accept: &[String]) -> bool {
    match finding.severity() {
        Severity::Warning => false,
        Severity::Risk => !accept.contains(&finding.code),
        Severity::Blocker | Severity::Unspecified => true,
    }
}

/// The first of these findings, and how many follow.
pub fn summary(findings: &[Finding]) -> String {
    let mut detail = String::new();
    if let Some(first) = findings.first() {
        detail = format!("{}: {}", first.code, first.message);
        if first.severity() == Severity::Risk {
            detail += &format!("; to go ahead, add {:?} to accept", first.code);
        }
    }
    if findings.len() > 1 {
        detail += &format!(" (and {} more in findings)", findings.len() - 1);
    }
    detail
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn accepting_lifts_a_risk_and_never_a_blocker() {
        let passes = |code: Code, accepted: &str| {
            !refuses(
                &code.finding("member1", None, String::new()),
                &[accepted.to_owned()],
            )
        };
        assert!(passes(Code::NotDelivered, ""));
        assert!(!passes(Code::CopyDeleted, "ORPHANED"));
        assert!(passes(Code::CopyDeleted, "COPY_DELETED"));
        assert!(!passes(Code::PullMember, "PULL_MEMBER"));
    }

    #[test]
    fn the_manual_lists_every_code_with_its_severity() {
        let pages = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs")).unwrap();
        let manual: String = pages
            .filter_map(|page| fs::read_to_string(page.unwrap().path()).ok())
            .collect();
        for code in Code::ALL {
            let severity = format!("{:?}", code.severity()).to_lowercase();
            let row = format!("| `{}` | {severity} |", code.name());
            assert!(manual.contains(&row), "the manual lacks {row}");
        }
    }
}
