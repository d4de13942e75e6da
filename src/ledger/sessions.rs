//! Sessions: their journals, their inboxes, and which turn comes next.

use super::{
    Result, Txn, answers, background, briefing, calls, deadlines, guests, outages, plans, projects,
    questions::{self, suspension},
    requests, reviews, steering, tasks, turns,
};
use crate::{
    config::Redact,
    domain::*,
    notices::RequestNotice,
    prompts::page,
    store::tables::{CHATS, INBOX, JOURNAL, REQUESTS, SESSIONS, TASKS, TICKETS},
};

/// Notes that wait for a session's next turn. Older ones are in its agent's memory files and the task list.
const MAX_NOTES: usize = 20;

/// Makes the session unless it exists.
pub(super) fn open_session(
    txn: &mut Txn,
    key: &SessionKey,
    kind: SessionKind,
    chat: &Address,
    owner: Option<&SessionKey>,
    rehearsal: bool,
) -> Result<()> {
    if SESSIONS.get(txn, key)?.is_none() {
        let session = Session {
            key: key.clone(),
            number: txn.serial(),
            agent: key.agent(),
            stored_kind: Some(kind),
            chat: chat.clone(),
            owner: owner.cloned(),
            rehearsal,
            created: txn.now.at,
            updated: txn.now.at,
            entries: 0,
            window: 0,
            reset_at: 0,
            withheld: Vec::new(),
            queued: 0,
            asides: 0,
            notes: Vec::new(),
            pending: Vec::new(),
            plans: Vec::new(),
            last_task: None,
            worktree: None,
            background: Vec::new(),
            questions: Vec::new(),
            steering: Vec::new(),
            asked: Vec::new(),
            turn: None,
            placement: None,
            choices: Choices::default(),
        };
        txn.put(&SESSIONS, key, session);
    }
    Ok(())
}

/// Makes the session unless it exists, and lists it among those that the chat's people talk to.
pub(super) fn open_chat_session(txn: &mut Txn, key: &SessionKey, address: &Address, rehearsal: bool) -> Result<()> {
    let mut chat = requests::load_chat(txn, address)?;
    if !chat.sessions.contains(key) {
        chat.sessions.push(key.clone());
        txn.put(&CHATS, address, chat);
    }
    open_session(txn, key, SessionKind::Chat, address, None, rehearsal)
}

/// Adds an entry to a journal, and gives its `seq`.
pub(super) fn append(txn: &mut Txn, key: &SessionKey, request: Option<RequestId>, body: Body) -> Result<u64> {
    let at = txn.now.at;
    let (number, seq) = txn.edit(&SESSIONS, key, |session| {
        session.entries += 1;
        session.updated = at;
        (session.number, session.entries)
    })?;
    txn.put(&JOURNAL, &(number, seq), Entry { seq, at, request, body });
    txn.effects.push(Effect::Journaled(key.clone()));
    Ok(seq)
}

/// Something for a session to learn at its next turn. It wakes nobody and costs no model call.
pub(super) fn note(txn: &mut Txn, key: &SessionKey, note: String) -> Result<()> {
    txn.edit(&SESSIONS, key, |session| {
        if session.notes.len() == MAX_NOTES {
            session.notes.remove(0);
        }
        session.notes.push(note);
    })
}

pub(super) fn enqueue(txn: &mut Txn, key: &SessionKey, job: Job, mut input: Input) -> Result<()> {
    input.written.get_or_insert(txn.now.at);
    let number = txn.serial();
    let session = txn.edit(&SESSIONS, key, |session| {
        session.queued += 1;
        session.number
    })?;
    txn.put(&INBOX, &(session, number), Queued { number, job, input });
    txn.to_advance.push(key.clone());
    Ok(())
}

pub(super) fn dequeue(txn: &mut Txn, session: &Session, queued: &Queued) -> Result<()> {
    txn.delete(&INBOX, &(session.number, queued.number));
    txn.edit(&SESSIONS, &session.key, |session| session.queued -= 1)
}

/// Takes a job's one input out of the inbox, if it has one there.
fn take_queued(txn: &mut Txn, key: &SessionKey, job: Job) -> Result<Option<Input>> {
    let session = SESSIONS.need(txn, key)?;
    if session.queued == 0 {
        return Ok(None);
    }
    // Jobs are dropped oldest first, so the scan seldom goes far.
    let mut after = 0;
    while let Some(queued) = INBOX.scan(&session.number).after(&after).first(txn)? {
        if queued.job == job {
            dequeue(txn, &session, &queued)?;
            return Ok(Some(queued.input));
        }
        after = queued.number;
    }
    Ok(None)
}

