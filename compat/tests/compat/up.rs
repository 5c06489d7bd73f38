//! Stock clients under `heddle up --`, with no configuration but what it generates.

use std::fs;

use anyhow::Result;
use heddle_compat::{Bundle, Finished, Run, Scratch, heddle_binary};

/// Runs a main class as Hadoop's scripts do: with the configuration folder and the jars on the class path.
fn java_under_up(scratch: &Scratch, jars: Bundle, arguments: &[&str]) -> Result<Finished> {
    let java = r#"exec java -XX:TieredStopAtLevel=1 -Duser.home="$PWD" -cp "$HADOOP_CONF_DIR:$0" "$@""#;
    let mut command = scratch.command(heddle_binary()?);
    command.args(["up", "--", "sh", "-c", java, &jars.classpath()?]).args(arguments).succeed()
}

#[test]
fn hadoops_commands_find_the_cluster() -> Result<()> {
    let listing =
        java_under_up(&Scratch::new()?, Bundle::Hadoop, &["org.apache.hadoop.yarn.client.cli.NodeCLI", "-list"])?;
    assert!(listing.says("Total Nodes:1"), "{listing}");
    Ok(())
}

#[test]
fn mapreduce_runs_in_containers_and_shuffles() -> Result<()> {
    let scratch = Scratch::new()?;
    let input = scratch.write("input", "warp weft warp\n")?;
    let output = scratch.path().join("output");
    let arguments = ["org.apache.hadoop.examples.WordCount", &input.to_string_lossy(), &output.to_string_lossy()];
    let job = java_under_up(&scratch, Bundle::HadoopExamples, &arguments)?;
    assert_eq!(fs::read_to_string(output.join("part-r-00000"))?, "warp\t2\nweft\t1\n");
    assert!(job.says("Submitted application") && job.says("Shuffled Maps =1"), "{job}");
    Ok(())
}
