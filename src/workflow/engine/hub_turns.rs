//! `/save`, `/hub`, its templates and its triggers, each turned into steps.

use serde_json::{Map, Value, json};

use super::{
    Flow, Frame, Halt, agents,
    context::RunContext,
    log, pipelines,
    sources::{self, SOURCE_KEY},
    steps::Attempt,
    waiting,
};
use crate::{
    domain::*,
    hub::{Board, HubCommand, HubError, Next, Seat, Template},
    ledger::briefing,
    notices::{HubNotice, RunNotice},
    policy,
    prompts::page,
    routing,
    store::tables::{OPEN_TASKS, RUNS, VALUES},
    turn::Stop,
};

pub(super) async fn hub_command(
    cx: &RunContext<'_>,
    saves: bool,
    text: &str,
    usual: &AgentId,
    frame: Frame,
) -> Flow<Vec<Value>> {
    let command = parse(cx, saves, text).map_err(|mistake| cx.word(mistake))?;
    let board = Board::of(&cx.config.home, &cx.origin);
    let converses = matches!(command, HubCommand::Ask { .. });
    let frame = Frame {
        speaks: true,
        converses,
        ..frame
    };
    match command {
        HubCommand::Ask {
            agent,
            files,
            save,
            prompt,
        } => {
            let agent = agent.as_ref().unwrap_or(usual);
            let step = json!({"id": "ask", "agent": agent, "task": "${prompt}", "hub": files, "save": save});
            run_steps(cx, vec![step], &prompt, frame).await
        }
        HubCommand::Play {
            template,
            seats,
            rounds,
            files,
            prompt,
        } => {
            let play = Play {
                name: cx.task.id,
                seats: &seats,
                rounds,
                files,
            };
            run_steps(cx, play.steps(template, usual), &prompt, frame).await
        }
        HubCommand::Trigger(file, next) => Ok(vec![set_trigger(cx, &board, file, next).await?.into()]),
        other => {
            let triggers = VALUES.scan(&triggers_of(&board)).read(cx.store())?;
            let language = cx.language;
            let answer = move || {
                manage(&board, other, &triggers, language)
                    .map(Value::from)
                    .map_err(|error| Notice::from(error).word(language))
            };
            Ok(vec![log::once(cx, "#board", answer).await?])
        }
    }
}

/// It may name only the agents that its sender could address.
fn parse(cx: &RunContext<'_>, saves: bool, text: &str) -> Result<HubCommand, Notice> {
    let resolve = |name: &str| {
        let found = routing::split_agent(&cx.config, &format!("@{name}")).0;
        let agent = found.ok_or_else(|| briefing::unknown_agent(&cx.config, name))?;
        let allowed = policy::may_address(&cx.config, cx.origin.access, &cx.agent.id, &agent);
        allowed.map(|()| agent).map_err(Notice::from)
    };
    if saves {
        HubCommand::parse_save(text, &resolve)
    } else {
        HubCommand::parse_hub(text, &resolve)
    }
}

/// Runs the steps that a command stands for, and says which files they saved.
async fn run_steps(cx: &RunContext<'_>, steps: Vec<Value>, prompt: &str, frame: Frame) -> Flow<Vec<Value>> {
    if steps[0]["hub"] != json!([]) && cx.log.entry(SOURCE_KEY).is_none() {
        let saved = waiting::wait_here(cx, || async { earlier_saves(cx) });
        let saved = cx.services.drain.run_until_cancelled(saved).await;
        saved.ok_or(Stop::Paused)??;
    }
    let all = steps.iter().flat_map(|step| {
        step["parallel"]["branches"]
            .as_array()
            .map_or(std::slice::from_ref(step), |it| it)
    });
    let saved = Vec::from_iter(all.filter_map(|step| step["save"].as_str())).join(", ");
    let output = sources::run_written(cx, SOURCE_KEY, steps.into(), prompt, frame).await?;
    if !saved.is_empty() {
        agents::say(cx, "#saved", None, cx.word(RunNotice::Saved { files: saved })).await?;
    }
    Ok(output)
}

/// People send `/hub FILE` right after `/save FILE`, and mean them in that order.
fn earlier_saves(cx: &RunContext<'_>) -> Flow<()> {
    for id in OPEN_TASKS
        .scan(&cx.origin.address)
        .before(&cx.task.id)
        .read(cx.store())?
    {
        if RUNS
            .get(cx.store(), &id)?
            .is_some_and(|run| matches!(run.source, Source::Hub { saves: true, .. }))
        {
            return Err(Halt::Wait);
        }
    }
    Ok(())
}

