//! The caches of localized files.

use heddle_compat::Run;
use heddle_model::Timestamp;

use super::*;

/// Where a container finds the resource.
async fn place(job: &mut Job, resource: &LocalResource) -> Result<PathBuf> {
    Ok(job.output(&with_file(script("readlink x"), "x", resource)).await?.trim().into())
}

#[test]
fn each_visibility_is_shared_exactly_as_far_as_it_says() -> Result<()> {
    with_job(plan(), async |cluster, job| {
        let file = cluster.scratch.write("file", "text")?;
        let (mut same_user, mut other_user) = (Job::start(cluster, "ada").await?, Job::start(cluster, "bob").await?);
        for (visibility, expected) in [
            (Visibility::Public, [true, true, true]),
            (Visibility::Private, [true, true, false]),
            (Visibility::Application, [true, false, false]),
        ] {
            let resource = resource(&file, ResourceKind::File, visibility)?;
            let first = place(job, &resource).await?;
            let later = [
                place(job, &resource).await?,
                place(&mut same_user, &resource).await?,
                place(&mut other_user, &resource).await?,
            ];
            assert_eq!(later.map(|place| place == first), expected, "{visibility:?}");
        }
        Ok(())
    })
}

#[test]
fn concurrent_containers_share_one_download_of_a_real_archive() -> Result<()> {
    with_job(plan(), async |cluster, job| {
        cluster.scratch.write(&format!("tree/{}/large", "long".repeat(40)), vec![7; 8 << 20])?;
        cluster.scratch.command("tar").args(["czf", "tree.tar.gz", "tree"]).succeed()?;
        let archive = resource(&cluster.folder().join("tree.tar.gz"), ResourceKind::Archive, Visibility::Private)?;
        let spec = with_file(script("cat x/tree/*/large | wc -c"), "x", &archive);
        let mut launched = Vec::new();
        for _ in 0..6 {
            launched.push(job.launch(&spec).await?);
        }
        for id in launched {
            assert_ended(&job.end(id).await?, 0, "");
            assert_eq!(job.log(id, "stdout").trim(), (8 << 20).to_string());
        }
        assert_eq!(fs::read_dir(cluster.nodes[0].local_folder().join("usercache/ada/filecache"))?.count(), 1);
        Ok(())
    })
}

/// FLINK-12195.
#[test]
fn a_wrong_timestamp_names_both_times_and_nothing_bad_is_cached() -> Result<()> {
    with_job(plan(), async |cluster, job| {
        let path = cluster.scratch.write("job.txt", "first")?;
        let right = resource(&path, ResourceKind::File, Visibility::Public)?;
        let cat = |timestamp| with_file(script("cat x"), "x", &LocalResource { timestamp, ..right.clone() });
        let failed = job.run(&cat(Timestamp(1_700_000_000_000))).await?;
        for part in ["job.txt", "1700000000000", &right.timestamp.0.to_string()] {
            assert_ended(&failed, -1000, part);
        }
        assert_eq!(job.output(&cat(right.timestamp)).await?, "first");

        fs::write(&path, "second")?;
        let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(1_700_000_000);
        fs::File::open(&path)?.set_modified(time)?;
        assert_eq!(job.output(&cat(time.into())).await?, "second");
        assert_eq!(job.output(&cat(Timestamp(0))).await?, "second");
        Ok(())
    })
}

#[test]
fn eviction_takes_the_least_recently_used_and_spares_what_is_in_use() -> Result<()> {
    with_job(plan().yarn("yarn.nodemanager.localizer.cache.target-size-mb", 2), async |cluster, job| {
        let file =
            |name| resource(&cluster.scratch.write(name, vec![0; 900 << 10])?, ResourceKind::File, Visibility::Private);
        let (held, old, new) = (file("held")?, file("old")?, file("new")?);
        let holder = job.launch(&with_file(script("readlink x; sleep 600"), "x", &held)).await?;
        let held_place = PathBuf::from(job.first_line(holder)?);
        let (old_place, new_place) = (place(job, &old).await?, place(job, &new).await?);
        wait_until("one to be evicted", || Ok(!old_place.exists() || !new_place.exists()))?;
        assert!(held_place.exists() && old_place.exists() != new_place.exists());
        assert_eq!(job.output(&with_file(script("wc -c < x"), "x", &old)).await?.trim(), "921600");
        Ok(())
    })
}
