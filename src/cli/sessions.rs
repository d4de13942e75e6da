//! `sessions`

use serde::Serialize;
use serde_json::json;

use super::{
    Context, Result,
    client::{segment, with_query},
    output,
    table::{fields, joined, table, time, word},
};
use crate::{
    domain::{AgentId, SessionKey, text},
    gateway::sessions::{EntryKind, EntryView, SessionFilter, SessionView},
};

/// Characters shown of a tool's arguments or result. `--json` has them whole.
const TOOL_PREVIEW: usize = 400;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List sessions by key
    List {
        /// Only this agent's
        #[arg(long, value_name = "ID")]
        agent: Option<String>,
        /// Only those after this key
        #[arg(long, value_name = "KEY")]
        after: Option<String>,
        #[arg(long, value_name = "N", default_value_t = 100)]
        limit: usize,
    },
    /// Show a session and the end of its transcript
    Show {
        key: String,
        /// Only entries before this number
        #[arg(long, value_name = "N")]
        before: Option<u64>,
        #[arg(long, value_name = "N", default_value_t = 200)]
        limit: usize,
    },
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    session: SessionView,
    transcript: Vec<EntryView>,
}

pub async fn run(cx: &Context, command: Command) -> Result {
    let more = match command {
        Command::List { agent, after, limit } => {
            let (agent, after) = (agent.as_ref().map(AgentId::from), after.as_ref().map(SessionKey::from));
            let filter = SessionFilter {
                agent,
                after,
                limit: Some(limit),
            };
            let sessions: Vec<SessionView> = cx.get(&with_query("/api/v1/sessions", &filter)?).await?;
            cx.show(&sessions, |sessions| {
                if sessions.is_empty() {
                    "No sessions.".into()
                } else {
                    list(sessions)
                }
            })?;
            sessions
                .last()
                .filter(|_| sessions.len() == limit)
                .map(|last| format!("--after {}", last.key))
        }
        Command::Show { key, before, limit } => {
            let path = format!("/api/v1/sessions/{}", segment(key));
            let page = with_query(
                &format!("{path}/transcript"),
                &json!({"before": before, "limit": limit}),
            )?;
            let both = cx.with_api(async |api| {
                Ok(Shown {
                    session: api.get(&path).await?,
                    transcript: api.get(&page).await?,
                })
            });
            let shown = both.await?;
            cx.show(&shown, show)?;
            shown
                .transcript
                .first()
                .filter(|first| first.seq > 1)
                .map(|first| format!("--before {}", first.seq))
        }
    };
    more.iter()
        .filter(|_| !cx.json)
        .for_each(|flag| output::note(format_args!("For more, add {flag}")));
    Ok(())
}

fn list(sessions: &[SessionView]) -> String {
    let row = |it: &SessionView| {
        [
            it.key.to_string(),
            word(&it.state),
            it.entries.to_string(),
            time(it.updated_at),
        ]
    };
    table(&["SESSION", "STATE", "ENTRIES", "UPDATED"], sessions.iter().map(row))
}

fn show(Shown { session, transcript }: &Shown) -> String {
    let about = fields([
        ("Session", session.key.to_string()),
        ("State", word(&session.state)),
        ("Opened by", joined(&session.owner_key, "")),
        ("Waits for", joined(&session.awaits, ", ")),
    ]);
    format!("{about}\n{}", joined(transcript.iter().map(entry), "\n\n"))
}

fn entry(entry: &EntryView) -> String {
    let failed = if entry.is_error { " (error)" } else { "" };
    let source = entry
        .model
        .iter()
        .chain(&entry.tool)
        .filter(|source| !source.is_empty());
    let source: String = source.map(|source| format!(" from {source}")).collect();
    let heading = format!(
        "#{} {}  {}{source}{failed}",
        entry.seq,
        time(entry.at),
        word(&entry.kind)
    );
    let said = text::clip(
        &entry.text,
        if entry.kind == EntryKind::Result {
            TOOL_PREVIEW
        } else {
            usize::MAX
        },
    );
    let calls = entry
        .calls
        .iter()
        .map(|call| format!("→ {} {}", call.name, text::one_line(&call.arguments, TOOL_PREVIEW)));
    joined(
        std::iter::once(heading)
            .chain(said.lines().map(Into::into))
            .chain(calls),
        "\n  ",
    )
}
