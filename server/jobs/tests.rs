//! The runner, on a kind of job that does as a script says.

use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;
use karmada_gateway_proto::v1::JobState;
use karmada_gateway_sandbox::wait;
use serde_json::json;
use tokio::task::JoinHandle;

use super::*;
use crate::store::JobStatus;
use crate::store::tests::{caller, job};

/// What happens the first time that an action, such as `run b` or `undo a`, is reached.
#[derive(Clone, Copy)]
enum Twist {
    Fail(Reason),
    Panic,
    Hang,
}

struct Script {
    twists: Mutex<Vec<(&'static str, Twist)>>,
    trace: Mutex<Vec<String>>,
}

impl Script {
    async fn act(&self, action: String) -> Result<()> {
        let twist = self
            .twists
            .lock()
            .unwrap()
            .extract_if(.., |(at, _)| *at == action)
            .next();
        self.trace.lock().unwrap().push(action);
        match twist.map(|(_, twist)| twist) {
            Some(Twist::Fail(reason)) => Err(reason.because("as scripted")),
            Some(Twist::Panic) => panic!("as scripted"),
            Some(Twist::Hang) => std::future::pending().await,
            None => Ok(()),
        }
    }
}

#[async_trait]
impl JobKind for Script {
    fn name(&self) -> &'static str {
        "script"
    }

    fn point_of_no_return(&self) -> Option<String> {
        Some("c".to_owned())
    }

    async fn run(&self, context: &Context) -> Result<Flow> {
        self.act(format!("run {}", context.step))
            .await
            .map(|()| Flow::Next)
    }

    async fn undo(&self, context: &Context) -> Result<bool> {
        self.act(format!("undo {}", context.step))
            .await
            .map(|()| true)
    }
}

struct Bench {
    store: Store,
    script: Arc<Script>,
    id: String,
    _dir: tempfile::TempDir,
}

