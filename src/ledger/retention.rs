//! What has been finished long enough to leave the store.
//!
//! A sweep goes through the tables a page at a time. The runtime archives a page and then asks for its removal, which
//! happens only if the page is still exactly what was archived.

use std::time::Duration;

use super::{Result, Txn};
use crate::{
    domain::*,
    store::{Key, Line, Scan, Volume, tables::*},
};

/// Rows that one command looks at or removes, about.
const PAGE: usize = 256;
/// Events that stay for clients that resume.
const EVENTS_KEPT: u64 = 10_000;
/// Platforms resend a message for some hours, whatever the retention.
const SEEN_FOR: Duration = Duration::from_secs(48 * 3600);

/// How many readings of the clock are kept over one period of retention, about.
const READINGS: u64 = 100;

/// Where a sweep stands: a table, and the last key that it is done with.
#[derive(Clone, Debug, PartialEq)]
pub enum Sweep {
    Requests(RequestId),
    Approvals(ApprovalId),
    Sessions(Option<SessionKey>),
    Chats(Option<Address>),
    Seen(Option<(Address, String)>),
    Overheard(Option<(Address, u64)>),
    Letters(Option<(Address, u64)>),
    Arrivals(Option<(Address, u64)>),
    Events,
}

impl Sweep {
    pub const START: Self = Self::Requests(RequestId(0));
}

#[derive(Default)]
pub struct Expired {
    /// Rows that go to the archive.
    pub kept: Vec<Line>,
    /// Rows that mean nothing without the store.
    dropped: Vec<Line>,
    /// Chats that may have nothing recent left.
    quiet: Vec<Address>,
    /// Messages among `kept` that never got where they were going.
    stranded: Vec<Mishap>,
    pub next: Option<Sweep>,
}

impl Txn {
    /// What ended before this is old enough to go.
    ///
    /// Age is counted in uptime: the cutoff is no later than anything that the wall clock has read during the last
    /// period of it. So a clock that jumps, in either direction and for however long, frees nothing early.
    pub fn retention_cutoff(&mut self) -> Result<Timestamp> {
        let (retention, now) = (self.config.limits.retention, self.now);
        let period = u64::try_from(retention.as_millis()).unwrap_or(u64::MAX);
        let mut readings = CLOCK_READINGS.get(self, &())?.unwrap_or_default();
        let old = readings.iter().rposition(|(uptime, _)| now.uptime.saturating_sub(*uptime) >= period);
        readings.drain(..old.unwrap_or(0));
        let read = readings.iter().map(|(_, at)| *at).min().filter(|_| old.is_some());
        if readings
            .last()
            .is_none_or(|(uptime, at)| now.uptime.saturating_sub(*uptime) >= period / READINGS || now.at < *at)
        {
            readings.push((now.uptime, now.at));
            self.put(&CLOCK_READINGS, &(), readings);
        }
        let cutoff = read.zip(now.at.checked_sub(retention).ok()).map(|(read, by_the_clock)| read.min(by_the_clock));
        Ok(cutoff.unwrap_or(Timestamp::UNIX_EPOCH))
    }

    /// Notes how long these files of the archive are now, and their checksums.
    pub fn record_volumes(&mut self, volumes: Vec<Volume>) -> Result<()> {
        volumes.into_iter().for_each(|it| self.put(&VOLUMES, &(it.table.clone(), it.name.clone()), it));
        Ok(())
    }

    /// The next page of what ended before `cutoff`.
    pub fn expired(&self, sweep: &Sweep, cutoff: Timestamp) -> Result<Expired> {
        let (mut page, platform_cutoff) = (Expired::default(), cutoff.min(self.now.at - SEEN_FOR));
        page.next = match sweep {
            Sweep::Requests(after) => Some(self.old_requests(*after, cutoff, &mut page)?),
            Sweep::Approvals(after) => Some(self.old_approvals(*after, cutoff, &mut page)?),
            Sweep::Sessions(after) => Some(self.old_sessions(after, cutoff, &mut page)?),
            Sweep::Chats(after) => Some(self.old_chats(after, cutoff, &mut page)?),
            Sweep::Seen(after) => {
                let rows = page_after(SEEN.scan(&()), after).read(self)?;
                let key = |seen: &Seen| (seen.chat.clone(), seen.id.clone());
                for seen in rows.iter().filter(|seen| seen.at < platform_cutoff) {
                    page.dropped.push(SEEN.line(&key(seen), seen));
                    page.quiet.push(seen.chat.clone());
                }
                Some(rows.last().map_or(Sweep::Overheard(None), |last| Sweep::Seen(Some(key(last)))))
            }
            Sweep::Overheard(after) => {
                let rows = page_after(OVERHEARD.scan(&()), after).read(self)?;
                let key = |row: &Overheard| (row.message.address.clone(), row.number);
                page.dropped
                    .extend(rows.iter().filter(|row| row.at < cutoff).map(|row| OVERHEARD.line(&key(row), row)));
                Some(rows.last().map_or(Sweep::Letters(None), |last| Sweep::Overheard(Some(key(last)))))
            }
            Sweep::Letters(after) => Some(self.stranded_letters(after, platform_cutoff, &mut page)?),
            Sweep::Arrivals(after) => Some(self.stranded_arrivals(after, platform_cutoff, &mut page)?),
            Sweep::Events => {
                let end = self.counters.event.saturating_sub(EVENTS_KEPT).min(MIRRORED.get(self, &())?.unwrap_or(0));
                let rows = EVENTS.scan(&()).before(&end).limit(PAGE).read(self)?;
                page.dropped.extend(rows.iter().map(|row| EVENTS.line(&row.0, row)));
                (!rows.is_empty()).then_some(Sweep::Events)
            }
        };
        Ok(page)
    }

