use crate::support::*;

pub fn register(_: &mut Suite) {}
