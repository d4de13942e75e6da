//! Which tools and skills an agent may use, and how its commands run.

mod exec;

use super::{
    approvals::Approvals,
    roster::Member,
    tool_names::{self, PROFILES, SANDBOXED, allowing},
};
use crate::config::{
    Exec, ExecNetwork, ExecSecurity, Model, NameList, NameRule, Sandbox, home::EXEC_APPROVALS, source::Field,
};

/// A field, with its key for refusals to name.
#[derive(Clone)]
struct Keyed<'a>(Field<'a>, String);

impl Keyed<'_> {
    fn at(&self, path: &'static str) -> Self {
        Self(self.0.at(path), format!("{}.{path}", self.1))
    }

    fn if_object(&self) -> Self {
        Self(
            if self.0.is_object() { self.0 } else { self.0.absent() },
            self.1.clone(),
        )
    }

    fn or(self, other: Self) -> Self {
        if self.0.is_set() { self } else { other }
    }
}

/// A setting in `tools`, in that of `agents.defaults`, and in the agent's.
type Scopes<'s, 'a> = [&'s Keyed<'a>; 3];

fn innermost<'a>([global, usual, own]: &Scopes<'_, 'a>, path: &'static str) -> Keyed<'a> {
    own.at(path).or(usual.at(path)).or(global.at(path))
}

/// An agent's `tools` may be a plain allowlist, which leaves no other setting to read there.
fn rule_or_list(Keyed(field, key): &mut Keyed<'_>) -> NameRule {
    if !field.is_list() {
        return rule(*field, key);
    }
    let allow = Some(allowing(key.clone(), tool_names::read(*field)));
    *field = field.absent();
    NameRule {
        allow,
        ..NameRule::default()
    }
}

/// The `allow`, `alsoAllow` and `deny` of one scope.
pub fn rule(scope: Field<'_>, key: &str) -> NameRule {
    let (allow, also) = (scope.get("allow"), scope.get("alsoAllow"));
    if allow.is_set() && allow.is_empty() {
        allow.warn("is empty, which as in OpenClaw restricts nothing. To allow no tool, write deny: [\"*\"]");
    }
    let allowed = [tool_names::read(allow), tool_names::read(also)].concat();
    NameRule {
        allow: (!allow.is_empty()).then(|| allowing(format!("{key}.allow"), allowed)),
        deny: NameList {
            key: format!("{key}.deny"),
            patterns: tool_names::read(scope.get("deny")),
        },
    }
}

#[derive(Default)]
struct Rules(Vec<NameRule>);

impl Rules {
    fn push(&mut self, rule: NameRule) {
        if rule.allow.is_some() || !rule.deny.patterns.is_empty() {
            self.0.push(rule);
        }
    }

    fn deny(&mut self, tools: &[&str], key: &str) {
        let deny = NameList {
            key: key.into(),
            patterns: tool_names::expand(tools.iter().copied()),
        };
        self.push(NameRule { allow: None, deny });
    }

    /// Turns off the tools that a setting would have restricted, had we implemented it.
    fn keep_off(&mut self, tools: &[&str], setting: &Keyed<'_>, why: &str) {
        self.deny(tools, &format!("{} ({why})", setting.1));
        setting.0.warn(format!("keeps {} off: {why}", tools.join(", ")));
    }

    fn profile(&mut self, profile: &Keyed<'_>, also: &[Field<'_>]) {
        let Some(tools) = profile.0.choice(PROFILES).filter(|tools| *tools != ["*"]) else {
            return;
        };
        let mut patterns = tool_names::expand(tools.iter().copied());
        patterns.extend(also.iter().flat_map(|list| tool_names::read(*list)));
        self.push(NameRule {
            allow: Some(allowing(profile.1.clone(), patterns)),
            ..NameRule::default()
        });
    }
}

