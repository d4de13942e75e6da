//! Schedules. A slot starts its run and moves on to the next slot in one commit, so it fires once.

use super::{LedgerError, Result, Txn, briefing, calls::Applied, chats::groups, requests, runs};
use crate::{
    domain::*,
    notices::ScheduleNotice,
    policy,
    prompts::{Page, page},
    routing::{self, Admission},
    store::tables::{PLANNED, REQUESTS, SCHEDULES, SLOTS, TASKS},
};

const WORDS: Page = page!("schedules");
const MAX_SCHEDULES: usize = 1000;
/// What an agent may keep in one chat, and the shortest time between the slots that it sets.
const AGENTS_MAX: usize = 50;
const AGENTS_INTERVAL_SECONDS: i64 = 60;
/// Slots fired by one command.
const AT_ONCE: usize = 16;

pub fn add_schedule(
    txn: &mut Txn,
    name: Option<String>,
    timing: &Timing,
    run: Run,
    agent: AgentId,
    origin: Origin,
) -> Result<Schedule> {
    check_depth("an argument", run.args.values()).map_err(|why| LedgerError::invalid(Notice::Verbatim(why)))?;
    let when = timing
        .resolve(txn.now.at, &txn.config.timezone)
        .map_err(|why| LedgerError::invalid(Notice::Verbatim(why)))?;
    let asked = if let Source::Message { agent, .. } = &run.source {
        agent
    } else {
        &agent
    };
    if !txn.config.agents.contains_key(asked) {
        return Err(LedgerError::invalid(briefing::unknown_agent(
            &txn.config,
            asked.as_str(),
        )));
    }
    if SCHEDULES.scan(&()).read(txn)?.len() >= MAX_SCHEDULES {
        return Err(LedgerError::conflict(ScheduleNotice::TooMany { limit: MAX_SCHEDULES }));
    }
    txn.counters.schedule += 1;
    let (id, name) = (
        ScheduleId(txn.counters.schedule),
        name.unwrap_or_else(|| run.source.title()),
    );
    let (name, origin) = (
        text::one_line(&name, 80),
        Origin {
            message_id: None,
            ..origin
        },
    );
    txn.sync();
    plan_next(
        txn,
        Schedule {
            id,
            name,
            when,
            run,
            agent,
            origin,
            roles: Vec::new(),
            next: None,
            last: None,
            problem: None,
        },
    )
}

pub fn remove_schedule(txn: &mut Txn, id: ScheduleId) -> Result<Schedule> {
    let schedule = known_schedule(txn, id)?;
    schedule.next.inspect(|slot| txn.delete(&SLOTS, &slot_key(*slot, id)));
    txn.delete(&SCHEDULES, &id);
    txn.sync();
    Ok(schedule)
}

/// Starts a schedule's run now. Its slots stay as they are.
pub fn run_schedule(txn: &mut Txn, id: ScheduleId) -> Result<TaskId> {
    let schedule = known_schedule(txn, id)?;
    let last = schedule.last.map(|task| TASKS.get(txn, &task)).transpose()?.flatten();
    if let Some(open) = last.filter(|task| task.state.is_open()) {
        return Err(LedgerError::conflict(ScheduleNotice::StillRunning {
            run: open.id,
            state: open.state,
        }));
    }
    let origin = Origin {
        access: rights_now(txn, &schedule)?,
        ..schedule.origin
    };
    let task = runs::open_run(txn, origin, &schedule.agent, schedule.run)?;
    txn.edit(&SCHEDULES, &id, |schedule| {
        (schedule.last, schedule.problem) = (Some(task), None)
    })?;
    txn.sync();
    Ok(task)
}

