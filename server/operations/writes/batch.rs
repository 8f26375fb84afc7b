//! Create and apply: many documents, all checked before the first is written.

use std::collections::HashSet;
use std::time::Duration;

use futures::{StreamExt, stream};
use karmada_gateway_proto::v1::{
    ApplyResourcesRequest, CreateResourcesRequest, Finding, WriteOutcome, WriteResponse,
    WriteResult,
};
use model::labels::{check_namespace, namespace_or_default};
use model::manifests::{self, Manifest};
use model::object::Object;
use model::resource_type::ResourceType;
use model::yaml::Place;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::Subject;
use super::guard::Guard;
use crate::auth::Caller;
use crate::base::error::{Error, Reason, Result};
use crate::fleet::{ApiPath, Catalog, ControlPlane, Edit, Right};
use crate::queries::{Resources, add_new};

const CHECKS_AT_ONCE: usize = 8;
/// How long the control plane may take to serve a type whose definition was just written.
const NEW_TYPE_PATIENCE: Duration = Duration::from_secs(30);

impl Resources {
    pub async fn create(
        &self,
        caller: &Caller,
        request: CreateResourcesRequest,
    ) -> Result<WriteResponse> {
        let plane = self.writable(
            caller,
            request.operation_scope(),
            &request.clusters,
            request.dry_run,
        )?;
        let guard = self.guard(&request.accept).await?;
        Batch::read(
            plane,
            &guard,
            Edit::Create,
            &request.manifests,
            &request.namespace,
        )
        .await?
        .run()
        .await
    }

    pub async fn apply(
        &self,
        caller: &Caller,
        request: ApplyResourcesRequest,
    ) -> Result<WriteResponse> {
        let plane = self.writable(
            caller,
            request.operation_scope(),
            &request.clusters,
            request.dry_run,
        )?;
        let edit = Edit::Apply {
            manager: &request.field_manager,
            force: request.force,
        };
        let guard = self.guard(&request.accept).await?;
        Batch::read(plane, &guard, edit, &request.manifests, &request.namespace)
            .await?
            .run()
            .await
    }
}

struct Batch<'a> {
    plane: ControlPlane,
    guard: &'a Guard,
    edit: Edit<'a>,
    entries: Vec<Entry>,
    _lease: crate::base::input::Lease,
}

struct Entry {
    place: Place,
    kind: ResourceType,
    object: Value,
    /// An earlier document defines its type.
    has_new_type: bool,
}

/// A document's result, the control plane's warnings about it, and the risks that were accepted.
type Done = (WriteResult, Vec<String>, Vec<Finding>);

