//! End-to-end tests: the built binary, through its public API, on one shared fleet.
//!
//! Tests run side by side, so each works in namespaces of its own and names the clusters it reads.

mod auth;
mod cli;
mod contract;
mod deletion;
mod demo;
mod fleet_faults;
mod formats;
mod inspection;
mod jobs;
mod migration;
mod migration_faults;
mod migration_refusals;
mod pods;
mod resources;
mod rights;
mod support;
mod top;
mod trace;
mod writes;

use std::process::ExitCode;

use support::Suite;

fn main() -> ExitCode {
    let mut suite = Suite::default();
    for register in [
        auth::register,
        cli::register,
        contract::register,
        demo::register,
        jobs::register,
        migration::register,
        migration_faults::register,
        migration_refusals::register,
        resources::register,
        formats::register,
        fleet_faults::register,
        deletion::register,
        trace::register,
        rights::register,
        writes::register,
        top::register,
        pods::register,
        inspection::register,
    ] {
        register(&mut suite);
    }
    suite.run()
}
