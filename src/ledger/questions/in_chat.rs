//! How people answer in a chat, and who may.

use super::{asking, gates, suspension::WORDS};
use crate::{
    domain::*,
    ledger::{LedgerError, Result, Txn, briefing},
    notices::QuestionNotice,
    store::tables::{CHAT_QUESTIONS, MESSAGES, QUESTIONS, REQUESTS},
};

/// Starts the reply by which a chat's agent says that a message answers the question whose id follows.
const ANSWERS: &str = "ANSWERS:";
/// Questions that a list names, and that a chat's agent is told of.
const LISTED: usize = 10;
/// Messages that are looked through for the one that a request began with.
const LOOK_BACK: usize = 1000;

/// A thread under a question is a chat of its own, yet the natural place to answer it.
fn waiting_in(txn: &Txn, chat: &Address) -> Result<Vec<Question>> {
    let mut ids = CHAT_QUESTIONS.scan(chat).read(txn)?;
    if chat.thread.is_some() {
        ids.extend(CHAT_QUESTIONS.scan(&chat.without_thread()).read(txn)?);
    }
    ids.iter().map(|id| Ok(QUESTIONS.need(txn, id)?)).collect()
}

fn may_answer(txn: &Txn, question: &Question, speaker: &Origin) -> Result<bool> {
    let is_here = speaker.address.is_within(&question.chat);
    Ok(match question.kind {
        QuestionKind::Ask => speaker.may_answer(&REQUESTS.need(txn, &question.job.request)?.origin),
        _ if speaker.access.operator => true,
        QuestionKind::Approval => false,
        QuestionKind::Gate | QuestionKind::Input => is_here && gates::may_answer(txn, question, &speaker.sender)?,
    })
}

/// What waits for people in a chat, a line for each.
pub(in crate::ledger) fn list(txn: &Txn, chat: &Address) -> Result<Notice> {
    Ok(lines(&waiting_in(txn, chat)?))
}

fn lines(questions: &[Question]) -> Notice {
    Notice::lines(questions.iter().take(LISTED).map(|question| QuestionNotice::Listed {
        id: question.id,
        words: question.kind.takes_text(),
        text: text::one_line(&question.text, 200),
    }))
}

/// `/approve [ID] [ANSWER]` and `/deny [ID]`.
pub(in crate::ledger) fn decide(txn: &mut Txn, speaker: &Origin, arguments: &str, approved: bool) -> Result<Notice> {
    let (first, rest) = text::first_word(arguments);
    let (id, words) = match first.parse() {
        Ok(id) => (id, rest),
        Err(_) => {
            let mut waiting = waiting_in(txn, &speaker.address)?;
            if waiting.iter().any(|it| it.kind != QuestionKind::Ask) {
                waiting.retain(|it| it.kind != QuestionKind::Ask);
            }
            match &waiting[..] {
                [only] => (only.id, arguments.trim()),
                [] => return Ok(QuestionNotice::NothingToApprove.into()),
                several => return Ok(name_one(several)),
            }
        }
    };
    let question = QUESTIONS.get(txn, &id)?;
    let kind = question.as_ref().map(|question| question.kind).unwrap_or_default();
    if !question.map_or(Ok(speaker.access.operator), |it| may_answer(txn, &it, speaker))? {
        return Ok(QuestionNotice::OnlyOperators.into());
    }
    let by = &speaker.sender;
    let done = match kind {
        QuestionKind::Ask if approved && !words.is_empty() => return give(txn, speaker, id, words, &[]),
        _ if approved && !words.is_empty() => asking::answer(txn, id, words.to_string().into(), by),
        QuestionKind::Gate | QuestionKind::Input => gates::answer_gate(txn, id, approved, None, by),
        QuestionKind::Approval | QuestionKind::Ask => super::decide(txn, id, approved, &by.name),
    };
    outcome(done.map(|_| QuestionNotice::Decided { id, approved }))
}

/// `/answer [ID] TEXT`. An id needs its letter here, since many answers are numbers.
pub(in crate::ledger) fn answer(txn: &mut Txn, speaker: &Origin, files: &[FileRef], arguments: &str) -> Result<Notice> {
    let (first, rest) = text::first_word(arguments);
    if let Some(id) = first.parse().ok().filter(|_| first.starts_with('a')) {
        return give(txn, speaker, id, rest, files);
    }
    let mut waiting = waiting_in(txn, &speaker.address)?;
    if waiting.iter().any(|it| it.kind.takes_text()) {
        waiting.retain(|it| it.kind.takes_text());
    }
    match &waiting[..] {
        [only] => give(txn, speaker, only.id, arguments, files),
        [] => Ok(QuestionNotice::NothingToAnswer.into()),
        several => Ok(name_one(several)),
    }
}

/// Takes a message as an answer if it replies to a question, or is one of the options of the only one that waits.
pub(in crate::ledger) fn take_as_answer(
    txn: &mut Txn,
    speaker: &Origin,
    inbound: &Inbound,
    words: &str,
) -> Result<Option<Notice>> {
    let mut waiting = waiting_in(txn, &speaker.address)?;
    waiting.retain(|it| it.kind.takes_text());
    let replied_to = waiting.iter().find(|it| is_reply_to(inbound, it));
    let chosen = match &waiting[..] {
        [only] if inbound.quoted.is_none() && only.option(words).is_some() => Some(only),
        _ => None,
    };
    match replied_to.or(chosen) {
        Some(question) if may_answer(txn, question, speaker)? => {
            give(txn, speaker, question.id, words, &inbound.files).map(Some)
        }
        _ => Ok(None),
    }
}

