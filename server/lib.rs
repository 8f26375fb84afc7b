//! The karmada-gateway server. Programs that call it use the `karmada-gateway-proto` crate.
//!
//! Imports point one way: `api`, then the capabilities (`clusters`, `resources`, `migration`,
//! `propagation`, `failover`, `kubefed`), then `cache`, `karmada`, `fleet` and `jobs`, then `store`.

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
