//! `workflow`

mod follow;

use std::{collections::HashMap, path::PathBuf, process::ExitCode};

use serde_json::{Map, Value, json};

pub(super) use self::follow::follow;
use super::{Context, Failure, Result, client::Client, output, table::table};
use crate::{
    config::Env,
    domain::{AgentId, QuestionId, TaskId, text},
    gateway::{
        run_views::{RunView, StepView},
        runs::{Answer, NewRun},
    },
    workflow::{
        self,
        file::{self, Known, Workflow},
        lang::{pipeline::COMMANDS, reference::Scope},
    },
};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Run a workflow until it ends or needs a person
    Run {
        #[command(flatten)]
        target: Target,
        /// Trace each step on stderr
        #[arg(long, short)]
        verbose: bool,
    },
    /// Find what is wrong with a workflow, without running it
    Check(Target),
    /// Draw a workflow as a Mermaid chart
    Graph(Target),
    /// List the runs that are open and what each waits for, then the latest others
    List {
        #[arg(long, default_value_t = 20)]
        limit: usize,
    },
    /// Show each step of a run
    Show { run: TaskId },
    /// Answer a run's question, or go on with a run that was interrupted
    Resume(Resume),
}

#[derive(clap::Args)]
pub struct Target {
    /// A path, or a name in the home's workflows folder
    #[arg(required_unless_present = "flag")]
    file: Option<String>,
    /// Lobster's spelling of FILE
    #[arg(long = "file", conflicts_with = "file", hide = true)]
    flag: Option<String>,
    /// Its arguments, as a JSON object
    #[arg(long, value_name = "JSON")]
    args_json: Option<String>,
}

#[derive(clap::Args)]
pub struct Resume {
    /// An approval (a3) or a run (t7)
    #[arg(required_unless_present = "token")]
    what: Option<String>,
    /// The envelope's resumeToken or approvalId, in place of WHAT
    #[arg(long, visible_alias = "id", conflicts_with = "what")]
    token: Option<String>,
    #[arg(long, value_name = "yes|no", value_parser = clap::builder::BoolishValueParser::new(), num_args = 0..=1, default_missing_value = "yes")]
    approve: Option<bool>,
    /// The answer to an input step
    #[arg(long, value_name = "JSON")]
    response_json: Option<String>,
    /// The same as --approve no
    #[arg(long, conflicts_with_all = ["approve", "response_json"])]
    cancel: bool,
    /// Who answers, where the workflow names its approver
    #[arg(long, value_name = "NAME", env = "LOBSTER_APPROVAL_APPROVED_BY")]
    by: Option<String>,
    /// Trace each step on stderr
    #[arg(long, short)]
    verbose: bool,
}

pub async fn run(cx: &Context, action: Action) -> Result {
    let result = match action {
        Action::Run { target, verbose } => start(cx, &target, verbose).await,
        Action::Resume(args) => resume(cx, &args).await,
        Action::Check(target) => check(cx, &target),
        Action::Graph(target) => return graph(cx, &target),
        Action::List { limit } => return list(cx, limit).await,
        Action::Show { run } => return show(cx, run).await,
    };
    // A program that reads the envelope gets one whatever happens.
    let (kind, code) = match &result {
        Err(Failure::Invalid(_)) if cx.json => ("parse_error", 2),
        Err(Failure::Failed(_) | Failure::Unreachable(_)) if cx.json => ("runtime_error", 1),
        _ => return result,
    };
    let error = json!({"type": kind, "message": result.err().as_ref().map(Failure::message)});
    output::json(&json!({"protocolVersion": 1, "ok": false, "status": "error", "output": [], "error": error}))?;
    Err(Failure::Quiet(code))
}

struct Loaded {
    path: PathBuf,
    args: Option<Map<String, Value>>,
    workflow: Workflow,
    warnings: Vec<String>,
}

