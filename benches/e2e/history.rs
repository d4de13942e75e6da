//! A store that holds a million journal entries, in 10,000 finished conversations.

use std::{fs::File, sync::Arc};

use clawcrew::{
    config::{Config, Env},
    domain::*,
    ledger::{self, LedgerError, Moment, Txn},
    store::{Store, tables::SESSIONS},
};

use crate::{
    Row, Size, crash,
    load::Cost,
    measure::settle,
    support::service::{Home, wait_until},
    team::{COORDINATOR, Crew},
};

/// Of each conversation's entries, those of [`TURNS`] come with their requests, chat messages and events. The others
/// arrive as a caller's history, which keeps the seeding short.
const ENTRIES: usize = 100;
const TURNS: usize = 5;
const TEXT: &str = "An ordinary message of about the length that people write, or that a model answers with in a chat.";

pub fn run(size: Size) -> Vec<Row> {
    let crew = Crew::new();
    let entries = seed(&crew.home, size.pick(10_000, 5));
    let mut service = crew.home.serve();
    // The first start writes the transcripts that a running service would have written along the way.
    settle(&service);
    service.terminate();
    service.restart();

    let mut rows = vec![Row::new("Journal entries in the store", entries as f64, "")];
    rows.extend(Cost::against_empty(&service, size));
    rows.extend(crash::recover(&crew, &mut service, size.pick(3, 1)));
    rows
}

/// Runs the ledger's own commands with no service around them. Gives the number of entries.
pub fn seed(home: &Home, conversations: usize) -> u64 {
    let config = Arc::new(Config::load(&home.path("openclaw.json"), &Env::default()).unwrap());
    let store = Store::open(&config.home.store()).unwrap();
    let mut entries = 0;
    for number in 0..conversations {
        let mut txn = Txn::begin(
            &store,
            config.clone(),
            Moment {
                at: Timestamp::now(),
                uptime: 0,
            },
        )
        .unwrap();
        entries += converse(&mut txn, &format!("old-{number}")).unwrap();
        txn.commit().unwrap();
    }
    drop(store);
    wait_until("sled to let go of the store", || {
        File::open(home.path("store/db")).unwrap().try_lock().is_ok()
    });
    entries
}

fn converse(txn: &mut Txn, name: &str) -> Result<u64, LedgerError> {
    let key = SessionKey::new(&COORDINATOR.into(), name);
    let reply = Reply {
        text: TEXT.into(),
        model: format!("fake/{COORDINATOR}"),
        ..Reply::default()
    };
    let exchange = [Body::Input(TEXT.to_string().into()), Body::Reply(reply.clone())];
    let mut history: Vec<Body> = exchange.into_iter().cycle().take(ENTRIES - 2 * TURNS).collect();
    for _ in 0..TURNS {
        let inbound = Inbound::new(Address::api(name), Sender::named("ann"), TEXT);
        let inbound = Inbound {
            session: Some(key.clone()),
            history: std::mem::take(&mut history),
            ..inbound
        };
        txn.apply(|txn| ledger::intake::receive(txn, inbound))?;
        let turn = SESSIONS.need(txn, &key)?.turn.unwrap();
        let ticket = Ticket {
            number: turn.ticket.unwrap(),
            session: key.clone(),
            turn: turn.id,
            tenant: turn.tenant,
        };
        let claim = txn.apply(|txn| ledger::turns::claim(txn, &ticket))?.unwrap();
        txn.apply(|txn| ledger::turns::record(txn, &claim.token, reply.clone(), None))?;
    }
    Ok(SESSIONS.need(txn, &key)?.entries)
}
