//! Taints, the policies that set them, and the evictions that they cause. See docs/failover.md.
//!
//! `tainting` and `policies` only make the writes: the engine forecasts what those evict, as it does
//! for any write. `rescue` cancels an eviction that is in flight.

mod policies;
mod rescue;
mod tainting;

use crate::engine::Engine;

pub struct Failover(pub Engine);
