//! axum's extractors, with their rejections in YARN's error shape.

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use serde::de::DeserializeOwned;

use super::WebError;

/// The captured segments of the path, such as an id.
pub struct Segments<T>(pub T);

impl<T: DeserializeOwned + Send, State: Send + Sync> FromRequestParts<State> for Segments<T> {
    type Rejection = WebError;

    async fn from_request_parts(parts: &mut Parts, state: &State) -> Result<Self, WebError> {
        let found = Path::from_request_parts(parts, state).await;
        found.map(|Path(value)| Self(value)).map_err(|error| WebError::new(error.status(), error.body_text()))
    }
}

/// The query string.
pub struct Parameters<T>(pub T);

impl<T: DeserializeOwned, State: Send + Sync> FromRequestParts<State> for Parameters<T> {
    type Rejection = WebError;

    async fn from_request_parts(parts: &mut Parts, _: &State) -> Result<Self, WebError> {
        let found = Query::try_from_uri(&parts.uri);
        found.map(|Query(value)| Self(value)).map_err(|error| WebError::new(error.status(), error.body_text()))
    }
}

/// A JSON body, whatever its declared type: `curl -d` declares a form.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, State: Send + Sync> FromRequest<State> for Body<T> {
    type Rejection = WebError;

    async fn from_request(request: Request, state: &State) -> Result<Self, WebError> {
        if request
            .headers()
            .get(header::CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"application/xml"))
        {
            return Err(WebError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "XML bodies are not supported; send JSON"));
        }
        let bytes = Bytes::from_request(request, state).await;
        let bytes = bytes.map_err(|error| WebError::new(error.status(), error.body_text()))?;
        let parsed = axum::Json::from_bytes(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes));
        parsed
            .map(|axum::Json(value)| Self(value))
            .map_err(|error| WebError::new(StatusCode::BAD_REQUEST, error.body_text()))
    }
}
