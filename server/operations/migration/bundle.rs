//! What a group needs on the control plane. The plan shows it, and the stage step makes it anew.

use std::collections::BTreeSet;

use karmada_gateway_proto::v1::{Finding, Variant};
use model::cluster::Cluster;
use model::finding::Code;
use model::key::Key;
use model::kinds::{NAMESPACES, policy_types};
use model::markers::CREATED_BY_JOB;
use model::object::Object;
use model::overriders::render;
use model::own_values::as_scheduled;
use model::policy::{OverridePolicy, with_clusters};
use model::predict::Change;
use model::snapshot::Snapshot;
use model::{CONTROL_PLANE, services, variants};
use serde_json::Value;

use super::manifests::{self};
use super::outline::{Group, Item};
use super::templating::Templating;
use crate::base::error::{Reason, Result};
use crate::engine::{Plan, Reader};
use crate::fleet::{Api, Edit};

/// Well above the default of 0, so that a broad policy made during the job does not outrank it.
const MIN_PRIORITY: i32 = 1000;

/// In the order in which they must be created.
#[derive(Default)]
pub struct Bundle {
    pub overrides: Vec<Value>,
    /// An extension has none.
    pub policy: Option<Value>,
    /// Those that do not exist yet.
    pub templates: Vec<Value>,
    /// For each of the group's items, the fields that its next apply is to own.
    pub deployed_fields: Vec<Value>,
    pub variants: Vec<Variant>,
    pub findings: Vec<Finding>,
}

impl Bundle {
    pub async fn of(plane: &Api, snapshot: &Snapshot, group: &Group) -> Result<Self> {
        let mut bundle = Self::default();
        let mut winning = MIN_PRIORITY;
        for item in &group.items {
            let copies = item
                .instances
                .iter()
                .map(|instance| instance.as_planned(&item.key, &snapshot.live));
            let mut templating = Templating::new(item, copies.collect::<Result<_>>()?, snapshot);
            let template = templating.template();
            bundle
                .deployed_fields
                .push(templating.deployed_fields(&template));
            let stored = match snapshot.template(&item.key) {
                Some(stored) => stored.clone(),
                None => {
                    let tried =
                        try_template(plane, snapshot, &item.key, &template, &mut bundle.findings)
                            .await?;
                    let template = templating.as_stored(&template, tried.as_ref());
                    let stored = services::with_unknown_ports(&template);
                    bundle.templates.push(template);
                    stored
                }
            };
            if let Some(overrides) = templating.overrides(&stored) {
                bundle
                    .variants
                    .extend(own_values(item, &stored, &overrides, snapshot).unwrap_or_default());
                bundle.overrides.push(overrides);
            }
            bundle.findings.extend(templating.findings);
            if !group.is_extension {
                winning = winning.max(bundle.priority_to_win(snapshot, &item.key, &stored));
            }
        }
        bundle.policy = (!group.is_extension).then(|| manifests::policy(group, winning));
        Ok(bundle)
    }

    /// Adds to the plan what the control plane holds once the group is committed.
    pub fn record(&self, group: &Group, plan: &Plan) {
        let write = |key: Key, object: Value| plan.writer.record(Change::write(key, object));
        let [_, kind] = policy_types(group.policy.kind.namespaced);
        for policy in &self.overrides {
            write(Key::of(kind, policy), policy.clone());
        }
        let stored = plan
            .reader
            .snapshot
            .policies
            .get(&group.policy)
            .map(|policy| &**policy);
        let mut policy = self.policy.as_ref().or(stored).cloned().unwrap_or_default();
        if group.is_extension {
            let patch = with_clusters(&policy, &group.clusters);
            json_patch::merge(&mut policy, &patch);
        } else {
            json_patch::merge(&mut policy, &manifests::commit_patch());
        }
        write(group.policy.clone(), policy);
        for (item, template) in group.items.iter().zip(&self.templates) {
            write(item.key.clone(), services::with_unknown_ports(template));
        }
    }

