//! Creates, reads, updates and deletes ClusterTaintPolicies.

use std::time::Duration;

use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::{
    CreateTaintPolicyRequest, DeleteTaintPolicyRequest, DeleteTaintPolicyResponse, Finding,
    GetTaintPolicyRequest, ListTaintPoliciesRequest, ListTaintPoliciesResponse,
    ReplaceTaintPolicyRequest, Taint, TaintEffect, TaintPolicy, TaintPolicyResponse,
};
use model::cluster::Cluster;
use model::finding::Code;
use model::kinds::TAINT_POLICIES;
use model::object::Object;
use model::text::some_of;
use model::{CONTROL_PLANE, taint_policy, taints};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Failover, tainting};
use crate::auth::Caller;
use crate::base::error::{Error, Result};
use crate::base::page::Page;
use crate::base::wait::wait;
use crate::fleet::{Api, ApiPath, Edit, Writer};

/// Karmada acts on a policy within a second, if it does at all.
const REACTION_TIME: Duration = Duration::from_secs(10);

/// The policies, oldest first, and the clusters.
struct TaintPolicies {
    policies: Vec<Value>,
    clusters: Vec<Cluster>,
}

impl TaintPolicies {
    async fn read(plane: &Api) -> Result<Self> {
        let (mut policies, mut clusters) =
            tokio::try_join!(plane.list(&TAINT_POLICIES, "", ""), plane.clusters())?;
        policies.sort_by_cached_key(|policy| policy.text("/metadata/creationTimestamp").to_owned());
        clusters.sort_by(|a, b| a.name().cmp(b.name()));
        Ok(Self { policies, clusters })
    }

    fn show(&self, policy: &Value) -> TaintPolicy {
        let spec = &policy["spec"];
        let targeted = self
            .clusters
            .iter()
            .filter(|cluster| taint_policy::targets(policy, cluster));
        let doubts = taint_policy::check(policy)
            .err()
            .into_iter()
            .chain(taint_policy::doubts(policy, &self.clusters));
        TaintPolicy {
            name: policy.name().to_owned(),
            target_clusters: Deserialize::deserialize(&spec["targetClusters"]).ok(),
            add_on_conditions: Deserialize::deserialize(&spec["addOnConditions"])
                .unwrap_or_default(),
            remove_on_conditions: Deserialize::deserialize(&spec["removeOnConditions"])
                .unwrap_or_default(),
            taints: taints::of(policy),
            resource_version: policy.text("/metadata/resourceVersion").to_owned(),
            created_at: Deserialize::deserialize(&policy["metadata"]["creationTimestamp"]).ok(),
            clusters: targeted
                .map(|cluster| taint_policy::effect(policy, &self.policies, cluster))
                .collect(),
            findings: doubts
                .map(|doubt| {
                    Code::PolicyDoubtful.finding(CONTROL_PLANE, Some(policy.reference()), doubt)
                })
                .collect(),
        }
    }

    /// With a warning if Karmada has had time to act on it, and has not.
    fn show_settled(&self, policy: &Value) -> TaintPolicy {
        let mut shown = self.show(policy);
        let age = shown
            .created_at
            .map(|created| Timestamp::now().unix_nanos() - created.unix_nanos());
        if age.is_some_and(|nanos| nanos > REACTION_TIME.as_nanos() as i128) {
            shown.findings.extend(ineffective(&shown));
        }
        shown
    }

    /// What `old` has put on the clusters that no standing policy looks after.
    fn abandoned_by(&self, old: &Value) -> Vec<TaintEffect> {
        let left = self.clusters.iter().map(|cluster| TaintEffect {
            cluster: cluster.name().to_owned(),
            present: taint_policy::abandoned(old, &self.policies, cluster),
            ..TaintEffect::default()
        });
        left.filter(|effect| !effect.present.is_empty()).collect()
    }
}

