//! Keeps the version that was paused, in Secrets beside its templates.
//!
//! A template may hold anything, so only a Secret guards it well enough, and one in its own namespace gives it no
//! reader from outside. They are written and read as the caller. The database has their names and UIDs alone.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::Finding;
use model::CONTROL_PLANE;
use model::diff::differences;
use model::finding::Code;
use model::key::{Key, Objects};
use model::kinds::{SECRETS, policy_types};
use model::markers::CLAIMED_BY;
use model::object::Object;
use model::ownership::GATEWAY;
use model::pause::version::{SECRET_TYPE, Version};
use model::pause::{Coverage, Covered, PauseTarget};
use model::snapshot::Snapshot;
use model::work::Work;
use serde_json::{Value, json};

use crate::base::concurrent::map_at_once;
use crate::base::error::{Error, Reason, Result};
use crate::base::refusal::refusal;
use crate::base::wait::wait;
use crate::engine::pauses::{Kept, PauseRecord};
use crate::engine::{Backend, Reader, Worker};
use crate::fleet::{Api, Right};
use crate::jobs::JobUpdate;

/// The note that is written once the version is kept, as far as it can be.
const KEPT: &str = "kept";
/// Where the versions of cluster-scoped templates go. Karmada sends nothing from it.
const SYSTEM_NAMESPACE: &str = "karmada-system";

const PAUSE_LABEL: &str = "gateway.karmada.io/pause";
const DATA_KEY: &str = "versions.json.zst";
/// A Secret may hold 1 MiB. This is measured before compression.
const BUNDLE_BYTES: usize = 1024 * 1024;
/// How long a failing write is tried again. The pause stands meanwhile, but its caller waits.
const PATIENCE: Duration = Duration::from_secs(10);
/// After a rollout has ended a pause, its version stays this long, and until its target has this many later ones.
const RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);
const KEPT_PER_TARGET: usize = 5;

fn home(namespace: &str) -> &str {
    if namespace.is_empty() {
        SYSTEM_NAMESPACE
    } else {
        namespace
    }
}

/// The warning for a caller whose pause will keep no version.
pub async fn check_rights(plane: &Api, target: &PauseTarget) -> Result<Option<Finding>> {
    let rights = ["create", "delete"].map(|verb| Right::new(verb, &SECRETS, target.namespace()));
    match plane.require(&rights).await {
        Err(error) if error.reason == Reason::Forbidden => {
            let message = format!(
                "{}, so the version is not kept, and a rollout of this pause cannot be rolled back",
                error.detail
            );
            Ok(Some(Code::VersionNotKept.finding(
                CONTROL_PLANE,
                target.key().map(Key::reference),
                message,
            )))
        }
        outcome => outcome.map(|()| None),
    }
}

fn placed(coverage: &Coverage) -> impl Iterator<Item = &Covered> {
    coverage
        .objects
        .iter()
        .filter(|covered| !covered.clusters.is_empty())
}

/// Call it before the suspension, after which an edit is no longer what the members run. No error may stop a pause.
pub async fn read_templates(plane: &Api, coverage: &Coverage) -> Objects {
    let mut keys = placed(coverage)
        .map(|covered| covered.key.clone())
        .collect();
    let found = plane.lookup_allowed(&mut keys).await;
    found.map(|(templates, _)| templates).unwrap_or_default()
}

