//! Karmada's decisions as pure functions over objects.

pub(super) mod claim;
pub(super) mod impersonation;
pub(super) mod manifest;
pub(super) mod markers;
pub(super) mod names;
pub(super) mod overrides;
pub(super) mod placement;
pub(super) mod retention;
pub(super) mod selectors;
