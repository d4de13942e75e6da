//! What each guest chat has used of `budgets.guest`.

use jiff::civil::Date;

use super::{Result, Txn, budget, chats::groups, requests};
use crate::{
    domain::*,
    notices::BudgetNotice,
    routing::{self, ChatCommand},
    store::tables::{GUEST_USAGE, OPEN_REQUESTS, OPEN_TASKS},
};

const MINUTE_MS: u64 = 60_000;

/// The channel and id of the chat that an address is a thread or one bot's view of.
fn whole_chat(txn: &Txn, chat: &Address) -> Result<(String, String)> {
    // On Discord a thread has an id of its own.
    let may_have_parent = chat.kind != PeerKind::Direct && !chat.is_built_in();
    let parent = if may_have_parent {
        groups::load_group(txn, chat)?.place.parent_peer
    } else {
        None
    };
    Ok((chat.channel.clone(), parent.unwrap_or_else(|| chat.peer.clone())))
}

pub(super) fn tenant_of(txn: &Txn, origin: &Origin) -> Result<Tenant> {
    let (channel, peer) = whole_chat(txn, &origin.address)?;
    Ok(Tenant {
        chat: text::digest([channel.as_str(), &peer]),
        guest: origin.access.is_guest(),
    })
}

pub(super) fn guest_usage(txn: &Txn, chat: &Address) -> Result<GuestUsage> {
    Ok(GUEST_USAGE.get(txn, &whole_chat(txn, chat)?)?.unwrap_or_default())
}

fn edit_guest_usage<T>(txn: &mut Txn, chat: &Address, change: impl FnOnce(&mut GuestUsage) -> T) -> Result<T> {
    let (key, mut usage) = (whole_chat(txn, chat)?, guest_usage(txn, chat)?);
    let output = change(&mut usage);
    txn.put(&GUEST_USAGE, &key, usage);
    Ok(output)
}

pub(super) fn charge_guest(txn: &mut Txn, chat: &Address, day: Date, correct: impl Fn(&mut Spend)) -> Result<()> {
    let today = budget::today_of(txn);
    edit_guest_usage(txn, chat, |usage| {
        // A call that began before midnight must not bring its day back.
        if day == today {
            (usage.spend, usage.day) = (usage.spent_on(day), Some(day));
            correct(&mut usage.spend);
        }
    })
}

/// Counts a guest's message. If it is one too many, this gives the reason, and a flood's first one is answered.
pub(super) fn throttle(txn: &mut Txn, message: &Received) -> Result<Option<String>> {
    let (chat, now, limit) = (&message.address, txn.now.uptime, txn.config.guests.messages_per_minute);
    let told = edit_guest_usage(txn, chat, |usage| {
        let passed = now.saturating_sub(usage.minute);
        if passed >= MINUTE_MS || usage.messages == 0 {
            // A flood is over once the chat has kept to the limit for a minute.
            usage.told &= usage.messages > limit && passed < 2 * MINUTE_MS;
            (usage.minute, usage.messages) = (now, 0);
        }
        usage.messages = usage.messages.saturating_add(1);
        (usage.messages > limit).then(|| std::mem::replace(&mut usage.told, true))
    })?;
    let Some(told) = told else { return Ok(None) };
    let why = Notice::from(BudgetNotice::GuestRate { limit });
    if !told {
        requests::notify(txn, chat, BudgetNotice::TooManyMessages { why: why.clone() })?;
    }
    Ok((!stops_work(txn, message)?).then(|| why.to_string()))
}

fn stops_work(txn: &Txn, message: &Received) -> Result<bool> {
    let chat = &message.address;
    Ok(matches!(
        routing::parse(&txn.config, &message.text).command,
        Some(ChatCommand::Stop(_))
    ) && (OPEN_REQUESTS.scan(chat).first(txn)?.is_some() || OPEN_TASKS.scan(chat).first(txn)?.is_some()))
}