    /// Removes a page that is in the archive now. If it has changed since, it stays until the next sweep.
    /// Gives the messages that it has given up on.
    pub fn remove_expired(&mut self, sweep: &Sweep, cutoff: Timestamp, archived: &[Line]) -> Result<Vec<Mishap>> {
        let page = self.expired(sweep, cutoff)?;
        if page.kept != archived {
            return Ok(Vec::new());
        }
        page.kept.into_iter().chain(page.dropped).for_each(|line| self.batch.delete_line(line));
        self.forget_quiet(page.quiet, cutoff)?;
        page.stranded.iter().try_for_each(|mishap| self.record_mishap(mishap.clone()))?;
        Ok(page.stranded)
    }

    /// The readable state files reflect every event up to this one.
    pub fn mirrored(&mut self, event: u64) -> Result<()> {
        self.put(&MIRRORED, &(), event);
        Ok(())
    }

    /// A request leaves together with all of its tasks.
    fn old_requests(&self, after: RequestId, cutoff: Timestamp, page: &mut Expired) -> Result<Sweep> {
        let mut next = Sweep::Approvals(ApprovalId(0));
        let requests = REQUESTS.scan(&()).after(&after).limit(PAGE).read(self)?;
        // One that was stamped by a clock that ran ahead says nothing about those after it.
        for request in requests.into_iter().take_while(|it| it.created < cutoff || it.created > self.now.at) {
            next = Sweep::Requests(request.id);
            let tasks = super::briefing::load(self, REQUEST_TASKS.scan(&request.id).read(self)?)?;
            let mut ends = tasks.iter().map(|task| task.ended).chain([request.outcome.as_ref().map(|it| it.at)]);
            if !ends.all(|ended| ended.is_some_and(|at| at < cutoff)) {
                continue;
            }
            page.kept.push(REQUESTS.line(&request.id, &request));
            for task in &tasks {
                page.kept.push(TASKS.line(&task.id, task));
                page.kept.push(REQUEST_TASKS.line(&(request.id, task.id), &task.id));
                page.kept.extend(RUNS.get(self, &task.id)?.map(|run| RUNS.line(&task.id, &run)));
                page.kept.extend(STEPS.scan(&task.id).read(self)?.iter().map(|it| STEPS.line(&(task.id, it.seq), it)));
                page.dropped.extend(PROMPTS.get(self, &task.id)?.map(|choice| PROMPTS.line(&task.id, &choice)));
                let owner = SESSIONS.need(self, &task.owner)?.number;
                page.dropped.push(OWNED_TASKS.line(&(owner, task.id), &task.id));
            }
            if page.kept.len() >= PAGE {
                break;
            }
        }
        Ok(next)
    }

    fn old_approvals(&self, after: ApprovalId, cutoff: Timestamp, page: &mut Expired) -> Result<Sweep> {
        let approvals = APPROVALS.scan(&()).after(&after).limit(PAGE).read(self)?;
        let old = approvals.iter().filter(|it| it.decision.as_ref().is_some_and(|decision| decision.at < cutoff));
        for approval in old {
            // A run reads its old answers again at every turn.
            let task = approval.job.task.map(|id| TASKS.get(self, &id)).transpose()?.flatten();
            if task.is_none_or(|task| !task.state.is_open()) {
                page.kept.push(APPROVALS.line(&approval.id, approval));
                page.kept.extend(GATES.get(self, &approval.id)?.map(|gate| GATES.line(&approval.id, &gate)));
            }
        }
        Ok(approvals.last().map_or(Sweep::Sessions(None), |last| Sweep::Approvals(last.id)))
    }

