//! A system clock that jumps.

use std::time::Duration;

use clawcrew::{clock::Clock, domain::Timestamp};
use jiff::SignedDuration;

const YEAR: i64 = 365 * 24 * 3600;

/// Reads the clock once a second while the system's is wrong by these seconds. Gives how wrong each reading is.
fn errors(system: impl IntoIterator<Item = i64>) -> Vec<i64> {
    let mut clock = Clock::default();
    let read = |(error, second): (i64, u64)| {
        let right = Timestamp::from_second(1_800_000_000 + second as i64).unwrap();
        clock
            .read(right + SignedDuration::from_secs(error), Duration::from_secs(second))
            .duration_since(right)
            .as_secs()
    };
    system.into_iter().zip(0..).map(read).collect()
}

#[test]
fn a_jump_that_does_not_last_is_never_seen() {
    for jump in [YEAR, -YEAR, 60, -60] {
        assert_eq!(errors([0, jump, jump, jump, 0, 0]), [0; 6]);
        assert_eq!(errors([0, jump, jump, 2 * jump].repeat(10)), [0; 40]);
    }
}

#[test]
fn a_jump_that_lasts_is_believed_and_a_small_correction_at_once() {
    for jump in [YEAR, -YEAR] {
        assert_eq!(
            errors([0].into_iter().chain([jump; 12])),
            [vec![0; 11], vec![jump; 2]].concat()
        );
    }
    assert_eq!(errors([0, 2, 2, -1]), [0, 2, 2, -1]);
}
