//! A workflow file, read and checked. Nothing here runs a step.

mod check;
mod fields;
mod graph;
mod library;
mod problem;
mod steps;
mod yaml;

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::{Map, Value};

pub use graph::{Edge, Graph, Node};
pub use library::{check_tree, findings, has_extension, listed, locate, read};
pub use problem::{Diagnosis, Problem, Severity};

use super::lang::{
    condition::Condition,
    pipeline::{COMMANDS, Stage},
    shell,
};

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
        Self { max: 1, exponential: false, delay_ms: 1000, max_delay_ms: 30_000, jitter: false }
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
        let tree = yaml::parse(text).map_err(|problem| Diagnosis { file: file.into(), problems: vec![problem] })?;
        let mut findings = problem::Findings::default();
        let mut workflow = steps::workflow(&tree, &mut findings);
        check::references(&mut workflow, known, &mut findings);
        let diagnosis = findings.locate(file, text);
        if diagnosis.errors().next().is_some() { Err(diagnosis) } else { Ok((workflow, diagnosis)) }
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
