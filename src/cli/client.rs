//! Calls to the API, in another process or in this one.

use axum::{
    Router,
    body::{Body, Bytes},
    http::{Method, Request, StatusCode, header},
};
use serde::{Serialize, de::DeserializeOwned};
use tower::ServiceExt;

use super::{Failure, Result};
use crate::{
    gateway::{ErrorBody, presence::Presence},
    net,
};

#[derive(Clone)]
pub enum Client {
    Local(Router),
    Remote(Presence),
}

impl Client {
    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        parse(&self.fetch(Method::GET, path, Vec::new()).await?)
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        parse(&self.fetch(Method::POST, path, serde_json::to_vec(body)?).await?)
    }

    /// The whole body of a good answer.
    pub async fn fetch(&self, method: Method, path: &str, body: Vec<u8>) -> Result<Bytes> {
        whole(self.call(method, path, body).await?).await
    }

    /// The body of a good answer, as it arrives.
    pub async fn call(&self, method: Method, path: &str, body: Vec<u8>) -> Result<Body> {
        let (status, body) = match self {
            Self::Local(router) => {
                let request = Request::builder()
                    .method(method)
                    .uri(path)
                    .header(header::CONTENT_TYPE, JSON);
                let Ok(response) = router.clone().oneshot(request.body(Body::from(body))?).await;
                (response.status(), response.into_body())
            }
            Self::Remote(service) => {
                let url = format!("{}{path}", service.url());
                // The token is for this machine alone, whatever address the service is bound to.
                let request = net::builder(&url)
                    .no_proxy()
                    .build()?
                    .request(method, url)
                    .bearer_auth(&service.token);
                let response = request.header(header::CONTENT_TYPE, JSON).body(body).send().await;
                let lost = |error| Failure::Unreachable(format!("no answer from {service}: {}", net::describe(error)));
                let response = response.map_err(lost)?;
                (response.status(), Body::from_stream(response.bytes_stream()))
            }
        };
        if status.is_success() {
            return Ok(body);
        }
        let why = whole(body).await.and_then(|bytes| parse::<ErrorBody>(&bytes));
        let why = why.map_or_else(|_| status.to_string(), |body| body.error.message);
        Err(if status == StatusCode::BAD_REQUEST {
            Failure::Invalid(why)
        } else {
            Failure::Failed(why)
        })
    }
}

const JSON: &str = "application/json";

async fn whole(body: Body) -> Result<Bytes> {
    Ok(axum::body::to_bytes(body, usize::MAX).await?)
}

pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|error| {
        Failure::failed(format!(
            "the service's answer cannot be read ({error}): if it is another version, restart it"
        ))
    })
}

/// Text as one part of a path.
pub fn segment(text: impl ToString) -> String {
    url::form_urlencoded::byte_serialize(text.to_string().as_bytes())
        .collect::<String>()
        .replace('+', "%20")
}

/// A path with a query made of the fields of `filter` that are set.
pub fn with_query(path: &str, filter: &impl Serialize) -> Result<String> {
    let fields: serde_json::Map<_, _> = serde_json::from_value(serde_json::to_value(filter)?)?;
    let pairs = fields.iter().filter(|(_, value)| !value.is_null());
    let pairs = pairs.map(|(key, value)| (key, value.as_str().map_or_else(|| value.to_string(), Into::into)));
    Ok(format!(
        "{path}?{}",
        url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(pairs)
            .finish()
    ))
}
