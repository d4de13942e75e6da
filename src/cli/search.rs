//! `search`

use super::{
    Context, Result,
    client::with_query,
    table::{table, time, word},
};
use crate::{
    gateway::search::{HitView, SearchFilter},
    search::Query,
};

/// Characters of a hit that a row shows.
const SHOWN_CHARS: usize = 80;

#[derive(clap::Args)]
pub struct Args {
    /// What a hit must hold, in any order
    #[arg(required = true)]
    words: Vec<String>,
    /// How many hits to list
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,
    /// Go on after the page that ended with this cursor
    #[arg(long, value_name = "CURSOR")]
    before: Option<u64>,
}

pub async fn run(cx: &Context, args: Args) -> Result {
    let filter = SearchFilter {
        q: args.words.join(" "),
        limit: Some(args.limit),
        before: args.before,
    };
    let hits: Vec<HitView> = cx.get(&with_query("/api/v1/search", &filter)?).await?;
    cx.show(&hits, |hits| {
        let Some(last) = hits.last() else {
            return "Nothing holds all of those words.".into();
        };
        let query = Query::new(&filter.q);
        let rows = hits.iter().map(|hit| {
            let (id, chat) = (
                hit.id.clone().unwrap_or_default(),
                format!("{}:{}", hit.chat.channel, hit.chat.peer),
            );
            [
                id,
                word(&hit.kind),
                time(hit.at),
                chat,
                hit.sender.clone(),
                query.excerpt(&hit.text, SHOWN_CHARS),
            ]
        });
        let list = table(&["ID", "KIND", "WHEN", "CHAT", "FROM", "TEXT"], rows);
        if hits.len() < args.limit {
            list
        } else {
            format!("{list}\nFor older ones, add --before {}", last.cursor)
        }
    })
}
