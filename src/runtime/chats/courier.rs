//! Moves one account's messages: one at a time in each chat and direction, and all chats side by side.

use std::{collections::HashMap, sync::Arc};

use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{delivery, intake, line::Line};
use crate::{
    domain::{Address, RequestId, Way},
    ledger::LedgerError,
    runtime::Runtime,
    store::tables::{ARRIVALS, OPEN_REQUESTS, OUTBOX},
};

/// What the work in each chat is given.
#[derive(Clone)]
pub(super) struct Courier {
    pub runtime: Runtime,
    pub line: Arc<Line>,
    pub stop: CancellationToken,
}

pub(super) async fn run((runtime, line): (Runtime, Arc<Line>), stop: CancellationToken) -> Result<(), LedgerError> {
    let (store, account) = (runtime.ledger().store(), line.desk.key());
    ARRIVALS.scan(&account).read(store)?.into_iter().for_each(|arrival| line.wake(arrival.message.address, Way::In));
    OUTBOX.scan(&account).read(store)?.into_iter().for_each(|letter| line.wake(letter.chat, Way::Out));
    let open = OPEN_REQUESTS.scan(&account).read(store)?;

    let courier = Courier { runtime, line, stop };
    let mut typing: JoinSet<()> = open.into_iter().map(|id| intake::show_work(courier.clone(), id)).collect();
    let mut lanes = JoinSet::new();
    // The lanes at work, and whether each was woken again meanwhile.
    let mut busy: HashMap<(Address, Way), bool> = HashMap::new();
    loop {
        for lane in std::mem::take(&mut *courier.line.due.lock()) {
            busy.entry(lane.clone()).and_modify(|again| *again = true).or_insert_with(|| {
                lanes.spawn(step(courier.clone(), lane));
                false
            });
        }
        tokio::select! {
            () = courier.stop.cancelled() => break,
            () = courier.line.bell.notified() => {}
            Some(_) = typing.join_next() => {}
            Some(done) = lanes.join_next() => {
                let Step { lane, more, started } = done.map_err(|_| LedgerError::Bug)??;
                typing.extend(started.map(|id| intake::show_work(courier.clone(), id)));
                if busy.remove(&lane) == Some(true) || more {
                    courier.line.due.lock().insert(lane);
                }
            }
        }
    }
    // A send that is cut off would be in doubt, so those in flight may finish.
    while lanes.join_next().await.is_some() {}
    Ok(())
}

struct Step {
    lane: (Address, Way),
    /// The lane may have another message.
    more: bool,
    started: Option<RequestId>,
}

async fn step(courier: Courier, lane: (Address, Way)) -> Result<Step, LedgerError> {
    let (chat, way) = &lane;
    if *way == Way::Out {
        let more = delivery::next(&courier, chat).await?;
        return Ok(Step { lane, more, started: None });
    }
    let Some(arrival) = ARRIVALS.scan(chat).first(courier.runtime.ledger().store())? else {
        return Ok(Step { lane, more: false, started: None });
    };
    let started = match courier.stop.run_until_cancelled(intake::fetch(&courier, arrival)).await {
        Some(fetched) => courier.runtime.ledger().apply(|txn| txn.take_in(fetched)).await?,
        None => None,
    };
    Ok(Step { lane, more: true, started })
}
