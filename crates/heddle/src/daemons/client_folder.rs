//! The configuration folder that `heddle up` writes for clients: the site's own, pointed at this cluster.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use heddle_config::{SiteFile, site_file_text};
use heddle_model::settings::{Address, ManagerSettings};

use crate::site::reachable;

const YARN_SITE: &str = "yarn-site.xml";
const MAPRED_SITE: &str = "mapred-site.xml";
/// Hadoop's clients report a job's progress through their log, and print nothing without this file.
const LOG_FILE: &str = "log4j.properties";
const LOG_TO_CONSOLE: &str = "\
hadoop.root.logger=INFO,console
log4j.rootLogger=${hadoop.root.logger}
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.target=System.err
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d{ISO8601} %p %c{2}: %m%n
";

/// Its place in a state folder. The name is one that a site's own folder is unlikely to have, as it is overwritten.
pub fn within(state: &Path) -> PathBuf {
    state.join("generated-conf")
}

/// `site` may be the folder itself, as it is in a shell that has run `heddle env`.
pub fn write(state: &Path, site: Option<&Path>, manager: &ManagerSettings) -> Result<()> {
    let folder = within(state);
    let site = site.map(Path::canonicalize).transpose()?;
    let web_key = manager.scheme.web_key("resourcemanager");
    let address = |key, address: &Address| (key, reachable(address).to_string());
    let yarn = merged(
        site.as_deref(),
        YARN_SITE,
        // On one machine, the jars that a client runs on serve its containers too.
        [("yarn.application.classpath", "${java.class.path}".to_owned())],
        [
            address("yarn.resourcemanager.address", &manager.client_address),
            address("yarn.resourcemanager.scheduler.address", &manager.master_address),
            address("yarn.resourcemanager.resource-tracker.address", &manager.tracker_address),
            address("yarn.resourcemanager.admin.address", &manager.admin_address),
            address(&web_key, &manager.web_address),
            // Left as they are, these would send clients to the site's real managers and proxy.
            ("yarn.resourcemanager.ha.enabled", manager.availability.is_some().to_string()),
            (
                "yarn.web-proxy.address",
                manager.external_proxy_address.as_ref().map(Address::to_string).unwrap_or_default(),
            ),
        ],
    )?;
    let staging = state.join("staging").display().to_string();
    let mapred_defaults =
        [("mapreduce.framework.name", "yarn".to_owned()), ("yarn.app.mapreduce.am.staging-dir", staging)];
    let mapred = merged(site.as_deref(), MAPRED_SITE, mapred_defaults, [])?;

    let fill = || {
        if site.is_none() || site != folder.canonicalize().ok() {
            link_to_site(&folder, site.as_deref())?;
        }
        if folder.join(LOG_FILE).symlink_metadata().is_err() {
            fs::write(folder.join(LOG_FILE), LOG_TO_CONSOLE)?;
        }
        fs::write(folder.join(YARN_SITE), yarn)?;
        fs::write(folder.join(MAPRED_SITE), mapred)
    };
    fill().with_context(|| format!("cannot write the clients' configuration to {}", folder.display()))
}

/// The site's file with its includes resolved, over `defaults` and under `overrides`.
fn merged<const DEFAULTS: usize, const OVERRIDES: usize>(
    site: Option<&Path>,
    name: &str,
    defaults: [(&str, String); DEFAULTS],
    overrides: [(&str, String); OVERRIDES],
) -> Result<String> {
    let entries = site.map(|site| SiteFile::read(&site.join(name))).transpose()?.flatten().unwrap_or_default().entries;
    // Last to first, so that the earliest final value is the one that stays.
    let finals = entries.iter().rev().filter(|entry| entry.is_final);
    let written = entries.iter().chain(finals).filter_map(|entry| Some((entry.name.as_str(), entry.value.clone()?)));
    let properties: BTreeMap<_, _> = defaults.into_iter().chain(written).chain(overrides).collect();
    Ok(site_file_text(properties.iter().map(|(name, value)| (*name, value.as_str()))))
}

/// Makes `folder` hold a link to each of the site's other files, and nothing from an earlier run.
fn link_to_site(folder: &Path, site: Option<&Path>) -> std::io::Result<()> {
    // The copies may hold secrets.
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    for entry in folder.read_dir()? {
        let path = entry?.path();
        if path.is_symlink() || path.ends_with(LOG_FILE) {
            fs::remove_file(path)?;
        }
    }
    for entry in site.map(Path::read_dir).transpose()?.into_iter().flatten() {
        let entry = entry?;
        if ![YARN_SITE, MAPRED_SITE].iter().any(|name| entry.file_name() == *name) {
            symlink(entry.path(), folder.join(entry.file_name()))?;
        }
    }
    Ok(())
}
