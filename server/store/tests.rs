//! One suite, run on both databases.

use std::sync::{Arc, Mutex, Weak};

use futures::future::join_all;
use karmada_gateway_proto::v1::{AuditRecord, ObjectResult, ObjectState};
use karmada_gateway_sandbox::Postgres;
use serde_json::json;

use super::submit::Taken;
use super::*;
use crate::auth::Caller;

const HOUR: Duration = Duration::from_secs(3600);

/// One server for the tests that run at the same time; it stops with the last of them.
fn shared_postgres() -> Arc<Postgres> {
    static SHARED: Mutex<Weak<Postgres>> = Mutex::new(Weak::new());
    let mut shared = SHARED.lock().unwrap();
    let start = || {
        tokio::runtime::Runtime::new()
            .unwrap()
            .block_on(Postgres::start())
            .unwrap()
    };
    let server = shared.upgrade().unwrap_or_else(|| Arc::new(start()));
    *shared = Arc::downgrade(&server);
    server
}

macro_rules! on_both_databases {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use super::*;

            #[tokio::test]
            async fn sqlite() {
                let dir = tempfile::Builder::new().prefix("odd ?#% name").tempdir().unwrap();
                super::$test(Store::sqlite(dir.path()).await.unwrap()).await;
                assert!(dir.path().join("gateway.db").exists());
            }

            #[test]
            fn postgres() {
                let server = shared_postgres();
                tokio::runtime::Runtime::new().unwrap().block_on(async {
                    let url = server.create_database().await.unwrap();
                    super::$test(Store::postgres(&url).await.unwrap()).await;
                });
            }
        }
    )*};
}

on_both_databases!(
    a_job_reads_back_as_recorded,
    a_pause_stands_until_it_ends_and_is_overdue_after_its_ttl,
    one_of_many_workers_gets_a_job,
    a_worker_that_lost_its_lease_records_nothing,
    one_of_many_submissions_gets_an_object_until_its_job_ends,
    a_key_is_used_once_for_each_user,
    concurrent_events_are_numbered_without_gaps,
    filters_combine,
    a_waiting_job_is_claimed_only_once_it_is_steered,
    a_retry_needs_its_objects_back,
    one_callers_queue_does_not_hold_up_anothers,
    an_audit_record_keeps_its_outcome_and_is_found_by_its_target,
    only_what_has_ended_is_pruned,
);

async fn one_callers_queue_does_not_hold_up_anothers(store: Store) {
    for user in ["ann", "ann", "ann", "ben"] {
        add(&store, user, job("move", "member1", &[])).await;
    }
    let mut owners = Vec::new();
    for _ in 0..2 {
        owners.push(
            store
                .claim(&["move"], HOUR)
                .await
                .unwrap()
                .unwrap()
                .caller
                .user,
        );
    }
    owners.sort();
    assert_eq!(owners, ["ann", "ben"]);
}

fn record(id: &str, outcome: &str, age_ms: i64) -> AuditRecord {
    AuditRecord {
        id: id.into(),
        outcome: outcome.into(),
        time: Some(Timestamp::from_unix_millis(
            jiff::Timestamp::now().as_millisecond() - age_ms,
        )),
        target: Some((&json!({"name": format!("Ünï_{id}\0")})).into()),
        ..Default::default()
    }
}

async fn an_audit_record_keeps_its_outcome_and_is_found_by_its_target(store: Store) {
    // The last is a first write that timed out, and arrived after all.
    for outcome in ["STARTED", "OK", "STARTED"] {
        store.put_audit(&record("a", outcome, 0)).await.unwrap();
    }
    for (search, outcomes) in [
        ("üNÏ_A", &["OK"][..]),
        ("ün__", &[]),
        ("%", &[]),
        ("!", &[]),
    ] {
        let found = store
            .audit(
                &AuditFilter {
                    search: search.into(),
                    ..Default::default()
                },
                9,
            )
            .await
            .unwrap();
        assert_eq!(
            found
                .iter()
                .map(|record| &record.outcome)
                .collect::<Vec<_>>(),
            outcomes,
            "{search}"
        );
    }
}

