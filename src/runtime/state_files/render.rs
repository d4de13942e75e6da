//! What the readable state files say.

use std::collections::BTreeMap;

use serde_json::json;

use crate::{
    config::{Agent, Config},
    domain::*,
    store::{
        Result, Store,
        tables::{DAILY, RECORDS},
    },
};

/// Open tasks that `status.md` names.
const LISTED: usize = 100;

pub(super) fn entry(entry: &Entry) -> String {
    let mut line = json!({"seq": entry.seq, "at": entry.at, "requestId": entry.request});
    line["role"] = match &entry.body {
        Body::Input(_) => "user",
        Body::Reply(reply) => {
            line["model"] = reply.model.as_str().into();
            if !reply.calls.is_empty() {
                line["toolCalls"] = json!(reply.calls);
            }
            "assistant"
        }
        Body::Result(result) => {
            line["toolCallId"] = result.call_id.as_str().into();
            line["tool"] = result.name.as_str().into();
            line["isError"] = result.is_error.into();
            "tool"
        }
        Body::Summary(_) => "summary",
        Body::Picture(note) => {
            line["model"] = note.model.as_str().into();
            line["ofSeq"] = note.entry.into();
            line["isError"] = note.failed.into();
            "picture"
        }
        Body::Reset => "reset",
    }
    .into();
    line["text"] = entry.body.text().into();
    if entry.body.pinned().next().is_some() {
        line["files"] = entry.body.pinned().map(|file| json!(file)).collect();
    }
    format!("{line}\n")
}

pub(super) fn task(task: &Task) -> String {
    let line = json!({
        "id": task.id,
        "agentId": task.agent,
        "requester": task.owner.agent(),
        "parentId": task.parent,
        "requestId": task.request,
        "sessionKey": task.session,
        "state": task.state,
        "createdAt": task.created,
        "endedAt": task.ended,
        "task": task.text,
        "report": task.report,
    });
    format!("{line}\n")
}

pub(super) fn open_task(task: &Task) -> String {
    format!(
        "- {} {} ({} for {}): {}\n",
        task.id,
        task.state,
        task.agent,
        task.owner.agent(),
        task.title()
    )
}

pub(super) fn status(store: &Store, config: &Config, agent: &Agent, open: &BTreeMap<TaskId, String>) -> Result<String> {
    let now = Timestamp::now();
    let day = config.timezone.to_datetime(now).date();
    let today = DAILY
        .get(store, &(day, agent.id.clone()))?
        .map(|daily| daily.spend)
        .unwrap_or_default();
    let record = RECORDS.get(store, &agent.id)?.unwrap_or_default();
    let ended: Vec<String> = record
        .ended
        .iter()
        .map(|(state, count)| format!("{count} {state}"))
        .collect();
    let model = agent
        .models
        .as_ref()
        .ok()
        .and_then(|models| models.first())
        .map_or("none", |model| &model.name);
    let mut text = format!(
        "# {}\n\n- Updated: {now:.0}\n- Model: {model}\n- Workspace: {}\n- Today: {} model calls, {} tokens, cost {}\n\
         - Tasks ended: {}\n\n## Open tasks: {}\n\n",
        agent.id,
        agent.workspace.display(),
        today.calls,
        today.tokens(),
        today.cost(),
        if ended.is_empty() {
            "none".into()
        } else {
            ended.join(", ")
        },
        open.len(),
    );
    text.extend(open.values().take(LISTED).map(String::as_str));
    Ok(text)
}
