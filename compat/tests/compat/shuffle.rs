//! MapReduce and Tez, whose reducers fetch through the nodes' shuffle.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use heddle_compat::{Bundle, Cluster, Finished, Plan, Product, Run, wait_for, wait_until};

const SMALL_JAVA: &str = "-Xmx256m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData";

fn start(plan: Plan, jars: Bundle, more: &[(&str, &str)]) -> Result<Cluster> {
    let mut cluster = prepare(plan, jars, more)?;
    cluster.restart_stopped().map(|()| cluster)
}

/// A cluster whose nodes shuffle on free ports, with settings for small jobs on `jars`.
pub(crate) fn prepare(plan: Plan, jars: Bundle, more: &[(&str, &str)]) -> Result<Cluster> {
    let mut cluster = plan
        .yarn("yarn.nodemanager.aux-services", "mapreduce_shuffle")
        .yarn("yarn.nodemanager.aux-services.mapreduce_shuffle.class", "org.apache.hadoop.mapred.ShuffleHandler")
        .prepare()?;
    let (classpath, staging) = (jars.classpath()?, format!("{}/staging", cluster.folder().display()));
    let settings = [
        ("mapreduce.shuffle.port", "0"),
        ("mapreduce.framework.name", "yarn"),
        ("mapreduce.application.classpath", &classpath),
        ("yarn.app.mapreduce.am.staging-dir", &staging),
        ("yarn.app.mapreduce.am.resource.mb", "512"),
        ("yarn.app.mapreduce.am.command-opts", SMALL_JAVA),
        ("yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms", "200"),
        ("mapreduce.map.memory.mb", "512"),
        ("mapreduce.map.java.opts", SMALL_JAVA),
        ("mapreduce.map.speculative", "false"),
        ("mapreduce.reduce.memory.mb", "512"),
        ("mapreduce.reduce.java.opts", SMALL_JAVA),
        ("mapreduce.reduce.speculative", "false"),
        ("mapreduce.task.io.sort.mb", "16"),
        ("mapreduce.client.completion.pollinterval", "200"),
    ];
    cluster.configure(|site| {
        settings.iter().chain(more).fold(site, |site, (key, value)| site.set("mapred-site.xml", key, value))
    })?;
    Ok(cluster)
}

/// Writes two files of words into `input`, and returns how often each word comes.
fn write_words(cluster: &Cluster) -> Result<BTreeMap<String, u32>> {
    let counts: BTreeMap<_, _> = (0..3000).map(|word| (format!("word{word}"), 2 * (1 + word % 7))).collect();
    let half: String =
        counts.iter().map(|(word, count)| format!("{word} ").repeat(*count as usize / 2) + "\n").collect();
    cluster.scratch.write("input/first", &half)?;
    cluster.scratch.write("input/second", &half)?;
    Ok(counts)
}

/// The reduces' files, joined in order.
fn read_parts(folder: &Path) -> Result<Vec<u8>> {
    let mut parts: Vec<_> = fs::read_dir(folder)?.flatten().map(|entry| entry.path()).collect();
    parts.retain(|path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"part-")));
    parts.sort();
    Ok(parts.iter().map(fs::read).collect::<Result<Vec<_>, _>>()?.concat())
}

fn read_counts(folder: &Path) -> Result<Vec<(String, u32)>> {
    let text = String::from_utf8(read_parts(folder)?)?;
    let pairs = text.lines().map(|line| line.split_once('\t').context("a line has no count"));
    pairs.map(|pair| pair.and_then(|(word, count)| Ok((word.to_owned(), count.parse()?)))).collect()
}

fn assert_counters(job: &Finished, counters: &[&str]) {
    for counter in counters {
        assert!(job.says(&format!("{counter}\n")), "no {counter}: {job}");
    }
}

/// Every container has started before the node's daemon is killed, so only its journal can tell the next daemon the
/// job's key and the shuffle's port.
#[test]
fn word_count_shuffles_after_the_node_is_killed() -> Result<()> {
    let early_reduces = [("mapreduce.job.reduce.slowstart.completedmaps", "0")];
    let mut cluster = start(Plan::new(Product::Heddle), Bundle::Hadoop, &early_reduces)?;
    let expected = write_words(&cluster)?;
    cluster.compile(Bundle::Hadoop, "compat/jobs/WordCount.java")?;
    cluster.scratch.command("jar").args(["cf", "job.jar", "-C", "classes", "."]).succeed()?;
    let paths = ["job.jar", "input", "output", "release"].map(|name| cluster.folder().join(name));
    let mut client = cluster.java(Bundle::Hadoop, "WordCount")?.args(paths).start()?;

    let id =
        wait_for("the job to be submitted", || client.check_running().and(cluster.find_application("word count")))?;
    wait_until("the master, two maps and two reduces to start", || {
        client.check_running()?;
        Ok(cluster.container_folders(&id).iter().filter(|folder| folder.join("syslog").exists()).count() == 5)
    })?;
    cluster.nodes[0].daemon.kill()?;
    cluster.restart_stopped()?;
    cluster.scratch.write("release", "")?;

    let job = client.finish()?.success()?;
    assert_counters(
        &job,
        &["Launched map tasks=2", "Launched reduce tasks=2", "Shuffled Maps =4", "Failed Shuffles=0"],
    );
    let mut counts = read_counts(&cluster.folder().join("output"))?;
    counts.sort();
    assert_eq!(counts, Vec::from_iter(expected));
    Ok(())
}

