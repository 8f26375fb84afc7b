//! Writes a template and its override policy as one.
//!
//! They are two objects, and Karmada renders whatever pair it finds. So the new rules go first, behind a fence that
//! fails until the template's last write has set an annotation. Until then each Work stays as it is. If the gateway dies
//! in between, the fence stands, the old version runs on, and the next write or a repair finishes the work.

use std::time::Duration;

use model::diff::edits;
use model::key::Key;
use model::lists::drop_void;
use model::object::{LAST_APPLIED, Object};
use model::own_values::rules::{self, EDIT_PREFIX, FORMERLY, REPLACES, WRITTEN_FOR};
use model::own_values::{OwnValues, Rewrite};
use model::predict::Change;
use model::work::APPLIED_OVERRIDES;
use model::{services, workload};
use serde_json::{Value, json};

use super::{KarmadaApi, Reader};
use crate::base::concurrent::map_at_once;
use crate::base::error::{Error, Expected, Reason, Result};
use crate::base::wait::wait;
use crate::fleet::{Api, Right, Writer};

/// By then Karmada's caches have the template, or it is down and will read it afresh.
const PATIENCE: Duration = Duration::from_secs(10);
/// It owns what it writes only for a moment, so that the team's next apply meets no conflict.
const SHAPER: &str = "karmada-gateway-shape";

pub struct Rewriting {
    key: Key,
    rewrite: Rewrite,
    /// The template before the caller's write, and after it.
    before: Option<Value>,
    edited: Value,
    /// The members that it is placed in.
    members: Vec<Api>,
    karmada: KarmadaApi,
    /// The annotation that the fence asks for.
    token: String,
}

impl Rewriting {
    /// `edited` is the template that `rewrite` was made for.
    pub fn new(reader: &Reader, key: &Key, rewrite: Rewrite, edited: Value) -> Self {
        let clusters = reader
            .snapshot
            .chains
            .get(key)
            .into_iter()
            .flat_map(|chain| chain.works.keys());
        Self {
            key: key.clone(),
            rewrite,
            before: reader.snapshot.template(key).cloned(),
            edited,
            members: clusters
                .filter_map(|cluster| Some(reader.target(cluster, false)?.api))
                .collect(),
            karmada: reader.karmada.clone(),
            token: format!(
                "{EDIT_PREFIX}{:.8}",
                uuid::Uuid::new_v4().simple().to_string()
            ),
        }
    }

    /// The rewrite that makes a stored template's rules safe, and mends them if they fail.
    pub async fn repair(reader: &mut Reader, key: &Key) -> Result<Option<Self>> {
        reader.read_whole([key.clone()].into()).await?;
        let snapshot = &reader.snapshot;
        let Some(template) = snapshot.template(key) else {
            return Ok(None);
        };
        let overrides = Vec::from_iter(snapshot.overrides.values());
        let rewrite = OwnValues::read(key, template, snapshot, &overrides).and_then(
            |mut values| match values.has_policy() {
                true => values.rewrite(),
                false => Ok(None),
            },
        );
        let rewrite = rewrite.map_err(|why| unreadable_overrides(key, &why))?;
        Ok(rewrite.map(|rewrite| Self::new(reader, key, rewrite, template.clone())))
    }

    pub fn policy(&self) -> &Key {
        &self.rewrite.name
    }

    pub fn is_required(&self) -> bool {
        self.rewrite.is_required
    }

    /// Whether the template and the rules end as they are now.
    pub fn is_futile(&self) -> bool {
        let has_rules = matches!(self.rewrite.stored.as_slice(), [only] if only.items(RULES) == self.rules()
            && !only.annotation(WRITTEN_FOR).is_empty());
        let marks = |template: &Value| {
            let mut marks = json!({"metadata": template["metadata"]});
            marks.keep_keys("/metadata", |key| {
                ["labels", "annotations", "finalizers", "ownerReferences"].contains(&key)
            });
            marks.keep_keys("/metadata/annotations", |key| {
                key != LAST_APPLIED && !key.starts_with(EDIT_PREFIX)
            });
            drop_void(&mut marks);
            marks
        };
        let after = self.template();
        has_rules
            && self
                .before
                .as_ref()
                .is_some_and(|before| is_alike(before, &after) && marks(before) == marks(&after))
    }

    /// The template as it will be stored.
    pub fn template(&self) -> Value {
        let mut template = self.edited.clone();
        json_patch::merge(&mut template, &self.rewrite.template_patch);
        match self.rewrite.template_patch["spec"].get("ports") {
            Some(_) => services::with_unknown_ports(&template),
            None => template,
        }
    }