async fn only_what_has_ended_is_pruned(store: Store) {
    for (id, age_ms) in [("old", 2 * 3_600_000), ("new", 0)] {
        store.put_audit(&record(id, "OK", age_ms)).await.unwrap();
    }
    assert_eq!(store.prune_audit(HOUR).await.unwrap(), 1);
    assert_eq!(
        store.audit(&AuditFilter::default(), 9).await.unwrap()[0].id,
        "new"
    );

    let mut ids = Vec::new();
    for kind in ["ended", "paused", "queued"] {
        ids.push(add(&store, "ann", job(kind, "member1", &[])).await);
    }
    finish_next(&store, "ended").await;
    finish_next(&store, "paused").await;
    store.put_pause(&ids[1], &(), None).await.unwrap();
    assert_eq!(store.prune_jobs(HOUR).await.unwrap(), 0);
    let pruned = || async { Ok((store.prune_jobs(Duration::ZERO).await? > 0).then_some(())) };
    karmada_gateway_sandbox::wait::until("the clock to tick", pruned)
        .await
        .unwrap();
    for (id, is_kept) in ids.iter().zip([false, true, true]) {
        assert_eq!(store.job(id).await.unwrap().is_some(), is_kept);
        assert_eq!(store.events(id, 0).await.unwrap().is_empty(), !is_kept);
    }
}

#[test]
fn a_database_from_a_newer_release_is_refused() {
    let server = shared_postgres();
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let url = server.create_database().await.unwrap();
        Store::check_postgres(&url).await.unwrap();
        let newer = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) VALUES (9999, '', true, '', 0)";
        sqlx::query(newer).execute(&Store::postgres(&url).await.unwrap().pool).await.unwrap();
        for refusal in [Store::postgres(&url).await.err(), Store::check_postgres(&url).await.err()] {
            assert!(format!("{:#}", refusal.unwrap()).contains("newer release"));
        }
    });
}

pub fn caller(user: &str) -> Caller {
    Caller {
        user: user.into(),
        groups: vec!["dev".into()],
        impersonated: true,
    }
}

pub fn job(kind: &'static str, cluster: &str, locks: &[&str]) -> NewJob {
    NewJob {
        kind,
        clusters: vec![cluster.into()],
        input: json!({"n": 1}),
        objects: vec![ObjectResult {
            cluster: cluster.into(),
            state: ObjectState::Pending.into(),
            ..Default::default()
        }],
        locks: locks.iter().map(|lock| (*lock).into()).collect(),
        ..NewJob::default()
    }
}

async fn submit(store: &Store, user: &str, key: Option<&str>, job: NewJob) -> Submission {
    store
        .submit(
            &caller(user),
            key,
            &json!({"nul": "\0"}),
            &job,
            &Progress::default(),
        )
        .await
        .unwrap()
}

async fn add(store: &Store, user: &str, job: NewJob) -> String {
    match submit(store, user, None, job).await {
        Submission::Recorded { id } => id,
        refusal => panic!("{refusal:?}"),
    }
}

async fn finish_next(store: &Store, kind: &str) {
    let lease = store.claim(&[kind], HOUR).await.unwrap().unwrap().lease;
    assert!(
        store
            .record(
                &lease,
                "",
                &JobUpdate {
                    state: Some(JobState::Failed),
                    ..JobUpdate::default()
                }
            )
            .await
            .unwrap()
            .is_some()
    );
}