#[test]
fn word_count_shuffles_over_tls() -> Result<()> {
    let jars = Bundle::HadoopExamples;
    let mut cluster = start(Plan::new(Product::Heddle), jars, &[])?;
    crate::tls::protect_shuffle(&mut cluster)?;
    cluster.nodes[0].daemon.stop()?;
    cluster.restart_stopped()?;
    // Large enough to fill a socket.
    let words: Vec<_> = (0..300_000).map(|word| format!("word-{word:012}")).collect();
    cluster.scratch.write("input/words", words.join(" "))?;
    let [input, output] = ["input", "output"].map(|name| cluster.folder().join(name));
    let mut client = cluster.java(jars, "org.apache.hadoop.examples.WordCount")?;
    assert_counters(&client.args([&input, &output]).succeed()?, &["Shuffled Maps =1", "Failed Shuffles=0"]);
    assert!(read_counts(&output)?.into_iter().eq(words.into_iter().map(|word| (word, 1))));
    Ok(())
}

#[test]
fn terasort_on_two_nodes_passes_teravalidate() -> Result<()> {
    const ROWS: usize = 100_000;
    let jars = Bundle::HadoopExamples;
    // Each node has room for two containers, so the master and three maps need both.
    let plan = Plan::new(Product::under_test()).jars(jars).nodes(2).yarn("yarn.nodemanager.resource.memory-mb", 1024);
    let settings = [
        ("mapreduce.terasort.simplepartitioner", "true"),
        ("mapreduce.job.maps", "3"),
        ("mapreduce.job.reduces", "2"),
        ("mapreduce.shuffle.connection-keep-alive.enable", "true"),
    ];
    let cluster = start(plan, jars, &settings)?;
    let [rows, sorted, report] = ["rows", "sorted", "report"].map(|name| cluster.folder().join(name));
    let example = |name| cluster.java(jars, &format!("org.apache.hadoop.examples.terasort.{name}"));
    // Only the sort is of interest here, so the other two run inside their clients.
    let in_process = "-Dmapreduce.framework.name=local";
    fs::create_dir(&rows)?;
    let generated = cluster.folder().join("generated");
    example("TeraGen")?.args([in_process, &ROWS.to_string()]).arg(&generated).succeed()?;
    let unsorted = read_parts(&generated)?;
    for (index, third) in unsorted.chunks(ROWS.div_ceil(3) * 100).enumerate() {
        fs::write(rows.join(format!("part-{index}")), third)?;
    }

    let sort = example("TeraSort")?.args([&rows, &sorted]).succeed()?;
    assert_counters(&sort, &["Shuffled Maps =6", "Failed Shuffles=0"]);
    let id = cluster.find_application("TeraSort")?.context("the job is not listed")?;
    for node in &cluster.nodes {
        let containers = fs::read_dir(node.log_folder().join(&id))?.flatten();
        let mut logs = containers.filter_map(|container| fs::read_to_string(container.path().join("syslog")).ok());
        assert!(logs.any(|log| log.contains("Finished spill")), "a node ran no map");
    }

    example("TeraValidate")?.arg(in_process).args([&sorted, &report]).succeed()?;
    let verdict = String::from_utf8(read_parts(&report)?)?;
    assert!(verdict.starts_with("checksum\t") && verdict.lines().count() == 1, "{verdict}");
    let mut expected: Vec<_> = unsorted.chunks(100).collect();
    expected.sort();
    assert!(expected.len() == ROWS && read_parts(&sorted)? == expected.concat(), "the rows differ");
    Ok(())
}

#[test]
fn tez_orders_word_counts() -> Result<()> {
    let mut cluster = start(Plan::new(Product::under_test()), Bundle::Tez, &[])?;
    let expected = write_words(&cluster)?;
    cluster.scratch.command("tar").args(["cf", "tez.tar", "-C"]).arg(Bundle::Tez.folder()?).arg(".").succeed()?;
    let folder = cluster.folder().display().to_string();
    let java = format!("{SMALL_JAVA} --add-opens=java.base/java.lang=ALL-UNNAMED");
    let settings = [
        ("tez.lib.uris", &*format!("file://{folder}/tez.tar")),
        ("tez.staging-dir", &format!("{folder}/staging")),
        ("tez.am.resource.memory.mb", "512"),
        ("tez.am.launch.cmd-opts", &java),
        ("tez.am.launch.cluster-default.cmd-opts", "-Djava.net.preferIPv4Stack=true"),
        ("tez.am.tez-ui.webservice.enable", "false"),
        ("tez.task.resource.memory.mb", "512"),
        ("tez.task.launch.cmd-opts", &java),
        ("tez.task.launch.cluster-default.cmd-opts", "-Djava.net.preferIPv4Stack=true"),
        ("tez.runtime.io.sort.mb", "32"),
        ("tez.runtime.shuffle.keep-alive.enabled", "true"),
        // Otherwise tasks read their own node's files directly.
        ("tez.runtime.optimize.local.fetch", "false"),
    ];
    cluster.configure(|site| settings.iter().fold(site, |site, (key, value)| site.set("tez-site.xml", key, value)))?;

    let mut example = cluster.java(Bundle::Tez, "org.apache.tez.examples.ExampleDriver")?;
    let [input, output] = ["input", "output"].map(|name| cluster.folder().join(name));
    let job = example.args(["orderedwordcount", "-counter"]).args([&input, &output]).arg("2").succeed()?;
    assert_counters(&job, &["NUM_FAILED_SHUFFLE_INPUTS=0", "SHUFFLE_BYTES_DISK_DIRECT=0"]);
    let counts = read_counts(&output)?;
    assert!(counts.is_sorted_by_key(|(_, count)| count));
    assert_eq!((counts.len(), BTreeMap::from_iter(counts)), (expected.len(), expected));
    Ok(())
}
