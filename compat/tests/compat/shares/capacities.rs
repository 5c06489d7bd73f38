//! Shares between queues.

use anyhow::Result;
use heddle_compat::Product;

use super::trial::{Trial, job};

on_both_products!(
    nested_percentages,
    idle_capacity_is_lent_in_proportion,
    maximums_of_a_leaf_and_a_parent,
    nested_weights,
    absolute_capacities,
    absolute_capacities_shrink_to_the_cluster,
    mixed_kinds_of_capacity,
    queue_priority_takes_the_surplus,
    dominant_resource_shares,
    memory_only_ignores_cores_and_rounds_up,
);

fn nested_percentages(product: Product) -> Result<()> {
    let settings = "root.queues=a,b root.a.capacity=40 root.b.capacity=60
        root.a.queues=x,y root.a.x.capacity=25 root.a.y.capacity=75";
    let jobs = [job("ann", "x"), job("bob", "root.a.y"), job("cat", "b")];
    Trial::contest(product, settings, jobs)?.settles_at("root.a.x=10 root.a.y=30 root.b=60")
}

fn idle_capacity_is_lent_in_proportion(product: Product) -> Result<()> {
    let settings = "root.queues=a,b,c root.a.capacity=20 root.b.capacity=30 root.c.capacity=50 user-limit-factor=10";
    let jobs = [job("ann", "a"), job("bob", "b"), job("cat", "c").asks(10)];
    Trial::contest(product, settings, jobs)?.settles_at("root.a=36 root.b=54 root.c=10")
}

fn maximums_of_a_leaf_and_a_parent(product: Product) -> Result<()> {
    let settings = "root.queues=a,b root.a.capacity=40 root.a.maximum-capacity=60 root.b.capacity=60
        root.a.queues=x,y root.a.x.capacity=25 root.a.y.capacity=75 root.a.y.maximum-capacity=75 user-limit-factor=10";
    let mut trial = Trial::contest(product, settings, [job("bob", "y")])?;
    trial.settles_at("root.a.y=45")?;
    trial.submit(job("ann", "x"))?;
    trial.settles_at("root.a.y=45 root.a.x=15")
}

fn nested_weights(product: Product) -> Result<()> {
    let settings = "root.queues=a,b,idle root.a.capacity=1w root.b.capacity=4w root.idle.capacity=5w
        root.b.queues=x,y root.b.x.capacity=3w root.b.y.capacity=1w user-limit-factor=-1";
    let jobs = [job("ann", "a"), job("bob", "x"), job("cat", "y")];
    Trial::contest(product, settings, jobs)?.settles_at("root.a=20 root.b.x=60 root.b.y=20")
}

fn absolute_capacities(product: Product) -> Result<()> {
    let settings = "root.queues=a,b user-limit-factor=10
        root.a.capacity=[memory=20480,vcores=20] root.a.maximum-capacity=[memory=25600,vcores=25]
        root.b.capacity=[memory=40960,vcores=40]";
    Trial::contest(product, settings, [job("ann", "a"), job("bob", "b")])?.settles_at("root.a=25 root.b=75")
}

fn absolute_capacities_shrink_to_the_cluster(product: Product) -> Result<()> {
    let settings = "root.queues=a,b
        root.a.capacity=[memory=51200,vcores=50] root.b.capacity=[memory=153600,vcores=150]";
    Trial::contest(product, settings, [job("ann", "a"), job("bob", "b")])?.settles_at("root.a=25 root.b=75")
}

fn mixed_kinds_of_capacity(product: Product) -> Result<()> {
    let settings = "legacy-queue-mode.enabled=false root.queues=a,b,c,d root.a.capacity=[memory=20480,vcores=20]
        root.b.capacity=50 root.c.capacity=1w root.d.capacity=3w";
    let jobs = [job("ann", "a"), job("bob", "b"), job("cat", "c"), job("dan", "d")];
    Trial::contest(product, settings, jobs)?.settles_at("root.a=20 root.b=40 root.c=10 root.d=30")
}

fn queue_priority_takes_the_surplus(product: Product) -> Result<()> {
    let settings = "root.queues=a,b,idle root.a.capacity=20 root.b.capacity=30 root.idle.capacity=50
        root.ordering-policy=priority-utilization root.a.priority=1 user-limit-factor=10";
    Trial::contest(product, settings, [job("ann", "a"), job("bob", "b")])?.settles_at("root.a=70 root.b=30")
}

fn dominant_resource_shares(product: Product) -> Result<()> {
    let settings = "resource-calculator=org.apache.hadoop.yarn.util.resource.DominantResourceCalculator
        root.queues=a,b root.a.capacity=50 root.b.capacity=50 user-limit-factor=2";
    let jobs = [job("ann", "a").size(4096, 1), job("bob", "b").size(1024, 4)];
    Trial::contest(product, settings, jobs)?.settles_at("root.a=20 root.b=20")
}

fn memory_only_ignores_cores_and_rounds_up(product: Product) -> Result<()> {
    let settings = "root.queues=a,b root.a.capacity=40 root.b.capacity=60";
    let jobs = [job("ann", "a").size(1025, 1), job("bob", "b").size(1000, 4)];
    Trial::contest(product, settings, jobs)?.settles_at("root.a=20 root.b=60")
}
