//! YARN's `/app/v1/services`, as Hadoop's `yarn app` uses it.

use std::collections::BTreeMap;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Extension, Json, Router};
use heddle_api::YARN_VERSION;
use heddle_api::service::read_json;
use heddle_gate::{Parameters, Segments, WebError};
use heddle_model::service::{ComponentSpec, Count, Pace, ServiceCommand, ServiceKey, ServiceSpec, ServiceState};
use heddle_model::{Caller, Refusal, RefusalKind};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Services;
use super::stock_shapes::{instances_by_component, service_json};

const ROOT: &str = "/app/v1/services";

/// A refusal in the shape that YARN's services client reads.
struct Failure(WebError);

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self(refusal.into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let mut body = json!({"diagnostics": self.0.message});
        if self.0.status == StatusCode::NOT_FOUND {
            body["code"] = json!(404_004);
        }
        (self.0.status, Extension(self.0), Json(body)).into_response()
    }
}

type Reply = Result<(StatusCode, Json<Value>), Failure>;

fn invalid(message: impl Into<String>) -> Failure {
    RefusalKind::Invalid.because(message).into()
}

fn read<T: DeserializeOwned>(body: &[u8]) -> Result<T, Failure> {
    read_json(str::from_utf8(body).map_err(|error| invalid(format!("the body is not UTF-8: {error}")))?)
        .map_err(invalid)
}

fn done(status: StatusCode, diagnostics: String) -> Reply {
    Ok((status, Json(json!({"diagnostics": diagnostics}))))
}

fn key_of(caller: &Caller, name: &str) -> ServiceKey {
    ServiceKey { user: caller.user.clone(), name: name.into() }
}

pub(super) fn routes() -> Router<Services> {
    Router::new()
        .route(ROOT, post(create))
        .route(&format!("{ROOT}/"), post(create))
        .route(&format!("{ROOT}/version"), get(async || Json(json!({"hadoop_version": YARN_VERSION}))))
        .route(&format!("{ROOT}/{{name}}"), get(status).put(update).delete(destroy))
        .route(&format!("{ROOT}/{{name}}/components"), put(upgrade_parts))
        .route(&format!("{ROOT}/{{name}}/components/{{component}}"), put(update_component))
        .route(&format!("{ROOT}/{{name}}/component-instances"), get(list_instances).put(upgrade_parts))
}

async fn create(State(services): State<Services>, Extension(caller): Extension<Caller>, body: Bytes) -> Reply {
    let spec: Box<ServiceSpec> = read(&body)?;
    let (key, starts) = (key_of(&caller, &spec.name), spec.state.as_deref() != Some("STOPPED"));
    services.0.engine.command_service(&caller, &key, ServiceCommand::Create { spec, starts }).await?;
    let diagnostics = match services.summary(&key).and_then(|summary| summary.application) {
        Some(application) => format!("Application ID: {application}"),
        None => format!("Service {} is saved", key.name),
    };
    let reply = json!({"uri": format!("/v1/services/{}", key.name), "diagnostics": diagnostics, "state": "ACCEPTED"});
    Ok((StatusCode::ACCEPTED, Json(reply)))
}

async fn status(
    State(services): State<Services>,
    Extension(caller): Extension<Caller>,
    Segments(name): Segments<String>,
) -> Reply {
    let report = services.0.engine.step(|cluster| cluster.service_report(&key_of(&caller, &name)))?;
    Ok((StatusCode::OK, Json(service_json(&report))))
}

async fn destroy(
    State(services): State<Services>,
    Extension(caller): Extension<Caller>,
    Segments(name): Segments<String>,
) -> Reply {
    let key = key_of(&caller, &name);
    services.0.engine.command_service(&caller, &key, ServiceCommand::Destroy).await?;
    services.await_end(&key).await;
    done(StatusCode::OK, format!("Service {name} is destroyed"))
}

/// The stock client turns `+2` into 2, but a negative count can only mean fewer.
fn counts(components: &[ComponentSpec]) -> Result<BTreeMap<String, Count>, Failure> {
    let count_of = |component: &ComponentSpec| match component.number_of_containers {
        Some(count) => {
            Ok((component.name.clone(), if count < 0 { Count::Change(count) } else { Count::Exactly(count) }))
        }
        None => Err(invalid(format!("components[{}].number_of_containers: is required", component.name))),
    };
    components.iter().map(count_of).collect()
}