/// Keeps the version of this job's pause. `reader` and `templates` are from before its suspension.
pub async fn keep(worker: &Worker<'_>, reader: &mut Reader, templates: Objects) -> Result<()> {
    let (id, backend) = (worker.context.job_id(), worker.backend);
    let record = backend.pause(id).await?;
    if worker.context.note::<bool>(KEPT).await?.is_some() {
        return Ok(());
    }
    // An earlier attempt may have died half way.
    backend.discard_version(&record).await?;
    let versions = take(backend, reader, &record, templates).await?;
    let bundles = bundles(id, versions)?;
    let mut kept = Kept {
        secrets: bundles
            .iter()
            .map(|(secret, _)| (Key::of(&SECRETS, secret), None))
            .collect(),
        missed: placed(&record.terms.coverage)
            .map(|covered| covered.key.clone())
            .collect(),
    };
    backend
        .amend_pause(id, |terms| terms.kept = Some(kept.clone()))
        .await?;
    let create = async |(secret, _): &(Value, Vec<Key>)| {
        let key = Key::of(&SECRETS, secret);
        worker
            .log(format!("keeping the version that is paused in {key}"))
            .await?;
        match wait(PATIENCE, || worker.plane.create(&SECRETS, secret), |_| true).await {
            Ok(stored) => Ok(Some(stored.seen.uid().to_owned())),
            Err(error) => worker
                .log(format!("cannot make {key}: {error}"))
                .await
                .map(|()| None),
        }
    };
    let uids = map_at_once(&bundles, &create).await?;
    for (((_, uid), made), (_, keys)) in kept.secrets.iter_mut().zip(uids).zip(&bundles) {
        kept.missed
            .retain(|key| made.is_none() || keys.binary_search(key).is_err());
        *uid = made;
    }
    backend
        .amend_pause(id, |terms| terms.kept = Some(kept.clone()))
        .await?;
    worker
        .context
        .record(JobUpdate {
            note: Some((KEPT.to_owned(), true.into())),
            ..JobUpdate::default()
        })
        .await
}

/// What the members run. Under an earlier suspension, that need not be the template.
async fn take(
    backend: &Backend,
    reader: &mut Reader,
    record: &PauseRecord,
    templates: Objects,
) -> Result<Vec<Version>> {
    let coverage = &record.terms.coverage;
    let namespaces: BTreeSet<_> = placed(coverage)
        .map(|covered| covered.key.namespace.as_str())
        .collect();
    let plane = reader.plane.clone();
    let allows = async |verb, kind, namespace: &str| {
        plane
            .allows(&Right::new(verb, kind, namespace))
            .await
            .unwrap_or(false)
    };
    let rights = async |namespace: &str| {
        let [_, overrides] = policy_types(!namespace.is_empty());
        let secrets = home(namespace);
        let (creates, deletes, reads) = tokio::join!(
            allows("create", &SECRETS, secrets),
            allows("delete", &SECRETS, secrets),
            allows("get", overrides, namespace)
        );
        Ok((creates && deletes).then(|| (namespace.to_owned(), reads)))
    };
    // The namespaces in which a version can be kept, each with whether its overrides may be read.
    let open: BTreeMap<_, _> = map_at_once(namespaces, &rights)
        .await?
        .into_iter()
        .flatten()
        .collect();
    let was_held = |Covered { key, clusters, .. }: &&Covered| {
        clusters.iter().any(|cluster| {
            reader
                .snapshot
                .work(key, cluster)
                .is_some_and(Work::is_suspended)
        })
    };
    let (mut held, mut current): (Vec<_>, Vec<_>) = placed(coverage)
        .filter(|covered| open.contains_key(&covered.key.namespace))
        .partition(was_held);

    let mut versions = Vec::new();
    for earlier in backend
        .store
        .standing_pauses()
        .await?
        .iter()
        .filter(|other| other.id < record.id)
    {
        let holds = |Covered { key, clusters, .. }: &Covered| {
            let ledger = reader.snapshot.ledger_of(key);
            ledger
                .pauses
                .get(&earlier.id)
                .is_some_and(|held_in| clusters.iter().all(|cluster| held_in.contains(cluster)))
        };
        let keys = held
            .iter()
            .filter(|covered| holds(covered))
            .map(|covered| covered.key.clone())
            .collect();
        let mut inherited = load(&plane, std::slice::from_ref(earlier), &keys)
            .await
            .unwrap_or_default();
        inherited.retain(|key, _| keys.contains(key));
        held.retain(|covered| !inherited.contains_key(&covered.key));
        versions.extend(inherited.into_values());
    }
    let copies = held.iter().flat_map(|covered| {
        covered
            .clusters
            .iter()
            .map(|cluster| (covered.key.clone(), cluster.clone()))
    });
    reader.read_live(copies.collect(), false).await;
    for (key, template) in templates {
        reader.set_template(&key, Some(template).into());
    }
    let snapshot = &reader.snapshot;
    current.extend(
        held.into_iter()
            .filter(|covered| has_nothing_pending(snapshot, covered)),
    );
    versions.extend(
        current
            .into_iter()
            .filter_map(|Covered { key, clusters, .. }| {
                Some(Version::of(
                    snapshot,
                    key,
                    snapshot.template(key)?,
                    clusters,
                    open[&key.namespace],
                ))
            }),
    );
    Ok(versions)
}

