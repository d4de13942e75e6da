//! What takes hours, on a ledger whose clock the test sets.

use std::{sync::Arc, time::Duration};

use clawcrew::{
    config::{Config, Env},
    domain::*,
    ledger::{self, LedgerError, Moment, Sweep, Txn, pending_pairings},
    store::{
        ArchivedRow, Store,
        tables::{ACCOUNT_VALUES, ARRIVALS, CONTEXT_MESSAGES, DELIVERY_FAILURES, GROUPS, OUTBOX},
    },
};
use tempfile::TempDir;

const CONFIG: &str = r#"{channels: {feishu: {
    appId: "cli_1", appSecret: "a-feishu-secret", allowFrom: ["ou_owner"], allowBots: true, groups: {oc_team: {}},
}}, budgets: {request: {hops: 2}}}"#;

const DAY: u64 = 24 * 60;

struct Clocked {
    config: Arc<Config>,
    store: Store,
    _home: TempDir,
}

fn at(minutes: u64) -> Timestamp {
    Timestamp::from_second(1_800_000_000).unwrap() + Duration::from_secs(minutes * 60)
}

impl Clocked {
    fn new() -> Self {
        let home = TempDir::new().unwrap();
        let config = Arc::new(Config::parse(CONFIG, &home.path().join("openclaw.json"), &Env::default()).unwrap());
        Self {
            store: Store::open(&config.home.store()).unwrap(),
            config,
            _home: home,
        }
    }

    fn apply<T>(
        &self,
        minutes: u64,
        command: impl FnOnce(&mut Txn) -> Result<T, LedgerError>,
    ) -> Result<T, LedgerError> {
        let mut txn = Txn::begin(
            &self.store,
            self.config.clone(),
            Moment {
                at: at(minutes),
                uptime: 0,
            },
        )?;
        let output = txn.apply(command);
        txn.commit()?;
        output
    }

    /// A whole sweep with 30 days of retention. Gives what goes to the archive.
    fn sweep(&self, day: u64) -> Vec<ArchivedRow> {
        let (mut next, mut archived, cutoff) = (Some(Sweep::START), Vec::new(), at((day - 30) * DAY));
        while let Some(sweep) = next {
            let page = self
                .apply(day * DAY, |txn| ledger::retention::expired(txn, &sweep, cutoff))
                .unwrap();
            self.apply(day * DAY, |txn| {
                ledger::retention::remove_expired(txn, &sweep, cutoff, &page.kept)
            })
            .unwrap();
            archived.extend(page.kept);
            next = page.next;
        }
        archived
    }

    /// None for a repeat, and otherwise whether it was admitted.
    fn hear(&self, minutes: u64, message: Received) -> Option<bool> {
        let heard = self.apply(minutes, |txn| {
            ledger::chats::arrivals::receive_from_platform(txn, "feishu", "default", Batch::of(vec![message]))
        });
        heard.unwrap().pop().map(|heard| heard.admitted)
    }
}

fn direct(person: &str, id: &str) -> Received {
    Received::new(
        Address::new("feishu", "default", PeerKind::Direct, person),
        id,
        Sender::named(person),
        "hello",
    )
}

fn in_group(sender: Sender, id: &str, mentioned: bool) -> Received {
    Received {
        mentioned,
        ..Received::new(
            Address::new("feishu", "default", PeerKind::Group, "oc_team"),
            id,
            sender,
            id,
        )
    }
}

#[test]
fn a_repeat_is_known_for_longer_than_platforms_resend_even_with_no_retention() {
    let ledger = Clocked::new();
    assert_eq!(ledger.hear(0, direct("ou_owner", "om_1")), Some(true));
    for minutes in [5, 60, 7 * 60, 25 * 60] {
        ledger
            .apply(minutes, |txn| {
                ledger::retention::remove_expired(txn, &Sweep::Seen(None), at(minutes), &[])
            })
            .unwrap();
        assert_eq!(ledger.hear(minutes, direct("ou_owner", "om_1")), None);
    }
    assert_eq!(ledger.hear(25 * 60, direct("ou_owner", "om_2")), Some(true));
}

#[test]
fn what_is_kept_about_a_chat_goes_once_it_is_quiet_and_nothing_is_scheduled_for_it() {
    let ledger = Clocked::new();
    for (day, person) in [(0, "gone"), (0, "reminded"), (0, "regular"), (20, "regular")] {
        let batch = Batch::of(vec![direct(person, &format!("om_{day}"))]).set(format!("context:{person}"), person);
        ledger
            .apply(day * DAY, |txn| {
                ledger::chats::arrivals::receive_from_platform(txn, "feishu", "default", batch.set("cursor", "cursor"))
            })
            .unwrap();
    }
    let place = Place {
        name: Some("Team".into()),
        ..Place::default()
    };
    ledger.hear(
        10 * DAY,
        Received {
            place,
            ..in_group(Sender::named("ou_owner"), "om_1", false)
        },
    );
    let (agent, origin) = (
        ledger.config.coordinator.clone(),
        Origin::operator(direct("reminded", "").address, false),
    );
    let run = Run::new(Source::File("remind".into()), Default::default(), Starter::Operator);
    let timing = Timing {
        at: Some("90d".into()),
        ..Timing::default()
    };
    ledger
        .apply(0, |txn| {
            ledger::schedules::add_schedule(txn, None, &timing, run, agent, origin)
        })
        .unwrap();

    let left = |day| {
        ledger.sweep(day);
        (
            ACCOUNT_VALUES.scan(&()).read(&ledger.store).unwrap(),
            GROUPS.scan(&()).read(&ledger.store).unwrap().len(),
        )
    };
    assert_eq!(
        left(31),
        (["regular", "reminded", "cursor"].map(String::from).into(), 1)
    );
    assert_eq!(left(51), (["reminded", "cursor"].map(String::from).into(), 0));
}

