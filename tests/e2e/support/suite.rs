//! The harness: it starts the fleets, runs the tests on them, and stops them.
//!
//! A test with `on_real_karmada` in its name is reported as ignored on the stand-in, and so is one that needs what the machine lacks.

use std::collections::BTreeMap;
use std::panic::resume_unwind;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use futures::future::LocalBoxFuture;
use karmada_gateway_sandbox::Mode;
use libtest_mimic::{Arguments, Failed, Trial};
use tokio::runtime::{Handle, Runtime};
use tokio::sync::OnceCell;

use super::client::Messages;
use super::{Client, Result, Value, World};

/// The tests mostly wait for controllers, so more of them run than there are cores.
const THREADS: usize = 4;

type Test = Arc<dyn for<'a> Fn(&'a World) -> LocalBoxFuture<'a, Result<()>> + Send + Sync>;

type Outcome = Result<(), Failed>;

type Rpc = for<'a> fn(&'a Client, Value) -> LocalBoxFuture<'a, Result<Messages, Value>>;

pub static RPCS: Mutex<BTreeMap<&str, Rpc>> = Mutex::new(BTreeMap::new());

/// When a test runs.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Phase {
    #[default]
    SideBySide,
    /// One at a time on a second fleet, because it changes what the whole fleet shares.
    Alone,
    /// Last and on both fleets, because it looks at what the others have left.
    Closing,
}

#[derive(Default)]
pub struct Suite {
    tests: Vec<(Phase, String, Test)>,
    /// That of the tests which are added from now on.
    pub phase: Phase,
    /// Parts of the names of the tests that this machine cannot run.
    pub unrunnable: Vec<&'static str>,
}

/// Registers `async fn(&World)` tests.
macro_rules! tests {
    ($suite:ident, [$($test:ident),* $(,)?]) => {$(
        $suite.add(module_path!(), stringify!($test).into(), std::sync::Arc::new(|world| Box::pin($test(world))));
    )*};
}

/// Registers `async fn(&World, Variant)` tests, once for each variant.
macro_rules! each {
    ($suite:ident, $variants:expr, [$($test:ident),* $(,)?]) => {$(
        for variant in $variants {
            let name = format!("{}::{}", stringify!($test), format!("{variant:?}").to_lowercase());
            $suite.add(module_path!(), name, std::sync::Arc::new(move |world| Box::pin($test(world, variant))));
        }
    )*};
}

/// Tells the client the message types of RPCs, as `Name: Request => Answer`.
macro_rules! rpcs {
    ($($rpc:ident: $request:ident => $answer:ident),* $(,)?) => {$(
        $crate::support::RPCS.lock().unwrap().insert(stringify!($rpc), |client, request| {
            use karmada_gateway_proto::v1;
            Box::pin(client.grpc::<v1::$request, v1::$answer>(stringify!($rpc), request))
        });
    )*};
}

pub(crate) use {each, rpcs, tests};

impl Suite {
    pub fn add(&mut self, module: &str, name: String, test: Test) {
        self.tests.push((
            self.phase,
            format!("{}::{name}", module.trim_start_matches("e2e::")),
            test,
        ));
    }

    pub fn run(mut self) -> ExitCode {
        self.unrunnable
            .extend((Mode::from_env() != Mode::Real).then_some("on_real_karmada"));
        let mut arguments = Arguments::from_args();
        arguments.test_threads.get_or_insert(THREADS);
        let runtime = Runtime::new().unwrap();
        let fleets = [(); 2].map(|()| LazyWorld::new(&runtime));
        let (mut trials, mut queue) = (Vec::new(), Vec::new());
        for (phase, name, test) in self.tests {
            let is_skipped = self.unrunnable.iter().any(|part| name.contains(part));
            let [shared, exclusive] = fleets.clone();
            let trial = match phase {
                Phase::SideBySide => Trial::test(name, move || shared.run(test)),
                Phase::Alone => {
                    let (sender, receiver) = mpsc::channel::<thread::Result<Outcome>>();
                    // It runs from the queue, and its trial only reports the outcome.
                    let report = move || {
                        receiver
                            .recv()?
                            .unwrap_or_else(|panic| resume_unwind(panic))
                    };
                    let trial = Trial::test(name, report).with_ignored_flag(is_skipped);
                    if !(arguments.list
                        || arguments.is_filtered_out(&trial)
                        || arguments.is_ignored(&trial))
                    {
                        queue.push(move || {
                            _ = sender.send(thread::spawn(move || exclusive.run(test)).join())
                        });
                    }
                    trial
                }
                Phase::Closing => Trial::test(name, move || {
                    if exclusive.has_started() {
                        exclusive.run(test.clone())?;
                    }
                    shared.run(test)
                }),
            };
            trials.push((phase, trial.with_ignored_flag(is_skipped)));
        }
        let conclusions = thread::scope(|scope| {
            let alone = scope.spawn(|| queue.into_iter().for_each(|run| run()));
            if arguments.test_threads == Some(1) {
                _ = alone.join();
            }
            [Phase::SideBySide, Phase::Alone, Phase::Closing].map(|phase| {
                let due = trials.extract_if(.., |(it, _)| *it == phase);
                libtest_mimic::run(&arguments, due.map(|(_, trial)| trial).collect())
            })
        });
        if fleets.iter().any(LazyWorld::has_started) {
            println!("end-to-end mode: {}", Mode::from_env());
        }
        let _context = runtime.enter();
        drop(fleets);
        let worst = conclusions
            .iter()
            .find(|conclusion| conclusion.has_failed());
        worst.unwrap_or(&conclusions[0]).exit_code()
    }
}

/// A fleet that starts when a test first needs it.
#[derive(Clone)]
struct LazyWorld {
    runtime: Handle,
    world: Arc<OnceCell<Result<World>>>,
}

impl LazyWorld {
    fn new(runtime: &Runtime) -> Self {
        Self {
            runtime: runtime.handle().clone(),
            world: Arc::default(),
        }
    }

    fn has_started(&self) -> bool {
        self.world.initialized()
    }

    fn run(&self, test: Test) -> Outcome {
        let outcome = self.runtime.block_on(async {
            match self.world.get_or_init(World::start).await {
                Ok(world) => test(world).await,
                Err(error) => anyhow::bail!("the fleet did not start: {error:#}"),
            }
        });
        outcome.map_err(|error| format!("{error:#}").into())
    }
}
