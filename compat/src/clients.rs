//! Commands for the clients of a cluster: Heddle's own, Hadoop's, Spark's and Flink's. Run them with [`crate::Run`].

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, bail};

use crate::cluster::Cluster;
use crate::run::Run;
use crate::site::Site;
use crate::software::{Bundle, heddle_binary, java_home, repository};

/// Options that trade a JVM's peak speed for less CPU in a short life.
pub(crate) const CHEAP_JAVA: [&str; 3] = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"];

impl Cluster {
    /// The `heddle` binary, pointed at this cluster.
    pub fn heddle(&self) -> Result<Command> {
        let mut command = self.scratch.command(heddle_binary()?);
        command.env("HADOOP_CONF_DIR", self.conf_folder());
        Ok(command)
    }

    /// Writes a configuration folder for clients whose applications run on `jars`.
    pub fn client_conf_folder(&self, jars: Bundle) -> Result<PathBuf> {
        let folder = self.folder().join(format!("client-{}", jars.name()));
        let mut particular = Site::default();
        particular.yarn("yarn.application.classpath", format!("{},{}", folder.display(), jars.classpath()?));
        self.site(&particular).write(&folder)?;
        Ok(folder)
    }

    /// A Java main class from `jars`, pointed at this cluster. The cluster's `classes` folder is on the class path too.
    pub fn java(&self, jars: Bundle, class: &str) -> Result<Command> {
        let conf = self.client_conf_folder(jars)?;
        let mut command = self.scratch.command(java_home()?.join("bin/java"));
        command.args(CHEAP_JAVA).arg("-Xmx256m").env("HADOOP_CONF_DIR", &conf);
        // Hadoop stages files under the user's home.
        command.arg(format!("-Duser.home={}", self.folder().display()));
        command.arg(format!("-Djava.io.tmpdir={}/tmp", self.folder().display()));
        command.arg("-cp").arg(format!("{}:classes:{}", conf.display(), jars.classpath()?)).arg(class);
        Ok(command)
    }

    /// Compiles a Java source file, named from the repository's root, into the cluster's `classes` folder.
    pub fn compile(&self, jars: Bundle, source: &str) -> Result<()> {
        let mut javac = self.scratch.command(java_home()?.join("bin/javac"));
        javac.args(CHEAP_JAVA.map(|option| format!("-J{option}"))).args(["-proc:none", "-d", "classes", "-cp"]);
        javac.arg(jars.classpath()?).arg(repository().join(source)).succeed().map(drop)
    }

    /// Packs the cluster's `classes` folder as `job.jar`.
    pub fn pack_classes(&self) -> Result<()> {
        let mut jar = self.scratch.command(java_home()?.join("bin/jar"));
        jar.args(["cf", "job.jar", "-C", "classes", "."]).succeed().map(drop)
    }

    /// Flink's `bin/flink`, which its libraries lack, with small, cheap JVMs on loopback. It packs the cluster's
    /// `classes` folder as `job.jar`.
    pub fn flink(&self) -> Result<Command> {
        self.pack_classes()?;
        let mut options = CHEAP_JAVA.to_vec();
        options.extend(["--add-opens=java.base/java.lang=ALL-UNNAMED", "--add-opens=java.base/java.util=ALL-UNNAMED"]);
        let particular = format!(
            "env.java.opts.all: {}\nyarn.staging-directory: file://{}\n",
            options.join(" "),
            self.folder().display()
        );
        self.scratch.write("flink/config.yaml", particular + include_str!("flink.yaml"))?;

        let (home, hadoop_conf) = (Bundle::Flink.folder()?.join("pyflink"), self.client_conf_folder(Bundle::Hadoop)?);
        let mut command = self.scratch.command(java_home()?.join("bin/java"));
        command.env("FLINK_LIB_DIR", home.join("lib")).env("FLINK_PLUGINS_DIR", home.join("plugins"));
        command.env("FLINK_CONF_DIR", self.folder().join("flink")).env("HADOOP_CONF_DIR", &hadoop_conf);
        command.args(options).arg(format!("-Djava.io.tmpdir={}/tmp", self.folder().display())).arg("-cp");
        command.arg(format!(
            "{}:{}:{}",
            Bundle::Flink.classpath()?,
            hadoop_conf.display(),
            Bundle::Hadoop.classpath()?
        ));
        command.arg("org.apache.flink.client.cli.CliFrontend");
        Ok(command)
    }

