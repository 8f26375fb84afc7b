//! The benchmarks. Each prints ratios of figures from one run.

mod control_plane;
mod drain;
mod fixture;
mod inventory;
mod kubectl;
mod limits;
mod migration;
mod objects;
mod peers;
mod preview;
mod reads;
mod subject;
mod timing;

pub use control_plane::control_plane;
pub use drain::drain;
pub use fixture::filled_fleet;
pub use inventory::inventory;
pub use kubectl::kubectl;
pub use limits::limits;
pub use migration::migration;
pub use preview::preview;
pub use reads::reads;
