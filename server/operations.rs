//! One module for each thing that writes.

pub mod clusters;
pub mod failover;
pub mod migration;
pub mod propagation;
pub mod writes;