    fn rules(&self) -> &[Value] {
        self.rewrite.policy.items(RULES)
    }

    fn replaced(&self) -> &[Value] {
        self.rewrite.stored.get(1..).unwrap_or_default()
    }

    /// A policy that goes counts as one with no rules, since what it gave the members stays.
    pub fn record(&self, plan: &Writer) {
        for policy in self.replaced() {
            let mut emptied = policy.clone();
            emptied["spec"]["overrideRules"] = json!([]);
            plan.record(Change::write(
                Key::of(&self.rewrite.name.kind, policy),
                emptied,
            ));
        }
        plan.record(Change::write(
            self.rewrite.name.clone(),
            self.rewrite.policy.clone(),
        ));
    }

    /// Fails unless the caller may make each of its writes.
    pub async fn require_rights(&self, plane: &Api) -> Result<()> {
        let Key {
            kind, namespace, ..
        } = &self.rewrite.name;
        let creates = self.rewrite.stored.is_empty().then_some("create");
        let deletes = (self.rules().is_empty() || !self.replaced().is_empty()).then_some("delete");
        let verbs = ["get", "patch"].into_iter().chain(creates).chain(deletes);
        let mut rights: Vec<_> = verbs
            .map(|verb| Right::new(verb, kind, namespace))
            .collect();
        rights.extend(["get", "patch"].map(|verb| {
            Right::new(verb, &self.key.kind, namespace).on_subresource(&self.key.name, "")
        }));
        plane.require(&rights).await.map_err(|mut error| {
            error.detail = format!(
                "this write has to change {} too, and {}",
                self.rewrite.name, error.detail
            );
            error
        })
    }

    /// Makes the rewrite, with no other write of the template.
    pub async fn write(&self, plane: &Writer) -> Result<Rewritten> {
        Ok(self
            .around(plane, None::<std::future::Ready<Result<()>>>)
            .await?
            .1)
    }

    /// Makes the rewrite around the caller's own write of the template, which is not made if the rules cannot be.
    pub async fn around<T>(
        &self,
        plane: &Writer,
        write: Option<impl Future<Output = Result<T>>>,
    ) -> Result<(Option<T>, Rewritten)> {
        let is_reshaped = self
            .rewrite
            .template_patch
            .as_object()
            .into_iter()
            .flatten()
            .any(|(field, _)| field != "metadata");
        let starting = (!self.rewrite.starting.is_empty()).then(rules::unretain);
        let is_fenced =
            write.is_some() || is_reshaped || starting.is_some() || !self.replaced().is_empty();
        let fence = is_fenced.then(|| rules::fence(&self.token));
        let passing: Vec<_> = self
            .rules()
            .iter()
            .cloned()
            .chain(starting.clone())
            .chain(fence)
            .collect();

        let current = plane.lookup(&self.key).await?;
        if !self
            .before
            .as_ref()
            .zip(current.as_ref())
            .map_or(self.before.is_none() && current.is_none(), |(a, b)| {
                is_alike(a, b)
            })
        {
            return Err(overtaken(&self.key));
        }
        let stored_rules = self
            .rewrite
            .stored
            .first()
            .map(|policy| policy.items(RULES));
        let stored = self.rewrite.stored.first().unwrap_or(&Value::Null);
        let formerly = current
            .filter(|_| is_fenced && self.replaced().is_empty())
            .and_then(|template| rules::formerly(stored, &template));
        self.put_rules(plane, stored_rules, &passing, formerly)
            .await?;
        let written = match write {
            Some(write) => match write.await {
                Ok(written) => Some(written),
                // Only after a refusal is it certain that the template is as it was.
                Err(error) if error.reason.is_transient() && error.reason != Reason::Conflict => {
                    return Err(self.unfinished(error));
                }
                Err(error) => {
                    return Err(self
                        .restore(plane, &passing)
                        .await
                        .map_or_else(|fault| self.unfinished(fault), |()| error));
                }
            },
            None => None,
        };
        let rewritten = self.finish(plane, is_fenced, &passing, starting).await;
        Ok((written, rewritten.map_err(|error| self.unfinished(error))?))
    }