    /// What Hadoop's `yarn` script, which its jars lack, runs for `words`, such as `application -list`.
    pub fn yarn(&self, words: &str) -> Result<Command> {
        let words: Vec<_> = words.split_whitespace().collect();
        let (class, arguments) = match words.as_slice() {
            ["app" | "application" | "applicationattempt" | "container", ..] => ("ApplicationCLI", words.as_slice()),
            ["cluster", rest @ ..] => ("ClusterCLI", rest),
            ["logs", rest @ ..] => ("LogsCLI", rest),
            ["node", rest @ ..] => ("NodeCLI", rest),
            ["queue", rest @ ..] => ("QueueCLI", rest),
            ["rmadmin", rest @ ..] => ("RMAdminCLI", rest),
            ["top", rest @ ..] => ("TopCLI", rest),
            other => bail!("`yarn` has no command {other:?}"),
        };
        let mut command = self.java(Bundle::Hadoop, &format!("org.apache.hadoop.yarn.client.cli.{class}"))?;
        command.args(arguments);
        Ok(command)
    }

    /// A Python script, named from the repository's root, that has skein and yarn-api-client.
    pub fn python_client(&self, script: &str) -> Result<Command> {
        let conf = self.client_conf_folder(Bundle::Hadoop)?;
        // skein asks this script for Hadoop's class path.
        let yarn = format!("#!/bin/sh\necho '{}:{}'\n", conf.display(), Bundle::Hadoop.classpath()?);
        fs::set_permissions(self.scratch.write("bin/yarn", yarn)?, Permissions::from_mode(0o755))?;
        let mut command = self.scratch.command("python3");
        command.env("PATH", format!("{}/bin:{}", self.folder().display(), std::env::var("PATH")?));
        command.env("PYTHONPATH", Bundle::PythonClients.folder()?).env("SKEIN_CONFIG", self.folder().join("skein"));
        command.env("SKEIN_DRIVER_JAVA_OPTIONS", CHEAP_JAVA.join(" ")).env("no_proxy", "*").env("NO_PROXY", "*");
        command.env("HADOOP_CONF_DIR", conf).env("JAVA_HOME", java_home()?).arg(repository().join(script));
        Ok(command)
    }

    /// Hadoop's distributed shell, to run `shell_command` in `containers` containers of 128 MB, under a master of 512 MB.
    pub fn distributed_shell(&self, name: &str, containers: usize, shell_command: &str) -> Result<Command> {
        let jars = Bundle::HadoopExamples;
        let mut command = self.java(jars, "org.apache.hadoop.yarn.applications.distributedshell.Client")?;
        command.arg("-jar").arg(jars.folder()?.join("hadoop-yarn-applications-distributedshell-3.4.2.jar"));
        command.args(["-appname", name, "-shell_command", shell_command, "-num_containers", &containers.to_string()]);
        command.args(["-master_memory", "512", "-container_memory", "128"]);
        Ok(command)
    }

    /// `spark-submit --master yarn` with small, cheap JVMs on loopback. Without `--conf spark.yarn.jars=...` (see
    /// [`Cluster::local_spark_jars`]) it uploads all of Spark's jars.
    pub fn spark_submit(&self) -> Result<Command> {
        let home = Bundle::Spark.folder()?.join("pyspark");
        let conf = self.folder().join("client-spark");
        self.site(&Site::default()).write(&conf)?;
        let mut command = self.scratch.command(home.join("bin/spark-submit"));
        command.env("SPARK_HOME", &home).env("HADOOP_CONF_DIR", conf).env("JAVA_HOME", java_home()?);
        command.env("SPARK_LOCAL_IP", "127.0.0.1").env("PYSPARK_PYTHON", "python3").args(["--master", "yarn"]);
        let (cheap, folder) = (CHEAP_JAVA.join(" "), self.folder().display());
        command.env("SPARK_SUBMIT_OPTS", format!("{cheap} -Djava.io.tmpdir={folder}/tmp"));
        for role in ["driver", "executor", "yarn.am"] {
            command.arg("--conf").arg(format!("spark.{role}.memory=512m"));
            command.arg("--conf").arg(format!("spark.{role}.extraJavaOptions={cheap}"));
        }
        for setting in [
            "spark.executorEnv.SPARK_LOCAL_IP=127.0.0.1",
            "spark.yarn.appMasterEnv.SPARK_LOCAL_IP=127.0.0.1",
            "spark.driver.host=127.0.0.1",
            "spark.ui.enabled=false",
            "spark.yarn.am.waitTime=400s",
            &format!("spark.yarn.stagingDir=file://{folder}"),
        ] {
            command.args(["--conf", setting]);
        }
        Ok(command)
    }

    /// The arguments that make [`Cluster::spark_submit`] use Spark's jars where they are.
    pub fn local_spark_jars() -> Result<[String; 2]> {
        Ok(["--conf".to_owned(), format!("spark.yarn.jars=local:{}", Bundle::Spark.classpath()?)])
    }
}
