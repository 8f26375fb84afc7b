//! A write before it is made: its changes, and the review of what they would do.
//!
//! The review is made with the gateway's own rights, so `visibility` then cuts it down to the caller's.

mod audited;
mod visibility;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::{Arrival, Finding, Forecast};
use model::finding::check_accept;
use model::forecast::{self, Forecasts};
use model::key::Key;
use model::kinds::NAMESPACES;
use model::object::Object;
use model::portable::portable;
use model::predict::{Cause, Change, Effect, Prediction, predict};
use model::risks::Intent;
use model::secrets::hide_secret_values;
use model::snapshot::{Chain, Snapshot};
use serde_json::{Value, json};

use self::visibility::Visibility;
use super::Engine;
use super::guards::{self, Case};
use super::reader::Reader;
use super::request::{GateOptions, WriteRequest};
use super::review::Review;
use crate::auth::Caller;
use crate::base::cpu;
use crate::base::digest::digest;
use crate::base::error::Result;
use crate::fleet::Writer;

pub struct Plan {
    /// Makes dry runs as the caller. What is tried or recorded on it is what gets reviewed.
    pub writer: Writer,
    pub reader: Reader,
    pub intent: Intent,
    /// The operation's own findings.
    pub findings: Vec<Finding>,
    /// A text that is new in each call, such as the time of a restart, and so no part of the `planId`.
    pub nonce: String,
    /// The id of the job whose rest this plans. What that job holds is no obstacle.
    pub job: Option<String>,
    gate: GateOptions,
    engine: Engine,
}

impl Engine {
    pub async fn plan(&self, caller: &Caller, request: &impl WriteRequest) -> Result<Plan> {
        let gate = request.gate();
        check_accept(&gate.accept)?;
        let reader = Reader::open(&self.backend.fleet, caller).await?;
        Ok(Plan {
            writer: Writer::recording(reader.plane.clone()),
            reader,
            intent: Intent::default(),
            findings: Vec::new(),
            nonce: String::new(),
            job: None,
            gate,
            engine: self.clone(),
        })
    }
}

impl Plan {
    /// For a write of a few named objects: lets its dry run pick their policies by the index.
    pub fn let_preview_use_index(&mut self) {
        if self.gate.is_dry_run {
            self.reader.use_index(&self.engine.backend.cache);
        }
    }

    /// Whether the plan must be exactly that of a dry run, which shows it or has been shown it.
    pub fn is_shown(&self) -> bool {
        self.gate.is_dry_run || !self.gate.expect_plan.is_empty()
    }

    /// Fails if another job holds one of these. A plan asks, so as not to mistake that job's work for an obstacle.
    pub async fn require_free(&self, locks: &BTreeSet<String>) -> Result<()> {
        let taken = self
            .engine
            .backend
            .store
            .taken(locks, self.job.as_deref())
            .await?;
        taken.map_or(Ok(()), |taken| Err(taken.into()))
    }