    async fn finish(
        &self,
        plane: &Writer,
        is_fenced: bool,
        passing: &[Value],
        starting: Option<Value>,
    ) -> Result<Rewritten> {
        for policy in self.replaced() {
            plane.delete_same(&self.rewrite.name.kind, policy).await?;
        }
        let mut rewritten = Rewritten {
            template: self.shape(plane, is_fenced).await?,
            warnings: Vec::new(),
        };
        if is_fenced {
            wait(PATIENCE, || self.is_rendered(), |is_rendered| *is_rendered).await?;
        }
        let mut last = self.rules().to_vec();
        if starting.is_some()
            && !wait(PATIENCE, || self.has_started(), |has_started| *has_started)
                .await?
                .is_done
        {
            last.extend(starting);
            rewritten.warnings.push(format!(
                "{} has not been seen to start in every member, so Karmada does not retain its replicas yet; \
                 once it has started, POST the object's repair", self.key
            ));
        }
        if last != passing {
            // A write that has overtaken this one has taken its rules up.
            self.put_rules(plane, Some(passing), &last, None)
                .await
                .none_if(Reason::Conflict)?;
        }
        Ok(rewritten)
    }

    /// Gives the template its shape and the fence's annotation in one write.
    async fn shape(&self, plane: &Writer, is_fenced: bool) -> Result<Value> {
        let mut patch = self.rewrite.template_patch.clone();
        if is_fenced {
            let annotations = self
                .before
                .iter()
                .filter_map(|before| before["metadata"]["annotations"].as_object())
                .flatten();
            for (spent, _) in annotations.filter(|(key, _)| key.starts_with(EDIT_PREFIX)) {
                patch["metadata"]["annotations"][spent] = Value::Null;
            }
            patch["metadata"]["annotations"][&self.token] = "".into();
        }
        // The patch has whole lists, and so would undo what another writer has put in them.
        let is_blind = patch
            .as_object()
            .is_some_and(|fields| fields.keys().all(|field| field == "metadata"));
        let shaper = plane.as_manager(SHAPER);
        let shaped = shaper.amend(&self.key, |seen| {
            match is_blind || is_alike(seen, &self.edited) {
                true => Ok(Some(patch.clone()).filter(|patch| *patch != json!({}))),
                false => Err(overtaken(&self.key)),
            }
        });
        shaped.await?;
        let disowned = plane.amend(&self.key, |seen| {
            let all = seen.items("/metadata/managedFields");
            let others: Vec<_> = all
                .iter()
                .filter(|entry| entry["manager"] != SHAPER)
                .collect();
            Ok((others.len() < all.len()).then(|| json!({"metadata": {"managedFields": others}})))
        });
        disowned.await?.ok_or_else(|| overtaken(&self.key))
    }

    /// Replaces the policy's rules if they are `expected`. No rules stand for no policy.
    async fn put_rules(
        &self,
        plane: &Writer,
        expected: Option<&[Value]>,
        rules: &[Value],
        formerly: Option<String>,
    ) -> Result<()> {
        let mut policy = self.rewrite.policy.clone();
        policy["metadata"]["annotations"][FORMERLY] = formerly.into();
        policy["spec"]["overrideRules"] = rules.into();
        let is_fenced = rules.iter().any(rules::is_fence);
        let replaced: Vec<_> = self
            .replaced()
            .iter()
            .map(Object::name)
            .filter(|_| is_fenced)
            .collect();
        policy["metadata"]["annotations"][REPLACES] =
            (!replaced.is_empty()).then(|| replaced.join(",")).into();
        self.put(plane, expected, policy).await
    }

    async fn restore(&self, plane: &Writer, passing: &[Value]) -> Result<()> {
        let stored = self.rewrite.stored.first().unwrap_or(&Value::Null);
        let marks: Value = [WRITTEN_FOR, REPLACES, FORMERLY]
            .into_iter()
            .map(|mark| (mark, stored["metadata"]["annotations"][mark].clone()))
            .collect();
        let policy = json!({"metadata": {"annotations": marks}, "spec": {"overrideRules": stored.items(RULES)}});
        self.put(plane, Some(passing), policy)
            .await
            .none_if(Reason::Conflict)
            .map(drop)
    }

    async fn put(
        &self,
        plane: &Writer,
        expected: Option<&[Value]>,
        mut policy: Value,
    ) -> Result<()> {
        let name = &self.rewrite.name;
        let seen = plane
            .lookup(name)
            .await?
            .map(model::policy::OverridePolicy::parse)
            .transpose()?;
        if seen.as_ref().map(|seen| seen.items(RULES)) != expected {
            return Err(overtaken(name));
        }
        let written = match (seen, policy.items(RULES).is_empty()) {
            (None, true) => Ok(()),
            (Some(seen), true) => plane.delete_unchanged(&name.kind, &seen).await,
            (None, false) => {
                let marks = policy["metadata"]["annotations"].clone();
                policy.keep_keys("/metadata/annotations", |key| !marks[key].is_null());
                plane.create(&name.kind, &policy).await.map(drop)
            }
            (Some(seen), false) => {
                let patch = json!({"metadata": {"annotations": policy["metadata"]["annotations"]}, "spec": {"overrideRules": policy.items(RULES)}});
                plane
                    .patch_unchanged(&name.kind, &seen, &patch)
                    .await
                    .map(drop)
            }
        };
        written.map_err(|mut error| match error.reason {
            Reason::Conflict | Reason::AlreadyExists => overtaken(name),
            _ => {
                if self.key.kind.kind == "Secret" {
                    error.detail = format!("the control plane refuses the new rules of {name}");
                }
                error
            }
        })
    }

