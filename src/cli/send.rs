//! `send`

use std::{
    convert::Infallible,
    fs::File,
    io::{IsTerminal, Read, stderr},
    path::{Path, PathBuf},
};

use axum::http::Method;
use serde_json::json;

use super::{
    Context, Failure, Result, artifacts,
    client::{Client, parse, with_query},
    events::Events,
    host::{self, Signals},
    output,
};
use crate::{
    domain::{Address, AgentId, Ending},
    gateway::{
        approvals::ApprovalView,
        events::{EventFilter, EventView},
        files::FileView,
        requests::{FinalAnswer, Question},
        rooms::ChatView,
    },
    workspace::Blobs,
};

const ASK: &str = "/api/v1/requests";

#[derive(clap::Args)]
pub struct Args {
    /// What to ask. "-" reads it from stdin
    text: String,
    /// Ask this agent, not the coordinator
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
    /// Go on with the conversation of this name. Without it, the request stands alone
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    /// Attach a file. May be repeated
    #[arg(long, value_name = "PATH", value_hint = clap::ValueHint::FilePath)]
    file: Vec<PathBuf>,
    /// Answer with a rule-based stand-in for the model, at no cost
    #[arg(long)]
    rehearse: bool,
}

pub async fn run(cx: &Context, args: Args) -> Result {
    let text = if args.text == "-" { read_stdin()? } else { args.text };
    cx.ensure_team(false)?;
    let usable = || {
        let config = cx.config()?;
        host::require_model(&config, args.rehearse)?;
        config
            .model_note
            .iter()
            .filter(|_| !args.rehearse)
            .for_each(output::note);
        Ok(config)
    };
    let conversation = Some(args.session.unwrap_or_else(|| Address::one_off().peer));
    let id = Some(uuid::Uuid::new_v4().to_string());
    let dispatch = async |api: &Client| {
        let mut question = Question {
            id: id.clone(),
            text: text.clone(),
            agent_id: args.agent.as_ref().map(AgentId::from),
            conversation: conversation.clone(),
            files: Vec::new(),
            rehearsal: args.rehearse,
        };
        for path in &args.file {
            question.files.push(upload(api, path).await?);
        }
        let answer = ask(api, &question).await?;
        print(
            cx,
            &answer,
            &artifacts::locate(api, &cx.home(), &answer.files)
                .await
                .unwrap_or_default(),
        )
    };
    cx.dispatch(args.rehearse, &usable, dispatch)
        .await
        .map_err(|failure| match failure {
            // Whoever simply sends it again may pay twice.
            Failure::Unreachable(why) => Failure::Unreachable(format!(
                "{why}. If the request got through, it goes on at the next start: look at `clawcrew sessions list`"
            )),
            other => other,
        })
}

fn read_stdin() -> Result<String> {
    let text = std::io::read_to_string(std::io::stdin());
    let text = text.map_err(|error| Failure::invalid(format!("cannot read the text from stdin: {error}")))?;
    Ok(text
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .trim_end()
        .into())
}

async fn upload(api: &Client, path: &Path) -> Result<FileView> {
    let unusable = |why: &dyn std::fmt::Display| Failure::invalid(format!("cannot attach {}: {why}", path.display()));
    // A pipe has no size to ask for beforehand.
    let mut content = Vec::new();
    let read = File::open(path).and_then(|file| file.take(Blobs::MAX_BYTES + 1).read_to_end(&mut content));
    if read.map_err(|error| unusable(&error))? as u64 > Blobs::MAX_BYTES {
        return Err(unusable(&format_args!(
            "it is larger than {} MiB",
            Blobs::MAX_BYTES >> 20
        )));
    }
    let route = with_query("/api/v1/files", &json!({"name": path.to_string_lossy()}))?;
    parse(&api.fetch(Method::POST, &route, content).await?)
}

/// A signal stops the request, which would otherwise go on costing money with nobody to read its answer.
async fn ask(api: &Client, question: &Question) -> Result<FinalAnswer> {
    let mut signals = Signals::listen()?;
    let events = Events::open(api, EventFilter::default()).await?;
    tokio::select! {
        answer = api.post(ASK, question) => answer,
        never = show_progress(events, question) => match never {},
        () = signals.next() => {
            let stop = Question { text: "/stop".into(), conversation: question.conversation.clone(), ..Question::default() };
            tokio::select! {
                stopped = api.post::<FinalAnswer>(ASK, &stop) => Err(Failure::Failed(format!("interrupted. {}", stopped?.text))),
                () = signals.next() => Err(Failure::failed("interrupted")),
            }
        }
    }
}

/// Tells stderr what waits for an approval, and a person there also who takes which task.
async fn show_progress(mut events: Events, question: &Question) -> Infallible {
    let ours = question
        .conversation
        .as_deref()
        .map(|name| ChatView::from(Address::api(name)));
    let is_ours = |chat: &ChatView| Some(chat) == ours.as_ref();
    while let Some(event) = events.next().await {
        match event {
            EventView::Message { chat, message } if message.progress && stderr().is_terminal() && is_ours(&chat) => {
                output::note(format_args!("· {}", message.text));
            }
            EventView::Approval { approval } if approval.approved.is_none() && is_ours(&approval.chat) => {
                let ApprovalView {
                    id, agent_id, question, ..
                } = approval;
                output::note(format_args!("{agent_id} needs approval: {question}"));
                output::note(format_args!(
                    "Decide with `clawcrew approvals approve {id}` or `clawcrew approvals deny {id}`."
                ));
            }
            _ => {}
        }
    }
    std::future::pending().await
}

fn print(cx: &Context, answer: &FinalAnswer, files: &[String]) -> Result {
    if cx.json || answer.ending == Ending::Answered {
        cx.show(answer, |answer| answer.text.clone())?;
    }
    files
        .iter()
        .filter(|_| !cx.json)
        .for_each(|file| output::note(format_args!("file: {file}")));
    if answer.ending == Ending::Answered {
        Ok(())
    } else {
        Err(Failure::failed(&answer.text))
    }
}
