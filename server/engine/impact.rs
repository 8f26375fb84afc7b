//! What a deletion on the control plane does in the members.

mod deliveries;

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use karmada_gateway_proto::v1::{Fate, Finding, MemberImpact, ObjectRef};
use model::CONTROL_PLANE;
use model::finding::{FindingCode, codes};
use model::generated::is_generated;
use model::kinds::{CLAIMS, DEFINITIONS, NAMESPACES, STATEFUL_SETS};
use model::markers::is_managed;
use model::object::Object;
use model::resource_type::ResourceType;
use serde_json::Value;

use self::deliveries::Delivery;
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::fleet::media::METADATA_LIST;
use crate::fleet::{Api, Fleet, Outcomes};

const READS_AT_ONCE: usize = 8;

codes! {
    UnmanagedDeleted "UNMANAGED_DELETED" Risk
    ImpactUnknown    "IMPACT_UNKNOWN"    Risk
}

#[derive(Default)]
pub struct Impact {
    pub objects: Vec<MemberImpact>,
    pub findings: Vec<Finding>,
}

impl Impact {
    pub async fn of(
        fleet: &Fleet,
        caller: &Caller,
        deleted: &Value,
        deadline: Duration,
    ) -> Result<Self> {
        let mut impact = Self::default();
        let members = fleet.members(&[]).await?;
        let deliveries =
            match deliveries::ended_by(&fleet.control_plane(caller), &members, deleted).await {
                Err(error) if error.reason == Reason::Forbidden => {
                    impact.note_unknown(CONTROL_PLANE, deleted.reference(), &error);
                    return Ok(impact);
                }
                deliveries => deliveries?,
            };
        let of =
            |cluster: &str| Vec::from_iter(deliveries.iter().filter(|it| it.cluster == cluster));
        let reached = members
            .iter()
            .filter(|member| !of(member.name()).is_empty());
        let targets: Vec<_> = reached
            .map(|member| fleet.target(caller, member, false))
            .collect();
        let mut outcomes = Outcomes::default();
        let look = |api: Api| async move { Self::in_member(&api, &of(api.cluster())).await };
        for found in outcomes.ask(&targets, deadline, look).await {
            impact.objects.extend(found.objects);
            impact.findings.extend(found.findings);
        }
        // Karmada acts on a member that cannot be seen now, too: at once, or when it is back.
        for failure in outcomes.failures() {
            let cluster = failure.cluster.as_deref().unwrap_or_default();
            for delivery in of(cluster) {
                impact.objects.push(fate_of(delivery));
                if has_contents(delivery) {
                    impact.note_unknown(cluster, delivery.object.clone(), failure);
                }
            }
        }
        impact.objects.sort_by_cached_key(|it| {
            (
                it.cluster.clone(),
                it.object.as_ref().map(ToString::to_string),
            )
        });
        Ok(impact)
    }

    async fn in_member(member: &Api, deliveries: &[&Delivery]) -> Result<Self> {
        let reads: Vec<_> = deliveries
            .iter()
            .map(|delivery| read(member, &delivery.object))
            .collect();
        let live: Vec<_> = stream::iter(reads)
            .buffered(READS_AT_ONCE)
            .try_collect()
            .await?;
        // Karmada touches only what carries its label.
        let managed = deliveries
            .iter()
            .zip(live)
            .filter_map(|(delivery, live)| Some((*delivery, live.filter(is_managed)?)));
        let managed: Vec<_> = managed.collect();
        let key = |object: &ObjectRef| object.to_string();
        let mut fates: BTreeMap<_, _> = managed
            .iter()
            .map(|(delivery, _)| (key(&delivery.object), fate_of(delivery)))
            .collect();
        let mut impact = Self::default();
        for (delivery, container) in managed
            .iter()
            .filter(|(delivery, _)| has_contents(delivery))
        {
            let (contents, gaps) = contents_of(member, container).await?;
            if let Some(gap) = gaps.first() {
                impact.note_unknown(member.cluster(), delivery.object.clone(), gap);
            }
            for content in contents {
                let object = content.reference();
                if fates
                    .get(&key(&object))
                    .is_some_and(|known| known.fate() == Fate::Deleted)
                {
                    continue;
                }
                let managed = is_managed(&content);
                let standing = if managed {
                    "was to be preserved"
                } else {
                    "is not managed by Karmada"
                };
                let message = format!(
                    "{object} in {} {standing}, and would be deleted with {}",
                    member.cluster(),
                    delivery.object
                );
                impact.findings.push(Code::UnmanagedDeleted.finding(
                    member.cluster(),
                    Some(object.clone()),
                    message,
                ));
                let (cluster, fate) = (member.cluster().to_owned(), Fate::Deleted.into());
                fates.insert(
                    key(&object),
                    MemberImpact {
                        cluster,
                        object: Some(object),
                        fate,
                        managed,
                    },
                );
            }
        }
        impact.objects = fates.into_values().collect();
        Ok(impact)
    }

