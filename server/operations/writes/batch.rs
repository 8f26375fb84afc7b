//! Create and apply: many documents, all checked before the first is written.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use futures::{FutureExt, StreamExt, stream};
use karmada_gateway_proto::v1::{
    ApplyResourcesRequest, CreateResourcesRequest, WriteOutcome, WriteResponse, WriteResult,
};
use model::dependencies;
use model::key::Key;
use model::kinds::{NAMESPACES, PODS, PROPAGATION_POLICIES};
use model::labels::{check_namespace, namespace_or_default};
use model::manifests::{self, Manifest};
use model::object::Object;
use model::policy::OverridePolicy;
use model::resource_type::ResourceType;
use model::yaml::Place;
use serde_json::Value;

use super::companions::{Companions, Needs};
use super::subject::is_template;
use super::upkeep::{Asked, Upkeep};
use super::{Subject, Writes};
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::base::input;
use crate::base::wait::wait;
use crate::engine::{Plan, Rewriting};
use crate::fleet::{ApiPath, Catalog, Edit, Right, Writer, Written};
use crate::queries::add_new;

const CHECKS_AT_ONCE: usize = 8;
/// How long the control plane may take to serve a type whose definition was just written.
const NEW_TYPE_TIMEOUT: Duration = Duration::from_secs(30);

impl Writes {
    pub async fn create(
        &self,
        caller: &Caller,
        request: CreateResourcesRequest,
    ) -> Result<WriteResponse> {
        let plan = self.plan(caller, &request).await?;
        write_all(plan, Edit::Create, request.manifests, &request.namespace).await
    }

    pub async fn apply(
        &self,
        caller: &Caller,
        request: ApplyResourcesRequest,
    ) -> Result<WriteResponse> {
        let plan = self.plan(caller, &request).await?;
        let edit = Edit::Apply {
            manager: &request.field_manager,
            force: request.force,
        };
        write_all(plan, edit, request.manifests, &request.namespace).await
    }
}

async fn write_all(
    mut plan: Plan,
    edit: Edit<'_>,
    text: String,
    namespace: &str,
) -> Result<WriteResponse> {
    check_namespace(namespace)?;
    let (manifests, _lease) = input::parse(text, manifests::read).await?;
    let batch = Batch::read(plan.writer.dry_run(), edit, manifests, namespace).await?;
    let checks: Vec<_> = (0..batch.entries.len())
        .map(|index| batch.check(index))
        .collect();
    let outcomes: Vec<_> = stream::iter(checks)
        .buffered(CHECKS_AT_ONCE)
        .collect()
        .await;
    if outcomes.iter().any(Result::is_err) {
        let failures = outcomes.into_iter().map(|outcome| outcome.err().map(Err));
        return batch.report(WriteResponse::default(), failures.collect());
    }
    let mut tried: Vec<_> = outcomes.into_iter().flatten().collect();
    let (upkeeps, mut companions) = batch.record(&mut plan, &mut tried).await?;
    let review = plan.review().await?;
    let response: WriteResponse = review.answer();
    let Some(plane) = review.approve(&response)? else {
        let outcomes = tried.into_iter().zip(&upkeeps).map(|(done, upkeep)| {
            Some(Ok(Done {
                written: upkeep.tried(done.written),
                ..done
            }))
        });
        return batch.report(response, outcomes.collect());
    };
    let order = batch.order(&upkeeps, &companions);
    let mut tried: Vec<_> = tried.into_iter().map(Some).collect();
    let mut outcomes: Vec<_> = tried.iter().map(|_| None).collect();
    for index in order {
        let (entry, Some(done)) = (&batch.entries[index], tried[index].take()) else {
            continue;
        };
        let write = async {
            companions.send_ahead_of(&plane, &entry.key()).await?;
            batch
                .write_when_served(&plane, entry, &upkeeps[index], done.written)
                .await
        };
        if outcomes[index].insert(write.await).is_err() {
            break;
        }
    }
    batch.report(response, outcomes)
}

struct Batch<'a> {
    dry_run: Writer,
    edit: Edit<'a>,
    entries: Vec<Entry>,
}

struct Entry {
    place: Place,
    kind: ResourceType,
    object: Value,
    /// An earlier document defines its type.
    has_new_type: bool,
}

/// A document that has been tried or written.
struct Done {
    subject: Subject,
    written: Written,
    /// What a dry run could not check.
    message: Option<String>,
}

