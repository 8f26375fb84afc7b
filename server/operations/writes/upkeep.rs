//! What has to go with the write of a template, for it to do in each member what it says.
//!
//! That is the rewriting of its overrides, a stop in place of zero replicas, and the `companions` that it newly refers to.

use karmada_gateway_proto::v1::WriteResponse;
use model::finding::Code;
use model::key::Key;
use model::markers::CREATED_BY_JOB;
use model::object::{LAST_APPLIED, Object};
use model::own_values::OwnValues;
use model::own_values::rules::{self, SCALED_TO_ZERO};
use model::patches::merge_patch;
use model::policy::OverridePolicy;
use model::predict::Change;
use model::{CONTROL_PLANE, services, workload};
use serde_json::{Value, json};

use super::companions::{Companions, Needs};
use super::subject::{Subject, is_template};
use crate::base::error::{Expected, Reason, Result};
use crate::engine::{Plan, Rewriting};
use crate::fleet::media::STRATEGIC_PATCH;
use crate::fleet::{Edit, Writer, Written};

/// A write as the caller has asked for it.
#[derive(Clone, Copy)]
pub struct Asked<'a> {
    pub edit: Edit<'a>,
    pub body: &'a Value,
    /// The field manager of a Kubernetes client.
    pub client: &'a str,
}

#[derive(Default)]
pub struct Upkeep {
    pub rewriting: Option<Rewriting>,
    /// The template as the caller's write must leave it, if that has asked for no replicas and a stop stands in.
    held: Option<Value>,
    pub needs: Needs,
}

/// Has an edit reviewed and then makes it, given what its dry run has answered.
pub async fn write(
    subject: &Subject,
    mut plan: Plan,
    asked: Asked<'_>,
    tried: Written,
) -> Result<WriteResponse> {
    let mut upkeep = Upkeep::default();
    if let Some(change) = subject
        .change(&mut plan, Some(tried.object.clone()))
        .await?
    {
        upkeep = Upkeep::plan(&mut plan, &change, asked, &[]).await?;
        upkeep.record(&plan, change);
    }
    let mut companions =
        Companions::plan(&mut plan, std::mem::take(&mut upkeep.needs), &[]).await?;
    companions.record(&plan).await?;
    let review = plan.review().await?;
    // A refusal holds this answer, which has no results yet, because those could have Secret values.
    let response: WriteResponse = review.answer();
    let written = match review.approve(&response)? {
        Some(plane) => {
            companions.send_ahead_of(&plane, &subject.key).await?;
            upkeep.send(&plane, subject, asked, tried).await?
        }
        None => upkeep.tried(tried),
    };
    Ok(WriteResponse {
        results: vec![subject.result(&written)],
        warnings: written.warnings,
        ..response
    })
}

