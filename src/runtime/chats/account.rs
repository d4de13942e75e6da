//! One running account: its adapter, its health, and what its two actors share.

use std::{collections::HashSet, fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, Semaphore, watch},
    time::Instant,
};

use super::{AccountState, pacing::Pacer, recent::Recent};
use crate::{
    adapters::channels::{self, AccountHost, Channel, Failure},
    config::{Account, Connection},
    domain::{Address, Batch, Direction, Timestamp},
    ledger::{self, Ledger},
    runtime::Runtime,
    store::tables::ACCOUNT_VALUES,
};

/// Files that one account holds in memory at once.
const TRANSFERS: usize = 4;

pub(super) struct RunningAccount {
    pub connection: Connection,
    pub channel: Arc<dyn Channel>,
    pub context: Arc<AccountContext>,
    pub pacer: Pacer,
    pub transfers: Semaphore,
    /// Chats with something new for the pump.
    pub due: Mutex<HashSet<(Address, Direction)>>,
    pub bell: Notify,
}

/// The adapter's [`AccountHost`].
pub(super) struct AccountContext {
    pub channel: String,
    pub account: String,
    pub ledger: Ledger,
    pub health: Mutex<Health>,
    /// When the connection counts as dead. None until it has proved itself.
    pub deadline: watch::Sender<Option<Instant>>,
    recent: Arc<Recent>,
}

#[derive(Clone, Default)]
pub(super) struct Health {
    pub state: AccountState,
    pub problem: Option<String>,
    pub advice: Vec<String>,
    pub heartbeat: Option<Timestamp>,
    pub message: Option<Timestamp>,
}

impl RunningAccount {
    pub fn new(runtime: &Runtime, account: &Account, connection: &Connection) -> Self {
        let context = Arc::new(AccountContext {
            channel: account.channel.clone(),
            account: account.id.clone(),
            ledger: runtime.ledger().clone(),
            health: Mutex::default(),
            deadline: watch::Sender::new(None),
            recent: runtime.chats().recent.clone(),
        });
        Self {
            connection: connection.clone(),
            channel: channels::open(channels::Setup {
                account: &account.id,
                connection,
                home: &runtime.config().home,
                host: context.clone(),
            }),
            context,
            pacer: Pacer::default(),
            transfers: Semaphore::new(TRANSFERS),
            due: Mutex::default(),
            bell: Notify::new(),
        }
    }

    pub fn wake(&self, chat: Address, direction: Direction) {
        self.due.lock().insert((chat, direction));
        self.bell.notify_one();
    }

    pub fn has_stopped(&self) -> bool {
        self.context.health.lock().state == AccountState::Stopped
    }

    /// A failure in words that are safe to show.
    pub fn describe(&self, failure: &Failure) -> String {
        crate::domain::text::one_line(&self.context.ledger.config().redact(&failure.to_string()), 400)
    }
}

impl fmt::Display for RunningAccount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.context.channel, self.context.account)
    }
}

impl AccountContext {
    pub fn key(&self) -> (String, String) {
        (self.channel.clone(), self.account.clone())
    }
}

#[async_trait]
impl AccountHost for AccountContext {
    async fn commit(&self, batch: Batch) -> Result<(), Failure> {
        let (channel, account) = self.key();
        let heard = self
            .ledger
            .apply(move |txn| ledger::chats::arrivals::receive_from_platform(txn, &channel, &account, batch))
            .await;
        let heard = heard.map_err(|error| Failure::Unavailable(format!("cannot store what arrived: {error}")))?;
        if let Some(last) = heard.last() {
            self.health.lock().message = Some(last.at);
            self.recent.add(heard);
        }
        Ok(())
    }

    fn value(&self, key: &str) -> Option<String> {
        let value = ACCOUNT_VALUES.get(
            self.ledger.store(),
            &(self.channel.clone(), self.account.clone(), key.into()),
        );
        value.inspect_err(|error| tracing::error!("{error}")).ok()?
    }

    fn heartbeat(&self, within: Duration) {
        let mut health = self.health.lock();
        if health.state != AccountState::Ready {
            tracing::info!("{}/{} is connected", self.channel, self.account);
        }
        (health.state, health.problem, health.heartbeat) = (AccountState::Ready, None, Some(Timestamp::now()));
        self.deadline.send_replace(Some(Instant::now() + within));
    }

    fn advise(&self, advice: &str) {
        let mut health = self.health.lock();
        if health.advice.len() < 8 && !health.advice.iter().any(|known| known == advice) {
            tracing::warn!("{}/{}: {advice}", self.channel, self.account);
            health.advice.push(advice.into());
        }
    }
}
