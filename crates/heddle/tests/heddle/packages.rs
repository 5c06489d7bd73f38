//! Completions, manual pages, and the packages that hold them.

use anyhow::Result;

use crate::harness::Place;

#[test]
fn bash_completes_commands_and_their_options() -> Result<()> {
    let script = r#"set +eu; eval "$("$HEDDLE" completions bash)"
        COMP_WORDS=(heddle check --ag) COMP_CWORD=2; _heddle heddle --ag check; echo "${COMPREPLY[@]}""#;
    assert_eq!(Place::new()?.shell(script)?.output, "--against\n");
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn the_packages_hold_a_binary_that_runs_a_cluster() -> Result<()> {
    let script = format!(
        r#"HEDDLE_BINARY=$HEDDLE '{}/../../packaging/build' out >/dev/null
        mkdir tree; tar -C tree --strip-components=1 -xf out/*.tar.gz
        zgrep -q 'throw.*away' tree/share/man/man1/heddle-up.1.gz
        tree/bin/heddle up -- tree/bin/heddle nodes
        dpkg-deb --field out/*.deb Package
        dpkg-deb --fsys-tarfile out/*.deb | tar -t | grep '[.]service$'"#,
        env!("CARGO_MANIFEST_DIR")
    );
    let outcome = Place::new()?.shell(&script)?;
    assert!(outcome.code == Some(0) && outcome.output.contains("RUNNING"), "{outcome:?}");
    let units =
        "heddle\n./usr/lib/systemd/system/heddle-manager.service\n./usr/lib/systemd/system/heddle-node.service\n";
    assert!(outcome.output.ends_with(units), "{outcome:?}");
    Ok(())
}
