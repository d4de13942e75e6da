//! Schedules: a slot fires once, whatever restarts and clocks do.

use std::sync::Arc;

use clawcrew::{
    config::{Config, Env},
    domain::{Access, Address, Origin, Run, Sender, Source, Starter, Timestamp, Timing},
    ledger::{self, Moment, Txn},
    store::{Store, tables::TASKS},
};
use jiff::tz::TimeZone;
use serde_json::json;

use super::*;

/// New York's rules, spelt out so that the test needs no zone database.
fn new_york() -> TimeZone {
    TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap()
}

fn timing(fields: serde_json::Value) -> Timing {
    serde_json::from_value(fields).unwrap()
}

fn slots(fields: serde_json::Value, from: &str) -> Vec<String> {
    let (zone, from) = (new_york(), from.parse().unwrap());
    let when = timing(fields).resolve(from, &zone).unwrap();
    let slots = std::iter::successors(Some(from), |after| when.next(*after, &zone).unwrap());
    slots
        .skip(1)
        .take(3)
        .map(|slot| slot.strftime("%m-%d %H:%M").to_string())
        .collect()
}

#[test]
fn slots_follow_the_zone_through_its_clock_changes() {
    // 02:30 does not exist on 14 March, and 01:30 comes twice on 7 November.
    assert_eq!(
        slots(json!({"cron": "30 2 * * *"}), "2027-03-13T00:00Z"),
        ["03-13 07:30", "03-14 07:00", "03-15 06:30"]
    );
    assert_eq!(
        slots(json!({"cron": "30 1 * * *"}), "2027-11-06T00:00Z"),
        ["11-06 05:30", "11-07 05:30", "11-08 06:30"]
    );
    assert_eq!(
        slots(json!({"cron": "30 1 * * *"}), "2027-11-07T06:10Z")[0],
        "11-08 06:30"
    );
    assert_eq!(
        slots(json!({"cron": "0 * * * *"}), "2027-11-07T04:59:59.5Z"),
        ["11-07 05:00", "11-07 06:00", "11-07 07:00"]
    );
    assert_eq!(
        slots(json!({"cron": "0 9 * * MON-FRI", "tz": "UTC"}), "2027-01-01T10:00Z")[0],
        "01-04 09:00"
    );
    assert_eq!(
        slots(json!({"every": "1d"}), "2027-03-13T12:00Z"),
        ["03-14 12:00", "03-15 12:00", "03-16 12:00"]
    );
    assert_eq!(
        slots(json!({"at": "2027-07-01T09:00"}), "2027-01-01T00:00Z"),
        ["07-01 13:00"]
    );
    assert_eq!(slots(json!({"at": "1h30m"}), "2027-01-01T00:00Z"), ["01-01 01:30"]);
}

#[test]
fn a_time_that_is_wrong_says_why() {
    for (fields, words) in [
        (json!({"cron": "61 * * * *"}), "not a cron expression"),
        (json!({"cron": "0 0 30 2 *"}), "no time in the future"),
        (json!({"cron": "0 9 * * *", "tz": "Mars/Base"}), "no time zone"),
        (json!({"every": "0s"}), "a second or more"),
        (json!({"at": "2001-01-01T00:00Z"}), "no time in the future"),
        (json!({"at": "soon"}), "neither a time"),
        (json!({"at": "1h", "every": "1h"}), "exactly one"),
    ] {
        assert_has(
            timing(fields).resolve(Timestamp::now(), &TimeZone::UTC).unwrap_err(),
            words,
        );
    }
}

