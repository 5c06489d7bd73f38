//! What a full cluster gives back.

use anyhow::Result;
use heddle_compat::Product;

use super::trial::{Trial, job};

on_both_products!(
    a_queue_gets_its_guarantee_back,
    a_protected_queue_keeps_what_it_borrowed,
    a_higher_priority_takes_from_a_lower_one,
    a_higher_priority_spares_a_user_within_their_limit,
    a_second_user_gets_their_limit,
);

/// Turns preemption on, with quick rounds that take back all that is owed.
fn preempting(queues: &str) -> String {
    let tuning = [
        "monitoring_interval=50",
        "max_wait_before_kill=100",
        "total_preemption_per_round=1",
        "natural_termination_factor=1",
        "max_ignored_over_capacity=0",
        "intra-queue-preemption.enabled=true",
    ];
    let tuning = tuning.map(|setting| format!("yarn.resourcemanager.monitor.capacity.preemption.{setting}")).join(" ");
    format!("yarn.resourcemanager.scheduler.monitor.enable=true {tuning} {queues}")
}

fn a_queue_gets_its_guarantee_back(product: Product) -> Result<()> {
    let settings = preempting("root.queues=a,b root.a.capacity=30 root.b.capacity=70 user-limit-factor=10");
    let mut trial = Trial::contest(product, &settings, [job("ann", "a")])?;
    trial.settles_at("root.a=100")?;
    trial.submit(job("bob", "b").asks(20))?;
    trial.settles_at("root.a=80 root.b=20")?;
    trial.submit(job("bob", "b"))?;
    trial.settles_at("root.a=30 root.b=20 root.b=50")
}

fn a_protected_queue_keeps_what_it_borrowed(product: Product) -> Result<()> {
    let settings = preempting(
        "root.queues=a,b,c root.a.capacity=20 root.b.capacity=20 root.c.capacity=60
        root.a.disable_preemption=true user-limit-factor=10",
    );
    let mut trial = Trial::contest(product, &settings, [job("ann", "a"), job("bob", "b")])?;
    trial.settles_at("root.a=50 root.b=50")?;
    trial.submit(job("cat", "c"))?;
    trial.settles_at("root.a=50 root.b=20 root.c=30")
}

/// One user fills the queue, and then submits a job of a higher priority.
fn urgent_job_of_the_same_user(product: Product, order: &str) -> Result<Trial> {
    // Stock YARN preempts only for a user who is below their limit, so the factor lifts that above the cluster.
    let settings = preempting(&format!(
        "yarn.resourcemanager.monitor.capacity.preemption.intra-queue-preemption.preemption-order-policy={order}
        yarn.cluster.max-application-priority=5 root.queues=a root.a.capacity=100 user-limit-factor=2"
    ));
    let mut trial = Trial::contest(product, &settings, [job("ann", "a").priority(1)])?;
    trial.settles_at("root.a=100")?;
    trial.submit(job("ann", "a").priority(2).asks(30))?;
    Ok(trial)
}

fn a_higher_priority_takes_from_a_lower_one(product: Product) -> Result<()> {
    urgent_job_of_the_same_user(product, "priority_first")?.settles_at("root.a=70 root.a=30")
}

fn a_higher_priority_spares_a_user_within_their_limit(product: Product) -> Result<()> {
    urgent_job_of_the_same_user(product, "userlimit_first")?.settles_at("root.a=100 root.a=0")
}

fn a_second_user_gets_their_limit(product: Product) -> Result<()> {
    let settings = preempting("root.queues=a root.a.capacity=100 root.a.minimum-user-limit-percent=50");
    let mut trial = Trial::contest(product, &settings, [job("ann", "a")])?;
    trial.settles_at("root.a=100")?;
    trial.submit(job("bob", "a"))?;
    // Stock YARN leaves the first user a few containers over their limit; how many depends on its rounds' timing.
    let most_over = if product == Product::Stock { 9 } else { 0 };
    let outcomes: Vec<_> = (0..=most_over).map(|over| format!("root.a={} root.a={}", 50 + over, 50 - over)).collect();
    trial.settles_at_one_of(&outcomes)
}
