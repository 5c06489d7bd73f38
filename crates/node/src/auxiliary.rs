//! Auxiliary services: parts of the node, such as a shuffle, that serve an application beyond its containers' lives.

use std::sync::Arc;

use bytes::Bytes;
use heddle_model::{ApplicationId, Refusal, RefusalKind};

use crate::application::Application;

/// No method may block.
pub trait AuxiliaryService: Send + Sync {
    /// The name that containers ask for, such as `mapreduce_shuffle`.
    fn name(&self) -> &str;

    /// Given to masters with every launch, and to containers as `NM_AUX_SERVICE_<name>`.
    fn metadata(&self) -> Bytes;

    /// Called with the service data of each container that names this service, and again after the daemon restarts.
    /// An error refuses that container.
    fn serve(&self, application: &Arc<Application>, data: &[u8]) -> Result<(), Refusal>;

    /// The application has ended, and its files are about to be removed.
    fn forget(&self, application: ApplicationId);
}

pub struct AuxiliaryServices(Vec<Arc<dyn AuxiliaryService>>);

impl AuxiliaryServices {
    /// Each of the `configured` names that no running service has is named in the log.
    pub fn new(running: Vec<Arc<dyn AuxiliaryService>>, configured: &[String]) -> Self {
        for name in configured.iter().filter(|name| running.iter().all(|service| service.name() != *name)) {
            tracing::warn!("the auxiliary service {name} is not supported; containers that ask for it are refused");
        }
        Self(running)
    }

    pub fn metadata(&self) -> impl Iterator<Item = (&str, Bytes)> {
        self.0.iter().map(|service| (service.name(), service.metadata()))
    }

    pub fn find(&self, name: &str) -> Result<&dyn AuxiliaryService, Refusal> {
        self.0.iter().find(|service| service.name() == name).map(|service| &**service).ok_or_else(|| {
            let advice = match name {
                "mapreduce_shuffle" => "add it to yarn.nodemanager.aux-services",
                "tez_shuffle" => "set tez.am.shuffle.auxiliary-service.id=mapreduce_shuffle",
                _ if name.starts_with("spark") => {
                    "set spark.shuffle.service.enabled=false and spark.dynamicAllocation.shuffleTracking.enabled=true"
                }
                _ => "Heddle loads no Java services, so run the job without it",
            };
            RefusalKind::InvalidAuxiliaryService.because(format!("The auxService:{name} does not exist; {advice}"))
        })
    }

    pub fn forget(&self, application: ApplicationId) {
        self.0.iter().for_each(|service| service.forget(application));
    }
}