#[test]
fn a_daily_slot_fires_once_when_the_clock_goes_back_and_once_for_all_that_were_missed() {
    let home = bare_home();
    let config = Arc::new(Config::load(&home.path("openclaw.json"), &Env::default()).unwrap());
    let store = Store::open(&home.path("store")).unwrap();
    let at = |time: &str, command: &dyn Fn(&mut Txn)| {
        let mut txn = Txn::begin(
            &store,
            config.clone(),
            Moment {
                at: time.parse().unwrap(),
                uptime: 0,
            },
        )
        .unwrap();
        command(&mut txn);
        txn.commit().unwrap();
        TASKS.scan(&()).read(&store).unwrap()
    };
    at("2027-01-01T00:00Z", &|txn| {
        let origin = Origin {
            address: Address::room("lab"),
            message_id: None,
            sender: Sender::named("ann"),
            access: Access::OPERATOR,
            rehearsal: false,
            unattended: false,
        };
        let run = Run::new(Source::File("brief".into()), Default::default(), Starter::Operator);
        txn.apply(|txn| {
            ledger::schedules::add_schedule(
                txn,
                None,
                &timing(json!({"cron": "0 9 * * *", "tz": "UTC"})),
                run,
                "main".into(),
                origin,
            )
        })
        .unwrap();
    });
    let fire = |time: &str| at(time, &|txn| _ = txn.apply(ledger::schedules::fire_schedules).unwrap());
    for (time, runs) in [
        ("2027-01-01T08:59:59Z", 0),
        ("2027-01-01T09:00Z", 1),
        ("2027-01-01T08:00Z", 1),
        ("2027-01-01T09:00:01Z", 1),
        ("2027-01-09T12:00Z", 2),
        ("2027-01-09T12:01Z", 2),
        ("2027-01-10T09:00Z", 3),
    ] {
        let tasks = fire(time);
        assert_eq!(tasks.len(), runs, "{time}");
        at(time, &|txn| {
            tasks
                .iter()
                .for_each(|task| _ = txn.apply(|txn| ledger::tasks::cancel_task(txn, task.id, "the test")))
        });
    }
    // A slot is passed over while the run of the one before is open.
    assert_eq!(
        (fire("2027-01-11T09:00Z").len(), fire("2027-01-12T09:00Z").len()),
        (4, 4)
    );
}

#[test]
fn a_daily_brief_whose_slot_passed_while_stopped_reaches_its_chat_once() {
    let model = numbered();
    let home = Team::new(&model, &["main", "research"]).write();
    let (added, slot) = wait_for("a slot that is still to come", || {
        let slot = Timestamp::now() + std::time::Duration::from_secs(2);
        let cron = slot.strftime("%-S %-M %-H * * *").to_string();
        let added = home
            .run(&[
                "--json",
                "cron",
                "add",
                "--cron",
                &cron,
                "--tz",
                "UTC",
                "--agent",
                "research",
                "--message",
                "Brief us",
                "--to",
                "news",
            ])
            .json();
        let in_time = added["nextAt"].as_str().unwrap().parse::<Timestamp>().unwrap() <= slot;
        if !in_time {
            home.run(&["cron", "remove", added["id"].as_str().unwrap()]).ok();
        }
        in_time.then_some((added, slot))
    });
    wait_until("the slot to pass", || Timestamp::now() > slot);
    output(
        &home,
        "steps: [{id: a, run: echo a command that ends leaves schedules alone}]",
    );
    let mut service = home.serve();
    assert_eq!(service.wait_for_replies("news", 1), ["research says 1"]);
    service.wait_until_idle();
    service.restart();
    let listed = service.run(&["cron", "list", "--json"]).json();
    assert_eq!(listed[0]["lastState"], "completed");
    assert!(listed[0]["nextAt"].as_str().unwrap() > added["nextAt"].as_str().unwrap());
    assert_eq!(
        service.run(&["cron", "run", added["id"].as_str().unwrap()]).ok(),
        "research says 2\n"
    );
    assert_eq!(service.texts("news", "reply"), ["research says 1", "research says 2"]);
}

