//! The chat in a terminal: people keep typing while replies stream in and tasks run.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use tokio::time::{MissedTickBehavior, interval};

use super::{
    editor::{Prompt, Typed},
    room::{QUIT, Room},
    screen::{self, Screen},
    style::{self, ALERT, BOLD, DIM, Look},
};
use crate::{
    cli::{Result, client::Client, events::Events, log, table::joined},
    domain::{AgentId, MessageKind, RequestId, TaskId, TaskState, Timestamp, text},
    gateway::{
        agents::AgentProfile,
        events::{DeltaView, EventView},
        presence::Presence,
        rooms::MessageView,
        status::StatusView,
        tasks::TaskView,
    },
    routing::ChatCommand,
};

/// Earlier messages that are shown on entering.
const BACKLOG: usize = 12;
const FRAME: Duration = Duration::from_millis(50);
const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
/// Tasks that get a live row.
const TASK_ROWS: usize = 6;

pub async fn run(room: &mut Room, status: &StatusView, remarks: &[String]) -> Result {
    let mut events = room.events(None).await?;
    let (backlog, tasks) = (room.latest(BACKLOG).await?, room.open_tasks().await?);
    let (mut prompt, screen) = Prompt::start(room.home.store().join("chat.history"))?;
    let log_screen = screen.clone();
    let _diverted = log::divert(move |line| log_screen.print(ALERT.paint(line)));
    let agents = learn_words(room, &prompt).await?;
    screen.print(welcome(room, status, &agents, remarks));
    let mut view = View {
        screen,
        seen: 0,
        work: Work::default(),
        live: Vec::new(),
    };
    view.work.tasks = tasks.into_iter().map(|task| (task.id, task)).collect();
    for message in &backlog {
        view.show(room, message).await;
    }
    let mut frames = interval(FRAME);
    frames.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut connected = true;
    loop {
        tokio::select! {
            typed = prompt.typed.recv() => match typed {
                Some(Typed::Line(line)) => {
                    view.say(room, &line).await;
                    // The config may have been saved with other agents.
                    _ = learn_words(room, &prompt).await;
                }
                Some(Typed::Interrupt) if connected && !view.work.is_idle() => view.say(room, "/stop").await,
                Some(Typed::Interrupt) => return Ok(()),
                None => {
                    view.screen.finish();
                    return Ok(());
                }
            },
            event = events.next(), if connected => match event {
                Some(event) => view.take(room, event).await,
                None => {
                    connected = false;
                    view.work.drafts.clear();
                    view.screen.print(ALERT.paint("  ! The service has stopped. This chat goes on when it is back."));
                }
            },
            _ = frames.tick(), if !connected || !view.work.is_idle() || !view.live.is_empty() => {
                if !connected && let Some(resumed) = reconnect(room, &events).await {
                    (events, connected) = (resumed, true);
                    view.screen.print(DIM.paint("  · The service is back."));
                }
                view.draw(if connected { view.work.rows() } else { Vec::new() });
            }
        }
    }
}

async fn reconnect(room: &mut Room, before: &Events) -> Option<Events> {
    room.api = Client::Remote(Presence::find(&room.home)?);
    room.events(before.last).await.ok()
}

async fn learn_words(room: &Room, prompt: &Prompt) -> Result<Vec<AgentProfile>> {
    let agents: Vec<AgentProfile> = room.api.get("/api/v1/agents").await?;
    let mut words: Vec<String> = agents.iter().map(|agent| format!("@{}", agent.id)).collect();
    words.extend(
        ChatCommand::names()
            .map(|name| format!("/{name}"))
            .chain([QUIT[0].into()]),
    );
    *prompt.words.lock() = words;
    Ok(agents)
}

fn welcome(room: &Room, status: &StatusView, agents: &[AgentProfile], remarks: &[String]) -> String {
    let others = agents
        .iter()
        .filter(|agent| !agent.default)
        .map(|agent| format!("@{}", agent.id));
    let others = Some(joined(others, " "))
        .filter(|it| !it.is_empty())
        .map(|it| format!(", or go straight to {it}"));
    let model = status
        .model
        .as_ref()
        .filter(|_| !status.rehearsal && !room.rehearse)
        .map(|it| format!(" · {it}"));
    let mut lines = vec![
        format!(
            "{} {}",
            BOLD.paint("clawcrew"),
            DIM.paint(&format!("· room {}{}", room.name, joined(model, "")))
        ),
        style::fold(&format!("Talk to {}{}.", status.coordinator, joined(others, ""))),
        DIM.paint(&style::fold(
            "/help lists commands · Tab completes · Ctrl-C stops work · Ctrl-D leaves",
        )),
    ];
    lines.extend(remarks.iter().map(|remark| ALERT.paint(&style::fold(remark))));
    lines.join("\n")
}

