//! Keeps a generated page of the manual current. The crates that render one include this file in their unit tests.

use std::{env, fs};

/// Fails unless the file holds `rendered`. With `UPDATE_DOCS=1`, writes the file instead.
pub fn compare_or_update(path: &str, rendered: &str) {
    if env::var_os("UPDATE_DOCS").is_some_and(|value| value == "1") {
        fs::write(path, rendered).unwrap();
        return;
    }
    let stored = fs::read_to_string(path).unwrap_or_default();
    let pairs = stored.lines().zip(rendered.lines());
    let line = 1 + pairs.take_while(|(old, new)| old == new).count();
    assert!(
        stored == rendered,
        "{path} differs from its source at line {line}; run `UPDATE_DOCS=1 cargo test --workspace generated`"
    );
}
