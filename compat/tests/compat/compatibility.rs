//! Generates the tables of `docs/compatibility.md`. The rows come from Hadoop's jars, and the verdicts from the
//! handlers' source, a running cluster and the configuration's declarations. Only the differences are written by hand.

use std::fmt::Write;
use std::fs::{self, File};

use anyhow::{Context, Result, anyhow, ensure};
use heddle_compat::{Bundle, Cluster, Plan, Port, Product, Run, http, repository};
use heddle_config::{Configuration, Ports, SiteFile, Surroundings, key_support, site_file_text};

const MARK: &str =
    "<!-- Generated below this line: HEDDLE_WRITE_DOCS=1 cargo test -p heddle-compat compatibility -->\n";

/// Each one's title, Hadoop's service, and the file under `crates` that has its handler.
const PROTOCOLS: [(&str, &str, &str); 6] = [
    ("Client", "ApplicationClientProtocolService", "manager/src/rpc/client.rs"),
    ("Application master", "ApplicationMasterProtocolService", "manager/src/rpc/master.rs"),
    ("Container management", "ContainerManagementProtocolService", "node/src/service.rs"),
    ("Resource tracker", "ResourceTrackerService", "manager/src/rpc/tracker.rs"),
    ("Administration", "ResourceManagerAdministrationProtocolService", "manager/src/rpc/admin.rs"),
    ("High availability", "HAServiceProtocolService", "manager/src/rpc/availability.rs"),
];

const FIELDS: &str = "[Some fields are left out](rest.md#yarns-api)";

/// Methods and paths that are served, but not quite as YARN serves them.
const DIFFERENCES: &[(&str, &str)] = &[
    ("allocate", "Answers with what the same call made possible. Opportunistic asks get guaranteed containers"),
    ("getApplicationReport", "The diagnostics say why an application waits, and end with a failed master's output"),
    ("startContainers", "Only `{{NAME}}` is expanded, and other braces stay. Docker and runC are refused"),
    ("submitApplication", "A reservation id is refused"),
    ("transitionToActive", "Managers are elected, so a standby refuses it and names `heddle failover`"),
    ("transitionToStandby", "Needs `--forcemanual`, and hands the lead to another manager"),
    ("updateNodeResource", "The overcommit timeout is ignored, and running containers stay"),
    ("GET /ws/v1/cluster/apps", "`limit` keeps the newest, and `queue` includes the queues beneath it"),
    ("GET /ws/v1/cluster/apps/{appid}", FIELDS),
    ("GET /ws/v1/cluster/apps/{appid}/appattempts", FIELDS),
    ("GET /ws/v1/cluster/apps/{appid}/appattempts/{appattemptid}/containers", FIELDS),
    ("GET /ws/v1/cluster/apps/{appid}/appattempts/{appattemptid}/containers/{containerid}", FIELDS),
    ("PUT /ws/v1/cluster/apps/{appid}/state", "Answers 200 once the kill is stored, never 202"),
    ("GET /ws/v1/cluster/metrics", "Totals cover every partition"),
    ("GET /ws/v1/cluster/nodes", FIELDS),
    ("GET /ws/v1/cluster/nodes/{nodeId}", FIELDS),
    ("POST /ws/v1/cluster/nodes/{nodeId}/resource", "`overCommitTimeout` is ignored, and running containers stay"),
    ("GET /ws/v1/cluster/scheduler", FIELDS),
    ("GET /ws/v1/node/containers/{containerid}/logs", "Lists the node's own files, and no aggregated ones"),
];

#[test]
fn the_manual_lists_every_method_path_and_key() -> Result<()> {
    let cluster = Plan::new(Product::Heddle).start()?;
    let mut tables = "\n## RPC methods\n".to_owned();
    write_methods(&mut tables)?;
    tables += "\n## REST paths\n";
    write_paths(&mut tables, &cluster, "Manager", "resourcemanager.webapp.RMWebServices", &cluster.ports.web)?;
    write_paths(&mut tables, &cluster, "Node", "nodemanager.webapp.NMWebServices", &cluster.nodes[0].web)?;
    write_keys(&mut tables, &cluster)?;
    for (name, _) in DIFFERENCES {
        ensure!(tables.contains(&format!("| `{name}` | different |")), "{name} is not served");
    }

    let path = repository().join("docs/compatibility.md");
    let manual = fs::read_to_string(&path)?;
    let (written, generated) = manual.split_once(MARK).context("the mark is missing")?;
    if std::env::var_os("HEDDLE_WRITE_DOCS").is_some() {
        return Ok(fs::write(path, [written, MARK, &tables].concat())?);
    }
    let change = tables.lines().zip(generated.lines()).find(|(new, old)| new != old);
    ensure!(generated == tables, "docs/compatibility.md is out of date, first at {change:?}; see the line {MARK}");
    Ok(())
}

