//! libFuzzer, on the parser that `FUZZ_TARGET` names. `./dev fuzz` builds and runs it.

#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&str)> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    karmada_gateway::fuzzing::target(&name).expect("FUZZ_TARGET names no parser")
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(&String::from_utf8_lossy(input)));