    async fn is_rendered(&self) -> Result<bool> {
        let works = map_at_once(&self.members, |member| {
            self.karmada.work(&self.key, member.cluster())
        })
        .await?;
        let suffix = self.token.trim_start_matches(EDIT_PREFIX);
        Ok(works.iter().flatten().all(|work| {
            APPLIED_OVERRIDES
                .iter()
                .any(|record| work.annotation(record).contains(suffix))
        }))
    }

    /// Whether each member has the count that Karmada is to retain. Its Work may have an older one for a moment.
    async fn has_started(&self) -> Result<bool> {
        let has_started = async |member: &Api| {
            let Some(wanted) = self.rewrite.starting.get(member.cluster()) else {
                return Ok(true);
            };
            let Some(work) = self.karmada.work(&self.key, member.cluster()).await? else {
                return Ok(true);
            };
            let wanted = wanted.or(workload::count(work.manifest()).filter(|count| *count > 0));
            let live = member
                .lookup(&self.key)
                .await
                .none_if(Reason::Forbidden)?
                .flatten();
            Ok(live.is_some_and(|live| workload::count(&live) == wanted))
        };
        Ok(!map_at_once(&self.members, &has_started)
            .await?
            .contains(&false))
    }

    fn unfinished(&self, error: Error) -> Error {
        let detail = format!(
            "{}; {} may be left holding edits back from the members, so repeat the write, or POST the object's repair",
            error.detail, self.rewrite.name
        );
        // A conflict would have the call repeated, and its patch applied twice.
        let reason = if is_overtaken(&error) {
            Reason::Unverified
        } else {
            error.reason
        };
        reason.because(detail)
    }
}

const RULES: &str = "/spec/overrideRules";

pub struct Rewritten {
    pub template: Value,
    pub warnings: Vec<String>,
}

/// A dry run makes up node ports, and Karmada writes a status and markers.
fn is_alike(a: &Value, b: &Value) -> bool {
    let [a, b] = [a, b].map(|template| {
        let mut stated = template.clone();
        services::allocated_ports(template)
            .iter()
            .for_each(|port| stated.discard(port));
        stated
    });
    edits(&a, &b).is_empty() && workload::count(&a) == workload::count(&b)
}

fn overtaken(key: &Key) -> Error {
    Reason::Conflict.because(format!(
        "something else has changed {key} meanwhile; try again"
    ))
}

/// Whether a rewrite gave way before it had written anything that lasts, so that its call can begin anew.
pub fn is_overtaken(error: &Error) -> bool {
    error.reason == Reason::Conflict && error.status().is_null()
}

/// The gateway reads overrides as itself, and those of a Secret hold values that its template does not.
pub async fn require_own_secrets(reader: &Reader, template: &Value) -> Result<()> {
    let policies = reader
        .snapshot
        .overrides_of(template)
        .into_iter()
        .filter(|_| template.is_secret());
    // One that sets only labels or the like may well be cluster-wide, and is no reason to refuse a team.
    let policies = policies.filter(|policy| {
        policy
            .rules()
            .iter()
            .any(|rule| may_set_secret_values(&rule.overriders))
    });
    let keys: Vec<_> = policies.map(|policy| policy.key()).collect();
    let right =
        |key: &Key| Right::new("get", &key.kind, &key.namespace).on_subresource(&key.name, "");
    reader
        .plane
        .require(&Vec::from_iter(keys.iter().map(right)))
        .await
}

fn may_set_secret_values(overriders: &Value) -> bool {
    let paths = overriders
        .items("/plaintext")
        .iter()
        .map(|patch| patch.text("/path"));
    let mut paths = paths.chain(
        overriders
            .items("/fieldOverrider")
            .iter()
            .map(|field| field.text("/fieldPath")),
    );
    paths.any(|path| !path.starts_with("/metadata/"))
}

pub fn unreadable_overrides(key: &Key, why: &str) -> Error {
    Reason::Refused.because(format!(
        "the overrides of {key} cannot be applied to it, so each cluster's values are not known ({why}); \
         correct the override policy, or undo the template's last edit"
    ))
}
