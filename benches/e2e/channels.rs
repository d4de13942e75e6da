//! A direct message on each chat platform's fake, until the answer is posted there.

use serde_json::Value;

use crate::{
    Row, Size,
    measure::{median_ms, timed},
    support::chat::{
        Chat, FakeChat, Platform, Said, Who, discord::Discord, feishu::Feishu, slack::Slack, telegram::Telegram,
        weixin::Weixin,
    },
    team::{ANSWER, Crew, QUESTION},
};

pub fn run(size: Size) -> Vec<Row> {
    [on::<Feishu>, on::<Discord>, on::<Telegram>, on::<Slack>, on::<Weixin>]
        .iter()
        .flat_map(|on| on(size))
        .collect()
}

/// Each message is another person's, so that no limit for one chat applies. Only the burst meets that for the bot.
fn on<P: Platform>(size: Size) -> [Row; 3] {
    let (rounds, burst) = (size.pick(9, 1), size.pick(50, 2));
    let (chat, channel) = (FakeChat::<P>::start(), P::CHANNEL);
    let people: Value = (1..=2 * rounds + burst)
        .map(|person| P::person(person as u64))
        .collect();
    let crew = Crew::new().configured(|team| {
        team.set(&format!("channels.{channel}"), chat.platform.account(0))
            .set(&format!("channels.{channel}.allowFrom"), people)
    });
    let _service = crew.home.serve();
    chat.wait("the connection", |log| (log.open[0] > 0).then_some(()));
    let mut asked = 0;
    let mut ask = |people: usize, text: &str| {
        for _ in 0..people {
            asked += 1;
            chat.say(Said::new(Chat::Direct(asked), Who::Person(asked), text));
        }
        // Notices of progress are posts too, so only answers are counted.
        let answer = |said: &&Said| matches!(said.from, Who::Bot(_)) && said.text.contains(ANSWER);
        chat.wait("the answers", |log| {
            (log.messages.iter().filter(answer).count() as u64 >= asked).then_some(())
        });
    };
    [
        Row::new(
            format!("{channel}: a turn"),
            median_ms(rounds, |_| ask(1, QUESTION)),
            "ms",
        ),
        Row::new(
            format!("{channel}: a delegation"),
            median_ms(rounds, |_| ask(1, "Delegate 1")),
            "ms",
        ),
        Row::new(
            format!("{channel}: {burst} people at once, paced"),
            timed(|| ask(burst, QUESTION)),
            "ms",
        ),
    ]
}
