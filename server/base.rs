//! Small tools that know nothing of Karmada.

pub mod ago;
pub mod concurrent;
pub mod cpu;
pub mod digest;
pub mod error;
pub mod input;
pub mod page;
pub mod patience;
pub mod recent;
pub mod sort_key;

pub mod trail;