fn ineffective(policy: &TaintPolicy) -> Option<Finding> {
    let lagging = policy
        .clusters
        .iter()
        .filter(|cluster| !cluster.added.is_empty() || !cluster.removed.is_empty());
    let lagging: Vec<_> = lagging.map(|cluster| &cluster.cluster).collect();
    let message = format!(
        "Karmada has not applied it to {}. Its controller manager ignores \
         these policies unless it runs with --feature-gates=Failover=true; \
         nor does it react when a taint or a label is edited by hand",
        some_of(&lagging)
    );
    Some(Code::PolicyIneffective.finding(
        lagging.first()?,
        Some(TAINT_POLICIES.reference("", &policy.name)),
        message,
    ))
}

fn taints_left(left: &TaintEffect) -> Finding {
    let message = format!(
        "{} keeps {}, which no policy will remove",
        left.cluster,
        some_of(left.present.iter().map(taints::name))
    );
    Code::TaintsLeft.finding(&left.cluster, None, message)
}

fn spec(request: &ReplaceTaintPolicyRequest) -> Result<Value> {
    let own = request.taints.iter().map(|taint| {
        taints::to_json(&Taint {
            added_at: None,
            ..taint.clone()
        })
    });
    let mut spec = json!({
        "addOnConditions": request.add_on_conditions,
        "removeOnConditions": request.remove_on_conditions,
        "taints": own.collect::<Value>(),
    });
    if let Some(target) = &request.target_clusters {
        if target
            .field_selector
            .as_ref()
            .is_some_and(|selector| !selector.match_labels.is_empty())
        {
            return Err(Error::invalid(
                "a fieldSelector has matchExpressions, and no matchLabels",
            ));
        }
        spec["targetClusters"] = json!(target);
        spec.discard("/targetClusters/fieldSelector/matchLabels");
    }
    Ok(spec)
}

impl Failover {
    pub async fn policies(
        &self,
        caller: &Caller,
        request: ListTaintPoliciesRequest,
    ) -> Result<ListTaintPoliciesResponse> {
        let page = Page::new(request.page_size, &request.page_token, &"taint-policies")?;
        let all = TaintPolicies::read(&self.0.backend.fleet.control_plane(caller)).await?;
        let mut policies: Vec<_> = all.policies.iter().collect();
        let next_page_token = page.select(&mut policies, |policy| policy.name().to_owned())?;
        Ok(ListTaintPoliciesResponse {
            items: policies
                .into_iter()
                .map(|policy| all.show_settled(policy))
                .collect(),
            next_page_token,
        })
    }

    pub async fn policy(
        &self,
        caller: &Caller,
        request: GetTaintPolicyRequest,
    ) -> Result<TaintPolicy> {
        let plane = self.0.backend.fleet.control_plane(caller);
        let policy = plane.get(&TAINT_POLICIES, "", &request.name).await?;
        Ok(TaintPolicies::read(&plane).await?.show_settled(&policy))
    }

    pub async fn create_policy(
        &self,
        caller: &Caller,
        request: CreateTaintPolicyRequest,
    ) -> Result<TaintPolicyResponse> {
        let CreateTaintPolicyRequest {
            name,
            target_clusters,
            add_on_conditions,
            remove_on_conditions,
            taints,
            dry_run,
            accept,
            expect_plan,
        } = request;
        let resource_version = String::new();
        let request = ReplaceTaintPolicyRequest {
            name,
            target_clusters,
            add_on_conditions,
            remove_on_conditions,
            taints,
            dry_run,
            accept,
            expect_plan,
            resource_version,
        };
        ApiPath::check_name(&request.name)?;
        self.put_policy(caller, None, &request).await
    }

    pub async fn update_policy(
        &self,
        caller: &Caller,
        request: ReplaceTaintPolicyRequest,
    ) -> Result<TaintPolicyResponse> {
        let before = self
            .0
            .backend
            .fleet
            .control_plane(caller)
            .get(&TAINT_POLICIES, "", &request.name)
            .await?;
        self.put_policy(caller, Some(&before), &request).await
    }