/// What an agent scheduled runs only while the config would still let it be asked for, and gains no rights.
fn rights_now(
    txn: &Txn,
    Schedule {
        run,
        agent,
        origin,
        roles,
        ..
    }: &Schedule,
) -> Result<Access> {
    let Some(agent) = txn
        .config
        .agents
        .get(agent)
        .filter(|_| run.starter != Starter::Operator)
    else {
        return Ok(origin.access);
    };
    let place = Place {
        roles: roles.clone(),
        ..groups::load_group(txn, &origin.address)?.place
    };
    let asked = Inbound {
        place,
        mentioned: true,
        ..Inbound::new(origin.address.clone(), origin.sender.clone(), "")
    };
    let route = routing::route(&txn.config, &asked);
    let access = Access {
        operator: origin.access.operator && route.access.operator,
        ..route.access
    };
    let may_use = |tool| policy::may_use_tool(&txn.config, agent, tool, false);
    let why = match route.admission {
        Admission::Refused(why) => why,
        _ if access.reach == Reach::Guest => ScheduleNotice::NoTeamChat.into(),
        _ => match policy::may_address(&txn.config, access, &route.agent, &agent.id)
            .and_then(|()| may_use("cron"))
            .and_then(|()| {
                if run.starter == Starter::Agent {
                    may_use("workflow")
                } else {
                    Ok(())
                }
            }) {
            Ok(()) => return Ok(access),
            Err(refusal) => refusal.into(),
        },
    };
    let who = origin.sender.name.clone();
    Err(LedgerError::conflict(ScheduleNotice::NoLongerAllowed { who, why }))
}

/// Fires the slots that are due. Gives the uptime of the next one, if the wall clock keeps its pace.
pub fn fire_schedules(txn: &mut Txn) -> Result<Option<u64>> {
    if SLOTS.scan(&()).first(txn)?.is_some() && PLANNED.get(txn, &())?.is_none_or(|at| at > txn.now.at) {
        replan(txn)?;
    }
    for _ in 0..AT_ONCE {
        match SLOTS.scan(&()).first(txn)? {
            Some((slot, id)) if slot <= txn.now.at => fire(txn, slot, id)?,
            next => return Ok(next.map(|(slot, _)| uptime_at(txn, slot))),
        }
    }
    Ok(Some(txn.now.uptime))
}

/// Brings back the slots that were planned while the clock was ahead of where it is now. A schedule may still
/// pass over one slot, so that the one that has just fired does not fire again.
fn replan(txn: &mut Txn) -> Result<()> {
    let zone = txn.config.timezone.clone();
    for schedule in SCHEDULES.scan(&()).read(txn)? {
        let after = |time: Timestamp| schedule.when.next(time, &zone).ok().flatten();
        let second = after(txn.now.at).and_then(after);
        if let Some(slot) = schedule.next.filter(|slot| second.is_some_and(|second| second < *slot)) {
            txn.delete(&SLOTS, &slot_key(slot, schedule.id));
            plan_next(txn, schedule)?;
        }
    }
    txn.put(&PLANNED, &(), txn.now.at);
    Ok(())
}

fn fire(txn: &mut Txn, slot: Timestamp, id: ScheduleId) -> Result<()> {
    txn.delete(&SLOTS, &slot_key(slot, id));
    match run_schedule(txn, id) {
        Ok(_) => {}
        Err(error @ (LedgerError::Store(_) | LedgerError::Bug)) => return Err(error),
        Err(refusal) => tell_of_problem(txn, id, ScheduleNotice::Skipped { why: refusal.notice() })?,
    }
    // Counting from now makes all the slots that were missed into this one.
    let schedule = plan_next(txn, SCHEDULES.need(txn, &id)?)?;
    if schedule.next.is_none() && schedule.problem.is_none() {
        txn.delete(&SCHEDULES, &id);
    }
    Ok(())
}

/// Tells the chat once, however many slots the problem lasts for.
fn tell_of_problem(txn: &mut Txn, id: ScheduleId, problem: ScheduleNotice) -> Result<()> {
    let schedule = SCHEDULES.need(txn, &id)?;
    if schedule.problem.is_none() {
        let notice = ScheduleNotice::Problem {
            id,
            name: schedule.name,
            problem: problem.clone().into(),
        };
        requests::notify(txn, &schedule.origin.address, notice)?;
    }
    txn.edit(&SCHEDULES, &id, |schedule| schedule.problem = Some(problem.to_string()))
}

