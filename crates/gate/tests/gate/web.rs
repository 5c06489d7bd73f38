use std::sync::Mutex;

use heddle_model::Acl;
use heddle_model::settings::AccessSettings;
use nix::unistd::{Uid, User};

use crate::server::{ask, serve};

#[tokio::test]
async fn the_caller_is_the_sockets_owner_unless_it_says_otherwise() {
    let address = serve(&AccessSettings::default(), "127.0.0.1");
    let own = User::from_uid(Uid::effective()).unwrap().map_or(Uid::effective().to_string(), |user| user.name);
    assert_eq!(ask(address, "GET /ws/name", "").await, (200, own));
    assert_eq!(ask(address, "GET /ws/name/?user.name=ada", "").await, (200, "ada".to_owned()));
    assert_eq!(ask(address, "GET /ws/name?user.name=..%2Fetc", "").await.0, 400);
}

#[tokio::test]
async fn other_sites_names_and_forwarders_are_refused_with_the_cause() {
    let settings = AccessSettings { web_host_names: vec!["Yarn.example".to_owned()], ..Default::default() };
    let address = serve(&settings, "127.0.0.1");
    for (request, cause) in [
        ("GET /ws/name\nHost: other.example:8088", "heddle.web.host-names"),
        ("POST /ws/name\nOrigin: http://other.example", "another site"),
        ("POST /ws/name\nOrigin: null", "another site"),
        ("POST /ws/name\nHost: localhost:8088\nOrigin: http://localhost:8089", "another site"),
        ("GET /ws/name\nSec-Fetch-Site: same-site\nSec-Fetch-Dest: empty", "another site"),
        ("POST /ws/name\nSec-Fetch-Site: cross-site\nSec-Fetch-Dest: document", "another site"),
        ("GET /ws/name\nX-Forwarded-For: 192.0.2.7", "forwarded"),
        ("GET /ws/name\nX-Heddle-Proxied: 1", "through its proxy"),
    ] {
        let (status, body) = ask(address, request, "").await;
        assert!(status == 403 && body.contains(cause) && body.contains("ForbiddenException"), "{request}: {body}");
    }
    for request in [
        "GET /ws/name\nHost: yarn.example:8088",
        "GET /ws/name\nHost: [::1]:8088",
        "POST /ws/name\nHost: localhost:8088\nOrigin: http://localhost:8088",
        "GET /ws/name\nSec-Fetch-Site: cross-site\nSec-Fetch-Dest: document",
    ] {
        assert_eq!(ask(address, request, "").await.0, 200, "{request}");
    }
}

#[tokio::test]
async fn a_forwarder_in_a_trusted_network_is_served_but_lends_no_name() {
    let settings = AccessSettings { trusted_networks: vec!["127.0.0.0/8".parse().unwrap()], ..Default::default() };
    let reply = ask(serve(&settings, "127.0.0.1"), "GET /ws/name\nVia: 1.1 gateway", "").await;
    assert_eq!(reply, (200, "dr.who".to_owned()));
}

#[tokio::test]
async fn bad_and_oversized_requests_are_refused_and_the_port_serves_on() {
    let address = serve(&AccessSettings::default(), "127.0.0.1");
    assert_eq!(ask(address, "POST /ws/number\nContent-Length: 999999999", "").await.0, 413);
    assert_eq!(ask(address, &format!("GET /ws/name\nCookie: {}", "x".repeat(70_000)), "").await.0, 431);
    for (request, body, status) in [("POST /ws/number", "{", 400), ("GET /ws/number", "", 405), ("GET /no", "", 404)] {
        let reply = ask(address, request, body).await;
        assert!(reply.0 == status && reply.1.contains("RemoteException"), "{request}: {reply:?}");
    }
    assert_eq!(ask(address, "POST /ws/number", "\u{feff}7\r\n").await, (200, "7".to_owned()));
}

#[tokio::test]
async fn only_administrators_change_log_levels() {
    static FILTER: Mutex<String> = Mutex::new(String::new());
    let set = |filter: &str| {
        filter.clone_into(&mut FILTER.lock().unwrap());
        Ok(())
    };
    set("info").unwrap();
    heddle_gate::install_log_control(|| FILTER.lock().unwrap().clone(), set);
    let address = serve(&AccessSettings { administrators: Acl::parse("ada"), ..Default::default() }, "127.0.0.1");
    assert_eq!(ask(address, "PUT /logLevel?level=off&user.name=bob", "").await.0, 403);
    assert_eq!(ask(address, "GET /logLevel?level=off\nUser-Agent: Mozilla/5.0", "").await.0, 403);
    assert_eq!(ask(address, "PUT /logLevel?level=loud", "").await.0, 400);
    ask(address, "GET /logLevel?log=heddle_node&level=DEBUG&user.name=ada", "").await;
    assert_eq!(ask(address, "PUT /logLevel?level=warn", "").await, (200, "heddle_node=debug,warn\n".to_owned()));
}
