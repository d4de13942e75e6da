//! Failures as HTTP answers. All have the one shape, which is also OpenAI's.

use std::fmt::Display;

use axum::{
    Json,
    http::{HeaderValue, Method, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{domain::text, ledger::LedgerError, store::StoreError, workspace::WorkspaceError};

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    status: StatusCode,
    code: Option<&'static str>,
    message: String,
    /// Work was started, so sending the call again would pay for it again.
    spent: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ErrorBody {
    pub error: ErrorDetail,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ErrorDetail {
    /// What failed, and what to do.
    pub message: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub code: String,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, code: None, message: message.to_string(), spent: false }
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn not_found(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub fn internal(message: impl Display) -> Self {
        tracing::error!("a call to the API failed: {message}");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }

    /// Says more exactly than the status what went wrong.
    pub fn code(self, code: &'static str) -> Self {
        Self { code: Some(code), ..self }
    }

    /// Tells clients not to send the call again by themselves.
    pub fn spent(self) -> Self {
        Self { spent: true, ..self }
    }

    pub fn status(&self) -> StatusCode {
        self.status
    }

    pub fn body(&self) -> ErrorBody {
        let kind = match self.status {
            StatusCode::UNAUTHORIZED => "authentication_error",
            StatusCode::FORBIDDEN => "permission_error",
            StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
            _ if self.spent || self.status.is_server_error() => "server_error",
            _ => "invalid_request_error",
        };
        let by_status = || self.status.canonical_reason().unwrap_or_default().to_lowercase().replace(' ', "_");
        let code = self.code.map_or_else(by_status, Into::into);
        ErrorBody { error: ErrorDetail { message: self.message.clone(), kind: kind.into(), code } }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(self.body())).into_response();
        if self.spent {
            // OpenAI's clients obey this before they look at the status.
            response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
        }
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

impl From<LedgerError> for ApiError {
    fn from(error: LedgerError) -> Self {
        let status = match error {
            LedgerError::NotFound(_) => StatusCode::NOT_FOUND,
            LedgerError::Invalid(_) => StatusCode::BAD_REQUEST,
            LedgerError::Conflict(_) | LedgerError::Stale => StatusCode::CONFLICT,
            LedgerError::Busy(_) => StatusCode::TOO_MANY_REQUESTS,
            LedgerError::DiskFull { .. } => StatusCode::INSUFFICIENT_STORAGE,
            LedgerError::Store(_) | LedgerError::Bug => return Self::internal(error),
        };
        Self::new(status, error)
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        Self::internal(error)
    }
}

impl From<WorkspaceError> for ApiError {
    fn from(error: WorkspaceError) -> Self {
        let status = match &error {
            WorkspaceError::NotFound(_) => StatusCode::NOT_FOUND,
            WorkspaceError::TooLarge { .. } => StatusCode::PAYLOAD_TOO_LARGE,
            WorkspaceError::Changed(_) => StatusCode::CONFLICT,
            WorkspaceError::Io { .. } => return Self::internal(error),
            _ => StatusCode::BAD_REQUEST,
        };
        Self::new(status, error)
    }
}

pub(super) async fn no_such_route(method: Method, uri: Uri) -> ApiError {
    ApiError::not_found(format!("there is no route {method} {}: /openapi.json lists them", text::clip(uri.path(), 200)))
}

/// Gives axum's own refusals, which are plain text or empty, our shape.
pub(super) async fn as_json(response: Response) -> Response {
    let status = response.status();
    let is_json = response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
    if is_json || status.as_u16() < 400 {
        return response;
    }
    let (parts, body) = response.into_parts();
    let said = axum::body::to_bytes(body, 4096).await.unwrap_or_default();
    let message = match status {
        StatusCode::METHOD_NOT_ALLOWED => "this route does not take that method: /openapi.json lists them".into(),
        _ => String::from_utf8_lossy(&said),
    };
    let mut response = ApiError::new(status, message).into_response();
    if let Some(allowed) = parts.headers.get(header::ALLOW) {
        response.headers_mut().insert(header::ALLOW, allowed.clone());
    }
    response
}
