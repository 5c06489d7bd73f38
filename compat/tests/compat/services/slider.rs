//! Slider's own packages, and Hadoop's own Yarnfiles.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use heddle_compat::repository;

use super::*;

fn sample(name: &str) -> PathBuf {
    repository().join("../shared/data/service-specs").join(name)
}

/// Imports a package as `imported.json`.
fn import(cluster: &Cluster, package: &str, options: &[&str]) -> Result<(Value, String)> {
    let done = cluster.heddle()?.args(["service", "import"]).arg(sample(package)).args(options).succeed()?;
    cluster.scratch.write("imported.json", &done.stdout)?;
    Ok((serde_json::from_str(&done.stdout)?, done.stderr))
}

#[test]
fn the_imported_memcached_serves_a_client() -> Result<()> {
    let cluster = cluster(1)?;
    cluster.scratch.command("memcached").arg("-V").succeed().context("this test needs Debian's memcached package")?;
    let (_, notes) = import(&cluster, "slider-memcached", &[])?;
    assert!(notes.contains("scripts/memcached.py") && notes.contains("jmemcached-1.0.0.tar"), "{notes}");
    assert!(try_service(&cluster, "apply imported.json")?.says("components[memcached].launch_command: is required"));

    let command = "MEMCACHED=memcached -u nobody -l ${THIS_HOST} -p $LISTEN_PORT -m ${MEMORY_VAL%M}";
    import(&cluster, "slider-memcached", &["--command", command])?;
    service(&cluster, "apply imported.json")?;
    let address = status(&cluster, "memcached")?["links"]["Servers/host_port"].as_str().context("no link")?.to_owned();
    let mut stream = wait_for("memcached to listen", || Ok(TcpStream::connect(&address).ok()))?;
    stream.write_all(b"set colour 0 0 4\r\nteal\r\nget colour\r\n")?;
    let lines = BufReader::new(stream).lines().take(4).collect::<Result<Vec<_>, _>>()?;
    assert_eq!(lines, ["STORED", "VALUE colour 0 4", "teal", "END"]);
    Ok(())
}

#[test]
fn both_hbase_packages_import() -> Result<()> {
    let cluster = cluster(1)?;
    let (spec, notes) =
        import(&cluster, "slider-hbase-nopkg", &["--set", "pkg.version=2", "--set", "hbase.version=2"])?;
    let server = &spec["components"][1];
    let start =
        "env HBASE_IDENT_STRING=yarn ${WORK_DIR}/lib/hbase-2/bin/hbase-daemon.sh --config ${WORK_DIR}/conf start";
    assert_eq!(server["launch_command"], format!("{start} regionserver"));
    assert_eq!(server["configuration"]["properties"]["heddle.pid-file"], "${WORK_DIR}/hbase-yarn-regionserver.pid");
    assert_eq!(server["dependencies"], json!(["hbase-master"]));
    assert!(
        notes.contains("hbase-env.sh: made from a Jinja template") && notes.contains("HBASE_REST-INSTALLED"),
        "{notes}"
    );
    service(&cluster, "plan imported.json")?;

    let commands =
        ["MASTER", "REGIONSERVER", "REST", "THRIFT", "THRIFT2"].map(|role| format!("--command=HBASE_{role}=sleep 600"));
    import(&cluster, "slider-hbase", &commands.each_ref().map(String::as_str))?;
    service(&cluster, "apply imported.json")?;
    let status = status(&cluster, "hbase")?;
    let port = &instance(&status, "hbase-master-0")?["ports"]["HBASE_MASTER_INFO"];
    assert_eq!(status["links"]["org.apache.slider.jmx"], format!("http://127.0.0.1:{port}/jmx"));
    assert!(service(&cluster, "export hbase hbase-site.xml")?.says(&format!("info.port</name><value>{port}<")));
    Ok(())
}

#[test]
fn hadoops_yarnfiles_run_or_are_refused_with_the_reason() -> Result<()> {
    let cluster = cluster(1)?;
    let apply = |name| cluster.heddle()?.args(["service", "apply"]).arg(sample(name)).finish();
    assert!(apply("yarnfile/sleeper.json")?.success()?.says("sleeper-service is stable: sleeper 2/2"));
    assert!(apply("yarnfile/httpd-no-dns.json")?.says("components[httpd].artifact.type: DOCKER"));
    Ok(())
}