impl Upkeep {
    /// `written` are the override policies that the same call writes.
    pub async fn plan(
        plan: &mut Plan,
        change: &Change,
        asked: Asked<'_>,
        written: &[OverridePolicy],
    ) -> Result<Self> {
        let key = &change.key;
        let is_status = asked.edit.subresource() == Some("status");
        // No override can be written for a name that is yet to be generated.
        let is_nameless = matches!(asked.edit, Edit::Create) && asked.body.name().is_empty();
        let Some(after) = change
            .after
            .as_ref()
            .filter(|_| change.is_exact && is_template(key) && !is_status && !is_nameless)
        else {
            return Ok(Self::default());
        };
        plan.reader.read_whole([key.clone()].into()).await?;
        read_ports(plan, key, after).await;
        let snapshot = &plan.reader.snapshot;
        let before = snapshot.template(key);
        let is_written =
            |policy: &&OverridePolicy| written.iter().any(|other| other.key() == policy.key());
        let nearby = snapshot
            .overrides
            .values()
            .filter(|policy| policy.may_select(key) || policy.namespace() == key.namespace);
        let overrides: Vec<_> = nearby
            .filter(|policy| !is_written(policy))
            .chain(written)
            .collect();

        let mut upkeep = Self {
            needs: Needs::between(snapshot, key, before, after),
            ..Self::default()
        };
        let has_policy = overrides.iter().any(|policy| rules::is_own(policy, key));
        // An adopted Service's members allocate their own node ports, also those that it gains later.
        let has_ports = !after.annotation(CREATED_BY_JOB).is_empty()
            && !services::allocated_ports(after).is_empty();
        let mut edited = after.clone();
        let mut is_started = false;
        if has_policy || has_ports || workload::count(after) == Some(0) {
            // Rules that come with the template were written for it.
            let comes_with_rules = written.iter().any(|policy| {
                rules::is_own(policy, key)
                    && snapshot
                        .overrides
                        .get(&policy.key())
                        .is_none_or(|stored| stored.spec != policy.spec)
            });
            let origin = before.filter(|_| !comes_with_rules).unwrap_or(after);
            // Where that fails, so does Karmada, and the guards say so.
            if let Ok(mut values) = OwnValues::read(key, origin, snapshot, &overrides) {
                let (referred, was_stopped) = (values.dependencies(), values.is_stopped());
                values.scale(&mut edited, asked.starts(after) && !comes_with_rules);
                is_started = was_stopped && !values.is_stopped();
                let rewrite = values
                    .edit(&edited, asked.strategic_patch(), asked.is_manifest())
                    .and_then(|()| values.rewrite());
                if let Ok(rewrite) = rewrite {
                    if has_policy {
                        let referred = if comes_with_rules {
                            Default::default()
                        } else {
                            referred
                        };
                        upkeep.needs = Needs::of(key, &referred, values.dependencies());
                    }
                    let findings = values.findings;
                    let rewriting = rewrite
                        .map(|rewrite| Rewriting::new(&plan.reader, key, rewrite, edited.clone()));
                    let is_allowed = upkeep.take_up(plan, rewriting, before.is_some()).await?;
                    upkeep.held = (is_allowed && edited != *after).then_some(edited);
                    plan.findings
                        .extend(findings.into_iter().filter(|_| is_allowed));
                    plan.intent
                        .rewrites
                        .extend(upkeep.rewriting.as_ref().map(|_| key.clone()));
                }
            }
        }
        let before = plan.reader.snapshot.template(key);
        let is_rescaled =
            before.is_some_and(|before| workload::count(before) != workload::count(after));
        if is_rescaled && workload::retains_replicas(after) && !is_started && upkeep.held.is_none()
        {
            let message = format!(
                "each member keeps its own replicas of {key}, which has the label retain-replicas; edit its autoscaler instead, or scale it in the member if it has none"
            );
            plan.findings
                .push(Code::MasksEdits.about(key, CONTROL_PLANE, message));
        }
        Ok(upkeep)
    }

    /// False if the caller may not make a rewrite that the write can do without.
    async fn take_up(
        &mut self,
        plan: &Plan,
        rewriting: Option<Rewriting>,
        exists: bool,
    ) -> Result<bool> {
        let Some(rewriting) = rewriting else {
            return Ok(true);
        };
        let rights = rewriting.require_rights(&plan.writer).await;
        if rewriting.is_required() && exists {
            rights?;
        } else if rights.none_if(Reason::Forbidden)?.is_none() {
            return Ok(false);
        }
        self.rewriting = Some(rewriting);
        Ok(true)
    }

    /// Adds the template's change to the plan, as it will be stored, with those of its overrides.
    pub fn record(&self, plan: &Plan, mut change: Change) {
        self.rewriting
            .iter()
            .for_each(|rewriting| rewriting.record(&plan.writer));
        change.after = self.stored().or(change.after);
        plan.writer.record(change);
    }

    fn stored(&self) -> Option<Value> {
        self.rewriting
            .as_ref()
            .map(Rewriting::template)
            .or_else(|| self.held.clone())
    }

    /// What the dry run answers, given what the caller's write alone would make.
    pub fn tried(&self, mut written: Written) -> Written {
        let is_scale = written.object.kind() == "Scale";
        if let Some(stored) = self.stored().filter(|_| !is_scale) {
            written.object = stored;
        }
        let is_stopped_already = (is_scale && self.held.is_some()).then_some(false);
        written.is_changed = self
            .rewriting
            .as_ref()
            .map(|rewriting| !rewriting.is_futile())
            .or(is_stopped_already);
        written
    }