fn has_nothing_pending(snapshot: &Snapshot, Covered { key, clusters, .. }: &Covered) -> bool {
    clusters.iter().all(|cluster| {
        let copy = snapshot
            .live
            .get(key, cluster)
            .zip(snapshot.work(key, cluster));
        copy.is_some_and(|(live, work)| differences(live, work.manifest()).is_empty())
            && snapshot.next_manifest(key, cluster).is_none()
    })
}

/// The Secrets, each with the sorted keys of the templates in it.
fn bundles(pause_id: &str, mut versions: Vec<Version>) -> Result<Vec<(Value, Vec<Key>)>> {
    versions.sort_by(|a, b| (&a.key.namespace, &a.key).cmp(&(&b.key.namespace, &b.key)));
    let mut groups: Vec<(Vec<u8>, Vec<Key>)> = Vec::new();
    for version in versions {
        let json = serde_json::to_vec(&version).map_err(Error::internal)?;
        match groups.last_mut() {
            Some((text, keys))
                if keys[0].namespace == version.key.namespace
                    && text.len() + json.len() <= BUNDLE_BYTES =>
            {
                text.extend(json);
                keys.push(version.key);
            }
            _ => groups.push((json, vec![version.key])),
        }
    }
    let secret = |((text, keys), number): ((Vec<u8>, Vec<Key>), usize)| {
        let packed = zstd::encode_all(&*text, 0).map_err(Error::internal)?;
        let mut secret = SECRETS.stub(
            home(&keys[0].namespace),
            &format!("paused-{pause_id}-{number}"),
        );
        // With the first label, no policy claims it, however broad.
        secret["metadata"]["labels"] = json!({CLAIMED_BY: GATEWAY, PAUSE_LABEL: pause_id});
        json_patch::merge(
            &mut secret,
            &json!({"type": SECRET_TYPE, "immutable": true, "data": {DATA_KEY: STANDARD.encode(packed)}}),
        );
        Ok((secret, keys))
    };
    groups.into_iter().zip(1..).map(secret).collect()
}

/// What these pauses have kept in the namespaces of `keys`. Where several have a template, the oldest counts.
pub async fn load(
    plane: &Api,
    records: &[PauseRecord],
    keys: &BTreeSet<Key>,
) -> Result<BTreeMap<Key, Version>> {
    let namespaces: BTreeSet<_> = keys.iter().map(|key| home(&key.namespace)).collect();
    let mut records = Vec::from_iter(records);
    records.sort_by(|a, b| b.id.cmp(&a.id));
    let secrets = records
        .iter()
        .flat_map(|record| &record.terms.kept)
        .flat_map(|kept| &kept.secrets);
    let secrets =
        secrets.filter(|(key, uid)| uid.is_some() && namespaces.contains(key.namespace.as_str()));
    let read = async |(key, uid): &(Key, Option<String>)| {
        let secret = plane
            .lookup(key)
            .await?
            .filter(|secret| uid.as_deref() == Some(secret.uid()));
        secret.as_ref().and_then(unpack).ok_or_else(|| {
            let message = format!(
                "{key}, which had the version that was paused, has been deleted or replaced; apply that version's manifests yourself"
            );
            refusal(Code::NoKeptVersion.about(key, CONTROL_PLANE, message))
        })
    };
    let versions = map_at_once(Vec::from_iter(secrets), &read)
        .await?
        .into_iter()
        .flatten();
    Ok(versions
        .map(|version| (version.key.clone(), version))
        .collect())
}

