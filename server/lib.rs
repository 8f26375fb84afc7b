//! The karmada-gateway server. Programs that call it use the `karmada-gateway-proto` crate.
//!
//! Imports point one way: `api`, then the capabilities (`clusters`, `resources`, `migration`,
//! `propagation`, `failover`, `kubefed`), then `cache`, `karmada`, `fleet` and `jobs`, then `store`.

mod ago;
mod api;
mod audit;
mod auth;
mod cache;
mod cli;
mod clusters;
mod concurrent;
mod diagnostics;
mod error;
mod failover;
mod finding;
mod fleet;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod gateway;
mod impact;
mod jobs;
mod karmada;
mod kinds;
mod kubefed;
mod labels;
mod limits;
mod managed_fields;
mod manifests;
mod metrics;
mod migration;
mod object;
mod page;
mod patience;
mod propagation;
mod quantity;
mod recent;
mod resources;
mod retention;
mod serve;
mod settings;
mod sort_key;
mod store;
mod telemetry;
mod text;
mod trail;
mod watchdog;
mod yaml;

pub use cli::run;
