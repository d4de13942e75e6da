//! The runtime's side of chat platforms. Each account has two actors: one keeps its connection, and one moves its
//! chats' messages in and out of the ledger.

mod account;
mod connection;
mod delivery;
mod intake;
mod pacing;
mod pump;
mod recent;
mod status;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use parking_lot::RwLock;

pub use self::status::{AccountState, AccountStatus, ChannelStatus, Undelivered};
use self::{account::RunningAccount, recent::Recent};
use super::{Runtime, routine::Routine, supervisor::Supervisor};
use crate::{
    domain::{Address, Direction},
    ledger::LedgerError,
    notices::ChatNotice,
};

/// The accounts that are running, by channel and id.
#[derive(Default)]
pub(super) struct Chats {
    lines: RwLock<HashMap<(String, String), Arc<RunningAccount>>>,
    recent: Arc<Recent>,
    wanted: AtomicBool,
}

impl Chats {
    pub fn wake(&self, chat: Address, direction: Direction) {
        if let Some(running) = self.running(&chat.channel, &chat.account) {
            running.wake(chat, direction);
        }
    }

    fn running(&self, channel: &str, account: &str) -> Option<Arc<RunningAccount>> {
        self.lines.read().get(&(channel.into(), account.into())).cloned()
    }

    /// An account holds the ledger, which holds these, so they are let go of by hand.
    pub fn close(&self) {
        self.lines.write().clear();
    }
}

impl Runtime {
    fn chats(&self) -> &Chats {
        &self.0.dispatcher.chats
    }

    /// Has [`Runtime::start`] connect to the chat platforms too. A process that will soon end leaves them alone.
    pub fn enable_channels(&self) {
        self.chats().wanted.store(true, Ordering::SeqCst);
    }

    /// Runs the config's accounts. One whose connection is unchanged is left alone, unless it had stopped.
    pub(super) fn connect_channels(&self, supervisor: &Supervisor) {
        if self.chats().wanted.load(Ordering::SeqCst) {
            self.reconnect(supervisor, RunningAccount::has_stopped);
        }
    }

    /// Drops an account's connection and makes a new one, as after a login.
    pub fn restart_account(&self, channel: &str, account: &str) -> Result<(), LedgerError> {
        let (Some(supervisor), Some(running)) = (self.0.supervisor.get(), self.chats().running(channel, account))
        else {
            return Err(LedgerError::not_found(ChatNotice::NotRunning {
                channel: channel.into(),
                account: account.into(),
            }));
        };
        self.reconnect(supervisor, |other| std::ptr::eq(other, &*running));
        Ok(())
    }

    fn reconnect(&self, supervisor: &Supervisor, restart: impl Fn(&RunningAccount) -> bool) {
        let mut lines = self.chats().lines.write();
        let config = self.config();
        // Every old actor is gone before a new one starts, so no account is ever polled twice at once.
        lines.retain(|(channel, id), running| {
            let wanted = config
                .account(channel, id)
                .and_then(|account| account.connection.as_ref().ok());
            let stays = wanted == Some(&running.connection) && !restart(running);
            if !stays {
                ["connection", "pump"]
                    .iter()
                    .for_each(|job| supervisor.dismiss(&format!("the {job} of {running}")));
            }
            stays
        });
        for account in &config.accounts {
            let Ok(connection) = &account.connection else { continue };
            lines
                .entry((account.channel.clone(), account.id.clone()))
                .or_insert_with(|| {
                    let running = Arc::new(RunningAccount::new(self, account, connection));
                    let (listener, pump) = (running.clone(), (self.clone(), running.clone()));
                    supervisor.keep(
                        &format!("the connection of {running}"),
                        Routine::new(listener, connection::keep),
                    );
                    supervisor.keep(&format!("the pump of {running}"), Routine::new(pump, pump::run));
                    running
                });
        }
        if !lines.is_empty() {
            let file = (self.chats().recent.clone(), config.home.recent_messages());
            supervisor.keep("the writer of recent messages", Routine::new(file, recent::write));
        }
    }
}

/// The wait before the next attempt after so many failures in a row. The jitter keeps accounts from moving in step.
fn backoff(failures: u32) -> Duration {
    const FIRST: Duration = Duration::from_millis(500);
    const LONGEST: Duration = Duration::from_secs(60);
    (FIRST * (1 << failures.min(10)))
        .min(LONGEST)
        .mul_f32(0.8 + fastrand::f32() * 0.2)
}
