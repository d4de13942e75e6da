//! Every parser of our own keeps its properties on altered samples. `fuzz/run` searches on with the same properties.

mod findings;
mod properties;

use std::panic::catch_unwind;

use properties::{TARGETS, Target};

/// The samples as they are, then with a few seeded changes each.
fn inputs(target: &Target) -> impl Iterator<Item = String> {
    let altered = (0..100).map(|seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        (0..random.usize(2..8)).fold(String::new(), |input, _| target.alter(&input, 3000, &mut random))
    });
    target.samples.iter().map(|sample| sample.to_string()).chain(altered)
}

#[test]
fn altered_samples_keep_every_parsers_properties() {
    let failures = Vec::from_iter(TARGETS.iter().filter_map(|target| {
        let input = inputs(target).find(|input| catch_unwind(|| (target.check)(input)).is_err())?;
        Some((target.name, input))
    }));
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn deep_nesting_never_overflows_the_stack() {
    for target in TARGETS {
        for (start, open, close) in target.nests {
            (target.check)(&format!("{start}{}1{}", open.repeat(5000), close.repeat(5000)));
        }
    }
}
