//! `/conf`: the keys that a daemon's files set, in Hadoop's two forms.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use heddle_model::RefusalKind;
use heddle_model::settings::Property;
use serde::Deserialize;
use serde_json::json;

use super::xml::{DECLARATION, xml_text};
use super::{Parameters, WebError};
use crate::off_thread;

#[derive(Deserialize)]
struct Selection {
    name: Option<String>,
}

/// Serves `/conf`. `properties` are those of the settings, in which secrets are already hidden.
pub fn configuration_router(properties: &[Property]) -> Router {
    Router::new().route("/conf", get(configuration)).with_state(properties.into())
}

async fn configuration(
    State(properties): State<Arc<[Property]>>,
    Parameters(Selection { name }): Parameters<Selection>,
    headers: HeaderMap,
) -> Result<Response, WebError> {
    let as_json =
        headers.get(header::ACCEPT).is_some_and(|kinds| kinds.to_str().is_ok_and(|kinds| kinds.contains("json")));
    off_thread(move || describe(&properties, name, as_json)).await?
}

fn describe(properties: &[Property], name: Option<String>, as_json: bool) -> Result<Response, WebError> {
    let chosen: Vec<_> = properties.iter().filter(|one| name.as_ref().is_none_or(|name| one.name == *name)).collect();
    if let (Some(name), []) = (&name, &*chosen) {
        return Err(RefusalKind::NotFound.because(format!("no configuration file sets {name}")).into());
    }
    if as_json {
        let entries: Vec<_> = chosen
            .iter()
            .map(|one| json!({"key": one.name, "value": one.value, "isFinal": one.is_final, "resource": one.source}))
            .collect();
        let body = if name.is_some() { json!({"property": entries[0]}) } else { json!({"properties": entries}) };
        return Ok(Json(body).into_response());
    }
    let mut xml = format!("{DECLARATION}<configuration>\n");
    for Property { name, value, source, is_final } in chosen {
        let [name, value, source] = [name, value, source].map(|text| xml_text(text));
        xml += &format!(
            "<property><name>{name}</name><value>{value}</value><final>{is_final}</final><source>{source}</source></property>\n"
        );
    }
    Ok(([(header::CONTENT_TYPE, "text/xml;charset=utf-8")], xml + "</configuration>\n").into_response())
}