    fn note_unknown(&mut self, cluster: &str, object: ObjectRef, cause: &Error) {
        let message = format!("what would be deleted with {object} cannot be told: {cause}");
        self.findings
            .push(Code::ImpactUnknown.finding(cluster, Some(object), message));
    }
}

fn fate_of(delivery: &Delivery) -> MemberImpact {
    let fate = if delivery.is_preserved {
        Fate::Released
    } else {
        Fate::Deleted
    };
    MemberImpact {
        cluster: delivery.cluster.clone(),
        object: Some(delivery.object.clone()),
        fate: fate.into(),
        managed: true,
    }
}

/// Whether ending a delivery deletes a namespace, a definition or a StatefulSet, and so maybe more.
fn has_contents(delivery: &Delivery) -> bool {
    let is = |kind: &ResourceType| {
        (&*kind.api_version, &*kind.kind) == (&delivery.object.api_version, &delivery.object.kind)
    };
    !delivery.is_preserved && (is(&NAMESPACES) || is(&DEFINITIONS) || is(&STATEFUL_SETS))
}

async fn read(member: &Api, object: &ObjectRef) -> Result<Option<Value>> {
    match member.key_of(object).await? {
        Some(key) => member.lookup(&key).await,
        None => Ok(None),
    }
}

/// Leaves out what the cluster would make again, and what goes with an owner that is listed. A
/// claim is never left out, because its data goes with it.
async fn contents_of(member: &Api, container: &Value) -> Result<(Vec<Value>, Vec<Error>)> {
    if let Some(kind) = ResourceType::defined_by(container).first() {
        return Ok((member.list_metadata(kind, "", "").await?, Vec::new()));
    }
    if container.kind() == STATEFUL_SETS.kind {
        let mut claims = member
            .list_metadata(&CLAIMS, container.namespace(), "")
            .await?;
        claims.retain(|claim| owners(claim).any(|owner| owner == container.uid()));
        return Ok((claims, Vec::new()));
    }
    let inventory = member
        .inventory(container.name(), "", METADATA_LIST, |_| true)
        .await?;
    let uids: HashSet<_> = inventory
        .objects
        .iter()
        .map(|(_, object)| object.uid())
        .collect();
    let is_own = |object: &&Value| {
        let is_implied =
            owners(object).any(|owner| uids.contains(owner)) && object.kind() != CLAIMS.kind;
        // A token that someone made by hand would not come back.
        !is_implied
            && (!is_generated(object)
                || (object.is_secret() && !object.name().starts_with("default-token-")))
    };
    let contents = inventory
        .objects
        .iter()
        .map(|(_, object)| object)
        .filter(is_own)
        .cloned()
        .collect();
    Ok((contents, inventory.gaps))
}

fn owners(object: &Value) -> impl Iterator<Item = &str> {
    object
        .items("/metadata/ownerReferences")
        .iter()
        .map(|owner| owner.text("/uid"))
}
