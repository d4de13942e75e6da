//! Finds what a run is to do. A file is read once and logged, so editing it does not disturb a run under way.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::{Map, Value, json};

use super::{
    Flow, Frame, State, commands,
    context::RunContext,
    hub_turns, log,
    steps::{self, Attempt},
    tools,
};
use crate::{
    domain::*,
    notices::RunNotice,
    workflow::{
        file::{self, Known, MAX_NESTING, Workflow},
        lang::reference::{Scope, plain},
    },
    workspace::{Blobs, Workspace},
};

/// The log's key for `{file, text}` of the run's own workflow.
pub const SOURCE_KEY: &str = "#source";

/// Reads files with a run's rights.
#[derive(Clone)]
struct Reader {
    library: PathBuf,
    /// A confined run reads the operator's workflows and its own workspace, and nothing else.
    confined: Option<(Workspace, Blobs)>,
    /// Somebody who is no operator could otherwise upload steps, and so use an agent's tools with no agent in between.
    library_only: bool,
    agents: Vec<String>,
    language: Language,
}

fn is_in(library: &Path, path: &Path) -> bool {
    path.strip_prefix(library)
        .is_ok_and(|rest| rest.iter().all(|part| part != ".."))
}

impl Reader {
    fn text(&self, path: &Path) -> Result<String, String> {
        match self.confined.as_ref().filter(|_| !is_in(&self.library, path)) {
            None => file::read(path),
            Some((workspace, blobs)) => {
                let pinned = workspace
                    .pin(blobs, &path.to_string_lossy())
                    .map_err(|error| error.notice().word(self.language))?;
                file::read(&blobs.path(&pinned))
            }
        }
    }

    /// `{file, text}` of a workflow that is sound, as are all that it names by a fixed path.
    fn workflow(&self, name: &str, beside: Option<&Path>, args: &Map<String, Value>) -> Result<Value, String> {
        let path = match (beside, &self.confined) {
            (Some(folder), _) => folder.join(name),
            (None, None) => file::locate(&self.library, name).map_err(|why| why.word(self.language))?,
            (None, Some((workspace, _))) => {
                let own = workspace.root().join(name);
                let listed = file::listed(&self.library, name).map_err(|why| why.word(self.language));
                listed.or_else(|missing| {
                    if file::has_extension(name) {
                        Ok(own)
                    } else {
                        Err(missing)
                    }
                })?
            }
        };
        if self.library_only && !is_in(&self.library, &path) {
            let refusal = RunNotice::NotTheOperators { name: name.into() };
            return Err(Notice::from(refusal).word(self.language));
        }
        let text = self.text(&path)?;
        let known = Known {
            args: Some(args),
            agents: Some(&self.agents),
        };
        let (_, warnings) = file::check_tree(&path, &text, known, &|path| self.text(path))?;
        Ok(json!({"file": path, "text": text, "warnings": warnings}))
    }
}

fn reader(cx: &RunContext<'_>) -> Result<Reader, String> {
    let confined = cx
        .is_confined()
        .then(|| Ok::<_, String>((cx.workspace()?.clone(), cx.services.blobs.clone())));
    let agents = cx.config.agents.keys().map(AgentId::to_string).collect();
    Ok(Reader {
        library: cx.config.home.workflows(),
        confined: confined.transpose()?,
        library_only: cx.run.starter == Starter::Person,
        agents,
        language: cx.language,
    })
}

pub(super) async fn start(cx: &RunContext<'_>) -> Flow<Vec<Value>> {
    let frame = Frame {
        workflow: Arc::default(),
        files: Vec::new(),
        root: String::new(),
        prefix: String::new(),
        env: Default::default(),
        cwd: None,
        timeout_ms: None,
        hops: cx.task.hops,
        speaks: false,
        converses: false,
    };
    match &cx.run.source {
        Source::File(name) => run_file(cx, SOURCE_KEY, name, cx.run.args.clone(), frame).await,
        Source::Message { agent, text } => {
            let steps = json!([{"id": "message", "agent": agent, "task": "${prompt}"}]);
            run_written(cx, SOURCE_KEY, steps, text, Frame { speaks: true, ..frame }).await
        }
        Source::Hub { saves, text, agent } => hub_turns::hub_command(cx, *saves, text, agent, frame).await,
    }
}

