//! Where the programs under test are: pinned third-party bundles, and the Heddle binary.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};

/// The root of this source tree.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("this crate is inside the repository")
}

/// Third-party software that `scripts/fetch` pins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bundle {
    /// The jars of Hadoop 3.5.0: YARN's daemons and clients, and MapReduce.
    Hadoop,
    /// The same for Hadoop 3.4.2, with distributed shell, YARN Services and the MapReduce examples.
    HadoopExamples,
    /// The client and the MapReduce of Hadoop 2.10.2, with its examples.
    Hadoop2,
    /// A folder for `PYTHONPATH` with skein and yarn-api-client.
    PythonClients,
    /// A folder that holds `pyflink`, with Flink's `lib` and `plugins`.
    Flink,
    /// The daemons and tools of HDFS 3.5.0.
    Hdfs,
    /// HBase's jars.
    HBase,
    /// A folder that holds `pyspark`, which is a Spark home.
    Spark,
    /// The jars of Tez and its examples, with the Hadoop 3.4.1 that they ask for.
    Tez,
}

impl Bundle {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Hadoop => "hadoop",
            Self::HadoopExamples => "hadoop-examples",
            Self::Hadoop2 => "hadoop-2",
            Self::PythonClients => "python-clients",
            Self::Flink => "flink",
            Self::Hdfs => "hdfs",
            Self::HBase => "hbase",
            Self::Spark => "spark",
            Self::Tez => "tez",
        }
    }

    /// The bundle's folder, fetched on first use.
    pub fn folder(self) -> Result<PathBuf> {
        static FOLDERS: [OnceLock<PathBuf>; 16] = [const { OnceLock::new() }; 16];
        once(&FOLDERS[self as usize], || {
            let output = Command::new("python3")
                .arg(repository().join("scripts/fetch"))
                .arg(self.name())
                .stderr(Stdio::inherit())
                .output()
                .context("Python 3 is needed, and `python3` is not on PATH")?;
            ensure!(output.status.success(), "cannot fetch the bundle {}", self.name());
            Ok(String::from_utf8(output.stdout)?.trim_end().into())
        })
    }

    /// A Java class path entry for all of the bundle's jars.
    pub fn classpath(self) -> Result<String> {
        let jars = match self {
            Self::Flink => "pyflink/lib/*",
            Self::Spark => "pyspark/jars/*",
            _ => "*",
        };
        Ok(format!("{}/{jars}", self.folder()?.display()))
    }
}

/// `$HEDDLE_BINARY`, or else the binary of the running program's profile, brought up to date once.
pub fn heddle_binary() -> Result<PathBuf> {
    static BINARY: OnceLock<PathBuf> = OnceLock::new();
    once(&BINARY, || match env::var_os("HEDDLE_BINARY") {
        Some(path) => Path::new(&path).canonicalize().with_context(|| format!("HEDDLE_BINARY is {path:?}")),
        None => build_heddle(),
    })
}

fn build_heddle() -> Result<PathBuf> {
    let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
    let output = Command::new(env!("CARGO"))
        .args([
            "build",
            "--quiet",
            "--package=heddle",
            "--message-format=json-render-diagnostics",
            "--profile",
            profile,
        ])
        .current_dir(repository())
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run cargo")?;
    ensure!(output.status.success(), "cannot build the heddle binary");
    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<serde_json::Value>()
        .flatten()
        .filter(|message| message["target"]["name"] == "heddle")
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .context("cargo built no heddle binary")
}

/// The folder that holds the `java` on `PATH`, which is what containers are started with.
pub(crate) fn java_home() -> Result<PathBuf> {
    if let Some(home) = env::var_os("JAVA_HOME") {
        return Ok(home.into());
    }
    let java = env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .find_map(|folder| folder.join("java").canonicalize().ok())
        .context("Java 17 or later is needed, and `java` is not on PATH")?;
    Ok(java.ancestors().nth(2).context("`java` is not inside a Java home")?.to_owned())
}

fn once(cell: &OnceLock<PathBuf>, find: impl FnOnce() -> Result<PathBuf>) -> Result<PathBuf> {
    if let Some(path) = cell.get() {
        return Ok(path.clone());
    }
    let path = find()?;
    Ok(cell.get_or_init(|| path).clone())
}
