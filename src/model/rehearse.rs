//! A rule-based stand-in for a model, so that a team's routing, allowlists and reports can be tried for free.
//!
//! It knows only what a model would: the prompt. Words in a message steer it, as `docs/models.md` lists.

use serde_json::{Value, json};

use super::{
    Message, Prompt,
    draft::{list, string},
    history::plain_id,
};
use crate::domain::{AgentId, Reply, ToolCall, ToolResult, text};

/// The author of rehearsed replies.
pub const REHEARSAL_MODEL: &str = "rehearsal";

const SPAWN: &str = "sessions_spawn";
const REPORT: &str = "task_report";
const WRITE: &str = "write";

const NEEDS_INPUT: [&str; 4] = ["missing", "needs input", "needs_input", "缺少"];
const OUT_OF_SCOPE: [&str; 4] = ["out of scope", "out_of_scope", "not your job", "超出范围"];
/// Words after which a name is an agent's, even one that is not on offer.
const HANDOVERS: [&str; 4] = ["ask", "spawn", "delegate to", "assign to"];
const FILLERS: [&str; 22] = [
    "a", "about", "all", "an", "and", "another", "each", "everyone", "for", "her", "him", "if", "it", "me", "some",
    "someone", "that", "the", "them", "this", "us", "with",
];

pub fn rehearse(agent: &AgentId, prompt: &Prompt) -> Reply {
    let scene = Scene::new(agent, prompt);
    let (text, calls) = match scene.act() {
        Act::Say(text) => (text, Vec::new()),
        Act::Call(calls) => (String::new(), calls),
    };
    let calls = calls.into_iter().map(|(name, arguments)| ToolCall {
        id: plain_id(fastrand::u64(..)),
        name: name.into(),
        arguments: arguments.to_string(),
    });
    Reply { text, calls: calls.collect(), model: REHEARSAL_MODEL.into(), ..Reply::default() }
}

enum Act {
    Say(String),
    Call(Vec<(&'static str, Value)>),
}

struct Scene<'a> {
    agent: &'a str,
    prompt: &'a Prompt,
    /// The last user message.
    input: &'a str,
    /// What tools have answered since.
    results: Vec<&'a ToolResult>,
    /// Whom it may spawn, and what for.
    team: Vec<(&'a str, &'a str)>,
}

impl<'a> Scene<'a> {
    fn new(agent: &'a AgentId, prompt: &'a Prompt) -> Self {
        let (mut input, mut results) = ("", Vec::new());
        for message in &prompt.messages {
            match message {
                Message::User { text, .. } => (input, results) = (text, Vec::new()),
                Message::Tool(result) => results.push(result),
                Message::Assistant(_) => {}
            }
        }
        let spawn = prompt.tools.iter().find(|tool| tool.name == SPAWN);
        let team = spawn.into_iter().flat_map(|tool| {
            let field = &tool.parameters["properties"]["agentId"];
            list(&field["enum"]).iter().map(string).map(move |id| {
                let mut lines = string(&field["description"]).lines().chain(tool.description.lines());
                let purpose =
                    lines.find_map(|line| line.trim_start_matches(['-', ' ']).strip_prefix(id)?.strip_prefix(':'));
                (id, purpose.unwrap_or_default())
            })
        });
        let team = team.filter(|(id, _)| *id != agent.as_str()).collect();
        Self { agent: agent.as_str(), prompt, input, results, team }
    }

    fn act(&self) -> Act {
        if self.input.starts_with("[Results]") && self.results.is_empty() {
            return self.conclude(format!("The team reported back:\n\n{}", self.body()));
        }
        if let Some(last) = self.results.last() {
            return self.follow_up(last);
        }
        let assigned = self.input.starts_with("[Task ");
        let mut targets = self.named();
        if assigned {
            // The same words led the requester to these agents too, so handing on to them would do the work twice.
            let after_me = self.body().to_lowercase();
            let after_me = after_me.split_once(&self.agent.to_lowercase()).map_or("", |(_, rest)| rest);
            targets.retain(|id| handed_to(after_me).any(|name| name == id.to_lowercase()));
        } else if targets.is_empty() && !self.offers(REPORT) {
            targets.extend(self.best_match());
        }
        if targets.is_empty() {
            return self.work();
        }
        let spawn = |id: &String| (SPAWN, json!({"agentId": id, "task": self.brief(id, &targets)}));
        Act::Call(targets.iter().map(spawn).collect())
    }

    fn offers(&self, tool: &str) -> bool {
        self.prompt.tools.iter().any(|offered| offered.name == tool)
    }

    /// The input without the runtime's heading.
    fn body(&self) -> &'a str {
        let headed = self.input.starts_with("[Task ") || self.input.starts_with("[Results]");
        let body = self.input.split_once('\n').or_else(|| self.input.split_once(']')).filter(|_| headed);
        body.map_or(self.input, |(_, body)| body).trim()
    }

    /// The agents that the message names. In "ask a to ask b", only a: the rest is a's to do.
    fn named(&self) -> Vec<String> {
        if !self.offers(SPAWN) {
            return Vec::new();
        }
        let body = self.body().to_lowercase();
        let mine = [" to ask ", " to delegate ", " to spawn "].into_iter().fold(body.as_str(), |mine, relay| {
            mine.split_once(relay)
                .filter(|(start, _)| handed_to(start).next().is_some())
                .map_or(mine, |(start, _)| start)
        });
        let known = self.team.iter().map(|(id, _)| *id).filter(|id| words(mine).any(|word| word == id.to_lowercase()));
        let mut named: Vec<String> = known.map(String::from).collect();
        for name in handed_to(mine) {
            if !name.eq_ignore_ascii_case(self.agent) && !named.iter().any(|id| id.eq_ignore_ascii_case(&name)) {
                named.push(name);
            }
        }
        named
    }

