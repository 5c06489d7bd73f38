//! Which applications are let in, and which may start.

use anyhow::Result;
use heddle_compat::Product;

use super::trial::{Trial, job};

on_both_products!(
    masters_share,
    masters_share_of_each_user,
    application_limits,
    parallel_application_limits,
    stopped_parent_and_unknown_queues_refuse,
);

fn masters_share(product: Product) -> Result<()> {
    let settings = "maximum-am-resource-percent=0.1 root.queues=a,b root.a.capacity=50 root.a.maximum-capacity=50
        root.b.capacity=50 root.b.maximum-capacity=50 root.b.maximum-am-resource-percent=0.02";
    let mut trial = Trial::contest(product, settings, [])?;
    // A queue's first master starts even if it is over the share.
    for queue in ["a", "a", "a", "b", "b"] {
        trial.submit(job("ann", queue).only_a_master(2048))?;
    }
    trial.settles_at("root.a=1 root.a=1 root.a=0 root.b=1 root.b=0")?;
    trial.kill(0)?;
    trial.settles_at("killed root.a=1 root.a=1 root.b=1 root.b=0")
}

fn masters_share_of_each_user(product: Product) -> Result<()> {
    let settings = "maximum-am-resource-percent=0.08 root.queues=a root.a.capacity=100 root.a.user-limit-factor=0.5";
    let mut trial = Trial::contest(product, settings, [])?;
    for user in ["ann", "ann", "ann", "bob", "cat", "dan"] {
        trial.submit(job(user, "a").only_a_master(2048))?;
    }
    trial.settles_at("root.a=1 root.a=1 root.a=0 root.a=1 root.a=1 root.a=0")
}

fn application_limits(product: Product) -> Result<()> {
    let settings = "maximum-applications=10 root.queues=a,b root.a.capacity=20 root.b.capacity=80
        root.b.maximum-applications=4 root.b.minimum-user-limit-percent=50";
    let submissions =
        [("ann", "a"), ("bob", "a"), ("cat", "a"), ("ann", "b"), ("ann", "b"), ("ann", "b"), ("bob", "b")];
    Trial::contest(product, settings, submissions.map(|(user, queue)| job(user, queue).asks(1)))?
        .settles_at("root.a=1 root.a=1 refused root.b=1 root.b=1 refused root.b=1")
}

fn parallel_application_limits(product: Product) -> Result<()> {
    let settings = "root.queues=a,b root.a.capacity=50 root.b.capacity=50
        root.a.max-parallel-apps=2 user.bob.max-parallel-apps=1";
    let mut trial = Trial::contest(product, settings, [])?;
    for (user, queue) in [("ann", "a"), ("bob", "a"), ("cat", "a"), ("bob", "b"), ("cat", "b")] {
        trial.submit(job(user, queue).only_a_master(1024))?;
    }
    trial.settles_at("root.a=1 root.a=1 root.a=0 root.b=0 root.b=1")?;
    trial.kill(1)?;
    trial.settles_at("root.a=1 killed root.a=1 root.b=1 root.b=1")
}

fn stopped_parent_and_unknown_queues_refuse(product: Product) -> Result<()> {
    let settings = "root.queues=a,b,c root.a.capacity=40 root.b.capacity=40 root.c.capacity=20 root.c.state=STOPPED
        root.a.queues=x root.a.x.capacity=100 root.b.queues=x root.b.x.capacity=100";
    let jobs = ["c", "a", "absent", "x", "root.b.x"].map(|queue| job("ann", queue).asks(1));
    Trial::contest(product, settings, jobs)?.settles_at("refused refused refused refused root.b.x=1")
}
