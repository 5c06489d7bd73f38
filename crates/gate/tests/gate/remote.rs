//! Callers on another machine: two private network namespaces, joined by a virtual cable.

use std::net::SocketAddr;
use std::process::Command;

use heddle_gate::{Gate, Peer, Port};
use heddle_model::settings::AccessSettings;
use tokio::net::TcpListener;

use crate::server::{ask, serve};

const NAME: &str = "remote::callers_are_judged_by_their_network";
const INSIDE: &str = "HEDDLE_TEST_INSIDE_NAMESPACE";
const DAEMON: &str = "10.77.0.1";

/// The far namespace lives as long as the shell, which holds it open as descriptor 9.
const CABLE: &str = r#"
    set -e
    PATH=$PATH:/usr/sbin:/sbin
    exec 9</proc/self/ns/net
    unshare --net sh -ec '
        ip link set lo up
        ip link add near type veth peer name far netns /proc/self/fd/9
        ip address add 10.77.0.1/24 dev near
        ip link set near up
        nsenter --net=/proc/self/fd/9 sh -ec "ip address add 10.77.0.2/24 dev far; ip link set far up"
        exec "$@"' sh "$@"
"#;

/// Sends `request` from the far machine and returns the reply.
async fn from_afar(address: SocketAddr, request: &str) -> String {
    let script = format!("exec 3<>/dev/tcp/{DAEMON}/{}; printf %s \"$0\" >&3; cat <&3", address.port());
    let mut command = tokio::process::Command::new("nsenter");
    let output = command.args(["--net=/proc/self/fd/9", "bash", "-c", &script, request]).output().await;
    String::from_utf8_lossy(&output.expect("nsenter and bash").stdout).into_owned()
}

fn trusting(networks: &str, peers: &[&str]) -> AccessSettings {
    let parse = |network: &str| network.parse().expect("a network");
    let trusted_peers = peers.iter().copied().map(parse).collect();
    AccessSettings { trusted_networks: vec![parse(networks)], trusted_peers, ..Default::default() }
}

async fn admitted_ports(settings: &AccessSettings) -> Vec<Port> {
    let gate = Gate::new(settings).expect("a gate");
    let listener: TcpListener = gate.bind("test.address", "0.0.0.0", 0).expect("a free port");
    let judge = async {
        let (stream, _) = listener.accept().await.expect("a connection");
        let mut admitted = Vec::new();
        for port in [Port::Client, Port::Tracker, Port::Admin] {
            if gate.admit(port, Peer::of(&stream).expect("its ends"), Some("root")).await.is_ok() {
                admitted.push(port);
            }
        }
        admitted
    };
    tokio::join!(judge, from_afar(listener.local_addr().expect("an address"), "")).0
}

#[tokio::test]
async fn callers_are_judged_by_their_network() {
    if std::env::var_os(INSIDE).is_none() {
        let output = Command::new("unshare")
            .args(["--map-root-user", "--net", "sh", "-c", CABLE, "sh"])
            .arg(std::env::current_exe().unwrap())
            .args(["--exact", NAME])
            .env(INSIDE, "1")
            .output()
            .expect("this test needs unshare, nsenter and ip");
        let (printed, errors) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        return assert!(printed.contains("1 passed"), "{printed}{errors}");
    }
    let request = "GET /ws/name HTTP/1.0\r\n\r\n";
    let closed = serve(&trusting("192.0.2.0/24", &[]), "0.0.0.0");
    let reply = from_afar(closed, request).await;
    assert!(reply.contains(" 403 ") && reply.contains("10.77.0.2 is not in heddle.trusted-networks"), "{reply}");
    let by_outer_address = SocketAddr::new(DAEMON.parse().unwrap(), closed.port());
    assert_eq!(ask(by_outer_address, "GET /ws/name", "").await, (200, "root".to_owned()));

    for host in ["0.0.0.0", "::"] {
        let reply = from_afar(serve(&trusting("10.77.0.0/24", &[]), host), request).await;
        assert!(reply.contains(" 200 ") && reply.ends_with("dr.who"), "{host}: {reply}");
    }
    let over_ipv6 = serve(&AccessSettings::default(), "::1");
    assert_eq!(ask(over_ipv6, "GET /ws/name", "").await, (200, "root".to_owned()));

    assert_eq!(admitted_ports(&trusting("10.77.0.0/24", &[])).await, [Port::Client]);
    assert_eq!(admitted_ports(&trusting("192.0.2.0/24", &["10.77.0.2/32"])).await, [Port::Tracker, Port::Admin]);
}
