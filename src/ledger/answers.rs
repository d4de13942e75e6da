//! What agents say, on its way to people and requesters: answers, remarks before them, and words beside tool calls.

use super::{Result, Txn, briefing, calls::Applied, requests, sessions, turns};
use crate::{
    domain::*,
    notices::RequestNotice,
    prompts::{Page, page},
    store::tables::{ASIDES, REQUEST_TASKS, REQUESTS, SESSIONS},
};

const WORDS: Page = page!("answers");
/// What the `message` tool may send for one request.
const MAX_REMARKS: u32 = 100;

/// An answer that can no longer be sent back. Its readers are told of the files that it names in vain.
pub(super) fn final_speech(txn: &Txn, token: &Token, reply: &Reply) -> Result<Speech> {
    let mut speech = reply.speech();
    for why in reply.media.iter().flat_map(|media| media.unsent.clone()) {
        let chat = REQUESTS.need(txn, &token.job.request)?.origin.address;
        speech = Speech::from(requests::word(txn, &chat, RequestNotice::FileNotSent { why })?).after(speech);
    }
    Ok(speech)
}

/// A caller of the API is given one message. A workflow's request has no opening, and no answer to put words into.
fn gets_only_the_answer(request: &Request) -> bool {
    request.origin.address.channel == API && request.opening > 0 && request.outcome.is_none()
}

/// Whether the chat's agent sends some of the artifacts that its answer would carry. The rest then stay behind.
fn chooses(request: &Request, token: &Token, speech: &Speech) -> bool {
    token.job.task.is_none() && speech.files.iter().flatten().any(|file| request.files.contains(file))
}

/// Keeps what a job says on the way, for its answer. Words that only announce a step stay in the journal alone.
pub(super) fn set_aside(txn: &mut Txn, key: &SessionKey, job: Job, speech: Speech) -> Result<()> {
    hold(
        txn,
        key,
        job,
        Speech {
            text: without_narration(&speech.text).into(),
            ..speech
        },
    )
}

fn hold(txn: &mut Txn, key: &SessionKey, job: Job, speech: Speech) -> Result<()> {
    if speech.is_empty() {
        return Ok(());
    }
    let number = txn.serial();
    let session = txn.edit(&SESSIONS, key, |session| {
        session.asides += 1;
        session.number
    })?;
    txn.put(&ASIDES, &(session, number), Aside { number, job, speech });
    Ok(())
}

pub(super) fn has_asides(txn: &Txn, session: &Session, job: Job) -> Result<bool> {
    Ok(ASIDES
        .scan(&session.number)
        .read(txn)?
        .iter()
        .any(|aside| aside.job == job))
}

/// All that a job has set aside, as one.
pub(super) fn take_asides(txn: &mut Txn, session: &Session, job: Job) -> Result<Speech> {
    let mut all = Speech::default();
    if session.asides > 0 {
        for aside in ASIDES
            .scan(&session.number)
            .read(txn)?
            .into_iter()
            .filter(|aside| aside.job == job)
        {
            txn.delete(&ASIDES, &(session.number, aside.number));
            txn.edit(&SESSIONS, &session.key, |session| session.asides -= 1)?;
            all = aside.speech.after(all);
        }
    }
    Ok(all)
}

/// Posts what a chat's agent has set aside, when its turn ends with no answer to put that in.
pub(super) fn post_asides(txn: &mut Txn, token: &Token) -> Result<()> {
    let session = SESSIONS.need(txn, &token.session)?;
    if token.job.task.is_some() || session.asides == 0 {
        return Ok(());
    }
    let speech = take_asides(txn, &session, token.job)?;
    post_early(txn, &REQUESTS.need(txn, &token.job.request)?, token, speech)
}

/// Sends an answer back, once, if it names a file that cannot be sent. Gives the turn if it did.
pub(super) fn refuse_missing_files(txn: &mut Txn, token: &Token, problems: &[String]) -> Result<Option<Turn>> {
    if problems.is_empty() || turns::held_turn(txn, token)?.repairs > 0 {
        return Ok(None);
    }
    let text = WORDS.fill("files missing", &[("problems", &problems.join("\n"))]);
    sessions::append(txn, &token.session, Some(token.job.request), Body::Input(text.into()))?;
    turns::edit_turn(txn, &token.session, |turn| {
        (turn.steps, turn.repairs, turn.deaths) = (turn.steps + 1, 1, 0);
        Some(turn.clone())
    })
}

/// The `message` tool.
pub(super) fn remark(txn: &mut Txn, token: &Token, speech: Speech) -> Result<Applied> {
    let request = REQUESTS.need(txn, &token.job.request)?;
    if request.remarks >= MAX_REMARKS {
        return Ok(Applied::error(
            WORDS.fill("too many remarks", &[("limit", &MAX_REMARKS)]),
        ));
    }
    txn.edit(&REQUESTS, &request.id, |request| request.remarks += 1)?;
    let speech = match token.job.task {
        None => speech.after(take_asides(txn, &SESSIONS.need(txn, &token.session)?, token.job)?),
        Some(_) => speech,
    };
    let chose = chooses(&request, token, &speech).then(|| WORDS.part("no file goes out"));
    post_early(txn, &request, token, speech)?;
    let outcome = WORDS.part(if gets_only_the_answer(&request) { "held" } else { "sent" });
    Ok(Applied::ok(
        [outcome, chose.unwrap_or_default()].join("\n").trim_end().into(),
    ))
}

