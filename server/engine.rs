//! What every write goes through.

pub mod gate;
pub mod holdings;
pub mod impact;
pub mod lookup;
