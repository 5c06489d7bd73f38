//! What a container finds when it starts, and what is said when it cannot.

use std::time::Duration;

use heddle_model::service::{InlineFile, LOG_FOLDER_MARK, PORT_IN_USE};
use heddle_model::{RetryPolicy, Secret};

use super::*;

#[test]
fn a_container_gets_yarns_environment_files_and_folders_and_leaves_only_logs() -> Result<()> {
    with_job(plan(), async |cluster, job| {
        let data = cluster.scratch.write("in put/data.txt", "data\n")?;
        let folder = resource(&cluster.folder().join("in put"), ResourceKind::File, Visibility::Application)?;
        let mut spec = command(
            "{ printenv CONTAINER_ID USER NM_PORT CLASSPATH LOCAL_DIRS; cat deep/link data.txt; ls -d tmp; \
             head -c 4 $HADOOP_TOKEN_FILE_LOCATION; echo '{\\\"a\\\":{\\\"b\\\":1}}'; }",
        );
        spec.environment.insert("CLASSPATH".into(), "{{ZONE}}<CPS>{{PWD}}/*".into());
        spec.environment.insert("ZONE".into(), "zone".into());
        spec = with_file(spec, "deep/link", &resource(&data, ResourceKind::File, Visibility::Private)?);
        let id = job.launch(&with_file(spec, "jars/*", &folder)).await?;
        assert_ended(&job.end(id).await?, 0, "");

        let files = cluster.nodes[0].local_folder().join(format!("usercache/ada/appcache/{}", job.id));
        let (shown, port) = (files.display(), job.node.port);
        let expected = format!("{id}\nada\n{port}\nzone:{shown}/{id}/*\n{shown}\ndata\ndata\ntmp\nHDTS");
        assert_eq!(job.log(id, "stdout"), expected + "{\"a\":{\"b\":1}}\n");
        wait_until_gone(&files.join(id.to_string()))?;
        assert!(files.exists(), "the application's folder outlives its containers");
        job.client.kill(job.id).await?;
        wait_until_gone(&files)?;
        assert!(job.log_path(id, "stdout").exists());
        Ok(())
    })
}

/// JVMs with large heaps are often tuned to use them, and Heddle's allocator turns them off for Heddle.
#[test]
fn a_container_may_use_huge_pages_wherever_the_daemons_parent_may() -> Result<()> {
    let own = std::fs::read_to_string("/proc/self/status")?;
    with_job(plan(), async |_, job| {
        let id = job.launch(&command("cat /proc/self/status")).await?;
        assert_ended(&job.end(id).await?, 0, "");
        let is_off = |status: &str| status.contains("THP_enabled:\t0");
        assert!(is_off(&own) || !is_off(&job.log(id, "stdout")));
        Ok(())
    })
}

/// YARN-11959: stock nodes take 22 and 24 for faults of their own.
#[test]
fn every_exit_code_is_the_users_and_the_node_stays_healthy() -> Result<()> {
    with_job(plan(), async |cluster, job| {
        let mut launched = Vec::new();
        for code in 0..=255 {
            launched.push((job.launch(&command(&format!("exit {code}"))).await?, code));
        }
        for (id, code) in launched {
            assert_ended(&job.end(id).await?, code, "");
        }
        assert_ended(&job.run(&script("kill -SEGV $$")).await?, 139, "signal 11");
        assert_eq!(node_report(cluster)?["state"], "RUNNING");
        Ok(())
    })
}

#[test]
fn a_failure_names_its_phase_and_the_file_or_the_command() -> Result<()> {
    with_job(plan(), async |cluster, job| {
        let failed = job.run(&command("no-such-program --flag")).await?;
        assert_ended(&failed, 127, "Command: no-such-program --flag");
        assert_ended(&failed, 127, "no-such-program: command not found");
        assert!(job.log(failed.id, "launch_container.sh").contains("--flag"));
        assert!(job.log(failed.id, "directory.info").contains("container_tokens"));

        let mut exact = script("");
        exact.extras.arguments = vec!["no-such-program".into()];
        assert_ended(&job.run(&exact).await?, 127, "failed in launch");

        let file = resource(&cluster.scratch.write("file", "")?, ResourceKind::File, Visibility::Private)?;
        assert_ended(&job.run(&with_file(command("true"), "../up", &file)).await?, -1000, "would leave its folder");
        for (url, cause) in [("file:///no/such.jar", "No such file"), ("s3a://bucket/x", "\"s3a\" is not supported")] {
            let absent = LocalResource { url: ResourceUrl::parse(url).unwrap(), ..file.clone() };
            let status = job.run(&with_file(command("true"), "x", &absent)).await?;
            assert_ended(&status, -1000, &format!("failed in localization: cannot fetch {url}"));
            assert_ended(&status, -1000, cause);
        }

        let mut in_image = command("true");
        in_image.environment.insert("YARN_CONTAINER_RUNTIME_TYPE".into(), "docker".into());
        assert!(job.launch(&in_image).await.unwrap_err().to_string().contains("\"docker\", which is not supported"));

        let mut shuffling = command("true");
        shuffling.service_data.insert("spark_shuffle".into(), Secret::default());
        let refusal = job.launch(&shuffling).await.unwrap_err().to_string();
        assert!(refusal.contains("spark_shuffle") && refusal.contains("shuffleTracking"), "{refusal}");
        Ok(())
    })
}

#[test]
fn a_service_gets_exact_arguments_its_files_and_only_free_ports() -> Result<()> {
    with_job(plan(), async |cluster, job| {
        let mut spec = script("printf '%s|' \"$0\" \"$1\" \"$TEXT\"; cat conf/site");
        spec.extras.arguments.extend(["$HOME {{USER}}".to_owned(), "'\"<LOG_DIR>".to_owned()]);
        spec.environment.insert("TEXT".into(), "$(echo no)".into());
        spec.extras.files.push(InlineFile {
            path: "conf/site".into(),
            content: LOG_FOLDER_MARK.into(),
            template: None,
        });
        let expected = format!("$HOME {{{{USER}}}}|'\"<LOG_DIR>|$(echo no)|{}/container_", job.logs.display());
        let output = job.output(&spec).await?;
        assert!(output.starts_with(&expected), "{output}");

        spec.extras.ports.push(cluster.nodes[0].web.number());
        assert_ended(&job.run(&spec).await?, -100, PORT_IN_USE);
        Ok(())
    })
}

#[test]
fn a_retry_policy_runs_the_command_again_in_place() -> Result<()> {
    with_job(plan().yarn("yarn.nodemanager.container-retry-minimum-interval-ms", 1), async |_, job| {
        let retrying = |text: &str| {
            let (exit_codes, maximum_retries) = (Some(vec![3]), Some(2));
            let policy = RetryPolicy { exit_codes, maximum_retries, interval: Duration::ZERO, failure_window: None };
            LaunchSpec { retry: Some(policy), ..script(text) }
        };
        for (text, code, runs) in [("[ -e seen ] || { touch seen; exit 3; }", 0, 2), ("exit 3", 3, 3), ("exit 4", 4, 1)]
        {
            let status = job.run(&retrying(&format!("echo run; {text}"))).await?;
            assert_ended(&status, code, "");
            assert_eq!(job.log(status.id, "stdout"), "run\n".repeat(runs));
        }
        Ok(())
    })
}