impl Target {
    /// `runs` says that these are all the arguments there will be.
    fn load(&self, cx: &Context, runs: bool) -> Result<Loaded> {
        let name = self.file.as_ref().or(self.flag.as_ref()).map_or("", String::as_str);
        let path = match PathBuf::from(name) {
            path if path.is_file() || name.contains('/') => path,
            _ => file::listed(&cx.home().workflows(), name).map_err(|why| Failure::Invalid(why.to_string()))?,
        };
        let args = arguments(self.args_json.as_deref())?.or_else(|| runs.then(Map::new));
        let agents = cx
            .config()
            .ok()
            .map(|config| Vec::from_iter(config.agents.keys().map(AgentId::to_string)));
        let known = Known {
            args: args.as_ref(),
            agents: agents.as_deref(),
        };
        let checked = file::read(&path).and_then(|text| file::check_tree(&path, &text, known, &file::read));
        let (workflow, warnings) =
            checked.map_err(|problems| Failure::Invalid(format!("{name} cannot run\n{problems}")))?;
        Ok(Loaded {
            path,
            args,
            workflow,
            warnings,
        })
    }
}

/// What `--args-json` gives.
pub fn arguments(json: Option<&str>) -> Result<Option<Map<String, Value>>> {
    let args = json.map(serde_json::from_str).transpose();
    args.map_err(|error| Failure::invalid(format!("--args-json must be a JSON object: {error}")))
}

fn check(cx: &Context, target: &Target) -> Result {
    let Loaded {
        path,
        workflow,
        warnings,
        ..
    } = target.load(cx, false)?;
    let steps = workflow.all_steps().len();
    let verdict =
        json!({"ok": true, "status": "ok", "output": [], "name": workflow.name, "steps": steps, "warnings": warnings});
    let sound = format!("{} is sound: {}", path.display(), text::count(steps, "step"));
    cx.show(&verdict, |_| {
        warnings
            .iter()
            .chain([&sound])
            .map(|line| format!("{line}\n"))
            .collect()
    })
}

fn graph(cx: &Context, target: &Target) -> Result {
    let Loaded { workflow, args, .. } = target.load(cx, false)?;
    let defaults = workflow
        .args
        .iter()
        .filter_map(|(name, arg)| Some((name.clone(), arg.default.clone()?)));
    let args = Map::from_iter(defaults.chain(args.unwrap_or_default()));
    let graph = workflow.graph(&Scope {
        args: args.into(),
        ..Scope::default()
    });
    let mermaid = graph.mermaid();
    cx.show(
        &json!({"ok": true, "status": "ok", "output": [mermaid], "graph": graph}),
        |_| mermaid.clone(),
    )
}

/// A run from the command line sees this command's environment, as any script would.
fn environment() -> Option<HashMap<String, String>> {
    Some(Env::process().into())
}

async fn start(cx: &Context, target: &Target, verbose: bool) -> Result {
    let Loaded { path, args, .. } = target.load(cx, true)?;
    cx.ensure_team(false)?;
    let new = NewRun {
        workflow: std::path::absolute(path)?.to_string_lossy().into(),
        args: args.unwrap_or_default(),
        cwd: Some(std::env::current_dir()?.to_string_lossy().into()),
        env: environment(),
        room: None,
        attended: true,
    };
    // If the process that ran it went away, the next one is asked only to go on.
    let started = std::cell::OnceCell::new();
    let dispatch = async |api: &Client| {
        if started.get().is_none() {
            _ = started.set(api.post::<RunView>("/api/v1/runs", &new).await?.id);
        }
        follow(cx, api, started.get().copied().ok_or(Failure::Quiet(1))?, verbose).await
    };
    cx.dispatch(false, &|| cx.config(), dispatch).await
}

