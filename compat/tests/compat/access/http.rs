//! The routes of both daemons, as `routes.txt` lists them.

use std::io::Read;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use heddle_compat::{PATIENCE, Run, repository};

use super::{ADMINISTRATOR, OTHER, OWNER, SECRET, Scene, yarnfile};

const METHODS: [&str; 4] = ["GET", "POST", "PUT", "DELETE"];
/// Some replies never end.
const READING_TIME: Duration = Duration::from_secs(1);

struct Route {
    audience: String,
    method: String,
    url: String,
    body: String,
}

impl Route {
    fn call(&self, method: &str, user: &str) -> Result<(u16, String)> {
        let settings = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).max_redirects(0);
        let agent =
            settings.timeout_recv_response(Some(PATIENCE)).timeout_recv_body(Some(READING_TIME)).build().new_agent();
        let url = format!("{}{}user.name={user}", self.url, if self.url.contains('?') { '&' } else { '?' });
        let request = ureq::http::Request::builder().method(method).uri(url).header("accept", "application/json");
        let kind = if self.body.starts_with(['{', '[', '"']) { "json" } else { "x-www-form-urlencoded" };
        let response = agent.run(request.header("content-type", format!("application/{kind}")).body(&self.body)?)?;
        let (status, mut body) = (response.status().as_u16(), Vec::new());
        response.into_body().into_reader().read_to_end(&mut body).ok();
        Ok((status, String::from_utf8_lossy(&body).into_owned()))
    }

    fn expect(&self, user: &str, is_right: impl Fn(u16) -> bool) -> Result<()> {
        let (status, body) = self.call(&self.method, user)?;
        ensure!(is_right(status), "{} {} gives {user} {status}: {body:.300}", self.method, self.url);
        ensure!(user != OTHER || !body.contains(SECRET), "{} shows {user} the owner's secret", self.url);
        Ok(())
    }

    fn path(&self) -> &str {
        self.url.split('?').next().unwrap_or_default()
    }
}

fn routes(scene: &Scene) -> Vec<Route> {
    let text = include_str!("routes.txt")
        .replace("MANAGER", &format!("http://{}", scene.cluster.ports.web))
        .replace("NODE_ID", &scene.node.to_string())
        .replace("NODE", &format!("http://{}", scene.cluster.nodes[0].web))
        .replace("APPLICATION", &scene.container.application().to_string())
        .replace("ATTEMPT", &scene.container.attempt.to_string())
        .replace("CONTAINER", &scene.container.to_string())
        .replace("YARNFILE", &yarnfile("shop").to_string());
    let route = |line: &str| {
        let mut words = line.splitn(4, ' ').map(str::to_owned);
        let mut word = || words.next().unwrap_or_default();
        Route { audience: word(), method: word(), url: word(), body: word() }
    };
    text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(route).collect()
}

pub(super) fn check(scene: &Scene) -> Result<()> {
    let routes = routes(scene);
    check_that_all_are_listed(&routes)?;
    let faults: Vec<_> = routes
        .iter()
        .filter_map(|route| check_route(scene, route, &routes).err())
        .map(|fault| fault.to_string())
        .collect();
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    check_audit_log(scene)
}

fn check_route(scene: &Scene, route: &Route, routes: &[Route]) -> Result<()> {
    let (is_served, is_denied) = (|status| status < 400, |status| status == 403);
    for method in METHODS {
        let (status, _) = scene.strangers_host.inside(|| route.call(method, OWNER))?;
        ensure!(is_denied(status), "{method} {} gives a stranger {status}", route.url);
        if !routes.iter().any(|listed| listed.method == method && listed.path() == route.path()) {
            let (status, _) = route.call(method, OTHER)?;
            ensure!([307, 405, 501].contains(&status), "{method} {} is not listed, and gives {status}", route.url);
        }
    }
    match &*route.audience {
        "all" => route.expect(OTHER, is_served).and_then(|()| route.expect(OWNER, is_served)),
        "invalid" => {
            [OTHER, OWNER].iter().try_for_each(|user| route.expect(user, |status| [400, 404, 501].contains(&status)))
        }
        "owner" => route.expect(OTHER, is_denied).and_then(|()| route.expect(OWNER, is_served)),
        "own" => route.expect(OTHER, |status| status == 404).and_then(|()| route.expect(OWNER, |status| status <= 400)),
        "admin" => [OTHER, OWNER]
            .iter()
            .try_for_each(|user| route.expect(user, is_denied))
            .and_then(|()| route.expect(ADMINISTRATOR, |status| status <= 400)),
        other => bail!("there is no audience {other}"),
    }
}

fn check_audit_log(scene: &Scene) -> Result<()> {
    let (application, hub) =
        (scene.container.application(), scene.cluster.network.as_ref().context("no network")?.hub());
    let (from_hub, from_stranger) =
        (format!("address={}", hub.address()), format!("address={}", scene.strangers_host.address()));
    for line in [
        &["done", r#"user="ada""#, &from_hub, r#"action="kill""#, &application.to_string()][..],
        &["done", r#"user="boss""#, r#"action="change node labels""#],
        &["refused", r#"user="bob""#, &from_hub, &format!("PUT /ws/v1/cluster/apps/{application}/state")],
        &["refused", r#"user="bob""#, &format!("POST /cluster/app/{application}/kill")],
        &["refused", r#"user="bob""#, "may not view the logs"],
        &["refused", &from_stranger, "heddle.trusted-networks"],
    ] {
        ensure!(scene.has_audited(line), "the audit log lacks {line:?}");
    }
    ensure!(!scene.logs().contains(SECRET), "a daemon has logged the secret");
    Ok(())
}

/// A router cannot list its routes, so they are read from the source. One may be nested under a prefix.
fn check_that_all_are_listed(routes: &[Route]) -> Result<()> {
    let mut search = std::process::Command::new("grep");
    search.args(["-rhoPz", "--include=*.rs", "--exclude-dir=tests", r#"\.route\(\s*(&format!\()?"\K[^"]+"#]);
    let found = search.arg(repository().join("crates")).succeed()?.stdout;
    let patterns: Vec<_> = found.split_terminator('\0').map(|pattern| pattern.trim_start_matches("{ROOT}")).collect();
    ensure!(patterns.len() > 100, "only {} routes were found", patterns.len());
    let fits = |pattern: &str, route: &Route| {
        let mut pairs = pattern.rsplit('/').zip(route.path().rsplit('/')).take(pattern.matches('/').count());
        pairs.all(|(wanted, listed)| wanted == listed || wanted.starts_with('{'))
    };
    let missing: Vec<_> = patterns.iter().filter(|pattern| !routes.iter().any(|route| fits(pattern, route))).collect();
    ensure!(missing.is_empty(), "routes.txt lacks {missing:?}");
    Ok(())
}