    async fn put_policy(
        &self,
        caller: &Caller,
        before: Option<&Value>,
        request: &ReplaceTaintPolicyRequest,
    ) -> Result<TaintPolicyResponse> {
        let plan = self.0.plan(caller, request).await?;
        let mut policy = before
            .cloned()
            .unwrap_or_else(|| TAINT_POLICIES.stub("", &request.name));
        policy["spec"] = spec(request)?;
        if !request.resource_version.is_empty() {
            policy["metadata"]["resourceVersion"] = json!(request.resource_version);
        }
        taint_policy::check(&policy).map_err(Error::invalid)?;
        let edit = if before.is_some() {
            Edit::Replace
        } else {
            Edit::Create
        };
        let place = ("", request.name.as_str());
        let tried = plan
            .writer
            .write(&TAINT_POLICIES, place, edit, &policy)
            .await?
            .object;
        let mut all = TaintPolicies::read(&plan.writer).await?;
        let review = plan.review().await?;
        let mut respond = |stored: &Value| {
            match all
                .policies
                .iter_mut()
                .find(|old| old.name() == request.name)
            {
                Some(old) => old.clone_from(stored),
                None => all.policies.push(stored.clone()),
            }
            let mut shown = all.show(stored);
            shown.findings.extend(review.findings.iter().cloned());
            shown.findings.extend(
                before
                    .iter()
                    .flat_map(|old| all.abandoned_by(old))
                    .map(|left| taints_left(&left)),
            );
            TaintPolicyResponse {
                policy: Some(shown),
                ..review.answer()
            }
        };
        let preview = respond(&tried);
        let Some(plane) = review.approve(&preview)? else {
            return Ok(preview);
        };
        let stored = plane
            .write(&TAINT_POLICIES, place, edit, &policy)
            .await?
            .object;
        let mut response = respond(&stored);
        if let Some(shown) = response
            .policy
            .as_mut()
            .filter(|shown| ineffective(shown).is_some())
        {
            let look = || async {
                Ok(ineffective(
                    &TaintPolicies::read(&plane).await?.show(&stored),
                ))
            };
            shown.findings.extend(
                wait(REACTION_TIME, look, Option::is_none)
                    .await
                    .ok()
                    .and_then(|waited| waited.seen),
            );
        }
        Ok(response)
    }

    pub async fn delete_policy(
        &self,
        caller: &Caller,
        request: DeleteTaintPolicyRequest,
    ) -> Result<DeleteTaintPolicyResponse> {
        let mut plan = self.0.plan(caller, &request).await?;
        let policy = plan.writer.get(&TAINT_POLICIES, "", &request.name).await?;
        let clusters = delete(&plan.writer, &policy, request.remove_taints).await?;
        for effect in &clusters {
            plan.findings
                .extend((!effect.present.is_empty()).then(|| taints_left(effect)));
            if effect
                .removed
                .iter()
                .any(|taint| taint.effect == taints::NO_EXECUTE)
            {
                plan.findings.extend(
                    tainting::continuing_evictions(&plan.reader.karmada, &effect.cluster).await?,
                );
            }
        }
        let review = plan.review().await?;
        let mut response = DeleteTaintPolicyResponse {
            clusters,
            ..review.answer()
        };
        if let Some(plane) = review.approve(&response)? {
            response.clusters = delete(&plane, &policy, request.remove_taints).await?;
        }
        Ok(response)
    }
}

/// The policy goes first, or Karmada could put its taints back.
async fn delete(plane: &Writer, policy: &Value, removes_taints: bool) -> Result<Vec<TaintEffect>> {
    plane.delete_same(&TAINT_POLICIES, policy).await?;
    let mut all = TaintPolicies::read(plane).await?;
    all.policies.retain(|other| other.uid() != policy.uid());
    let mut effects = all.abandoned_by(policy);
    // On a cluster that it does not target, the same taint may have been set by hand.
    let is_targeted = |name: &str| {
        all.clusters
            .iter()
            .any(|cluster| cluster.name() == name && taint_policy::targets(policy, cluster))
    };
    for left in effects
        .iter_mut()
        .filter(|left| removes_taints && is_targeted(&left.cluster))
    {
        tainting::edit(plane, &left.cluster, &[], &left.present).await?;
        left.removed = std::mem::take(&mut left.present);
    }
    Ok(effects)
}
