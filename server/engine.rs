//! What every write goes through.

pub mod finding;
pub mod impact;