    /// The task for one of `targets`. It begins with the target's name, which shows where its own part starts.
    fn brief(&self, id: &str, targets: &[String]) -> String {
        let body = self.body();
        if targets.len() > 1 || !words(&body.to_lowercase()).any(|word| word == id.to_lowercase()) {
            // Without its handovers, or each target would pass the task on to the others.
            let kept = body.split_whitespace().filter(|word| {
                !["ask", "spawn", "delegate", "assign"].iter().any(|verb| word.eq_ignore_ascii_case(verb))
            });
            return kept.map(|word| word.trim_start_matches('@')).collect::<Vec<_>>().join(" ");
        }
        body.into()
    }

    /// The member whose id and purpose share the most word stems with the message.
    fn best_match(&self) -> Option<String> {
        let asked = stems(self.body());
        let score = |id, purpose| stems(&format!("{id} {purpose}")).iter().filter(|stem| asked.contains(*stem)).count();
        self.team.iter().rev().max_by_key(|(id, purpose)| score(id, purpose)).map(|(id, _)| (*id).into())
    }

    fn work(&self) -> Act {
        let (body, lower) = (self.body(), self.body().to_lowercase());
        let title = text::one_line(body, 120);
        let says = |cues: &[&str]| cues.iter().any(|cue| lower.contains(cue));
        if !self.offers(REPORT) {
            Act::Say(format!("I have nobody to delegate to, so a real model would answer this itself: {title}"))
        } else if says(&OUT_OF_SCOPE) {
            report(json!({"status": "out_of_scope", "summary": format!("This is not a job for {}.", self.agent)}))
        } else if says(&NEEDS_INPUT) {
            let missing = ["the input that the task calls missing"];
            report(
                json!({"status": "needs_input", "summary": "I cannot start without more input.", "missing": missing}),
            )
        } else if self.offers(WRITE) {
            let content =
                format!("# Rehearsal by {}\n\nA real model would put its work here. The task:\n\n{body}\n", self.agent);
            Act::Call(vec![(WRITE, json!({"path": self.artifact(), "content": content}))])
        } else {
            self.conclude(format!("Rehearsed: {title}"))
        }
    }

    fn follow_up(&self, last: &ToolResult) -> Act {
        let errors = self.results.iter().filter(|result| result.is_error).map(|result| result.text.as_str());
        let errors = errors.collect::<Vec<_>>().join("\n");
        match last.name.as_str() {
            // Reporting again would be refused again.
            REPORT => Act::Say(format!("My report was answered with: {}", last.text)),
            _ if !errors.is_empty() => Act::Say(format!("That was refused:\n{errors}")),
            WRITE => report(json!({
                "status": "completed",
                "summary": format!("Rehearsed: {}", text::one_line(self.body(), 120)),
                "artifacts": [self.artifact()],
                "evidence": ["No model was called; the file only repeats the task."],
            })),
            _ => Act::Say(last.text.clone()),
        }
    }

    /// Ends a task with a report, and a chat's turn with an answer.
    fn conclude(&self, summary: String) -> Act {
        let first = self.prompt.messages.first();
        if self.offers(REPORT) && matches!(first, Some(Message::User { text, .. }) if text.starts_with("[Task ")) {
            report(json!({"status": "completed", "summary": summary}))
        } else {
            Act::Say(summary)
        }
    }

    fn artifact(&self) -> String {
        format!("rehearsal/{}.md", self.agent)
    }
}

fn report(arguments: Value) -> Act {
    Act::Call(vec![(REPORT, arguments)])
}

/// Runs of the characters that ids are made of, so that an id stands out of Chinese text too.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_ascii_alphanumeric() && !"-_".contains(letter)).filter(|word| !word.is_empty())
}

/// The names that lower-case `text` hands work to: after `@`, or after one of [`HANDOVERS`].
fn handed_to(text: &str) -> impl Iterator<Item = String> {
    let mentions = text.split_whitespace().filter_map(|word| words(word.strip_prefix('@')?).next());
    let all: Vec<&str> = words(text).filter(|word| *word != "the").collect();
    let told = (1..all.len()).filter(|&at| {
        let mut cues = HANDOVERS.iter().map(|cue| cue.split(' ').collect::<Vec<_>>());
        cues.any(|cue| all[..at].ends_with(&cue)) && !FILLERS.contains(&all[at])
    });
    told.map(|at| all[at]).chain(mentions).map(String::from).collect::<Vec<_>>().into_iter()
}

/// The first letters of each longer word, so that "write" meets "writing", and each pair of Chinese characters.
fn stems(text: &str) -> std::collections::HashSet<String> {
    let text = text.to_lowercase();
    let long = words(&text).filter(|word| word.len() >= 4 && !FILLERS.contains(word));
    let pairs = text.chars().zip(text.chars().skip(1)).filter(|(a, b)| !a.is_ascii() && !b.is_ascii());
    long.map(|word| text::head(word, 4).into()).chain(pairs.map(|(a, b)| format!("{a}{b}"))).collect()
}