/// It gives no cause, since a parser's error may quote a value.
fn unpack(secret: &Value) -> Option<Vec<Version>> {
    let packed = STANDARD.decode(secret["data"][DATA_KEY].as_str()?).ok()?;
    let text = zstd::decode_all(&*packed).ok()?;
    let versions = serde_json::Deserializer::from_slice(&text).into_iter();
    versions.collect::<Result<_, _>>().ok()
}

/// Whether an ended pause is too old for anyone to return to, or to ask after.
pub fn has_lapsed(record: &PauseRecord) -> bool {
    let age = |ended: Timestamp| Timestamp::now().unix_nanos() - ended.unix_nanos();
    record
        .ended_at
        .is_some_and(|ended| age(ended) > RETENTION.as_nanos().cast_signed())
}

/// Those of the ended pauses, the last to end first, whose version no rollback can want.
pub fn spent(ended: &[PauseRecord]) -> Vec<&PauseRecord> {
    let mut counts = BTreeMap::<_, usize>::new();
    let is_spent = |record: &&PauseRecord| {
        record.terms.rollout.is_none() || has_lapsed(record) || {
            let count = counts
                .entry(record.terms.target.key().cloned())
                .or_default();
            *count += 1;
            *count > KEPT_PER_TARGET
        }
    };
    ended.iter().filter(is_spent).collect()
}

#[cfg(test)]
mod tests {
    use model::kinds::{CLUSTER_ROLES, CONFIG_MAPS};

    use super::*;

    #[test]
    fn each_version_stays_in_its_own_namespace_in_a_secret_that_fits() {
        let version = |kind, namespace, name| {
            let key = Key::new(kind, namespace, name);
            let mut template = key.stub();
            template["data"] = json!({"text": "x".repeat(BUNDLE_BYTES / 3)});
            Version::of(&Snapshot::default(), &key, &template, &[], true)
        };
        let maps = [("a", "1"), ("b", "2"), ("a", "3"), ("a", "4")]
            .map(|(namespace, name)| version(&CONFIG_MAPS, namespace, name));
        let bundles = bundles(
            "id",
            [&maps[..], &[version(&CLUSTER_ROLES, "", "5")]].concat(),
        )
        .unwrap();
        let contents = bundles.iter().map(|(secret, _)| {
            let names: String = unpack(secret)
                .unwrap()
                .into_iter()
                .map(|version| version.key.name)
                .collect();
            format!("{}:{names}", secret.namespace())
        });
        assert_eq!(
            Vec::from_iter(contents),
            ["karmada-system:5", "a:13", "a:4", "b:2"]
        );
    }

    #[test]
    fn a_version_outlasts_its_pause_only_after_a_rollout_and_only_for_so_long() {
        const DAY_MS: i64 = 24 * 3600 * 1000;
        let now = i64::try_from(Timestamp::now().unix_nanos() / 1_000_000).unwrap();
        let ended = |id: &str, rollout: Option<&str>, days: i64| {
            let terms = json!({"owner": {"user": "a", "groups": [], "impersonated": true}, "reason": "", "target": "everything", "reach": {"only": []},
                "coverage": Coverage::default(), "rollout": rollout});
            PauseRecord {
                id: id.to_owned(),
                terms: serde_json::from_value(terms).unwrap(),
                created_at: None,
                expires_at: None,
                ended_at: Some(Timestamp::from_unix_millis(now - days * DAY_MS)),
            }
        };
        let ids = |records: &[PauseRecord]| {
            Vec::from_iter(spent(records).into_iter().map(|record| record.id.clone()))
        };
        let ages = [
            ended("resumed", None, 0),
            ended("recent", Some("job"), 6),
            ended("old", Some("job"), 8),
        ];
        assert_eq!(ids(&ages), ["resumed", "old"]);
        assert_eq!(
            ids(&["1", "2", "3", "4", "5", "6"].map(|id| ended(id, Some("job"), 0))),
            ["6"]
        );
    }
}
