//! `tools.exec`: which commands an agent may run, and what they get.

use super::{Rules, Scopes, innermost};
use crate::config::{
    Exec, ExecAsk, ExecNetwork, ExecSecurity, Sandbox, load::settings::hosts, secret_parts, source::Field,
};

pub(super) fn read(rules: &mut Rules, scopes: &Scopes<'_, '_>) -> Exec {
    let mut exec = Exec::default();
    read_security(&mut exec, rules, scopes);
    read_restrictions(&mut exec, rules, scopes);
    read_allowlist(&mut exec, scopes);
    read_limits(&mut exec, scopes);
    read_environment(&mut exec, scopes);
    read_network(&mut exec, scopes);
    exec
}

/// `mode` stands for `security` and `ask` together, so each scope is read whole before the next.
fn read_security(exec: &mut Exec, rules: &mut Rules, scopes: &Scopes<'_, '_>) {
    use ExecAsk::*;
    use ExecSecurity::*;
    let modes = [
        ("deny", (Deny, Off)),
        ("allowlist", (Allowlist, Off)),
        ("ask", (Allowlist, OnMiss)),
        ("auto", (Allowlist, OnMiss)),
        ("full", (Full, Off)),
    ];
    let securities = [("deny", Deny), ("allowlist", Allowlist), ("full", Full)];
    let asks = [("always", Always), ("on-miss", OnMiss), ("off", Off)];
    let mut decider = String::new();
    for scope in scopes {
        if let Some(mode) = scope.0.get("mode").choice(&modes) {
            (exec.security, exec.ask) = mode;
            decider = scope.at("mode").1;
        }
        if let Some(security) = scope.0.get("security").choice(&securities) {
            exec.security = security;
            decider = scope.at("security").1;
        }
        exec.ask = scope.0.get("ask").choice(&asks).unwrap_or(exec.ask);
        let timeout = scope.0.get("timeoutSeconds").or(scope.0.get("timeoutSec")).seconds();
        exec.timeout = timeout.filter(|timeout| !timeout.is_zero()).unwrap_or(exec.timeout);
    }
    if exec.security == Deny {
        rules.deny(&["exec"], &decider);
    }
}

/// A restriction of OpenClaw's that we lack is replaced by a stricter one.
fn read_restrictions(exec: &mut Exec, rules: &mut Rules, scopes: &Scopes<'_, '_>) {
    let layered = |key| innermost(scopes, key);
    if layered("enabled").0.is_off() {
        rules.deny(&["exec"], &layered("enabled").1);
    }
    if layered("strictInlineEval").0.flag() == Some(true) && exec.security != ExecSecurity::Deny {
        layered("strictInlineEval")
            .0
            .warn("is not supported, so every command needs approval. Remove it to avoid that");
        exec.ask = ExecAsk::Always;
    }
    for list in ["deny", "denylist", "denyPatterns", "denyCommands", "blockedCommands"].map(layered) {
        if !list.0.is_empty() {
            rules.keep_off(
                &["exec"],
                &list,
                "deny lists of commands are not supported (an allowlist is)",
            );
        }
    }
    match layered("host").0.choice(&[
        ("node", None),
        ("sandbox", Some(true)),
        ("gateway", Some(false)),
        ("auto", Some(false)),
    ]) {
        Some(None) => rules.keep_off(
            &["exec"],
            &layered("host"),
            "commands on another machine are not supported",
        ),
        Some(Some(true)) => {
            exec.sandbox = Some(Sandbox {
                read_only: false,
                network: false,
            })
        }
        _ => {}
    }
}

fn read_allowlist(exec: &mut Exec, scopes: &Scopes<'_, '_>) {
    let layered = |key| innermost(scopes, key);
    let pattern = |item: Field<'_>| {
        if item.is_object() {
            item.get("pattern").text()
        } else {
            item.text()
        }
    };
    exec.allowlist = layered("allowlist")
        .0
        .items()
        .chain(layered("safeBins").0.items())
        .filter_map(pattern)
        .collect();
}

fn read_limits(exec: &mut Exec, scopes: &Scopes<'_, '_>) {
    let layered = |key| innermost(scopes, key);
    let megabytes = |key| {
        layered(key)
            .0
            .whole::<u64>(1..=1 << 40)
            .map(|megabytes| megabytes << 20)
    };
    exec.limits.memory_bytes = megabytes("limits.memoryMb");
    exec.limits.disk_bytes = megabytes("limits.diskMb").unwrap_or(exec.limits.disk_bytes);
    exec.limits.processes = layered("limits.processes").0.count(1).unwrap_or(exec.limits.processes);
    exec.read_paths = layered("readPaths").0.paths();
    exec.write_paths = layered("writePaths").0.paths();
    exec.change_instructions = layered("changeInstructions").0.flag() == Some(true);
}

fn read_environment(exec: &mut Exec, scopes: &Scopes<'_, '_>) {
    let layered = |key| innermost(scopes, key);
    exec.path_prepend = layered("pathPrepend").0.paths();
    match layered("env").0.secret_map() {
        Ok(env) => exec.env = env,
        Err(problem) => layered("env").0.warn(format!("is left out: {problem}")),
    }
    exec.env_hosts = layered("envHosts")
        .0
        .entries()
        .map(|(name, list)| (name.into(), hosts(list)))
        .collect();
    for (name, value) in exec
        .env
        .iter()
        .filter(|(name, _)| !name.to_uppercase().ends_with("_PROXY"))
    {
        if !exec.env_hosts.contains_key(name) && !secret_parts(name, value.expose()).is_empty() {
            let advice = format!("To keep it from the model, list the hosts that it is for in envHosts.{name}");
            layered("env")
                .0
                .entry(name)
                .warn(format!("looks like a key, and every command can show it. {advice}"));
        }
    }
}

fn read_network(exec: &mut Exec, scopes: &Scopes<'_, '_>) {
    let layered = |key| innermost(scopes, key);
    let networks = [
        ("none", ExecNetwork::None),
        ("public", ExecNetwork::Public),
        ("any", ExecNetwork::Any),
    ];
    exec.network = layered("network").0.choice(&networks).unwrap_or(exec.network);
    exec.allow_hosts = hosts(layered("allowHosts").0);
}
