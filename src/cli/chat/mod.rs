//! `chat`: a room in the terminal. It is a client of the API, whether the team runs here or in a service.

mod editor;
mod interactive;
mod piped;
mod room;
mod screen;
mod style;

use std::io::{IsTerminal, stderr, stdin, stdout};

use self::room::Room;
use super::{
    Context, Result,
    client::Client,
    context::Holder,
    host::{self, Service, Signals},
    output,
};
use crate::gateway::{presence::Role, sign_in::SignInLink, status::StatusView};

#[derive(Default, clap::Args)]
pub struct Args {
    /// The room to join. It is made on first use [default: general]
    #[arg(long, value_name = "NAME")]
    room: Option<String>,
    /// What the team calls you [default: $USER]
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// Answer with a rule-based stand-in for the model, at no cost
    #[arg(long)]
    rehearse: bool,
    /// The port, in place of gateway.port, if no service runs yet. One that is taken gives way to a free one
    #[arg(long)]
    port: Option<u16>,
}

pub async fn run(cx: &Context, args: Args) -> Result {
    cx.ensure_team(true)?;
    let config = cx.config();
    let rehearse = args.rehearse || config.as_ref().is_ok_and(|config| host::no_model(config).is_some());
    let holder = cx.lasting_holder(rehearse, &|| config.clone()).await?;
    let mut signals = Signals::listen()?;
    let (api, host) = match holder {
        Holder::Other(service) => (Client::Remote(service), None),
        Holder::Us(runtime) => {
            let host = Service::start(runtime, Role::Chat, args.port).await?;
            (host.client(), Some(host))
        }
    };
    let user = || std::env::var("USER").ok().filter(|user| !user.trim().is_empty());
    let mut room = Room {
        api,
        home: cx.home(),
        name: args.room.unwrap_or_else(|| "general".into()),
        sender: args.name.or_else(user).unwrap_or_else(|| "operator".into()),
        rehearse: args.rehearse,
    };
    let result = tokio::select! {
        result = talk(cx, &mut room) => result,
        () = signals.next() => Ok(()),
    };
    if let Some(host) = host {
        if room
            .status()
            .await
            .is_ok_and(|status| status.open_requests + status.open_tasks > 0)
        {
            output::note("Unfinished work goes on the next time that clawcrew runs. Ctrl-C leaves at once.");
        }
        tokio::select! {
            () = host.stop() => {}
            () = signals.next() => {}
        }
    }
    result
}

async fn talk(cx: &Context, room: &mut Room) -> Result {
    let status = room.status().await?;
    let link: SignInLink = room.api.post(SignInLink::PATH, &()).await?;
    let mut remarks = remarks(&status, room.rehearse);
    let draws = std::env::var("TERM").map_or(true, |term| term != "dumb");
    if stdin().is_terminal() && stdout().is_terminal() && draws && !cx.json {
        remarks.push(link.describe(true));
        interactive::run(room, &status, &remarks).await
    } else {
        remarks.push(link.describe(stderr().is_terminal()));
        remarks.iter().for_each(output::note);
        piped::run(room, cx.json).await
    }
}

/// What a person should know before they say anything.
fn remarks(status: &StatusView, rehearse: bool) -> Vec<String> {
    let model = match (status.rehearsal || rehearse, &status.model_problem) {
        (true, Some(problem)) => Some(format!("Rehearsing with a stand-in, because {problem}")),
        (true, None) => Some("Rehearsing: a stand-in answers, and no model is called.".into()),
        (false, problem) => problem.clone().or_else(|| status.model_note.clone()),
    };
    let told = |warning: &String| {
        status
            .model_problem
            .as_ref()
            .is_some_and(|problem| warning.ends_with(problem))
    };
    let warnings =
        (!status.warnings.iter().all(told)).then(|| "The config has warnings: `clawcrew check` lists them.".into());
    model
        .into_iter()
        .chain(warnings)
        .chain(status.config_error.clone())
        .collect()
}
