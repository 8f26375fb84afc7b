//! Kubernetes' own API, with its real clients.

mod guards;
mod members;
mod watches;
mod writes;

use crate::support::Suite;

pub fn register(suite: &mut Suite) {
    writes::register(suite);
    guards::register(suite);
    members::register(suite);
    watches::register(suite);
}
