//! Fetches what was said while no socket was open, which Slack does not keep for us.

use std::time::Duration;

use serde_json::Value;

use super::{Slack, message};
use crate::{
    adapters::channels::{CATCH_UP_AGE, Failure, wire::Fields},
    clock,
    domain::{Batch, Identity},
};

/// When something was last received, in seconds.
const MARK: &str = "received-until";
/// The mark as it was before an outage that is not made good yet.
const GAP: &str = "missing-since";
/// Before the mark: an envelope that was left for Slack to repeat can be this much older than the last one stored.
const OVERLAP_SECONDS: i64 = 600;
/// When the account first connected. What was said before is not for us.
const FIRST: &str = "first-connected";
const MAX_PAGES: usize = 10;

/// Notes in `batch` that everything until now was received.
pub fn mark(batch: Batch) -> Batch {
    batch.set(MARK, clock::now().as_second().to_string())
}

/// The time from which messages may be missing. It is stored before new messages move the mark.
pub async fn open_gap(slack: &Slack) -> Result<Option<f64>, Failure> {
    let stored = |key| slack.host.value(key).and_then(|seconds| seconds.parse::<f64>().ok());
    let now = clock::now();
    let Some(first) = stored(FIRST) else {
        let first = now.as_duration().as_secs_f64().to_string();
        return slack
            .host
            .commit(Batch::default().set(FIRST, first))
            .await
            .map(|()| None);
    };
    // A time that lies ahead was stored under a wrong clock. Fetching too much does no harm.
    let is_past = |time: &f64| *time <= (now.as_second() + OVERLAP_SECONDS) as f64;
    let first = Some(first).filter(is_past);
    let marked = stored(MARK).filter(is_past).map(|mark| mark - OVERLAP_SECONDS as f64);
    let since = stored(GAP)
        .filter(is_past)
        .or(marked)
        .or(first)
        .unwrap_or(now.as_second() as f64);
    let since = since
        .max(first.unwrap_or(0.0))
        .max((now - CATCH_UP_AGE).as_second() as f64);
    slack
        .host
        .commit(Batch::default().set(GAP, since.to_string()))
        .await
        .map(|()| Some(since))
}

/// Runs beside the socket. After a failure that may pass, the gap stays open for the next connection.
pub async fn close_gap(slack: &Slack, me: &Identity, since: Option<f64>) -> Result<(), Failure> {
    let Some(since) = since else { return Ok(()) };
    match fetch_all(slack, me, since).await {
        Ok(()) => slack.host.commit(mark(Batch::default().unset(GAP))).await,
        Err(failure) => {
            slack.host.advise(&format!(
                "messages sent while the bot was offline could not be fetched: {failure}"
            ));
            Ok(())
        }
    }
}

async fn fetch_all(slack: &Slack, me: &Identity, since: f64) -> Result<(), Failure> {
    let arguments = [
        ("types", "public_channel,private_channel,mpim,im"),
        ("exclude_archived", "true"),
    ];
    for conversation in list(slack, "users.conversations", &arguments, "channels", MAX_PAGES).await? {
        slack.directory.add(&conversation);
        let missed = match fetch(slack, conversation.text("id"), since).await {
            Err(Failure::Refused(why)) => {
                slack.host.advise(&why);
                continue;
            }
            missed => missed?,
        };
        let mut batch = Batch::default();
        for mut event in missed.into_iter().filter(message::is_speech) {
            event["channel"] = conversation["id"].clone();
            slack.gather(&mut batch, &event, None, me);
        }
        if !batch.messages.is_empty() {
            slack.host.commit(batch).await?;
        }
    }
    Ok(())
}

/// Oldest first.
async fn fetch(slack: &Slack, channel: &str, since: f64) -> Result<Vec<Value>, Failure> {
    let time = |message: &Value, key: &str| message.text(key).parse().unwrap_or(0.0);
    // The history holds no replies, so it is read from before the gap too, for the threads that went on during it.
    let mut messages = list(slack, "conversations.history", &[("channel", channel)], "messages", 1).await?;
    let threads = messages
        .iter()
        .filter(|root| time(root, "latest_reply") > since)
        .filter_map(|root| root.id("ts"));
    let oldest = format!("{since:.6}");
    for thread in threads.collect::<Vec<_>>() {
        let arguments = [("channel", channel), ("ts", &thread), ("oldest", &oldest)];
        messages.extend(list(slack, "conversations.replies", &arguments, "messages", MAX_PAGES).await?);
    }
    messages.retain(|message| time(message, "ts") > since);
    messages.sort_by(|a, b| time(a, "ts").total_cmp(&time(b, "ts")));
    Ok(messages)
}

/// Up to `pages` pages of a list.
async fn list(
    slack: &Slack,
    method: &str,
    arguments: &[(&str, &str)],
    key: &str,
    pages: usize,
) -> Result<Vec<Value>, Failure> {
    let (mut items, mut cursor, mut read) = (Vec::new(), None::<String>, 0);
    while read < pages {
        let mut arguments = [arguments, &[("limit", "200")]].concat();
        arguments.extend(cursor.as_deref().map(|cursor| ("cursor", cursor)));
        let page = match slack.api.read(method, &arguments).await {
            // Returning this would close a working socket, and open another gap.
            Err(Failure::RetryAfter { wait, .. }) => {
                tokio::time::sleep(wait.max(Duration::from_secs(1))).await;
                continue;
            }
            page => page?,
        };
        items.extend_from_slice(page.list(key));
        cursor = page["response_metadata"].id("next_cursor");
        read = if cursor.is_some() { read + 1 } else { pages };
    }
    Ok(items)
}