pub fn for_agent(
    root: Field<'_>,
    defaults: Field<'_>,
    member: &Member<'_>,
    models: &[&Model],
    approvals: &Approvals,
) -> (Vec<NameRule>, Exec) {
    let (entry, defaults) = (
        Keyed(member.field, member.key.clone()),
        Keyed(defaults, "agents.defaults".into()),
    );
    let (global, mut usual, mut own) = (
        Keyed(root.get("tools"), "tools".into()),
        defaults.at("tools"),
        entry.at("tools"),
    );
    let (mut usual_rule, own_rule) = (rule_or_list(&mut usual), rule_or_list(&mut own));
    // As with skills, an agent's allowlist replaces that of the defaults, and deny lists add up.
    usual_rule.allow = usual_rule.allow.filter(|_| own_rule.allow.is_none());
    if let Some(allow) = &mut usual_rule.allow {
        allow.patterns.extend(tool_names::read(own.0.get("alsoAllow")));
    }
    let scopes = [&global, &usual, &own];
    let mut rules = Rules::default();
    rules.profile(
        &innermost(&scopes, "profile"),
        &scopes.map(|scope| scope.0.get("alsoAllow")),
    );
    flag_outside_profile(own.0.get("allow").or(usual.0.get("allow")), &rules);
    for (scope, rule) in scopes
        .into_iter()
        .zip([rule(global.0, &global.1), usual_rule, own_rule])
    {
        rules.push(rule);
        by_provider_and_sender(&mut rules, scope, models);
        for (setting, ours) in [
            (scope.0.at("fs.workspaceOnly"), true),
            (scope.0.get("elevated").optional_object().get("enabled"), false),
        ] {
            if setting.flag() == Some(!ours) {
                setting.unsupported("is ignored: tools never leave their confinement");
            }
        }
    }
    switches(&mut rules, root, &global, &defaults, &entry);
    let mut exec = exec::read(&mut rules, &scopes.map(|scope| scope.at("exec")).each_ref());
    approvals.tighten(&mut exec, &member.id);
    if exec.tightened == Some(EXEC_APPROVALS) && exec.security == ExecSecurity::Deny {
        rules.deny(&["exec"], EXEC_APPROVALS);
    }
    let sandbox = sandbox(&mut rules, &entry.at("sandbox"), &defaults.at("sandbox"));
    let in_sandbox = innermost(&scopes, "sandbox.tools");
    if sandbox.is_some() {
        rules.push(sandboxed_tools(&in_sandbox));
    }
    exec.sandbox = sandbox.or(exec.sandbox);
    if exec.sandbox.is_some_and(|sandbox| !sandbox.network) {
        exec.network = ExecNetwork::None;
        exec.allow_hosts.clear();
    }
    (rules.0, exec)
}

/// Settings outside the lists that turn a tool off.
fn switches(rules: &mut Rules, root: Field<'_>, global: &Keyed<'_>, defaults: &Keyed<'_>, entry: &Keyed<'_>) {
    let memory = entry.at("memorySearch").if_object().at("enabled");
    let memory = memory.or(defaults.at("memorySearch").if_object().at("enabled"));
    if memory.0.is_off() {
        rules.deny(&["memory_search"], &memory.1);
    }
    if global.0.at("web.fetch.enabled").is_off() {
        rules.deny(&["web_fetch"], "tools.web.fetch.enabled");
    }
    if root.get("cron").optional_object().get("enabled").is_off() {
        rules.deny(&["cron"], "cron.enabled");
    }
    for list in [
        "web.fetch.ssrfPolicy.blockedHostnames",
        "web.fetch.ssrfPolicy.hostnameAllowlist",
    ]
    .map(|key| global.at(key))
    {
        if !list.0.is_empty() {
            rules.keep_off(&["web_fetch"], &list, "lists of hosts are not supported");
        }
    }
}

/// `allow` narrows a profile, though it reads as if it added to it.
fn flag_outside_profile(allow: Field<'_>, profile: &Rules) {
    let names = allow.texts();
    let outside = |name: &&String| {
        tool_names::ours().any(|ours| ours == *name) && !profile.0.iter().all(|rule| rule.permits(name))
    };
    if let Some(name) = names.iter().filter(|name| *name != "task_report").find(outside) {
        allow.warn(format!(
            "cannot add {name}, which the profile leaves out. Use alsoAllow instead of allow"
        ));
    }
}

fn by_provider_and_sender(rules: &mut Rules, scope: &Keyed<'_>, models: &[&Model]) {
    for (name, field) in scope.0.get("byProvider").entries() {
        let named = |model: &&Model| {
            [&model.name, &model.provider.name]
                .iter()
                .any(|ours| ours.eq_ignore_ascii_case(name))
        };
        // A turn may fall back on any of its models with the same tools, so each one's rule counts.
        if models.iter().any(named) {
            let policy = Keyed(field, format!("{}.byProvider.{name}", scope.1));
            rules.profile(&policy.at("profile"), &[field.get("alsoAllow")]);
            rules.push(rule(field, &policy.1));
        }
    }
    for (sender, field) in scope.0.get("toolsBySender").entries() {
        field.warn("tool rules by sender are not supported, so what this takes away is off for everyone");
        rules.push(rule(field, &format!("{}.toolsBySender.{sender}", scope.1)));
    }
}

