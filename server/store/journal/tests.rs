//! The journal, and the deliveries and duties that follow it, on both databases.

use std::time::Duration;

use futures::future::join_all;
use karmada_gateway_proto::v1::JobState;
use karmada_gateway_sandbox::{Postgres, wait};
use serde_json::Value;

use super::*;
use crate::store::tests::caller;
use crate::store::{JobStatus, JobUpdate, NewJob, Progress, Submission, Turn};

const HOUR: Duration = Duration::from_secs(3600);

/// In one test for each database, because a PostgreSQL server is slow to start.
async fn all_hold(fresh: impl AsyncFn() -> Store) {
    each_change_of_state_is_journaled_once(fresh().await).await;
    a_reader_misses_none_of_many_concurrent_changes(fresh().await).await;
    a_webhook_gets_what_it_wants_from_its_start_on(fresh().await).await;
    a_rejected_entry_lets_later_ones_pass_and_is_kept(fresh().await).await;
    one_replica_has_the_turn_and_inherits_its_memory(fresh().await).await;
    pruning_is_noticed_and_numbers_go_on(fresh().await).await;
}

#[tokio::test]
async fn on_sqlite() {
    let dir = tempfile::tempdir().unwrap();
    all_hold(async || {
        let own = tempfile::tempdir_in(&dir).unwrap().keep();
        Store::sqlite(&own).await.unwrap()
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn on_postgres() {
    let server = Postgres::start().await.unwrap();
    all_hold(async || {
        let url = server.create_database().await.unwrap();
        Store::postgres(&url).await.unwrap()
    })
    .await;
}

async fn add(store: &Store, waits_first: bool) -> String {
    let job = NewJob {
        kind: "move",
        clusters: vec!["member1".into()],
        waits_first,
        ..NewJob::default()
    };
    match store
        .submit(
            &caller("ann"),
            None,
            &Value::Null,
            &job,
            &Progress::default(),
        )
        .await
        .unwrap()
    {
        Submission::Recorded { id } => id,
        refusal => panic!("{refusal:?}"),
    }
}

async fn each_change_of_state_is_journaled_once(store: Store) {
    let id = add(&store, true).await;
    assert_eq!(
        store.waiting_jobs().await.unwrap(),
        [("move".to_owned(), 1)].into()
    );
    for dry_run in [true, false] {
        let approve = |job: &mut JobStatus| {
            job.state = JobState::Queued;
            Ok("approved".to_owned())
        };
        store.steer(&id, dry_run, approve).await.unwrap();
    }
    assert!(store.waiting_jobs().await.unwrap().is_empty());
    let lease = store.claim(&["move"], HOUR).await.unwrap().unwrap().lease;
    for (state, message) in [
        (Some(JobState::Running), "started"),
        (None, "a step"),
        (Some(JobState::Running), "resumed"),
        (Some(JobState::Failed), "failed: \0"),
    ] {
        let update = JobUpdate {
            state,
            ..JobUpdate::event(message)
        };
        store.record(&lease, "", &update).await.unwrap().unwrap();
    }
    store.remark(&id, "rolled back").await.unwrap();

    let entries = store.journal(0).await.unwrap();
    let told: Vec<_> = entries
        .iter()
        .map(|entry| match &entry.happening {
            Happening::Job(job) => (job.id, entry.event.as_str(), job.message.as_str()),
            other => panic!("{other:?}"),
        })
        .collect();
    let expected = [
        (1, "job.waiting", "requested by ann"),
        (2, "job.queued", "approved"),
        (3, "job.running", "started"),
        (4, "job.failed", "failed: \u{fffd}"),
    ];
    assert_eq!(told, expected);
    assert_eq!(store.journal_position(None).await.unwrap(), 4);
    assert_eq!(
        store.journal_position(Some(entries[0].time)).await.unwrap(),
        0
    );
}

async fn a_reader_misses_none_of_many_concurrent_changes(store: Store) {
    const JOBS: usize = 200;
    let write = join_all((0..JOBS).map(|_| {
        let store = store.clone();
        tokio::spawn(async move { add(&store, false).await })
    }));
    let read = async {
        let mut seen = Vec::new();
        while seen.len() < JOBS {
            // Unlike `journal`, this does not give up while it queues behind the writers.
            let select = query_scalar("SELECT subject FROM journal WHERE id > $1 ORDER BY id");
            let more: Vec<String> = select
                .bind(seen.len() as i64)
                .fetch_all(&store.pool)
                .await
                .unwrap();
            seen.extend(more);
        }
        seen
    };
    let (written, mut seen) = tokio::join!(write, read);
    let mut written: Vec<_> = written.into_iter().map(Result::unwrap).collect();
    written.sort();
    seen.sort();
    assert_eq!(seen, written);
}

async fn delivery_turn(store: &Store) -> Option<Turn<u32>> {
    store
        .take_delivery_turn("hook", Duration::ZERO)
        .await
        .unwrap()
}

async fn next(store: &Store, turn: &Turn<u32>) -> Option<Entry> {
    let events = ["job.waiting", "pause.overdue"].map(str::to_owned);
    store.next_delivery(turn, &events).await.unwrap()
}

async fn a_webhook_gets_what_it_wants_from_its_start_on(store: Store) {
    add(&store, true).await;
    store.add_duty("hook").await.unwrap();
    assert!(delivery_turn(&store).await.is_none());

    add(&store, false).await;
    let waiting = add(&store, true).await;
    let pause = Pause {
        id: "p".into(),
        reason: "\0".into(),
        ..Pause::default()
    };
    store.journal_pause("pause.overdue", &pause).await.unwrap();
    // As a restart does.
    store.add_duty("hook").await.unwrap();
    let turn = delivery_turn(&store).await.unwrap();
    let first = next(&store, &turn).await.unwrap();
    assert_eq!(first.subject, waiting);
    assert_eq!(
        store.backlogs().await.unwrap(),
        [("hook".to_owned(), 2)].into()
    );
    assert_eq!(next(&store, &turn).await.unwrap(), first);
    store.mark_delivered(&turn, &first).await.unwrap();
    let second = next(&store, &turn).await.unwrap();
    assert_eq!(second.happening, Happening::Pause(pause.into()));
    store.mark_delivered(&turn, &second).await.unwrap();
    assert_eq!(next(&store, &turn).await, None);
    assert!(delivery_turn(&store).await.is_none());
}

async fn a_rejected_entry_lets_later_ones_pass_and_is_kept(store: Store) {
    store.add_duty("hook").await.unwrap();
    add(&store, true).await;
    add(&store, true).await;
    let turn = delivery_turn(&store).await.unwrap();
    let mut tried = Vec::new();
    for _ in 0..5 {
        let entry = next(&store, &turn).await.unwrap();
        tried.push(entry.id);
        match entry.id {
            1 => store.mark_rejected(&turn, &entry).await.unwrap(),
            _ => store.mark_delivered(&turn, &entry).await.unwrap(),
        }
    }
    assert_eq!(tried, [1, 1, 1, 2, 1]);
}

async fn one_replica_has_the_turn_and_inherits_its_memory(store: Store) {
    store.add_duty("watch").await.unwrap();
    let take = async || store.take_turn::<u32>("watch", HOUR).await.unwrap();
    let mut turns: Vec<_> = join_all((0..8).map(|_| take()))
        .await
        .into_iter()
        .flatten()
        .collect();
    assert_eq!(turns.len(), 1);
    let first = &mut turns[0];
    first.memory = 7;
    assert!(store.hold_turn(first, Duration::ZERO).await.unwrap());
    assert_eq!(take().await.unwrap().memory, 7);
    assert!(!store.hold_turn(first, Duration::ZERO).await.unwrap());
    assert!(take().await.is_none());
}

async fn pruning_is_noticed_and_numbers_go_on(store: Store) {
    store.add_duty("hook").await.unwrap();
    for _ in 0..3 {
        add(&store, true).await;
    }
    let turn = delivery_turn(&store).await.unwrap();
    next(&store, &turn).await.unwrap();
    assert_eq!(store.prune_journal(HOUR).await.unwrap(), 0);
    assert_eq!(store.journal(0).await.unwrap().len(), 3);

    let newest = store.journal(2).await.unwrap()[0].time;
    let has_aged = || async {
        Ok((Timestamp::now().unix_nanos() > newest.unix_nanos() + 2_000_000).then_some(()))
    };
    wait::until("the clock to tick", has_aged).await.unwrap();
    assert_eq!(store.prune_journal(Duration::ZERO).await.unwrap(), 2);
    assert_eq!(store.journal(1).await.unwrap_err().reason, Reason::Expired);
    add(&store, true).await;
    let ids: Vec<_> = store
        .journal(2)
        .await
        .unwrap()
        .iter()
        .map(|entry| entry.id)
        .collect();
    assert_eq!(ids, [3, 4]);
}
