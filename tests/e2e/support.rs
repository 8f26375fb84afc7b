//! What the tests share.

mod app;
mod client;
mod suite;
mod tap;
mod world;

pub use anyhow::Result;
pub use karmada_gateway_sandbox::wait;
pub use serde_json::{Value, json};

pub use self::app::{App, PASSWORD};
pub use self::client::{Client, Messages, Transport, problem_in};
pub use self::suite::{RPCS, Suite};
pub(crate) use self::suite::{each, rpcs, tests};
pub use self::tap::{Fault, Tap};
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
