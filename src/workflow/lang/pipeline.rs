//! `stage --option value | stage`. A pipeline is split before any value is put in, so a value cannot add a stage.

use indexmap::IndexMap;
use serde_json::Value;

use super::reference::{Scope, slip, takes_json};
use crate::domain::text;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Head,
    Pick,
    Where,
    Sort,
    Dedupe,
    Map,
    GroupBy,
    Template,
    Json,
    Table,
    Exec,
    StateGet,
    StateSet,
    DiffLast,
    Approve,
    Ask,
    Llm,
    Agent,
    Invoke,
}

/// Each stage can wrap its items two levels deeper, and JSON is read back only to a depth of 128.
const MAX_STAGES: usize = 50;
const LLM_OPTIONS: &str = "prompt model output-schema max-validation-retries artifacts-json max-output-tokens \
    temperature provider token metadata-json schema-version state-key refresh! disable-cache!";
const INVOKE_OPTIONS: &str = "tool action args-json session-key item-key url token each! dry-run!";

/// Name, meaning and options. `!` marks an option that takes no value.
const STAGES: &[(&str, Verb, &str)] = &[
    ("head", Verb::Head, "n"),
    ("pick", Verb::Pick, ""),
    ("where", Verb::Where, ""),
    ("sort", Verb::Sort, "key desc!"),
    ("dedupe", Verb::Dedupe, "key"),
    ("map", Verb::Map, "wrap unwrap"),
    ("groupBy", Verb::GroupBy, "key"),
    ("template", Verb::Template, "text file"),
    ("json", Verb::Json, ""),
    ("table", Verb::Table, ""),
    ("exec", Verb::Exec, "shell stdin json!"),
    ("state.get", Verb::StateGet, ""),
    ("state.set", Verb::StateSet, ""),
    ("diff.last", Verb::DiffLast, "key"),
    (
        "approve",
        Verb::Approve,
        "prompt limit preview-limit preview-from-stdin! emit!",
    ),
    ("ask", Verb::Ask, "prompt schema subject-from-stdin! emit!"),
    ("llm.invoke", Verb::Llm, LLM_OPTIONS),
    ("llm_task.invoke", Verb::Llm, LLM_OPTIONS),
    (
        "openclaw.agent",
        Verb::Agent,
        "agent prompt message session-key session-id timeout model thinking local!",
    ),
    ("openclaw.invoke", Verb::Invoke, INVOKE_OPTIONS),
    ("clawd.invoke", Verb::Invoke, INVOKE_OPTIONS),
];

/// The stages that are also commands in a shell step.
pub const COMMANDS: [&str; 2] = ["openclaw.invoke", "clawd.invoke"];

#[derive(Clone, Debug)]
pub struct Stage {
    pub name: &'static str,
    pub verb: Verb,
    /// As written, references included.
    pub options: IndexMap<&'static str, String>,
    pub words: Vec<String>,
}

pub fn parse(text: &str) -> Result<Vec<Stage>, String> {
    let stages = split(text)?;
    if stages.len() > MAX_STAGES {
        return Err(format!("a pipeline may have {MAX_STAGES} stages at most"));
    }
    stages.into_iter().map(Stage::from_words).collect()
}

impl Stage {
    pub fn from_words(words: Vec<String>) -> Result<Self, String> {
        let mut words = words.into_iter().peekable();
        let name = words.next().ok_or("a stage of the pipeline is empty")?;
        let names = || STAGES.iter().map(|stage| stage.0);
        let Some(&(name, verb, known)) = STAGES.iter().find(|stage| stage.0 == name) else {
            return Err(match text::nearest(&name, names()) {
                Some(near) => format!("there is no stage \"{name}\"; did you mean \"{near}\"?"),
                None => format!(
                    "there is no stage \"{name}\"; the stages are {}",
                    Vec::from_iter(names()).join(", ")
                ),
            });
        };
        let mut stage = Self {
            name,
            verb,
            options: IndexMap::new(),
            words: Vec::new(),
        };
        while let Some(word) = words.next() {
            let Some(option) = word.strip_prefix("--") else {
                stage.words.push(word);
                continue;
            };
            let (given, value) = option
                .split_once('=')
                .map_or((option, None), |(name, value)| (name, Some(value)));
            let same = |name: &str| {
                name.replace(['-', '!'], "")
                    .eq_ignore_ascii_case(&given.replace('-', ""))
            };
            match known.split_whitespace().find(|name| same(name)) {
                Some(flag) if flag.ends_with('!') => {
                    let spelt = value
                        .map(String::from)
                        .or_else(|| words.next_if(|w| w == "true" || w == "false"));
                    if spelt.as_deref() != Some("false") {
                        stage.options.insert(flag.trim_end_matches('!'), String::new());
                    }
                }
                Some(option) => {
                    let value = value
                        .map(String::from)
                        .or_else(|| words.next_if(|word| !word.starts_with("--")));
                    stage
                        .options
                        .insert(option, value.ok_or_else(|| format!("{name} --{option} needs a value"))?);
                }
                // It belongs to the program.
                None if verb == Verb::Exec && !stage.words.is_empty() => stage.words.push(word),
                None => {
                    let near = slip(given, known.split_whitespace().map(|name| name.trim_end_matches('!')));
                    let hint = near.map(|near| format!("; did you mean --{near}?")).unwrap_or_default();
                    return Err(format!("{name} has no option --{given}{hint}"));
                }
            }
        }
        stage
            .lacks()
            .map_or(Ok(stage), |what| Err(format!("{name} needs {what}")))
    }

