//! The look of both daemons' pages: their frame, styles and script, and the pieces that they share.
//!
//! Pages need nothing from the network and work without scripts. Templates escape all text.

mod parts;

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use heddle_gate::WebError;
use maud::{DOCTYPE, Markup, html};

pub use crate::parts::*;

const ICON: &str = r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16"><path d="M3 1v14M8 1v14M13 1v14M1 8h14" stroke="#3d7fcf" stroke-width="2"/></svg>"##;

/// A node sends these on to its manager.
const SECTIONS: [(&str, &str); 5] = [
    ("Cluster", "/cluster"),
    ("Applications", "/cluster/apps"),
    ("Services", "/cluster/services"),
    ("Queues", "/cluster/scheduler"),
    ("Nodes", "/cluster/nodes"),
];

pub type Page = Result<Markup, ErrorPage>;

/// An error, for a person rather than a program.
pub struct ErrorPage(WebError);

impl<Cause: Into<WebError>> From<Cause> for ErrorPage {
    fn from(cause: Cause) -> Self {
        Self(cause.into())
    }
}

impl IntoResponse for ErrorPage {
    fn into_response(self) -> Response {
        let title = self.0.status.canonical_reason().unwrap_or("Error");
        let page = frame("", title, html! { h1 { (title) } section { p { (self.0.message) } } });
        // The extension is for the audit log.
        (self.0.status, Extension(self.0), page).into_response()
    }
}

/// What the frame refers to.
pub fn assets<State: Clone + Send + Sync + 'static>() -> Router<State> {
    let asset =
        |kind: &'static str, content: &'static str| get(move || async move { ([(CONTENT_TYPE, kind)], content) });
    Router::new()
        .route("/static/style.css", asset("text/css", include_str!("style.css")))
        .route("/static/live.js", asset("text/javascript", include_str!("live.js")))
        .route("/static/icon.svg", asset("image/svg+xml", ICON))
}

/// A page within one of the sections keeps itself current. So does one with an element marked `data-follow`.
pub fn frame(section: &str, title: &str, content: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Heddle" }
                link rel="stylesheet" href="/static/style.css";
                link rel="icon" href="/static/icon.svg";
                script defer src="/static/live.js" {}
            }
            body data-live[!section.is_empty()] {
                a.skip href="#content" { "Skip to the content" }
                header { nav {
                    b { "Heddle" }
                    @for (name, path) in SECTIONS {
                        a href=(path) aria-current=[(name == section).then_some("page")] { (name) }
                    }
                } }
                p #stale role="status" hidden { "This page is out of date: it cannot be fetched again." }
                main #content { (content) }
            }
        }
    }
}