    /// Makes the caller's write, and all that goes with it.
    pub async fn send(
        &self,
        plane: &Writer,
        subject: &Subject,
        asked: Asked<'_>,
        tried: Written,
    ) -> Result<Written> {
        let (edit, body) = match (&self.held, asked.edit) {
            (None, edit) => (edit, asked.body.clone()),
            (Some(held), Edit::Patch { .. } | Edit::ReplacePart(_)) => (
                Edit::MERGE,
                patch_between(subject.before.present().unwrap_or(held), held),
            ),
            (Some(held), edit) => {
                let mut body = asked.body.clone();
                let field = workload::count_path(held).trim_start_matches("/spec/");
                body["spec"][field] = held["spec"][field].clone();
                (edit, body)
            }
        };
        let is_idle = self.held.is_some() && body == json!({});
        let write = (!is_idle).then(|| subject.send(plane, edit, &body));
        let Some(rewriting) = &self.rewriting else {
            return match write {
                Some(write) => write.await,
                None => Ok(Written {
                    is_changed: Some(false),
                    ..self.tried(tried)
                }),
            };
        };
        if rewriting.is_futile() {
            return Ok(self.tried(tried));
        }
        let is_scale = tried.object.kind() == "Scale";
        let (written, rewritten) = rewriting.around(plane, write).await?;
        let mut written = written
            .filter(|_| self.held.is_none() || !is_scale)
            .unwrap_or(tried);
        if !is_scale {
            written.object = rewritten.template;
        }
        written.warnings.extend(rewritten.warnings);
        Ok(Written {
            is_changed: Some(true),
            ..written
        })
    }
}

impl<'a> Asked<'a> {
    pub fn new(edit: Edit<'a>, body: &'a Value) -> Self {
        Self {
            edit,
            body,
            client: "",
        }
    }

    /// `kubectl apply` and Helm may send a manifest as its difference from what is stored.
    fn is_manifest(&self) -> bool {
        let is_applied = match self.client {
            "helm" => true,
            "" | "kubectl-edit" => false,
            _ => !self.body.annotation(LAST_APPLIED).is_empty(),
        };
        is_applied || matches!(self.edit, Edit::Apply { .. } | Edit::Replace)
    }

    fn strategic_patch(&self) -> Option<&Value> {
        matches!(
            self.edit,
            Edit::Patch {
                media_type: STRATEGIC_PATCH,
                ..
            }
        )
        .then_some(self.body)
    }

    /// Whether it states a count, other than as a copy of a stopped template does.
    fn starts(&self, template: &Value) -> bool {
        let path = workload::count_path(template);
        let is_about_it =
            |step: &Value| step["op"] != "test" && model::object::overlap(step.text("/path"), path);
        let is_stated =
            self.body.pointer(path).is_some() || self.body.items("").iter().any(is_about_it);
        is_stated && self.body.annotation(SCALED_TO_ZERO).is_empty()
    }
}

/// A renamed port keeps its node port only if that is written out, and only its member knows the number.
pub async fn read_ports(plan: &mut Plan, key: &Key, after: &Value) {
    let snapshot = &plan.reader.snapshot;
    let names = |service: &Value| {
        Vec::from_iter(
            service
                .items("/spec/ports")
                .iter()
                .map(|port| port["name"].clone()),
        )
    };
    if services::takes_node_ports(after)
        && snapshot
            .template(key)
            .is_some_and(|before| names(before) != names(after))
    {
        let clusters = snapshot
            .chains
            .get(key)
            .into_iter()
            .flat_map(|chain| chain.works.keys());
        let instances = clusters
            .map(|cluster| (key.clone(), cluster.clone()))
            .collect();
        plan.reader.read_live(instances, false).await;
    }
}

fn patch_between(before: &Value, after: &Value) -> Value {
    let [before, after] = [before, after].map(|template| {
        let mut content = template.clone();
        content.discard("/status");
        content.keep_keys("/metadata", |key| {
            !matches!(key, "managedFields" | "generation" | "resourceVersion")
        });
        content
    });
    merge_patch(&before, &after)
}
