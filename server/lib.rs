//! The karmada-gateway server. Programs that call it use the `karmada-gateway-proto` crate.
//!
//! Imports point one way: `api`, then the capabilities (`clusters`, `resources`, `migration`,
//! `propagation`, `failover`, `kubefed`), then `karmada`, `fleet` and `jobs`, then `store`.

mod api;
mod auth;
mod cli;
mod clusters;
mod concurrent;
mod error;
mod failover;
mod finding;
mod fleet;
mod gateway;
mod impact;
mod jobs;
mod karmada;
mod kinds;
mod kubefed;
mod labels;
mod managed_fields;
mod manifests;
mod migration;
mod object;
mod page;
mod patience;
mod propagation;
mod quantity;
mod resources;
mod serve;
mod settings;
mod store;
mod text;
mod yaml;

pub use cli::run;
