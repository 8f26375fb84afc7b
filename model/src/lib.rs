//! Karmada's objects and rules, with no I/O.

pub mod binding;
pub mod budget;
pub mod dependencies;
pub mod derive;
pub mod diff;
pub mod error;
pub mod finding;
pub mod generated;
pub mod health;
pub mod image;
pub mod key;
pub mod kinds;
pub mod kubefed;
pub mod labels;
pub mod managed_fields;
pub mod manifests;
pub mod markers;
pub mod names;
pub mod object;
pub mod overriders;
pub mod policies;
pub mod portable;
pub mod quantity;
pub mod resource_type;
pub mod secrets;
pub mod taints;
pub mod text;
pub mod work;
pub mod yaml;

/// The control plane's name in results. No member can have it, as theirs are lower case.
pub const CONTROL_PLANE: &str = "Karmada";
