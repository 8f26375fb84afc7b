//! The karmada-gateway server. Programs that call it use the `karmada-gateway-proto` crate.
//!
//! Imports point down this list, which a test enforces: `app`, `api`, `operations`, `queries`,
//! `engine`, `cache`, `jobs`, `fleet`, `store`, `auth`, `telemetry`, `base`. Karmada's own rules
//! are in the `model` crate, which has no I/O. docs/architecture.md is the guide to all of it.

mod api;
mod app;
mod auth;
mod base;
mod cache;
mod engine;
mod fleet;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod jobs;
mod operations;
mod queries;
mod store;
mod telemetry;

pub use app::cli::run;
