//! A rule-based stand-in for a model, so that a team's routing, allowlists and reports can be tried for free.
//!
//! It knows only what a model would: the prompt. Words in a message steer it, as `docs/models.md` lists.

use std::collections::HashSet;

use indexmap::IndexSet;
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
const HANDOVERS: [&str; 3] = ["ask", "spawn", "delegate"];
const RELAY: &str = " to ask ";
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
    Reply {
        text,
        calls: calls.collect(),
        model: REHEARSAL_MODEL.into(),
        ..Reply::default()
    }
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
                Message::Tool(result, _) => results.push(result),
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
        Self {
            agent: agent.as_str(),
            prompt,
            input,
            results,
            team,
        }
    }

    fn act(&self) -> Act {
        if self.input.starts_with("[Results]") && self.results.is_empty() {
            let lines = self.body().lines().filter(|line| !line.starts_with("sessionKey:"));
            let results = lines.map(|line| {
                line.strip_prefix("## ")
                    .map_or(format!("\n  {line}"), |it| format!("\n{it}"))
            });
            return self.conclude(format!("The team reported back.{}", results.collect::<String>()));
        }
        if let Some(last) = self.results.last() {
            return self.follow_up(last);
        }
        // In "ask a to ask b to check it", b is for a to ask.
        let (mine, theirs) = match self.body().split_once(RELAY) {
            Some((mine, rest)) if !self.named(mine).is_empty() => (mine, Some(format!("Ask {rest}"))),
            _ => (self.body(), None),
        };
        let mut targets = self.named(mine);
        if targets.is_empty() && !self.offers(REPORT) {
            targets.extend(self.best_match());
        }
        if targets.is_empty() {
            return self.work();
        }
        let task = theirs.unwrap_or_else(|| without_handovers(mine, &targets));
        Act::Call(
            targets
                .iter()
                .map(|id| (SPAWN, json!({"agentId": id, "task": task})))
                .collect(),
        )
    }

    fn offers(&self, tool: &str) -> bool {
        self.prompt.tools.iter().any(|offered| offered.name == tool)
    }

    /// The input without the runtime's heading.
    fn body(&self) -> &'a str {
        let headed = self.input.starts_with("[Task ") || self.input.starts_with("[Results]");
        let body = self
            .input
            .split_once('\n')
            .or_else(|| self.input.split_once(']'))
            .filter(|_| headed);
        body.map_or(self.input, |(_, body)| body).trim()
    }

    /// The agents that `text` gives work to. A specialist's task may well mention colleagues, so it needs to be told.
    fn named(&self, text: &str) -> Vec<String> {
        let text = text.to_lowercase();
        let mut named = handed_to(&text);
        if !self.offers(REPORT) {
            named.extend(words(&text).filter(|word| self.member(word).is_some()));
        }
        let named = named.into_iter().map(|name| self.member(name).unwrap_or(name));
        let named: IndexSet<&str> = named.filter(|id| !id.eq_ignore_ascii_case(self.agent)).collect();
        named.into_iter().map(String::from).collect()
    }

    fn member(&self, name: &str) -> Option<&'a str> {
        self.team
            .iter()
            .map(|(id, _)| *id)
            .find(|id| id.eq_ignore_ascii_case(name))
    }

    /// The member whose id and purpose share the most word stems with the message.
    fn best_match(&self) -> Option<String> {
        let asked = stems(self.body());
        let shared = |text| stems(text).intersection(&asked).count();
        self.team
            .iter()
            .rev()
            .max_by_key(|(id, purpose)| 2 * shared(id) + shared(purpose))
            .map(|(id, _)| (*id).into())
    }

    fn work(&self) -> Act {
        let (body, lower) = (self.body(), self.body().to_lowercase());
        let title = text::one_line(body, 120);
        let says = |cues: &[&str]| cues.iter().any(|cue| lower.contains(cue));
        if !self.offers(REPORT) {
            Act::Say(format!(
                "I have nobody to delegate to, so a real model would answer this itself: {title}"
            ))
        } else if says(&OUT_OF_SCOPE) {
            report(json!({"status": "out_of_scope", "summary": format!("This is not a job for {}.", self.agent)}))
        } else if says(&NEEDS_INPUT) {
            let missing = ["the input that the task calls missing"];
            report(
                json!({"status": "needs_input", "summary": "I cannot start without more input.", "missing": missing}),
            )
        } else if self.offers(WRITE) {
            let content = format!(
                "# Rehearsal by {}\n\nA real model would put its work here. The task:\n\n{body}\n",
                self.agent
            );
            Act::Call(vec![(WRITE, json!({"path": self.artifact(), "content": content}))])
        } else {
            self.conclude(format!("Rehearsed: {title}"))
        }
    }

    fn follow_up(&self, last: &ToolResult) -> Act {
        let errors = self
            .results
            .iter()
            .filter(|result| result.is_error)
            .map(|result| result.text.as_str());
        let errors = errors.collect::<Vec<_>>().join("\n");
        match last.name.as_str() {
            // Reporting again would be refused again.
            REPORT => Act::Say(format!("My report was answered with: {}", last.text)),
            SPAWN if self.offers(REPORT) && self.results.iter().all(|result| result.is_error) => {
                report(json!({"status": "failed", "summary": format!("That was refused:\n{errors}")}))
            }
            _ if !errors.is_empty() => Act::Say(format!("That was refused:\n{errors}")),
            WRITE => self.complete(json!({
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
            self.complete(json!({"summary": summary}))
        } else {
            Act::Say(summary)
        }
    }

    /// It approves whatever it is asked to judge, so that a pipeline with a review runs to its end.
    fn complete(&self, mut arguments: Value) -> Act {
        arguments["status"] = "completed".into();
        if self.input.contains("verdict") {
            arguments["verdict"] = "approved".into();
        }
        report(arguments)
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
    text.split(|letter: char| !letter.is_ascii_alphanumeric() && !"-_".contains(letter))
        .filter(|word| !word.is_empty())
}

/// The names that lower-case `text` hands work to: after one of [`HANDOVERS`], or after `@`.
fn handed_to(text: &str) -> Vec<&str> {
    let all: Vec<&str> = words(text).filter(|word| !["the", "to"].contains(word)).collect();
    let told = all
        .windows(2)
        .filter(|pair| HANDOVERS.contains(&pair[0]) && !FILLERS.contains(&pair[1]));
    let mentions = text
        .split_whitespace()
        .filter_map(|word| words(word.strip_prefix('@')?).next());
    told.map(|pair| pair[1]).chain(mentions).collect()
}

/// The task for `targets`. With its handovers left in, each of several would pass it on to the others.
fn without_handovers(text: &str, targets: &[String]) -> String {
    if targets.len() == 1 {
        return text.into();
    }
    let kept = text
        .split_whitespace()
        .filter(|word| !HANDOVERS.contains(&word.to_lowercase().as_str()));
    kept.map(|word| word.trim_start_matches('@'))
        .collect::<Vec<_>>()
        .join(" ")
}

/// The first letters of each longer word, so that "write" meets "writing", and each pair of Chinese characters.
fn stems(text: &str) -> HashSet<String> {
    let text = text.to_lowercase();
    let long = words(&text).filter(|word| word.len() >= 4 && !FILLERS.contains(word));
    let pairs = text
        .chars()
        .zip(text.chars().skip(1))
        .filter(|(a, b)| !a.is_ascii() && !b.is_ascii());
    long.map(|word| text::head(word, 4).into())
        .chain(pairs.map(|(a, b)| format!("{a}{b}")))
        .collect()
}
