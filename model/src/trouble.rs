//! The catalogue of what can be wrong in a fleet, and the rules that find it.
//!
//! `propagation` judges templates, bindings and Works, `overrides` what those policies make of a template, and `records`
//! the gateway's own pauses and jobs.

mod overrides;
mod propagation;
mod records;
#[cfg(test)]
mod tests;

use karmada_gateway_proto::v1::{HealthItem, ObjectRef, Urgency};

pub use self::overrides::of_overrides;
pub use self::propagation::{
    edited_at, is_let_go, is_troubled, left_unmanaged, of_binding, of_cluster, of_leaving,
    of_unclaimed,
};
pub use self::records::{of_job, of_pause};

macro_rules! troubles {
    ($($(#[doc = $meaning:literal])+ $variant:ident $name:literal $urgency:ident)*) => {
        /// A kind of problem, worst first. The names are part of the API.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Trouble { $($(#[doc = $meaning])+ $variant,)* }

        impl Trouble {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str { match self { $(Self::$variant => $name,)* } }
            pub fn urgency(self) -> Urgency { match self { $(Self::$variant => Urgency::$urgency,)* } }
            #[cfg(test)]
            pub(crate) fn meaning(self) -> &'static str { match self { $(Self::$variant => concat!($($meaning),+),)* } }
        }
    };
}

// The Health section of `docs/findings.md` is generated from these comments.
troubles! {
    /// Karmada cannot reach a member. Objects that are only waiting for that member are not listed separately.
    ClusterNotReady "CLUSTER_NOT_READY" Critical
    /// The scheduler has found no cluster for a template, has not looked at it since it last changed, or is suspended
    /// for it.
    NotScheduled "NOT_SCHEDULED" Critical
    /// An override cannot be applied for a member, or produces a copy that the member refuses, so no edit arrives
    /// there.
    OverrideFails "OVERRIDE_FAILS" Critical
    /// Karmada could not write a copy to its member, or has not yet. Paused copies do not count.
    NotApplied "NOT_APPLIED" Critical
    /// Karmada judges a copy unhealthy. It also does so while the copy rolls out.
    Unhealthy "UNHEALTHY" Critical
    /// Karmada has not finished deleting or releasing a copy.
    WorkStuck "WORK_STUCK" Warning
    /// A change has got past a [pause](pausing.md).
    PauseBreached "PAUSE_BREACHED" Warning
    /// A workload keeps running in a member after its placement or template was removed, for example with kubectl.
    LeftUnmanaged "LEFT_UNMANAGED" Warning
    /// A job failed in the last 24 hours and was not rolled back, or is still undoing its steps.
    JobFailed "JOB_FAILED" Warning
    /// No policy claims a template, and no workload takes it along as a dependency.
    NotClaimed "NOT_CLAIMED" Warning
    /// A pause has expired, but could not be resumed.
    PauseOverdue "PAUSE_OVERDUE" Warning
    /// One of the gateway's overrides addresses list elements by position, without
    /// [checking](editing.md#how-they-are-stored) that they are the right ones.
    OverrideUnsafe "OVERRIDE_UNSAFE" Warning
    /// An object is being evicted from a member.
    Evicting "EVICTING" Notice
    /// A job is waiting for approval.
    JobWaiting "JOB_WAITING" Notice
}

impl Trouble {
    pub fn is(self, item: &HealthItem) -> bool {
        item.code == self.name()
    }

    /// An item's place in the order of the catalogue.
    pub fn rank(item: &HealthItem) -> usize {
        Self::ALL.iter().take_while(|kind| !kind.is(item)).count()
    }

    fn item(
        self,
        object: Option<ObjectRef>,
        cluster: &str,
        message: String,
        next_step: &str,
    ) -> HealthItem {
        HealthItem {
            code: self.name().to_owned(),
            urgency: self.urgency().into(),
            cluster: cluster.to_owned(),
            object,
            message,
            next_step: next_step.to_owned(),
            ..HealthItem::default()
        }
    }
}

/// Leaves out what only follows from another item: all that waits for a member that is down, and a copy that its override spoils.
pub fn keep_causes(items: &mut Vec<HealthItem>) {
    let places = |kind: Trouble| {
        let causes = items.iter().filter(|item| kind.is(item));
        std::collections::HashSet::<_>::from_iter(
            causes.map(|item| (item.cluster.clone(), item.object.clone())),
        )
    };
    let down: Vec<_> = places(Trouble::ClusterNotReady)
        .into_iter()
        .map(|(cluster, _)| cluster)
        .collect();
    let spoilt = places(Trouble::OverrideFails);
    items.retain(|item| {
        let is_of_delivery = [Trouble::NotApplied, Trouble::Unhealthy, Trouble::WorkStuck]
            .iter()
            .any(|kind| kind.is(item));
        let is_spoilt = || spoilt.contains(&(item.cluster.clone(), item.object.clone()));
        !(is_of_delivery && down.contains(&item.cluster)
            || Trouble::NotApplied.is(item) && is_spoilt())
    });
}