fn is_reply_to(inbound: &Inbound, question: &Question) -> bool {
    let by_id = inbound.reply_to.as_ref().is_some_and(|id| question.posts.contains(id));
    // Some platforms quote a message's words and give no id that a send has returned.
    let command = format!("/answer {} ", question.id);
    by_id || inbound.quoted.as_ref().is_some_and(|quoted| quoted.contains(&command))
}

fn give(txn: &mut Txn, speaker: &Origin, id: QuestionId, words: &str, files: &[FileRef]) -> Result<Notice> {
    let question = QUESTIONS.get(txn, &id)?;
    // Another chat's question gets the same answer as one that does not exist.
    let is_visible = |it: &Question| speaker.access.operator || speaker.address.is_within(&it.chat);
    let done = match question.filter(is_visible) {
        None => Err(LedgerError::not_found(QuestionNotice::NoSuchQuestion { id })),
        Some(question) if !may_answer(txn, &question, speaker)? => {
            Err(LedgerError::invalid(QuestionNotice::NotYours { id }))
        }
        Some(question) if !question.kind.takes_text() => Err(LedgerError::invalid(QuestionNotice::TakesNoWords { id })),
        Some(question) => {
            let input = briefing::with_files(words.trim().into(), &question.job.request.to_string(), files);
            asking::answer(txn, id, with_standing(txn, &question, speaker, input)?, &speaker.sender)
        }
    };
    outcome(done.map(answered))
}

/// Marks the answer of somebody who may not direct the work. Anybody can choose the name that it comes with.
fn with_standing(txn: &Txn, question: &Question, speaker: &Origin, answer: Input) -> Result<Input> {
    let may_direct = speaker.may_steer(&REQUESTS.need(txn, &question.job.request)?.origin);
    Ok(Input {
        advice: (!may_direct).then(|| WORDS.part("fewer rights").into()),
        ..answer
    })
}

fn answered(question: Question) -> QuestionNotice {
    QuestionNotice::Answered {
        id: question.id,
        agent: question.agent,
    }
}

/// Tells a chat's agent of the questions that a message might answer. Only a model can tell whether it does.
pub(in crate::ledger) fn advice(txn: &Txn, speaker: &Origin) -> Result<Option<String>> {
    let mut lines = Vec::new();
    for question in waiting_in(txn, &speaker.address)? {
        if lines.len() < LISTED && question.kind == QuestionKind::Ask && may_answer(txn, &question, speaker)? {
            let (id, agent, text) = (question.id, question.agent, text::one_line(&question.text, 300));
            lines.push(WORDS.fill("might answer", &[("id", &id), ("agent", &agent), ("question", &text)]));
        }
    }
    Ok((!lines.is_empty()).then(|| lines.join("\n")))
}

/// If a chat's agent ends its reply by saying that the person's message answers a question, hands over that person's
/// own words. Takes that line out of the reply, and gives what the chat is told in its place.
pub(in crate::ledger) fn take_on_advice(
    txn: &mut Txn,
    request: &Request,
    reply: &mut String,
) -> Result<Option<Notice>> {
    let (rest, last) = reply.trim_end().rsplit_once('\n').unwrap_or(("", reply.as_str()));
    let Some(id) = last.trim().strip_prefix(ANSWERS).and_then(|id| id.trim().parse().ok()) else {
        return Ok(None);
    };
    *reply = rest.trim_end().to_string();
    // No model may grant an approval, or speak for somebody in another chat.
    let is_theirs = |it: &Question| it.kind == QuestionKind::Ask && request.origin.address.is_within(&it.chat);
    let question = QUESTIONS.get(txn, &id)?.filter(is_theirs);
    Ok(Some(match question.and(latest_message(txn, request)?) {
        Some(said) => give(txn, &request.origin, id, &said.text, &said.files)?,
        None => outcome(Err(LedgerError::invalid(QuestionNotice::NotYours { id })))?,
    }))
}

/// What a request's sender last wrote for it. None if no person's message began it.
fn latest_message(txn: &Txn, request: &Request) -> Result<Option<ChatMessage>> {
    let wanted = request.joined.last().copied().unwrap_or(request.id);
    let messages = MESSAGES
        .scan(&request.origin.address)
        .reverse()
        .limit(LOOK_BACK)
        .read(txn)?;
    Ok(messages
        .into_iter()
        .find(|it| it.kind == MessageKind::User && it.request == Some(wanted)))
}

fn name_one(several: &[Question]) -> Notice {
    Notice::lines([Notice::from(QuestionNotice::NameOne), lines(several)])
}

/// Each refusal comes before any change, so the chat can be told of it in the same command.
fn outcome(done: Result<QuestionNotice>) -> Result<Notice> {
    match done {
        Ok(notice) => Ok(notice.into()),
        Err(LedgerError::Refused(_, why)) => Ok(QuestionNotice::NotDone { why }.into()),
        Err(error) => Err(error),
    }
}
