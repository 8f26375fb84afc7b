//! Small tools that know nothing of Karmada.

pub mod ago;
pub mod certificate;
pub mod concurrent;
pub mod cpu;
pub mod digest;
pub mod error;
pub mod input;
pub mod outbound;
pub mod page;
pub mod recent;
pub mod refusal;
pub mod setting;
pub mod sort_key;
pub mod wait;

pub mod audit_notes;
