//! What a message's own words ask for: an `@agent`, a command, a keyword route.

use crate::{
    config::{Agent, Config, KeywordRoute, fold},
    domain::{AgentId, text},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Parsed {
    pub agent: Option<AgentId>,
    pub command: Option<ChatCommand>,
    /// What is left without the `@agent` and the command's name. For a command, that is its argument text.
    pub text: String,
}

/// A chat command with its argument text.
#[derive(Clone, Debug, PartialEq)]
pub enum ChatCommand {
    Agent(String),
    Agents(String),
    Tasks(String),
    Status(String),
    Usage(String),
    Stop(String),
    Steer(String),
    Answer(String),
    New(String),
    Approve(String),
    Deny(String),
    Run(String),
    Save(String),
    Hub(String),
    Model(String),
    Think(String),
    Compact(String),
    Help(String),
    /// The name, without its slash, of what looks like a misspelt command.
    Unknown(String),
}

type Constructor = fn(String) -> ChatCommand;

const COMMANDS: [(&str, Constructor); 18] = [
    ("agent", ChatCommand::Agent),
    ("agents", ChatCommand::Agents),
    ("tasks", ChatCommand::Tasks),
    ("status", ChatCommand::Status),
    ("usage", ChatCommand::Usage),
    ("stop", ChatCommand::Stop),
    ("steer", ChatCommand::Steer),
    ("answer", ChatCommand::Answer),
    ("new", ChatCommand::New),
    ("approve", ChatCommand::Approve),
    ("deny", ChatCommand::Deny),
    ("run", ChatCommand::Run),
    ("save", ChatCommand::Save),
    ("hub", ChatCommand::Hub),
    ("model", ChatCommand::Model),
    ("think", ChatCommand::Think),
    ("compact", ChatCommand::Compact),
    ("help", ChatCommand::Help),
];

/// Telegram sends `/start` when a chat opens, and OpenClaw's users know the others.
const SYNONYMS: [(&str, Constructor); 7] = [
    ("tell", ChatCommand::Steer),
    ("start", ChatCommand::Help),
    ("commands", ChatCommand::Help),
    ("reset", ChatCommand::New),
    ("models", ChatCommand::Model),
    ("t", ChatCommand::Think),
    ("thinking", ChatCommand::Think),
];

impl ChatCommand {
    /// Every command's name, without its slash.
    pub fn names() -> impl Iterator<Item = &'static str> {
        COMMANDS.iter().map(|(name, _)| *name)
    }
}

pub fn parse(config: &Config, text: &str) -> Parsed {
    let text = text.trim_start_matches('\u{feff}').trim();
    let (agent, rest) = split_agent(config, text);
    let Some((name, arguments)) = split_command(rest) else {
        return Parsed {
            agent,
            command: None,
            text: rest.into(),
        };
    };
    let Some((_, build)) = COMMANDS.iter().chain(&SYNONYMS).find(|(known, _)| *known == name) else {
        let slips = if name.len() > 5 { 2 } else { 1 };
        let is_slip = ChatCommand::names().any(|known| strsim::osa_distance(text::head(&name, 20), known) <= slips);
        return Parsed {
            agent,
            command: is_slip.then_some(ChatCommand::Unknown(name)),
            text: rest.into(),
        };
    };
    // The argument of `/agent` is itself an agent, and an answer may start with one.
    let (agent, arguments) = if agent.is_some() || matches!(name.as_str(), "agent" | "answer") {
        (agent, arguments)
    } else {
        split_agent(config, arguments)
    };
    Parsed {
        agent,
        command: Some(build(arguments.into())),
        text: arguments.into(),
    }
}

/// The first route that has a keyword in `text`.
pub fn keyword_route<'a>(config: &'a Config, text: &str) -> Option<&'a KeywordRoute> {
    config.routes.first()?;
    let text = fold(text);
    config.routes.iter().find(|route| keyword_in(route, &text).is_some())
}

pub(super) fn keyword_in<'a>(route: &'a KeywordRoute, folded: &str) -> Option<&'a str> {
    route
        .keywords
        .iter()
        .map(String::as_str)
        .find(|keyword| folded.contains(keyword))
}

/// `/name` or Telegram's `/name@bot` in lower case, and what follows. A path is not one.
fn split_command(text: &str) -> Option<(String, &str)> {
    let word = text.strip_prefix(['/', '／'])?;
    let (name, rest) = word.split_at(word.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(word.len()));
    let rest = rest.strip_prefix('@').map_or(rest, |bot| {
        bot.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_')
    });
    // OpenClaw's users write `/think:high` too.
    let after_colon = rest
        .strip_prefix([':', '：'])
        .filter(|rest| !rest.starts_with(['/', '\\']));
    let ends = after_colon.is_some() || rest.chars().next().is_none_or(char::is_whitespace);
    (ends && !name.is_empty()).then(|| (name.to_lowercase(), after_colon.unwrap_or(rest).trim_start()))
}

/// The agent that `text` starts by calling, and the rest. The longest name wins, and an id beats an equal name.
pub fn split_agent<'a>(config: &Config, text: &'a str) -> (Option<AgentId>, &'a str) {
    let Some(called) = text.strip_prefix(['@', '＠']) else {
        return (None, text);
    };
    let agents = || config.agents.values();
    let by_id = agents().filter_map(|agent| Some((agent, strip_name(called, agent.id.as_str())?)));
    let by_name = agents().flat_map(|agent| other_names(agent, called).map(move |rest| (agent, rest)));
    match by_id
        .chain(by_name)
        .filter(|(_, rest)| ends_name(called, rest))
        .min_by_key(|(_, rest)| rest.len())
    {
        Some((agent, rest)) => (
            Some(agent.id.clone()),
            rest.trim_start_matches(|c: char| c.is_whitespace() || ",:，：、".contains(c)),
        ),
        None => (None, text),
    }
}

/// What follows each of the agent's names and mention patterns that `called` starts with.
fn other_names<'a>(agent: &Agent, called: &'a str) -> impl Iterator<Item = &'a str> {
    let names = [&agent.name, &agent.identity.name].into_iter().flatten();
    // People do not type the emoji in front of a name.
    let names = names.flat_map(|name| [name, name.trim_start_matches(|c: char| !c.is_alphanumeric())]);
    let patterns = agent.mention_patterns.iter().filter_map(move |pattern| {
        // A pattern may have the @ in it or not.
        let with_sign = format!("@{}", text::head(called, 100));
        let found = pattern
            .find(&with_sign)
            .filter(|found| found.start() <= 1 && found.end() > 1)?;
        called.split_at_checked(found.end() - 1).map(|(_, rest)| rest)
    });
    names.filter_map(move |name| strip_name(called, name)).chain(patterns)
}

fn strip_name<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut rest = text.chars();
    let same = name
        .chars()
        .all(|wanted| rest.next().is_some_and(|c| c.to_lowercase().eq(wanted.to_lowercase())));
    (same && !name.is_empty()).then_some(rest.as_str())
}

/// Whether a name may end where `rest` begins. Chinese and Japanese put no space between words.
fn ends_name(called: &str, rest: &str) -> bool {
    let in_word = |c: char| c < '\u{2e80}' && (c.is_alphanumeric() || c == '_' || c == '-');
    let last = called.strip_suffix(rest).and_then(|name| name.chars().next_back());
    !(last.is_some_and(in_word) && rest.starts_with(in_word))
}
