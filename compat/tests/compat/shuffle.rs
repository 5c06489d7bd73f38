//! MapReduce and Tez, whose reducers fetch through the nodes' shuffle.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use heddle_compat::{Bundle, Cluster, Finished, Plan, Product, Run, wait_for, wait_until, with_network_rights};

fn start(plan: Plan, jars: Bundle, more: &[(&str, &str)]) -> Result<Cluster> {
    let mut cluster = plan.prepare_for_map_reduce(jars, more)?;
    cluster.restart_stopped().map(|()| cluster)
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
    let expected = cluster.write_words()?;
    cluster.compile(Bundle::Hadoop, "compat/jobs/WordCount.java")?;
    cluster.pack_classes()?;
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
    assert_counters(
        &cluster.example_word_count(jars, "output")?.succeed()?,
        &["Shuffled Maps =1", "Failed Shuffles=0"],
    );
    assert!(read_counts(&cluster.folder().join("output"))?.into_iter().eq(words.into_iter().map(|word| (word, 1))));
    Ok(())
}

/// The job's master and tasks are Hadoop 2's too.
#[test]
fn a_job_of_hadoop_2_counts_words() -> Result<()> {
    let cluster = start(Plan::new(Product::under_test()), Bundle::Hadoop2, &[])?;
    let expected = cluster.write_words()?;
    let job = cluster.example_word_count(Bundle::Hadoop2, "output")?.succeed()?;
    assert_counters(&job, &["Shuffled Maps =2", "Failed Shuffles=0"]);
    assert_eq!(read_counts(&cluster.folder().join("output"))?, Vec::from_iter(expected));
    Ok(())
}

/// The client, the manager and each node have a network namespace and an address of their own.
#[test]
fn terasort_on_two_hosts_passes_teravalidate() -> Result<()> {
    with_network_rights("shuffle::terasort_on_two_hosts_passes_teravalidate", sort_and_validate)
}

fn sort_and_validate() -> Result<()> {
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
    let cluster = start(plan.on_separate_hosts(), jars, &settings)?;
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

    let logs = cluster.heddle()?.args(["logs", &id, "--file", "syslog"]).succeed()?.stdout;
    assert_eq!(
        logs.matches(" syslog <==").count(),
        cluster.container_folders(&id).iter().filter(|folder| folder.join("syslog").exists()).count()
    );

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
    let expected = cluster.write_words()?;
    cluster.install_tez()?;
    let job = cluster.tez_word_count("output")?.succeed()?;
    assert_counters(&job, &["NUM_FAILED_SHUFFLE_INPUTS=0", "SHUFFLE_BYTES_DISK_DIRECT=0"]);
    let counts = read_counts(&cluster.folder().join("output"))?;
    assert!(counts.is_sorted_by_key(|(_, count)| count));
    assert_eq!((counts.len(), BTreeMap::from_iter(counts)), (expected.len(), expected));
    Ok(())
}