async fn set_trigger(cx: &RunContext<'_>, board: &Board, file: String, next: Option<Next>) -> Flow<String> {
    // It will run with the rights of whoever saves the file, who may be an operator.
    if !cx.origin.access.operator {
        return Err(cx.word(RunNotice::OnlyOperatorsSetTriggers).into());
    }
    let answer = match &next {
        Some(next) => cx.word(RunNotice::TriggerSet {
            trigger: describe(&file, next),
        }),
        None => cx.word(RunNotice::TriggerRemoved { file: file.clone() }),
    };
    let new = next.map(|next| json!({"file": file, "next": next})).unwrap_or_default();
    pipelines::swap(cx, "#trigger", triggers_of(board), file, Some(new)).await?;
    Ok(answer)
}

/// Runs what a saved file starts. Its failure is told to the chat, and is not the saving step's.
pub(super) async fn follow_trigger(cx: &RunContext<'_>, attempt: &Attempt<'_>, file: &str) -> Flow<()> {
    let board = Board::of(&cx.config.home, &cx.origin);
    let mut trigger = pipelines::swap(cx, &attempt.effect("trigger"), triggers_of(&board), file.into(), None).await?;
    let Some(Ok(next)) = trigger.get_mut("next").map(|next| serde_json::from_value(next.take())) else {
        return Ok(());
    };
    let inside = attempt.inside("");
    let frame = Frame {
        hops: inside.hops + 1,
        files: Vec::new(),
        speaks: true,
        converses: false,
        timeout_ms: None,
        ..inside
    };
    let (key, limit) = (attempt.effect("next"), cx.config.limits.max_hops);
    let started = match &next {
        _ if frame.hops >= limit => Err(cx.word(RunNotice::TooManyHops { limit }).into()),
        Next::Agent { agent, save, prompt } => {
            let steps = json!([{"id": "next", "agent": agent, "task": "${prompt}", "hub": [file], "save": save}]);
            sources::run_written(cx, &key, steps, prompt, frame).await.map(|_| None)
        }
        Next::Workflow(name) => {
            let (read, name_on_board) = (board.clone(), file.to_string());
            let language = cx.language;
            let content = move || {
                read.read(&name_on_board)
                    .map(Value::from)
                    .map_err(|error| Notice::from(error).word(language))
            };
            let content = log::once(cx, &attempt.effect("content"), content).await?;
            let args = Map::from_iter([("file".into(), file.into()), ("content".into(), content)]);
            let output = sources::run_file(cx, &key, name, args, frame).await;
            output.map(|output| {
                Some(cx.word(RunNotice::TriggerCompleted {
                    file: file.into(),
                    workflow: name.clone(),
                    output: super::describe(&output),
                }))
            })
        }
    };
    let notice = match started {
        Err(Halt::Failed(why, _)) => Some(cx.word(RunNotice::TriggerStopped { file: file.into(), why })),
        other => other?,
    };
    match notice {
        Some(notice) => agents::say(cx, &attempt.effect("told"), None, notice).await,
        None => Ok(()),
    }
}

fn triggers_of(board: &Board) -> String {
    format!("hub:{}", board.id)
}

fn describe(file: &str, next: &Next) -> Notice {
    let file = file.to_string();
    let trigger = match next.clone() {
        Next::Agent {
            agent,
            save: Some(save),
            ..
        } => RunNotice::StartsAgentAndSaves { file, agent, save },
        Next::Agent { agent, .. } => RunNotice::StartsAgent { file, agent },
        Next::Workflow(workflow) => RunNotice::StartsWorkflow { file, workflow },
    };
    trigger.into()
}

/// The commands that ask no agent.
fn manage(board: &Board, command: HubCommand, triggers: &[Value], language: Language) -> Result<String, HubError> {
    let answer = match command {
        HubCommand::List => return list(board, triggers, language),
        HubCommand::Show(file) => return board.read(&file),
        HubCommand::Clear => RunNotice::HubCleared { count: board.clear()? },
        HubCommand::Restore => RunNotice::HubRestored {
            count: board.restore()?,
        },
        _ => return Ok(Notice::from(HubNotice::Usage).word(language)),
    };
    Ok(Notice::from(answer).word(language))
}