    /// A session that people can come back to stays, with all that its model still sees.
    fn old_sessions(&self, after: &Option<SessionKey>, cutoff: Timestamp, page: &mut Expired) -> Result<Sweep> {
        let sessions = page_after(SESSIONS.scan(&()), after).read(self)?;
        let mut done = after.clone();
        for session in &sessions {
            if session.turn.is_none() && session.owed.is_empty() && session.created < cutoff {
                let leaves = (session.owner.is_some() || session.is_one_off())
                    && session.updated < cutoff
                    && OWNED_TASKS.scan(&session.number).first(self)?.is_none()
                    && !self.serves_a_request(session)?;
                let end = if leaves { u64::MAX } else { session.window };
                let entries = JOURNAL.scan(&session.number).before(&end).limit(PAGE).read(self)?;
                let old = entries.iter().take_while(|entry| entry.at < cutoff);
                page.kept.extend(old.map(|entry| JOURNAL.line(&(session.number, entry.seq), entry)));
                if page.kept.len() >= PAGE {
                    return Ok(Sweep::Sessions(done));
                }
                page.kept.extend(leaves.then(|| SESSIONS.line(&session.key, session)));
            }
            done = Some(session.key.clone());
        }
        Ok(if sessions.is_empty() { Sweep::Chats(None) } else { Sweep::Sessions(done) })
    }

    /// A run that waits for a person has no turn and is owed nothing, so only its request shows that it is needed.
    fn serves_a_request(&self, session: &Session) -> Result<bool> {
        let latest = JOURNAL.get(self, &(session.number, session.entries))?.and_then(|entry| entry.request);
        Ok(latest.map_or(Ok(None), |id| REQUESTS.get(self, &id))?.is_some())
    }

    fn old_chats(&self, after: &Option<Address>, cutoff: Timestamp, page: &mut Expired) -> Result<Sweep> {
        let chats = page_after(CHATS.scan(&()), after).read(self)?;
        let mut done = after.clone();
        for chat in &chats {
            let address = &chat.address;
            let is_old = |message: &ChatMessage| message.at < cutoff;
            if MESSAGES.scan(address).first(self)?.is_some_and(|first| is_old(&first)) {
                let messages = MESSAGES.scan(address).limit(PAGE).read(self)?;
                let old = messages.iter().take_while(|message| is_old(message));
                page.kept.extend(old.map(|message| MESSAGES.line(&(address.clone(), message.seq), message)));
            }
            if page.kept.len() >= PAGE {
                return Ok(Sweep::Chats(done));
            }
            if address.is_one_off() && chat.updated < cutoff && OPEN_REQUESTS.scan(address).first(self)?.is_none() {
                page.dropped.push(CHATS.line(address, chat));
            }
            page.quiet.extend((chat.updated < cutoff).then(|| address.clone()));
            done = Some(address.clone());
        }
        Ok(if chats.is_empty() { Sweep::Seen(None) } else { Sweep::Chats(done) })
    }

    fn stranded_letters(&self, after: &Option<(Address, u64)>, cutoff: Timestamp, page: &mut Expired) -> Result<Sweep> {
        let letters = page_after(OUTBOX.scan(&()), after).read(self)?;
        let key = |letter: &Letter| (letter.chat.clone(), letter.number);
        for letter in letters.iter().filter(|letter| letter.queued < cutoff && self.has_no_account(&letter.chat)) {
            page.kept.push(OUTBOX.line(&key(letter), letter));
            if !matches!(letter.kind, LetterKind::Status(_)) {
                page.stranded.push(self.stranded(&letter.chat, "sent", &letter.text));
            }
        }
        Ok(letters.last().map_or(Sweep::Arrivals(None), |last| Sweep::Letters(Some(key(last)))))
    }

    fn stranded_arrivals(
        &self,
        after: &Option<(Address, u64)>,
        cutoff: Timestamp,
        page: &mut Expired,
    ) -> Result<Sweep> {
        let arrivals = page_after(ARRIVALS.scan(&()), after).read(self)?;
        let key = |arrival: &Arrival| (arrival.message.address.clone(), arrival.number);
        for arrival in arrivals.iter().filter(|arrival| self.has_no_account(&arrival.message.address)) {
            let Received { address, id, text, .. } = &arrival.message;
            let seen = SEEN.get(self, &(address.without_thread(), id.clone()))?;
            if seen.is_none_or(|seen| seen.at < cutoff) {
                page.kept.push(ARRIVALS.line(&key(arrival), arrival));
                page.stranded.push(self.stranded(address, "read", text));
            }
        }
        Ok(arrivals.last().map_or(Sweep::Events, |last| Sweep::Arrivals(Some(key(last)))))
    }

    /// An account that is only off, as for a missing secret, is still in the config.
    fn has_no_account(&self, chat: &Address) -> bool {
        !self.config.accounts.iter().any(|account| account.channel == chat.channel && account.id == chat.account)
    }

    fn stranded(&self, chat: &Address, done: &str, words: &str) -> Mishap {
        let why = format!("its account is not in the config, so it was never {done} and has moved to the archive");
        Mishap {
            at: self.now.at,
            chat: chat.clone(),
            kind: MishapKind::Refused,
            why,
            preview: text::one_line(words, 80),
        }
    }
}

fn page_after<V: serde::de::DeserializeOwned + Clone + 'static>(scan: Scan<V>, after: &Option<impl Key>) -> Scan<V> {
    match after {
        Some(key) => scan.after(key).limit(PAGE),
        None => scan.limit(PAGE),
    }
}
