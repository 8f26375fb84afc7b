//! Karmada's objects and rules, with no I/O.
//!
//! `policy`, `placement`, `binding`, `work` and `cluster` are Karmada's objects as types; templates
//! and the members' objects stay JSON, read through `object`. A `snapshot` holds some of them, and
//! `predict` tells from it what a write would do in each member. `risks`, `forecast` and
//! `control_plane` turn that into the findings of the one catalogue, `finding`.
//!
//! `own_values` keeps what differs between clusters through the edits of a template, with overrides that `derive`
//! makes. `adoption` and `ownership` say what may become a template, and whose its fields then are.
//!
//! `moves` plans a change of placement that makes before it breaks. `index` files a whole fleet's objects for queries,
//! and `trouble` tells what is wrong with them.
//!
//! `yaml` and `manifests` read a caller's files within a `budget`, and `kubefed` converts KubeFed's.

pub mod adoption;
pub mod binding;
pub mod budget;
pub mod cluster;
pub mod cluster_set;
pub mod control_plane;
pub mod delivery;
pub mod dependencies;
pub mod derive;
pub mod diff;
pub mod error;
pub mod export;
pub mod finding;
pub mod forecast;
pub mod generated;
pub mod health;
pub mod image;
pub mod index;
pub mod key;
pub mod kinds;
pub mod kubefed;
pub mod labels;
pub mod lists;
pub mod lost_edits;
pub mod managed_fields;
pub mod manifests;
pub mod markers;
pub mod moves;
pub mod names;
pub mod novelty;
pub mod object;
pub mod overriders;
pub mod own_values;
pub mod ownership;
pub mod patches;
pub mod pause;
pub mod placement;
pub mod policy;
pub mod portable;
pub mod predict;
pub mod quantity;
pub mod related;
pub mod release;
pub mod resource_type;
pub mod risks;
pub mod secrets;
pub mod selector;
pub mod services;
pub mod snapshot;
pub mod taint_policy;
pub mod taints;
pub mod text;
pub mod tidy;
pub mod trouble;
pub mod typed;
pub mod variables;
pub mod variants;
pub mod work;
pub mod workload;
pub mod yaml;

/// The control plane's name in results. No member can have it, as theirs are lower case.
pub const CONTROL_PLANE: &str = "Karmada";
