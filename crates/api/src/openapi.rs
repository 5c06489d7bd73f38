//! The OpenAPI description of `/heddle/v1`. Its schemas are derived from the types that the manager sends and reads.

use heddle_model::ApplicationId;
use heddle_model::service::{
    RunEvent, RunRequest, ServiceCommand, ServicePlan, ServiceReport, ServiceSpec, ServiceSummary,
};
use serde_json::{Value, json};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use crate::own::{Event, Explanation, Found, Leadership, LogPlaces, Queues};

const JSON: &str = "application/json";
/// One value on each line, for as long as the connection lasts.
const LINES: &str = "application/x-ndjson";

#[derive(Default)]
struct Description {
    paths: Value,
    schemas: Vec<(String, RefOr<Schema>)>,
}

/// What `/heddle/v1/openapi.json` serves.
pub fn document() -> Value {
    let mut all = Description::default();
    all.describe_cluster();
    all.describe_services();
    all.describe_runs();
    let schemas = std::collections::BTreeMap::from_iter(all.schemas);
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Heddle",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "The manager's endpoints that YARN lacks. Times are milliseconds since 1970.",
        },
        "paths": all.paths,
        "components": {"schemas": schemas},
    })
}

impl Description {
    fn describe_cluster(&mut self) {
        let queues = self.refer::<Queues>();
        self.add("get", "/queues", "Every partition and queue").gives(JSON, queues);
        let found = self.refer::<Found>();
        self.add("get", "/apps/find", "The applications that have this name, or whose id ends so")
            .parameter("query", "text", true, String::schema())
            .gives(JSON, found);
        let explanation = self.refer::<Explanation>();
        self.add("get", "/apps/{id}/why", "Why an application waits, or how it ended").gives(JSON, explanation);
        let places = self.refer::<LogPlaces>();
        self.add("get", "/apps/{id}/logs", "The nodes that hold an application's logs").gives(JSON, places);
        let leader = self.refer::<Leadership>();
        self.add("get", "/leader", "Which of several managers leads").gives(JSON, leader.clone());
        self.add("post", "/failover", "Hands the lead to another manager, or to the one named")
            .parameter("query", "to", false, String::schema())
            .gives(JSON, leader);
        let event = self.refer::<Event>();
        self.add("get", "/events", "Applications' and nodes' changes of state, from now or after an event's number")
            .parameter("query", "after", false, u64::schema())
            .gives(LINES, event);
    }

    fn describe_services(&mut self) {
        let (summary, report, plan) =
            (self.refer::<ServiceSummary>(), self.refer::<ServiceReport>(), self.refer::<ServicePlan>());
        let (command, spec) = (self.refer::<ServiceCommand>(), self.refer::<ServiceSpec>());
        self.add("get", "/services", "The caller's services; for an administrator, everyone's")
            .owned()
            .gives(JSON, json!({"type": "array", "items": summary}));
        self.add("get", "/services/{name}", "A service, its instances and its revisions").owned().gives(JSON, report);
        self.add("post", "/services/{name}", "Changes a service").owned().takes(command);
        self.add("post", "/services/{name}/plan", "What applying a spec would do")
            .owned()
            .takes(spec)
            .gives(JSON, plan);
        self.add(
            "get",
            "/services/{name}/progress",
            "The summary at each change and every second; null once it is gone",
        )
        .owned()
        .gives(LINES, json!({"oneOf": [summary, {"type": "null"}]}));
    }

    fn describe_runs(&mut self) {
        let (request, id, event) =
            (self.refer::<RunRequest>(), self.refer::<ApplicationId>(), self.refer::<RunEvent>());
        self.add("post", "/runs", "Runs a command in containers").takes(request).gives(JSON, id);
        self.add("get", "/runs/{id}/events", "All that happens to a run. Closing the stream ends it")
            .gives(LINES, event);
        self.add("delete", "/runs/{id}", "Ends a run, and answers when its containers are gone");
    }

    /// Adds the type's schema and all that it needs.
    fn refer<T: ToSchema>(&mut self) -> Value {
        self.schemas.push((T::name().into(), T::schema()));
        T::schemas(&mut self.schemas);
        json!({"$ref": format!("#/components/schemas/{}", T::name())})
    }

    fn add(&mut self, method: &str, path: &str, summary: &str) -> Operation<'_> {
        let place = &mut self.paths[format!("/heddle/v1{path}")][method];
        let refusal = "A `RemoteException` object, whose `message` gives the cause";
        *place = json!({
            "summary": summary,
            "parameters": [],
            "responses": {"200": {"description": "Done"}, "default": {"description": refusal}},
        });
        let names = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
        names.fold(Operation(place), |operation, name| operation.parameter("path", name, true, String::schema()))
    }
}

struct Operation<'a>(&'a mut Value);

impl Operation<'_> {
    fn parameter(self, place: &str, name: &str, is_required: bool, schema: RefOr<Schema>) -> Self {
        let parameters = self.0["parameters"].as_array_mut().expect("it was made a list");
        parameters.push(json!({"in": place, "name": name, "required": is_required, "schema": schema}));
        self
    }

    /// An administrator may name another user.
    fn owned(self) -> Self {
        self.parameter("query", "owner", false, String::schema())
    }

    fn takes(self, schema: Value) -> Self {
        self.0["requestBody"] = json!({"required": true, "content": {JSON: {"schema": schema}}});
        self
    }

    fn gives(self, kind: &str, schema: Value) {
        self.0["responses"]["200"]["content"] = json!({kind: {"schema": schema}});
    }
}
