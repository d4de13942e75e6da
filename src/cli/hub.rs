//! `hub`. The boards are plain folders, so these need neither the service nor the store.

use serde_json::json;

use super::{Context, Result, table::table};
use crate::hub::{Board, FileInfo};

#[derive(clap::Args)]
pub struct Args {
    /// One chat's board, as `hub boards` names it
    #[arg(long, global = true, default_value = "shared")]
    board: String,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the files, oldest first
    #[command(alias = "list")]
    Ls,
    /// Print a file
    #[command(alias = "cat")]
    Show { file: String },
    /// Move all files aside
    Clear,
    /// Bring back what was last cleared
    Restore,
    /// List the boards
    Boards,
}

pub fn run(cx: &Context, args: Args) -> Result {
    let board = Board::named(&cx.home(), &args.board)?;
    let count = |verb: &str, files: usize| cx.show(&json!({verb: files}), |_| format!("Files {verb}: {files}"));
    match args.action.unwrap_or(Action::Ls) {
        Action::Ls => cx.show(&board.list()?, |files| list(files)),
        Action::Show { file } => {
            let text = board.read(&file)?;
            cx.show(&json!({"text": text, "versions": board.versions(&file)?}), |_| {
                text.clone()
            })
        }
        Action::Clear => count("cleared", board.clear()?),
        Action::Restore => count("restored", board.restore()?),
        Action::Boards => cx.show(
            &Vec::from_iter(Board::all(&cx.home()).into_iter().map(|it| it.id)),
            |ids| ids.join("\n"),
        ),
    }
}

fn list(files: &[FileInfo]) -> String {
    let row = |it: &FileInfo| {
        [
            it.name.clone(),
            it.agent.clone().unwrap_or_default(),
            it.bytes.to_string(),
            format!("{:.0}", it.modified),
        ]
    };
    if files.is_empty() {
        "The hub is empty.".into()
    } else {
        table(&["FILE", "AGENT", "BYTES", "CHANGED"], files.iter().map(row))
    }
}
