//! `/ws/v1/cluster`, as YARN has it, and `/heddle/v1`.

mod application;
mod events;
mod filter;
mod labels;
mod nodes;
mod own;
mod submit;
mod summary;
mod token;

use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post, put};
use axum::{Extension, Json, Router};
use heddle_gate::{WebError, XmlRoot};
use heddle_model::RefusalKind;
use serde::{Serialize, Serializer};

use self::filter::comma_list;
use super::{Web, off_thread};

type Reply<Body> = Result<Json<Body>, WebError>;

/// Parts of YARN's API that Heddle lacks, and what to use instead.
const UNSUPPORTED: [(&str, &str); 9] = [
    ("/scheduler-conf", "edit capacity-scheduler.xml and run `yarn rmadmin -refreshQueues`"),
    ("/scheduler-conf/{*rest}", "edit capacity-scheduler.xml and run `yarn rmadmin -refreshQueues`"),
    ("/scheduler/activities", "use /heddle/v1/apps/{id}/why"),
    ("/scheduler/bulk-activities", "use /heddle/v1/apps/{id}/why"),
    ("/scheduler/app-activities/{id}", "use /heddle/v1/apps/{id}/why"),
    ("/scheduler-overview", "use /ws/v1/cluster/scheduler"),
    ("/queues/{queue}/access", "use the RPC call getQueueUserAcls, as `mapred queue -showacls` does"),
    ("/scheduler/logs", "use /logLevel"),
    ("/reservation/{*rest}", "there is no advance booking"),
];

pub(super) fn router() -> Router<Web> {
    let cluster = Router::new()
        .route("/userinfo", get(summary::user))
        .route("/metrics", get(summary::metrics))
        .route("/scheduler", get(summary::scheduler))
        .route("/appstatistics", get(summary::statistics))
        .route("/apps", get(application::list).post(submit::submit))
        .route("/apps/new-application", post(submit::new_application))
        .route("/apps/{id}", get(application::one))
        .route("/apps/{id}/state", get(application::state).put(application::kill))
        .route("/apps/{id}/queue", get(application::queue).put(application::set_queue))
        .route("/apps/{id}/priority", get(application::priority).put(application::set_priority))
        .route("/apps/{id}/timeouts", get(application::timeouts))
        .route("/apps/{id}/timeouts/{kind}", get(application::timeout))
        .route("/apps/{id}/timeout", put(application::set_timeout))
        .route("/apps/{id}/appattempts", get(application::attempts))
        .route("/apps/{id}/appattempts/{attempt}", get(application::attempt))
        .route("/apps/{id}/appattempts/{attempt}/containers", get(application::containers))
        .route("/apps/{id}/appattempts/{attempt}/containers/{container}", get(application::container))
        .route("/containers/{container}/signal/{signal}", post(application::signal))
        .route("/delegation-token", post(token::issue).delete(token::cancel))
        .route("/delegation-token/expiration", post(token::renew))
        .route("/nodes", get(nodes::list))
        .route("/nodes/{id}", get(nodes::one))
        .route("/nodes/{id}/resource", post(nodes::resize))
        .route("/nodes/{id}/get-labels", get(labels::of_node))
        .route("/nodes/{id}/replace-labels", post(labels::replace_on_node))
        .route("/get-node-labels", get(labels::list))
        .route("/get-rm-node-labels", get(labels::list))
        .route("/get-node-to-labels", get(labels::by_node))
        .route("/label-mappings", get(labels::nodes_by_label))
        .route("/add-node-labels", post(labels::add))
        .route("/remove-node-labels", post(labels::remove))
        .route("/replace-node-to-labels", post(labels::replace));
    let cluster = UNSUPPORTED.into_iter().fold(cluster, |router, (path, advice)| {
        let refusal = RefusalKind::Unsupported.because(format!("{path} is not supported: {advice}"));
        router.route(path, any(|| async { WebError::from(refusal) }))
    });
    Router::new()
        .nest("/ws/v1/cluster", cluster)
        .route("/heddle/v1/openapi.json", get(async || Json(heddle_api::openapi::document())))
        .route("/heddle/v1/events", get(events::stream))
        .route("/heddle/v1/queues", get(own::queues))
        .route("/heddle/v1/apps/find", get(own::find))
        .route("/heddle/v1/apps/{id}/why", get(own::why))
        .route("/heddle/v1/apps/{id}/logs", get(own::log_places))
}

/// A body whose JSON has no wrapper to name its XML element after.
fn rooted(root: &'static str, body: impl Serialize) -> Response {
    (Extension(XmlRoot(root)), Json(body)).into_response()
}

fn encoded(body: &impl Serialize) -> Response {
    json_response(serde_json::to_vec(body).expect("reply types have only text for keys"))
}

fn json_response(text: Vec<u8>) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], text).into_response()
}

/// YARN's `{"apps":{"app":[..]}}`, whose inner object is empty if the list is. Each record is encoded as it is made,
/// into room that is set aside once: copying and touching the memory of a long listing cost a third of its time.
fn listing<Record: Serialize>(name: &str, records: impl ExactSizeIterator<Item = Record>) -> Response {
    const BYTES_OF_A_RECORD: usize = 3 << 10;
    let (count, mut text) = (records.len(), format!(r#"{{"{name}s":{{"#).into_bytes());
    if count > 0 {
        text.reserve(count * BYTES_OF_A_RECORD);
        text.extend(format!(r#""{name}":"#).as_bytes());
        serde_json::Serializer::new(&mut text).collect_seq(records).expect("records have only text for keys");
    }
    text.extend(b"}}");
    json_response(text)
}

/// For listings, which grow with the cluster.
async fn large<Body: Serialize>(build: impl FnOnce() -> Body + Send + 'static) -> Result<Response, WebError> {
    off_thread(move || encoded(&build())).await
}
