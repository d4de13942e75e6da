//! How each account is, and which messages have not simply arrived.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::account::Health;
use crate::{
    config::Account,
    domain::*,
    ledger::LedgerError,
    runtime::Runtime,
    store::tables::{BOTS, DELIVERY_FAILURES, OUTBOX},
};

const DELIVERY_FAILURES_SHOWN_SECONDS: i64 = 7 * 24 * 3600;
const WAITING_SHOWN: usize = 100;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChannelStatus {
    pub accounts: Vec<AccountStatus>,
    /// Messages that wait, then those of the last week that were refused or are uncertain.
    pub undelivered: Vec<Undelivered>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AccountState {
    #[default]
    Connecting,
    /// The platform's latest heartbeat is not overdue.
    Ready,
    /// It is trying to connect again.
    Degraded,
    /// It needs an operator.
    Stopped,
    /// The config or a stopped service keeps it from running.
    Off,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AccountStatus {
    pub channel: String,
    pub account_id: String,
    pub state: AccountState,
    /// The bot's name on the platform.
    pub bot: Option<String>,
    pub problem: Option<String>,
    pub advice: Vec<String>,
    #[schema(value_type = Option<String>)]
    pub last_heartbeat: Option<Timestamp>,
    #[schema(value_type = Option<String>)]
    pub last_message: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Undelivered {
    pub chat: String,
    /// `queued`, `retrying`, `held`, `uncertain` or `refused`.
    pub state: String,
    pub why: String,
    #[schema(value_type = String)]
    pub at: Timestamp,
    pub preview: String,
}

impl Runtime {
    pub fn channel_status(&self) -> Result<ChannelStatus, LedgerError> {
        let (store, config, now) = (self.ledger().store(), self.config(), Timestamp::now());
        let accounts = config
            .accounts
            .iter()
            .map(|account| self.account_status(account))
            .collect::<Result<_, _>>()?;
        let items = OUTBOX.scan(&()).limit(WAITING_SHOWN).read(store)?;
        let waiting = items
            .into_iter()
            .filter(|item| !matches!(item.kind, OutboxKind::Status(_)))
            .map(|item| {
                let running = self.chats().running(&item.chat.channel, &item.chat.account).is_some();
                let (state, why) = match item.progress.waiting {
                    Some(Waiting::Held(why)) => ("held", why),
                    _ if !running => ("queued", "its account is not running".into()),
                    Some(Waiting::Retrying(why)) => ("retrying", why),
                    None => ("queued", "it waits for its turn".into()),
                };
                let preview = text::one_line(&item.text, 80);
                Undelivered {
                    chat: item.chat.to_string(),
                    state: state.into(),
                    why,
                    at: item.queued,
                    preview,
                }
            });
        let failures = DELIVERY_FAILURES.get(store, &())?.into_iter().flatten();
        let ended = failures
            .filter(|it| now.as_second() - it.at.as_second() < DELIVERY_FAILURES_SHOWN_SECONDS)
            .map(|failure| {
                let DeliveryFailure {
                    at,
                    chat,
                    kind,
                    why,
                    preview,
                } = failure;
                let state = if kind == DeliveryFailureKind::Uncertain {
                    "uncertain"
                } else {
                    "refused"
                };
                Undelivered {
                    chat: chat.to_string(),
                    state: state.into(),
                    why,
                    at,
                    preview,
                }
            });
        Ok(ChannelStatus {
            accounts,
            undelivered: waiting.chain(ended).collect(),
        })
    }

    fn account_status(&self, account: &Account) -> Result<AccountStatus, LedgerError> {
        let off = || {
            let why = account
                .connection
                .as_ref()
                .err()
                .map_or("the service is not running", String::as_str);
            Health {
                state: AccountState::Off,
                problem: Some(why.into()),
                ..Health::default()
            }
        };
        let health = self
            .chats()
            .running(&account.channel, &account.id)
            .map_or_else(off, |line| line.context.health.lock().clone());
        let key = (account.channel.clone(), account.id.clone());
        Ok(AccountStatus {
            bot: BOTS.get(self.ledger().store(), &key)?.map(|bot| bot.name),
            channel: key.0,
            account_id: key.1,
            state: health.state,
            problem: health.problem,
            advice: health.advice,
            last_heartbeat: health.heartbeat,
            last_message: health.message,
        })
    }
}
