//! Strangers get a code, and an operator who approves it lets them into their direct chat with that bot.

use super::{account_key, outbox};
use crate::{
    domain::*,
    ledger::{LedgerError, Result, Txn, language, requests},
    notices::{self, ChatNotice},
    store::{
        Rows,
        tables::{PAIRED, PAIRINGS},
    },
};

/// 32 characters, without those that are mistaken for each other.
const ALPHABET: &[u8] = b"ABCDEFGHJKLMNPQRSTUVWXYZ23456789";
const LIFE_SECONDS: i64 = 3600;
/// For one account. Further strangers get no answer until a code is approved or expires.
const MOST_PENDING: usize = 3;

/// The codes that can be approved.
pub fn pending_pairings(rows: &impl Rows, now: Timestamp) -> Result<Vec<Pairing>> {
    let all = PAIRINGS.scan(&()).read(rows)?.into_iter().flatten();
    // One from a time when the clock was ahead must not hold its place until then.
    Ok(all
        .filter(|pairing| (now.as_second() - pairing.asked.as_second()).abs() < LIFE_SECONDS)
        .collect())
}

fn person(chat: &Address) -> (String, String, String) {
    (chat.channel.clone(), chat.account.clone(), chat.peer.clone())
}

pub(super) fn is_paired(txn: &Txn, chat: &Address) -> Result<bool> {
    Ok(PAIRED.get(txn, &person(chat))?.is_some())
}

fn pending_at(txn: &Txn, chat: &Address) -> Result<Vec<Pairing>> {
    let mut pending = pending_pairings(txn, txn.now.at)?;
    pending.retain(|pairing| account_key(&pairing.chat) == account_key(chat));
    Ok(pending)
}

/// Sends a stranger a code, once, and says what was done.
pub(super) fn ask_to_pair(txn: &mut Txn, message: &Received) -> Result<String> {
    let chat = &message.address;
    let mut pending = pending_at(txn, chat)?;
    if pending.iter().all(|pairing| pairing.chat.peer != chat.peer) {
        if pending.len() >= MOST_PENDING || message.sender.is_bot {
            return Ok(format!(
                "a stranger who got no code: bots get none, and at most {MOST_PENDING} wait at once"
            ));
        }
        // The last bytes of a version 4 UUID are random in their low bits.
        let random = uuid::Uuid::new_v4().into_bytes().into_iter().skip(8);
        let code: String = random
            .map(|byte| char::from(ALPHABET[usize::from(byte) % ALPHABET.len()]))
            .collect();
        let notice = ChatNotice::PairingCode {
            id: message.sender.id.clone(),
            code: code.clone(),
            channel: chat.channel.clone(),
        };
        // Nothing is kept about a stranger's chat, so the language stays with the code.
        let language = notices::follow(None, &message.text);
        let text = Notice::from(notice).word(txn.config.language.or(language).unwrap_or_default());
        let item = outbox::new_item(txn, chat, &text);
        outbox::queue(txn, item);
        pending.push(Pairing {
            chat: chat.clone(),
            sender: message.sender.clone(),
            code,
            asked: txn.now.at,
            language,
        });
        txn.put(&PAIRINGS, &account_key(chat), pending);
    }
    Ok("a stranger who waits for approval: see `clawcrew pairing list`".into())
}

/// Lets in whoever was given the code, and tells them.
pub fn approve_pairing(txn: &mut Txn, channel: Option<&str>, code: &str) -> Result<Pairing> {
    let matches = |it: &Pairing| {
        it.code.eq_ignore_ascii_case(code.trim()) && channel.is_none_or(|channel| it.chat.channel == channel)
    };
    let Some(pairing) = pending_pairings(txn, txn.now.at)?.into_iter().find(matches) else {
        return Err(LedgerError::not_found(ChatNotice::UnknownCode { code: code.into() }));
    };
    let mut pending = pending_at(txn, &pairing.chat)?;
    pending.retain(|other| other.code != pairing.code);
    txn.put(&PAIRINGS, &account_key(&pairing.chat), pending);
    txn.put(&PAIRED, &person(&pairing.chat), pairing.clone());
    if pairing.language.is_some() {
        language::remember(txn, &pairing.chat, pairing.language)?;
    }
    let text = requests::word(txn, &pairing.chat, ChatNotice::Paired)?;
    let item = outbox::new_item(txn, &pairing.chat, &text);
    outbox::queue(txn, item);
    txn.sync();
    Ok(pairing)
}

/// Takes back a person's approval, on every account of the channel.
pub fn revoke_pairing(txn: &mut Txn, channel: &str, id: &str) -> Result<Vec<Pairing>> {
    let mut revoked = PAIRED.scan(channel).read(txn)?;
    revoked.retain(|pairing| pairing.chat.peer == id);
    if revoked.is_empty() {
        return Err(LedgerError::not_found(ChatNotice::NotPaired {
            id: id.into(),
            channel: channel.into(),
        }));
    }
    revoked
        .iter()
        .for_each(|pairing| txn.delete(&PAIRED, &person(&pairing.chat)));
    txn.sync();
    Ok(revoked)
}
