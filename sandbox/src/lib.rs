//! A local Karmada fleet for the demo and the tests of karmada-gateway.
//!
//! etcd, the Kubernetes API servers and controllers, and PostgreSQL are real processes on loopback.
//! Karmada is real too when `KARMADA_BIN` is set, and a stand-in otherwise. Linux only.

pub mod bench;
mod cluster;
mod controller;
pub mod demo;
mod fleet;
mod gateway;
mod kubelet;
mod metrics;
mod mirror;
mod mode;
mod node;
mod object;
mod pki;
pub mod ports;
mod postgres;
mod process;
pub mod programs;
mod scratch;
mod standin;
mod unprivileged;
pub mod wait;

pub use cluster::{ApiError, Cluster};
pub use fleet::{ADMIN, Fleet, Spare};
pub use gateway::Gateway;
pub use mode::Mode;
pub use node::INERT_LABEL;
pub use postgres::Postgres;
pub use process::Process;
