//! Finds the adapter for an account. An adapter's folder registers itself, so `mod.rs` only names the folder.

use std::sync::Arc;

use super::{AccountHost, Channel};
use crate::config::{BotSettings, Connection, Home};

/// What every adapter is made from, beside its own settings.
#[derive(Clone)]
pub struct Setup<'a> {
    pub account: &'a str,
    pub connection: &'a Connection,
    pub home: &'a Home,
    pub host: Arc<dyn AccountHost>,
}

pub(super) trait Open: BotSettings {
    fn open(&self, setup: Setup<'_>) -> Arc<dyn Channel>;
}

/// Gives nothing for another platform's account.
pub(super) struct Opener(fn(Setup<'_>) -> Option<Arc<dyn Channel>>);

impl Opener {
    pub const fn of<B: Open>() -> Self {
        Self(|setup| Some(setup.connection.bot::<B>()?.open(setup)))
    }
}

inventory::collect!(Opener);

/// Makes a [`Platform`](crate::config::Platform) known, with the type of the settings that it reads.
macro_rules! register {
    ($platform:ident, $bot:ty) => {
        inventory::submit!(&$platform);
        inventory::submit!($crate::adapters::channels::registry::Opener::of::<$bot>());
    };
}
pub(super) use register;

pub fn open(setup: Setup<'_>) -> Arc<dyn Channel> {
    inventory::iter::<Opener>()
        .find_map(|opener| opener.0(setup.clone()))
        .expect("a connection is read by a platform that has registered its adapter")
}
