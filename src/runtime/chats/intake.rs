//! Fetches what an admitted message needs before an agent can read it, and shows that it is being worked on.

use std::{pin::pin, time::Duration};

use futures_util::{StreamExt, stream};
use tokio::time::{sleep, timeout};

use super::{backoff, pump::Pump};
use crate::{
    adapters::channels::Failure,
    domain::*,
    ledger::Fetched,
    prompts::page,
    store::{
        incoming::{PLACE, Place},
        tables::REQUESTS,
    },
    workspace::Blobs,
};

/// For all look-ups of one message together. A message without names is better than a late one.
const LOOK_UPS: Duration = Duration::from_secs(10);
const MOST_FILES: usize = 10;
/// Files in this many of the latest context messages come along: on some platforms a file cannot carry a mention.
const CONTEXT_WITH_FILES: usize = 10;
const DOWNLOAD_ATTEMPTS: u32 = 4;

pub(super) async fn fetch(pump: &Pump, mut arrival: Arrival) -> Fetched {
    let Arrival { message, context, .. } = &mut arrival;
    let channel = &pump.running.channel;
    // What our own agents said never came from the platform, and has no id there.
    let theirs = context.iter_mut().filter(|message| !message.id.is_empty());
    let look_ups: Vec<_> = [&mut *message]
        .into_iter()
        .chain(theirs)
        .map(|message| channel.complete(message))
        .collect();
    _ = timeout(LOOK_UPS, stream::iter(look_ups).buffer_unordered(4).count()).await;

    // Other people's pictures are mostly chatter, and each would cost tokens.
    let overheard = context.iter().rev().take(CONTEXT_WITH_FILES).flat_map(|earlier| {
        earlier
            .files
            .iter()
            .filter(|file| earlier.sender.id == message.sender.id || !may_be_a_picture(&file.name))
    });
    let mut wanted: Vec<RemoteFile> = Vec::new();
    for file in message
        .files
        .iter()
        .chain(message.quote.iter().flat_map(|quote| &quote.files))
        .chain(overheard)
    {
        if !wanted.contains(file) {
            wanted.push(file.clone());
        }
    }
    let mut files = Vec::new();
    for file in wanted.iter().take(MOST_FILES) {
        match download(pump, file).await {
            Ok(file) => files.push(file),
            Err(failure) => {
                let (name, why) = (text::one_line(&file.name, 80), pump.running.describe(&failure));
                let note = page!("messages").fill("file not fetched", &[("name", &name), ("why", &why)]);
                message.text.extend(["\n", &note]);
            }
        }
    }
    if wanted.len() > MOST_FILES {
        let note = page!("messages").fill("some files fetched", &[("some", &MOST_FILES), ("all", &wanted.len())]);
        message.text.extend(["\n", &note]);
    }
    Fetched { arrival, files }
}

async fn download(Pump { runtime, running, .. }: &Pump, file: &RemoteFile) -> Result<FileRef, Failure> {
    let configured = runtime
        .config()
        .account(&running.context.channel, &running.context.account)
        .map(|it| it.max_media_bytes);
    let max = configured
        .unwrap_or(0)
        .min(running.channel.rules().max_download)
        .min(Blobs::MAX_BYTES);
    if file.bytes.is_some_and(|bytes| bytes > max) {
        return Err(Failure::too_large(max));
    }
    let _permit = running.transfers.acquire().await;
    let mut failures = 0;
    let bytes = loop {
        match PLACE
            .scope(Place::of(&runtime.config()), running.channel.download(file, max))
            .await
        {
            Err(Failure::Unavailable(_) | Failure::Unknown(_) | Failure::RetryAfter { .. })
                if failures + 1 < DOWNLOAD_ATTEMPTS =>
            {
                failures += 1;
                sleep(backoff(failures)).await;
            }
            done => break done?,
        }
    };
    // The store cannot survive a full disk.
    let room = runtime
        .ledger()
        .store()
        .free_bytes()
        .unwrap_or(0)
        .saturating_sub(runtime.config().limits.min_free_bytes);
    if room < bytes.len() as u64 {
        return Err(Failure::Refused("the disk is nearly full".into()));
    }
    let (blobs, name) = (runtime.blobs().clone(), file_name(&file.name, &bytes));
    let stored = tokio::task::spawn_blocking(move || blobs.put(&name, &bytes).map_err(|error| error.to_string())).await;
    stored
        .unwrap_or_else(|error| Err(error.to_string()))
        .map_err(Failure::Refused)
}

fn may_be_a_picture(name: &str) -> bool {
    !name.contains('.')
        || mime_guess::from_path(name)
            .first()
            .is_some_and(|mime| mime.type_() == "image")
}

/// A name without a path or a control character. A picture that came without an extension gets one, which is how models get it.
fn file_name(given: &str, content: &[u8]) -> String {
    let tail: Vec<char> = given
        .chars()
        .rev()
        .take_while(|c| !matches!(c, '/' | '\\'))
        .take(200)
        .collect();
    let name: String = tail.into_iter().rev().filter(|c| !c.is_control()).collect();
    let format = picture_format(content).filter(|_| !name.contains('.'));
    let extension = format
        .map(|format| format!(".{}", format.replace("jpeg", "jpg")))
        .unwrap_or_default();
    format!("{}{extension}", if name.is_empty() { "file" } else { &name })
}

/// Shows typing in a request's chat until the request ends.
pub(super) async fn show_work(Pump { runtime, running, .. }: Pump, id: RequestId) {
    /// Renewing the sign costs a call every few seconds, and by now the status message has taken over.
    const RENEWED_FOR: Duration = Duration::from_secs(120);
    let Ok(Some(Request {
        origin, outcome: None, ..
    })) = REQUESTS.get(runtime.ledger().store(), &id)
    else {
        return;
    };
    let Some(asked) = &origin.message_id else { return };
    let show = async |on| {
        let shown = running.channel.typing(&origin.address, asked, on).await;
        shown
            .inspect_err(|failure| tracing::debug!("{running} cannot show typing: {}", running.describe(failure)))
            .is_ok()
    };
    let (mut ended, began) = (pin!(runtime.outcome(id)), tokio::time::Instant::now());
    loop {
        let shown = show(true).await;
        let renewal = running
            .channel
            .rules()
            .typing_every
            .filter(|_| shown && began.elapsed() < RENEWED_FOR);
        if timeout(renewal.unwrap_or(Duration::MAX), &mut ended).await.is_ok() {
            break;
        }
    }
    show(false).await;
}
