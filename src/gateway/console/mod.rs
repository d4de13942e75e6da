//! The console's files, served from the binary as they are in this folder.

use std::sync::LazyLock;

use axum::{
    extract::Path,
    http::header,
    response::{Html, IntoResponse, Response},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use sha2::{Digest, Sha256};

use super::{
    ApiError, Result,
    route::{Routes, routes},
};
use crate::domain::text;

macro_rules! embed {
    ($($path:literal),+ $(,)?) => { &[$(($path, include_str!($path))),+] };
}

const FILES: &[(&str, &str)] = embed![
    "icon.svg",
    "lib/api.mjs",
    "lib/cell.mjs",
    "lib/data.mjs",
    "lib/html.mjs",
    "lib/live.mjs",
    "lib/router.mjs",
    "lib/settings.mjs",
    "lib/team.mjs",
    "lib/words.mjs",
    "lib/zh.mjs",
    "main.mjs",
    "parts/agent.mjs",
    "parts/approval.mjs",
    "parts/controls.mjs",
    "parts/files.mjs",
    "parts/graph.mjs",
    "parts/icon.mjs",
    "parts/layout.mjs",
    "parts/markdown.mjs",
    "parts/state.mjs",
    "parts/task.mjs",
    "parts/transcript.mjs",
    "style/base.css",
    "style/parts.css",
    "style/rooms.css",
    "style/shell.css",
    "style/views.css",
    "vendor/hooks.mjs",
    "vendor/htm.mjs",
    "vendor/marked.esm.js",
    "vendor/preact.mjs",
    "views/agents/agent.mjs",
    "views/agents/editor.mjs",
    "views/agents/prompt.mjs",
    "views/agents/sessions.mjs",
    "views/agents/team.mjs",
    "views/agents/workers.mjs",
    "views/rooms/completion.mjs",
    "views/rooms/composer.mjs",
    "views/rooms/list.mjs",
    "views/rooms/log.mjs",
    "views/rooms/messages.mjs",
    "views/rooms/room.mjs",
    "views/routing/channels.mjs",
    "views/routing/decision.mjs",
    "views/routing/routing.mjs",
    "views/settings.mjs",
    "views/shell.mjs",
    "views/sign-in.mjs",
    "views/tasks/board.mjs",
    "views/tasks/requests.mjs",
    "views/tasks/task.mjs",
    "views/tasks/timeline.mjs",
    "views/usage/plot.mjs",
    "views/usage/usage.mjs",
    "views/workflows/hub.mjs",
    "views/workflows/run.mjs",
    "views/workflows/runs.mjs",
    "views/workflows/schedules.mjs",
];

/// With these, a page can run only our files, reach only our routes, and never turn a string into markup.
const POLICY: &str = "default-src 'none'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

struct Page {
    /// Of all files. It is part of their paths, so browsers may keep them for good.
    version: String,
    html: String,
    policy: String,
}

static PAGE: LazyLock<Page> = LazyLock::new(|| {
    let version = format!("{:x}", text::digest(FILES.iter().map(|(_, content)| *content)));
    let scripts = FILES.iter().filter(|(path, _)| path.ends_with("js"));
    let preloads: String =
        scripts.map(|(path, _)| format!("<link rel=\"modulepreload\" href=\"/console/VERSION/{path}\">\n")).collect();
    let html = include_str!("index.html").replace("</head>", &format!("{preloads}</head>"));
    let html = html.replace("VERSION", &version).replace("\r\n", "\n");
    // An import map can only be inline, so the policy names it by its hash.
    let map = html.split_once("<script type=\"importmap\">").and_then(|(_, rest)| rest.split_once("</script>"));
    let hash = STANDARD.encode(Sha256::digest(map.unwrap_or_default().0));
    Page { version, policy: format!("{POLICY}; script-src 'self' 'sha256-{hash}'"), html }
});

pub(super) const PUBLIC: Routes = routes![show_console, show_console_file];

/// Gives the console's page.
#[utoipa::path(get, path = "/", security(()), responses((status = 200, content_type = "text/html")))]
async fn show_console() -> Response {
    let headers = [(header::CONTENT_SECURITY_POLICY, PAGE.policy.as_str()), (header::REFERRER_POLICY, "no-referrer")];
    (headers, Html(PAGE.html.as_str())).into_response()
}

/// Gives a file that the console's page names.
#[utoipa::path(get, path = "/console/{version}/{*path}", security(()),
    params(("version" = String, Path), ("path" = String, Path)),
    responses((status = 200, description = "A script, a style sheet or an icon.")))]
async fn show_console_file(Path((version, path)): Path<(String, String)>) -> Result<Response> {
    let found = FILES.iter().find(|(name, _)| *name == path).filter(|_| version == PAGE.version);
    let (_, content) = found.ok_or_else(|| ApiError::not_found("the console has no such file: reload the page"))?;
    let kind = match path.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CACHE_CONTROL, "max-age=31536000, immutable"),
        (header::CONTENT_SECURITY_POLICY, POLICY),
    ];
    Ok((headers, *content).into_response())
}
