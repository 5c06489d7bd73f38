//! The client protocol's requests, and its responses that are not reports.

use std::collections::BTreeMap;

use heddle_model::{
    ApplicationId, ApplicationRecord, AttemptId, Caller, ContainerId, NodeId, NodeState, RecordFilter, Refusal,
    Timestamp,
};

use super::{NodeLabel, each, in_range, invalid, present, required, signed, unsigned};
use crate::messages::{self, ApplicationsScope, TimeoutKind};

/// Java's `yyyy-MM-dd'T'HH:mm:ss.SSSZ`.
const ISO_8601: &str = "%Y-%m-%dT%H:%M:%S%.3f%z";
const UNLIMITED: &str = "UNLIMITED";

macro_rules! id_request {
    ($request:ident, $field:ident, $id:ident, $what:literal) => {
        impl From<$id> for messages::$request {
            fn from(id: $id) -> Self {
                Self { $field: Some(id.into()) }
            }
        }

        impl TryFrom<messages::$request> for $id {
            type Error = Refusal;

            fn try_from(request: messages::$request) -> Result<Self, Refusal> {
                required(request.$field, $what)
            }
        }
    };
}

id_request!(ApplicationRequest, application_id, ApplicationId, "application id");
id_request!(AttemptRequest, attempt_id, AttemptId, "attempt id");
id_request!(ContainerRequest, container_id, ContainerId, "container id");

/// The application, and the caller's reason, which may be empty.
impl TryFrom<messages::KillRequest> for (ApplicationId, String) {
    type Error = Refusal;

    fn try_from(request: messages::KillRequest) -> Result<Self, Refusal> {
        Ok((required(request.application_id, "application id")?, request.diagnostics.unwrap_or_default()))
    }
}

/// The application and its new queue.
impl TryFrom<messages::MoveRequest> for (ApplicationId, String) {
    type Error = Refusal;

    fn try_from(request: messages::MoveRequest) -> Result<Self, Refusal> {
        Ok((required(request.application_id, "application id")?, present(request.queue, "target queue")?))
    }
}

impl TryFrom<messages::PriorityRequest> for (ApplicationId, i32) {
    type Error = Refusal;

    fn try_from(request: messages::PriorityRequest) -> Result<Self, Refusal> {
        Ok((required(request.application_id, "application id")?, present(request.priority, "priority")?.priority()))
    }
}

/// The application and the new end of its lifetime.
impl TryFrom<messages::TimeoutsRequest> for (ApplicationId, Timestamp) {
    type Error = Refusal;

    fn try_from(request: messages::TimeoutsRequest) -> Result<Self, Refusal> {
        let text = present(request.timeouts.first(), "new expiry time")?.expiry();
        let expiry = jiff::Timestamp::strptime(ISO_8601, text)
            .map_err(|_| invalid(format!("{text:?} is not a time such as 2027-01-31T08:45:00.000+0000")))?;
        Ok((required(request.application_id, "application id")?, Timestamp(unsigned(expiry.as_millisecond()))))
    }
}

/// From the end of the lifetime that now holds.
impl From<Option<Timestamp>> for messages::TimeoutsResponse {
    fn from(expiry: Option<Timestamp>) -> Self {
        let entry = messages::ExpiryEntry { kind: Some(TimeoutKind::Lifetime.into()), expiry: Some(iso_8601(expiry)) };
        Self { timeouts: vec![entry] }
    }
}

pub(super) fn iso_8601(expiry: Option<Timestamp>) -> String {
    let time = expiry.and_then(|expiry| jiff::Timestamp::from_millisecond(signed(expiry.0)).ok());
    time.map_or_else(|| UNLIMITED.to_owned(), |time| time.strftime(ISO_8601).to_string())
}

/// The states asked for. None at all means every state.
impl TryFrom<messages::NodesRequest> for Vec<NodeState> {
    type Error = Refusal;

    fn try_from(request: messages::NodesRequest) -> Result<Self, Refusal> {
        if request.states.is_empty() {
            return Ok(NodeState::ALL.to_vec());
        }
        let state = |state| in_range::<i32, messages::NodeState>(state, "node state").map(Into::into);
        request.states.into_iter().map(state).collect()
    }
}

/// Which applications a listing asks for. The caller's right to view each one is checked apart from this.
#[derive(Clone, Debug)]
pub struct ApplicationFilter {
    records: RecordFilter,
    only_own: bool,
    limit: usize,
}

impl TryFrom<messages::ApplicationsRequest> for ApplicationFilter {
    type Error = Refusal;

    fn try_from(request: messages::ApplicationsRequest) -> Result<Self, Refusal> {
        let state =
            |state: &i32| in_range::<i32, messages::ApplicationState>(*state, "application state").map(Into::into);
        let period =
            |begin: Option<i64>, end: Option<i64>| Some(begin.map_or(0, unsigned)..=end.map_or(u64::MAX, unsigned));
        Ok(Self {
            only_own: request.scope() == ApplicationsScope::Own,
            limit: request.limit.map_or(usize::MAX, unsigned),
            records: RecordFilter {
                states: request.states.iter().map(state).collect::<Result<_, _>>()?,
                final_status: None,
                users: request.users,
                name: request.name,
                queues: request.queues,
                kinds: request.application_types,
                tags: request.tags,
                started: period(request.start_begin, request.start_end),
                finished: period(request.finish_begin, request.finish_end),
            },
        })
    }
}

impl ApplicationFilter {
    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn matches(&self, record: &ApplicationRecord, caller: &Caller) -> bool {
        (!self.only_own || *caller.user == *record.user()) && self.records.accepts(record)
    }
}

impl FromIterator<NodeLabel> for messages::ClusterLabelsResponse {
    fn from_iter<I: IntoIterator<Item = NodeLabel>>(labels: I) -> Self {
        let split = |NodeLabel { name, exclusive }| {
            (name.clone(), messages::NodeLabel { name: Some(name), exclusive: Some(exclusive) })
        };
        let (names, labels) = labels.into_iter().map(split).unzip();
        Self { names, labels }
    }
}

/// From each labelled node and its label.
impl<'a> FromIterator<(&'a NodeId, &'a str)> for messages::LabelsOfNodesResponse {
    fn from_iter<I: IntoIterator<Item = (&'a NodeId, &'a str)>>(nodes: I) -> Self {
        let entry = |(node, label): (&NodeId, &str)| messages::LabelsOfNode {
            node_id: Some(node.into()),
            labels: vec![label.to_owned()],
        };
        Self { nodes: nodes.into_iter().map(entry).collect() }
    }
}

impl messages::NodesOfLabelsRequest {
    /// From each labelled node and its label.
    pub fn answer<'a>(
        &self,
        nodes: impl IntoIterator<Item = (&'a NodeId, &'a str)>,
    ) -> messages::NodesOfLabelsResponse {
        let mut by_label = BTreeMap::<_, Vec<_>>::new();
        for (node, label) in nodes {
            by_label.entry(label).or_default().push(node);
        }
        by_label.retain(|label, _| self.labels.is_empty() || self.labels.iter().any(|wanted| wanted == label));
        let entry = |(label, nodes): (&str, Vec<&NodeId>)| messages::NodesOfLabel {
            label: Some(label.to_owned()),
            node_ids: each(nodes),
        };
        messages::NodesOfLabelsResponse { labels: by_label.into_iter().map(entry).collect() }
    }
}
