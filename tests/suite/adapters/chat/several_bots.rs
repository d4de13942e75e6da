//! One bot for each agent in a group, and other people's bots.

use serde_json::{Value, json};

use super::crew::*;
use crate::support::{
    chat::{
        BOTS, Fault, Platform, Said, Who,
        discord::{Discord, GUILD, STAFF_ROLE},
    },
    model::{Answer, Gate, Request},
    service::wait_until,
};

const WRITER: Who = Who::Bot(1);
const HOPS: usize = 3;
const CAPPED: &str = "turns in a row";

/// `main` is the first bot and `writer` the second. Bots may write to them, so that a forwarded message would count.
fn two_bots<P: Platform>(may_talk: bool, script: impl FnMut(&Request) -> Answer + Send + 'static) -> Crew<P> {
    two_bots_with(may_talk, script, |_| {})
}

fn two_bots_with<P: Platform>(may_talk: bool, script: impl Script, change: impl FnOnce(&mut Value)) -> Crew<P> {
    Crew::with_bots(2, script, |config| {
        let bind = |agent, account| {
            let mut binding = binding::<P>(agent, 1);
            binding["match"]["accountId"] = json!(account);
            binding
        };
        config["bindings"] = json!([bind("main", "bot0"), bind("writer", "bot1")]);
        config["channels"][P::CHANNEL]["allowBots"] = true.into();
        config["agents"]["entries"]["main"]["subagents"] = json!({});
        config["tools"] = json!({"agentToAgent": {"enabled": may_talk, "allow": ["main", "writer"]}});
        config["budgets"] = json!({"request": {"hops": HOPS}});
        change(config);
    })
}

/// Who posted what, once both bots have answered a later message.
fn settle_both<P: Platform>(crew: &Crew<P>) -> Vec<(Who, String)> {
    crew.chat
        .say_to(&[0, 1], Said::new(GROUP, OWNER, SETTLE).to(BOT).to(WRITER));
    let settled = |post: &Said| post.text.contains(SETTLE);
    let posts = crew.chat.wait("both bots", |log| {
        Some(log.posts(GROUP)).filter(|it| it.iter().filter(|it| settled(it)).count() == 2)
    });
    posts
        .into_iter()
        .filter(|post| !settled(post))
        .map(|post| (post.from, post.text))
        .collect()
}

pub fn a_message_to_two_bots_is_answered_once_by_each<P: Platform>() {
    let crew = two_bots::<P>(true, |request| match request.last().lines().last().unwrap() {
        line if line.contains(SETTLE) => Answer::text(SETTLE),
        _ => Answer::text(format!("{} here", request.model)),
    });
    crew.chat
        .say_to(&[0, 1], Said::new(GROUP, OWNER, "roll call").to(BOT).to(WRITER));
    let mut posts = settle_both(&crew);
    posts.sort_by_key(|(_, text)| text.clone());
    assert_eq!(posts, [(BOT, "main here".into()), (WRITER, "writer here".into())]);
}

fn hand_over(request: &Request) -> Answer {
    Answer::text(match request.model.as_str() {
        _ if request.last().ends_with(SETTLE) => SETTLE,
        "main" => "@Robot1 please draft it",
        _ => "drafted",
    })
}

fn addresses_once<P: Platform>(forwards: bool) {
    let crew = two_bots::<P>(true, hand_over);
    crew.chat.log().forwards_bots = forwards;
    crew.chat
        .say_to(&[0, 1], Said::new(GROUP, OWNER, "we need a post").to(BOT));
    crew.chat.wait_for_post(GROUP, "drafted");
    assert_eq!(
        settle_both(&crew),
        [(BOT, "@Robot1 please draft it".into()), (WRITER, "drafted".into())]
    );
    let asked = &crew.model.requests_to("writer")[0];
    assert!(asked.last().contains("we need a post") && asked.last().ends_with("main: @Robot1 please draft it"));
}

pub fn an_agent_addresses_another_once_when_the_platform_forwards_bots<P: Platform>() {
    addresses_once::<P>(true);
}

pub fn an_agent_addresses_another_once_when_the_platform_does_not<P: Platform>() {
    addresses_once::<P>(false);
}

pub fn an_agent_that_may_not_address_another_is_only_overheard<P: Platform>() {
    let crew = two_bots::<P>(false, hand_over);
    crew.chat.log().forwards_bots = true;
    crew.ask(GROUP, "we need a post");
    crew.chat.wait_for_post(GROUP, "please draft");
    crew.wait_for_empty_outbox();
    assert_eq!(settle_both(&crew).len(), 1);
    assert_eq!(
        crew.model.requests_to("writer")[0]
            .last()
            .matches("please draft it")
            .count(),
        1
    );
}

fn rally(request: &Request) -> Answer {
    Answer::text(match request.model.as_str() {
        _ if request.last().ends_with(SETTLE) => SETTLE,
        "main" => "@writer ping",
        _ => "@main pong",
    })
}