/// Starts an idle session's next turn: for a person's decision, a message for a task, results that are due, or else
/// for its oldest input. A turn that waits for a person makes way for any of these.
pub(super) fn advance(txn: &mut Txn, key: &SessionKey) -> Result<()> {
    let session = SESSIONS.need(txn, key)?;
    plans::start_ready(txn, &session)?;
    if session.turn.is_some() && !suspension::make_way(txn, &session)? || suspension::resume(txn, &session)? {
        return Ok(());
    }
    let session = SESSIONS.need(txn, key)?;
    if let Some((job, message)) = steering::due(txn, &session)? {
        return start_turn(txn, key, job, message, true);
    }
    let woken = match due(&session) {
        None => plans::stuck_job(txn, &session)?,
        job => job,
    };
    if let Some(job) = woken
        && projects::results_are_ready(txn, &session, job)?
    {
        let results = take_results(txn, key, job)?;
        return start_turn(txn, key, job, results, true);
    }
    if let Some((job, ending)) = background::due_ending(txn, &session)? {
        return start_turn(txn, key, job, ending.into(), true);
    }
    if session.queued > 0
        && let Some(queued) = INBOX.scan(&session.number).first(txn)?
    {
        dequeue(txn, &session, &queued)?;
        return start_turn(txn, key, queued.job, queued.input, false);
    }
    Ok(())
}

/// Hands over every settled task of the job, each exactly once.
fn take_results(txn: &mut Txn, key: &SessionKey, job: Job) -> Result<Input> {
    let settled: Vec<PendingResult> = txn.edit(&SESSIONS, key, |session| {
        session
            .pending
            .extract_if(.., |pending| pending.job == job && pending.state != PendingState::Open)
            .collect()
    })?;
    let tasks: Vec<Task> = settled
        .iter()
        .map(|pending| TASKS.need(txn, &pending.task))
        .collect::<Result<_, _>>()?;
    let request = REQUESTS.need(txn, &job.request)?;
    let mut results = briefing::results(&tasks, &request);
    let earlier = plans::briefing::earlier_steps(txn, &tasks)?;
    plans::briefing::add_to_results(txn, &mut results, &earlier, &SESSIONS.need(txn, key)?, job)?;
    if job.task.is_none() {
        results.advice = answers::gather_files(txn, &request, &[earlier, tasks].concat())?;
    }
    Ok(results)
}

pub(super) fn start_turn(txn: &mut Txn, key: &SessionKey, job: Job, mut input: Input, reviews: bool) -> Result<()> {
    reviews::call_off(txn, key, job)?;
    let notes = txn.edit(&SESSIONS, key, |session| std::mem::take(&mut session.notes))?;
    if !notes.is_empty() {
        append(
            txn,
            key,
            None,
            Body::Input(
                page!("messages")
                    .fill("meanwhile", &[("notes", &notes.join("\n"))])
                    .into(),
            ),
        )?;
    }
    // A task that was sent back may be woken before that message's turn. Left behind, it would outlive its subject.
    if reviews
        && job.task.is_some()
        && let Some(mut earlier) = take_queued(txn, key, job)?
    {
        earlier.redact(&txn.config);
        append(txn, key, Some(job.request), Body::Input(earlier))?;
    }
    input.redact(&txn.config);
    input
        .written
        .take_if(|written| txn.now.at.duration_since(*written).as_mins() < 1);
    let first = append(txn, key, Some(job.request), Body::Input(input))?;
    match job.task {
        _ if reviews => {}
        // A result that is checked, or sent back, goes on from the same task.
        Some(task) => txn.edit(&TASKS, &task, |task| {
            if task.opening == 0 {
                task.opening = first;
            }
        })?,
        None => txn.edit(&REQUESTS, &job.request, |request| request.opening = first)?,
    }
    let tenant = guests::tenant_of(txn, &REQUESTS.need(txn, &job.request)?.origin)?;
    let turn = Turn::new(TurnId(txn.serial()), job, tenant, first, reviews);
    txn.edit(&SESSIONS, key, |session| session.turn = Some(turn))?;
    issue_ticket(txn, key)
}

/// Makes a session's turn runnable. Until it is claimed, its task is in a queue and its clock stands still.
pub(super) fn issue_ticket(txn: &mut Txn, key: &SessionKey) -> Result<()> {
    let number = txn.serial();
    let (turn, job, tenant) = turns::edit_turn(txn, key, |turn| {
        turn.ticket = Some(number);
        (turn.id, turn.job, turn.tenant)
    })?;
    txn.put(
        &TICKETS,
        &(key.agent(), job.lane(), number),
        Ticket {
            number,
            session: key.clone(),
            turn,
            tenant,
        },
    );
    txn.effects.push(Effect::Wake(key.agent()));
    deadlines::set_held(txn, job.task, true)
}