struct View {
    screen: Screen,
    /// The `seq` of the last message shown.
    seen: u64,
    work: Work,
    /// The live rows as last drawn.
    live: Vec<String>,
}

impl View {
    async fn say(&mut self, room: &Room, text: &str) {
        match room.say(text).await {
            Ok(accepted) => self.work.asked.extend(accepted.request_id),
            Err(failure) => {
                self.screen
                    .print(ALERT.paint(&format!("  ! Not sent (↑ brings it back): {}", failure.message())));
            }
        }
    }

    async fn take(&mut self, room: &Room, event: EventView) {
        let work = &mut self.work;
        match event {
            EventView::Message { message, .. } => self.show(room, &message).await,
            EventView::Delta {
                delta:
                    DeltaView {
                        request_id,
                        agent_id,
                        text: Some(text),
                        ..
                    },
            } => {
                work.drafts.entry(request_id).or_insert((agent_id, String::new())).1 += &text;
            }
            EventView::Delta { delta } => _ = work.drafts.remove(&delta.request_id),
            EventView::Task { task } if task.state.is_open() => _ = work.tasks.insert(task.id, *task),
            EventView::Task { task } => _ = work.tasks.remove(&task.id),
            EventView::Request { request } => {
                work.asked.remove(&request.id);
                work.drafts.remove(&request.id);
            }
            _ => {}
        }
    }

    async fn show(&mut self, room: &Room, message: &MessageView) {
        // The backlog may overlap with the first events.
        if message.seq <= self.seen {
            return;
        }
        self.seen = message.seq;
        let files = room.files(message).await.unwrap_or_default();
        if let Some(request) = message.request_id.filter(|_| message.kind == MessageKind::Reply) {
            self.work.drafts.remove(&request);
            self.draw(self.work.rows());
        }
        self.screen.print(style::message(message, &files));
    }

    fn draw(&mut self, rows: Vec<String>) {
        if rows != self.live {
            self.screen.set_live(rows.clone());
            self.live = rows;
        }
    }
}

/// What is going on in the room.
#[derive(Default)]
struct Work {
    /// Our requests that have not ended.
    asked: BTreeSet<RequestId>,
    /// Replies that are being written.
    drafts: BTreeMap<RequestId, (AgentId, String)>,
    tasks: BTreeMap<TaskId, TaskView>,
}

impl Work {
    fn is_idle(&self) -> bool {
        self.asked.is_empty() && self.drafts.is_empty() && self.tasks.is_empty()
    }

    fn rows(&self) -> Vec<String> {
        let (now, (width, height)) = (Timestamp::now(), screen::size());
        let spinner = SPINNER[(now.as_millisecond() / 100) as usize % SPINNER.len()];
        let row = |text: String| DIM.paint(&screen::wrap(&text, width.saturating_sub(1))[0]);
        let mut status: Vec<String> = self
            .tasks
            .values()
            .take(TASK_ROWS)
            .map(|it| row(task(it, spinner, now)))
            .collect();
        if self.tasks.len() > TASK_ROWS {
            status.push(row(format!("    and {} more tasks", self.tasks.len() - TASK_ROWS)));
        }
        let delegated = |request: &RequestId| self.tasks.values().any(|task| task.request_id == *request);
        if self
            .asked
            .iter()
            .any(|request| !self.drafts.contains_key(request) && !delegated(request))
        {
            status.push(row(format!("  {spinner} thinking")));
        }
        // Rows that have scrolled off the screen could not be erased.
        let (mut rows, fit) = (Vec::new(), height.saturating_sub(4));
        for (agent, text) in self.drafts.values() {
            let styled = style::markdown(&screen::wrap(&style::fold(text.trim_end()), width).join("\n"));
            let lines: Vec<String> = styled.lines().map(Into::into).collect();
            let hidden = lines.len().saturating_sub(fit.saturating_sub(status.len() + 2));
            rows.extend([String::new(), Look::of_agent(agent.as_str()).paint(agent.as_str())]);
            rows.extend(lines.into_iter().skip(hidden));
        }
        rows.extend(status);
        rows.split_off(rows.len().saturating_sub(fit))
    }
}

fn task(task: &TaskView, spinner: char, now: Timestamp) -> String {
    let seconds = now
        .duration_since(task.started_at.unwrap_or(task.created_at))
        .as_secs()
        .max(1) as u64;
    let mark = if task.state == TaskState::Running {
        spinner
    } else {
        '◦'
    };
    let indent = "  ".repeat(task.depth.max(1) as usize);
    format!(
        "{indent}{mark} {} {} · {} {} · {}",
        task.id,
        task.agent_id,
        task.state,
        text::duration(seconds * 1000),
        task.title
    )
}
