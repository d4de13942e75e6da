//! A workflow file, read and checked. Nothing here runs a step.

mod check;
mod fields;
mod graph;
mod library;
mod lookalikes;
mod problem;
mod steps;
mod yaml;

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::{Map, Value};

pub use graph::{Edge, Graph, Node};
pub use library::{check_tree, findings, has_extension, listed, locate, read};
pub use problem::{Diagnosis, Problem};

use super::lang::{
    condition::Condition,
    pipeline::{COMMANDS, Stage},
    shell,
};
use crate::config::Severity;

/// Workflows within workflows.
pub const MAX_NESTING: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct Workflow {
    pub name: Option<String>,
    pub args: IndexMap<String, Arg>,
    pub env: IndexMap<String, String>,
    pub cwd: Option<String>,
    pub cost_limit: Option<CostLimit>,
    pub steps: Vec<Step>,
    /// Steps whose `status` a condition reads. The workflow deals with their tasks' failures itself.
    pub watched: HashSet<String>,
    /// Steps that a condition compares with a verdict.
    pub judges: HashSet<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Arg {
    pub default: Option<Value>,
    pub required: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct CostLimit {
    pub max_usd: f64,
    pub stops: bool,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub id: String,
    /// Its JSON pointer in the file.
    at: String,
    pub work: Work,
    pub when: Option<Condition>,
    pub env: IndexMap<String, String>,
    pub cwd: Option<String>,
    pub stdin: Option<Value>,
    pub approval: Option<ApprovalSpec>,
    pub timeout_ms: Option<u64>,
    pub retry: Retry,
    pub on_error: OnError,
}

#[derive(Clone, Debug)]
pub enum Work {
    /// It only passes its `stdin` on, to an approval.
    Nothing,
    Shell(String),
    Pipeline(Vec<Stage>),
    Agent(AgentStep),
    Input {
        prompt: String,
        schema: Value,
        defaults: Option<Value>,
    },
    Workflow {
        path: String,
        args: Map<String, Value>,
    },
    Parallel {
        any: bool,
        timeout_ms: Option<u64>,
        branches: Vec<Step>,
    },
    ForEach(ForEach),
    Loop {
        until: Condition,
        max: u64,
        steps: Vec<Step>,
    },
}

#[derive(Clone, Debug)]
pub struct AgentStep {
    pub agent: String,
    pub task: String,
    /// Whether it is told the earlier agent steps' reports.
    pub context: bool,
    /// Hub files for it to read. `*` is all of them.
    pub hub: Vec<String>,
    /// The hub file that its answer is saved as, and further front matter for it.
    pub save: Option<String>,
    pub front_matter: IndexMap<String, String>,
}

#[derive(Clone, Debug)]
pub struct ForEach {
    pub items: String,
    pub item_var: String,
    pub index_var: String,
    pub batch_size: u64,
    pub pause_ms: u64,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, Default)]
pub struct ApprovalSpec {
    pub prompt: Option<String>,
    pub items: Option<Vec<Value>>,
    pub preview: Option<String>,
    pub initiated_by: Option<String>,
    pub required_approver: Option<String>,
    pub different_approver: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Retry {
    /// Attempts in all.
    pub max: u64,
    pub exponential: bool,
    pub delay_ms: u64,
    pub max_delay_ms: u64,
    pub jitter: bool,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            max: 1,
            exponential: false,
            delay_ms: 1000,
            max_delay_ms: 30_000,
            jitter: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnError {
    Stop,
    Continue,
    SkipRest,
}

/// What a file is checked against besides itself.
#[derive(Clone, Copy, Default)]
pub struct Known<'a> {
    /// The arguments of the run. None when the file is only checked.
    pub args: Option<&'a Map<String, Value>>,
    /// The team's agent ids. None when there is no team to ask.
    pub agents: Option<&'a [String]>,
}

impl Workflow {
    /// The workflow and the warnings about it, or everything that is wrong with it. `file` only labels problems.
    pub fn parse(file: &str, text: &str, known: Known<'_>) -> Result<(Self, Diagnosis), Diagnosis> {
        let text = text.trim_start_matches('\u{feff}');
        let tree = yaml::parse(text).map_err(|problem| Diagnosis {
            file: file.into(),
            problems: vec![problem],
        })?;
        let mut findings = problem::Findings::default();
        let mut workflow = steps::workflow(&tree, &mut findings);
        check::references(&mut workflow, known, &mut findings);
        let diagnosis = findings.locate(file, text);
        if diagnosis.problems.iter().any(|it| it.severity == Severity::Error) {
            Err(diagnosis)
        } else {
            Ok((workflow, diagnosis))
        }
    }

    /// Every step, each before those inside it.
    pub fn all_steps(&self) -> Vec<&Step> {
        let (mut all, mut open) = (Vec::new(), Vec::from_iter(self.steps.iter().rev()));
        while let Some(step) = open.pop() {
            all.push(step);
            open.extend(step.children().iter().rev());
        }
        all
    }
}

impl Step {
    pub fn children(&self) -> &[Step] {
        match &self.work {
            Work::Parallel { branches: steps, .. }
            | Work::ForEach(ForEach { steps, .. })
            | Work::Loop { steps, .. } => steps,
            _ => &[],
        }
    }

    /// What is filled in before it starts, by key. `stdin`, which may also be a whole value, is not among them.
    pub fn texts(&self) -> Vec<(String, &str)> {
        let mut own: Vec<(&str, &str)> = Vec::from_iter(self.cwd.as_deref().map(|cwd| ("cwd", cwd)));
        match &self.work {
            Work::Shell(command) => own.push(("run", command)),
            Work::Pipeline(stages) => {
                let words = stages
                    .iter()
                    .flat_map(|stage| stage.options.values().chain(&stage.words));
                own.extend(words.map(|word| ("pipeline", word.as_str())));
            }
            Work::Agent(step) => {
                own.extend([("agent", step.agent.as_str()), ("task", step.task.as_str())]);
                own.extend(step.save.as_deref().map(|file| ("save", file)));
                own.extend(step.hub.iter().map(|file| ("hub", file.as_str())));
                own.extend(step.front_matter.values().map(|value| ("front_matter", value.as_str())));
            }
            Work::Input { prompt, .. } => own.push(("input/prompt", prompt)),
            Work::Workflow { path, args } => {
                own.push(("workflow", path));
                own.extend(
                    args.values()
                        .filter_map(Value::as_str)
                        .map(|value| ("workflow_args", value)),
                );
            }
            Work::Nothing | Work::Parallel { .. } | Work::ForEach(_) | Work::Loop { .. } => {}
        }
        let env = self
            .env
            .iter()
            .map(|(name, value)| (format!("env/{name}"), value.as_str()));
        env.chain(own.into_iter().map(|(key, text)| (key.into(), text)))
            .collect()
    }

    /// What is filled in once it has a result.
    pub fn approval_texts(&self) -> impl Iterator<Item = &str> {
        let texts = self
            .approval
            .iter()
            .flat_map(|it| [&it.prompt, &it.preview, &it.initiated_by, &it.required_approver]);
        texts.filter_map(Option::as_deref)
    }

    pub fn kind(&self) -> &'static str {
        match self.work {
            Work::Nothing => "approval",
            Work::Shell(_) => "run",
            Work::Pipeline(_) => "pipeline",
            Work::Agent(_) => "agent",
            Work::Input { .. } => "input",
            Work::Workflow { .. } => "workflow",
            Work::Parallel { .. } => "parallel",
            Work::ForEach(_) => "for_each",
            Work::Loop { .. } => "loop",
        }
    }
}

/// The stage that a shell command is, if it is nothing but `openclaw.invoke` and plain words.
pub fn lone_invoke(command: &str) -> Option<Result<Stage, String>> {
    COMMANDS.contains(&command.split_whitespace().next()?).then_some(())?;
    shell::simple_words(command).map(Stage::from_words)
}