pub(super) fn revoke_ticket(txn: &mut Txn, key: &SessionKey) -> Result<()> {
    let (number, lane) = turns::edit_turn(txn, key, |turn| {
        turn.active = false;
        (turn.ticket.take(), turn.job.lane())
    })?;
    if let Some(number) = number {
        txn.delete(&TICKETS, &(key.agent(), lane, number));
    }
    Ok(())
}

/// Ends a session's turn. Calls that it leaves get `why` for a result, so the journal always pairs up.
pub(super) fn end_turn(txn: &mut Txn, key: &SessionKey, why: &str) -> Result<()> {
    calls::close_calls(txn, key, why)?;
    outages::stop_waiting(txn, key)?;
    revoke_ticket(txn, key)?;
    txn.edit(&SESSIONS, key, |session| session.turn = None)?;
    txn.emit(Event::Session(key.clone()));
    txn.to_advance.push(key.clone());
    Ok(())
}

/// Drops all that a session does for a job: its queued input, its turn, and the tasks that it waits for.
pub(super) fn abandon(txn: &mut Txn, key: &SessionKey, job: Job, why: impl Into<Notice>) -> Result<()> {
    let why = why.into();
    let session = SESSIONS.need(txn, key)?;
    answers::take_asides(txn, &session, job)?;
    if let Some(turn) = session.turn.as_ref().filter(|turn| turn.job == job) {
        txn.effects.push(Effect::Abort(session.agent.clone(), turn.id));
        end_turn(txn, key, &why.to_string())?;
    } else {
        take_queued(txn, key, job)?;
    }
    questions::abandon(txn, &session, job)?;
    withdraw_tasks(txn, key, job, &why)
}

/// Cancels the tasks that a session has given for a job, and whose results it has not had.
pub(super) fn withdraw_tasks(txn: &mut Txn, key: &SessionKey, job: Job, why: &Notice) -> Result<()> {
    let session = SESSIONS.need(txn, key)?;
    plans::drop_steps(txn, &session, job)?;
    for pending in session.pending.iter().filter(|pending| pending.job == job) {
        tasks::withdraw(txn, pending.task, why)?;
    }
    Ok(())
}

/// `/new`: the session forgets its history, and nothing that it had started can reach it again.
pub(super) fn reset(txn: &mut Txn, key: &SessionKey, why: &Notice) -> Result<()> {
    let session = SESSIONS.need(txn, key)?;
    let mut jobs: Vec<Job> = session.turn.iter().map(|turn| turn.job).collect();
    jobs.extend(INBOX.scan(&session.number).read(txn)?.iter().map(|queued| queued.job));
    jobs.extend(session.pending.iter().map(|pending| pending.job));
    jobs.extend(session.plans.iter().map(|plan| plan.job));
    jobs.extend(session.background.iter().map(|row| row.job));
    jobs.extend(session.questions.iter().map(|pending| pending.job));
    for job in jobs {
        match job.task {
            Some(task) => tasks::settle(txn, task, Report::ended_by(TaskState::Cancelled, why))?,
            // Only a session that several chats share has open requests left by now.
            None if REQUESTS.need(txn, &job.request)?.outcome.is_none() => interrupt(txn, job.request, why)?,
            None => {}
        }
    }
    let seq = append(txn, key, None, Body::Reset)?;
    txn.edit(&SESSIONS, key, |session| {
        session.window = seq;
        session.reset_at = seq;
        session.notes.clear();
    })?;
    txn.emit(Event::Session(key.clone()));
    Ok(())
}

/// Stops a request that its own chat did not ask to stop, and tells that chat.
pub(super) fn interrupt(txn: &mut Txn, id: RequestId, why: &Notice) -> Result<()> {
    let request = REQUESTS.need(txn, &id)?;
    requests::alert(
        txn,
        &request,
        None,
        RequestNotice::Stopped {
            title: request.title.clone(),
            why: why.clone(),
        },
    )?;
    requests::stop_request(txn, id, why)
}

/// A job to wake: one whose task went wrong, or one with a turn whose tasks have all settled.
fn due(session: &Session) -> Option<Job> {
    let batches = session.pending.chunk_by(|a, b| a.batch == b.batch);
    batches
        .filter(|batch| !session.is_suspended(batch[0].job))
        .find_map(|batch| {
            let any = |state| batch.iter().any(|pending| pending.state == state);
            (any(PendingState::Unsuccessful) || !any(PendingState::Open)).then_some(batch[0].job)
        })
}