async fn a_job_reads_back_as_recorded(store: Store) {
    let id = add(&store, "o'brien", job("move", "member1", &[])).await;
    let queued = store.job(&id).await.unwrap().unwrap();
    assert_eq!(
        (queued.state(), queued.started_at, queued.ended_at),
        (JobState::Queued, None, None)
    );
    assert!((jiff::Timestamp::now().as_second() - queued.created_at.unwrap().seconds).abs() < 600);

    assert!(store.claim(&["other"], HOUR).await.unwrap().is_none());
    let claim = store
        .claim(&["other", "move"], HOUR)
        .await
        .unwrap()
        .unwrap();
    assert_eq!(
        (claim.caller, claim.input),
        (caller("o'brien"), json!({"n": 1}))
    );
    let managed = ObjectResult {
        state: ObjectState::Managed.into(),
        ..Default::default()
    };
    let change = JobUpdate {
        state: Some(JobState::Succeeded),
        objects: vec![(0, managed.clone())],
        note: Some(("seen".into(), json!([1]))),
        ..JobUpdate::event("a\0b")
    };
    assert!(
        store
            .record(&claim.lease, "last", &change)
            .await
            .unwrap()
            .is_some()
    );

    let ended = store.job(&id).await.unwrap().unwrap();
    assert_eq!(
        (ended.state(), &ended.caller[..], &ended.objects[..]),
        (JobState::Succeeded, "o'brien", &[managed][..])
    );
    assert_eq!(json!(ended.request), json!({"nul": "\0"}));
    assert!(ended.created_at <= ended.started_at && ended.started_at <= ended.ended_at);
    assert_eq!(store.note(&id, "seen").await.unwrap(), Some(json!([1])));
    let event = &store.events(&id, 1).await.unwrap()[0];
    assert_eq!(
        (event.state(), &event.step[..], &event.message[..]),
        (JobState::Succeeded, "last", "a\u{fffd}b")
    );

    assert!(
        store
            .record(&claim.lease, "", &JobUpdate::event("after the end"))
            .await
            .unwrap()
            .is_none()
    );
    store.renew(&claim.lease, Duration::ZERO).await.unwrap();
    assert!(store.claim(&["move"], HOUR).await.unwrap().is_none());
}

async fn one_of_many_workers_gets_a_job(store: Store) {
    for _ in 0..5 {
        add(&store, "alice", job("move", "member1", &[])).await;
        let claims = join_all((0..8).map(|_| store.claim(&["move"], HOUR))).await;
        assert_eq!(claims.into_iter().filter_map(Result::unwrap).count(), 1);
    }
}

async fn a_worker_that_lost_its_lease_records_nothing(store: Store) {
    let id = add(&store, "alice", job("move", "member1", &[])).await;
    let old = store
        .claim(&["move"], Duration::ZERO)
        .await
        .unwrap()
        .unwrap()
        .lease;
    let new = store.claim(&["move"], HOUR).await.unwrap().unwrap().lease;
    let change = JobUpdate {
        state: Some(JobState::Failed),
        ..JobUpdate::event("from the old worker")
    };
    assert!(store.record(&old, "", &change).await.unwrap().is_none());
    assert!(store.renew(&old, HOUR).await.unwrap().is_none());
    assert_eq!(store.job_state(&id).await.unwrap(), Some(JobState::Queued));
    assert_eq!(store.events(&id, 1).await.unwrap(), []);
    assert!(store.renew(&new, HOUR).await.unwrap().is_some());
}

async fn one_of_many_submissions_gets_an_object_until_its_job_ends(store: Store) {
    let outcomes = join_all(
        (0..8).map(|_| submit(&store, "alice", None, job("move", "member1", &["b", "c"]))),
    )
    .await;
    let jobs = store.jobs(&JobFilter::default(), 10).await.unwrap();
    let refusal = Submission::Locked(Taken {
        object: "b".into(),
        by: Some(Holder {
            job: jobs[0].id.clone(),
            kind: "move".into(),
            state: JobState::Queued,
        }),
    });
    assert_eq!(
        (
            jobs.len(),
            outcomes
                .iter()
                .filter(|outcome| **outcome == refusal)
                .count()
        ),
        (1, 7)
    );

    assert_eq!(
        submit(&store, "alice", None, job("move", "member1", &["a", "b"])).await,
        refusal
    );
    finish_next(&store, "move").await;
    add(&store, "alice", job("move", "member1", &["a", "b"])).await;
}

