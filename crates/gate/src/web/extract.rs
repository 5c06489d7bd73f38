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

/// A body that is declared as XML, or else JSON whatever its declared type: `curl -d` declares a form.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, State: Send + Sync> FromRequest<State> for Body<T> {
    type Rejection = WebError;

    async fn from_request(request: Request, state: &State) -> Result<Self, WebError> {
        let kind = request.headers().get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
        let is_xml = kind.split(';').next().is_some_and(|kind| kind.trim().to_ascii_lowercase().ends_with("/xml"));
        let bytes = Bytes::from_request(request, state).await;
        let bytes = bytes.map_err(|error| WebError::new(error.status(), error.body_text()))?;
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let parsed = if is_xml {
            let fields = super::xml_body::to_json(bytes);
            let parsed =
                fields.and_then(|fields| serde_path_to_error::deserialize(fields).map_err(|error| error.to_string()));
            parsed.map_err(|cause| format!("the XML body cannot be read: {cause}"))
        } else {
            axum::Json::from_bytes(bytes).map(|axum::Json(value)| value).map_err(|error| error.body_text())
        };
        parsed.map(Self).map_err(|cause| WebError::new(StatusCode::BAD_REQUEST, cause))
    }
}
