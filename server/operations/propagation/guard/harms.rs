//! How an edit of each kind of object gets past a pause.

use model::key::{Key, key_of};
use model::kinds::{CLUSTER_PROPAGATION_POLICIES, PROPAGATION_POLICIES};
use model::object::Object;
use model::policies::{
    affinities, affinity_matches, claim_order, divides_replicas, may_select, selects,
};
use model::{CONTROL_PLANE, binding, work};
use serde_json::Value;

use crate::base::error::{Result, tolerating_refusal};
use crate::engine::holdings::claimant;
use crate::fleet::Api;
use crate::operations::propagation::cover::may_place;
use crate::operations::propagation::ledger::{LEDGER, Ledger};
use crate::operations::propagation::reach::Reach;
use crate::operations::propagation::record::{Covered, Record, Terms};
use crate::operations::propagation::scheduling;

/// A cluster, and what would happen there.
pub type Harm = Option<(String, String)>;

pub fn on_plane(harm: String) -> Harm {
    Some((CONTROL_PLANE.to_owned(), harm))
}

pub fn is_claimed_under(record: &Record, claimed: &Value) -> bool {
    claimant(claimed).is_some_and(|policy| record.terms.coverage.policies.contains(&policy))
}

fn loses_suspension(before: &Value, after: &Value) -> bool {
    after.annotation(LEDGER) != before.annotation(LEDGER)
        || !Reach::suspended_by(before)
            .less(&Reach::suspended_by(after))
            .is_empty()
}

pub fn of_policy(record: &Record, before: Option<&Value>, after: &Value) -> Harm {
    let name = after.reference();
    let Some(before) = before.filter(|it| Ledger::of(it).pauses.contains_key(&record.id)) else {
        let exposed = record.terms.reach.less(&Reach::suspended_by(after));
        let is_new = before.is_none_or(|before| before["spec"] != after["spec"]);
        let harm = format!("{name} is not held, and may write to {exposed}");
        return on_plane(harm)
            .filter(|_| record.is_freeze() && is_new && may_place(after, &exposed));
    };
    if loses_suspension(before, after) {
        return on_plane(format!(
            "{name} would lose its suspension, or the annotation {LEDGER} that records it"
        ));
    }
    let fields = [
        "placement",
        "resourceSelectors",
        "propagateDeps",
        "schedulerName",
    ];
    let field = fields
        .into_iter()
        .find(|field| before["spec"][field] != after["spec"][field])?;
    on_plane(format!(
        "a new {field} of {name} may remove objects from a paused cluster, while a new cluster gets none"
    ))
}

/// A policy that claims a held object gives it that policy's suspension instead.
pub fn of_takeover(record: &Record, before: Option<&Value>, after: &Value) -> Harm {
    let Terms {
        reach, coverage, ..
    } = &record.terms;
    let (exposed, name) = (reach.less(&Reach::suspended_by(after)), key_of(after));
    let can_claim = |policy: &Value, held: &Covered| {
        may_select(policy, &held.key.reference())
            && held
                .policy
                .as_ref()
                .is_none_or(|own| *own != name && policy["spec"]["preemption"] == "Always")
    };
    let is_unchanged = before.is_some_and(|before| {
        ["resourceSelectors", "preemption", "priority"]
            .iter()
            .all(|field| before["spec"][field] == after["spec"][field])
    });
    let claimed = coverage
        .objects
        .iter()
        .filter(|it| !is_unchanged && can_claim(after, it));
    let (held, cluster) = claimed
        .into_iter()
        .find_map(|it| Some((it, exposed.among(&it.clusters).pop()?)))?;
    let harm = format!(
        "{name} may claim {}, and send its changes to {cluster}",
        held.key
    );
    Some((cluster, harm))
}

/// The policy that a template falls to once its markers have changed, as a replace changes them.
pub async fn next_claimant(plane: &Api, template: &Value) -> Result<Option<Key>> {
    if let Some(named) = claimant(template) {
        return Ok(Some(named));
    }
    let mut scopes = vec![(&CLUSTER_PROPAGATION_POLICIES, "")];
    if !template.namespace().is_empty() {
        scopes.insert(0, (&PROPAGATION_POLICIES, template.namespace()));
    }
    for (kind, namespace) in scopes {
        let policies = tolerating_refusal(plane.list(kind, namespace, "")).await?;
        if let Some(first) = claim_order(&policies, template).first() {
            return Ok(Some(key_of(first)));
        }
    }
    Ok(None)
}