async fn update(
    State(services): State<Services>,
    Extension(caller): Extension<Caller>,
    Segments(name): Segments<String>,
    body: Bytes,
) -> Reply {
    let key = key_of(&caller, &name);
    let mut spec: ServiceSpec = read(&body)?;
    spec.name = name.clone();
    let state = services.0.engine.step(|cluster| cluster.service_summary(&key))?.state;
    let retired: Vec<_> =
        spec.components.iter().flat_map(|component| &component.decommissioned_instances).cloned().collect();
    let upgrade = |pace| ServiceCommand::Upgrade { spec: Box::new(spec.clone()), pace };
    let command = match (spec.state.as_deref(), spec.lifetime) {
        (Some("STOPPED"), _) if state.is_at_rest() => {
            return Err(invalid(format!("Service {name} is already stopped")));
        }
        (Some("STOPPED"), _) => ServiceCommand::Stop,
        (Some("STARTED"), _) => ServiceCommand::Start,
        (Some("FLEX"), _) => ServiceCommand::Flex(counts(&spec.components)?),
        (Some("UPGRADING"), _) => upgrade(Pace::Manual { finalizes: false }),
        (Some("UPGRADING_AUTO_FINALIZE"), _) => upgrade(Pace::Manual { finalizes: true }),
        (Some("EXPRESS_UPGRADING"), _) => upgrade(Pace::Rolling),
        (Some("CANCEL_UPGRADING"), _) if matches!(state, ServiceState::Updating(_)) => ServiceCommand::RollBack(None),
        (Some("CANCEL_UPGRADING"), _) => return Err(invalid(format!("Service {name} is not being upgraded"))),
        (Some(other), _) => return Err(invalid(format!("state: {other:?} cannot be asked for"))),
        (None, Some(seconds @ 1..)) => ServiceCommand::SetLifetime(seconds as u64),
        (None, _) if !retired.is_empty() => ServiceCommand::Decommission(retired),
        (None, _) => {
            return Err(invalid("the body asks for nothing: give a state, a lifetime or decommissioned_instances"));
        }
    };
    let is_complete = matches!(command, ServiceCommand::Stop | ServiceCommand::Start | ServiceCommand::SetLifetime(_));
    let (verb, is_stop) = (command.verb(), command == ServiceCommand::Stop);
    services.0.engine.command_service(&caller, &key, command).await?;
    if is_stop {
        services.await_end(&key).await;
    }
    done(if is_complete { StatusCode::OK } else { StatusCode::ACCEPTED }, format!("Service {name}: {verb} accepted"))
}

async fn update_component(
    State(services): State<Services>,
    Extension(caller): Extension<Caller>,
    Segments((name, component)): Segments<(String, String)>,
    body: Bytes,
) -> Reply {
    let spec: ComponentSpec = read(&body)?;
    if !spec.name.is_empty() && spec.name != component {
        return Err(invalid(format!("name: the body is for {:?}, and the path for {component:?}", spec.name)));
    }
    let count = spec.number_of_containers.ok_or_else(|| invalid("number_of_containers: is required"))?;
    let counts = [(component.clone(), Count::Exactly(count))].into();
    services.0.engine.command_service(&caller, &key_of(&caller, &name), ServiceCommand::Flex(counts)).await?;
    done(StatusCode::OK, format!("Component {component} of {name} now wants {count} instances"))
}

/// A component or an instance to upgrade.
#[derive(Deserialize)]
struct Part {
    #[serde(alias = "component_instance_name")]
    name: String,
}

async fn upgrade_parts(
    State(services): State<Services>,
    Extension(caller): Extension<Caller>,
    Segments(name): Segments<String>,
    body: Bytes,
) -> Reply {
    let names: Vec<_> = read::<Vec<Part>>(&body)?.into_iter().map(|part| part.name).collect();
    if names.is_empty() {
        return Err(invalid("the body names nothing to upgrade"));
    }
    let diagnostics = format!("Upgrading {} of {name}", names.join(", "));
    services.0.engine.command_service(&caller, &key_of(&caller, &name), ServiceCommand::Approve(names)).await?;
    done(StatusCode::ACCEPTED, diagnostics)
}

async fn list_instances(
    State(services): State<Services>,
    Extension(caller): Extension<Caller>,
    Segments(name): Segments<String>,
    Parameters(filters): Parameters<Vec<(String, String)>>,
) -> Reply {
    let report = services.0.engine.step(|cluster| cluster.service_report(&key_of(&caller, &name)))?;
    let passes = |filter: &str, value: &str| {
        let mut wanted = filters.iter().filter(|(name, _)| name == filter).peekable();
        wanted.peek().is_none() || wanted.any(|(_, wanted)| wanted == value)
    };
    Ok((StatusCode::OK, Json(instances_by_component(&report, passes))))
}