/// Runs a file, which is found beside the one that names it, or else among the operator's workflows.
pub(super) async fn run_file(
    cx: &RunContext<'_>,
    key: &str,
    name: &str,
    args: Map<String, Value>,
    mut frame: Frame,
) -> Flow<Vec<Value>> {
    let beside = frame.files.last().and_then(|file| file.parent()).map(PathBuf::from);
    let (reader, name, given) = (reader(cx)?, name.to_string(), args.clone());
    let source = log::once(cx, key, move || reader.workflow(&name, beside.as_deref(), &given)).await?;
    for (index, warning) in source["warnings"].as_array().into_iter().flatten().enumerate() {
        cx.log.warn(&format!("{key}.{index}"), plain(warning).into());
    }
    let path = PathBuf::from(&*plain(&source["file"]));
    if frame.files.contains(&path) || frame.files.len() == MAX_NESTING {
        let file = path.display().to_string();
        return Err(cx
            .word(RunNotice::LeadsBack {
                file,
                limit: MAX_NESTING,
            })
            .into());
    }
    frame.files.push(path);
    run_source(
        cx,
        &source,
        args,
        Frame {
            speaks: false,
            converses: false,
            ..frame
        },
    )
    .await
}

/// Runs steps that the runtime wrote. A person's words go in as the argument `prompt`, so they stay data.
pub(super) async fn run_written(
    cx: &RunContext<'_>,
    key: &str,
    steps: Value,
    prompt: &str,
    frame: Frame,
) -> Flow<Vec<Value>> {
    let source = log::once(cx, key, move || {
        Ok(json!({"file": "", "text": json!({"steps": steps}).to_string()}))
    })
    .await?;
    run_source(cx, &source, Map::from_iter([("prompt".into(), prompt.into())]), frame).await
}

async fn run_source(cx: &RunContext<'_>, source: &Value, given: Map<String, Value>, frame: Frame) -> Flow<Vec<Value>> {
    let known = Known {
        args: Some(&given),
        agents: None,
    };
    let parsed = Workflow::parse(&plain(&source["file"]), &plain(&source["text"]), known);
    let (workflow, _) = parsed.map_err(|diagnosis| diagnosis.to_string())?;
    // An undeclared argument would take the place of a script's own `${name}`, which may be the program it runs.
    let from_member = cx.run.starter == Starter::Person && frame.prefix.is_empty() && !frame.files.is_empty();
    if let Some(name) = given
        .keys()
        .find(|name| from_member && !workflow.args.contains_key(*name))
    {
        let name = text::one_line(name, 60);
        return Err(cx.word(RunNotice::UndeclaredArgument { name }).into());
    }
    let defaults = workflow
        .args
        .iter()
        .filter_map(|(name, arg)| Some((name.clone(), expand(cx, arg.default.as_ref()?))));
    let scope = Scope {
        args: Arc::new(defaults.chain(given).collect()),
        ..Scope::default()
    };
    let frame = Frame {
        workflow: workflow.into(),
        root: frame.prefix.clone(),
        ..frame
    };
    steps::run_workflow(
        cx,
        &frame,
        State {
            scope,
            ..State::default()
        },
    )
    .await
}

/// A default of `${NAME}` or `${NAME:-word}` is read from the environment, as a shell that got it as code would.
fn expand(cx: &RunContext<'_>, default: &Value) -> Value {
    let Some(inside) = default
        .as_str()
        .and_then(|text| text.strip_prefix("${")?.strip_suffix('}'))
    else {
        return default.clone();
    };
    let (name, fallback) = inside.split_once(":-").unwrap_or((inside, ""));
    if !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return default.clone();
    }
    let configured = cx
        .agent
        .exec
        .env
        .iter()
        .find(|(known, _)| known == name)
        .map(|(_, value)| value.expose());
    cx.variable(name)
        .or(configured.filter(|_| !cx.is_confined()))
        .unwrap_or(fallback)
        .into()
}

/// Whether an agent may have written these steps.
pub(super) fn is_agents_own(cx: &RunContext<'_>, frame: &Frame) -> bool {
    cx.is_confined()
        && frame
            .files
            .last()
            .is_some_and(|file| !is_in(&cx.config.home.workflows(), file))
}

/// The text of a file in a step's folder.
pub(super) async fn read_beside(cx: &RunContext<'_>, key: &str, attempt: &Attempt<'_>, name: &str) -> Flow<Value> {
    tools::may_use(cx, "read")?;
    let (reader, path) = (reader(cx)?, commands::folder(cx, attempt)?.join(name));
    log::once(cx, key, move || reader.text(&path).map(Value::from)).await
}
