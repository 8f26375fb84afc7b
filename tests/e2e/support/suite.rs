//! The harness: it starts the fleet once, runs the tests on it, and stops it.
//!
//! A test with `on_real_karmada` in its name is reported as ignored on the stand-in, and so is one that needs what the machine lacks.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::{Arc, Mutex};

use futures::future::LocalBoxFuture;
use karmada_gateway_sandbox::Mode;
use libtest_mimic::{Arguments, Trial};
use tokio::sync::OnceCell;

use super::client::Messages;
use super::{Client, Result, Value, World};

/// The tests mostly wait for controllers, so more of them run than there are cores.
const THREADS: usize = 4;

type Test = Box<dyn for<'a> FnOnce(&'a World) -> LocalBoxFuture<'a, Result<()>> + Send>;

type Rpc = for<'a> fn(&'a Client, Value) -> LocalBoxFuture<'a, Result<Messages, Value>>;

pub static RPCS: Mutex<BTreeMap<&str, Rpc>> = Mutex::new(BTreeMap::new());

/// When a test runs.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Phase {
    #[default]
    SideBySide,
    /// One at a time, because it changes what the whole fleet shares.
    Alone,
    /// Last, because it looks at what the others have left.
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
        $suite.add(module_path!(), stringify!($test).into(), Box::new(|world| Box::pin($test(world))));
    )*};
}

/// Registers `async fn(&World, Variant)` tests, once for each variant.
macro_rules! each {
    ($suite:ident, $variants:expr, [$($test:ident),* $(,)?]) => {$(
        for variant in $variants {
            let name = format!("{}::{}", stringify!($test), format!("{variant:?}").to_lowercase());
            $suite.add(module_path!(), name, Box::new(move |world| Box::pin($test(world, variant))));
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
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let world = Arc::new(OnceCell::new());
        let trials = self.tests.into_iter().map(|(phase, name, test)| {
            let (runtime, world) = (runtime.handle().clone(), world.clone());
            let is_skipped = self.unrunnable.iter().any(|part| name.contains(part));
            let trial = Trial::test(name, move || {
                let outcome = runtime.block_on(async {
                    match world.get_or_init(World::start).await {
                        Ok(world) => test(world).await,
                        Err(error) => anyhow::bail!("the fleet did not start: {error:#}"),
                    }
                });
                outcome.map_err(|error| format!("{error:#}").into())
            });
            (phase, trial.with_ignored_flag(is_skipped))
        });
        let mut trials: Vec<_> = trials.collect();
        let conclusions = [Phase::SideBySide, Phase::Alone, Phase::Closing].map(|phase| {
            let due = trials
                .extract_if(.., |(it, _)| *it == phase)
                .map(|(_, trial)| trial);
            let test_threads = if phase == Phase::Alone {
                Some(1)
            } else {
                arguments.test_threads
            };
            libtest_mimic::run(
                &Arguments {
                    test_threads,
                    ..arguments.clone()
                },
                due.collect(),
            )
        });
        if world.initialized() {
            println!("end-to-end mode: {}", Mode::from_env());
        }
        let _context = runtime.enter();
        drop(world);
        let worst = conclusions
            .iter()
            .find(|conclusion| conclusion.has_failed());
        worst.unwrap_or(&conclusions[0]).exit_code()
    }
}