async fn resume(cx: &Context, args: &Resume) -> Result {
    let what = args.what.as_ref().or(args.token.as_ref()).map_or("", String::as_str);
    let response = args
        .response_json
        .as_deref()
        .map(serde_json::from_str::<Value>)
        .transpose();
    let response = response.map_err(|error| Failure::invalid(format!("--response-json must be JSON: {error}")))?;
    let approved = args
        .approve
        .or(args.cancel.then_some(false))
        .or(response.as_ref().map(|_| true));
    let answer = approved.map(|approved| Answer {
        approved: Some(approved),
        text: None,
        response,
        by: args.by.clone(),
        env: environment(),
    });
    let run = what.parse::<TaskId>().ok().filter(|_| what.starts_with('t'));
    if run.is_none() && (answer.is_none() || what.parse::<QuestionId>().is_err()) {
        return Err(Failure::invalid(
            "give a run such as t7, or an approval such as a3 with --approve yes|no or --response-json",
        ));
    }
    let dispatch = async |api: &Client| {
        let question = match (run, &answer) {
            (Some(run), None) => return follow(cx, api, run, args.verbose).await,
            (Some(run), Some(_)) => {
                let waits = api.get::<RunView>(&format!("/api/v1/runs/{run}")).await?.waits_for;
                match Vec::from_iter(waits.iter().filter_map(|wait| wait.approval_id))[..] {
                    [only] => only.to_string(),
                    _ => {
                        return Err(Failure::failed(format!(
                            "{run} does not wait for exactly one answer: see workflow list"
                        )));
                    }
                }
            }
            (None, _) => what.into(),
        };
        match api
            .post::<Option<RunView>>(&format!("/api/v1/approvals/{question}/answer"), &answer)
            .await?
        {
            Some(run) => follow(cx, api, run.id, args.verbose).await,
            None => cx.show(&json!({"ok": true, "status": "ok", "output": []}), |_| {
                format!("{question} is decided.")
            }),
        }
    };
    cx.dispatch(false, &|| cx.config(), dispatch).await
}

async fn list(cx: &Context, limit: usize) -> Result {
    let runs = cx.with_api(async |api| {
        let mut runs: Vec<RunView> = api.get("/api/v1/runs?open=true&limit=10000").await?;
        let latest: Vec<RunView> = api.get(&format!("/api/v1/runs?limit={limit}")).await?;
        runs.extend(latest.into_iter().filter(|run| !run.state.is_open()));
        Ok(runs)
    });
    cx.show(&runs.await?, |runs| {
        let rows = runs.iter().map(|run| {
            let waits = Vec::from_iter(run.waits_for.iter().map(|wait| wait.text.as_str())).join("; ");
            [
                run.id.to_string(),
                run.state.to_string(),
                text::one_line(&run.title, 40),
                waits,
            ]
        });
        if runs.is_empty() {
            "No workflow has run.".into()
        } else {
            table(&["RUN", "STATE", "WHAT", "WAITS FOR"], rows)
        }
    })
}

async fn show(cx: &Context, run: TaskId) -> Result {
    let detail: Value = cx.get(&format!("/api/v1/runs/{run}")).await?;
    let (run, steps): (RunView, Vec<StepView>) = (
        serde_json::from_value(detail.clone())?,
        serde_json::from_value(detail["steps"].clone())?,
    );
    let lines = [format!("{} {}: {}", run.id, run.state, run.title)]
        .into_iter()
        .chain(steps.iter().map(follow::trace));
    cx.show(&detail, |_| Vec::from_iter(lines.chain(run.summary.clone())).join("\n"))
}

/// When this binary is started as `openclaw.invoke` by a step's command: does that, and gives the exit code.
pub fn as_bridge() -> Option<ExitCode> {
    let mut words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    let name = words
        .next()?
        .rsplit('/')
        .next()
        .filter(|name| COMMANDS.contains(name))?
        .to_string();
    let socket =
        std::env::var_os(workflow::BRIDGE_VARIABLE).ok_or(format!("{name} works only inside a workflow's step"));
    let words = Vec::from_iter([name].into_iter().chain(words));
    let printed = socket
        .and_then(|socket| workflow::call_bridge(socket.as_ref(), &words))
        .map_err(Failure::Failed);
    Some(
        printed
            .and_then(|text| output::write(format!("{text}\n").as_bytes()))
            .map_or_else(Failure::report, |()| ExitCode::SUCCESS),
    )
}
