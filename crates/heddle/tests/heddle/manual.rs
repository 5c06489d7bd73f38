//! Completions, and the manual's configuration files.

use anyhow::Result;

use crate::harness::Place;

#[test]
fn bash_completes_commands_and_their_options() -> Result<()> {
    let script = r#"set +eu; eval "$("$HEDDLE" completions bash)"
        COMP_WORDS=(heddle check --ag) COMP_CWORD=2; _heddle heddle --ag check; echo "${COMPREPLY[@]}""#;
    assert_eq!(Place::new()?.shell(script)?.output, "--against\n");
    Ok(())
}

#[test]
fn the_manuals_cluster_is_accepted_without_a_remark() -> Result<()> {
    let place = Place::new()?;
    let page = include_str!("../../../../docs/cluster.md").replace("/etc/heddle", &place.path("").to_string_lossy());
    let files: Vec<_> = page.split("```xml\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    std::fs::write(place.path("yarn-site.xml"), files[0])?;
    std::fs::write(place.path("capacity-scheduler.xml"), files[1])?;
    let secret = page.lines().find(|line| line.contains("/dev/urandom")).unwrap();
    let outcome = place.shell(&format!(r#"{secret}; "$HEDDLE" check --conf ."#))?;
    assert_eq!(outcome.output, ".: accepted (0 errors, 0 warnings, 0 settings ignored)\n");
    Ok(())
}
