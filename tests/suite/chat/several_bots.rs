//! One bot for each agent in a group, and other people's bots.

use serde_json::json;

use super::crew::*;
use crate::support::{
    chat::{BOTS, Platform, Said, Who},
    model::{Answer, Request},
};

const WRITER: Who = Who::Bot(1);
const HOPS: usize = 3;
const CAPPED: &str = "turns in a row";

/// `main` is the first bot and `writer` the second. Bots may write to them, so that a forwarded message would count.
fn two_bots<P: Platform>(may_talk: bool, script: impl FnMut(&Request) -> Answer + Send + 'static) -> Crew<P> {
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
    })
}

/// Who posted what, once both bots have answered a later message.
fn settle_both<P: Platform>(crew: &Crew<P>) -> Vec<(Who, String)> {
    crew.chat.say_to(&[0, 1], Said::new(GROUP, OWNER, SETTLE).to(BOT).to(WRITER));
    let settled = |post: &Said| post.text.contains(SETTLE);
    let posts = crew
        .chat
        .wait("both bots", |log| Some(log.posts(GROUP)).filter(|it| it.iter().filter(|it| settled(it)).count() == 2));
    posts.into_iter().filter(|post| !settled(post)).map(|post| (post.from, post.text)).collect()
}

pub fn a_message_to_two_bots_is_answered_once_by_each<P: Platform>() {
    let crew = two_bots::<P>(true, |request| match request.last().lines().last().unwrap() {
        line if line.contains(SETTLE) => Answer::text(SETTLE),
        _ => Answer::text(format!("{} here", request.model)),
    });
    crew.chat.say_to(&[0, 1], Said::new(GROUP, OWNER, "roll call").to(BOT).to(WRITER));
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
    crew.chat.say_to(&[0, 1], Said::new(GROUP, OWNER, "we need a post").to(BOT));
    crew.chat.wait_for_post(GROUP, "drafted");
    assert_eq!(settle_both(&crew), [(BOT, "@Robot1 please draft it".into()), (WRITER, "drafted".into())]);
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
    assert_eq!(crew.model.requests_to("writer")[0].last().matches("please draft it").count(), 1);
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
    assert_eq!(settle_both(&crew).len(), 1 + HOPS + 1, "the answer, the bots' turns and the notice");
}

pub fn stop_ends_an_exchange_between_agents<P: Platform>() {
    let hangs = |request: &Request| request.model == "writer" && request.last().ends_with("ping");
    let crew = two_bots::<P>(true, move |request| if hangs(request) { Answer::hang() } else { rally(request) });
    crew.ask(GROUP, "begin");
    crew.model.wait_for(hangs);
    crew.ask(GROUP, "/stop");
    crew.model.wait_for_open(0);
    let posts = settle_both(&crew);
    assert!(posts.len() == 2 && posts[1].1.starts_with("Stopped 1 request"), "{posts:?}");
}

pub fn a_foreign_bot_is_capped_until_a_person_writes<P: Platform>() {
    let crew = two_bots::<P>(true, echo);
    let nag = |text: &str| crew.chat.say(Said::new(GROUP, Who::Bot(BOTS), text).to(BOT));
    (0..HOPS + 3).for_each(|_| _ = nag("again"));
    let posts = crew.settle(GROUP);
    assert_eq!(posts.iter().filter(|post| *post == "main: again").count(), HOPS, "{posts:?}");
    assert_eq!(posts.iter().filter(|post| post.contains(CAPPED)).count(), 1, "{posts:?}");
    nag("may I now");
    crew.chat.wait_for_post(GROUP, "main: may I now");
}
