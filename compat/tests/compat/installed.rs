//! The packages, installed into a temporary root, and the manual's quick start run from there by an ordinary user.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use heddle_compat::{Bundle, Finished, Plan, Run, Signal, heddle_binary, repository, wait_until};

const NOBODY: u32 = 65534;
const DPKG: &str = "dpkg --root=\"$PWD/root\" --log=dpkg.log --force-depends,not-root,script-chrootless,bad-path";

/// A small, cheap Spark on loopback.
const SPARK_DEFAULTS: &str = "\
spark.executor.instances 1
spark.executor.memory 512m
spark.driver.host 127.0.0.1
spark.ui.enabled false
spark.yarn.am.waitTime 400s
spark.executorEnv.SPARK_LOCAL_IP 127.0.0.1
spark.yarn.appMasterEnv.SPARK_LOCAL_IP 127.0.0.1
spark.driver.extraJavaOptions -XX:TieredStopAtLevel=1 -XX:+UseSerialGC
spark.executor.extraJavaOptions -XX:TieredStopAtLevel=1 -XX:+UseSerialGC
spark.yarn.am.extraJavaOptions -XX:TieredStopAtLevel=1 -XX:+UseSerialGC
";

#[test]
fn the_package_installs_and_an_ordinary_user_follows_the_quick_start() -> Result<()> {
    // It is never started: it lends a folder, and a configuration whose ports are free.
    let cluster = Plan::up().yarn("yarn.nodemanager.local-dirs", "").yarn("yarn.nodemanager.log-dirs", "").prepare()?;
    let (scratch, folder) = (&cluster.scratch, cluster.folder());
    let shell = |script: &str| -> Result<Finished> { scratch.command("bash").args(["-euc", script]).succeed() };
    scratch
        .command(repository().join("packaging/build"))
        .arg("out")
        .env("HEDDLE_BINARY", heddle_binary()?)
        .succeed()?;
    shell(&format!("mkdir -p root/etc root/var/lib/dpkg; {DPKG} --install out/*.deb"))?;
    assert!(fs::read_to_string(folder.join("root/etc/passwd"))?.starts_with("heddle:"));
    shell(
        "mkdir tree; tar -C tree --strip-components=1 -xf out/*.tar.gz
        diff -r -x LICENSE -x copyright tree root/usr
        zgrep -q 'throw.*away' tree/share/man/man1/heddle-up.1.gz",
    )?;
    let verified = shell(
        r#"sed -i "s|=/usr/bin/|=$PWD/root/usr/bin/|" tree/lib/systemd/system/*
        systemd-analyze verify --man=no tree/lib/systemd/system/*"#,
    )?;
    // A systemd before 254 does not know that key.
    let mut remarks = verified.stderr.lines().filter(|line| line.contains("heddle-"));
    assert!(remarks.all(|line| line.contains("DelegateSubgroup")), "{verified}");

    // The fetched Spark may be in a home that no other account can enter.
    let spark = Bundle::Spark.folder()?.join("pyspark");
    shell(&format!(
        "cp -Rl '{0}' spark || {{ rm -rf spark; cp -R '{0}' spark; }}; mkdir -m 777 home",
        spark.display()
    ))?;
    let place = folder.display();
    let particular = format!("spark.yarn.jars local:{place}/spark/jars/*\nspark.yarn.stagingDir file://{place}/home\n");
    scratch.write("spark-conf/spark-defaults.conf", particular + SPARK_DEFAULTS)?;
    let as_user = |script: &str| -> Command {
        let (mut command, home) = (scratch.command("bash"), folder.join("home"));
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        let path = format!("{place}/root/usr/bin:{place}/spark/bin:{}", std::env::var("PATH").unwrap_or_default());
        command.args(["-euc", script]).current_dir(&home).env("HOME", &home).env("TMPDIR", &home).env("PATH", path);
        command.env("SPARK_HOME", folder.join("spark")).env("SPARK_CONF_DIR", folder.join("spark-conf"));
        command.env("SPARK_LOCAL_IP", "127.0.0.1").env_remove("XDG_STATE_HOME").env_remove("USER");
        command
    };
    let page = fs::read_to_string(folder.join("root/usr/share/doc/heddle/docs/quick-start.md"))?;
    let blocks: Vec<_> = page.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    let (first, rest) = blocks.split_first().context("the page has no commands")?;
    let mut up = as_user(&format!("exec {first}")).env("HADOOP_CONF_DIR", cluster.conf_folder()).start()?;
    wait_until("the cluster", || up.check_running().map(|()| up.stderr().contains("Ctrl-C")))?;
    let session = as_user(&rest.concat()).succeed()?;
    for text in ["hello from container 2", "The sum is 500500", "ticker-1", "has all that it asked for"] {
        assert!(session.says(text), "no {text:?}: {session}");
    }
    up.signal(Signal::INT)?;
    up.finish()?.success()?;

    shell(&format!("{DPKG} --purge heddle; ! test -e root/usr/bin/heddle")).map(drop)
}