impl<'a> Batch<'a> {
    async fn read(
        dry_run: Writer,
        edit: Edit<'a>,
        manifests: Vec<Manifest>,
        namespace: &str,
    ) -> Result<Self> {
        let catalog = dry_run.catalog().await?;
        let mut batch = Self {
            dry_run,
            edit,
            entries: Vec::new(),
        };
        let mut seen = HashSet::new();
        for manifest in manifests {
            let place = manifest.place;
            let entry = batch
                .entry(manifest, &catalog, namespace)
                .map_err(|error| placed(place, error))?;
            let target = entry.object.reference();
            if !target.name.is_empty()
                && !seen.insert(target.clone())
                && matches!(edit, Edit::Create)
            {
                return Err(place
                    .fault(format_args!("an earlier document creates {target} too"))
                    .into());
            }
            batch.entries.push(entry);
        }
        Ok(batch)
    }

    fn entry(
        &self,
        Manifest { place, mut object }: Manifest,
        catalog: &Catalog,
        given: &str,
    ) -> Result<Entry> {
        let api_version = object.text("/apiVersion");
        let kind = object.kind();
        let served = catalog
            .find_kind(api_version, kind)
            .map(|entry| entry.resource_type.clone());
        let has_new_type = served.is_none();
        let defined = || {
            let defined = self
                .entries
                .iter()
                .flat_map(|earlier| ResourceType::defined_by(&earlier.object));
            defined
                .into_iter()
                .find(|defined| defined.api_version == api_version && defined.kind == kind)
        };
        let kind = served
            .or_else(defined)
            .ok_or_else(|| catalog.lacks(api_version, kind))?;
        let namespace = namespace_of(&object, &kind, given)?;
        match namespace.as_str() {
            "" => object.discard("/metadata/namespace"),
            _ => object["metadata"]["namespace"] = namespace.into(),
        }
        // An export holds both, and the API server would refuse it.
        object.discard("/metadata/managedFields");
        match (self.edit, object.name()) {
            (Edit::Create, _) => object.discard("/metadata/resourceVersion"),
            (_, "") => {
                return Err(Error::invalid(
                    "apply needs metadata.name; generateName works with create",
                ));
            }
            (_, name) => ApiPath::check_name(name)?,
        }
        Ok(Entry {
            place,
            kind,
            object,
            has_new_type,
        })
    }

    /// A dry run. What rests on an earlier document, not yet written, is checked as far as it can be.
    async fn check(&self, index: usize) -> Result<Done> {
        let entry = &self.entries[index];
        let earlier = &self.entries[..index];
        let mut awaited = "its type's definition".to_owned();
        let mut subject = Subject::absent(entry.key());
        let mut defaulted = None;
        if !entry.has_new_type {
            let error = match self.try_writing(entry).await {
                Err(error) => error,
                done => return done,
            };
            let missing = earlier
                .iter()
                .find(|earlier| entry.fails_for_lack_of(&earlier.key(), &error));
            awaited = missing.ok_or(error)?.key().to_string();
            defaulted = self.try_in_default_namespace(entry).await?;
            subject = Subject::read(&self.dry_run, subject.key).await?;
        }
        // A binding in an earlier document may grant the right, so only a refusal without one is final.
        if !earlier
            .iter()
            .any(|earlier| earlier.may_grant_in(entry.object.namespace()))
        {
            self.dry_run
                .require(&[Right::new("create", &entry.kind, entry.object.namespace())])
                .await?;
        }
        Ok(Done {
            subject: Subject {
                is_tried: false,
                ..subject
            },
            written: Written {
                object: defaulted.unwrap_or_else(|| entry.object.clone()),
                created: true,
                is_changed: None,
                warnings: Vec::new(),
            },
            message: Some(format!(
                "it cannot be fully checked until {awaited} is written"
            )),
        })
    }

