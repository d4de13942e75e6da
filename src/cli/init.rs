//! `init`

use serde_json::json;

use super::{Context, Result};
use crate::config::example;

pub fn run(cx: &Context) -> Result {
    let written = example::write_team(&cx.config_path)?;
    let config = cx.config_path.display();
    cx.show(
        &json!({"config": cx.config_path, "written": written}),
        |_| match written.len() {
            0 => format!("{config} is already there. Nothing was changed."),
            count => {
                format!(
                    "Wrote {count} files of the example team. Its config is {config}.\nRun `clawcrew` to talk to it."
                )
            }
        },
    )
}
