//! Which queue an application goes to, and which nodes its containers go to.

use anyhow::Result;
use heddle_compat::Product;

use super::trial::{Trial, job};

on_both_products!(
    user_mappings,
    overriding_mappings,
    json_placement_rules,
    queues_created_from_a_leaf_template,
    queues_created_with_weights,
    exclusive_labels,
    shared_labels,
);

const THREE_QUEUES: &str = "root.queues=default,ann,b root.default.capacity=20 root.ann.capacity=30 root.b.capacity=50";

fn user_mappings(product: Product) -> Result<()> {
    let settings = format!("{THREE_QUEUES} queue-mappings=u:bob:b,u:%user:%user");
    let jobs = [job("ann", "default"), job("bob", "default"), job("bob", "ann"), job("cat", "default")];
    Trial::contest(product, &settings, jobs.map(|job| job.asks(1)))?
        .settles_at("root.ann=1 root.b=1 root.ann=1 root.default=1")
}

fn overriding_mappings(product: Product) -> Result<()> {
    let settings = format!("{THREE_QUEUES} queue-mappings=u:bob:b queue-mappings-override.enable=true");
    Trial::contest(product, &settings, [job("bob", "ann").asks(1), job("cat", "ann").asks(1)])?
        .settles_at("root.b=1 root.ann=1")
}

fn json_placement_rules(product: Product) -> Result<()> {
    let rules = [
        r#"{"type":"user","matches":"eve","policy":"reject"}"#,
        r#"{"type":"user","matches":"*","policy":"user","parentQueue":"root","fallbackResult":"skip"}"#,
        r#"{"type":"user","matches":"*","policy":"custom","customPlacement":"root.b"}"#,
    ];
    let settings =
        format!(r#"{THREE_QUEUES} mapping-rule-format=json mapping-rule-json={{"rules":[{}]}}"#, rules.join(","));
    let jobs = ["ann", "bob", "eve"].map(|user| job(user, "default").asks(1));
    Trial::contest(product, &settings, jobs)?.settles_at("root.ann=1 root.b=1 refused")
}

fn queues_created_from_a_leaf_template(product: Product) -> Result<()> {
    let settings = "root.queues=default,users root.default.capacity=20 root.users.capacity=80
        root.users.auto-create-child-queue.enabled=true queue-mappings=u:%user:users.%user
        root.users.leaf-queue-template.capacity=25 root.users.leaf-queue-template.maximum-capacity=30
        root.users.leaf-queue-template.user-limit-factor=4";
    Trial::contest(product, settings, [job("ann", "default"), job("bob", "default")])?
        .settles_at("root.users.ann=30 root.users.bob=30")
}

fn queues_created_with_weights(product: Product) -> Result<()> {
    let settings = "root.queues=teams root.teams.capacity=1w root.teams.auto-queue-creation-v2.enabled=true
        root.teams.queues=fixed root.teams.fixed.capacity=1w
        root.teams.auto-queue-creation-v2.leaf-template.capacity=2w
        root.teams.auto-queue-creation-v2.parent-template.capacity=7w";
    let jobs = ["fixed", "root.teams.new", "root.teams.deep.leaf", "root.teams.far.too.deep", "root.other"];
    Trial::contest(product, settings, jobs.map(|queue| job("ann", queue)))?
        .settles_at("root.teams.fixed=10 root.teams.new=20 root.teams.deep.leaf=70 refused refused")
}

const LABELLED_QUEUES: &str = "yarn.node-labels.enabled=true user-limit-factor=10
    root.queues=a,b root.a.capacity=50 root.b.capacity=50 root.accessible-node-labels.gpu.capacity=100
    root.a.accessible-node-labels=gpu root.a.accessible-node-labels.gpu.capacity=75
    root.b.accessible-node-labels=gpu root.b.accessible-node-labels.gpu.capacity=25
    root.b.accessible-node-labels.gpu.maximum-capacity=50 root.b.default-node-label-expression=gpu";

/// A node of 100 GB, and one of 40 GB with the label `gpu`.
fn labelled(product: Product, exclusive: bool) -> Result<Trial> {
    let mut trial = Trial::start(product, LABELLED_QUEUES)?;
    trial.add_label("gpu", exclusive)?;
    trial.join(100, None)?;
    trial.join(40, Some("gpu"))?;
    Ok(trial)
}

fn exclusive_labels(product: Product) -> Result<()> {
    let mut trial = labelled(product, true)?;
    trial.submit(job("ann", "a"))?;
    trial.settles_at("root.a=100")?;
    trial.submit(job("bob", "b"))?;
    trial.settles_at("root.a=100 root.b=20")?;
    trial.submit(job("cat", "a").label("gpu"))?;
    trial.settles_at("root.a=100 root.b=20 root.a=20")
}

fn shared_labels(product: Product) -> Result<()> {
    let mut trial = labelled(product, false)?;
    trial.submit(job("bob", "b").asks(10))?;
    trial.settles_at("root.b=10")?;
    trial.submit(job("ann", "a"))?;
    trial.settles_at("root.b=10 root.a=130")
}
