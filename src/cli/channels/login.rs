//! `channels login`: connects a WeChat account by QR code.

use qrcode::{QrCode, render::unicode::Dense1x2};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::{
    adapters::channels::weixin::{Login, Step, platform::PLATFORM},
    cli::{Context, Failure, Result, client::segment, output},
    config::{Account, Config, channel_name},
    gateway::presence::Presence,
};

/// The only platform that has a login.
const CHANNEL: &str = PLATFORM.name;

#[derive(clap::Args)]
pub struct Args {
    /// Only WeChat logs in; the other channels take a token in the config
    #[arg(long, default_value = CHANNEL)]
    channel: String,
    /// The account, if there are several
    #[arg(long, value_name = "ID")]
    account: Option<String>,
}

pub async fn run(cx: &Context, args: Args) -> Result {
    let config = cx.config()?;
    let account = choose(&config, &args)?;
    let connection = account
        .connection
        .as_ref()
        .map_err(|why| Failure::invalid(format!("the account is off: {why}")))?;
    let mut login = Login::new(connection, &cx.home(), &account.id).map_err(Failure::invalid)?;
    let mut typed = BufReader::new(tokio::io::stdin()).lines();
    let person = loop {
        match login.next().await? {
            Step::Scan(link) => output::note(format_args!(
                "{}\nScan this with WeChat, or open {link}",
                picture(&link)?
            )),
            Step::Verify { was_wrong } => {
                output::note(if was_wrong {
                    "That was not it. Try again:"
                } else {
                    "Type the number on your phone:"
                });
                let no_input = || Failure::failed("WeChat asks for a number, and there is no input to read it from");
                login.verify(&typed.next_line().await?.ok_or_else(no_input)?);
            }
            Step::Done { person } => break person,
        }
    };
    if Presence::find(&cx.home()).is_some() {
        let restart = format!("/api/v1/channels/{CHANNEL}/{}/restart", segment(&account.id));
        if let Err(failure) = cx.post::<Value>(&restart, &()).await {
            output::note(format_args!(
                "Run `clawcrew channels restart {CHANNEL}` to use the login: {}",
                failure.message()
            ));
        }
    }
    cx.show(&json!({"channel": CHANNEL, "accountId": account.id, "senderId": person}), |_| {
        format!(
            "Logged in. To let yourself in, add \"{person}\" to allowFrom, or write to the bot and approve its code."
        )
    })
}

fn choose<'a>(config: &'a Config, args: &Args) -> Result<&'a Account> {
    if channel_name(&args.channel) != CHANNEL {
        return Err(Failure::invalid(format!(
            "only {CHANNEL} has a login; other channels take a token in the config"
        )));
    }
    let accounts: Vec<&Account> = config
        .accounts
        .iter()
        .map(AsRef::as_ref)
        .filter(|it: &&Account| it.channel == CHANNEL)
        .collect();
    if accounts.is_empty() {
        return Err(Failure::invalid(format!(
            "first add `channels: {{ {CHANNEL}: {{ enabled: true }} }}` to the config"
        )));
    }
    let is_meant = |account: &&Account| {
        args.account
            .as_ref()
            .map_or(account.is_default, |id| account.id == id.to_lowercase())
    };
    accounts.iter().copied().find(is_meant).ok_or_else(|| {
        let ids: Vec<&str> = accounts.iter().map(|account| account.id.as_str()).collect();
        Failure::invalid(format!(
            "name one of the config's accounts with --account: {}",
            ids.join(", ")
        ))
    })
}

/// Drawn for a dark terminal, on which what is printed is the light part.
fn picture(text: &str) -> Result<String> {
    Ok(QrCode::new(text)?
        .render()
        .dark_color(Dense1x2::Light)
        .light_color(Dense1x2::Dark)
        .build())
}