    /// The object's fields are as valid in one namespace as in another; nothing else is.
    ///
    /// Returns a template with its defaults, which an override may address. A policy's defaults name its namespace.
    async fn try_in_default_namespace(&self, entry: &Entry) -> Result<Option<Value>> {
        let mut object = entry.object.clone();
        object["metadata"]["namespace"] = entry.kind.scoped("default").into();
        let selectors = object
            .pointer_mut("/spec/resourceSelectors")
            .and_then(Value::as_array_mut);
        for selector in selectors
            .into_iter()
            .flatten()
            .filter(|selector| selector["namespace"] == entry.object.namespace())
        {
            selector.discard("/namespace");
        }
        // A webhook's refusal has no details. Karmada's own judges a policy alike in every namespace; another may not.
        let is_final = |error: &Error| {
            if error.status()["details"].is_null() && error.status()["reason"] != "BadRequest" {
                return entry.kind.group() == PROPAGATION_POLICIES.group();
            }
            matches!(error.reason, Reason::Invalid | Reason::InvalidArgument)
        };
        match self.dry_run.create(&entry.kind, &object).await {
            Err(error) if is_final(&error) => Err(error),
            Ok(mut tried) if !entry.kind.group().ends_with(".karmada.io") => {
                tried["metadata"] = entry.object["metadata"].clone();
                Ok(Some(tried))
            }
            _ => Ok(None),
        }
    }

    /// Adds the documents to the plan, each with its upkeep, and then what they take along.
    async fn record(
        &self,
        plan: &mut Plan,
        tried: &mut [Done],
    ) -> Result<(Vec<Upkeep>, Companions)> {
        let (catalog, mut changes) = (self.dry_run.catalog().await?, Vec::new());
        for (entry, done) in self.entries.iter().zip(tried) {
            // The name that a dry run generates is not the one that the write will get.
            if entry.object.name().is_empty() {
                done.subject.key.name = format!(
                    "{}x{}",
                    entry.object.text("/metadata/generateName"),
                    entry.place.line
                );
            }
            changes.extend(
                done.subject
                    .change_by(&catalog, plan, Some(done.written.object.clone()))
                    .await?,
            );
        }
        let overrides = changes.iter().filter(|change| {
            change.key.kind.kind.ends_with("OverridePolicy") && !is_template(&change.key)
        });
        let overrides: Vec<_> = overrides
            .filter_map(|change| OverridePolicy::parse(change.after.clone()?).ok())
            .collect();
        let templates = changes
            .iter()
            .map(|change| &change.key)
            .filter(|key| is_template(key));
        plan.let_preview_use_index();
        plan.reader.read_whole(templates.cloned().collect()).await?;
        let (mut upkeeps, mut needs) = (Vec::new(), Needs::default());
        for (entry, change) in self.entries.iter().zip(&changes) {
            let mut upkeep = Upkeep::plan(plan, change, self.asked(entry), &overrides).await?;
            needs.extend(std::mem::take(&mut upkeep.needs));
            upkeeps.push(upkeep);
        }
        let companions = Companions::plan(plan, needs, &changes).await?;
        let mut changes: Vec<_> = changes.into_iter().map(Some).collect();
        for index in self.order(&upkeeps, &companions) {
            changes[index]
                .take()
                .into_iter()
                .for_each(|change| upkeeps[index].record(plan, change));
        }
        companions.record(plan).await?;
        Ok((upkeeps, companions))
    }

    /// The documents' places in the order of their writes, which is theirs, but for what a template needs before it.
    /// Of a place that comes twice, the first counts.
    fn order(&self, upkeeps: &[Upkeep], companions: &Companions) -> Vec<usize> {
        let places: BTreeMap<_, _> = self.entries.iter().map(Entry::key).zip(0..).collect();
        let mut order = Vec::new();
        for (index, (entry, upkeep)) in self.entries.iter().zip(upkeeps).enumerate() {
            let key = entry.key();
            let needed = upkeep
                .rewriting
                .iter()
                .map(Rewriting::policy)
                .chain(companions.of(&key));
            order.extend(needed.filter_map(|key| places.get(key)).chain([&index]));
        }
        order
    }

    fn asked<'e>(&'e self, entry: &'e Entry) -> Asked<'e> {
        Asked::new(self.edit, &entry.object)
    }

    async fn write_when_served(
        &self,
        plane: &Writer,
        entry: &Entry,
        upkeep: &Upkeep,
        tried: Written,
    ) -> Result<Done> {
        let write = || async {
            let subject = self.subject(plane, entry).await?;
            let written = upkeep
                .send(plane, &subject, self.asked(entry), tried.clone())
                .await?;
            Ok(Done {
                subject,
                written,
                message: None,
            })
        };
        let is_served = |outcome: &Result<Done>| {
            !entry.has_new_type
                || !outcome
                    .as_ref()
                    .is_err_and(|error| error.reason == Reason::TypeNotServed)
        };
        wait(NEW_TYPE_TIMEOUT, || write().map(Ok), is_served)
            .await?
            .seen
    }

