//! Which of the gateway's other writes would get past a pause.

mod harms;

use karmada_gateway_proto::v1::{Fate, Finding, MemberImpact, ObjectRef};
use model::CONTROL_PLANE;
use model::finding::FindingCode;
use model::markers::SKIP_AUTO_PROPAGATION;
use model::object::Object;
use serde_json::Value;

use self::harms::{
    is_claimed_under, next_claimant, of_binding, of_cluster, of_new_claim, of_policy, of_takeover,
    of_template, of_unfrozen, of_work, on_plane,
};
use super::ledger::Ledger;
use super::record::{Covered, Record, Terms};
use crate::base::error::{Result, tolerating_refusal};
use crate::engine::holdings::claimant;
use crate::engine::lookup;
use crate::fleet::Api;
use crate::store::Store;

/// The pauses that stand.
pub struct Pauses(Vec<Record>);

pub struct Breach {
    object: Option<ObjectRef>,
    cluster: String,
    message: String,
}

impl Breach {
    fn new(record: &Record, object: Option<ObjectRef>, cluster: &str, harm: &str) -> Self {
        Self {
            object,
            cluster: cluster.to_owned(),
            message: format!("{harm}, in spite of {record}"),
        }
    }

    pub fn finding(self, code: impl FindingCode) -> Finding {
        code.finding(&self.cluster, self.object, self.message)
    }
}

impl Pauses {
    pub async fn standing(store: &Store) -> Result<Self> {
        store.standing_pauses().await.map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// For a job that makes new policies for these clusters.
    pub fn against_new_policies(&self, clusters: &[String]) -> Vec<Breach> {
        let freezes = self.0.iter().filter(|it| it.is_freeze());
        let frozen = freezes.flat_map(|record| {
            record
                .terms
                .reach
                .among(clusters)
                .into_iter()
                .map(move |cluster| (record, cluster))
        });
        frozen
            .map(|(record, cluster)| {
                Breach::new(
                    record,
                    None,
                    &cluster,
                    &format!("the new policies would write to {cluster}"),
                )
            })
            .collect()
    }

    pub fn against_deletion(&self, deleted: &Value, impact: &[MemberImpact]) -> Vec<Breach> {
        let target = deleted.reference();
        let of = |record: &Record| {
            let Terms {
                reach, coverage, ..
            } = &record.terms;
            let breach = |cluster: &str, harm: String| {
                Some(Breach::new(record, Some(target.clone()), cluster, &harm))
            };
            if Ledger::of(deleted).pauses.contains_key(&record.id) {
                return breach(
                    CONTROL_PLANE,
                    format!("{target} carries the suspension, which would go with it"),
                );
            }
            let needed = || coverage.objects.iter().chain(&coverage.shared);
            for it in impact.iter().filter(|it| reach.has(&it.cluster)) {
                let object = it.object.as_ref()?;
                if record.is_freeze()
                    || needed().any(|held| held.key.names(object))
                    || (*object == target && is_claimed_under(record, deleted))
                {
                    let fate = if it.fate() == Fate::Released {
                        "written once more and released"
                    } else {
                        "deleted"
                    };
                    return breach(
                        &it.cluster,
                        format!("{object} would be {fate} in {}", it.cluster),
                    );
                }
            }
            // The impact may be unknown to the caller.
            let goes = |held: &&Covered| {
                held.key.names(&target)
                    || (deleted.group_kind() == ("", "Namespace")
                        && held.key.namespace == target.name)
            };
            let (held, cluster) = needed()
                .filter(goes)
                .find_map(|held| Some((held, reach.among(&held.clusters).pop()?)))?;
            breach(
                &cluster,
                format!("{} would be removed from {cluster}", held.key),
            )
        };
        self.0.iter().filter_map(of).collect()
    }

    /// A dependency that one pause left free is held by the pause of its last user.
    fn is_held_by_another(&self, record: &Record, template: &Value) -> bool {
        let is_it = |it: &&Covered| it.key.names(&template.reference());
        let Some(shared) = record.terms.coverage.shared.iter().find(is_it) else {
            return false;
        };
        let holders = Vec::from_iter(
            self.0
                .iter()
                .filter(|other| other.terms.coverage.objects.iter().any(|it| is_it(&it))),
        );
        record
            .terms
            .reach
            .among(&shared.clusters)
            .iter()
            .all(|cluster| holders.iter().any(|it| it.terms.reach.has(cluster)))
    }

    /// `before` is absent for a new object, and for one that the caller may not read.
    pub async fn against_edit(
        &self,
        plane: &Api,
        before: Option<&Value>,
        after: &Value,
    ) -> Result<Vec<Breach>> {
        let is_template = !after.group_kind().0.ends_with(".karmada.io");
        let bound = match is_template && before.is_some() && self.0.iter().any(Record::is_freeze) {
            true => tolerating_refusal(lookup::binding(plane, &after.reference())).await?,
            false => None,
        };
        let heir = match before.and_then(claimant) {
            Some(owner)
                if is_template && !self.is_empty() && claimant(after).as_ref() != Some(&owner) =>
            {
                next_claimant(plane, after).await?.filter(|it| *it != owner)
            }
            _ => None,
        };
        let of = |record: &Record| {
            let (cluster, harm) = match after.group_kind() {
                ("policy.karmada.io", "PropagationPolicy" | "ClusterPropagationPolicy") => {
                    of_policy(record, before, after).or_else(|| of_takeover(record, before, after))
                }
                ("work.karmada.io", "Work") => of_work(record, after),
                ("work.karmada.io", _) => of_binding(record, before?, after),
                ("cluster.karmada.io", "Cluster") => of_cluster(record, before?, after),
                ("", "Namespace")
                | ("policy.karmada.io", "FederatedResourceQuota")
                | ("networking.karmada.io", "MultiClusterService")
                    if record.is_freeze() && after.label(SKIP_AUTO_PROPAGATION) != "true" =>
                {
                    on_plane(format!(
                        "Karmada sends {} to the members with no binding, so nothing holds it",
                        after.reference()
                    ))
                }
                _ if self.is_held_by_another(record, after) => None,
                _ => of_template(record, before, after)
                    .or_else(|| of_new_claim(record, before?, heir.as_ref()?))
                    .or_else(|| of_unfrozen(record, bound.as_ref()?)),
            }?;
            Some(Breach::new(
                record,
                Some(after.reference()),
                &cluster,
                &harm,
            ))
        };
        Ok(self.0.iter().filter_map(of).collect())
    }
}
