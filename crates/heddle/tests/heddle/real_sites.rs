//! `heddle check` on files that real sites and vendors wrote. The tests of `config` pin each refusal.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use crate::harness::Place;

/// Each set, and something that its report must tell its owner.
const SETS: [(&str, &str); 7] = [
    ("ambari-stack", "`{{timeline_collector}}` is a template's marker"),
    ("bigtop-pseudo", "conf: accepted"),
    ("dataproc-bdutil", "<envVar>"),
    ("emr-sample", "conf: accepted"),
    ("gpu-labels", "did you mean yarn.nodemanager.aux-services?"),
    ("hdp-kerberos", "did you mean yarn.nodemanager.log.retain-seconds?"),
    ("openpai", "`{RESOURCEMANAGER_ADDRESS}` is a template's marker"),
];

#[test]
fn each_finding_has_its_line_and_the_status_follows_the_errors() -> Result<()> {
    for (set, advice) in SETS {
        let place = Place::new()?;
        fs::create_dir(place.path("conf"))?;
        for file in Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/configs").join(set).read_dir()? {
            let file = file?;
            let name = file.file_name().to_string_lossy().replace(".derived", "").replace("yarn-template", "yarn-site");
            fs::copy(file.path(), place.path("conf").join(name.replace("-template", "")))?;
        }
        let outcome = place.heddle(&["check", "--conf", "conf"])?;
        assert!(outcome.output.contains(advice), "{set}: {outcome:?}");
        assert_eq!(outcome.code, Some(outcome.output.contains(": error: ").into()), "{set}: {outcome:?}");

        let report: Value = serde_json::from_str(&place.heddle(&["check", "--conf", "conf", "--json"])?.output)?;
        for finding in report["findings"].as_array().unwrap() {
            let (Some(file), Some(line)) = (finding["file"].as_str(), finding["line"].as_u64()) else {
                panic!("{set}: {finding} has no place");
            };
            let tag = if finding["key"].is_null() { "<property>" } else { "<name>" };
            assert!(place.read(file).lines().nth(line as usize - 1).unwrap().contains(tag), "{set}: {finding}");
        }
    }
    Ok(())
}
