//! Settings and inputs for small MapReduce and Tez jobs.

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::Result;

use crate::{Bundle, Cluster, Plan, Run};

/// Options for a job's JVMs. Hadoop 2 and Tez reach into `java.lang`.
const SMALL_JAVA: &str =
    "-Xmx256m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData --add-opens=java.base/java.lang=ALL-UNNAMED";

impl Plan {
    /// Gives the nodes the shuffle.
    pub fn with_shuffle(self) -> Self {
        self.yarn("yarn.nodemanager.aux-services", "mapreduce_shuffle")
            .yarn("yarn.nodemanager.aux-services.mapreduce_shuffle.class", "org.apache.hadoop.mapred.ShuffleHandler")
    }

    /// A cluster whose nodes shuffle on free ports, with settings for small jobs on `jars`. `more` goes into
    /// `mapred-site.xml`.
    pub fn prepare_for_map_reduce(self, jars: Bundle, more: &[(&str, &str)]) -> Result<Cluster> {
        let mut cluster = self.with_shuffle().prepare()?;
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
}

impl Cluster {
    /// Writes two files of words into `input`, and returns how often each word comes.
    pub fn write_words(&self) -> Result<BTreeMap<String, u32>> {
        let counts: BTreeMap<_, _> = (0..3000).map(|word| (format!("word{word}"), 2 * (1 + word % 7))).collect();
        let half: String =
            counts.iter().map(|(word, count)| format!("{word} ").repeat(*count as usize / 2) + "\n").collect();
        self.scratch.write("input/first", &half)?;
        self.scratch.write("input/second", &half)?;
        Ok(counts)
    }

    /// Sets up Tez, whose archive it packs.
    pub fn install_tez(&mut self) -> Result<()> {
        self.scratch.command("tar").args(["cf", "tez.tar", "-C"]).arg(Bundle::Tez.folder()?).arg(".").succeed()?;
        let folder = self.folder().display().to_string();
        let settings = [
            ("tez.lib.uris", &*format!("file://{folder}/tez.tar")),
            ("tez.staging-dir", &format!("{folder}/staging")),
            ("tez.am.resource.memory.mb", "512"),
            ("tez.am.launch.cmd-opts", SMALL_JAVA),
            ("tez.am.launch.cluster-default.cmd-opts", "-Djava.net.preferIPv4Stack=true"),
            ("tez.am.tez-ui.webservice.enable", "false"),
            ("tez.task.resource.memory.mb", "512"),
            ("tez.task.launch.cmd-opts", SMALL_JAVA),
            ("tez.task.launch.cluster-default.cmd-opts", "-Djava.net.preferIPv4Stack=true"),
            ("tez.runtime.io.sort.mb", "32"),
            ("tez.runtime.shuffle.keep-alive.enabled", "true"),
            // Otherwise tasks read their own node's files directly.
            ("tez.runtime.optimize.local.fetch", "false"),
        ];
        self.configure(|site| settings.iter().fold(site, |site, (key, value)| site.set("tez-site.xml", key, value)))
    }

    /// Tez's `orderedwordcount` of `input`, with two reducers.
    pub fn tez_word_count(&self, output: &str) -> Result<Command> {
        let mut command = self.java(Bundle::Tez, "org.apache.tez.examples.ExampleDriver")?;
        command
            .args(["orderedwordcount", "-counter"])
            .args(["input", output].map(|name| self.folder().join(name)))
            .arg("2");
        Ok(command)
    }

    /// The word count among Hadoop's examples in `jars`, of `input`.
    pub fn example_word_count(&self, jars: Bundle, output: &str) -> Result<Command> {
        let mut command = self.java(jars, "org.apache.hadoop.examples.WordCount")?;
        command.args(["input", output].map(|name| self.folder().join(name)));
        Ok(command)
    }
}
