//! What the tests share.

mod adopted;
mod app;
mod client;
mod kubectl;
mod movable;
mod propagated;
mod suite;
mod tap;
mod team;
mod watcher;
mod wire;
mod world;

pub use anyhow::Result;
pub use karmada_gateway_sandbox::wait;
pub use serde_json::{Value, json};

pub use self::adopted::{Adopted, containers, deployment, of_containers, run_client, variables};
pub use self::app::{App, OTHER_PASSWORD, PASSWORD};
pub use self::client::{Client, Messages, Transport, problem_in};
pub use self::kubectl::{ALL_MEMBERS, Kubectl, PLANE};
pub use self::movable::{Movable, divided, listed_in, workload};
pub use self::propagated::Propagated;
pub use self::suite::{Phase, RPCS, Suite};
pub(crate) use self::suite::{each, rpcs, tests};
pub use self::tap::{Fault, Mishap, Tap};
pub use self::team::{Team, rbac};
pub use self::watcher::Watcher;
pub use self::wire::Wire;
pub use self::world::{BINARY, Database, MEMBERS, World};

/// The string at `pointer` in each element of a JSON array.
pub fn column<'a>(rows: &'a Value, pointer: &str) -> Vec<&'a str> {
    let rows = rows
        .as_array()
        .unwrap_or_else(|| panic!("not an array: {rows}"));
    rows.iter()
        .map(|row| {
            row.pointer(pointer)
                .and_then(Value::as_str)
                .unwrap_or_default()
        })
        .collect()
}

pub trait Every: Iterator + Sized {
    /// Like `all`, but false if there is nothing to test.
    fn every(self, test: impl FnMut(Self::Item) -> bool) -> bool {
        let mut items = self.peekable();
        items.peek().is_some() && items.all(test)
    }
}

impl<T: Iterator> Every for T {}

/// The words of each line.
pub fn words(text: &str) -> Vec<Vec<String>> {
    text.lines()
        .map(|line| line.split_whitespace().map(str::to_owned).collect())
        .collect()
}

/// The element of a JSON array that has this `name`.
#[track_caller]
pub fn named<'a>(rows: &'a Value, name: &str) -> &'a Value {
    let found = rows
        .as_array()
        .into_iter()
        .flatten()
        .find(|row| row["name"] == name);
    found.unwrap_or_else(|| panic!("{name} is not in {rows}"))
}

#[track_caller]
pub fn assert_mentions(text: &(impl ToString + ?Sized), part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in {text}");
}

/// `base`, with the fields of `changes` in place of its own.
pub fn with(base: &Value, changes: Value) -> Value {
    let mut merged = base.clone();
    merged
        .as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    merged
}

#[track_caller]
pub fn assert_problem(problem: &Value, status: u16, reason: &str, mentions: &str) {
    assert_eq!(
        (&problem["status"], &problem["reason"]),
        (&json!(status), &json!(reason)),
        "{problem}"
    );
    assert!(
        problem["detail"].as_str().unwrap().contains(mentions),
        "{mentions:?} is not in {problem}"
    );
}
