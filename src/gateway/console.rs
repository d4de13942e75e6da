//! The routes that serve the console.

use axum::{
    extract::Path,
    http::header,
    response::{Html, IntoResponse, Response},
};

use super::{
    ApiError, Result,
    route::{Routes, routes},
};
use crate::console::{self, PAGE, POLICY};

pub(super) const PUBLIC: Routes = routes![show_console, show_console_file];

/// Gives the console's page.
#[utoipa::path(get, path = "/", security(()), responses((status = 200, content_type = "text/html")))]
async fn show_console() -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, PAGE.policy.as_str()),
        (header::REFERRER_POLICY, "no-referrer"),
    ];
    (headers, Html(PAGE.html.as_str())).into_response()
}

/// Gives a file that the console's page names.
#[utoipa::path(get, path = "/console/{version}/{*path}", security(()),
    params(("version" = String, Path), ("path" = String, Path)),
    responses((status = 200, description = "A script, a style sheet or an icon.")))]
async fn show_console_file(Path((version, path)): Path<(String, String)>) -> Result<Response> {
    let found = console::file(&path).filter(|_| version == PAGE.version);
    let content = found.ok_or_else(|| ApiError::not_found("the console has no such file: reload the page"))?;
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
    Ok((headers, content).into_response())
}
