//! A real KDC beside a cluster, on loopback and with its own folder.
//!
//! | Principal | User |
//! |---|---|
//! | `ada` | The account that runs the test, which can read the fetched jars |
//! | `bob` | `daemon`, an account that every Linux has |
//! | `ops` | `ops`, the administrator |
//! | `rm/localhost`, `nm/localhost`, `nn/localhost` | `rm`, `nm` and `nn`, the daemons |

use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::{Cluster, Daemon, Port, Reply, Run, Scratch, own_user, wait_until};

const REALM: &str = "HEDDLE.TEST";
const SETTINGS: &str = "krb5.conf";
const PRINCIPALS: [&str; 8] =
    ["ada", "bob", "ops", "rm/localhost", "nm/localhost", "nn/localhost", "HTTP/localhost", "HTTP/127.0.0.1"];

/// Dropping it kills it.
pub struct Kdc {
    pub daemon: Daemon,
    /// The user that `ada` is.
    pub own_user: String,
    _port: Port,
}

impl Kdc {
    /// Starts a KDC and turns Kerberos on, for the daemons and for any HDFS that is started later. Call it on a cluster
    /// that is prepared and not yet started. Clients are `ada` unless [`Kdc::as_user`] says otherwise.
    pub fn start(cluster: &mut Cluster, protection: &str) -> Result<Self> {
        let (port, scratch) = (Port::free()?, &cluster.scratch);
        let folder = scratch.path().display().to_string();
        let settings = format!(
            "[libdefaults]\ndefault_realm = {REALM}\nudp_preference_limit = 1\ndns_lookup_realm = false\n\
             dns_lookup_kdc = false\ndns_canonicalize_hostname = false\nrdns = false\nqualify_shortname = \"\"\n\
             [realms]\n{REALM} = {{\nkdc = {port}\nkdc_listen = \"\"\nkdc_tcp_listen = {port}\n\
             database_name = {folder}/principals\nkey_stash_file = {folder}/stash\n}}\n[logging]\nkdc = STDERR\n"
        );
        scratch.write(SETTINGS, settings)?;
        tool(scratch, "kdb5_util")?.args(["create", "-s", "-W", "-P", "unused"]).succeed()?;
        for principal in PRINCIPALS {
            Self::administer(cluster, &format!("addprinc -randkey {principal}"))?;
        }
        Self::administer(cluster, &format!("ktadd -k keytab {}", PRINCIPALS.join(" ")))?;
        let mut server = tool(scratch, "krb5kdc")?;
        server.arg("-n");
        let mut daemon = Daemon::new("kdc", server, scratch.path().join("kdc.log"));
        daemon.spawn()?;
        wait_until("the KDC to listen", || {
            daemon.check_running().map(|()| TcpStream::connect(port.address()).is_ok())
        })?;
        for user in ["ada", "bob", "ops"] {
            Self::as_user(cluster, user, &mut tool(scratch, "kinit")?).args(["-kt", "keytab", user]).succeed()?;
        }
        let own_user = own_user()?;
        let folder = cluster.folder().to_owned();
        for daemon in [&mut cluster.manager].into_iter().chain(cluster.nodes.iter_mut().map(|node| &mut node.daemon)) {
            confine(&folder, daemon.command());
        }
        turn_on(cluster, protection, &own_user)?;
        Ok(Self { daemon, own_user, _port: port })
    }

    /// Runs a command of `kadmin`, such as `modprinc -maxlife 5s nm/localhost`.
    pub fn administer(cluster: &Cluster, words: &str) -> Result<()> {
        tool(&cluster.scratch, "kadmin.local")?.args(words.split(' ')).succeed().map(drop)
    }

