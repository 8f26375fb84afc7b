//! Taints, the policies that set them, and the evictions that they cause. See docs/failover.md.
//!
//! `tainting` and `policies` only make the writes: the engine forecasts what those evict, as it does
//! for any write. `rescue` cancels an eviction that is queued or in flight, for which it may need `tolerations`.

mod policies;
mod rescue;
mod tainting;
mod tolerations;

use crate::engine::Engine;

pub struct Failover(pub Engine);
