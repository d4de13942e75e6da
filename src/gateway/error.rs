//! Failures as HTTP answers. All have the one shape, which is also OpenAI's.

use std::fmt::Display;

use axum::{
    extract::Request,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Gateway, Json};
use crate::{domain::text, ledger::LedgerError, ledger::RefusalKind, store::StoreError, workspace::WorkspaceError};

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
        Self {
            status,
            code: None,
            message: message.to_string(),
            spent: false,
        }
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
        Self {
            code: Some(code),
            ..self
        }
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
        let by_status = || {
            self.status
                .canonical_reason()
                .unwrap_or_default()
                .to_lowercase()
                .replace(' ', "_")
        };
        let code = self.code.map_or_else(by_status, Into::into);
        ErrorBody {
            error: ErrorDetail {
                message: self.message.clone(),
                kind: kind.into(),
                code,
            },
        }
    }

    pub(super) fn response(&self) -> Response {
        let mut response = (self.status, Json(self.body())).into_response();
        if self.spent {
            // OpenAI's clients obey this before they look at the status.
            response
                .headers_mut()
                .insert("x-should-retry", HeaderValue::from_static("false"));
        }
        if self.status == StatusCode::UNAUTHORIZED {
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        self.response()
    }
}

impl From<LedgerError> for ApiError {
    fn from(error: LedgerError) -> Self {
        let status = match error {
            LedgerError::Refused(RefusalKind::NotFound, _) => StatusCode::NOT_FOUND,
            LedgerError::Refused(RefusalKind::Invalid, _) => StatusCode::BAD_REQUEST,
            LedgerError::Refused(RefusalKind::Conflict, _) | LedgerError::Stale => StatusCode::CONFLICT,
            LedgerError::Refused(RefusalKind::Busy, _) => StatusCode::TOO_MANY_REQUESTS,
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

pub(super) fn no_such_route(request: Request, _: Gateway) -> BoxFuture<'static, Response> {
    unrouted(StatusCode::NOT_FOUND, &request, "is not a route")
}

pub(super) fn no_such_method(request: Request, _: Gateway) -> BoxFuture<'static, Response> {
    unrouted(StatusCode::METHOD_NOT_ALLOWED, &request, "has the wrong method")
}

fn unrouted(status: StatusCode, request: &Request, fault: &str) -> BoxFuture<'static, Response> {
    let (method, path) = (request.method(), text::clip(request.uri().path(), 200));
    let refusal = ApiError::new(
        status,
        format!("{method} {path} {fault}: /openapi.json lists the routes"),
    );
    Box::pin(std::future::ready(refusal.response()))
}

/// Gives the refusals of axum's extractors, which are plain text, our shape.
pub(super) async fn as_json(response: Response) -> Response {
    let status = response.status();
    if status.as_u16() < 400
        || response
            .headers()
            .get(header::CONTENT_TYPE)
            .is_some_and(|it| it == "application/json")
    {
        return response;
    }
    let said = axum::body::to_bytes(response.into_body(), 4096)
        .await
        .unwrap_or_default();
    ApiError::new(status, String::from_utf8_lossy(&said)).response()
}