fn list(board: &Board, triggers: &[Value], language: Language) -> Result<String, HubError> {
    let files = board.list()?.into_iter().map(|file| {
        let (name, bytes) = (file.name, file.bytes.to_string());
        let line = match file.agent {
            Some(agent) => RunNotice::HubFileBy { name, bytes, agent },
            None => RunNotice::HubFile { name, bytes },
        };
        Notice::from(line).word(language)
    });
    let triggers = triggers.iter().filter_map(|it| {
        let next = serde_json::from_value(it["next"].clone()).ok()?;
        Some(format!("[{}]", describe(it["file"].as_str()?, &next).word(language)))
    });
    let lines = Vec::from_iter(files.chain(triggers));
    Ok(match lines.is_empty() {
        true => Notice::from(RunNotice::HubEmpty).word(language),
        false => lines.join("\n"),
    })
}

struct Play<'a> {
    /// Keeps its files apart from those of another.
    name: TaskId,
    seats: &'a [Seat],
    rounds: u32,
    /// What the next speaker reads.
    files: Vec<String>,
}

impl Play<'_> {
    fn steps(mut self, template: Template, chair: &AgentId) -> Vec<Value> {
        let (mut steps, seats) = (Vec::new(), self.seats);
        match template {
            Template::Pipe | Template::Relay => {
                let kind = if template == Template::Pipe { "pipe" } else { "relay" };
                for (index, seat) in (0..self.rounds).flat_map(|_| seats).enumerate() {
                    let brief = match (index, template) {
                        (0, _) => "",
                        (_, Template::Pipe) => page!("hub").part("pipe"),
                        _ => page!("hub").part("relay"),
                    };
                    let round = (index / seats.len() + 1) as u32;
                    steps.push(self.turn(
                        kind,
                        &format!("{}-{}", index + 1, seat.agent),
                        seat,
                        round,
                        "stage",
                        brief,
                    ));
                    if template == Template::Pipe {
                        self.files.drain(..self.files.len() - 1);
                    }
                }
            }
            Template::Debate => {
                for (round, (seat, side)) in
                    (1..=self.rounds).flat_map(|round| seats.iter().zip(["for", "against"]).map(move |it| (round, it)))
                {
                    let brief = page!("hub").fill(
                        "debate",
                        &[("round", &round), ("rounds", &self.rounds), ("side", &side)],
                    );
                    steps.push(self.turn("debate", &format!("{round}-{side}"), seat, round, side, &brief));
                }
                let brief = page!("hub").part("judge");
                steps.push(self.turn("debate", "verdict", &seats[2], self.rounds, "judge", brief));
            }
            Template::Review => {
                for round in 1..=self.rounds {
                    let (before, mut branches, mut written) = (self.files.clone(), Vec::new(), Vec::new());
                    for (index, seat) in seats.iter().enumerate() {
                        let id = format!("{round}-{}-{}", index + 1, seat.agent);
                        branches.push(self.turn("review", &id, seat, round, "reviewer", page!("hub").part("review")));
                        written.extend(self.files.drain(before.len()..));
                    }
                    self.files.extend(written);
                    steps.push(json!({"id": format!("round-{round}"), "parallel": {"branches": branches}}));
                }
                let (chair, brief) = (
                    Seat {
                        agent: chair.clone(),
                        role: None,
                    },
                    page!("hub").part("merge"),
                );
                steps.push(self.turn("review", "summary", &chair, self.rounds, "chair", brief));
            }
        }
        steps
    }

    /// One speaker's step. It reads the files so far, and its answer joins them.
    fn turn(&mut self, kind: &str, id: &str, seat: &Seat, round: u32, part: &str, brief: &str) -> Value {
        let (file, role) = (
            format!("{kind}-{}-{id}.md", self.name),
            seat.role.as_ref().map(|role| role.replace('$', "")),
        );
        let own = role
            .as_ref()
            .map(|role| page!("hub").fill("role", &[("role", &role)]))
            .unwrap_or_default();
        let parts = [own.as_str(), brief, "${prompt}"];
        let step = json!({
            "id": id,
            "agent": seat.agent,
            "task": Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(" "),
            "context": false,
            "hub": self.files,
            "save": file,
            "front_matter": {"round": round, "role": role.as_deref().unwrap_or(part)},
        });
        self.files.push(file);
        step
    }
}
