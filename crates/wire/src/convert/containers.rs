//! The container-management protocol, in which each container of a call succeeds or fails by itself.

use bytes::Bytes;
use heddle_model::{ContainerId, ContainerStatus, LaunchSpec, Refusal};

use super::launch::bytes_entry;
use super::status::encoded_status;
use super::{all, each};
use crate::messages::{self, ContainerFailure, Token};

impl messages::StartContainersRequest {
    pub fn one(launch: &LaunchSpec, token: Token) -> Self {
        Self { containers: vec![messages::StartContainer { launch: Some(launch.into()), token: Some(token) }] }
    }
}

impl FromIterator<ContainerId> for messages::ContainerIds {
    fn from_iter<I: IntoIterator<Item = ContainerId>>(ids: I) -> Self {
        Self { container_ids: each(ids) }
    }
}

impl TryFrom<messages::ContainerIds> for Vec<ContainerId> {
    type Error = Refusal;

    fn try_from(request: messages::ContainerIds) -> Result<Self, Refusal> {
        all(request.container_ids)
    }
}

fn sort_out<T, M>(
    results: impl IntoIterator<Item = (ContainerId, Result<T, Refusal>)>,
    success: impl Fn(ContainerId, T) -> M,
) -> (Vec<M>, Vec<ContainerFailure>) {
    let (mut succeeded, mut failed) = (Vec::new(), Vec::new());
    for (id, result) in results {
        match result {
            Ok(value) => succeeded.push(success(id, value)),
            Err(cause) => {
                failed.push(ContainerFailure { container_id: Some(id.into()), exception: Some(cause.into()) })
            }
        }
    }
    (succeeded, failed)
}

fn first_failure(failed: Vec<ContainerFailure>) -> Result<(), Refusal> {
    failed.into_iter().next().map_or(Ok(()), |failure| Err(failure.exception.unwrap_or_default().into()))
}

impl FromIterator<(ContainerId, Result<(), Refusal>)> for messages::Outcomes {
    fn from_iter<I: IntoIterator<Item = (ContainerId, Result<(), Refusal>)>>(results: I) -> Self {
        let (succeeded, failed) = sort_out(results, |id, ()| id.into());
        Self { succeeded, failed }
    }
}

impl FromIterator<(ContainerId, Result<ContainerStatus, Refusal>)> for messages::StatusesResponse {
    fn from_iter<I: IntoIterator<Item = (ContainerId, Result<ContainerStatus, Refusal>)>>(results: I) -> Self {
        let (statuses, failed) = sort_out(results, |_, status| encoded_status(&status));
        Self { statuses, failed }
    }
}

impl messages::Outcomes {
    /// The first container's failure, if any failed.
    pub fn into_result(self) -> Result<(), Refusal> {
        first_failure(self.failed)
    }
}

impl messages::StartContainersResponse {
    /// `service_data` is what each auxiliary service tells masters, such as the shuffle's port.
    pub fn new<'a>(outcomes: messages::Outcomes, service_data: impl IntoIterator<Item = (&'a str, Bytes)>) -> Self {
        let service_data = service_data.into_iter().map(|(name, data)| bytes_entry(name, data)).collect();
        Self { service_data, succeeded: outcomes.succeeded, failed: outcomes.failed }
    }

    /// The first container's failure, if any failed.
    pub fn into_result(self) -> Result<(), Refusal> {
        first_failure(self.failed)
    }
}
