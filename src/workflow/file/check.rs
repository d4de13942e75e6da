//! Checks that every reference can have a value by the time that it is read.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{
    Known, Severity, Step, Work, Workflow, lone_invoke,
    lookalikes::{self, Lookalike, Name},
    problem::Findings,
};
use crate::{
    domain::text::nearest,
    workflow::{
        lang::{
            condition::Condition,
            pipeline::{COMMANDS, Stage, Verb},
            reference::{FIELDS, Reference, Scope, slip},
        },
        stages,
    },
};

const STATES: [&str; 7] = [
    "completed",
    "needs_input",
    "out_of_scope",
    "failed",
    "timed_out",
    "cancelled",
    "skipped",
];
/// Asking what an unknown name was meant for searches the whole text or every name, so it is done only this often.
const MAX_GUESSES: usize = 500;
const VERDICTS: [&str; 2] = ["approved", "rejected"];

pub fn references(workflow: &mut Workflow, known: Known<'_>, findings: &mut Findings) {
    let steps = workflow.all_steps();
    let mut checker = Checker {
        known,
        findings,
        args: workflow
            .args
            .keys()
            .chain(known.args.into_iter().flat_map(|args| args.keys()))
            .map(|a| &**a)
            .collect(),
        all: steps.iter().map(|step| step.id.as_str()).collect(),
        variables: steps
            .iter()
            .flat_map(|step| step.env.keys())
            .chain(workflow.env.keys())
            .map(|it| &**it)
            .collect(),
        visible: HashMap::new(),
        taken: HashSet::new(),
        watched: HashSet::new(),
        judges: HashSet::new(),
        guesses: 0..MAX_GUESSES,
        at: String::new(),
        prefix: String::new(),
    };
    checker.arguments(workflow);
    workflow.steps.iter().for_each(|step| checker.step(step));
    // These are read anew for each step, so they may name any.
    (checker.at, checker.prefix) = Default::default();
    workflow
        .env
        .iter()
        .for_each(|(name, text)| checker.text(&format!("env/{name}"), text));
    workflow.cwd.iter().for_each(|text| checker.text("cwd", text));
    (workflow.watched, workflow.judges) = (checker.watched, checker.judges);
}

struct Checker<'a, 'f> {
    known: Known<'a>,
    findings: &'f mut Findings,
    args: HashSet<&'a str>,
    all: HashSet<&'a str>,
    /// The names that any `env` sets.
    variables: HashSet<&'a str>,
    /// What has a result by now. A loop's variables have no step.
    visible: HashMap<&'a str, Option<&'a Step>>,
    taken: HashSet<&'a str>,
    watched: HashSet<String>,
    judges: HashSet<String>,
    guesses: std::ops::Range<usize>,
    at: String,
    prefix: String,
}

fn suggest(near: Option<&str>) -> String {
    near.map(|near| format!("; did you mean \"{near}\"?"))
        .unwrap_or_default()
}

