//! The settings of TLS, most of which are in two files of their own.

use heddle_model::Scheme;
use heddle_model::settings::TlsSettings;

use crate::Ports;
use crate::finding::{Daemons, Severity};
use crate::reader::Reader;
use crate::site_file::SiteFile;

/// Reads those files, if anything uses TLS. The servers' holds passwords, and clients are often not let into it.
pub fn load_files(reader: &mut Reader<'_>, ports: Ports) {
    reader.daemons = Daemons::Both;
    let tls = TlsSettings::read(reader);
    if tls.scheme == Scheme::Http && !tls.protects_shuffle {
        return;
    }
    reader.daemons = if tls.scheme == Scheme::Https { Daemons::Both } else { Daemons::Node };
    let server_file = (ports != Ports::Unused).then_some(tls.server_file);
    for name in server_file.into_iter().chain([tls.client_file]) {
        match SiteFile::read(&reader.folder.join(name)) {
            Ok(file) => {
                let entries = file.into_iter().flat_map(|file| file.entries).filter(|entry| entry.value.is_some());
                reader.properties.entries.extend(entries.map(|entry| (entry.name.clone(), entry)));
            }
            Err(fault) => reader.report_fault(Severity::Error, fault),
        }
    }
}

/// Makes the stores' paths start at the configuration folder.
pub fn place_stores(reader: &Reader<'_>, tls: &mut TlsSettings) {
    for path in [&mut tls.key_store, &mut tls.server_trust_store, &mut tls.client_trust_store].into_iter().flatten() {
        *path = reader.folder.join(&path);
    }
}
