//! Every page and action in headless Chromium, on one cluster with Hadoop's distributed shell, two runs and a service.

mod driver;

use anyhow::{Context, Result};
use heddle_compat::{Cluster, Plan, Product, Run, Running, wait_for};
use serde_json::json;

use self::driver::{Browser, ENTER, TAB};
use super::submit;

/// A hole makes the gigabyte, so that it costs no disk.
const LOG_WRITER: &str = r#"cd "$LOG_DIRS"
echo 'first <blink>line' >big; truncate -s 1G big; printf '\nlast line\n' >>big
{ head -c 4000 /dev/urandom; printf '\n\033[31mred\0\0\0<blink>\n'; } >binary
echo earlier >growing; until [ -e "$0/write" ]; do sleep 0.2; done; seq 500 >>growing; echo later >>growing; sleep 900"#;

#[test]
fn an_operator_goes_through_every_page() -> Result<()> {
    let queues = [
        ("queues", "default,research,small"),
        ("default.capacity", "50"),
        ("default.user-limit-factor", "2"),
        ("research.capacity", "45"),
        ("small.capacity", "5"),
        ("small.maximum-capacity", "10"),
        ("small.user-limit-factor", "10"),
    ];
    let plan = queues
        .iter()
        .fold(Plan::new(Product::Heddle), |plan, (key, value)| plan.scheduler(&format!("root.{key}"), value));
    let mut cluster = plan.scheduler("maximum-am-resource-percent", 0.5).start()?;
    let _work = start_work(&cluster)?;
    let browser = Browser::start(&cluster.scratch)?;
    let tour = Tour { cluster: &cluster, browser: &browser };
    tour.service()?;
    tour.overview()?;
    tour.application()?;
    tour.logs()?;
    tour.node()?;
    tour.bookmarks()?;
    tour.kill_and_page()?;

    tour.open("/cluster/service/ada/shop")?;
    cluster.nodes[0].daemon.kill()?;
    browser.choose("Logs")?;
    browser.sees(&["The node does not answer", "heddle logs"])?;
    browser.inspect("unreachable")?;
    browser.choose("Cluster")?;
    browser.sees(&["Memory allocated"])?;
    cluster.manager.kill()?;
    browser.sees(&["This page is out of date", "Memory allocated"])
}

fn start_work(cluster: &Cluster) -> Result<Vec<Running>> {
    let run = |options: &str, script: &str| {
        let mut command = cluster.heddle()?;
        command.arg("run").args(options.split(' ')).args(["--", "sh", "-c", script]).arg(cluster.folder()).start()
    };
    let one_fails = r#"until [ -e "$0/fail" ] && [ "$HEDDLE_INDEX" = 1 ]; do sleep 0.2; done; exit 3"#;
    Ok(vec![
        cluster.distributed_shell("nightly-etl", 2, "sleep 900")?.args(["-timeout", "3600000"]).start()?,
        run("--name train-model -n 2 --memory 2g", one_fails)?,
        run("--name backfill -n 3 --memory 512 --queue small", "sleep 900")?,
        run("--name crawler --memory 128 --queue research", LOG_WRITER)?,
    ])
}

struct Tour<'a> {
    cluster: &'a Cluster,
    browser: &'a Browser,
}