impl<'a> Checker<'a, '_> {
    fn error(&mut self, key: &str, needle: &str, message: String) {
        self.findings.add(
            Severity::Error,
            &format!("{}/{key}", self.at),
            needle,
            format!("{}{message}", self.prefix),
        );
    }

    fn warning(&mut self, key: &str, needle: &str, message: String) {
        self.findings.add(
            Severity::Warning,
            &format!("{}/{key}", self.at),
            needle,
            format!("{}{message}", self.prefix),
        );
    }

    fn arguments(&mut self, workflow: &Workflow) {
        let Some(given) = self.known.args else { return };
        for name in given.keys().filter(|name| !workflow.args.contains_key(*name)) {
            let unset = workflow.args.keys().filter(|declared| !given.contains_key(*declared));
            if let Some(near) = slip(name, unset.map(String::as_str)) {
                self.error(
                    "args",
                    "",
                    format!("there is no argument \"{name}\"{}", suggest(Some(near))),
                );
            }
        }
        for (name, arg) in &workflow.args {
            if arg.required && arg.default.is_none() && !given.contains_key(name) {
                self.error(
                    &format!("args/{name}"),
                    "",
                    format!("the argument \"{name}\" is required"),
                );
            }
        }
        let is_unset = |name: &str| {
            !given.contains_key(name)
                && workflow
                    .args
                    .get(name)
                    .is_some_and(|it| !it.required && it.default.is_none())
        };
        for step in workflow.steps.iter().filter(|step| step.when.is_none()) {
            self.enter(step);
            for (key, text) in step.texts() {
                if let Some(arg) = Reference::all(text).find(|it| matches!(it, Reference::Arg(name) if is_unset(name)))
                {
                    self.warning(&key, "", format!("{arg} has no value, so this step will fail"));
                }
            }
        }
    }

    fn enter(&mut self, step: &Step) {
        (self.at, self.prefix) = (step.at.clone(), format!("step \"{}\": ", step.id));
    }

    fn step(&mut self, step: &'a Step) {
        if self.findings.is_full(Severity::Error) {
            return;
        }
        self.enter(step);
        if !step.id.is_empty() && !self.taken.insert(&step.id) {
            self.error("id", "", "another step or a loop's variable has this id".into());
        }
        if let Some(when) = &step.when {
            self.condition("when", when);
        }
        step.texts().into_iter().for_each(|(key, text)| self.text(&key, text));
        match &step.stdin {
            Some(Value::String(stdin)) => self.input("stdin", stdin),
            Some(data) => self.data("stdin", data),
            None => {}
        }
        self.work(step);
        self.visible.insert(&step.id, Some(step));
        self.enter(step);
        step.approval_texts().for_each(|text| self.text("approval", text));
    }

    fn work(&mut self, step: &'a Step) {
        match &step.work {
            Work::Nothing | Work::Input { .. } | Work::Workflow { .. } => {}
            Work::Shell(command) => match lone_invoke(command) {
                Some(Ok(stage)) => self.stage("run", &stage),
                Some(Err(why)) => self.error("run", "", why),
                None => {}
            },
            Work::Pipeline(stages) => stages.iter().for_each(|stage| self.stage("pipeline", stage)),
            Work::Agent(agent) => self.agent("agent", &agent.agent),
            Work::Parallel { branches, .. } => {
                // Branches cannot see each other.
                let mut later = Vec::new();
                for branch in branches {
                    self.step(branch);
                    later.extend(self.hide(std::slice::from_ref(branch)));
                }
                self.visible.extend(later);
            }
            Work::ForEach(each) => {
                if Reference::whole(&each.items).is_none() {
                    self.error(
                        "for_each",
                        "",
                        "for_each must be one reference to a list, such as $step.json".into(),
                    );
                }
                self.input("for_each", &each.items);
                let outside = (self.visible.clone(), self.taken.clone());
                // An inner step may shadow an outer one, but not the loop's variables.
                self.taken = HashSet::from([each.item_var.as_str(), &each.index_var]);
                self.visible.extend(self.taken.iter().map(|name| (*name, None)));
                each.steps.iter().for_each(|step| self.step(step));
                (self.visible, self.taken) = outside;
            }
            Work::Loop { until, steps, .. } => {
                // A round may read the one before it.
                self.visible
                    .extend(steps.iter().map(|step| (step.id.as_str(), Some(step))));
                steps.iter().for_each(|step| self.step(step));
                self.enter(step);
                self.condition("loop/until", until);
            }
        }
    }

    fn hide(&mut self, steps: &'a [Step]) -> Vec<(&'a str, Option<&'a Step>)> {
        let mut hidden = Vec::new();
        for step in steps {
            hidden.extend(self.visible.remove_entry(step.id.as_str()));
            if !matches!(step.work, Work::ForEach(_)) {
                hidden.extend(self.hide(step.children()));
            }
        }
        hidden
    }

    /// Tries what does not depend on the run: JSON options, filters, tests and agents' names.
    fn stage(&mut self, key: &str, stage: &Stage) {
        let unused: &[&str] = match stage.verb {
            Verb::Agent => &["model", "thinking"],
            Verb::Llm => &["temperature", "provider", "token", "state-key"],
            _ => &[],
        };
        for option in unused.iter().filter(|option| stage.has(option)) {
            self.warning(key, option, format!("{} --{option} has no effect here", stage.name));
        }
        let fixed = |text: &String| Reference::all(text).next().is_none();
        if !stage.options.values().chain(&stage.words).all(fixed) {
            return;
        }
        let scope = Scope::default();
        let tried =
            stages::shape(stage, vec![Value::Null], &scope).and_then(|_| stage.json_option("args-json", &scope));
        match tried {
            Err(why) => self.error(key, stage.name, why),
            Ok(args) if stage.delegates() => {
                let named = args.as_ref().and_then(|args| args["agentId"].as_str());
                named
                    .or(stage.options.get("agent").map(String::as_str))
                    .into_iter()
                    .for_each(|id| self.agent(key, id));
            }
            Ok(_) => {}
        }
    }

    fn agent(&mut self, key: &str, id: &str) {
        let Some(agents) = self.known.agents.filter(|_| !id.is_empty() && !id.contains('$')) else {
            return;
        };
        if !agents.iter().any(|agent| agent.eq_ignore_ascii_case(id)) {
            let hint = nearest(id, agents.iter().map(String::as_str));
            let hint = hint.map_or_else(
                || format!("; the agents are {}", agents.join(", ")),
                |near| suggest(Some(near)),
            );
            self.error(key, id, format!("there is no agent \"{id}\"{hint}"));
        }
    }

    fn condition(&mut self, key: &str, condition: &Condition) {
        for (reference, compared) in condition.reads() {
            let (id, path) = match reference {
                Reference::Arg(name) if !self.args.contains(name) => {
                    let hint = suggest(nearest(name, self.args.iter().copied()));
                    self.error(key, name, format!("{reference} is not a declared argument{hint}"));
                    continue;
                }
                Reference::Arg(_) => continue,
                Reference::Step { id, path } => (id, path),
            };
            if !self.step_field(key, reference) || !matches!(path, "status" | "verdict") {
                continue;
            }
            let word = compared
                .filter(|value| !value.is_null())
                .map(|value| value.as_str().unwrap_or_default());
            let states = if path == "status" { &STATES[..] } else { &[] };
            match word {
                Some(word) if VERDICTS.contains(&word) => self.judge(key, reference, id),
                Some(word) if !states.contains(&word) => {
                    let choices = Vec::from_iter(states.iter().chain(&VERDICTS).copied());
                    let near = suggest(nearest(word, choices.iter().copied()));
                    let (value, choices) = (compared.unwrap_or(&Value::Null), choices.join(", "));
                    self.error(key, "", format!("{reference} is never {value}, only {choices}{near}"));
                }
                _ if path == "verdict" => self.judge(key, reference, id),
                _ => drop(self.watched.insert(id.into())),
            }
        }
    }

    fn judge(&mut self, key: &str, reference: Reference<'_>, id: &str) {
        if !self.visible[id].is_some_and(delegates) {
            self.error(
                key,
                "",
                format!("{reference} is compared with a verdict, which only an agent's step gives"),
            );
        }
        self.judges.insert(id.into());
    }

    /// A value that is either one reference or text.
    fn input(&mut self, key: &str, text: &str) {
        match Reference::whole(text) {
            Some(reference @ Reference::Step { .. }) => drop(self.step_field(key, reference)),
            _ => self.text(key, text),
        }
    }

    /// A list or a mapping, which is passed on as it is written.
    fn data(&mut self, key: &str, data: &Value) {
        let text = data.to_string();
        let ours = Reference::all(&text).find(|reference| match reference {
            Reference::Arg(name) => self.args.contains(name),
            Reference::Step { id, .. } => self.visible.contains_key(id),
        });
        if let Some(reference) = ours {
            self.warning(
                key,
                "",
                format!("{reference} is not filled in inside a list or a mapping: write {key} as text"),
            );
        }
    }

    /// In text a `$` may be the shell's or a price, so an unknown name counts only if it looks meant for us.
    fn text(&mut self, key: &str, text: &str) {
        let foreign = |name: &str| !name.chars().any(char::is_lowercase) && name.is_ascii() || defines(text, name);
        self.lookalikes(key, text);
        for reference in Reference::all(text) {
            match reference {
                _ if self.findings.is_full(Severity::Error) => return,
                Reference::Arg(name) if self.args.contains(name) => {}
                Reference::Step { id, .. } if self.visible.contains_key(id) => drop(self.step_field(key, reference)),
                _ if self.guesses.next().is_none() => {}
                Reference::Arg(name) => {
                    if let Some(near) = slip(name, self.args.iter().copied()).filter(|_| !foreign(name)) {
                        self.error(
                            key,
                            name,
                            format!("{reference} is not an argument{}", suggest(Some(near))),
                        );
                    }
                }
                Reference::Step { id, path } => {
                    let field = path.split('.').next().unwrap_or(path);
                    // `$name.json` is as likely a file name.
                    let telling = || match field {
                        "json" | "id" | "status" => slip(id, self.visible.keys().copied()).is_some(),
                        _ => FIELDS.contains(&field),
                    };
                    if (self.all.contains(id) || telling()) && !foreign(id) {
                        self.step_field(key, reference);
                    }
                }
            }
        }
        for braced in text
            .split("${")
            .skip(1)
            .filter_map(|tail| Some(tail.split_once('}')?.0))
            .take(MAX_GUESSES)
        {
            if braced
                .split_once('.')
                .is_some_and(|(id, _)| self.all.contains(id) && !foreign(id))
            {
                self.error(
                    key,
                    braced,
                    format!("${{{braced}}} is never filled in: write ${braced}, without braces"),
                );
            }
            let is_argument = |name: &str| self.args.contains(name) && !self.variables.contains(name) && !foreign(name);
            if let Some((name, _)) = braced.split_once(':').filter(|(name, _)| is_argument(name)) {
                let why = format!("${{{braced}}} reads a shell variable, not the argument: write ${{{name}}}");
                self.warning(key, braced, why);
            }
        }
    }

    fn lookalikes(&mut self, key: &str, text: &str) {
        let meaning = |name: &str| match name {
            _ if self.variables.contains(name) && !self.all.contains(name) => Name::Variable,
            _ if self.args.contains(name) && !self.all.contains(name) => Name::Argument,
            _ if self.all.contains(name) || self.visible.contains_key(name) => Name::Step,
            _ => Name::Unknown,
        };
        let found = Vec::from_iter(lookalikes::find(text, key == "pipeline", meaning).take(MAX_GUESSES));
        for Lookalike {
            written,
            head,
            right,
            severity,
        } in found
        {
            // An argument or a variable may share a step's name.
            let is_right = self.all.contains(head) && (self.args.contains(head) || self.variables.contains(head));
            if !is_right && self.guesses.next().is_some() && !defines(text, head) {
                let tell = if severity == Severity::Error {
                    Self::error
                } else {
                    Self::warning
                };
                tell(
                    self,
                    key,
                    written,
                    format!("{written} is never filled in: write {right}"),
                );
            }
        }
    }

    /// Whether the step has run by now and has the field.
    fn step_field(&mut self, key: &str, reference: Reference<'_>) -> bool {
        let Reference::Step { id, path } = reference else {
            return false;
        };
        let (field, deeper) = path.split_once('.').unwrap_or((path, ""));
        let why = match self.visible.get(id) {
            None if self.all.contains(id) => format!("step \"{id}\" has no result at this point"),
            None => {
                let mut names = Vec::from_iter(self.visible.keys().copied());
                names.sort_unstable();
                format!("there is no step \"{id}\"{}", suggest(nearest(id, names)))
            }
            Some(_) if !FIELDS.contains(&field) => match nearest(field, FIELDS.iter().copied()) {
                Some(near) => format!("a step has no field \"{field}\"{}", suggest(Some(near))),
                None => format!("a step has no field \"{field}\"; use ${id}.json.{path} or ${id}.status"),
            },
            Some(step) => match (field, step) {
                ("approved" | "approvedBy", Some(step)) if step.approval.is_none() => {
                    format!("step \"{id}\" has no approval")
                }
                ("response" | "subject", Some(step)) if !matches!(step.work, Work::Input { .. }) => {
                    format!("step \"{id}\" has no input")
                }
                ("verdict" | "summary" | "notes" | "artifacts" | "taskId", Some(step)) if !delegates(step) => {
                    format!("step \"{id}\" gives no task to an agent")
                }
                ("stdout", _) if !deeper.is_empty() => format!("stdout is text; use ${id}.json.{deeper}"),
                _ => return true,
            },
        };
        self.error(key, &reference.to_string(), format!("{reference} has no value: {why}"));
        false
    }
}

/// Whether a script gives a name a value of its own, in the shell or in jq.
fn defines(text: &str, name: &str) -> bool {
    let binders = ["for", "read", "read -r", "--arg", "--argjson"].map(|word| format!("{word} {name}"));
    binders
        .into_iter()
        .chain([format!("{name}="), format!("as ${name}")])
        .any(|bind| text.contains(&bind))
}

fn delegates(step: &Step) -> bool {
    match &step.work {
        Work::Agent(_) => true,
        Work::Shell(command) => COMMANDS.iter().any(|name| command.contains(name)),
        Work::Pipeline(stages) => stages
            .iter()
            .any(|stage| matches!(stage.verb, Verb::Agent | Verb::Invoke)),
        _ => false,
    }
}
