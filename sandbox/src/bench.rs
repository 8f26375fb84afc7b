//! The benchmarks. Each prints ratios of figures from one run.

mod drain;
mod fixture;
mod limits;
mod migration;
mod objects;
mod peers;
mod preview;
mod reads;
mod subject;
mod timing;

pub use drain::drain;
pub use fixture::filled_fleet;
pub use limits::limits;
pub use migration::migration;
pub use preview::preview;
pub use reads::reads;
