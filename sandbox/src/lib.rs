//! A local Karmada fleet for the demo and the tests of karmada-gateway.
//!
//! etcd, the Kubernetes API servers and controllers, and PostgreSQL are real processes on loopback.
//! Karmada is real too when `KARMADA_BIN` is set, and a stand-in otherwise. Linux only.

pub mod bench;
mod census;
mod client;
mod cluster;
mod controller;
pub mod demo;
pub mod faults;
mod fleet;
mod gateway;
mod informer;
mod issuer;
mod kubefed;
mod kubelet;
mod metrics;
mod mirror;
mod mode;
mod node;
mod object;
mod pgbouncer;
mod pki;
pub mod ports;
mod postgres;
mod process;
pub mod programs;
pub mod schemathesis;
mod scratch;
mod standin;
mod unprivileged;
pub mod wait;
mod workloads;

pub use census::Census;
pub use cluster::{ApiError, Cluster};
pub use fleet::{ADMIN, Fleet, Spare};
pub use gateway::Gateway;
pub use informer::Informer;
pub use issuer::Issuer;
pub use kubefed::KubeFed;
pub use mode::Mode;
pub use node::INERT_LABEL;
pub use pgbouncer::PgBouncer;
pub use postgres::Postgres;
pub use process::Process;
