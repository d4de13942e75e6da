//! Which parts of a journal a request shows whole, and which give way to a line that says how to read them.
//!
//! The choice follows from the session and its journal alone. It changes seldom and in batches, because a provider's
//! cache ends where a request first differs from the last one. What people wrote is never shrunk.

use super::prompt::{RESULT_TOKENS, View};
use crate::domain::*;

/// A tool's output or a report of up to so many tokens is not worth a line.
const SHORT_OUTPUT: u64 = 100;
/// Nor are a request's steps, or the end of an answer.
const SHORT_WORK: u64 = 150;
/// Tokens that stay of a long old answer.
pub(super) const ANSWER_START: u64 = 30;

/// The latest requests keep their calls and whole answers, since people refer to them and models learn from them.
const RECENT_REQUESTS: usize = 2;
/// Requests become old so many at a time.
const REQUEST_BATCH: usize = 4;

/// Rounds of open work that always stay whole.
const RECENT_ROUNDS: usize = 10;
/// Fewer tokens of old outputs than this are kept, as one call to fetch them back would cost more than they do.
const LEAST_BATCH: u64 = 8_000;
/// How many times more a token costs when it is sent anew than when it is cached, less that once.
const CACHE_MISS: u64 = 9;

/// Requests that a timely summary leaves as they are.
const UNSUMMARISED: usize = 10;
/// A summary pays for itself once so many requests before those still take so many tokens.
const SUMMARY_PAYS: [(usize, u64); 2] = [(30, 2_000), (10, 20_000)];
/// About what the roles, the time and the lines of one old request take.
const REQUEST_TOKENS: u64 = 40;