    fn lacks(&self) -> Option<&'static str> {
        let any = |options: &[&str]| options.iter().any(|option| self.has(option));
        let bare = self.words.is_empty();
        Some(match self.verb {
            Verb::Pick if bare => "fields, as in `pick id,title`",
            Verb::Where if bare => "a test, as in `where count>=3`",
            Verb::Where
                if self
                    .words
                    .join(" ")
                    .split_once(" && ")
                    .is_some_and(|(_, next)| next.contains(['=', '<', '>'])) =>
            {
                "one test: write `where a=1 | where b=2`"
            }
            Verb::Sort | Verb::Dedupe if !bare => "--key before the name of a field",
            Verb::StateGet | Verb::StateSet | Verb::DiffLast if bare && !self.has("key") => "a key",
            Verb::GroupBy if !self.has("key") => "--key",
            Verb::Map if self.has("wrap") && self.has("unwrap") => "one of --wrap and --unwrap, not both",
            Verb::Template if bare && !any(&["text", "file"]) => "--text or --file",
            Verb::Exec if bare && !self.has("shell") => "a command",
            Verb::Llm | Verb::Agent if bare && !any(&["prompt", "message"]) => "--prompt",
            Verb::Agent if !any(&["agent", "session-key", "session-id"]) => "--agent or --session-key",
            Verb::Invoke if !self.has("tool") => "--tool",
            Verb::Invoke if any(&["url", "token"]) => "no --url or --token: it calls this team's own tools",
            Verb::Invoke if self.has("dry-run") => "no --dry-run: the tools here have no such mode",
            _ => return None,
        })
    }

    pub fn has(&self, option: &str) -> bool {
        self.options.contains_key(option)
    }

    pub fn option(&self, option: &str, scope: &Scope) -> Option<String> {
        let text = self.options.get(option)?;
        Some(if takes_json(option) {
            scope.fill_json(text)
        } else {
            scope.fill(text)
        })
    }

    pub fn json_option(&self, option: &str, scope: &Scope) -> Result<Option<Value>, String> {
        let parsed = self
            .option(option, scope)
            .map(|text| serde_json::from_str(&text))
            .transpose();
        parsed.map_err(|error| format!("{} --{option} is not JSON: {error}", self.name))
    }

    pub fn number_option(&self, option: &str, scope: &Scope) -> Result<Option<u64>, String> {
        let parsed = self.option(option, scope).map(|text| text.trim().parse()).transpose();
        parsed.map_err(|_| format!("{} --{option} must be a whole number, 0 or more", self.name))
    }

    /// An option's value, or else the words that belong to no option.
    pub fn option_or_words(&self, option: &str, scope: &Scope) -> String {
        self.option(option, scope)
            .unwrap_or_else(|| scope.fill(&self.words.join(" ")))
    }

    /// Whether it gives work to an agent.
    pub fn delegates(&self) -> bool {
        let tool = self.options.get("tool").map(String::as_str);
        self.verb == Verb::Agent || matches!(tool, Some("sessions_spawn" | "sessions_send"))
    }
}

/// The words of each stage.
fn split(text: &str) -> Result<Vec<Vec<String>>, String> {
    let (mut stages, mut words) = (Vec::new(), Vec::new());
    let (mut word, mut quote) = (None::<String>, None);
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match (quote, c) {
            (Some(open), '\\') => {
                let escaped = chars.next_if(|next| *next == open || (open == '"' && "\\$`\n".contains(*next)));
                word.get_or_insert_default()
                    .extend(Some(escaped.unwrap_or(c)).filter(|c| *c != '\n'));
            }
            (Some(open), _) if c == open => quote = None,
            (None, '"' | '\'') => {
                quote = Some(c);
                word.get_or_insert_default();
            }
            (None, '|') => {
                words.extend(word.take());
                stages.push(std::mem::take(&mut words));
            }
            (None, _) if c.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    if let Some(open) = quote {
        return Err(format!("a {open} in the pipeline is never closed"));
    }
    words.extend(word);
    if !words.is_empty() || stages.is_empty() {
        stages.push(words);
    }
    Ok(stages)
}
