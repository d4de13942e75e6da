//! Budgets. Each model call is charged before it goes out, and the charge is corrected when its usage is known.

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::{Result, Txn, guests, tasks, turns};
use crate::{
    config::Budget,
    domain::*,
    notices::{BudgetNotice, Unit},
    store::tables::{DAILY, DAILY_TOTAL, REQUESTS, TASKS},
};

/// A model call that is about to go out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Estimate {
    pub model: String,
    pub spend: Spend,
}

/// Charges a call to every budget. If one cannot bear it, the turn ends with the reason and this is false.
pub fn reserve(txn: &mut Txn, token: &Token, estimate: &Estimate) -> Result<bool> {
    let turn = turns::held_turn(txn, token)?;
    let day = today_of(txn);
    if let Some(why) = budget_refusal(txn, token, &turn, day, estimate)? {
        turns::fail(txn, token, &why)?;
        return Ok(false);
    }
    charge(txn, token, day, Spend::default(), estimate.spend)?;
    turns::edit_turn(txn, &token.session, |turn| {
        turn.reserved = Some(Reservation {
            day,
            spend: estimate.spend,
        })
    })?;
    turns::resume(txn, token)?;
    Ok(true)
}

/// Notes a call that failed. What it `used` counts all the same.
pub(super) fn call_failed(txn: &mut Txn, token: &Token, error: &str, used: Spend) -> Result<()> {
    let probes = turns::held_turn(txn, token)?.waiting_on.is_some();
    settle_reservation(txn, token, used)?;
    // Hours of probes would push all else out of the task's timeline.
    tasks::mark(txn, token.job.task.filter(|_| !probes), MarkKind::Retry, error)
}

/// Replaces what was set aside for the call in flight with what it really used.
pub(super) fn settle_reservation(txn: &mut Txn, token: &Token, used: Spend) -> Result<()> {
    match turns::edit_turn(txn, &token.session, |turn| turn.reserved.take())? {
        Some(reserved) => charge(txn, token, reserved.day, reserved.spend, used),
        None => Ok(()),
    }
}

pub(super) fn today_of(txn: &Txn) -> Date {
    txn.config.timezone.to_datetime(txn.now.at).date()
}

fn charge(txn: &mut Txn, token: &Token, day: Date, refund: Spend, cost: Spend) -> Result<()> {
    let correct = |spend: &mut Spend| {
        *spend -= refund;
        *spend += cost;
    };
    let agent = token.session.agent();
    let (is_recorded, guest, began_with) = txn.edit(&REQUESTS, &token.job.request, |request| {
        correct(request.spend.entry(agent.clone()).or_default());
        let Origin { access, address, .. } = &request.origin;
        (
            request.origin.leaves_records(),
            access.is_guest().then(|| address.clone()),
            request.began_with,
        )
    })?;
    if let Some(first) = began_with
        && REQUESTS.get(txn, &first)?.is_some()
    {
        txn.edit(&REQUESTS, &first, |first| {
            correct(first.spent_onward.entry(agent.clone()).or_default())
        })?;
    }
    if let Some(task) = token.job.task {
        txn.edit(&TASKS, &task, |task| correct(&mut task.spend))?;
    }
    if is_recorded {
        let (mut own, mut all) = spent_on(txn, day, &agent)?;
        correct(&mut own);
        correct(&mut all);
        txn.put(&DAILY, &(day, agent.clone()), DailySpend { day, agent, spend: own });
        txn.put(&DAILY_TOTAL, &day, all);
        guest.map_or(Ok(()), |chat| guests::charge_guest(txn, &chat, day, correct))?;
    }
    Ok(())
}

/// By one agent, and by all.
fn spent_on(txn: &Txn, day: Date, agent: &AgentId) -> Result<(Spend, Spend)> {
    let own = DAILY.get(txn, &(day, agent.clone()))?.map(|daily| daily.spend);
    Ok((own.unwrap_or_default(), DAILY_TOTAL.get(txn, &day)?.unwrap_or_default()))
}

/// By one agent, and by all. Requests that agents make of each other in a group count as the person's who began.
fn spent_for(txn: &Txn, request: &Request, agent: &AgentId) -> Result<(Spend, Spend)> {
    let first = request.began_with.map_or(Ok(None), |first| REQUESTS.get(txn, &first))?;
    let first = first.as_ref().unwrap_or(request);
    let (mut own, mut all) = (Spend::default(), Spend::default());
    for (by, spend) in first.spend.iter().chain(&first.spent_onward) {
        all += *spend;
        if by == agent {
            own += *spend;
        }
    }
    Ok((own, all))
}

