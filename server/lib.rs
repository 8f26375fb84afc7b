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
mod karmada;
mod kinds;
mod kubefed;
mod labels;
mod managed_fields;
mod manifests;
mod object;
mod operations;
mod quantity;
mod queries;
mod store;
mod telemetry;
mod yaml;

pub use app::cli::run;