async fn a_key_is_used_once_for_each_user(store: Store) {
    let outcomes =
        join_all((0..4).map(|_| submit(&store, "alice", Some("key"), job("move", "member1", &[]))))
            .await;
    assert_eq!(
        outcomes
            .iter()
            .filter(|outcome| **outcome == Submission::KeyTaken)
            .count(),
        3
    );
    let id = store.job_id_for_key("alice", "key").await.unwrap().unwrap();
    assert!(outcomes.contains(&Submission::Recorded { id }));
    assert_eq!(store.job_id_for_key("bob", "key").await.unwrap(), None);
    assert_ne!(
        submit(&store, "bob", Some("key"), job("move", "member1", &[])).await,
        Submission::KeyTaken
    );
}

async fn concurrent_events_are_numbered_without_gaps(store: Store) {
    let id = add(&store, "alice", job("move", "member1", &[])).await;
    let lease = store.claim(&["move"], HOUR).await.unwrap().unwrap().lease;
    let change = JobUpdate::event("step");
    join_all((0..20).map(|_| store.record(&lease, "", &change))).await;
    let ids: Vec<_> = store
        .events(&id, 0)
        .await
        .unwrap()
        .iter()
        .map(|event| event.id)
        .collect();
    assert_eq!(ids, Vec::from_iter(1..=21));
}

async fn filters_combine(store: Store) {
    let first = add(&store, "alice", job("move", "member1", &[])).await;
    finish_next(&store, "move").await;
    let second = add(&store, "bob", job("move", "member2", &[])).await;
    let third = add(&store, "alice", job("join", "member2", &[])).await;
    let [first, second, third] = [&first, &second, &third].map(String::as_str);
    let millis = async |id| {
        (store
            .job(id)
            .await
            .unwrap()
            .unwrap()
            .created_at
            .unwrap()
            .unix_nanos()
            / 1_000_000) as i64
    };
    let ids = async |filter| {
        store
            .jobs(&filter, 10)
            .await
            .unwrap()
            .into_iter()
            .map(|job| job.id)
            .collect::<Vec<_>>()
    };
    let all = JobFilter::default;

    assert_eq!(ids(all()).await, [third, second, first]);
    assert_eq!(
        ids(JobFilter {
            kinds: vec!["move".into()],
            ..all()
        })
        .await,
        [second, first]
    );
    assert_eq!(
        ids(JobFilter {
            states: vec![JobState::Failed, JobState::Running],
            ..all()
        })
        .await,
        [first]
    );
    assert_eq!(
        ids(JobFilter {
            callers: vec!["alice".into()],
            clusters: vec!["member2".into()],
            ..all()
        })
        .await,
        [third]
    );
    assert_eq!(
        ids(JobFilter {
            period: Period {
                before: Some((millis(second).await, second.into())),
                ..Period::default()
            },
            ..all()
        })
        .await,
        [first]
    );
    assert_eq!(
        ids(JobFilter {
            period: Period {
                since: Some(millis(first).await),
                until: Some(millis(third).await + 1),
                ..Period::default()
            },
            ..all()
        })
        .await
        .len(),
        3
    );
    assert!(
        ids(JobFilter {
            period: Period {
                until: Some(millis(first).await),
                ..Period::default()
            },
            ..all()
        })
        .await
        .is_empty()
    );
    assert!(
        ids(JobFilter {
            period: Period {
                since: Some(millis(third).await + 1),
                ..Period::default()
            },
            ..all()
        })
        .await
        .is_empty()
    );
    assert!(
        ids(JobFilter {
            callers: vec!["x' OR '1'='1".into()],
            ..all()
        })
        .await
        .is_empty()
    );
}

