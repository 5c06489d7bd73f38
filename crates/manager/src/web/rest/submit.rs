//! Submitting an application.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use heddle_api::cluster::{
    Access, CredentialsBody, LaunchBody, LocalResourceBody, LogAggregationBody, NewApplicationReply, SubmissionBody,
};
use heddle_gate::{Body, WebError};
use heddle_model::{
    Acl, ApplicationAcls, Ask, Caller, LaunchSpec, LocalResource, LogAggregation, Master, MasterSpec, Refusal,
    RefusalKind, ResourceKind, ResourceUrl, Secret, Submission, Timestamp, Visibility,
};
use heddle_wire::token::{Credentials, read_writable_token};

use super::rooted;
use crate::web::Web;

pub(super) async fn new_application(State(web): State<Web>) -> Response {
    let reply = web.engine.step(|cluster| NewApplicationReply {
        application_id: cluster.new_application_id(),
        maximum_resource_capability: heddle_api::ResourceInfo(cluster.scheduler().maximum_allocation(None)),
    });
    rooted("NewApplication", reply)
}

pub(super) async fn submit(
    State(web): State<Web>,
    Extension(caller): Extension<Caller>,
    Body(body): Body<SubmissionBody>,
) -> Result<Response, WebError> {
    let submission = submission(body)?;
    let location = format!("{}/ws/v1/cluster/apps/{}", web.links.scheme.origin(&web.address), submission.id);
    web.engine.submit(&caller, submission).await?;
    Ok((StatusCode::ACCEPTED, [(header::LOCATION, location)]).into_response())
}

fn invalid(message: String) -> Refusal {
    RefusalKind::Invalid.because(message)
}

fn given(text: String) -> Option<String> {
    Some(text).filter(|text| !text.is_empty())
}

fn submission(body: SubmissionBody) -> Result<Submission, Refusal> {
    let id = body
        .application_id
        .parse()
        .map_err(|error| invalid(format!("application-id: {error}; apps/new-application gives one")))?;
    if !body.reservation_id.is_empty() {
        return Err(RefusalKind::Unsupported.because("reservation-id is not supported: there is no advance booking"));
    }
    let keeps_tokens = body.cancel_tokens_when_complete == Some(false);
    let launch = LaunchSpec { keeps_tokens, ..launch(body.am_container_spec)? };
    let acls = launch.acls.clone();
    let master = if body.unmanaged == Some(true) {
        Master::Unmanaged
    } else if launch.commands.is_empty() {
        return Err(invalid("am-container-spec.commands.command is missing: there is nothing to run".to_owned()));
    } else {
        let partition = given(body.am_container_node_label_expression).map(Arc::from);
        Master::Launched(Arc::new(MasterSpec {
            asks: vec![Ask { partition, ..Ask::anywhere(0, body.resource.0, 1) }],
            launch,
        }))
    };
    let defaults = Submission::new(id, master);
    let failure_window = body.attempt_failures_validity_interval.and_then(|span| span.try_into().ok());
    Ok(Submission {
        name: given(body.application_name).unwrap_or(defaults.name),
        kind: given(body.application_type).unwrap_or(defaults.kind),
        tags: body.application_tags.tag,
        queue: given(body.queue),
        priority: body.priority.filter(|priority| *priority >= 0),
        partition: given(body.app_node_label_expression).map(Arc::from),
        acls,
        maximum_attempts: body.max_app_attempts.and_then(|count| count.try_into().ok()).filter(|count| *count > 0),
        failure_window: failure_window.filter(|span| *span > 0).map(Duration::from_millis),
        keep_containers: body.keep_containers_across_application_attempts == Some(true),
        log_aggregation: body.log_aggregation_context.map(log_aggregation),
        ..defaults
    })
}

fn log_aggregation(body: LogAggregationBody) -> LogAggregation {
    LogAggregation {
        include: body.log_include_pattern,
        exclude: body.log_exclude_pattern,
        rolled_include: body.rolled_log_include_pattern,
        rolled_exclude: body.rolled_log_exclude_pattern,
        policy_class: body.log_aggregation_policy_class_name,
        policy_parameters: body.log_aggregation_policy_parameters,
    }
}

fn launch(body: LaunchBody) -> Result<LaunchSpec, Refusal> {
    let acl = |access| {
        body.application_acls.entry.iter().find(|entry| entry.key == access).map(|entry| Acl::parse(&entry.value))
    };
    let resources = body.local_resources.into_pairs().map(|(name, resource)| match local_resource(resource) {
        Ok(resource) => Ok((name, resource)),
        Err(problem) => Err(invalid(format!("local resource {name:?}: {problem}"))),
    });
    let service_data =
        body.service_data.into_pairs().map(|(name, text)| Ok((name.clone(), Secret(decoded(&name, &text)?.into()))));
    Ok(LaunchSpec {
        resources: resources.collect::<Result<_, _>>()?,
        credentials: credentials(body.credentials)?,
        service_data: service_data.collect::<Result<_, Refusal>>()?,
        environment: body.environment.into_pairs().map(|(name, value)| (name, value.0.unwrap_or_default())).collect(),
        commands: body.commands.command,
        acls: ApplicationAcls { view: acl(Access::ViewApp), modify: acl(Access::ModifyApp) },
        ..LaunchSpec::default()
    })
}

fn local_resource(body: LocalResourceBody) -> Result<LocalResource, String> {
    // Here it is a URI, while RPC carries the path as it is.
    let mut url = ResourceUrl::parse(&body.resource).ok_or("resource is not a URL such as hdfs://name/path")?;
    url.path = percent_encoding::percent_decode_str(&url.path).decode_utf8().map_err(|error| error.to_string())?.into();
    Ok(LocalResource {
        url,
        size: body.size.unwrap_or(0),
        timestamp: Timestamp(body.timestamp.ok_or("timestamp is missing")?),
        kind: match &*body.kind {
            "FILE" => ResourceKind::File,
            "ARCHIVE" => ResourceKind::Archive,
            "PATTERN" => ResourceKind::Pattern,
            other => return Err(format!("type {other:?} is not FILE, ARCHIVE or PATTERN")),
        },
        visibility: match &*body.visibility {
            "PUBLIC" => Visibility::Public,
            "PRIVATE" => Visibility::Private,
            "APPLICATION" => Visibility::Application,
            other => return Err(format!("visibility {other:?} is not PUBLIC, PRIVATE or APPLICATION")),
        },
        pattern: body.pattern,
    })
}

/// YARN takes either alphabet of base64, padded or not.
fn decoded(name: &str, text: &str) -> Result<Vec<u8>, Refusal> {
    let standard = text.replace('-', "+").replace('_', "/").replace(['=', '\r', '\n'], "");
    STANDARD_NO_PAD.decode(standard).map_err(|_| invalid(format!("the value of {name:?} is not base64")))
}

fn credentials(body: CredentialsBody) -> Result<Secret, Refusal> {
    let mut credentials = Credentials::default();
    for (alias, text) in body.tokens.into_pairs() {
        let token = read_writable_token(&decoded(&alias, &text)?);
        let token = token.ok_or_else(|| invalid(format!("the token {alias:?} is cut short or damaged")))?;
        credentials.tokens.insert(alias.into(), token);
    }
    for (alias, text) in body.secrets.into_pairs() {
        let secret = Secret(decoded(&alias, &text)?.into());
        credentials.secrets.insert(alias.into(), secret);
    }
    Ok(credentials.write())
}