#[test]
fn messages_of_a_removed_account_move_to_the_archive_and_are_reported() {
    let mut ledger = Clocked::new();
    ledger.hear(0, direct("ou_owner", "om_1"));
    ledger.hear(0, direct("ou_guest", "om_2"));
    ledger.hear(20 * DAY, direct("ou_late", "om_3"));
    assert!(
        ledger.sweep(31).is_empty(),
        "they wait for as long as their account is in the config"
    );

    ledger.config = Config::parse("{}", &ledger.config.path, &Env::default())
        .unwrap()
        .into();
    let archived = ledger.sweep(32);
    assert_eq!(
        Vec::from_iter(archived.iter().filter_map(|line| line.key.split('/').next())),
        ["outbox", "arrival"]
    );
    let reported = DELIVERY_FAILURES.need(&ledger.store, &()).unwrap();
    assert_eq!(
        Vec::from_iter(reported.iter().map(|failure| &failure.chat.peer)),
        ["ou_guest", "ou_owner"]
    );
    assert_eq!(
        OUTBOX.scan(&()).read(&ledger.store).unwrap().len(),
        1,
        "a recent one waits for its account"
    );
    assert!(ARRIVALS.scan(&()).first(&ledger.store).unwrap().is_none());
}

#[test]
fn a_pairing_code_lasts_an_hour() {
    let ledger = Clocked::new();
    let code = |minutes| {
        pending_pairings(&ledger.store, at(minutes))
            .unwrap()
            .pop()
            .unwrap()
            .code
    };
    ledger.hear(0, direct("ou_guest", "om_1"));
    let first = code(0);
    ledger.hear(59, direct("ou_guest", "om_2"));
    assert_eq!(code(59), first);
    assert!(
        ledger
            .apply(61, |txn| ledger::chats::pairing::approve_pairing(txn, None, &first))
            .is_err()
    );
    assert_eq!(ledger.hear(61, direct("ou_guest", "om_3")), Some(false));
    ledger
        .apply(62, |txn| {
            ledger::chats::pairing::approve_pairing(txn, Some("feishu"), &code(62))
        })
        .unwrap();
    assert_eq!(ledger.hear(9000, direct("ou_guest", "om_4")), Some(true));
}

#[test]
fn a_capped_bot_is_heard_again_after_a_pause() {
    let ledger = Clocked::new();
    let bot = Sender {
        is_bot: true,
        ..Sender::named("ou_alerts")
    };
    let heard =
        [0, 1, 2, 9, 12].map(|minutes| ledger.hear(minutes, in_group(bot.clone(), &format!("om_{minutes}"), true)));
    assert_eq!(heard, [true, true, false, false, true].map(Some));
}

#[test]
fn what_was_said_more_than_a_day_ago_is_no_context() {
    let ledger = Clocked::new();
    for (hours, id, mentioned) in [(0, "stale", false), (20, "fresh", false), (30, "asked", true)] {
        ledger.hear(hours * 60, in_group(Sender::named("ou_owner"), id, mentioned));
    }
    let context = ARRIVALS.scan(&()).first(&ledger.store).unwrap().unwrap().context;
    assert_eq!(
        context.iter().map(|message| &message.text).collect::<Vec<_>>(),
        ["fresh"]
    );
}

#[test]
fn a_new_telegram_bot_may_use_the_message_ids_of_the_one_that_it_replaces() {
    let ledger = Clocked::new();
    let is_new = |day: u64, bot: &str| {
        let me = Identity {
            id: bot.into(),
            name: format!("name_on_day_{day}"),
        };
        let chat = Address::new("telegram", "default", PeerKind::Direct, "7");
        let batch = Batch::of(vec![Received::new(chat, "1", Sender::named("7"), "hello")]);
        ledger
            .apply(day * 24 * 60, |txn| {
                ledger::chats::arrivals::identify(txn, "telegram", "default", me)
            })
            .unwrap();
        !ledger
            .apply(day * 24 * 60, |txn| {
                ledger::chats::arrivals::receive_from_platform(txn, "telegram", "default", batch)
            })
            .unwrap()
            .is_empty()
    };
    assert_eq!(
        [is_new(0, "100"), is_new(1, "100"), is_new(2, "200")],
        [true, false, true]
    );
}

#[test]
fn a_secret_that_is_pasted_in_a_group_is_not_kept_as_context() {
    let ledger = Clocked::new();
    let said = in_group(Sender::named("ou_owner"), "om_1", false);
    ledger.hear(
        0,
        Received {
            text: "try a-feishu-secret".into(),
            ..said
        },
    );
    let kept = CONTEXT_MESSAGES
        .scan(&())
        .first(&ledger.store)
        .unwrap()
        .unwrap()
        .message
        .text;
    assert!(kept.starts_with("try ") && !kept.contains("feishu-secret"), "{kept}");
}
