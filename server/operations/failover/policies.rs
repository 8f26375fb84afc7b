//! Creates, reads, updates and deletes ClusterTaintPolicies.

use std::time::Duration;

use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::{
    CreateTaintPolicyRequest, DeleteTaintPolicyRequest, DeleteTaintPolicyResponse, Finding,
    GetTaintPolicyRequest, ListTaintPoliciesRequest, ListTaintPoliciesResponse,
    ReplaceTaintPolicyRequest, Taint, TaintEffect, TaintPolicy, TaintPolicyResponse,
};
use model::finding::FindingCode;
use model::kinds::{CLUSTERS, TAINT_POLICIES};
use model::object::Object;
use model::text::some_of;
use model::{CONTROL_PLANE, taints};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Code, Failover, policy_rules, tainting};
use crate::auth::Caller;
use crate::base::error::{Error, Result};
use crate::base::page::Page;
use crate::base::patience::look_until;
use crate::engine::gate::refuse_unaccepted;
use crate::fleet::{Api, ApiPath, Edit};

/// Karmada acts on a policy within a second, if it does at all.
const REACTION_TIME: Duration = Duration::from_secs(10);

/// The policies, oldest first, and the clusters.
struct Standing {
    policies: Vec<Value>,
    clusters: Vec<Value>,
}

impl Standing {
    async fn read(plane: &Api) -> Result<Self> {
        let (mut policies, mut clusters) = tokio::try_join!(
            plane.list(&TAINT_POLICIES, "", ""),
            plane.list(&CLUSTERS, "", "")
        )?;
        policies.sort_by_cached_key(|it| it.text("/metadata/creationTimestamp").to_owned());
        clusters.sort_by(|a, b| a.name().cmp(b.name()));
        Ok(Self { policies, clusters })
    }

    fn show(&self, policy: &Value) -> TaintPolicy {
        let spec = &policy["spec"];
        let targeted = self
            .clusters
            .iter()
            .filter(|it| policy_rules::targets(policy, it));
        let doubts = policy_rules::check(policy)
            .err()
            .into_iter()
            .chain(policy_rules::doubts(policy, &self.clusters));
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
                .map(|it| policy_rules::effect(policy, &self.policies, it))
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
        let left = self.clusters.iter().map(|it| TaintEffect {
            cluster: it.name().to_owned(),
            present: policy_rules::abandoned(old, &self.policies, it),
            ..TaintEffect::default()
        });
        left.filter(|it| !it.present.is_empty()).collect()
    }
}

