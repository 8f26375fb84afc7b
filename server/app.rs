//! The program: its command line, settings and start-up.

pub mod cli;
pub mod retention;
pub mod serve;
pub mod settings;
