//! End-to-end tests: the built binary, through its public API, on a shared fleet.
//!
//! Tests run side by side, so each works in namespaces of its own and names the clusters it reads.

mod attention;
mod audit;
mod auth;
mod cache;
mod cache_equality;
mod chart;
mod cli;
mod console;
mod contract;
mod database;
mod deletion;
mod demo;
mod diagnostics;
mod direct_members;
mod draining;
mod editing;
mod editing_at_random;
mod examples;
mod failover;
mod fleet_faults;
mod formats;
mod gitops;
mod handover;
mod health;
mod index;
mod inspection;
mod inventory;
mod issuers;
mod job_control;
mod job_holds;
mod job_rights;
mod jobs;
mod joining;
mod kubefed;
mod kubernetes;
mod leaks;
mod limits;
mod list_filters;
mod lost_edits;
mod migration;
mod migration_clusters;
mod migration_faults;
mod migration_refusals;
mod migration_selection;
mod migration_writers;
mod move_faults;
mod move_kinds;
mod move_plans;
mod moves;
mod network;
mod pause_breaches;
mod pause_expiry;
mod pause_status;
mod pausing;
mod pods;
mod predictions;
mod preview;
mod pull_mode;
mod real_kubefed;
mod replicas;
mod rescue;
mod resources;
mod rights;
mod roles;
mod rollback;
mod rollback_faults;
mod rollout_gate;
mod rollout_undo;
mod rollouts;
mod stopping;
mod support;
mod taint_policies;
mod taints;
mod teams;
mod telemetry;
mod tls;
mod top;
mod trace;
mod tutorial;
mod upgrade;
mod upstream;
mod watch;
mod writes;

use std::process::ExitCode;

use support::{Phase, Suite};

fn main() -> ExitCode {
    let mut suite = Suite::default();
    for register in [
        // First, because some of theirs mostly wait for Karmada.
        migration_selection::register,
        pods::register,
        kubernetes::register,
        auth::register,
        cli::register,
        contract::register,
        demo::register,
        tutorial::register,
        examples::register,
        console::register,
        jobs::register,
        migration::register,
        migration_faults::register,
        migration_refusals::register,
        resources::register,
        formats::register,
        cache::register,
        cache_equality::register,
        watch::register,
        tls::register,
        issuers::register,
        network::register,
        limits::register,
        audit::register,
        replicas::register,
        telemetry::register,
        diagnostics::register,
        chart::register,
        fleet_faults::register,
        deletion::register,
        preview::register,
        trace::register,
        rights::register,
        roles::register,
        teams::register,
        database::register,
        upstream::register,
        writes::register,
        top::register,
        inspection::register,
        job_control::register,
        direct_members::register,
        migration_clusters::register,
        migration_writers::register,
        editing::register,
        editing_at_random::register,
        stopping::register,
        gitops::register,
        rollback::register,
        rollback_faults::register,
        pausing::register,
        pause_status::register,
        index::register,
        health::register,
        inventory::register,
        list_filters::register,
        pause_breaches::register,
        rollouts::register,
        attention::register,
        job_holds::register,
        job_rights::register,
        lost_edits::register,
        rescue::register,
        rollout_gate::register,
        rollout_undo::register,
        pause_expiry::register,
        move_kinds::register,
        move_plans::register,
        moves::register,
        move_faults::register,
        upgrade::register,
        kubefed::register,
        handover::register,
        taints::register,
        taint_policies::register,
        joining::register,
        failover::register,
        draining::register,
        pull_mode::register,
        predictions::register,
        real_kubefed::register,
        leaks::register,
    ] {
        suite.phase = Phase::SideBySide;
        register(&mut suite);
    }
    suite.run()
}
