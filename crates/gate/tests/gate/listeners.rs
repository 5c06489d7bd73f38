use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use heddle_gate::{Gate, Peer};
use heddle_model::settings::{AccessSettings, ProxyUser};
use heddle_model::{Acl, Caller};

#[tokio::test]
async fn a_wide_listener_is_refused_with_the_line_to_add() {
    let error = Gate::new(&AccessSettings::default()).unwrap().bind("some.address", "0.0.0.0", 0).unwrap_err();
    let message = error.to_string();
    assert!(message.contains("some.address") && message.contains("<name>heddle.trusted-networks</name>"), "{message}");
}

#[tokio::test]
async fn a_port_in_use_is_named_with_its_key() {
    let gate = Gate::new(&AccessSettings::default()).unwrap();
    let first = gate.bind("first.address", "localhost", 0).unwrap();
    let port = first.local_addr().unwrap().port();
    assert!(
        gate.is_listening_at(([127, 0, 0, 1], port).into()) && !gate.is_listening_at(([127, 0, 0, 2], port).into())
    );
    let message = gate.bind("second.address", "127.0.0.1", port).unwrap_err().to_string();
    assert!(message.contains(&format!(":{port} is in use")) && message.contains("second.address"), "{message}");
}

#[test]
fn the_secret_is_the_same_however_it_was_saved_and_must_be_private() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("secret");
    let settings = AccessSettings { cluster_secret_file: Some(path.clone()), ..Default::default() };
    let read = |content: &str, mode| {
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        Gate::new(&settings).map(|gate| gate.cluster_secret().unwrap().to_owned()).map_err(|error| error.to_string())
    };
    for content in ["0123456789abcdef", "0123456789abcdef\n", "\u{feff}0123456789abcdef \r\n"] {
        assert_eq!(read(content, 0o600).unwrap(), b"0123456789abcdef");
    }
    assert!(read("0123456789abcdef", 0o644).unwrap_err().contains("chmod 600"));
    assert!(read("short\n", 0o600).unwrap_err().contains("16 to 4096 bytes"));
}

#[tokio::test]
async fn lists_decide_who_sees_an_application_and_who_acts_for_whom() {
    let rule = ProxyUser { hosts: vec!["10.1.0.0/16".to_owned()], users: vec![], groups: vec!["ops".to_owned()] };
    let gate = Gate::new(&AccessSettings {
        acls_enabled: true,
        administrators: Acl::parse("boss"),
        static_groups: [("ada".to_owned(), vec!["ops".to_owned()])].into(),
        proxy_users: [("livy".to_owned(), rule)].into(),
        ..Default::default()
    })
    .unwrap();
    for (user, allowed) in [("owner", true), ("boss", true), ("ada", true), ("bob", false)] {
        assert_eq!(gate.permits(&gate.caller(user).await, "owner", Some(&Acl::parse(" ops"))).await, allowed, "{user}");
    }
    assert!(!gate.caller("root").await.groups.is_empty());
    for (real, from, user, allowed) in [
        ("livy", "10.1.2.3:5", "ada", true),
        ("livy", "10.2.2.3:5", "ada", false),
        ("livy", "10.1.2.3:5", "bob", false),
        ("bob", "10.1.2.3:5", "ada", false),
    ] {
        let peer = Peer { local: "10.1.0.1:8032".parse().unwrap(), remote: from.parse().unwrap() };
        assert_eq!(gate.act_for(&Caller::named(real), peer, user).await.is_ok(), allowed, "{real} {from} {user}");
    }
}
