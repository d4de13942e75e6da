//! Who may delegate to whom, and use what. Every decision is pure, and a refusal explains itself.

mod guests;
mod projects;
mod refusal;

pub use guests::{Grant, may_grant};
pub use projects::{ProjectRefusal, can_work_on, may_work_on};
pub use refusal::{Refusal, Rule};

use crate::{
    config::{Agent, Config, Glob, NameRule, Peers},
    domain::{Access, AgentId, text},
};

/// Whether `from` may start a task of the agent called `to`.
pub fn may_spawn(config: &Config, from: &AgentId, to: &str) -> Result<AgentId, Refusal> {
    let allowed = || ids(spawnable(config, from));
    let target = find(config, to, allowed)?;
    if spawns(config, from, &target.id) {
        return Ok(target.id.clone());
    }
    Err(Refusal::Spawn {
        from: from.clone(),
        to: target.id.clone(),
        allowed: allowed(),
    })
}

/// Whether `from` may send a message to the agent called `to`.
pub fn may_send(config: &Config, from: &AgentId, to: &str) -> Result<AgentId, Refusal> {
    let allowed = || ids(sendable(config, from));
    let target = find(config, to, allowed)?;
    match [from, &target.id].into_iter().find(|end| !takes_part(config, end)) {
        None => Ok(target.id.clone()),
        Some(_) if config.agent_to_agent.is_none() => Err(Refusal::SendingOff),
        Some(unlisted) => Err(Refusal::Send {
            unlisted: unlisted.clone(),
            allowed: allowed(),
        }),
    }
}

/// Whether an `@name` in the answer of `from` may set `to` to work.
pub fn may_hand_over(config: &Config, from: &AgentId, to: &AgentId) -> bool {
    from != to && (spawns(config, from, to) || takes_part(config, from) && takes_part(config, to))
}

pub fn spawnable<'a>(config: &'a Config, from: &AgentId) -> Vec<&'a Agent> {
    agents(config).filter(|agent| spawns(config, from, &agent.id)).collect()
}

/// The other agents that `from` may send to.
pub fn sendable<'a>(config: &'a Config, from: &AgentId) -> Vec<&'a Agent> {
    let listed = takes_part(config, from);
    agents(config)
        .filter(|agent| listed && agent.id != *from && takes_part(config, &agent.id))
        .collect()
}

/// Whom an agent's tools offer. A worker's own config need not have the others, so it is told.
pub fn peers(config: &Config, agent: &Agent) -> Peers {
    let purpose = |other: &Agent| {
        other
            .description
            .clone()
            .or(other.name.clone())
            .filter(|_| other.id != agent.id)
    };
    agent.peers.clone().unwrap_or_else(|| Peers {
        spawnable: spawnable(config, &agent.id)
            .into_iter()
            .map(|other| (other.id.clone(), purpose(other)))
            .collect(),
        sendable: ids(sendable(config, &agent.id)),
    })
}

/// Whether a person in a chat that is bound to `bound` may talk to `to`.
pub fn may_address(config: &Config, access: Access, bound: &AgentId, to: &AgentId) -> Result<(), Refusal> {
    let reaches = |id: &AgentId| access.operator || id == bound || spawns(config, bound, id);
    if reaches(to) {
        return Ok(());
    }
    let allowed = config.agents.keys().filter(|id| reaches(id)).cloned().collect();
    Err(Refusal::Address {
        bound: bound.clone(),
        to: to.clone(),
        allowed,
    })
}

/// `delegated` says that the session was opened for a task.
pub fn may_use_tool(config: &Config, agent: &Agent, tool: &str, delegated: bool) -> Result<(), Refusal> {
    let Some(rule) = tool_rule(config, agent, tool, delegated) else {
        return Ok(());
    };
    let helper = helper(config, agent, |other| tool_rule(config, other, tool, true).is_none());
    Err(Refusal::Tool {
        agent: agent.id.clone(),
        tool: tool.into(),
        rule,
        helper,
    })
}

pub fn may_use_skill(config: &Config, agent: &Agent, skill: &str) -> Result<(), Refusal> {
    let Some(rule) = skill_rule(config, agent, skill) else {
        return Ok(());
    };
    let helper = helper(config, agent, |other| skill_rule(config, other, skill).is_none());
    Err(Refusal::Skill {
        agent: agent.id.clone(),
        skill: skill.into(),
        rule,
        helper,
    })
}

/// As [`may_use_skill`], without the search for who else may. For filtering lists.
pub fn allows_skill(config: &Config, agent: &Agent, skill: &str) -> bool {
    skill_rule(config, agent, skill).is_none()
}

fn tool_rule(config: &Config, agent: &Agent, tool: &str, delegated: bool) -> Option<Rule> {
    // Without it a task could not end as anything but completed.
    if tool == "task_report" {
        return None;
    }
    refusing(
        agent.tools.iter().chain(delegated.then_some(&config.delegated_tools)),
        tool,
    )
}

fn skill_rule(config: &Config, agent: &Agent, skill: &str) -> Option<Rule> {
    if config.skills.entries.get(skill).is_some_and(|entry| !entry.enabled) {
        return Some(Rule::Denies(format!("skills.entries.{skill}")));
    }
    refusing(&agent.skills, skill)
}

fn refusing<'a>(rules: impl IntoIterator<Item = &'a NameRule>, name: &str) -> Option<Rule> {
    let rule = rules.into_iter().find(|rule| !rule.permits(name))?;
    Some(match &rule.allow {
        Some(allow) if !rule.deny.contains(name) => Rule::Omits(allow.key.clone()),
        _ => Rule::Denies(rule.deny.key.clone()),
    })
}

/// Another agent that is `able`, and whether `agent` may delegate to it. One that it may comes first.
fn helper(config: &Config, agent: &Agent, able: impl Fn(&Agent) -> bool) -> Option<(AgentId, bool)> {
    let others = || agents(config).filter(|other| other.id != agent.id);
    let delegate = others().find(|other| spawns(config, &agent.id, &other.id) && able(other));
    Some((
        delegate.or_else(|| others().find(|other| able(other)))?.id.clone(),
        delegate.is_some(),
    ))
}

fn spawns(config: &Config, from: &AgentId, to: &AgentId) -> bool {
    config
        .agents
        .get(from)
        .is_some_and(|agent| lists(&agent.allow_agents, to))
}

fn takes_part(config: &Config, id: &AgentId) -> bool {
    config.agent_to_agent.as_ref().is_some_and(|allow| lists(allow, id))
}

fn lists(patterns: &[Glob], id: &AgentId) -> bool {
    patterns.iter().any(|pattern| pattern.matches(id.as_str()))
}

fn agents(config: &Config) -> impl Iterator<Item = &Agent> {
    config.agents.values().map(|agent| &**agent)
}

fn ids(agents: Vec<&Agent>) -> Vec<AgentId> {
    agents.into_iter().map(|agent| agent.id.clone()).collect()
}

fn find<'a>(config: &'a Config, name: &str, allowed: impl Fn() -> Vec<AgentId>) -> Result<&'a Agent, Refusal> {
    config
        .agent(name.trim())
        .map(|agent| &**agent)
        .ok_or_else(|| Refusal::UnknownAgent {
            name: text::clip(name, 64).into(),
            nearest: text::nearest(name, config.agents.keys().map(AgentId::as_str)).map(Into::into),
            allowed: allowed(),
        })
}
