//! Configs from text, for the tests of loading, routing and policy.

use std::path::Path;

use clawcrew::config::{Config, ConfigError, Env, Finding, Severity};

/// A home that does not exist, so nothing on this machine can change a result.
pub const HOME: &str = "/nonexistent/home";

pub fn try_parse(text: &str, variables: &[(&str, &str)]) -> Result<Config, ConfigError> {
    let env: Env = variables
        .iter()
        .copied()
        .chain([("HOME", "/nonexistent/user")])
        .collect();
    Config::parse(text, &Path::new(HOME).join("openclaw.json"), &env)
}

pub fn parse_with(text: &str, variables: &[(&str, &str)]) -> Config {
    try_parse(text, variables).unwrap_or_else(|error| panic!("{error}\nin {text}"))
}

/// With a model's key in the environment, so that there is nothing to say about its absence.
pub fn parse(text: &str) -> Config {
    parse_with(text, &[("ANTHROPIC_API_KEY", "test-key")])
}

/// The one error of a config that must not load.
pub fn error_in(text: &str) -> Finding {
    only_error(try_parse(text, &[]))
}

pub fn only_error(loaded: Result<Config, ConfigError>) -> Finding {
    let mut errors = loaded.expect_err("it loaded").findings;
    errors.retain(|finding| finding.severity == Severity::Error);
    assert_eq!(errors.len(), 1, "{errors:#?}");
    errors.remove(0)
}

#[track_caller]
pub fn assert_finding(config: &Config, key: &str, words: &str) {
    let found = config
        .findings
        .iter()
        .any(|finding| finding.key == key && finding.message.contains(words));
    assert!(found, "nothing at {key} says {words:?}: {:#?}", config.findings);
}

pub fn write(root: &Path, name: &str, text: impl AsRef<[u8]>) {
    let path = root.join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, text).unwrap();
}