impl Bench {
    async fn new(twists: &[(&'static str, Twist)]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::sqlite(dir.path()).await.unwrap();
        let script = Arc::new(Script {
            twists: Mutex::new(twists.into()),
            trace: Mutex::default(),
        });
        let (job, progress) = (
            job("script", "member1", &["object"]),
            pending_steps(["a", "b", "c"].map(String::from)),
        );
        let submission = store
            .submit(&caller("alice"), None, &json!({}), &job, &progress)
            .await
            .unwrap();
        let Submission::Recorded { id } = submission else {
            panic!("{submission:?}")
        };
        Self {
            store,
            script,
            id,
            _dir: dir,
        }
    }

    fn start_runner(&self, lease: Duration) -> (JoinHandle<()>, CancellationToken) {
        let shutdown = CancellationToken::new();
        let runner = Runner::new(
            self.store.clone(),
            Kinds::new(vec![self.script.clone()]),
            lease,
            shutdown.clone(),
        );
        (tokio::spawn(runner.run()), shutdown)
    }

    async fn job(&self) -> Job {
        self.store.job(&self.id).await.unwrap().unwrap()
    }

    fn trace(&self) -> String {
        self.script.trace.lock().unwrap().join(", ")
    }

    async fn reach(&self, action: &str) {
        wait::until(action, || async {
            Ok(self.trace().ends_with(action).then_some(()))
        })
        .await
        .unwrap();
    }

    async fn run_to_end(&self) -> Job {
        self.start_runner(HOUR);
        let ended = || async {
            Ok(self
                .store
                .job(&self.id)
                .await?
                .filter(|job| job.state().is_final()))
        };
        wait::until("the job to end", ended).await.unwrap()
    }
}

const HOUR: Duration = Duration::from_secs(3600);

fn step_states(job: &Job) -> Vec<StepState> {
    job.steps.iter().map(Step::state).collect()
}

#[tokio::test]
async fn a_transient_error_is_retried_and_nothing_is_undone() {
    // An API server that is starting gives the second.
    for reason in [Reason::Unreachable, Reason::Forbidden] {
        let bench = Bench::new(&[("run b", Twist::Fail(reason))]).await;
        assert_eq!(bench.run_to_end().await.state(), JobState::Succeeded);
        assert_eq!(bench.trace(), "run a, run b, run b, run c");
    }
}

#[tokio::test]
async fn a_failure_or_a_panic_undoes_what_ran_in_reverse() {
    for (twist, reason) in [
        (Twist::Fail(Reason::Invalid), "INVALID"),
        (Twist::Panic, "INTERNAL"),
    ] {
        let bench = Bench::new(&[("run b", twist)]).await;
        let job = bench.run_to_end().await;
        assert_eq!(bench.trace(), "run a, run b, undo b, undo a");
        assert_eq!(
            step_states(&job),
            [StepState::Undone, StepState::Failed, StepState::Pending]
        );
        assert_eq!(
            (job.state(), &job.error.unwrap().reason[..]),
            (JobState::Failed, reason)
        );
    }
}

#[tokio::test]
async fn a_failed_undo_is_reported_spares_the_earlier_steps_and_is_tried_again() {
    let bench = Bench::new(&[
        ("run c", Twist::Fail(Reason::Refused)),
        ("undo b", Twist::Fail(Reason::Invalid)),
        ("undo b", Twist::Hang),
    ])
    .await;
    let (runner, shutdown) = bench.start_runner(HOUR);
    bench.reach("undo b, undo c, undo b").await;
    let job = bench.job().await;
    assert_eq!(
        bench.trace(),
        "run a, run b, run c, undo c, undo b, undo c, undo b"
    );
    assert_eq!(
        (job.state(), job.still_undoing, job.ended_at.is_some()),
        (JobState::Failed, true, true)
    );
    let error = job.error.unwrap();
    assert_eq!(
        error.detail,
        "as scripted; its b step is not undone yet: as scripted"
    );
    assert_eq!(
        Vec::from_iter(error.findings.iter().map(|found| &found.code)),
        ["STILL_ARMED"]
    );
    assert_eq!(bench.store.locks().await.unwrap().len(), 1);

    shutdown.cancel();
    runner.await.unwrap();
    bench.start_runner(HOUR);
    let undone = || async { Ok(Some(bench.job().await).filter(|job| !job.still_undoing)) };
    let job = wait::until("the undo", undone).await.unwrap();
    assert_eq!(
        step_states(&job),
        [StepState::Undone, StepState::Undone, StepState::Failed]
    );
    let error = job.error.unwrap();
    assert_eq!((&*error.detail, error.findings), ("as scripted", vec![]));
    assert_eq!(bench.store.locks().await.unwrap().len(), 0);
}

#[tokio::test]
async fn a_job_that_is_cancelled_before_it_begins_undoes_nothing() {
    let bench = Bench::new(&[]).await;
    let cancel = |job: &mut JobStatus| Ok(job.cancelled_by.insert("bob".to_owned()).clone());
    bench.store.steer(&bench.id, false, cancel).await.unwrap();
    assert_eq!(bench.run_to_end().await.state(), JobState::Cancelled);
    assert_eq!(bench.trace(), "");
}

#[tokio::test]
async fn a_stopping_runner_hands_its_job_over_without_waiting_for_the_lease() {
    let bench = Bench::new(&[("run b", Twist::Hang)]).await;
    let (runner, shutdown) = bench.start_runner(HOUR);
    bench.reach("run b").await;
    shutdown.cancel();
    runner.await.unwrap();
    assert_eq!(bench.run_to_end().await.state(), JobState::Succeeded);
    assert_eq!(bench.trace(), "run a, run b, run b, run c");
}

#[tokio::test]
async fn a_runner_that_dies_while_undoing_is_followed_by_one_that_goes_on_undoing() {
    let bench = Bench::new(&[
        ("run c", Twist::Fail(Reason::Refused)),
        ("undo a", Twist::Hang),
    ])
    .await;
    let (runner, _) = bench.start_runner(Duration::from_secs(2));
    bench.reach("undo a").await;
    runner.abort();
    let job = bench.run_to_end().await;
    assert_eq!(
        step_states(&job),
        [StepState::Undone, StepState::Undone, StepState::Failed]
    );
    let trace = bench.trace();
    let (_, after_the_death) = trace.split_once("undo a").unwrap();
    assert!(
        after_the_death.ends_with("undo a") && !after_the_death.contains("run"),
        "{trace}"
    );
}
