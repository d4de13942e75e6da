//! The policy of backoff and fallbacks.

use std::{sync::Arc, time::Duration};

use clawcrew::{
    adapters::model::{Attempts, Fault, ModelError},
    config::Api,
    domain::OutageCause::*,
};

use crate::support::model_apis::model_at;

fn error(fault: Fault, detail: &str, retry_after: Option<u64>) -> ModelError {
    ModelError {
        model: "m".into(),
        fault,
        detail: detail.into(),
        retry_after: retry_after.map(Duration::from_secs),
        output: 0,
    }
}

/// The models that get called, one letter each, if every call fails in this way; and the waits in between.
fn run(ids: &str, error: &ModelError) -> (String, Vec<Duration>) {
    let models: Vec<_> = ids
        .chars()
        .map(|id| Arc::new(model_at("", Api::Ollama, &id.to_string())))
        .collect();
    let mut attempts = Attempts::new(&models);
    let (mut called, mut waits) = (attempts.model().id.clone(), Vec::new());
    while let Some(wait) = attempts.after(error) {
        called.push_str(&attempts.model().id);
        waits.push(wait);
    }
    (called, waits)
}

#[test]
fn only_what_may_pass_is_tried_again_on_the_same_model() {
    for (fault, detail, expected) in [
        (Fault::Status(400), "", "ab"),
        (Fault::Status(401), "", "ab"),
        (Fault::Reported(Some(400)), "", "ab"),
        (Fault::Status(500), "exceeds the available context size", "ab"),
        (Fault::Status(429), "[insufficient_quota]", "ab"),
        (Fault::Refused, "", "ab"),
        (Fault::Length, "", "ab"),
        (Fault::Silent(Duration::from_secs(90)), "", "abb"),
        (Fault::Status(529), "", "aaabbbb"),
        (Fault::Cut, "", "aaabbbb"),
        (Fault::Status(429), "", "aaabbbbb"),
    ] {
        assert_eq!(run("ab", &error(fault, detail, None)).0, expected, "{fault:?}");
    }
}

#[test]
fn only_what_may_fail_every_request_is_an_outage() {
    for (fault, detail, expected) in [
        (Fault::Unreachable, "", Some(Unavailable)),
        (Fault::Status(529), "", Some(Unavailable)),
        (
            Fault::Reported(None),
            "Overloaded [overloaded_error]",
            Some(Unavailable),
        ),
        (Fault::Status(502), "", Some(Failing)),
        (Fault::Cut, "", Some(Failing)),
        (Fault::Status(429), "", Some(RateLimited)),
        (Fault::Status(429), "[insufficient_quota]", Some(NoCredit)),
        (
            Fault::Status(400),
            "Your credit balance is too low to access the API",
            Some(NoCredit),
        ),
        (
            Fault::Status(400),
            "API key not valid. Please pass a valid API key.",
            Some(KeyRefused),
        ),
        (
            Fault::Status(429),
            "Request too large for this model on tokens per min",
            None,
        ),
        (Fault::Status(500), "exceeds the available context size", None),
        (Fault::Status(400), "", None),
        (Fault::Status(404), "", None),
        (Fault::Refused, "", None),
    ] {
        assert_eq!(error(fault, detail, None).outage(), expected, "{fault:?} {detail}");
    }
}

#[test]
fn a_model_listed_twice_is_not_sent_what_it_refused() {
    assert_eq!(run("aab", &error(Fault::Status(400), "", None)).0, "ab");
}

#[test]
fn waits_grow_and_a_dead_provider_is_given_up_within_seconds() {
    for fault in [Fault::Unreachable, Fault::Status(500)] {
        let (_, waits) = run("a", &error(fault, "", None));
        assert!(
            waits.len() > 1 && waits.is_sorted() && waits.iter().sum::<Duration>().as_secs() < 5,
            "{waits:?}"
        );
    }
}

#[test]
fn retry_after_is_obeyed_unless_a_fallback_is_quicker_or_it_is_too_long() {
    let limited = |seconds| error(Fault::Status(429), "", Some(seconds));
    assert_eq!(run("a", &limited(30)).1, [Duration::from_secs(30); 4]);
    assert_eq!(run("ab", &limited(2)).0, "aaabbbbb");
    assert_eq!(run("ab", &limited(30)).0, "abbbbb");
    assert_eq!(run("ab", &limited(3600)), ("ab".into(), vec![Duration::ZERO]));
}
