//! Moves one account's messages: one at a time in each chat and direction, and all chats side by side.

use std::{collections::HashMap, sync::Arc};

use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{account::RunningAccount, delivery, intake};
use crate::{
    domain::{Address, Direction, RequestId},
    ledger::{self, LedgerError},
    runtime::Runtime,
    store::tables::{ARRIVALS, OPEN_REQUESTS, OUTBOX},
};

/// What the work in each chat is given.
#[derive(Clone)]
pub(super) struct Pump {
    pub runtime: Runtime,
    pub running: Arc<RunningAccount>,
    pub stop: CancellationToken,
}

pub(super) async fn run(
    (runtime, running): (Runtime, Arc<RunningAccount>),
    stop: CancellationToken,
) -> Result<(), LedgerError> {
    let (store, account) = (runtime.ledger().store(), running.context.key());
    ARRIVALS
        .scan(&account)
        .read(store)?
        .into_iter()
        .for_each(|arrival| running.wake(arrival.message.address, Direction::In));
    OUTBOX
        .scan(&account)
        .read(store)?
        .into_iter()
        .for_each(|item| running.wake(item.chat, Direction::Out));
    let open = OPEN_REQUESTS.scan(&account).read(store)?;

    let pump = Pump { runtime, running, stop };
    let mut typing: JoinSet<()> = open.into_iter().map(|id| intake::show_work(pump.clone(), id)).collect();
    let mut lanes = JoinSet::new();
    // The lanes at work, and whether each was woken again meanwhile.
    let mut busy: HashMap<(Address, Direction), bool> = HashMap::new();
    loop {
        for lane in std::mem::take(&mut *pump.running.due.lock()) {
            busy.entry(lane.clone())
                .and_modify(|again| *again = true)
                .or_insert_with(|| {
                    lanes.spawn(step(pump.clone(), lane));
                    false
                });
        }
        tokio::select! {
            () = pump.stop.cancelled() => break,
            () = pump.running.bell.notified() => {}
            Some(_) = typing.join_next() => {}
            Some(done) = lanes.join_next() => {
                let Step { lane, more, started } = done.map_err(|_| LedgerError::Bug)??;
                typing.extend(started.map(|id| intake::show_work(pump.clone(), id)));
                if busy.remove(&lane) == Some(true) || more {
                    pump.running.due.lock().insert(lane);
                }
            }
        }
    }
    // A send that is cut off would be in doubt, so those in flight may finish.
    while lanes.join_next().await.is_some() {}
    Ok(())
}

struct Step {
    lane: (Address, Direction),
    /// The lane may have another message.
    more: bool,
    started: Option<RequestId>,
}

async fn step(pump: Pump, lane: (Address, Direction)) -> Result<Step, LedgerError> {
    let (chat, way) = &lane;
    if *way == Direction::Out {
        let more = delivery::next(&pump, chat).await?;
        return Ok(Step {
            lane,
            more,
            started: None,
        });
    }
    let Some(arrival) = ARRIVALS.scan(chat).first(pump.runtime.ledger().store())? else {
        return Ok(Step {
            lane,
            more: false,
            started: None,
        });
    };
    let started = match pump.stop.run_until_cancelled(intake::fetch(&pump, arrival)).await {
        Some(fetched) => {
            pump.runtime
                .ledger()
                .apply(|txn| ledger::chats::arrivals::take_in(txn, fetched))
                .await?
        }
        None => None,
    };
    Ok(Step {
        lane,
        more: true,
        started,
    })
}