fn budget_refusal(txn: &Txn, token: &Token, turn: &Turn, day: Date, estimate: &Estimate) -> Result<Option<Notice>> {
    let steps = txn.config.limits.max_steps;
    if turn.steps >= steps {
        return Ok(Some(BudgetNotice::Steps { steps }.into()));
    }
    // Work that is under way may use half of the reserve.
    if let Err(full) = txn.check_disk(txn.config.limits.min_free_bytes / 2) {
        return Ok(Some(full.notice()));
    }
    over_budget(txn, token, day, estimate)
}

/// Whether every budget has room for `spend`.
pub(super) fn can_bear(txn: &Txn, token: &Token, spend: Spend) -> Result<bool> {
    let model = String::new();
    Ok(over_budget(txn, token, today_of(txn), &Estimate { model, spend })?.is_none())
}

fn over_budget(txn: &Txn, token: &Token, day: Date, estimate: &Estimate) -> Result<Option<Notice>> {
    let agent = token.session.agent();
    let request = REQUESTS.need(txn, &token.job.request)?;
    let (all, own) = (
        txn.config.budgets,
        txn.config.agents.get(&agent).map(|it| it.budgets).unwrap_or_default(),
    );
    let (own_share, total) = spent_for(txn, &request, &agent)?;
    let mut checks = vec![
        (all.request, total, None, "request"),
        (own.request, own_share, Some(&agent), "request"),
    ];
    if request.origin.leaves_records() {
        let (by_agent, by_all) = spent_on(txn, day, &agent)?;
        checks.extend([
            (all.daily, by_all, None, "daily"),
            (own.daily, by_agent, Some(&agent), "daily"),
        ]);
        if request.origin.access.is_guest() {
            let spent = guests::guest_usage(txn, &request.origin.address)?.spent_on(day);
            checks.push((txn.config.guests.daily, spent, None, "guest.daily"));
        }
    }
    Ok(checks.into_iter().find_map(|(budget, spent, agent, period)| {
        let key = |field: &str| {
            let key = format!("budgets.{period}.{field}");
            match agent.cloned() {
                Some(agent) => BudgetNotice::AgentsKey { agent, key }.into(),
                None => Notice::Verbatim(key),
            }
        };
        exceeded(budget, spent, estimate, &key, period != "request").map(Notice::from)
    }))
}

/// Why `budget` cannot bear one more call. `key` gives the name of one of its fields in the config.
fn exceeded(
    budget: Budget,
    spent: Spend,
    estimate: &Estimate,
    key: &dyn Fn(&str) -> Notice,
    daily: bool,
) -> Option<BudgetNotice> {
    let mut after = spent;
    after += estimate.spend;
    let used_up = |field: &str, limit: BudgetNotice, spent: Notice| BudgetNotice::UsedUp {
        limit: limit.into(),
        spent,
        daily,
        key: key(field),
    };
    if let Some(count) = budget.model_calls.filter(|limit| after.calls > *limit) {
        return Some(used_up(
            "modelCalls",
            BudgetNotice::Calls { count },
            Notice::Number(spent.calls),
        ));
    }
    if let Some(count) = budget.tokens.filter(|limit| after.tokens() > *limit) {
        let spent = BudgetNotice::SpentAndNext {
            spent: Notice::Number(spent.tokens()),
            next: Notice::Number(estimate.spend.tokens()),
        };
        return Some(used_up("tokens", BudgetNotice::Tokens { count }, spent.into()));
    }
    let limit = budget.usd?;
    if estimate.spend.usd().is_none() {
        return Some(BudgetNotice::NoPrice {
            key: key("usd"),
            model: estimate.model.clone(),
        });
    }
    (after.priced_usd() > limit).then(|| {
        let spent = BudgetNotice::SpentAndNext {
            spent: Unit::cost(spent),
            next: Unit::cost(estimate.spend),
        };
        used_up(
            "usd",
            BudgetNotice::Dollars {
                amount: limit.to_string(),
            },
            spent.into(),
        )
    })
}