fn requeue(standing: &mut JobStatus) -> Result<String> {
    standing.state = JobState::Queued;
    Ok("requeued".to_owned())
}

async fn a_waiting_job_is_claimed_only_once_it_is_steered(store: Store) {
    let id = add(&store, "alice", job("move", "member1", &[])).await;
    let first = store
        .claim(&["move"], Duration::ZERO)
        .await
        .unwrap()
        .unwrap()
        .lease;
    let wait = JobUpdate {
        state: Some(JobState::Waiting),
        ..JobUpdate::default()
    };
    assert_eq!(
        store.record(&first, "", &wait).await.unwrap(),
        Some(Held::default())
    );
    store.steer(&id, true, requeue).await.unwrap();
    assert!(store.claim(&["move"], HOUR).await.unwrap().is_none());

    store.steer(&id, false, requeue).await.unwrap();
    assert_eq!(store.renew(&first, HOUR).await.unwrap(), None);
    let second = store.claim(&["move"], HOUR).await.unwrap().unwrap().lease;
    let cancel = |standing: &mut JobStatus| Ok(standing.cancelled_by.insert("bob".into()).clone());
    store.steer(&id, false, cancel).await.unwrap();
    let told = store
        .record(&second, "", &JobUpdate::default())
        .await
        .unwrap();
    assert_eq!(told.unwrap().cancelled_by.as_deref(), Some("bob"));
}

async fn a_retry_needs_its_objects_back(store: Store) {
    let id = add(&store, "alice", job("first", "member1", &["a", "b"])).await;
    finish_next(&store, "first").await;
    add(&store, "bob", job("second", "member1", &["b"])).await;
    let retry = |standing: &mut JobStatus| {
        standing.replanned = Some(Replanned {
            caller: caller("carol"),
            input: json!({"n": 2}),
            locks: ["a".into(), "b".into()].into(),
            findings: Vec::new(),
            planned: Planned::default(),
            objects: None,
        });
        requeue(standing)
    };
    assert_eq!(
        store.steer(&id, false, retry).await.unwrap_err().reason,
        Reason::ObjectBusy
    );
    finish_next(&store, "second").await;
    store.steer(&id, false, retry).await.unwrap();
    let retried = store.job(&id).await.unwrap().unwrap();
    assert_eq!(
        (retried.ended_at, &*retried.caller, &*retried.runs_as),
        (None, "alice", "carol")
    );
    assert!(matches!(
        submit(&store, "bob", None, job("third", "member1", &["a"])).await,
        Submission::Locked(_)
    ));
}

async fn a_pause_stands_until_it_ends_and_is_overdue_after_its_ttl(store: Store) {
    for (id, ttl) in [("a", None), ("b", Some(HOUR)), ("c", Some(Duration::ZERO))] {
        store.put_pause(id, &"first", ttl).await.unwrap();
    }
    store.put_pause("c", &"second", None).await.unwrap();
    let overdue = async || {
        store
            .overdue_pauses()
            .await
            .unwrap()
            .into_iter()
            .map(|(id, _)| id)
            .collect::<Vec<_>>()
    };
    assert_eq!(overdue().await, ["c"]);
    assert_eq!(
        store.pause::<String>("c").await.unwrap().unwrap().terms,
        "second"
    );

    store.end_pause("c", &"last").await.unwrap();
    store.forget_pause("a").await.unwrap();
    let standing = store.standing_pauses::<String>().await.unwrap();
    assert_eq!(
        standing
            .iter()
            .map(|record| (record.id.as_str(), record.expires_at.is_some()))
            .collect::<Vec<_>>(),
        [("b", true)]
    );
    assert_eq!(overdue().await, [""; 0]);
    assert!(
        store
            .pause::<String>("c")
            .await
            .unwrap()
            .unwrap()
            .ended_at
            .is_some()
    );
}
