//! Reading back what a model's request left out of its own session.

use super::{Result, Txn, briefing, calls::Applied, tasks};
use crate::{
    domain::*,
    prompts::{Page, page},
    store::tables::{JOURNAL, SESSIONS},
};

const WORDS: Page = page!("history");
/// Characters in a page.
const PAGE: usize = 12_000;

/// One page of it, from `offset` on. Nothing from before a `/new` is shown.
pub(super) fn show(txn: &Txn, token: &Token, path: JournalPath, offset: usize) -> Result<Applied> {
    let session = SESSIONS.need(txn, &token.session)?;
    let page = match path {
        JournalPath::Entry(seq) => JOURNAL
            .get(txn, &(session.number, seq))?
            .filter(|_| seq > session.reset_at)
            .map(|entry| text::page(accepted(&session, entry).body.text(), offset, PAGE)),
        JournalPath::Range(first, last) => transcript(txn, &session, first, last, offset)?,
        JournalPath::Task(id) => match tasks::own_task(txn, token, id)? {
            Ok(task) => Some(text::page(&briefing::whole_task(&task), offset, PAGE)),
            Err(refusal) => return Ok(refusal),
        },
    };
    let missing = || Applied::error(WORDS.fill("no entry", &[("path", &path)]));
    Ok(page.map_or_else(missing, Applied::ok))
}

/// `offset` counts within the first entry. A page ends with the path of the rest, so none reads the range anew.
fn transcript(txn: &Txn, session: &Session, first: u64, last: u64, mut offset: usize) -> Result<Option<String>> {
    let (mut page, mut room) = (String::new(), PAGE);
    let mut next = first.max(session.reset_at + 1);
    while next <= last
        && let Some(entry) = JOURNAL.scan(&session.number).from(&next).first(txn)?
        && entry.seq <= last
    {
        let entry = accepted(session, entry);
        let whole = worded(&entry);
        let (shown, rest) = text::split(text::split(&whole, offset).1, room);
        page += shown;
        if !rest.is_empty() {
            let (path, offset) = (JournalPath::Range(entry.seq, last), offset + room);
            page.extend(["\n", &WORDS.fill("go on", &[("path", &path), ("offset", &offset)])]);
            break;
        }
        room -= shown.chars().count();
        (next, offset) = (entry.seq + 1, 0);
    }
    Ok(Some(page).filter(|page| !page.is_empty()))
}

/// What a provider has refused stays withheld, or it would refuse the page too.
fn accepted(session: &Session, mut entry: Entry) -> Entry {
    session.withhold([&mut entry], page!("recovery").part("withheld"));
    entry
}

fn worded(entry: &Entry) -> String {
    let who = match &entry.body {
        Body::Input(_) => "Input",
        Body::Reply(_) => "You",
        Body::Result(result) => &result.name,
        Body::Summary(_) => "Summary",
        Body::Picture(_) => "Picture",
        Body::Reset => return String::new(),
    };
    let calls = entry.body.calls().iter();
    let calls: String = calls
        .map(|call| format!(" [{} {}]", call.name, call.arguments))
        .collect();
    format!("#{} {who}: {}{calls}\n", entry.seq, entry.body.text())
}