/// Stores a schedule with its next slot.
fn plan_next(txn: &mut Txn, mut schedule: Schedule) -> Result<Schedule> {
    let next = schedule.when.next(txn.now.at, &txn.config.timezone);
    schedule.next = next.clone().unwrap_or_default();
    if PLANNED.get(txn, &())?.is_some_and(|at| at < txn.now.at) {
        txn.put(&PLANNED, &(), txn.now.at);
    }
    if let Some(slot) = schedule.next {
        txn.put(&SLOTS, &slot_key(slot, schedule.id), (slot, schedule.id));
        txn.effects.push(Effect::Alarm(uptime_at(txn, slot)));
    }
    txn.put(&SCHEDULES, &schedule.id, schedule.clone());
    next.err().map_or(Ok(()), |why| {
        tell_of_problem(txn, schedule.id, ScheduleNotice::NoNextSlot { why })
    })?;
    Ok(SCHEDULES.need(txn, &schedule.id)?)
}

fn uptime_at(txn: &Txn, slot: Timestamp) -> u64 {
    txn.now.uptime + slot.duration_since(txn.now.at).as_millis().max(0) as u64 + 1
}

fn known_schedule(txn: &Txn, id: ScheduleId) -> Result<Schedule> {
    SCHEDULES
        .get(txn, &id)?
        .ok_or_else(|| LedgerError::not_found(ScheduleNotice::Unknown { id }))
}

/// The `cron` tool. An agent sees only the schedules that agents made in the chat at hand.
pub(super) fn schedule_for_agent(txn: &mut Txn, token: &Token, action: ScheduleAction) -> Result<Applied> {
    let Request { origin, roles, .. } = REQUESTS.need(txn, &token.job.request)?;
    let mut own = SCHEDULES.scan(&()).read(txn)?;
    own.retain(|it| it.origin.address == origin.address && it.run.starter != Starter::Operator);
    let zone = txn.config.timezone.clone();
    // Times are given as the model is told the present.
    let line = |it: &Schedule| {
        let when = match (&it.when, it.next) {
            (When::At(at), _) => format!("at {}", text::moment(*at, &zone)),
            (when, Some(next)) => format!("{when}, next {}", text::moment(next, &zone)),
            (when, None) => when.to_string(),
        };
        format!("{} {when}: {}", it.id, it.name)
    };
    let done = match action {
        ScheduleAction::List if own.is_empty() => Ok(WORDS.part("none").into()),
        ScheduleAction::List => Ok(Vec::from_iter(own.iter().map(line)).join("\n")),
        ScheduleAction::Add { .. } if own.len() >= AGENTS_MAX => {
            return Ok(Applied::error(WORDS.fill("too many", &[("limit", &AGENTS_MAX)])));
        }
        ScheduleAction::Add { timing, .. } if fires_too_often(txn, &timing) => {
            return Ok(Applied::error(WORDS.part("too often").into()));
        }
        ScheduleAction::Add { timing, run } => add_schedule(txn, None, &timing, *run, token.session.agent(), origin)
            .and_then(|it| {
                txn.edit(&SCHEDULES, &it.id, |it| it.roles = roles)
                    .map(|()| WORDS.fill("added", &[("schedule", &line(&it))]))
            }),
        ScheduleAction::Remove(id) | ScheduleAction::Run(id) if own.iter().all(|it| it.id != id) => {
            return Ok(Applied::error(WORDS.fill("unknown", &[("id", &id)])));
        }
        ScheduleAction::Remove(id) => remove_schedule(txn, id).map(|_| WORDS.fill("removed", &[("id", &id)])),
        ScheduleAction::Run(id) => run_schedule(txn, id).map(|_| WORDS.part("started").into()),
    };
    match done {
        Ok(text) => Ok(Applied::ok(text)),
        Err(error @ (LedgerError::Store(_) | LedgerError::Bug)) => Err(error),
        Err(refusal) => Ok(Applied::error(format!("{refusal}."))),
    }
}

fn fires_too_often(txn: &Txn, timing: &Timing) -> bool {
    let zone = &txn.config.timezone;
    let Ok(when) = timing.resolve(txn.now.at, zone) else {
        return false;
    };
    let slots = std::iter::successors(Some(txn.now.at), |after| when.next(*after, zone).ok()?);
    let slots = Vec::from_iter(slots.skip(1).take(3));
    slots
        .windows(2)
        .any(|pair| pair[1].duration_since(pair[0]).as_secs() < AGENTS_INTERVAL_SECONDS)
}

fn slot_key(slot: Timestamp, id: ScheduleId) -> (u64, ScheduleId) {
    (slot.as_millisecond().max(0) as u64, id)
}