fn write_heading(out: &mut String, heading: &str, column: &str) -> Result<()> {
    Ok(writeln!(out, "\n{heading}\n\n| {column} | Status | Note |\n|---|---|---|")?)
}

fn write_row(out: &mut String, name: &str, is_served: bool) -> Result<()> {
    let (status, note) = match DIFFERENCES.iter().find(|(different, _)| *different == name) {
        _ if !is_served => ("unsupported", ""),
        Some((_, note)) => ("different", *note),
        None => ("supported", ""),
    };
    Ok(writeln!(out, "| `{name}` | {status} | {note} |")?)
}

/// A method that a handler leaves out answers "not supported".
fn write_methods(out: &mut String) -> Result<()> {
    let methods_of = crate::descriptors::hadoop_methods()?;
    for (title, service, file) in PROTOCOLS {
        write_heading(out, &format!("### {title}"), "Method")?;
        let source = fs::read_to_string(repository().join("crates").join(file))?.replace('_', "");
        let (_, handler) = source.split_once("Handler for ").with_context(|| format!("{file} has no handler"))?;
        for method in methods_of(service) {
            write_row(out, &method, handler.contains(&format!("async fn {}(", method.to_lowercase())))?;
        }
    }
    Ok(())
}

fn write_paths(out: &mut String, cluster: &Cluster, title: &str, class: &str, port: &Port) -> Result<()> {
    write_heading(out, &format!("### {title}"), "Call")?;
    for (path, method) in stock_paths(cluster, class)? {
        // No path takes this method, so the answer tells a path that is served from one that is refused or unknown.
        let example = path.replace(['{', '}'], "");
        let status = http("PATCH", port, &example, None)?.status;
        ensure!(matches!(status, 405 | 501), "{path} is neither served nor refused by name: {status}");
        write_row(
            out,
            &format!("{method} {path}"),
            status == 405 && http(&method, port, &example, None)?.status != 405,
        )?;
    }
    Ok(())
}

/// Each path and method in the annotations of one of YARN's classes, sorted.
fn stock_paths(cluster: &Cluster, class: &str) -> Result<Vec<(String, String)>> {
    let mut javap = cluster.scratch.command("javap");
    javap.args(["-v", "-cp", &Bundle::Hadoop.classpath()?]).arg(format!("org.apache.hadoop.yarn.server.{class}"));
    let listing = javap.succeed()?.stdout;
    let path_in = |text: &'_ str| Some(text.split_once(" javax.ws.rs.Path(")?.1.split('"').nth(1)?.to_owned());
    let (members, attributes) = listing.rsplit_once("\n}\n").context("the class has no end")?;
    let root = path_in(attributes).context("the class has no path")?;
    let call = |member: &str| {
        let is_marked = |method: &&str| member.contains(&format!(" javax.ws.rs.{method}\n"));
        let method = ["GET", "PUT", "POST", "DELETE"].into_iter().find(is_marked)?;
        Some((format!("{root}{}", path_in(member).unwrap_or_default()), method.to_owned()))
    };
    let mut calls: Vec<_> = members.split("\n  public ").filter_map(call).collect();
    calls.sort();
    Ok(calls)
}

fn write_keys(out: &mut String, cluster: &Cluster) -> Result<()> {
    let mut jar = zip::ZipArchive::new(File::open(Bundle::Hadoop.folder()?.join("hadoop-yarn-common-3.5.0.jar"))?)?;
    let defaults = cluster.scratch.write("defaults.xml", std::io::read_to_string(jar.by_name("yarn-default.xml")?)?)?;
    let defaults = SiteFile::read(&defaults).map_err(|fault| anyhow!("{fault:?}"))?.context("it has gone")?;
    // Whatever its value, a key that is set is seen to be read. Some are read only if one of these two asks for them.
    let value = |name: &str| match name {
        "yarn.resourcemanager.ha.enabled" => "true",
        "yarn.log-aggregation.file-formats" => "TFile",
        _ => "1",
    };
    let site = site_file_text(defaults.entries.iter().map(|entry| (entry.name.as_str(), value(&entry.name))));
    let site = cluster.scratch.write("every-key/yarn-site.xml", site)?;
    let configuration = Configuration::load(site.parent(), &Surroundings::of_this_process(), Ports::Unused);
    write_heading(out, "## Configuration keys", "Key")?;
    let keys = key_support(&configuration).map_err(|unknown| anyhow!("neither read nor listed: {unknown:?}"))?;
    Ok(keys.iter().try_for_each(|(name, (status, note))| writeln!(out, "| `{name}` | {status} | {note} |"))?)
}
