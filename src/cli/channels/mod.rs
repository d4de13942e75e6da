//! `channels`

mod login;

use super::{Context, Failure, Result, client::segment};
use crate::{
    config::channel_name,
    domain::text,
    runtime::{AccountState, AccountStatus, ChannelStatus},
};

/// `--json` has them all.
const UNDELIVERED_SHOWN: usize = 20;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each account's health, and messages that were not delivered
    #[command(alias = "list")]
    Status,
    /// Log in to WeChat by QR code
    Login(login::Args),
    /// Connect a channel's accounts anew
    Restart {
        channel: String,
        /// Only this account
        #[arg(long, value_name = "ID")]
        account: Option<String>,
    },
}

pub async fn run(cx: &Context, command: Command) -> Result {
    match command {
        Command::Status => cx.show(&status(cx).await?, |status| match describe(status) {
            lines if lines.is_empty() => "The config has no chat channel. docs/channels.md says how to add one.".into(),
            lines => lines.join("\n"),
        }),
        Command::Login(args) => login::run(cx, args).await,
        Command::Restart { channel, account } => restart(cx, &channel_name(&channel), account.as_deref()).await,
    }
}

async fn status(cx: &Context) -> Result<ChannelStatus> {
    cx.get("/api/v1/channels").await
}

async fn restart(cx: &Context, channel: &str, only: Option<&str>) -> Result {
    let mut accounts = status(cx).await?.accounts;
    accounts.retain(|it| it.channel == channel && only.is_none_or(|only| only.eq_ignore_ascii_case(&it.account_id)));
    let Some(first) = accounts.first() else {
        return Err(Failure::failed(format!(
            "the config has no such account on {channel}: see `clawcrew channels status`"
        )));
    };
    let mut restarted = Vec::new();
    for AccountStatus { account_id, .. } in accounts.iter().filter(|it| it.state != AccountState::Off) {
        cx.post::<ChannelStatus>(
            &format!("/api/v1/channels/{}/{}/restart", segment(channel), segment(account_id)),
            &(),
        )
        .await?;
        restarted.push(format!("{channel}/{account_id}"));
    }
    if restarted.is_empty() {
        return Err(Failure::failed(describe_account(first)));
    }
    cx.show(&restarted, |names| format!("Connecting anew: {}.", names.join(", ")))
}

/// A line for each account, then for each message that was not delivered.
pub fn describe(status: &ChannelStatus) -> Vec<String> {
    let undelivered = status.undelivered.iter().take(UNDELIVERED_SHOWN).map(|message| {
        let (at, preview) = (message.at.strftime("%m-%d %H:%M UTC"), text::clip(&message.preview, 40));
        format!(
            "{}: \"{preview}\" for {}, {at}: {}",
            message.state, message.chat, message.why
        )
    });
    let more = status.undelivered.len().saturating_sub(UNDELIVERED_SHOWN);
    let more = (more > 0).then(|| format!("and {more} more: see `clawcrew channels status --json`"));
    status
        .accounts
        .iter()
        .map(describe_account)
        .chain(undelivered)
        .chain(more)
        .collect()
}

fn describe_account(account: &AccountStatus) -> String {
    let state = format!("{:?}", account.state).to_lowercase();
    let bot = account
        .bot
        .as_ref()
        .filter(|bot| !bot.is_empty())
        .map(|bot| format!(" ({bot})"))
        .unwrap_or_default();
    let remarks: String = account
        .problem
        .iter()
        .chain(&account.advice)
        .map(|remark| format!("; {remark}"))
        .collect();
    format!("{}/{}{bot} is {state}{remarks}", account.channel, account.account_id)
}
