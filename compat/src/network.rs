//! Machines made of network namespaces, joined by a bridge, with links that can be cut.
//!
//! The bridge has a namespace of its own, the hub, so the real machine's network is never changed or reached. Only open
//! files and the processes inside hold the namespaces, so they vanish however the test ends.

use std::fs::{self, File};
use std::io::Read;
use std::marker::PhantomData;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustix::thread::{CapabilitySet, LinkNameSpaceType, capabilities, move_into_link_name_space};

use crate::run::Run;

/// Every host's address is in here.
pub const SUBNET: &str = "10.88.0.0/24";
/// Nobody has this hardware address, so frames for it vanish without a sign, as on a broken cable.
const NOBODY: &str = "02:00:00:00:ff:ff";

/// One machine: a loopback interface and one address on the bridge.
#[derive(Clone, Debug)]
pub struct Host {
    namespace: Arc<File>,
    number: u8,
}

impl Host {
    fn new(number: u8) -> Result<Self> {
        let mut holder = Command::new("unshare")
            .args(["--net", "sh", "-c", "echo; read -r line"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("util-linux is needed, and `unshare` is not on PATH")?;
        let is_ready = holder.stdout.take().is_some_and(|mut output| output.read_exact(&mut [0]).is_ok());
        let namespace = File::open(format!("/proc/{}/ns/net", holder.id()));
        holder.wait()?;
        ensure!(is_ready, "cannot make a network namespace; that takes root, or `with_network_rights`");
        Ok(Self { namespace: Arc::new(namespace?), number })
    }

    pub fn address(&self) -> Ipv4Addr {
        Ipv4Addr::new(10, 88, 0, self.number)
    }

    /// Runs `work` on this host. The sockets, threads and processes that it creates stay there.
    pub fn inside<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let _visit = self.visit()?;
        work()
    }

    /// The id and name of each live process on this host.
    pub fn processes(&self) -> Vec<(u32, String)> {
        let own = self.namespace.metadata().map(|namespace| namespace.ino()).ok();
        let describe = |entry: fs::DirEntry| {
            let id = entry.file_name().to_str()?.parse().ok()?;
            fs::metadata(entry.path().join("ns/net")).ok().filter(|namespace| Some(namespace.ino()) == own)?;
            Some((id, fs::read_to_string(entry.path().join("comm")).ok()?.trim_end().to_owned()))
        };
        let all = fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(describe);
        all.filter(|(id, _)| *id != std::process::id()).collect()
    }

    fn visit(&self) -> Result<Visit> {
        let home = File::open("/proc/thread-self/ns/net")?;
        enter(&self.namespace)?;
        Ok(Visit { home, _bound_to_thread: PhantomData })
    }

    fn hardware_address(&self) -> String {
        format!("02:00:00:00:00:{:02x}", self.number)
    }

    /// Runs `ip` once for each line.
    fn ip(&self, lines: &str) -> Result<()> {
        let script = r#"PATH=$PATH:/usr/sbin:/sbin; printf '%s\n' "$0" | ip -batch -"#;
        let run = || Command::new("sh").args(["-c", script, lines]).succeed().map(drop);
        self.inside(run).context("cannot set up the network, which takes `ip` from iproute2")
    }

    fn bring_up(&self, link: &str) -> Result<()> {
        let (address, hardware) = (self.address(), self.hardware_address());
        self.ip(&format!(
            "link set lo up\naddress add {address}/24 dev {link}\nlink set dev {link} address {hardware} up"
        ))
    }

    fn send_to(&self, other: &Self, hardware_address: &str) -> Result<()> {
        self.ip(&format!("neighbour replace {} lladdr {hardware_address} dev cable nud permanent", other.address()))
    }
}

/// Takes its thread home when it is dropped.
struct Visit {
    home: File,
    _bound_to_thread: PhantomData<std::sync::MutexGuard<'static, ()>>,
}

impl Drop for Visit {
    fn drop(&mut self) {
        enter(&self.home).expect("a thread can return to its namespace");
    }
}

fn enter(namespace: &File) -> Result<()> {
    move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network)).context("cannot enter a namespace")
}

/// A private network. While it exists the thread that made it is on the hub, from where it reaches every host, whatever
/// is cut. So are the threads and processes that it starts.
pub struct Network {
    hub: Host,
    hosts: Vec<Host>,
    _visit: Visit,
}

impl Network {
    pub fn new() -> Result<Self> {
        let hub = Host::new(1)?;
        hub.ip("link add name hub type bridge")?;
        hub.bring_up("hub")?;
        Ok(Self { _visit: hub.visit()?, hub, hosts: Vec::new() })
    }

    pub fn hub(&self) -> &Host {
        &self.hub
    }

    pub fn hosts(&self) -> &[Host] {
        &self.hosts
    }

    pub fn add_host(&mut self) -> Result<Host> {
        let host = Host::new(u8::try_from(self.hosts.len() + 2).context("the network is full")?)?;
        let (link, namespace) = (format!("to{}", host.number), host.namespace.as_raw_fd());
        self.hub.ip(&format!(
            "link add name {link} type veth peer name cable netns /proc/{}/fd/{namespace}\nlink set dev {link} master hub up",
            std::process::id()
        ))?;
        host.bring_up("cable")?;
        self.hosts.push(host.clone());
        Ok(host)
    }

    /// Drops every packet between two hosts. Neither gets an error.
    pub fn cut(&self, one: &Host, other: &Host) -> Result<()> {
        one.send_to(other, NOBODY)?;
        other.send_to(one, NOBODY)
    }

    pub fn heal(&self, one: &Host, other: &Host) -> Result<()> {
        one.send_to(other, &other.hardware_address())?;
        other.send_to(one, &one.hardware_address())
    }
}

/// Runs the body of the test of this full name with the right to make a [`Network`]. For any account but root, that
/// takes a second run of the test in a user namespace.
pub fn with_network_rights(test: &str, body: impl FnOnce() -> Result<()>) -> Result<()> {
    if capabilities(None)?.effective.contains(CapabilitySet::SYS_ADMIN) {
        return body();
    }
    let mut again = Command::new("unshare");
    again.args(["--map-current-user", "--keep-caps", "--net"]).arg(std::env::current_exe()?).args(["--exact", test]);
    let output = again.output().context("util-linux is needed, and `unshare` is not on PATH")?;
    let (printed, errors) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    ensure!(printed.contains("1 passed"), "{printed}{errors}");
    Ok(())
}
