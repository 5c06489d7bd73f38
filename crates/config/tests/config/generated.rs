//! Properties that hold for generated files, and the generated part of the manual.

use std::path::Path;

use heddle_config::{Daemons, SiteFile, key_reference, site_file_text};
use heddle_model::settings::Address;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::Folder;

/// Every key in the reference, those of queues for `root`.
fn keys() -> Vec<String> {
    let mut prefix = String::new();
    let mut keys = Vec::new();
    for line in key_reference().lines() {
        let Some(code) = line.split('`').nth(1) else { continue };
        match line.starts_with('|') {
            true => keys.push(format!("{prefix}{code}")),
            false => prefix = code.replace("QUEUE", "root"),
        }
    }
    keys
}

fn value() -> impl Strategy<Value = String> {
    let pieces = vec![
        "${",
        "}",
        "{{",
        "env.",
        ":-",
        "site.a",
        "-1",
        "0",
        "9223372036854775807",
        "1e308",
        "0x",
        "w",
        "%",
        "Gi",
        "d",
        ",",
        ":",
        "=",
        "[",
        "]",
        " ",
        "\n",
        "é",
        "*",
        "true",
        "memory",
        "u",
        "/",
        "127.0.0.1",
    ];
    prop::collection::vec(prop::sample::select(pieces), 0..7).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_value_of_a_known_key_is_read_or_refused_at_a_line(
        properties in prop::collection::btree_map(prop::sample::select(keys()), value(), 1..30),
        referred in value(),
    ) {
        let written = properties.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let folder = Folder::yarn(&written.chain([("site.a", referred.as_str())]).collect::<Vec<_>>());
        let configuration = folder.load();
        for refusal in configuration.refusals(Daemons::Both) {
            prop_assert!(refusal.position.as_ref().is_some_and(|position| position.line.is_some()), "{refusal}");
        }
        prop_assert!(!configuration.findings.iter().any(|finding| finding.message.starts_with("unknown key")));
    }

    #[test]
    fn a_damaged_file_never_panics(cut in 0..130_usize, length in 0..9_usize, inserted in prop::collection::vec(any::<u8>(), 0..4)) {
        let mut bytes = site_file_text([("yarn.acl.enable", "${a}"), ("a", "true")]).into_bytes();
        bytes.splice(cut..cut + length, inserted);
        let folder = Folder::new().file("yarn-site.xml", bytes);
        prop_assert!(folder.findings().iter().all(|finding| finding.starts_with("yarn-site.xml:")));
    }

    #[test]
    fn what_is_written_is_read_back(letters in prop::collection::vec(prop::sample::select(Vec::from_iter("<>&]\"' \r\n\té;#a".chars())), 1..12)) {
        let value = String::from_iter(letters);
        let folder = Folder::yarn(&[("a", &value)]);
        let file = SiteFile::read(&folder.path().join("yarn-site.xml")).unwrap().unwrap();
        prop_assert_eq!(file.entries[0].value.as_ref(), Some(&value));
    }

    #[test]
    fn addresses_survive_printing(socket: std::net::SocketAddr) {
        let address = Address::from(socket);
        prop_assert_eq!(Address::parse(&address.to_string(), None), Some(address));
    }
}

#[test]
fn the_manuals_key_reference_is_the_declared_one() {
    const MARK: &str = "<!-- Generated below this line: HEDDLE_WRITE_DOCS=1 cargo test -p heddle-config -->\n\n";
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/configuration.md");
    let manual = std::fs::read_to_string(&path).unwrap();
    let (written, generated) = manual.split_once(MARK).unwrap();
    if std::env::var_os("HEDDLE_WRITE_DOCS").is_some() {
        std::fs::write(path, [written, MARK, &key_reference()].concat()).unwrap();
    } else {
        assert!(generated == key_reference(), "docs/configuration.md is out of date; see the line {MARK}");
    }
}