#[test]
fn a_scheduled_workflow_is_checked_when_added_and_repeats_until_removed() {
    let service = bare_home().serve();
    service
        .home
        .write("workflows/tick.yaml", "steps: [{id: a, run: 'echo tick ${n}'}]")
        .write("workflows/bad.yaml", "steps: []");
    let add = |name| {
        service.run(&[
            "cron",
            "add",
            "--every",
            "1s",
            "--workflow",
            name,
            "--args-json",
            "{\"n\": 7}",
            "--to",
            "lab",
        ])
    };
    assert_has(add("bad").failed(2), "steps is empty");
    assert_has(add("tick").ok(), "Added s1");
    wait_until("two ticks", || {
        service
            .texts("lab", "notice")
            .iter()
            .filter(|text| text.ends_with("tick 7"))
            .count()
            >= 2
    });
    service.run(&["cron", "remove", "s1"]).ok();
    assert_has(service.run(&["cron", "run", "s1"]).failed(1), "no schedule s1");
}

#[test]
fn an_agent_schedules_for_its_own_chat_and_scheduled_work_cannot_schedule_more() {
    let model = FakeModel::start(
        |request| match (request.tool_result(), request.last().split_once("cron ")) {
            (Some(result), _) => Answer::text(result),
            (None, Some((_, args))) => Answer::call("cron", args.parse().unwrap()),
            (None, None) => Answer::text("Time to stretch"),
        },
    );
    let service = Team::new(&model, &["main", "dev"]).serve();
    assert_has(
        service.ask("lab", r#"cron {"action": "add", "every": "5s", "task": "Nag"}"#),
        "a minute or more",
    );
    assert_has(
        service.ask("lab", r#"cron {"action": "add", "every": "1h", "task": "Nag"}"#),
        "Added s1",
    );
    assert_has(
        service.ask("other", r#"cron {"action": "remove", "id": "s1"}"#),
        "no schedule s1",
    );
    service.ask("other", r#"cron {"action": "add", "at": "1s", "task": "Remind me"}"#);
    wait_until("the reminder", || {
        service.texts("other", "reply").contains(&"Time to stretch".into())
    });
    assert!(!model.wait_for(|request| request.is_task()).has_tool("cron"));
    assert_eq!(service.list("/api/v1/schedules").len(), 1);
    let added = service.ask(
        "lab",
        r#"cron {"action": "add", "at": "2099-05-01T15:00", "task": "Call"}"#,
    );
    assert_has(added, "Added s3 at Fri 2099-05-01 15:00: ");
}

#[test]
fn a_schedule_goes_on_after_the_clock_was_a_year_ahead() {
    let (right, ahead) = ("2027-01-01T00:00:30Z", "2028-01-01T00:00:30Z");
    for (fields, added, due) in [
        (json!({"cron": "0 9 * * *", "tz": "UTC"}), right, "2027-01-01T09:00Z"),
        (json!({"every": "10m"}), right, "2027-01-01T00:10:30Z"),
        (json!({"every": "10m"}), ahead, "2027-01-01T00:10:30Z"),
    ] {
        let home = bare_home();
        let config = Arc::new(Config::load(&home.path("openclaw.json"), &Env::default()).unwrap());
        let store = Store::open(&home.path("store")).unwrap();
        let begin = |time: &str| {
            Txn::begin(
                &store,
                config.clone(),
                Moment {
                    at: time.parse().unwrap(),
                    uptime: 0,
                },
            )
        };
        let runs_at = |time: &str| {
            let mut txn = begin(time).unwrap();
            txn.apply(ledger::schedules::fire_schedules).unwrap();
            let tasks = TASKS.scan(&()).read(&txn).unwrap();
            tasks
                .iter()
                .for_each(|task| _ = txn.apply(|txn| ledger::tasks::cancel_task(txn, task.id, "the test")));
            txn.commit().unwrap();
            tasks.len()
        };
        let mut txn = begin(added).unwrap();
        let run = Run::new(Source::File("brief".into()), Default::default(), Starter::Operator);
        let origin = Origin::operator(Address::room("lab"), false);
        txn.apply(|txn| {
            ledger::schedules::add_schedule(txn, None, &timing(fields.clone()), run, "main".into(), origin)
        })
        .unwrap();
        txn.commit().unwrap();
        runs_at(added);
        let early = runs_at(ahead);
        assert_eq!(
            (runs_at("2027-01-01T00:01Z"), runs_at(due)),
            (early, early + 1),
            "{fields}"
        );
    }
}