    async fn try_writing(&self, entry: &Entry) -> Result<Done> {
        let subject = self.subject(&self.dry_run, entry).await?;
        let written = subject
            .send(&self.dry_run, self.edit, &entry.object)
            .await?;
        Ok(Done {
            subject,
            written,
            message: None,
        })
    }

    async fn subject(&self, plane: &Writer, entry: &Entry) -> Result<Subject> {
        match self.edit {
            Edit::Create => Ok(Subject::absent(entry.key())),
            _ => Subject::read(plane, entry.key()).await,
        }
    }

    /// A document without an outcome was skipped. Any failure makes the whole call one.
    fn report(
        &self,
        mut response: WriteResponse,
        outcomes: Vec<Option<Result<Done>>>,
    ) -> Result<WriteResponse> {
        let mut outcomes = outcomes.into_iter();
        let mut first_failure = None;
        let mut written = 0;
        for entry in &self.entries {
            let result = match outcomes.next().flatten() {
                None => entry.result(WriteOutcome::Skipped),
                Some(Ok(done)) => {
                    written += 1;
                    let result = match done.message {
                        Some(_) => WriteResult {
                            message: done.message,
                            ..entry.result(WriteOutcome::Created)
                        },
                        None => done.subject.result(&done.written),
                    };
                    add_new(&mut response.warnings, done.written.warnings);
                    result
                }
                Some(Err(error)) => {
                    let reason = Some(error.reason.name().to_owned());
                    let message = Some(error.detail.clone());
                    first_failure.get_or_insert(placed(entry.place, error));
                    WriteResult {
                        reason,
                        message,
                        ..entry.result(WriteOutcome::Failed)
                    }
                }
            };
            let document = entry.place.document.try_into().ok();
            let line = entry.place.line.try_into().ok();
            response.results.push(WriteResult {
                document,
                line,
                ..result
            });
        }
        let Some(mut error) = first_failure else {
            return Ok(response);
        };
        error.detail += &match written {
            0 => "; no other document was written".to_owned(),
            1 => "; the 1 other document that was written stays".to_owned(),
            count => format!("; the {count} other documents that were written stay"),
        };
        response
            .results
            .iter_mut()
            .for_each(|result| result.object = None);
        Err(error.with_results(response.results))
    }
}

impl Entry {
    fn key(&self) -> Key {
        Key::new(&self.kind, self.object.namespace(), self.object.name())
    }

    fn may_grant_in(&self, namespace: &str) -> bool {
        match self.object.group_kind() {
            ("rbac.authorization.k8s.io", "RoleBinding") => self.object.namespace() == namespace,
            (group, kind) => (group, kind) == ("rbac.authorization.k8s.io", "ClusterRoleBinding"),
        }
    }

    /// Whether a refusal may be for lack of another object: its namespace, or its role, account or class.
    fn fails_for_lack_of(&self, other: &Key, error: &Error) -> bool {
        let pod = &self.object["spec"];
        let is_class = match other.group_kind() {
            ("scheduling.k8s.io", "PriorityClass") => pod["priorityClassName"] == other.name,
            ("node.k8s.io", "RuntimeClass") => pod["runtimeClassName"] == other.name,
            _ => false,
        };
        let is_needed = (other.is(&NAMESPACES) && other.name == self.object.namespace())
            || is_class
            || dependencies::of(&self.object).contains_key(other);
        match error.reason {
            Reason::NotFound => is_needed && error.status()["details"]["name"] == other.name,
            Reason::Forbidden => is_needed && self.kind == PODS,
            _ => false,
        }
    }

    fn result(&self, outcome: WriteOutcome) -> WriteResult {
        WriteResult {
            target: Some(self.object.reference()),
            outcome: outcome.into(),
            ..Default::default()
        }
    }
}

/// Where an object goes. As with kubectl, its own namespace must agree with a given one.
pub fn namespace_of(object: &Value, kind: &ResourceType, given: &str) -> Result<String> {
    let own = kind.scoped(object.namespace());
    if !own.is_empty() && !given.is_empty() && own != given {
        return Err(Error::invalid(format!(
            "its namespace is {own:?}, but the request's is {given:?}"
        )));
    }
    let namespace = namespace_or_default(if own.is_empty() { given } else { own })?;
    Ok(kind.scoped(namespace).to_owned())
}

fn placed(place: Place, mut error: Error) -> Error {
    error.detail = format!("{place}: {}", error.detail);
    error.cluster = None;
    error
}
