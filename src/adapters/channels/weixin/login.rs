//! Logging in by QR code, and the file that keeps the result.

use std::{
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::Api;
use crate::{
    adapters::channels::{Failure, wire::Fields},
    config::{Connection, Home},
};

const MAX_CODES: u32 = 3;
const MAX_FAILED_POLLS: u32 = 5;
const BETWEEN_POLLS: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum LoginError {
    #[error("cannot log in to WeChat: {0}")]
    Platform(#[from] Failure),
    #[error("none of {MAX_CODES} QR codes was confirmed in time; run the command again")]
    Expired,
    #[error("WeChat says that this phone is connected already, and gave no new token; any saved login is unchanged")]
    AlreadyBound,
    #[error("the account has a `token` in the config, which would be used instead of a login; remove it first")]
    HasToken,
    #[error("WeChat's answer has no {0}; run the command again")]
    Incomplete(&'static str),
    #[error("cannot save the login to {}: {source}", path.display())]
    Save { path: PathBuf, source: io::Error },
}

/// What the person at the terminal must see or do next.
#[derive(Debug, PartialEq)]
pub enum Step {
    /// Show this text as a QR code.
    Scan(String),
    /// Ask for the number on the phone, and give it to [`Login::verify`].
    Verify { was_wrong: bool },
    /// The login is saved. `person` is the id of whoever scanned the code.
    Done { person: String },
}

pub struct Login {
    connection: Connection,
    file: PathBuf,
    /// The id of the QR code that is showing.
    code: Option<String>,
    codes_shown: u32,
    /// Where WeChat sent us to poll.
    redirect: String,
    number: Option<String>,
}

impl Login {
    pub fn new(connection: &Connection, home: &Home, account: &str) -> Result<Self, LoginError> {
        if !connection.bot.credentials().is_empty() {
            return Err(LoginError::HasToken);
        }
        let (connection, file) = (connection.clone(), Saved::path(home, account));
        Ok(Self {
            connection,
            file,
            code: None,
            codes_shown: 0,
            redirect: String::new(),
            number: None,
        })
    }

    pub fn verify(&mut self, number: &str) {
        self.number = Some(number.trim().into());
    }

    /// Waits until there is something to show or ask.
    pub async fn next(&mut self) -> Result<Step, LoginError> {
        let Some(code) = self.code.clone() else {
            return self.new_code().await;
        };
        loop {
            let answer = self.status(&code).await?;
            match answer.text("status") {
                "confirmed" => return self.save(&answer),
                "binded_redirect" => return Err(LoginError::AlreadyBound),
                "need_verifycode" => {
                    return Ok(Step::Verify {
                        was_wrong: self.number.take().is_some(),
                    });
                }
                "expired" | "verify_code_blocked" => return self.new_code().await,
                "scaned" => self.number = None,
                "scaned_but_redirect" => {
                    let scheme = self
                        .connection
                        .base_url
                        .as_deref()
                        .and_then(|base| base.split_once("://"));
                    let scheme = scheme.map_or("https", |(scheme, _)| scheme);
                    self.redirect = answer
                        .id("redirect_host")
                        .map(|host| format!("{scheme}://{host}"))
                        .unwrap_or_default();
                }
                _ => {}
            }
            tokio::time::sleep(BETWEEN_POLLS).await;
        }
    }

    async fn new_code(&mut self) -> Result<Step, LoginError> {
        if self.codes_shown == MAX_CODES {
            return Err(LoginError::Expired);
        }
        // Naming the saved token would make WeChat keep it, and it is usually the one that has expired.
        let api = Api::new(&self.connection);
        let answer = api
            .call("get_bot_qrcode?bot_type=3", json!({"local_token_list": []}))
            .await?;
        self.code = Some(answer.id("qrcode").ok_or(LoginError::Incomplete("QR code"))?);
        (self.codes_shown, self.number, self.redirect) = (self.codes_shown + 1, None, String::new());
        answer
            .id("qrcode_img_content")
            .map(Step::Scan)
            .ok_or(LoginError::Incomplete("QR code"))
    }

    async fn status(&self, code: &str) -> Result<Value, Failure> {
        let api = Api::new(&self.connection).moved_to(&self.connection, &self.redirect)?;
        let mut query = vec![("qrcode", code)];
        query.extend(self.number.as_deref().map(|number| ("verify_code", number)));
        // Gateways on the way cut long polls.
        for _ in 1..MAX_FAILED_POLLS {
            match api.login_status(&query).await {
                Err(Failure::Unknown(_) | Failure::Unavailable(_)) => tokio::time::sleep(BETWEEN_POLLS).await,
                outcome => return outcome,
            }
        }
        api.login_status(&query).await
    }

    fn save(&self, answer: &Value) -> Result<Step, LoginError> {
        let saved = Saved {
            token: answer.id("bot_token").ok_or(LoginError::Incomplete("token"))?,
            bot: answer.id("ilink_bot_id").ok_or(LoginError::Incomplete("bot id"))?,
            base_url: answer.text("baseurl").into(),
        };
        Api::new(&self.connection).moved_to(&self.connection, &saved.base_url)?;
        saved.write(&self.file).map_err(|source| LoginError::Save {
            path: self.file.clone(),
            source,
        })?;
        Ok(Step::Done {
            person: answer.text("ilink_user_id").into(),
        })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Saved {
    pub token: String,
    pub bot: String,
    pub base_url: String,
}

impl Saved {
    pub fn path(home: &Home, account: &str) -> PathBuf {
        let account: String = url::form_urlencoded::byte_serialize(account.as_bytes()).collect();
        home.root().join("logins").join(format!("weixin-{account}.json"))
    }

    pub async fn read(path: &Path) -> Result<Self, String> {
        match tokio::fs::read(path).await {
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(|_| format!("{} is damaged", path.display())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err("this account is not logged in".into()),
            Err(error) => Err(format!("cannot read {}: {error}", path.display())),
        }
    }

    /// Whole or not at all, and readable by its owner only, as a temporary file is from the start.
    fn write(&self, path: &Path) -> io::Result<()> {
        let folder = path.parent().unwrap_or(path);
        std::fs::create_dir_all(folder)?;
        crate::store::replace_file(path, serde_json::to_vec_pretty(self)?)
    }
}
