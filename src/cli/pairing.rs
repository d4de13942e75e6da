//! `pairing`

use super::{Context, Result};
use crate::{
    config::channel_name,
    domain::text,
    gateway::channels::{ApprovePairing, PairingView, RevokePairing},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the people who wait with a code, and those who were approved
    List { channel: Option<String> },
    /// Let the person who was given a code write to the bot
    Approve {
        /// The code, or as in OpenClaw the channel and then the code
        #[arg(value_name = "CODE", num_args = 1..=2, required = true)]
        words: Vec<String>,
    },
    /// Take back a person's approval
    Revoke { channel: String, sender_id: String },
}

pub async fn run(cx: &Context, command: Command) -> Result {
    match command {
        Command::List { channel } => {
            let mut all: Vec<PairingView> = cx.get("/api/v1/pairing").await?;
            all.retain(|pairing| {
                channel
                    .as_deref()
                    .is_none_or(|channel| channel_name(channel) == pairing.channel)
            });
            cx.show(&all, |all| match all.as_slice() {
                [] => "Nobody waits, and nobody was approved.".into(),
                all => all.iter().map(line).collect(),
            })
        }
        Command::Approve { mut words } => {
            let body = ApprovePairing {
                code: words.pop().unwrap_or_default(),
                channel: words.pop(),
            };
            let approved: PairingView = cx.post("/api/v1/pairing/approve", &body).await?;
            cx.show(&approved, |approved| format!("Approved {}.", who(approved)))
        }
        Command::Revoke { channel, sender_id } => {
            let revoked: Vec<PairingView> = cx
                .post("/api/v1/pairing/revoke", &RevokePairing { channel, sender_id })
                .await?;
            cx.show(&revoked, |revoked| {
                revoked.iter().map(|it| format!("Revoked {}.\n", who(it))).collect()
            })
        }
    }
}

fn line(pairing: &PairingView) -> String {
    format!(
        "{:8}  {}\n",
        pairing.code.as_deref().unwrap_or("approved"),
        who(pairing)
    )
}

fn who(
    PairingView {
        channel,
        account_id,
        sender_id,
        sender_name,
        ..
    }: &PairingView,
) -> String {
    let name = if sender_name == sender_id {
        String::new()
    } else {
        format!(" ({})", text::one_line(sender_name, 40))
    };
    format!("{sender_id}{name} on {channel}/{account_id}")
}
