//! The program: its command line, settings and start-up.
//!
//! `cli` parses the arguments into `settings`, and `serve` wires the gateway up from them and runs it, with
//! `retention` and `notifications` beside it.

pub mod cli;
pub mod notifications;
pub mod retention;
pub mod serve;
pub mod settings;
