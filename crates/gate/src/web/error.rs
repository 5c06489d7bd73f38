//! Errors in the shape that YARN's REST clients parse.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use heddle_model::{ParseIdError, Refusal, RefusalKind};
use serde_json::json;

/// A status and a message, sent as YARN's `RemoteException`. A redirect's message is where to go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WebError {
    pub status: StatusCode,
    pub message: String,
}

impl WebError {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    fn java_class(&self) -> (&'static str, &'static str) {
        match self.status {
            StatusCode::BAD_REQUEST => ("org.apache.hadoop.yarn.webapp", "BadRequestException"),
            StatusCode::FORBIDDEN => ("org.apache.hadoop.yarn.webapp", "ForbiddenException"),
            StatusCode::NOT_FOUND => ("org.apache.hadoop.yarn.webapp", "NotFoundException"),
            StatusCode::NOT_IMPLEMENTED => ("java.lang", "UnsupportedOperationException"),
            _ => ("org.apache.hadoop.yarn.exceptions", "YarnException"),
        }
    }
}

impl From<Refusal> for WebError {
    fn from(refusal: Refusal) -> Self {
        use RefusalKind as Kind;
        let status = match refusal.kind {
            Kind::AccessDenied | Kind::InvalidToken => StatusCode::FORBIDDEN,
            Kind::ApplicationNotFound | Kind::AttemptNotFound | Kind::ContainerNotFound | Kind::NotFound => {
                StatusCode::NOT_FOUND
            }
            Kind::NodeNotReady | Kind::Unavailable | Kind::Standby => StatusCode::SERVICE_UNAVAILABLE,
            Kind::Unsupported => StatusCode::NOT_IMPLEMENTED,
            _ => StatusCode::BAD_REQUEST,
        };
        Self::new(status, refusal.message)
    }
}

impl From<ParseIdError> for WebError {
    fn from(error: ParseIdError) -> Self {
        Self::new(StatusCode::BAD_REQUEST, error.to_string())
    }
}

impl IntoResponse for WebError {
    fn into_response(self) -> Response {
        let (package, class) = self.java_class();
        let details =
            json!({"exception": class, "message": self.message, "javaClassName": format!("{package}.{class}")});
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Negotiate".to_owned())]),
            StatusCode::TEMPORARY_REDIRECT => Some([(header::LOCATION, self.message.clone())]),
            _ => None,
        };
        // The extension is for the audit log.
        (self.status, advice, Extension(self), Json(json!({"RemoteException": details}))).into_response()
    }
}
