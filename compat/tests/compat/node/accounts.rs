//! Whose rights containers, and the file work done for them, have.
//!
//! Only root can switch accounts. Run by anyone else, each test checks instead that the node keeps to its own.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use super::*;

/// Two accounts that every Linux has.
fn by_submitter() -> Plan {
    plan().yarn(&format!("{NONSECURE}.limit-users"), false).yarn("heddle.node.allowed-system-users", "daemon,bin")
}

fn as_root(plan: Plan, test: impl AsyncFnOnce(&mut Cluster, &mut Job) -> Result<()>) -> Result<()> {
    if nix::unistd::geteuid().is_root() { with_job(plan, test) } else { runs_as_own_account(plan) }
}

fn runs_as_own_account(plan: Plan) -> Result<()> {
    with_job(plan, async |_, job| {
        assert_eq!(job.output(&script("id -u")).await?.trim(), nix::unistd::geteuid().to_string());
        Ok(())
    })
}

#[test]
fn up_runs_containers_as_its_own_account_even_as_root() -> Result<()> {
    runs_as_own_account(Plan::up().yarn(&format!("{NONSECURE}.local-user"), "nobody"))
}

#[test]
fn unproved_users_run_as_nobody_and_fetch_only_what_it_may_read() -> Result<()> {
    as_root(plan().yarn(&format!("{NONSECURE}.local-user"), "nobody"), async |cluster, job| {
        let open = cluster.scratch.write("open", "open\n")?;
        let private = resource(&open, ResourceKind::File, Visibility::Private)?;
        let public = resource(&open, ResourceKind::File, Visibility::Public)?;
        let spec = script("id -un; cat private public; chmod +w public || rm $(readlink public) || echo unchanged");
        let spec = with_file(with_file(spec, "private", &private), "public", &public);
        assert_eq!(job.output(&spec).await?, "nobody\nopen\nopen\nunchanged\n");

        let secret = cluster.scratch.write("secret", "secret")?;
        fs::set_permissions(&secret, fs::Permissions::from_mode(0o640))?;
        let spec = with_file(script("cat x"), "x", &resource(&secret, ResourceKind::File, Visibility::Application)?);
        assert_ended(&job.run(&spec).await?, -1000, "Permission denied");
        Ok(())
    })
}

#[test]
fn system_and_unknown_accounts_are_refused() -> Result<()> {
    as_root(by_submitter(), async |cluster, _| {
        for (user, reason) in [("root", "heddle.node.allowed-system-users"), ("no-such-user", "has no account")] {
            let refusal = Job::start(cluster, user).await?.launch(&script("true")).await.unwrap_err().to_string();
            assert!(refusal.contains(reason), "{refusal}");
        }
        Ok(())
    })
}

#[test]
fn one_account_cannot_read_or_delete_anothers_files_even_through_the_daemon() -> Result<()> {
    as_root(by_submitter(), async |cluster, _| {
        let (mut owner, mut other) = (Job::start(cluster, "daemon").await?, Job::start(cluster, "bin").await?);
        let kept = owner.launch(&script("echo $PWD; echo private > file; echo private >&2; sleep 600")).await?;
        let (work, logs) = (owner.first_line(kept)?, owner.log_path(kept, "").display().to_string());
        wait_until("its files", || Ok(owner.log(kept, "stderr") == "private\n"))?;
        assert_eq!(fs::metadata(&work)?.uid(), 1);

        let reads = format!("id -un; cat {work}/file {work}/container_tokens {logs}/stderr; ls {work}/..; true");
        assert_eq!(other.output(&script(&reads)).await?, "bin\n");

        let links =
            format!("ln -s {work} here; ln -s {work} $LOCAL_DIRS/there; ln -sf {logs}/stderr $LOG_DIRS; exit 1");
        let linked = other.run(&script(&links)).await?;
        assert!(linked.exit_status.0 == 1 && !linked.diagnostics.contains("private"), "{linked:?}");
        let swaps = format!("rm -r $LOG_DIRS $PWD; ln -s {logs} $LOG_DIRS; ln -s {work} $PWD; exit 1");
        let swapped = other.run(&script(&swaps)).await?;
        assert!(swapped.exit_status.0 == 1 && !swapped.diagnostics.contains("private"), "{swapped:?}");
        for id in [linked.id, swapped.id] {
            let served = node_get(cluster, &format!("/ws/v1/node/containers/{id}/logs/stderr"))?;
            assert!(served.status >= 400 && !served.body.contains("private"), "{served:?}");
        }

        other.client.kill(other.id).await?;
        wait_until_gone(&cluster.nodes[0].local_folder().join(format!("usercache/bin/appcache/{}", other.id)))?;
        assert_eq!(fs::read_to_string(format!("{work}/file"))?, "private\n");
        Ok(())
    })
}
