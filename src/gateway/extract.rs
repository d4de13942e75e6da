//! Bodies, names and page sizes.

use std::fmt::Display;

use axum::{
    body::Body,
    extract::{FromRequest, Request},
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::{Serialize, de::DeserializeOwned};

use super::{ApiError, Gateway, MAX_BODY_BYTES, Result};
use crate::{
    domain::text,
    store::incoming::{Incoming, IncomingError, Place},
};

const BOM: &[u8] = "\u{feff}".as_bytes();
/// Rows in one page of a list, at most.
const MAX_PAGE: usize = 10_000;
/// Characters in a name or id that a caller makes up, at most. They become keys in the store.
const MAX_NAME: usize = 200;

/// A JSON body of up to `LIMIT` bytes, whatever its content type says. An error names the key at fault.
pub struct JsonBody<T, const LIMIT: usize = MAX_BODY_BYTES>(pub T);

impl<T: DeserializeOwned, const LIMIT: usize> FromRequest<Gateway> for JsonBody<T, LIMIT> {
    type Rejection = ApiError;

    async fn from_request(request: Request, gateway: &Gateway) -> Result<Self> {
        let bytes = body(gateway, request, LIMIT as u64)
            .await?
            .into_memory()
            .await
            .map_err(ApiError::internal)?;
        let mut json = serde_json::Deserializer::from_slice(bytes.strip_prefix(BOM).unwrap_or(&bytes));
        let value = serde_path_to_error::deserialize(&mut json).map_err(|error| unexpected(&error))?;
        json.end().map_err(|error| unexpected(&error))?;
        Ok(Self(value))
    }
}

fn unexpected(why: &dyn Display) -> ApiError {
    ApiError::invalid(format!(
        "the body is not the JSON expected: {}",
        text::clip(&why.to_string(), 300)
    ))
}

/// A JSON answer. axum's has a writer of its own, for which every view's serializer would be compiled once more.
pub struct Json<T>(pub T);

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        json_response(serde_json::to_vec(&self.0))
    }
}

fn json_response(json: serde_json::Result<Vec<u8>>) -> Response {
    let kind = [(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))];
    json.map_or_else(
        |error| ApiError::internal(error).response(),
        |json| (kind, Body::from(json)).into_response(),
    )
}

/// A whole body. One that says it is too large is refused unread.
pub async fn body(gateway: &Gateway, request: Request, limit: u64) -> Result<Incoming> {
    let too_large = || {
        ApiError::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the body is over this route's limit of {} MiB", limit >> 20),
        )
    };
    let length = request
        .headers()
        .get(header::CONTENT_LENGTH)
        .and_then(|it| it.to_str().ok()?.parse::<u64>().ok());
    if length.is_some_and(|length| length > limit) {
        return Err(too_large());
    }
    let place = Place::of(&gateway.config());
    Incoming::receive(request.into_body().into_data_stream(), limit, &place)
        .await
        .map_err(|error| {
            let status = match error {
                IncomingError::TooLarge => return too_large(),
                IncomingError::Stalled => StatusCode::REQUEST_TIMEOUT,
                IncomingError::Cut(_) => StatusCode::BAD_REQUEST,
                IncomingError::DiskFull => StatusCode::INSUFFICIENT_STORAGE,
                IncomingError::Disk(_) => return ApiError::internal(format_args!("the body {error}")),
            };
            ApiError::new(status, format!("the body {error}"))
        })
}

/// The size of a page: what the caller asked for, within reason.
pub fn page_size(limit: Option<usize>, default: usize) -> usize {
    limit.unwrap_or(default).min(MAX_PAGE)
}

/// Checks a name or id that the caller made up. `what` is its field.
pub fn name<'a>(what: &str, name: &'a str) -> Result<&'a str> {
    if name.trim().is_empty() || text::head(name, MAX_NAME) != name || name.contains(char::is_control) {
        return Err(ApiError::invalid(format!(
            "{what} must be one line of 1 to {MAX_NAME} characters"
        )));
    }
    Ok(name)
}
