//! One module for each thing that writes.
//!
//! Each plans its writes and hands them to the `engine`. None imports another.

pub mod clusters;
pub mod failover;
pub mod migration;
pub mod moves;
pub mod propagation;
pub mod writes;