/// Whether the agent must run in a kind of sandbox that ours cannot stand in for.
pub fn lacks_sandbox(entry: Field<'_>, defaults: Field<'_>) -> bool {
    let [own, usual] = [entry, defaults].map(|scope| Keyed(scope.get("sandbox"), String::new()));
    let mut rules = Rules::default();
    sandbox(&mut rules, &own, &usual);
    !rules.0.iter().all(|rule| rule.permits("exec"))
}

/// `non-main` counts as `all`, since nearly every session here is a group's or a task's.
fn turns_sandbox_on(own: Field<'_>, usual: Field<'_>) -> bool {
    let [own, usual] = [own, usual].map(|field| {
        if field.is_object() {
            field.get("mode").or(field.get("enabled"))
        } else {
            field
        }
    });
    own.or(usual).choice(&[
        ("all", true),
        ("non-main", true),
        ("true", true),
        ("off", false),
        ("false", false),
    ]) == Some(true)
}

/// OpenClaw's sandbox is a container. Ours confines commands to the workspace, which can stand in for one only where
/// the config lets the container see the workspace.
fn sandbox(rules: &mut Rules, own: &Keyed<'_>, usual: &Keyed<'_>) -> Option<Sandbox> {
    let setting = |path| own.if_object().at(path).or(usual.if_object().at(path));
    let (access, backend, network) = (
        setting("workspaceAccess"),
        setting("backend"),
        setting("docker.network"),
    );
    if !turns_sandbox_on(own.0, usual.0) {
        return None;
    }
    if backend
        .0
        .text()
        .is_some_and(|backend| !["docker", "podman"].contains(&backend.as_str()))
    {
        rules.keep_off(&["exec"], &backend, "remote sandboxes are not supported");
    }
    let writable = access
        .0
        .choice(&[("none", None), ("ro", Some(false)), ("rw", Some(true))]);
    let apart = "a sandbox apart from the workspace is not supported (workspaceAccess \"rw\" or \"ro\" is)";
    match writable {
        None => rules.keep_off(&["exec"], &own.clone().or(usual.clone()), apart),
        Some(None) => rules.keep_off(&["exec", "read", "write", "edit"], &access, apart),
        Some(Some(false)) => rules.deny(&["write", "edit"], &access.1),
        Some(Some(true)) => {}
    }
    if writable.flatten().is_some() {
        access
            .0
            .unsupported("no container is used: the kernel confines commands, and where it cannot they do not run");
    }
    Some(Sandbox {
        read_only: writable != Some(Some(true)),
        network: network.0.text().is_some_and(|name| name != "none"),
    })
}

fn sandboxed_tools(tools: &Keyed<'_>) -> NameRule {
    let mut rule = rule(tools.0, &tools.1);
    if !tools.0.get("allow").is_set() {
        let patterns = [
            tool_names::expand(SANDBOXED.iter().copied()),
            tool_names::read(tools.0.get("alsoAllow")),
        ];
        rule.allow = Some(allowing(
            format!("{}.alsoAllow (the agent is sandboxed)", tools.1),
            patterns.concat(),
        ));
    }
    rule
}

/// A list is an allowlist, as in OpenClaw. An object may have `allow` and `deny`.
pub fn skills(root: Field<'_>, defaults: Field<'_>, member: &Member<'_>, tools: &[NameRule]) -> Vec<NameRule> {
    let list = |Keyed(field, key): Keyed<'_>| NameList {
        key,
        patterns: field.globs(),
    };
    let read = |scope: Keyed<'_>| {
        let deny = scope.if_object().at("deny");
        let allow = if scope.0.is_object() { scope.at("allow") } else { scope };
        NameRule {
            allow: allow.0.is_set().then(|| list(allow)),
            deny: list(deny),
        }
    };
    let own = read(Keyed(member.field.get("skills"), format!("{}.skills", member.key)));
    let mut usual = read(Keyed(defaults.get("skills"), "agents.defaults.skills".into()));
    if own.allow.is_some() {
        usual.allow = None;
    }
    let mut rules = Rules::default();
    for rule in [read(Keyed(root.get("skills"), "skills".into())), usual, own] {
        rules.push(rule);
    }
    // People also put skills on a deny list of tools. What names none of our tools there is taken to mean a skill.
    for NameRule { deny, .. } in tools {
        let patterns = deny
            .patterns
            .iter()
            .filter(|pattern| !tool_names::ours().any(|tool| pattern.matches(tool)));
        rules.push(NameRule {
            allow: None,
            deny: NameList {
                key: deny.key.clone(),
                patterns: patterns.cloned().collect(),
            },
        });
    }
    rules.0
}
