//! Files that list hosts: include and exclude lists, and the table of racks.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use heddle_model::settings::format::{NAMES, SECONDS_OR_FOREVER};
use heddle_model::settings::parse_host;

use crate::document::{Xml, children, text_of};
use crate::finding::{Fault, Severity, quoted};
use crate::reader::Reader;

/// Each host with its decommission timeout, if it has one of its own.
type Hosts = BTreeMap<String, Option<Duration>>;

/// The hosts in the file that `key` names: XML if its name says so, otherwise words.
pub fn host_list(reader: &mut Reader<'_>, key: &str, path: Option<PathBuf>) -> Hosts {
    let Some((path, text)) = reader.named_file(key, path) else { return Hosts::new() };
    let listed = if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("xml")) {
        xml_hosts(&path, &text).map_err(|fault| reader.report_fault(Severity::Error, fault)).unwrap_or_default()
    } else {
        let line_hosts = |(line, words): (usize, Vec<&str>)| -> Vec<_> {
            words.into_iter().map(|word| (line, word.to_owned(), None)).collect()
        };
        words_by_line(&text).flat_map(line_hosts).collect()
    };
    let checked = |(line, host, timeout): (usize, String, _)| {
        // It stays in the list, since an include list that became empty would let everyone in.
        if parse_host(&host).is_none() {
            let message = format!("{} is not a host name or IP address, so it matches no node", quoted(&host));
            reader.report_line(Severity::Warning, &path, line, message);
        }
        (host, timeout)
    };
    listed.into_iter().map(checked).collect()
}

fn xml_hosts(path: &Path, text: &str) -> Result<Vec<(usize, String, Option<Duration>)>, Fault> {
    let xml = Xml::parse(path, text)?;
    if xml.root().tag_name().name() != "hosts" {
        return Err(xml.fault(xml.root(), "the top element is not <hosts>"));
    }
    let mut hosts = Vec::new();
    for host in xml.root().children().filter(roxmltree::Node::is_element) {
        let names = children(host, "name").next().filter(|_| host.tag_name().name() == "host");
        let names = names.ok_or_else(|| xml.fault(host, "expected a <host> with a <name>"))?;
        let timeout = children(host, "timeout").next().filter(|timeout| !text_of(*timeout).trim().is_empty());
        let timeout = timeout.map(|timeout| {
            let text = text_of(timeout);
            let wrong =
                || xml.fault(timeout, format!("expected {}, found {}", SECONDS_OR_FOREVER.expected, quoted(&text)));
            Ok((SECONDS_OR_FOREVER.parse)(&text).ok_or_else(wrong)?.unwrap_or(Duration::MAX))
        });
        let (timeout, line) = (timeout.transpose()?, xml.position(names).line.unwrap_or_default() as usize);
        hosts.extend((NAMES.parse)(&text_of(names)).into_iter().flatten().map(|name| (line, name, timeout)));
    }
    Ok(hosts)
}

/// Racks by host, from the file that `key` names.
pub fn rack_table(reader: &mut Reader<'_>, key: &str, path: Option<PathBuf>) -> BTreeMap<String, String> {
    let mut table = BTreeMap::new();
    let Some((path, text)) = reader.named_file(key, path) else { return table };
    for (line, words) in words_by_line(&text) {
        match words[..] {
            [] => {}
            [host, rack] => {
                table.insert(host.to_owned(), format!("/{}", rack.trim_matches('/')));
            }
            _ => {
                let message = format!("expected a host and its rack, found {}", quoted(&words.join(" ")));
                reader.report_line(Severity::Warning, &path, line, message);
            }
        }
    }
    table
}

/// The words of each line, up to one that starts with `#`.
fn words_by_line(text: &str) -> impl Iterator<Item = (usize, Vec<&str>)> {
    (1..).zip(text.lines().map(|line| line.split_whitespace().take_while(|word| !word.starts_with('#')).collect()))
}