impl<'a> Batch<'a> {
    async fn read(
        plane: ControlPlane,
        guard: &'a Guard,
        edit: Edit<'a>,
        text: &str,
        namespace: &str,
    ) -> Result<Self> {
        check_namespace(namespace)?;
        let (manifests, lease) =
            crate::base::input::parse(text.to_owned(), manifests::read).await?;
        let catalog = plane.catalog().await?;
        let mut batch = Self {
            plane,
            guard,
            edit,
            entries: Vec::new(),
            _lease: lease,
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
        let (api_version, kind) = (object.text("/apiVersion"), object.kind());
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
                .find(|it| it.api_version == api_version && it.kind == kind)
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

    async fn run(&self) -> Result<WriteResponse> {
        let checks = (0..self.entries.len()).map(|index| self.check(index));
        let mut outcomes: Vec<_> = stream::iter(checks.collect::<Vec<_>>())
            .buffered(CHECKS_AT_ONCE)
            .collect()
            .await;
        if outcomes.iter().any(Result::is_err) {
            return self.report(
                outcomes
                    .into_iter()
                    .map(|outcome| outcome.err().map(Err))
                    .collect(),
            );
        }
        if !self.plane.is_rehearsal() {
            outcomes.clear();
            for entry in &self.entries {
                outcomes.push(self.write_when_served(entry).await);
                if outcomes.last().is_some_and(Result::is_err) {
                    break;
                }
            }
        }
        self.report(outcomes.into_iter().map(Some).collect())
    }

    /// A dry run. What rests on an earlier document, not yet written, is checked as far as it can be.
    async fn check(&self, index: usize) -> Result<Done> {
        let (entry, rehearsal) = (&self.entries[index], self.plane.rehearsing(true));
        let awaited = match entry.has_new_type {
            true => "its type's definition".to_owned(),
            false => match self.write(&rehearsal, entry, &entry.object).await {
                Err(error) => {
                    let is_missing = |earlier: &&Entry| is_for_lack_of(&error, &earlier.object);
                    let earlier = self.entries[..index]
                        .iter()
                        .find(is_missing)
                        .ok_or(error.clone())?;
                    self.check_in_default_namespace(&rehearsal, entry).await?;
                    earlier.object.reference().to_string()
                }
                done => return done,
            },
        };
        // A binding in an earlier document may grant the right, so only a refusal without one is final.
        if !self.entries[..index]
            .iter()
            .any(|earlier| earlier.kind.kind.ends_with("RoleBinding"))
        {
            rehearsal
                .require(&[Right::new("create", &entry.kind, entry.object.namespace())])
                .await?;
        }
        let result = WriteResult {
            message: Some(format!(
                "it cannot be fully checked until {awaited} is written"
            )),
            ..entry.result(WriteOutcome::Created)
        };
        Ok((
            result,
            Vec::new(),
            self.guard.judge(&rehearsal, None, &entry.object).await?,
        ))
    }

    /// The object's fields are as valid in one namespace as in another; nothing else is.
    async fn check_in_default_namespace(
        &self,
        rehearsal: &ControlPlane,
        entry: &Entry,
    ) -> Result<()> {
        let mut object = entry.object.clone();
        object["metadata"]["namespace"] = entry.kind.scoped("default").into();
        let selectors = object
            .pointer_mut("/spec/resourceSelectors")
            .and_then(Value::as_array_mut);
        for selector in selectors
            .into_iter()
            .flatten()
            .filter(|it| it["namespace"] == entry.object.namespace())
        {
            selector.discard("/namespace");
        }
        // Karmada's own webhook judges a policy alike in every namespace; another may not.
        let is_final = |error: &Error| match error.detail.contains("admission webhook") {
            true => error.detail.contains(r#"policy.karmada.io" denied"#),
            false => matches!(error.reason, Reason::Invalid | Reason::InvalidArgument),
        };
        match rehearsal.create(&entry.kind, &object).await {
            Err(error) if is_final(&error) => Err(error),
            _ => Ok(()),
        }
    }

    async fn write_when_served(&self, entry: &Entry) -> Result<Done> {
        let deadline = Instant::now() + NEW_TYPE_PATIENCE;
        loop {
            match self.write(&self.plane, entry, &entry.object).await {
                Err(error)
                    if entry.has_new_type
                        && error.reason == Reason::TypeNotServed
                        && Instant::now() < deadline =>
                {
                    sleep(Duration::from_millis(100)).await;
                }
                done => return done,
            }
        }
    }

    async fn write(&self, plane: &ControlPlane, entry: &Entry, object: &Value) -> Result<Done> {
        let subject = Subject {
            plane: plane.clone(),
            guard: self.guard,
            kind: entry.kind.clone(),
            namespace: object.namespace().to_owned(),
            name: object.name().to_owned(),
        };
        let before = match self.edit {
            Edit::Create => None,
            _ => subject.peek().await?,
        };
        let (written, findings) = subject.write(before.as_ref(), self.edit, object).await?;
        Ok((
            subject.result(before.as_ref(), &written),
            written.warnings,
            findings,
        ))
    }

    /// A document without an outcome was skipped. Any failure makes the whole call one.
    fn report(&self, outcomes: Vec<Option<Result<Done>>>) -> Result<WriteResponse> {
        let mut response = WriteResponse {
            dry_run: self.plane.is_rehearsal(),
            ..Default::default()
        };
        let (mut outcomes, mut first_failure, mut written) = (outcomes.into_iter(), None, 0);
        for entry in &self.entries {
            let result = match outcomes.next().flatten() {
                None => entry.result(WriteOutcome::Skipped),
                Some(Ok((result, warnings, findings))) => {
                    response.findings.extend(findings);
                    add_new(&mut response.warnings, warnings);
                    written += 1;
                    result
                }
                Some(Err(error)) => {
                    let (reason, message) = (
                        Some(error.reason.name().to_owned()),
                        Some(error.detail.clone()),
                    );
                    first_failure.get_or_insert(placed(entry.place, error));
                    WriteResult {
                        reason,
                        message,
                        ..entry.result(WriteOutcome::Failed)
                    }
                }
            };
            let (document, line) = (
                entry.place.document.try_into().ok(),
                entry.place.line.try_into().ok(),
            );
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
            count => format!("; the {count} before it were written and stay"),
        };
        response
            .results
            .iter_mut()
            .for_each(|result| result.object = None);
        Err(error.with_results(response.results))
    }
}

impl Entry {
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

/// Whether a refusal is for lack of `earlier`: a namespace, role, account or class, say.
fn is_for_lack_of(error: &Error, earlier: &Value) -> bool {
    let detail = &error.detail;
    matches!(error.reason, Reason::NotFound | Reason::Forbidden)
        && detail
            .to_lowercase()
            .contains(&earlier.kind().to_lowercase())
        && (detail.contains(&format!("{:?} not found", earlier.name()))
            || detail.contains(&format!("name {} was found", earlier.name())))
}

fn placed(place: Place, mut error: Error) -> Error {
    error.detail = format!("{place}: {}", error.detail);
    error.cluster = None;
    error
}
