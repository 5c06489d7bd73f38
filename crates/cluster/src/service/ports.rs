//! The ports that instances hold on each host. The node checks them too, for programs that Heddle does not know.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, Hash};
use std::net::IpAddr;
use std::sync::Arc;

use heddle_model::service::{Address, LaunchDefinition};
use rustc_hash::FxBuildHasher;

#[derive(Debug, Default)]
pub(super) struct Ports(BTreeSet<(Arc<str>, u16)>);

impl Ports {
    /// Takes a port for each of the launch's names: the one in `previous` if it is free, and otherwise the first free
    /// one from a point that `seed` picks, so that two clusters on one machine rarely meet.
    pub fn allocate(
        &mut self,
        host: &Arc<str>,
        ip: IpAddr,
        launch: &LaunchDefinition,
        previous: Option<&Address>,
        seed: impl Hash,
    ) -> Option<Address> {
        let range = &launch.port_range;
        let mut address = Address { host: host.clone(), ip, ports: BTreeMap::new() };
        let kept = previous.iter().flat_map(|previous| &previous.ports);
        for (name, &port) in kept.filter(|(name, port)| launch.ports.contains(*name) && range.contains(port)) {
            if self.0.insert((host.clone(), port)) {
                address.ports.insert(name.clone(), port);
            }
        }
        let start = range.start() + (FxBuildHasher.hash_one(seed) % range.len() as u64) as u16;
        let mut candidates = (start..=*range.end()).chain(*range.start()..start);
        for name in &launch.ports {
            if !address.ports.contains_key(name) {
                let Some(port) = candidates.find(|&port| self.0.insert((host.clone(), port))) else {
                    self.release(&address);
                    return None;
                };
                address.ports.insert(name.clone(), port);
            }
        }
        Some(address)
    }

    pub fn hold(&mut self, address: &Address) {
        self.0.extend(address.ports.values().map(|&port| (address.host.clone(), port)));
    }

    pub fn release(&mut self, address: &Address) {
        for &port in address.ports.values() {
            self.0.remove(&(address.host.clone(), port));
        }
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}