    fn priority_to_win(&mut self, snapshot: &Snapshot, key: &Key, template: &Value) -> i32 {
        let rivals = snapshot
            .policies
            .values()
            .filter(|policy| policy.namespace() == key.namespace && policy.selects(template));
        let Some(rival) = rivals.max_by_key(|rival| rival.spec.priority) else {
            return MIN_PRIORITY;
        };
        i32::try_from(rival.spec.priority.saturating_add(1)).unwrap_or_else(|_| {
            let message = format!(
                "{} has the highest possible priority and could claim {key}; lower it",
                rival.reference()
            );
            self.findings
                .push(Code::RivalPolicy.about(key, CONTROL_PLANE, message));
            MIN_PRIORITY
        })
    }
}

/// A control plane of another Kubernetes version may drop a field, default one, or refuse the object.
pub async fn try_template(
    plane: &Api,
    snapshot: &Snapshot,
    key: &Key,
    template: &Value,
    findings: &mut Vec<Finding>,
) -> Result<Option<Value>> {
    match try_creating(plane, snapshot, key, Edit::CreateLoosely, template).await {
        Err(error)
            if matches!(
                error.reason,
                Reason::Invalid | Reason::InvalidArgument | Reason::Forbidden
            ) =>
        {
            let message = format!(
                "the control plane refuses the template of {key}: {}",
                error.detail
            );
            findings.push(Code::TemplateRejected.about(key, CONTROL_PLANE, message));
            Ok(None)
        }
        tried => tried,
    }
}

/// What the control plane would store; `None` if that cannot be told until more is written.
///
/// Until the namespace exists, `default` stands in for it.
async fn try_creating(
    plane: &Api,
    snapshot: &Snapshot,
    key: &Key,
    edit: Edit<'_>,
    object: &Value,
) -> Result<Option<Value>> {
    let is_elsewhere = key.kind.namespaced && namespace(snapshot, &key.namespace).is_none();
    let namespace = if is_elsewhere {
        "default"
    } else {
        &key.namespace
    };
    let moved = |mut object: Value, namespace: &str| {
        if is_elsewhere {
            object["metadata"]["namespace"] = namespace.into();
        }
        object
    };
    match plane
        .dry_run()
        .write(
            &key.kind,
            (namespace, &key.name),
            edit,
            &moved(object.clone(), namespace),
        )
        .await
    {
        Ok(written) => Ok(Some(moved(written.object, &key.namespace))),
        Err(error) if matches!(error.reason, Reason::TypeNotServed | Reason::NotFound) => Ok(None),
        Err(error)
            if is_elsewhere
                && matches!(error.reason, Reason::Forbidden | Reason::AlreadyExists) =>
        {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

/// Reads what the control plane holds that bears on these objects: policies, namespaces and namesakes.
pub async fn read_surroundings(reader: &mut Reader, mut keys: BTreeSet<Key>) -> Result<()> {
    let namespaces: BTreeSet<_> = keys.iter().map(|key| key.namespace.clone()).collect();
    keys.extend(
        namespaces
            .iter()
            .filter(|name| !name.is_empty())
            .map(|name| Key::new(&NAMESPACES, "", name)),
    );
    reader.read_policies(namespaces).await?;
    reader.require_templates(keys).await
}

/// Takes a job's own policies out of a snapshot, where they would pass for rivals.
pub fn forget_own(snapshot: &mut Snapshot, job: &str) {
    snapshot
        .policies
        .retain(|_, policy| policy.annotation(CREATED_BY_JOB) != job);
    snapshot
        .overrides
        .retain(|_, policy| policy.annotation(CREATED_BY_JOB) != job);
}

pub fn namespace<'a>(snapshot: &'a Snapshot, name: &str) -> Option<&'a Value> {
    snapshot.template(&Key::new(&NAMESPACES, "", name))
}

/// What `overrides` makes of the template in each of the item's clusters. The review reports an override that fails.
fn own_values(
    item: &Item,
    template: &Value,
    overrides: &Value,
    snapshot: &Snapshot,
) -> Option<Vec<Variant>> {
    let policy = OverridePolicy::parse(overrides.clone()).ok()?;
    let copy_in = |cluster: &Cluster| render(as_scheduled(template), &[&policy], cluster).ok();
    let copies = item.instances.iter().filter_map(|instance| {
        let cluster = snapshot.clusters.get(&instance.cluster)?;
        Some((instance.cluster.clone(), copy_in(cluster)?))
    });
    Some(variants::of(
        &item.key.reference(),
        &copy_in(&Cluster::default())?,
        copies,
    ))
}