pub fn of_new_claim(record: &Record, before: &Value, heir: &Key) -> Harm {
    let (coverage, object) = (&record.terms.coverage, before.reference());
    let is_held =
        is_claimed_under(record, before) || coverage.objects.iter().any(|it| it.key.names(&object));
    on_plane(format!(
        "{object} would lose Karmada's markers and fall to {heir}; patch or apply it instead"
    ))
    .filter(|_| is_held && !coverage.policies.contains(heir))
}

pub fn of_binding(record: &Record, before: &Value, after: &Value) -> Harm {
    let template = binding::template(before);
    if !record
        .terms
        .coverage
        .objects
        .iter()
        .any(|it| it.key.names(&template))
        && !is_claimed_under(record, before)
    {
        return None;
    }
    let stays = binding::clusters(after);
    let mut held = binding::clusters(before)
        .into_iter()
        .filter(|it| record.terms.reach.has(it))
        .peekable();
    let first = held.peek()?.to_string();
    if loses_suspension(before, after) {
        Some((first, format!("{template} would lose its suspension")))
    } else if before.flag(scheduling::FLAG) && !after.flag(scheduling::FLAG) {
        Some((
            first.clone(),
            format!("the scheduler may take {template} out of {first}"),
        ))
    } else {
        let left = held.find(|it| !stays.contains(it))?;
        Some((
            left.to_owned(),
            format!("{template} would be removed from {left}"),
        ))
    }
}

pub fn of_work(record: &Record, after: &Value) -> Harm {
    let (object, cluster) = (work::manifest(after).reference(), work::cluster(after));
    let is_held = record.is_freeze()
        || record
            .terms
            .coverage
            .objects
            .iter()
            .any(|it| it.key.names(&object));
    (is_held && record.terms.reach.has(cluster) && !work::is_suspended(after)).then(|| {
        (
            cluster.to_owned(),
            format!("{object} would be written to {cluster}"),
        )
    })
}

pub fn of_cluster(record: &Record, before: &Value, after: &Value) -> Harm {
    let (
        Terms {
            reach, coverage, ..
        },
        name,
    ) = (&record.terms, after.name());
    let admits = |rules: &Value, cluster| {
        affinities(&rules["spec"]["placement"])
            .iter()
            .any(|it| affinity_matches(it, cluster))
    };
    let is_dropped = |held: &&Covered| {
        let rules = held
            .policy
            .as_ref()
            .and_then(|policy| coverage.rules_of(policy));
        held.clusters.iter().any(|it| it == name)
            && rules.is_some_and(|rules| admits(rules, before) && !admits(rules, after))
    };
    let held = coverage
        .objects
        .iter()
        .find(is_dropped)
        .filter(|_| reach.has(name))?;
    Some((
        name.to_owned(),
        format!("the placement of {} would no longer admit {name}", held.key),
    ))
}

pub fn of_template(record: &Record, before: Option<&Value>, after: &Value) -> Harm {
    let (
        Terms {
            reach, coverage, ..
        },
        object,
    ) = (&record.terms, after.reference());
    if let Some(shared) = coverage.shared.iter().find(|it| it.key.names(&object)) {
        let cluster = reach.among(&shared.clusters).pop()?;
        return Some((
            cluster.clone(),
            format!(
                "{object} is shared with an unpaused workload, so this edit would reach {cluster}"
            ),
        ));
    }
    let (before, held) = (
        before?,
        coverage.objects.iter().find(|it| it.key.names(&object)),
    );
    let cluster = match held {
        Some(held) => reach.among(&held.clusters).pop()?,
        None => is_claimed_under(record, before).then(|| CONTROL_PLANE.to_owned())?,
    };
    let policy = held.map_or_else(|| claimant(before), |held| held.policy.clone())?;
    let rules = coverage.rules_of(&policy)?;
    let replicas = &after["spec"]["replicas"];
    if *replicas != before["spec"]["replicas"]
        && (*replicas == 0 || divides_replicas(&rules["spec"]["placement"]))
    {
        Some((
            cluster,
            format!(
                "scaling {object} has it placed anew, which may remove it from a paused cluster"
            ),
        ))
    } else if is_claimed_under(record, before) && selects(rules, before) && !selects(rules, after) {
        Some((
            cluster,
            format!("{object} would leave {policy}, which holds it"),
        ))
    } else {
        None
    }
}

/// A template whose policy came after the freeze.
pub fn of_unfrozen(record: &Record, bound: &Value) -> Harm {
    let exposed = record.terms.reach.less(&Reach::suspended_by(bound));
    let cluster = binding::clusters(bound)
        .into_iter()
        .find(|it| record.is_freeze() && exposed.has(it))?;
    Some((
        cluster.to_owned(),
        format!(
            "{} is not held, so this edit would reach {cluster}",
            binding::template(bound)
        ),
    ))
}