pub fn agents_that_always_answer_each_other_are_capped<P: Platform>() {
    let crew = two_bots::<P>(true, rally);
    crew.chat.log().forwards_bots = true;
    crew.ask(GROUP, "begin");
    crew.chat.wait_for_post(GROUP, CAPPED);
    assert_eq!(
        settle_both(&crew).len(),
        1 + HOPS + 1,
        "the answer, the bots' turns and the notice"
    );
}

pub fn stop_ends_an_exchange_between_agents<P: Platform>() {
    let hangs = |request: &Request| request.model == "writer" && request.last().ends_with("ping");
    let crew = two_bots::<P>(
        true,
        move |request| if hangs(request) { Answer::hang() } else { rally(request) },
    );
    crew.ask(GROUP, "begin");
    crew.model.wait_for(hangs);
    crew.ask(GROUP, "/stop");
    crew.model.wait_for_open(0);
    let posts = settle_both(&crew);
    assert!(
        posts.len() == 2 && posts[1].1.starts_with("Stopped 1 request"),
        "{posts:?}"
    );
}

pub fn stop_also_disarms_a_reply_that_still_waits<P: Platform>() {
    let crew = two_bots::<P>(true, rally);
    crew.chat.fail_next([Some(Fault::Down); 100]);
    crew.ask(GROUP, "begin");
    crew.chat.wait("the first attempt", |log| log.attempts.first().copied());
    let stop = crew.ask(GROUP, "/stop");
    crew.wait_for_ack(stop);
    // To the second bot it is only a person writing.
    crew.chat.repeat(1, stop);
    crew.chat
        .wait("the second ack", |log| log.acked.get(&(1, stop)).copied());
    crew.chat.log().faults.clear();
    crew.chat.wait_for_post(GROUP, "Nothing is running");
    let posts = settle_both(&crew);
    assert!(posts.iter().all(|(from, _)| *from == BOT), "{posts:?}");
}

pub fn an_exchange_between_agents_has_one_budget<P: Platform>() {
    let crew = two_bots_with::<P>(true, rally, |config| {
        config["budgets"]["request"]["modelCalls"] = 3.into()
    });
    crew.ask(GROUP, "begin");
    crew.chat.wait_for_post(GROUP, "is used up");
    assert_eq!(crew.model.count(), 3);
}

pub fn a_bot_that_needs_no_mention_leaves_only_what_another_will_answer<P: Platform>() {
    let crew = two_bots_with::<P>(true, echo, |config| {
        config["channels"][P::CHANNEL]["accounts"]["bot0"]["requireMention"] = false.into();
    });
    crew.chat.say_to(&[0, 1], Said::new(GROUP, OWNER, "@writer by name"));
    assert_eq!(crew.chat.wait_for_post(GROUP, "writer: by name").from, BOT);
    crew.chat
        .say_to(&[0, 1], Said::new(GROUP, OWNER, "by mention").to(WRITER));
    let posts = settle_both(&crew);
    assert_eq!(posts[1..], [(WRITER, "writer: by mention".to_owned())]);
}

pub fn a_foreign_bot_is_capped_until_a_person_writes<P: Platform>() {
    let crew = two_bots::<P>(true, echo);
    let nag = |text: &str| crew.chat.say(Said::new(GROUP, Who::Bot(BOTS), text).to(BOT));
    (0..HOPS + 3).for_each(|_| _ = nag("again"));
    let posts = crew.settle(GROUP);
    assert_eq!(
        posts.iter().filter(|post| *post == "main: again").count(),
        HOPS,
        "{posts:?}"
    );
    assert_eq!(
        posts.iter().filter(|post| post.contains(CAPPED)).count(),
        1,
        "{posts:?}"
    );
    nag("may I now");
    crew.chat.wait_for_post(GROUP, "main: may I now");
}

#[test]
fn the_word_is_passed_with_the_roles_of_who_asked_and_not_of_who_spoke_last() {
    let (gate, staff) = (Gate::new(), Who::Person(2));
    let held = gate.clone();
    let script = move |request: &Request| match request.model.as_str() {
        "main" => Answer::text(format!("@writer {}", request.last_user().rsplit(": ").next().unwrap())).after(&held),
        _ => Answer::text("drafted"),
    };
    let crew = two_bots_with::<Discord>(true, script, |config| {
        config["bindings"][1]["match"]["guildId"] = GUILD.into();
        config["bindings"][1]["match"]["roles"] = json!([STAFF_ROLE]);
    });
    crew.ask(GROUP, "for a member");
    crew.model.wait_for(|_| true);
    crew.chat.say(Said::new(GROUP, staff, "for staff").to(BOT));
    wait_until("the staff's message", || {
        crew.text(&["routing", "debug"]).contains("for staff")
    });
    gate.open();
    crew.chat.wait_for_post(GROUP, "drafted");
    assert!(
        crew.model.requests_to("writer")[0]
            .last()
            .ends_with("main: @writer for staff")
    );
}