    /// Gives a client the ticket of `user`. A name that is not in the table has none.
    pub fn as_user<'a>(cluster: &Cluster, user: &str, command: &'a mut Command) -> &'a mut Command {
        command.env("KRB5CCNAME", ticket_cache(cluster.folder(), user))
    }

    /// What `curl --negotiate` gets for `user`, with further `options`.
    pub fn curl(cluster: &Cluster, user: &str, port: u16, path: &str, options: &[&str]) -> Result<Reply> {
        let mut curl = cluster.scratch.command("curl");
        curl.args(["-q", "-sS", "--noproxy", "*", "--negotiate", "-u", ":", "-w", "\n%{http_code}"]).args(options);
        let output = Self::as_user(cluster, user, curl.arg(format!("http://localhost:{port}{path}"))).succeed()?.stdout;
        let (body, status) = output.rsplit_once('\n').context("curl printed no status")?;
        Ok(Reply { status: status.parse()?, body: body.to_owned() })
    }
}

fn turn_on(cluster: &mut Cluster, protection: &str, own_user: &str) -> Result<()> {
    let (keytab, java) = (cluster.folder().join("keytab").display().to_string(), java_option(cluster.folder()));
    let rules = format!("RULE:[1:$1@$0](ada@{REALM})s/.*/{own_user}/\nRULE:[1:$1](bob)s/.*/daemon/\nDEFAULT");
    cluster.configure(|site| {
        for (file, principal_key, keytab_key, service) in [
            ("yarn-site.xml", "yarn.resourcemanager.principal", "yarn.resourcemanager.keytab", "rm"),
            ("yarn-site.xml", "yarn.nodemanager.principal", "yarn.nodemanager.keytab", "nm"),
            ("hdfs-site.xml", "dfs.namenode.kerberos.principal", "dfs.namenode.keytab.file", "nn"),
            ("hdfs-site.xml", "dfs.datanode.kerberos.principal", "dfs.datanode.keytab.file", "nn"),
            (
                "hdfs-site.xml",
                "dfs.web.authentication.kerberos.principal",
                "dfs.web.authentication.kerberos.keytab",
                "HTTP",
            ),
        ] {
            // Hadoop's daemons but the manager take `_HOST` for the machine's name.
            let host = if service == "rm" { "_HOST" } else { "localhost" };
            site.set(file, principal_key, format!("{service}/{host}@{REALM}")).set(file, keytab_key, &keytab);
        }
        site.core("hadoop.security.authentication", "kerberos")
            .core("hadoop.rpc.protection", protection)
            .core("hadoop.security.auth_to_local", rules)
            // The harness reads these to see that the cluster is ready.
            .core("hadoop.http.authentication.kerberos.endpoint.whitelist", "/ws/v1/cluster/nodes,/ws/v1/cluster/info")
            .yarn("yarn.admin.acl", "ops")
            .yarn("yarn.nodemanager.admin-env", format!("JAVA_TOOL_OPTIONS={java}"))
            .yarn("heddle.node.allowed-system-users", format!("{own_user},daemon"))
            .set("hdfs-site.xml", "dfs.block.access.token.enable", true)
            .set("hdfs-site.xml", "dfs.data.transfer.protection", protection)
            .set("hdfs-site.xml", "ignore.secure.ports.for.testing", true)
    })
}

/// Keeps a command from the machine's own realm and tickets, and points it at the folder's KDC if there is one.
pub(crate) fn confine(folder: &Path, command: &mut Command) {
    command.env("KRB5_CONFIG", folder.join(SETTINGS)).env("KRB5_KDC_PROFILE", folder.join(SETTINGS));
    command.env("KRB5CCNAME", ticket_cache(folder, "ada")).env("KRB5RCACHEDIR", folder);
    if folder.join(SETTINGS).exists() {
        command.env("JAVA_TOOL_OPTIONS", java_option(folder));
    }
}

fn java_option(folder: &Path) -> String {
    format!("-Djava.security.krb5.conf={}", folder.join(SETTINGS).display())
}

fn ticket_cache(folder: &Path, user: &str) -> String {
    format!("FILE:{}/ticket-{user}", folder.display())
}

/// The servers are in `sbin`, which an ordinary account's `PATH` lacks.
fn tool(scratch: &Scratch, name: &str) -> Result<Command> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain([PathBuf::from("/usr/sbin")]);
    let found = folders.map(|folder| folder.join(name)).find(|program| program.exists());
    let missing = || format!("`{name}` is needed; on Debian, install krb5-kdc, krb5-admin-server and krb5-user");
    Ok(scratch.command(found.with_context(missing)?))
}