impl Tour<'_> {
    fn open(&self, path: &str) -> Result<()> {
        self.browser.open(&self.cluster.ports.web, path)
    }

    fn id(&self, name: &str) -> Result<String> {
        wait_for(name, || self.cluster.find_application(name))
    }

    fn open_application(&self, name: &str) -> Result<()> {
        self.open(&format!("/cluster/app/{}", self.id(name)?))
    }

    /// The update is held up by an instance that must stay ready for an hour.
    fn service(&self) -> Result<()> {
        let apply = |version: u32| {
            let web = json!({
                "name": "web", "number_of_containers": 2, "launch_command": format!("sleep 90{version}"),
                "resource": {"memory": "128"},
                "configuration": {"properties": {"heddle.update.min-ready-seconds": 3600, "heddle.update.deadline-seconds": 7200}},
            });
            let spec = json!({"name": "shop", "version": version, "queue": "research", "components": [web]});
            self.cluster.scratch.write("shop.json", spec.to_string())?;
            let mut command = self.cluster.heddle()?;
            command.env("HADOOP_USER_NAME", "ada").args(["service", "apply", "--no-wait", "shop.json"]).succeed()
        };
        let browser = self.browser;
        apply(1)?;
        self.open("/cluster/services")?;
        browser.sees(&["shop STABLE ada 1 2 of 2"])?;
        browser.inspect("services")?;
        browser.choose("shop")?;
        browser.until(
            "document.querySelector('[name=count]')?.select() === undefined && document.activeElement.name == 'count'",
        )?;
        browser.press("3")?;
        browser.choose("Flex")?;
        browser.answer("accept")?;
        browser.sees(&["3 of 3", "web-2 READY"])?;
        apply(2)?;
        browser.sees(&["Update to version 2", "1 instance of 2 still to be replaced", "PROVING"])?;
        browser.inspect("service")
    }

    fn overview(&self) -> Result<()> {
        let browser = self.browser;
        self.cluster.wait_for_state(&self.id("nightly-etl")?, "RUNNING")?;
        self.open("/")?;
        browser.sees(&["Containers 9 2 waiting", "backfill 2 containers", "root.small.maximum-capacity"])?;
        browser.inspect("cluster")?;
        // The first stop skips the frame, and the fifth is the queues' link.
        browser.press(&TAB.repeat(5))?;
        browser.press(ENTER)?;
        browser.sees(&["default 4.8 GB 4 GB 50% 768 MB 8 GB", "small 512 MB"])?;
        browser.inspect("queues")?;
        browser.choose("small")?;
        browser.sees(&["Applications in root.small", "1 + 2 waiting"])?;
        browser.choose("backfill")?;
        browser.sees(&["Why it waits", "2 containers of 512 MB", "root.small.maximum-capacity"])?;
        browser.inspect("waiting")
    }

    fn application(&self) -> Result<()> {
        let browser = self.browser;
        self.open("/cluster/apps")?;
        browser.inspect("applications")?;
        browser.press(&format!("/NIGHTLY{ENTER}"))?;
        browser.until("location.search.includes('NIGHTLY') && document.querySelectorAll('tbody tr').length == 1")?;
        browser.choose("nightly-etl")?;
        browser.sees(&["Attempt 1 RUNNING", "01_000001 master RUNNING", "MB of 512 MB"])?;
        browser.inspect("job")?;

        self.open_application("train-model")?;
        browser.until("document.body.innerText.split('MB of 2 GB').length > 2")?;
        self.cluster.scratch.write("fail", "")?;
        browser.sees(&["EXIT 3", "It asks for far more memory than it uses", "Try 256 MB"])?;
        browser.inspect("application")
    }

    fn logs(&self) -> Result<()> {
        let browser = self.browser;
        self.open_application("crawler")?;
        browser.choose("Logs")?;
        browser.sees(&["big 1 GB", "binary", "growing", "Processes", "sh -c cd"])?;
        browser.inspect("container")?;
        let files = browser.evaluate("location.pathname")?;
        let open = |name: &str| {
            browser.open(&self.cluster.nodes[0].web, &format!("{}/{name}", files.as_str().context("no path")?))
        };

        browser.choose("big")?;
        browser.sees(&["last line", "of 1073741835."])?;
        browser.choose("Start")?;
        browser.sees(&["Bytes 0 to 131072", "first <blink>line"])?;
        browser.choose("Later")?;
        browser.sees(&["Bytes 131072 to 262144"])?;
        browser.press(&format!("/<BLINK>{ENTER}"))?;
        browser.sees(&["1 matching line", "0 first <blink>line"])?;
        browser.inspect("search")?;
        open("binary")?;
        browser.sees(&["^[[31mred^@<blink>"])?;
        browser.inspect("binary")?;

        open("growing")?;
        browser.choose("Follow")?;
        browser.sees(&["Stop following", "earlier"])?;
        self.cluster.scratch.write("write", "")?;
        browser.until(
            "document.querySelector('pre').innerText.includes('later') && document.querySelector('pre').scrollTop > 0",
        )?;
        browser.inspect("log")?;
        open("absent")?;
        browser.sees(&["Not Found", "cannot read the log \"absent\""])
    }

    /// It starts on a node's page, whose frame leads back to the manager.
    fn node(&self) -> Result<()> {
        let (browser, id) = (self.browser, self.cluster.nodes[0].port.to_string());
        browser.choose("Nodes")?;
        browser.sees(&[&format!("{id} RUNNING")])?;
        browser.inspect("nodes")?;
        browser.choose(&id)?;
        browser.choose("Drain")?;
        browser.answer("accept")?;
        browser.sees(&["DRAINING", "It takes no new work", "nightly-etl"])?;
        browser.inspect("node")?;
        let late = submit(self.cluster, "<blink>late", "sleep 900")?;
        self.open(&format!("/cluster/app/{late}"))?;
        browser.sees(&["<blink>late ACCEPTED", "1 decommissioning"])?;
        browser.inspect("accepted")?;

        browser.choose("Cluster")?;
        browser.type_in("//div[contains(@class, 'map')]/a", ENTER)?;
        browser.choose("Resume")?;
        browser.sees(&[&format!("{id} RUNNING"), "<blink>late"])?;
        browser.choose("Processes")?;
        browser.sees(&[&format!("Processes on {id} HEALTHY"), "bin/java", "sleep 902"])?;
        browser.inspect("processes")
    }

    fn bookmarks(&self) -> Result<()> {
        let id = self.id("nightly-etl")?;
        let (numbers, node) = (id.trim_start_matches("application_"), &self.cluster.nodes[0].web);
        let (manager, master) = (&self.cluster.ports.web, format!("container_{numbers}_01_000001"));
        for (port, path, text) in [
            (manager, format!("/cluster/appattempt/appattempt_{numbers}_000001"), "nightly-etl RUNNING"),
            (manager, "/cluster/apps/RUNNING".to_owned(), "Any state"),
            (manager, format!("/ui2/#/yarn-app/{id}/attempts"), "Attempt 1"),
            (manager, "/cluster/nodes/lost".to_owned(), "0 nodes"),
            (manager, format!("/proxy/{id}/"), "Attempt 1"),
            (manager, "/cluster/scheduler?openQueues=Queue:%20default".to_owned(), "Default partition"),
            (node, format!("/node/containerlogs/{master}/ada/AppMaster.stderr?start=-4096"), "Download"),
            (node, format!("/node/container/{master}"), "AppMaster.stdout"),
            (node, "/node/allContainers".to_owned(), "Processes on"),
        ] {
            self.browser.open(port, &path)?;
            self.browser.sees(&[text])?;
        }
        Ok(())
    }

    fn kill_and_page(&self) -> Result<()> {
        let browser = self.browser;
        self.open_application("nightly-etl")?;
        browser.choose("Kill")?;
        browser.answer("dismiss")?;
        assert_eq!(self.cluster.application(&self.id("nightly-etl")?)?["state"], "RUNNING");
        browser.choose("Kill")?;
        browser.answer("accept")?;
        browser.sees(&["nightly-etl KILLED", "was killed by user", "01_000001 master STOPPED"])?;
        browser.inspect("killed")?;

        (0..100).try_for_each(|number| submit(self.cluster, &format!("bulk-{number}"), "sleep 900").map(drop))?;
        browser.choose("Applications")?;
        browser.sees(&["Page 1 of 2, 106 in all"])?;
        browser.choose("Next")?;
        browser.sees(&["Page 2 of 2", "nightly-etl KILLED"])?;
        browser.type_in("//select", "K")?;
        browser.choose("Search")?;
        browser.until("location.search.includes('KILLED') && document.querySelectorAll('tbody tr').length == 1")
    }
}