/// Says something before the answer, or keeps it for the answer where only that is delivered.
pub(super) fn post_early(txn: &mut Txn, request: &Request, token: &Token, speech: Speech) -> Result<()> {
    if let Some(files) = &speech.files {
        let chose = chooses(request, token, &speech);
        txn.edit(&REQUESTS, &request.id, |request| {
            request.sent.retain(|file| !files.contains(file));
            request.sent.extend(files.iter().cloned());
            request.files.retain(|file| !chose && !files.contains(file));
        })?;
    }
    if gets_only_the_answer(request) {
        return hold(txn, &request.session, request.job(), speech.text.into());
    }
    post_speech(txn, request, &token.session.agent(), token.job.task, speech).map(drop)
}

/// Posts a request's answer, and ends it.
pub(super) fn answer_request(txn: &mut Txn, id: RequestId, Speech { mut text, files }: Speech) -> Result<()> {
    let request = REQUESTS.need(txn, &id)?;
    if let Some(notice) = super::questions::in_chat::take_on_advice(txn, &request, &mut text)? {
        let notice = ChatMessage {
            request: Some(id),
            ..requests::notice_for(txn, &request.origin.address, notice)?
        };
        let seq = requests::post(txn, &request.origin.address, notice.clone())?;
        if text.is_empty() {
            return requests::end_request(txn, id, Ending::Answered, Some(seq), &notice.text);
        }
    }
    let mut files = files.unwrap_or_else(|| {
        if text.trim() == NO_REPLY {
            Vec::new()
        } else {
            request.files.clone()
        }
    });
    files.retain(|file| !request.sent.contains(file));
    if gets_only_the_answer(&request) {
        files.splice(..0, request.sent.iter().cloned());
    }
    if files != request.files {
        txn.edit(&REQUESTS, &id, |request| request.files = files.clone())?;
    }
    let seq = post_speech(
        txn,
        &request,
        &request.agent,
        None,
        Speech {
            text: text.clone(),
            files: Some(files),
        },
    )?;
    requests::end_request(txn, id, Ending::Answered, seq, &text)
}

/// Gives the message's `seq`, unless there was nothing to post.
pub(super) fn post_speech(
    txn: &mut Txn,
    request: &Request,
    agent: &AgentId,
    task: Option<TaskId>,
    speech: Speech,
) -> Result<Option<u64>> {
    if speech.is_empty() {
        return Ok(None);
    }
    let label = request.origin.answer_label();
    let text = if speech.is_silent() {
        label.into()
    } else {
        format!("{label}{}", speech.text)
    };
    let reply = ChatMessage {
        request: Some(request.id),
        task,
        files: speech.files.unwrap_or_default(),
        ..requests::new_message(txn, MessageKind::Reply, agent.as_str(), text)
    };
    let seq = requests::post(txn, &request.origin.address, reply)?;
    super::chats::rooms::hand_over(txn, request, agent, seq)?;
    Ok(Some(seq))
}

/// Brings the files of a request's answer up to date with tasks that have just `ended`, and tells its agent of them.
pub(super) fn gather_files(txn: &mut Txn, request: &Request, ended: &[Task]) -> Result<Option<String>> {
    if ended
        .iter()
        .all(|task| task.artifacts().is_empty() && task.files.is_empty())
    {
        return Ok(None);
    }
    let unheard = SESSIONS.need(txn, &request.session)?.pending;
    let mut tasks = briefing::load(txn, REQUEST_TASKS.scan(&request.id).read(txn)?)?;
    tasks.retain(|task| task.parent.is_none() && !task.detached && unheard.iter().all(|it| it.task != task.id));
    let is_news = |file: &FileRef| {
        ended
            .iter()
            .any(|it| it.artifacts().contains(file) || it.files.contains(file))
    };
    let mut files = accepted_artifacts(&tasks);
    files.retain(|file| (request.files.contains(file) || is_news(file)) && !request.sent.contains(file));
    let copies = Vec::from_iter(tasks.iter().flat_map(briefing::artifacts));
    let paths = files
        .iter()
        .filter_map(|file| Some(copies.iter().rfind(|it| it.file == *file)?.path.as_str()));
    let paths = Vec::from_iter(paths).join(", ");
    txn.edit(&REQUESTS, &request.id, |request| request.files = files)?;
    Ok(match (copies.is_empty(), paths.is_empty()) {
        (true, _) => None,
        (false, true) => Some(WORDS.part("no file goes out").into()),
        (false, false) => Some(WORDS.fill("files go out", &[("paths", &paths)])),
    })
}