fn ineffective(policy: &TaintPolicy) -> Option<Finding> {
    let lagging = policy
        .clusters
        .iter()
        .filter(|it| !it.added.is_empty() || !it.removed.is_empty());
    let lagging = Vec::from_iter(lagging.map(|it| &it.cluster));
    let message = format!(
        "Karmada has not applied it to {}. Its controller manager ignores these policies unless it runs with --feature-gates=Failover=true; nor does it react when a taint or a label is edited by hand",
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
    let own = request.taints.iter().map(|it| {
        taints::to_json(&Taint {
            added_at: None,
            ..it.clone()
        })
    });
    let mut spec = json!({"addOnConditions": request.add_on_conditions, "removeOnConditions": request.remove_on_conditions, "taints": Vec::from_iter(own)});
    if let Some(target) = &request.target_clusters {
        if target
            .field_selector
            .as_ref()
            .is_some_and(|it| !it.match_labels.is_empty())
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
        let page = Page::<String>::new(request.page_size, &request.page_token, &"taint-policies")?;
        let standing = Standing::read(&self.fleet.control_plane(caller)).await?;
        let mut policies = Vec::from_iter(
            standing
                .policies
                .iter()
                .filter(|it| Some(it.name()) > page.after.as_deref()),
        );
        policies.sort_by_key(|it| it.name());
        let next_page_token = page.cut(&mut policies, |it| it.name().to_owned())?;
        Ok(ListTaintPoliciesResponse {
            items: policies
                .into_iter()
                .map(|it| standing.show_settled(it))
                .collect(),
            next_page_token,
        })
    }

    pub async fn policy(
        &self,
        caller: &Caller,
        request: GetTaintPolicyRequest,
    ) -> Result<TaintPolicy> {
        let plane = self.fleet.control_plane(caller);
        let policy = plane.get(&TAINT_POLICIES, "", &request.name).await?;
        Ok(Standing::read(&plane).await?.show_settled(&policy))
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
        Code::check_accept(&request.accept)?;
        let plane = self.fleet.control_plane(caller);
        let mut policy = before
            .cloned()
            .unwrap_or_else(|| TAINT_POLICIES.stub("", &request.name));
        policy["spec"] = spec(request)?;
        if !request.resource_version.is_empty() {
            policy["metadata"]["resourceVersion"] = json!(request.resource_version);
        }
        let preview = self.judge(&plane, before, &policy).await?;
        let edit = if before.is_some() {
            Edit::Replace
        } else {
            Edit::Create
        };
        let write = async |is_rehearsal| {
            plane
                .rehearsing(is_rehearsal)
                .write(&TAINT_POLICIES, ("", &request.name), edit, &policy)
                .await
        };
        let mut stored = write(true).await?.object;
        refuse_unaccepted(&preview.findings, &request.accept)?;

        let mut standing = Standing::read(&plane).await?;
        if !request.dry_run {
            stored = write(false).await?.object;
        }
        match standing
            .policies
            .iter_mut()
            .find(|it| it.name() == request.name)
        {
            Some(old) => old.clone_from(&stored),
            None => standing.policies.push(stored.clone()),
        }
        let mut shown = standing.show(&stored);
        shown.findings.extend(preview.findings);
        shown.findings.extend(
            before
                .iter()
                .flat_map(|old| standing.abandoned_by(old))
                .map(|it| taints_left(&it)),
        );
        if !request.dry_run && ineffective(&shown).is_some() {
            let look = || async { Ok(ineffective(&Standing::read(&plane).await?.show(&stored))) };
            shown.findings.extend(
                look_until(REACTION_TIME, look, Option::is_none)
                    .await
                    .unwrap_or_default(),
            );
        }
        Ok(TaintPolicyResponse {
            policy: Some(shown),
            forecasts: preview.forecasts,
            dry_run: request.dry_run,
        })
    }

    /// The policy goes first, or Karmada could put its taints back.
    pub async fn delete_policy(
        &self,
        caller: &Caller,
        request: DeleteTaintPolicyRequest,
    ) -> Result<DeleteTaintPolicyResponse> {
        let plane = self.fleet.control_plane(caller);
        let policy = plane.get(&TAINT_POLICIES, "", &request.name).await?;
        let mut clusters = Vec::new();
        for is_rehearsal in [true, false]
            .into_iter()
            .filter(|is_rehearsal| *is_rehearsal || !request.dry_run)
        {
            let plane = plane.rehearsing(is_rehearsal);
            plane.delete_same(&TAINT_POLICIES, &policy).await?;
            let mut standing = Standing::read(&plane).await?;
            standing.policies.retain(|it| it.uid() != policy.uid());
            clusters = standing.abandoned_by(&policy);
            // On a cluster that it does not target, the same taint may have been set by hand.
            let is_targeted = |name: &str| {
                standing
                    .clusters
                    .iter()
                    .any(|it| it.name() == name && policy_rules::targets(&policy, it))
            };
            for left in clusters
                .iter_mut()
                .filter(|it| request.remove_taints && is_targeted(&it.cluster))
            {
                tainting::edit(&plane, &left.cluster, &[], &left.present).await?;
                left.removed = std::mem::take(&mut left.present);
            }
        }
        let mut findings = Vec::from_iter(
            clusters
                .iter()
                .filter(|it| !it.present.is_empty())
                .map(taints_left),
        );
        for freed in clusters.iter().filter(|it| {
            it.removed
                .iter()
                .any(|taint| taint.effect == taints::NO_EXECUTE)
        }) {
            findings.extend(tainting::continuing_evictions(&plane, &freed.cluster).await);
        }
        Ok(DeleteTaintPolicyResponse {
            clusters,
            findings,
            dry_run: request.dry_run,
        })
    }
}
