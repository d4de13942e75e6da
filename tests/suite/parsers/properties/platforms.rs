//! What chat platforms send: events, the mentions in their text, and Feishu's frames.

use clawcrew::{
    adapters::channels::{
        discord::message::read as read_discord,
        feishu::{
            content::received as read_feishu,
            frame::{Fragments, Frame as FeishuFrame},
        },
        slack::message::read as read_slack,
        telegram::message::read as read_telegram,
    },
    domain::{Identity, Received},
};
use prost::Message;
use serde_json::{Value, json};

use super::{Target, choices};

fn me() -> Identity {
    Identity {
        id: "77".into(),
        name: "crew_bot".into(),
    }
}

/// An event as Feishu's, Telegram's, Slack's and Discord's.
fn read(event: &Value) -> [Option<Received>; 4] {
    [
        read_feishu(&feishu_event(event.clone()), "a", &me()),
        read_telegram(event, &me(), "a"),
        read_slack(event, &me(), "a", &Default::default()),
        read_discord(event, &me(), "a", &Default::default()),
    ]
}

/// Feishu sends a message's content as JSON in a string.
fn feishu_event(mut message: Value) -> Value {
    if let Some(content) = message.get_mut("content") {
        *content = content.to_string().into();
    }
    let event = json!({"sender": {"sender_id": {"open_id": "ann"}}, "message": message});
    json!({"header": {"event_type": "im.message.receive_v1"}, "event": event})
}

pub const EVENTS: Target = Target {
    name: "events",
    samples: &[
        r#"{"message_id":"m","chat_type":"group","chat_id":"c","thread_id":"t","message_type":"post",
        "mentions":[{"key":"@_user_1","name":"甲","id":{"open_id":"77"}}],"content":{"zh_cn":{"title":"题","content":[[
        {"tag":"at","user_id":"@_user_1"},{"tag":"a","href":"h","text":"@_all"},{"tag":"img","image_key":"k"}]]}}}"#,
        r#"{"message_id":"m","chat_type":"p2p","message_type":"interactive","content":{"a":[{"text":"@_user_1"}]}}"#,
        r#"{"message_id":1,"chat":{"id":-2,"type":"group"},"from":{"id":3,"first_name":"A"},"text":"/a@crew_bot 😀 b",
        "entities":[{"type":"bot_command","offset":0,"length":11},{"type":"text_link","offset":12,"length":2,"url":"u"}],
        "reply_to_message":{"from":{"id":77},"caption":"c","photo":[{"file_id":"f","width":1}]}}"#,
        r#"{"ts":"1.2","user":"U","bot_id":"B","channel":"C","thread_ts":"1.1","text":"<@77> <#C|名> <!here> <h|l> &lt;",
        "attachments":[{"is_share":true,"text":"t"}],"files":[{"id":"F","size":1}]}"#,
        r#"{"id":"1","channel_id":"2","guild_id":"3","author":{"id":"4"},"content":"<@!77> <@5> <@&6> <#2>",
        "mentions":[{"id":"5","username":"u"}],"embeds":[{"type":"rich","title":"t"}],"referenced_message":{"id":"0"}}"#,
    ],
    nests: &[(
        r#"{"message_id":"m","chat_type":"p2p","message_type":"interactive","content":"#,
        "[",
        "]",
    )],
    check: |input| {
        let Ok(event) = serde_json::from_str(input) else { return };
        for message in read(&event).into_iter().flatten() {
            assert!(!message.id.is_empty() && !message.sender.id.is_empty());
            assert_eq!(serde_json::from_value::<Received>(json!(message)).unwrap(), message);
        }
    },
};

/// The input is what somebody types before the bot's name.
pub const MENTIONS: Target = Target {
    name: "mentions",
    samples: &["😀 a < b && 中 > c &lt; &amp;", "<@5> @_user_10 @all <#1|x> @crew_bot"],
    nests: &[("", "<", ">"), ("", "@_", "")],
    check: |input| {
        let typed = format!("say {input}.");
        let escaped = typed.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let entity = json!({"type": "mention", "offset": typed.encode_utf16().count(), "length": 9});
        let events = [
            json!({"message_id": "1", "chat_type": "p2p", "message_type": "text", "content": {"text": format!("{typed}@_user_1")},
                "mentions": [{"key": "@_user_1", "id": {"open_id": "77"}}]}),
            json!({"message_id": 1, "chat": {"id": 1}, "from": {"id": 1}, "text": format!("{typed}@crew_bot"), "entities": [entity]}),
            json!({"ts": "1", "user": "U", "channel": "C", "text": format!("{escaped}<@77>")}),
            json!({"id": "1", "author": {"id": "1"}, "content": format!("{typed}<@77>")}),
        ];
        // Feishu and Discord have no way to escape their own notation.
        let notations = [Some("@_"), None, None, Some("<@")];
        for (platform, (event, notation)) in events.iter().zip(notations).enumerate() {
            let message = read(event)[platform].take().unwrap();
            assert!(message.mentioned, "{event}");
            assert!(
                message.text == typed || notation.is_some_and(|it| typed.contains(it)),
                "{event}: {message:?}"
            );
        }
    },
};

/// Each line is the `message_id`, `sum` and `seq` of a stray frame. Among those comes the input itself, in fragments.
pub const FEISHU_FRAMES: Target = Target {
    name: "feishu-frames",
    samples: &[
        "a 2 0\nb 3 2\na 2 1\n中 1 0",
        "a 256 255\na 2 7\nb 18446744073709551615 -1\n\u{8}\u{1}\u{10}\u{2}*\u{2}\n\0",
    ],
    nests: &[("", "{", "|")],
    check: |input| {
        let frame = |values: &[&str], payload: &[u8]| {
            let mut frame = FeishuFrame {
                payload: Some(payload.into()),
                ..FeishuFrame::default()
            };
            for (key, value) in ["message_id", "sum", "seq"].into_iter().zip(values) {
                frame.headers.push(Default::default());
                let header = frame.headers.last_mut().unwrap();
                (header.key, header.value) = (key.into(), (*value).into());
            }
            FeishuFrame::decode(&*frame.encode_to_vec()).unwrap()
        };
        let (mut fragments, mut random) = (Fragments::default(), choices(input));
        if let Ok(mut raw) = FeishuFrame::decode(input.as_bytes()) {
            Fragments::default().join(&mut raw);
        }
        let size = input.len() / random.usize(1..8) + 1;
        let mut pieces = Vec::from_iter(input.as_bytes().chunks(size).enumerate());
        random.shuffle(&mut pieces);
        let (sum, mut strays, began) = (pieces.len().to_string(), input.lines(), std::time::Instant::now());
        while let Some((seq, piece)) = pieces.pop() {
            for stray in strays.by_ref().take(4) {
                fragments.join(&mut frame(&Vec::from_iter(stray.split(' ')), b"stray"));
            }
            let joined = fragments.join(&mut frame(&["our event", &sum, &seq.to_string()], piece));
            let expired = joined.is_none() && began.elapsed().as_secs() >= 10;
            assert!(expired || joined.as_deref() == pieces.is_empty().then_some(input.as_bytes()));
        }
    },
};
