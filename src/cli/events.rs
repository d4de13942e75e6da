//! Following the API's events.

use axum::http::Method;
use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
};

use super::{
    Result,
    client::{Client, with_query},
};
use crate::gateway::events::{EventFilter, EventView};

pub struct Events {
    lines: BoxStream<'static, String>,
    /// The id of the event that is being read.
    coming: Option<u64>,
    /// Where to resume.
    pub last: Option<u64>,
}

impl Events {
    pub async fn open(api: &Client, filter: EventFilter) -> Result<Self> {
        let path = with_query("/api/v1/events", &filter)?;
        let bytes = api.call(Method::GET, &path, Vec::new()).await?.into_data_stream();
        let lines = FramedRead::new(
            StreamReader::new(bytes.map_err(std::io::Error::other)),
            LinesCodec::new(),
        );
        let lines = lines.scan((), |(), line| std::future::ready(line.ok())).boxed();
        Ok(Self {
            lines,
            coming: filter.after,
            last: filter.after,
        })
    }

    /// None when the service has gone. It may be cancelled.
    pub async fn next(&mut self) -> Option<EventView> {
        loop {
            match self.lines.next().await?.split_once(": ") {
                Some(("id", id)) => self.coming = id.parse().ok(),
                Some(("data", data)) => {
                    self.last = self.coming;
                    // A newer service may know more kinds of event.
                    if let Ok(event) = serde_json::from_str(data) {
                        return Some(event);
                    }
                }
                _ => {}
            }
        }
    }
}
