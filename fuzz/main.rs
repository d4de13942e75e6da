//! libFuzzer on the properties of the parser that `FUZZ_TARGET` names. `fuzz/run` builds and starts it.

#![no_main]

#[path = "../tests/suite/parsers/properties/mod.rs"]
pub mod properties;

use std::sync::LazyLock;

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use properties::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| {
        eprintln!(
            "Name a target: {}",
            Vec::from_iter(TARGETS.iter().map(|target| target.name)).join(" ")
        );
        std::process::exit(2)
    })
});

fuzz_target!(init: LazyLock::force(&TARGET), |input: &[u8]| (TARGET.check)(&String::from_utf8_lossy(input)));

// The samples stand in for a corpus and a dictionary. Half of the changes are libFuzzer's own.
fuzz_mutator!(|data: &mut [u8], size: usize, max: usize, seed: u32| {
    let mut random = fastrand::Rng::with_seed(seed.into());
    if random.bool() {
        return fuzzer_mutate(data, size, max);
    }
    let input = if random.u8(..20) == 0 {
        "".into()
    } else {
        String::from_utf8_lossy(&data[..size])
    };
    let altered = TARGET.alter(&input, max, &mut random);
    data[..altered.len()].copy_from_slice(altered.as_bytes());
    altered.len()
});