/// How a request shows a piece of the journal.
pub(super) enum Part<'a> {
    Whole(&'a Entry),
    /// A message of long ago: whole, but its folder for new files no longer matters.
    Old(&'a Entry),
    /// A tool's output or tasks' reports, as a line.
    Line(&'a Entry),
    /// The start of an answer.
    Start(&'a Entry),
    /// Calls, their outputs and reports, as one line.
    Steps(&'a [Entry]),
}

pub(super) fn parts<'a>(view: &View<'_>, session: &Session, entries: &'a [Entry]) -> Vec<Part<'a>> {
    if !view.can_read {
        return entries.iter().map(Part::Whole).collect();
    }
    let requests = by_request(entries);
    let old = earlier(session, &requests).len().saturating_sub(RECENT_REQUESTS) / REQUEST_BATCH * REQUEST_BATCH;
    let open = requests.iter().filter(|request| is_open(session, request));
    let whole_from = first_whole_round(view, open.flat_map(|request| rounds(request)).collect());

    let mut parts = Vec::with_capacity(entries.len());
    for (index, request) in requests.into_iter().enumerate() {
        if is_open(session, request) {
            parts.extend(open_request(view, request, whole_from));
        } else if index >= old {
            parts.extend(request.iter().map(|entry| delivered(view, entry)));
        } else {
            old_request(view, request, &mut parts);
        }
    }
    parts
}

/// The first entry to keep, if enough requests have gone by that a summary of those before it pays for itself.
pub(super) fn summary_due(session: &Session, entries: &[Entry]) -> Option<u64> {
    let requests = by_request(entries);
    let earlier = earlier(session, &requests);
    let (old, kept) = earlier.split_at(earlier.len().checked_sub(UNSUMMARISED)?);
    let shown = |entry: &Entry| match &entry.body {
        _ if is_step(entry) => 0,
        Body::Input(input) => text::estimate_tokens(&input.text),
        _ => size(entry).min(ANSWER_START),
    };
    let tokens = old.iter().copied().flatten().map(shown).sum::<u64>() + old.len() as u64 * REQUEST_TOKENS;
    let pays = |(requests, least): (usize, u64)| old.len() >= requests && tokens >= least;
    SUMMARY_PAYS.into_iter().any(pays).then(|| kept[0][0].seq)
}

/// Runs of entries that serve one request. A request that others interrupted has several.
fn by_request(entries: &[Entry]) -> Vec<&[Entry]> {
    let goes_on = |last: &Entry, next: &Entry| next.request.is_none() || next.request == last.request;
    entries.chunk_by(goes_on).collect()
}

/// All but the run that the turn is adding to.
fn earlier<'a, 'b>(session: &Session, requests: &'a [&'b [Entry]]) -> &'a [&'b [Entry]] {
    &requests[..requests.len().saturating_sub(session.turn.is_some().into())]
}

fn is_open(session: &Session, request: &[Entry]) -> bool {
    let mut jobs = (session.turn.iter().map(|turn| turn.job))
        .chain(session.pending.iter().map(|pending| pending.job))
        .chain(session.background.iter().map(|command| command.job));
    jobs.any(|job| Some(job.request) == request[0].request)
}

/// Work in progress keeps its reports, and all from the entry `whole_from` on.
fn open_request<'a>(view: &View<'_>, request: &'a [Entry], whole_from: u64) -> impl Iterator<Item = Part<'a>> {
    rounds(request).flat_map(move |round| {
        round.iter().map(move |entry| {
            if entry.seq < whole_from && is_spare(view, round, entry) {
                Part::Line(entry)
            } else {
                Part::Whole(entry)
            }
        })
    })
}

fn delivered<'a>(view: &View<'_>, entry: &'a Entry) -> Part<'a> {
    if is_long_output(view, entry) {
        Part::Line(entry)
    } else {
        Part::Whole(entry)
    }
}

/// What people wrote, a line for the steps between, and the start of the answer.
fn old_request<'a>(view: &View<'_>, request: &'a [Entry], parts: &mut Vec<Part<'a>>) {
    for run in request.chunk_by(|last, next| is_step(last) && is_step(next)) {
        let first = &run[0];
        if is_step(first) {
            let is_long = run.iter().map(size).sum::<u64>() > SHORT_WORK;
            if is_long && !run.iter().any(|entry| must_stay(view, entry)) {
                parts.push(Part::Steps(run));
            } else {
                parts.extend(run.iter().map(|entry| delivered(view, entry)));
            }
            continue;
        }
        parts.push(match first.body {
            Body::Reply(_) if size(first) > SHORT_WORK => Part::Start(first),
            Body::Input(_) if request.iter().map(size).sum::<u64>() > SHORT_WORK => Part::Old(first),
            _ => Part::Whole(first),
        });
    }
}

/// Each reply with what follows it. The first may be only what came before any reply.
fn rounds(request: &[Entry]) -> impl Iterator<Item = &[Entry]> {
    request.chunk_by(|_, next| !matches!(next.body, Body::Reply(_)))
}

/// The entry before which the outputs of open work have given way.
///
/// Old outputs cost a little in each request, and dropping them costs the recent rounds once at the full price. So
/// they go when keeping them has cost as much as that, or when they crowd the window. A model that signs its thinking
/// against the history loses that thinking when the history changes, so for it only crowding counts.
fn first_whole_round(view: &View<'_>, rounds: Vec<&[Entry]>) -> u64 {
    let crowd = view.room / if view.signs_history { 2 } else { 4 };
    let mut first = 0;
    let (mut spare, mut paid) = (0, 0);
    for window in rounds.windows(RECENT_ROUNDS + 1) {
        let (old, recent) = (window[0], &window[1..]);
        spare += old.iter().filter(|it| is_spare(view, old, it)).map(size).sum::<u64>();
        paid += spare;
        let miss = recent.iter().copied().flatten().map(size).sum::<u64>() * CACHE_MISS;
        if spare >= crowd || !view.signs_history && spare >= LEAST_BATCH && paid >= miss {
            first = recent[0][0].seq;
            (spare, paid) = (0, 0);
        }
    }
    first
}

/// An output that open work can do without. Instructions that it has read hold until its end.
fn is_spare(view: &View<'_>, round: &[Entry], entry: &Entry) -> bool {
    let Body::Result(result) = &entry.body else {
        return false;
    };
    let reads_instructions = |call: &ToolCall| {
        call.id == result.call_id && ["SKILL.md", "AGENTS.md"].iter().any(|it| call.arguments.contains(it))
    };
    is_long_output(view, entry) && !round[0].body.calls().iter().any(reads_instructions)
}

fn is_long_output(view: &View<'_>, entry: &Entry) -> bool {
    let is_output = matches!(entry.body, Body::Input(_) | Body::Result(_)) && is_step(entry);
    is_output && size(entry) > SHORT_OUTPUT && !must_stay(view, entry)
}

/// Part of the work between a message and its answer.
fn is_step(entry: &Entry) -> bool {
    match &entry.body {
        Body::Input(input) => !input.results.is_empty(),
        Body::Reply(reply) => !reply.calls.is_empty(),
        _ => true,
    }
}

/// The result of `ask` is a person's words, and the gallery decides when pictures go.
fn must_stay(view: &View<'_>, entry: &Entry) -> bool {
    matches!(&entry.body, Body::Result(result) if result.name == "ask") || view.gallery.has_pictures(entry.seq)
}

/// Tokens, roughly, without reading the text.
fn size(entry: &Entry) -> u64 {
    let arguments = entry.body.calls().iter().map(|call| call.arguments.len());
    let bytes = entry.body.text().len() + arguments.sum::<usize>();
    (bytes as u64 / 4).min(RESULT_TOKENS)
}
