//! WeChat's iLink bot API, with its login and its CDN.

use std::{
    collections::{HashMap, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use aes::{
    Aes128,
    cipher::{BlockDecrypt, BlockEncrypt, KeyInit},
};
use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Abilities, BOTS, Call, Chat, Fault, File, Platform, Said, Who, World, cut, feed::Feed};

/// Message ids are too large for a float.
const MESSAGES: u64 = 7_400_000_000_000_000_000;
const KEY: u128 = 0x0011_2233_4455_6677_8899_aabb_ccdd_eeff;
const REPLIES_PER_MESSAGE: usize = 10;
const HOLD: Duration = Duration::from_secs(35);
/// What the phone shows during a login.
pub const NUMBER: &str = "4821";

pub struct Weixin {
    world: Arc<World>,
    pub feeds: [Feed; BOTS],
    /// For each bot and person: the context token of their last message, and how many replies it still allows.
    pub contexts: Mutex<HashMap<(usize, u64), (String, usize)>>,
    /// The context token of each message that was refused with `ret` -2.
    pub refused: Mutex<Vec<Value>>,
    pub expired: AtomicBool,
    /// The states that a login goes through before it is confirmed.
    pub login: Mutex<VecDeque<&'static str>>,
    /// By file key: what was announced, and then what was uploaded.
    uploads: Mutex<HashMap<String, (Value, Vec<u8>)>>,
}

impl Platform for Weixin {
    const CHANNEL: &str = "weixin";
    const CAN: Abilities = Abilities { keys: false };

    fn new(world: Arc<World>) -> Self {
        let (feeds, contexts, refused, expired, login, uploads) = Default::default();
        Self {
            world,
            feeds,
            contexts,
            refused,
            expired,
            login,
            uploads,
        }
    }

    fn account(&self, bot: usize) -> Value {
        json!({"token": token(bot), "baseUrl": self.world.url, "cdnBaseUrl": format!("{}/c2c", self.world.url)})
    }

    fn person(number: u64) -> String {
        format!("o9Cq{number}@im.wechat")
    }

    fn group_match(_number: u64) -> Value {
        panic!("WeChat has no groups")
    }

    fn deliver(&self, bot: usize, said: &Said) {
        self.feeds[bot].push(said.id, self.message(bot, said));
    }

    async fn http(self: Arc<Self>, call: Call) -> Response {
        let Some(endpoint) = call.path.trim_start_matches("/moved").strip_prefix("/ilink/bot/") else {
            return self.cdn(&call);
        };
        assert!(call.header("ilink-app-id") == "bot" && call.header("ilink-app-clientversion").parse::<u32>().is_ok());
        if endpoint == "get_qrcode_status" {
            return Json(self.login_status(&call)).into_response();
        }
        let uin = String::from_utf8(BASE64_STANDARD.decode(call.header("x-wechat-uin")).unwrap()).unwrap();
        assert!(uin.parse::<u32>().is_ok() && call.header("authorizationtype") == "ilink_bot_token");
        if endpoint == "get_bot_qrcode" {
            assert_eq!(call.query["bot_type"], "3");
            return Json(json!({"qrcode": "code+1", "qrcode_img_content": "https://liteapp.example/q/1"}))
                .into_response();
        }
        let bot = (0..BOTS).find(|&bot| call.header("authorization") == format!("Bearer {}", token(bot)));
        let Some(bot) = bot.filter(|_| !self.expired.load(Relaxed)) else {
            return Json(json!({"errcode": -14, "errmsg": "session timeout"})).into_response();
        };
        let body = call.json();
        assert!(body["base_info"]["channel_version"].is_string());
        Json(match endpoint {
            "msg/notifystart" => json!({"ret": 0}),
            "getupdates" => {
                let cursor = body["get_updates_buf"].as_str().unwrap();
                let from = if cursor.is_empty() { 0 } else { cursor.strip_prefix("at").unwrap().parse().unwrap() };
                let Some(entries) = self.feeds[bot].poll(&self.world, bot, from, HOLD).await else { return cut() };
                let cursor = entries.last().map(|(at, _)| format!("at{}", at + 1)).unwrap_or_default();
                json!({"msgs": entries.into_iter().map(|(_, message)| message).collect::<Value>(), "get_updates_buf": cursor})
            }
            "getconfig" => json!({"ret": 0, "typing_ticket": format!("ticket{}", person(&body["ilink_user_id"]))}),
            "sendtyping" => {
                let person = person(&body["ilink_user_id"]);
                assert_eq!(body["typing_ticket"], format!("ticket{person}"));
                self.world.change(|log| log.typing.push((Chat::Direct(person), body["status"] == 1)));
                json!({})
            }
            "getuploadurl" => {
                self.uploads.lock().insert(body["filekey"].as_str().unwrap().into(), (body.clone(), Vec::new()));
                json!({"upload_param": "up+load="})
            }
            "sendmessage" => return self.post(bot, &body["msg"]).await,
            _ => panic!("no such call: {endpoint}"),
        })
        .into_response()
    }
}

impl Weixin {
    /// A message that opens a new allowance of replies. Tests may alter it and push it to a feed.
    pub fn message(&self, bot: usize, said: &Said) -> Value {
        let Chat::Direct(person) = said.chat else {
            panic!("WeChat has no groups")
        };
        let context = format!("context{}", said.id);
        self.contexts
            .lock()
            .insert((bot, person), (context.clone(), REPLIES_PER_MESSAGE));
        let mut items = items(said);
        if let Some(parent) = said.reply_to {
            items[0]["ref_msg"] = json!({"message_item": self::items(self.world.log().message(parent).unwrap()).pop()});
        }
        json!({
            "message_id": MESSAGES + said.id, "from_user_id": Self::person(person), "create_time_ms": said.id,
            "group_id": "", "message_type": 1, "message_state": 2, "context_token": context, "item_list": items,
        })
    }

    fn login_status(&self, call: &Call) -> Value {
        assert!(call.method == "GET" && call.query["qrcode"] == "code+1");
        let mut states = self.login.lock();
        if states.front() == Some(&"need_verifycode") {
            if call.query.get("verify_code").is_none_or(|number| number != NUMBER) {
                return json!({"status": "need_verifycode"});
            }
            states.pop_front();
        }
        match states.pop_front() {
            Some(status) => json!({"status": status, "redirect_host": self.world.url.trim_start_matches("http://")}),
            None => json!({
                "status": "confirmed", "bot_token": token(0), "ilink_bot_id": "b0@im.bot",
                "ilink_user_id": Self::person(1), "baseurl": format!("{}/moved", self.world.url),
            }),
        }
    }

    fn cdn(&self, call: &Call) -> Response {
        assert_eq!(call.header("authorization"), "", "the token went to the CDN");
        let ticket = &call.query["encrypted_query_param"];
        if call.path == "/c2c/download" {
            let mut data = self
                .world
                .download(ticket.strip_prefix("down+").unwrap().parse().unwrap());
            let padding = 16 - data.len() % 16;
            data.extend(vec![padding as u8; padding]);
            data.chunks_mut(16)
                .for_each(|block| Aes128::new(&KEY.to_be_bytes().into()).encrypt_block(block.into()));
            return data.into_response();
        }
        assert!(call.path == "/c2c/upload" && ticket == "up+load=");
        self.uploads.lock().get_mut(&call.query["filekey"]).unwrap().1 = call.body.to_vec();
        [("x-encrypted-param", call.query["filekey"].clone())].into_response()
    }

    fn uploaded(&self, item: &Value) -> File {
        let (kind, details) = if item["type"] == 2 {
            (1, &item["image_item"])
        } else {
            (3, &item["file_item"])
        };
        let (announced, mut bytes) =
            self.uploads.lock()[details["media"]["encrypt_query_param"].as_str().unwrap()].clone();
        let key = announced["aeskey"].as_str().unwrap();
        assert_eq!(details["media"]["aes_key"], BASE64_STANDARD.encode(key));
        assert!(announced["media_type"] == kind && announced["filesize"] == bytes.len());
        let cipher = Aes128::new(&u128::from_str_radix(key, 16).unwrap().to_be_bytes().into());
        bytes
            .chunks_mut(16)
            .for_each(|block| cipher.decrypt_block(block.into()));
        bytes.truncate(bytes.len() - usize::from(*bytes.last().unwrap()));
        assert!(announced["rawsize"] == bytes.len() && announced["rawfilemd5"] == format!("{:x}", Md5::digest(&bytes)));
        File {
            name: details["file_name"].as_str().unwrap_or("image.png").into(),
            bytes,
        }
    }

    async fn post(&self, bot: usize, message: &Value) -> Response {
        assert!(message["message_type"] == 2 && message["message_state"] == 2 && message["client_id"].is_string());
        let [item] = message["item_list"].as_array().unwrap().as_slice() else {
            panic!("not one item")
        };
        let person = person(&message["to_user_id"]);
        let mut said = Said::new(
            Chat::Direct(person),
            Who::Bot(bot),
            item["text_item"]["text"].as_str().unwrap_or(""),
        );
        said.file = (item["type"] != 1).then(|| self.uploaded(item));
        assert!(said.text.encode_utf16().count() <= 4000 && said.text.is_empty() == said.file.is_some());
        match self.contexts.lock().get_mut(&(bot, person)) {
            Some((context, left @ 1..)) if message["context_token"] == *context => *left -= 1,
            _ => {
                self.refused.lock().push(message["context_token"].clone());
                self.world.change(|log| log.attempts.push(std::time::Instant::now()));
                return Json(json!({"ret": -2})).into_response();
            }
        }
        match self.world.post(said, None).await {
            Ok(id) => Json(json!({"message_id": MESSAGES + id})).into_response(),
            Err(Fault::Throttled) => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]).into_response(),
            Err(Fault::Down) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
            Err(Fault::Forbidden | Fault::TargetGone) => Json(json!({"ret": -3, "errmsg": "denied"})).into_response(),
            Err(Fault::Cut | Fault::Stall) => cut(),
        }
    }
}

fn token(bot: usize) -> String {
    format!("weixin-secret-{bot}")
}

fn person(id: &Value) -> u64 {
    let number = id
        .as_str()
        .unwrap()
        .strip_prefix("o9Cq")
        .and_then(|id| id.strip_suffix("@im.wechat"));
    number.expect("a mangled id").parse().unwrap()
}

/// An image has its key in hexadecimal, and a file has that in base64.
fn items(said: &Said) -> Vec<Value> {
    let (ticket, key) = (format!("down+{}", said.id), format!("{KEY:032x}"));
    let file = said.file.iter().map(|file| {
        if file.name.ends_with(".png") {
            return json!({"type": 2, "image_item": {"aeskey": key, "media": {"encrypt_query_param": ticket}}});
        }
        let media = json!({"encrypt_query_param": ticket, "aes_key": BASE64_STANDARD.encode(&key)});
        json!({"type": 4, "file_item": {"file_name": file.name, "len": file.bytes.len().to_string(), "media": media}})
    });
    let text = (!said.text.is_empty()).then(|| json!({"type": 1, "text_item": {"text": said.text}}));
    text.into_iter().chain(file).collect()
}
