//! Each agent's entry, laid over `agents.defaults`.

use std::sync::Arc;

use indexmap::IndexMap;
use regex::{Regex, RegexBuilder};

use super::{
    approvals::Approvals,
    models::Models,
    programs::{self, McpOffer},
    roster::{Member, Roster},
    settings, tool_rules,
    workspaces::Folders,
};
use crate::{
    config::{Agent, Glob, Identity, Model, Runtime, source::Field},
    domain::AgentId,
};

const MAX_PATTERN_BYTES: usize = 1 << 20;

pub fn read(
    root: Field<'_>,
    roster: &Roster<'_>,
    models: &Models<'_>,
    mcp: &[McpOffer],
    approvals: &Approvals,
) -> IndexMap<AgentId, Arc<Agent>> {
    let defaults = roster.defaults;
    let mut folders = Folders::new(roster);
    let shared_patterns = mention_patterns(root.at("messages.groupChat.mentionPatterns"));
    let agent = |member: &Member<'_>| {
        let entry = member.field;
        let runtime = programs::runtime(entry, tool_rules::lacks_sandbox(entry, defaults));
        let (own_models, delegated_models) = match &runtime {
            Ok(Runtime::Model) => (models.for_agent(entry), models.for_delegated(entry)),
            Ok(_) => (
                Err(format!("{} is run by its own program, so it has no model", member.id)),
                None,
            ),
            Err(problem) => (
                Err(format!("{} cannot run: {}.runtime {problem}", member.id, member.key)),
                None,
            ),
        };
        let used: Vec<&Model> = own_models
            .iter()
            .chain(&delegated_models)
            .flatten()
            .map(|model| &**model)
            .collect();
        for budgets in [root.get("budgets"), entry.get("budgets").or(defaults.get("budgets"))] {
            flag_unpriced(budgets, &used);
        }
        let (tools, exec) = tool_rules::for_agent(root, defaults, member, &used, approvals);
        let identity = entry.get("identity").optional_object();
        let patterns = entry.at("groupChat.mentionPatterns");
        let allowed = entry
            .at("subagents.allowAgents")
            .or(defaults.at("subagents.allowAgents"));
        let agent = Agent {
            allowed: models.allowed(entry, own_models.as_deref().unwrap_or_default()),
            id: member.id.clone(),
            key: entry.is_set().then(|| member.key.clone()),
            name: entry.get("name").optional_text(),
            description: entry.get("description").optional_text(),
            identity: Identity {
                name: identity.get("name").optional_text(),
                emoji: identity.get("emoji").optional_text(),
                theme: identity.get("theme").optional_text(),
            },
            mention_patterns: if patterns.is_set() {
                mention_patterns(patterns)
            } else {
                shared_patterns.clone()
            },
            workspace: folders.workspace(member),
            state_dir: folders.state_dir(member),
            runtime: runtime.unwrap_or(Runtime::Model),
            remote: entry.get("remote").flag() == Some(true),
            peers: None,
            models: own_models,
            delegated_models,
            budgets: settings::budgets(entry.get("budgets"), defaults.get("budgets")),
            allow_agents: if allowed.is_set() {
                roster.patterns(allowed)
            } else {
                vec![Glob::new(member.id.as_str())]
            },
            skills: tool_rules::skills(root, defaults, member, &tools),
            tools,
            exec,
            mcp_servers: programs::servers_of(member, mcp),
        };
        (member.id.clone(), Arc::new(agent))
    };
    roster.members().map(agent).collect()
}

pub fn agent_to_agent(root: Field<'_>, roster: &Roster<'_>) -> Option<Vec<Glob>> {
    let field = root.at("tools.agentToAgent");
    let allow = roster.patterns(field.get("allow"));
    let visibility = root.at("tools.sessions.visibility");
    let reaches_others = visibility.choice(&[("self", false), ("tree", false), ("agent", false), ("all", true)]);
    match field.get("enabled").flag() {
        Some(true) if reaches_others == Some(false) => {
            visibility.warn("keeps other agents out of reach, so tools.agentToAgent is off. Set it to \"all\"");
        }
        Some(true) if allow.is_empty() => {
            field.warn("lists no agent, so none may send to another. Add allow: [\"*\"], or list both ends");
            return Some(allow);
        }
        Some(true) => return Some(allow),
        None if field.get("allow").is_set() => field.warn("is off unless it says so. Add enabled: true"),
        _ => {}
    }
    None
}

fn mention_patterns(list: Field<'_>) -> Vec<Regex> {
    let compile = |item: Field<'_>| {
        let built = RegexBuilder::new(&item.text()?)
            .case_insensitive(true)
            .size_limit(MAX_PATTERN_BYTES)
            .build();
        let advice = "is ignored. Write a short regular expression without look-around or back-references";
        built.map_err(|_| item.warn(advice)).ok()
    };
    list.items().filter_map(compile).collect()
}

fn flag_unpriced(budgets: Field<'_>, models: &[&Model]) {
    for limit in [budgets.at("request.usd"), budgets.at("daily.usd")]
        .into_iter()
        .filter(|limit| limit.is_set())
    {
        for model in models {
            let Model { name, provider, .. } = model;
            let state = match model.price(0) {
                None => "has no price",
                Some(price) if price.input + price.output == 0.0 => "has a price of 0",
                Some(_) => continue,
            };
            limit.warn(format!(
                "cannot count {name}, which {state}. Give it cost: {{ input, output }} in dollars per million tokens \
                 under models.providers.{}.models, or limit tokens instead",
                provider.name
            ));
        }
    }
}