    /// Predicts the effects of the recorded changes, and runs every guard on them.
    pub async fn review(mut self) -> Result<Review> {
        let changes = self
            .writer
            .recorded()
            .map(|mut changes| std::mem::take(&mut *changes));
        let changes: Arc<[Change]> = changes.unwrap_or_default().into();
        self.reader.read_scope_of(&changes).await?;
        let mut prediction = self.predict(&changes).await?;
        while self
            .reader
            .read_missing(std::mem::take(&mut prediction.unread))
            .await?
        {
            prediction = self.predict(&changes).await?;
        }
        let fenced = prediction.take_fenced(&self.reader.snapshot, self.intent.fences.as_deref());
        let Forecasts {
            forecasts,
            findings: of_evictions,
        } = forecast::of(&self.reader.snapshot, &prediction);
        let case = Case {
            engine: &self.engine,
            reader: &self.reader,
            changes: &changes,
            intent: &self.intent,
            job: self.job.as_deref(),
            holders: &self
                .engine
                .backend
                .store
                .holders(self.job.as_deref())
                .await?,
        };
        let guarded = guards::run(&case, &mut prediction).await?;
        prediction.effects.extend(fenced);
        let mut findings = [
            self.findings,
            of_evictions,
            guarded,
            self.reader.gaps.clone(),
        ]
        .concat();

        let keys = prediction
            .effects
            .iter()
            .map(|effect| &effect.key)
            .chain(forecasts.iter().map(|(key, _)| key));
        let keys = keys
            .chain(&prediction.unplaced)
            .chain(&prediction.unschedulable);
        let named: HashSet<_> = findings
            .iter()
            .filter_map(|finding| finding.object.as_ref())
            .collect();
        let keys = keys.chain(
            self.reader
                .snapshot
                .chains
                .keys()
                .filter(|key| named.contains(&key.reference())),
        );
        let visibility = Visibility::of(&self.reader, &changes, keys.collect()).await?;
        visibility.redact(&mut prediction.effects, &mut findings);
        let forecasts: Vec<_> = forecasts
            .into_iter()
            .filter_map(|forecast| visibility.forecast(forecast))
            .collect();

        let snapshot = &self.reader.snapshot;
        let mut effects = prediction.effects;
        effects.sort_by_cached_key(|effect| (effect.cluster.clone(), effect.key.to_string()));

        Ok(Review {
            plan_id: fingerprint(snapshot, &changes, &effects, &forecasts, &self.nonce)?,
            impact: effects.iter().map(Effect::impact).collect(),
            arrivals: arrivals(snapshot, &effects),
            forecasts: forecasts
                .into_iter()
                .map(|(_, forecast)| forecast)
                .collect(),
            findings,
            changes: audited::audited(snapshot, &changes),
            namespace: self.reader.sole_namespace(&changes),
            dry_run: self.gate.is_dry_run,
            gate: self.gate,
            plane: self.reader.plane,
        })
    }

    async fn predict(&mut self, changes: &Arc<[Change]>) -> Result<Prediction> {
        let snapshot = std::mem::take(&mut self.reader.snapshot);
        let changes = changes.clone();
        let work = move || (predict(&snapshot, &changes, Timestamp::now()), snapshot);
        let (prediction, snapshot) = cpu::run(work).await?;
        self.reader.snapshot = snapshot;
        Ok(prediction?)
    }
}

/// What a new member gets, with the namespaces first.
fn arrivals(snapshot: &Snapshot, effects: &[Effect]) -> Vec<Arrival> {
    let mut arriving: Vec<_> = effects
        .iter()
        .filter(|effect| effect.cause == Cause::Join)
        .collect();
    arriving.sort_by_key(|effect| !effect.key.is(&NAMESPACES));
    let arrival = |effect: &Effect| {
        let policy = snapshot.chains.get(&effect.key).and_then(Chain::policy);
        Arrival {
            object: Some(effect.key.reference()),
            policy: policy.as_ref().map(Key::reference),
            certain: effect.is_certain && effect.obstacle.is_none(),
        }
    };
    arriving.into_iter().map(arrival).collect()
}

/// It leaves out what differs from one dry run to the next, and Secret values, which could be guessed from it.
fn fingerprint(
    snapshot: &Snapshot,
    changes: &[Change],
    effects: &[Effect],
    forecasts: &[(Key, Forecast)],
    nonce: &str,
) -> Result<String> {
    let digest = |part: Value| digest(&part.to_string().replace(nonce, ""));
    let content = |after: &Value| {
        let mut content = portable(after);
        hide_secret_values(&mut content);
        content.keep_keys("/metadata/labels", |label| {
            !label.ends_with("/permanent-id") && !label.ends_with("controller-uid")
        });
        content.discard("/spec/resource/resourceVersion");
        let taints = content
            .pointer_mut("/spec/taints")
            .and_then(Value::as_array_mut);
        taints
            .into_iter()
            .flatten()
            .for_each(|taint| taint.discard("/timeAdded"));
        content
    };
    let mut parts = Vec::new();
    for change in changes {
        parts.push(digest(json!([
            change.key,
            change.after.as_ref().map(content)
        ]))?);
    }
    // Dry runs are made several at a time, so their order is chance.
    parts.sort();
    for effect in effects {
        // A Secret's differences are hidden, so its Work's generation stands for its values.
        let work = snapshot
            .work(&effect.key, &effect.cluster)
            .filter(|work| work.manifest().is_secret());
        parts.push(digest(json!([
            effect.impact(),
            work.map(|work| &work["metadata"]["generation"])
        ]))?);
    }
    for (key, forecast) in forecasts {
        parts.push(digest(json!([
            key,
            forecast.cluster,
            forecast.verdict,
            forecast.destinations
        ]))?);
    }
    Ok(format!("{:.16}", digest(parts.into())?))
}
