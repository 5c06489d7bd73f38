//! Where services plug into the core. None can be created yet.

use heddle_model::ApplicationId;
pub use heddle_model::service::ServiceRecord;

use crate::Cluster;
use crate::builtin::News;

#[derive(Debug)]
pub enum ServiceEffect {}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ServiceTimer {}

#[derive(Default)]
pub(crate) struct Services {}

pub(crate) fn is_permanent_service(_: &[ServiceRecord], _: ApplicationId) -> bool {
    false
}

impl Cluster {
    pub(crate) fn on_service_news(&mut self, _: ApplicationId, _: News) {}

    pub(crate) fn on_service_timer(&mut self, _: ServiceTimer) {}

    pub(crate) fn on_service_killed(&mut self, _: ApplicationId) {}

    pub(crate) fn restore_services(&mut self, _: Vec<ServiceRecord>) {}

    pub(crate) fn on_services_recovered(&mut self) {}
}
