//! Shares between the users and applications of one queue.

use anyhow::Result;
use heddle_compat::Product;

use super::trial::{Trial, job};

on_both_products!(
    user_limit_factors,
    minimum_user_limit_divides_a_queue,
    minimum_user_limit_leaves_late_users_waiting,
    user_weights,
    first_in_first_out,
    fair_ordering,
    application_priorities,
);

/// A user who is at the limit, and not over it, gets one container more.
fn user_limit_factors(product: Product) -> Result<()> {
    let settings = "root.queues=a,b,idle root.a.capacity=20 root.b.capacity=20 root.idle.capacity=60
        root.b.user-limit-factor=1.5";
    Trial::contest(product, settings, [job("ann", "a"), job("bob", "b")])?.settles_at("root.a=21 root.b=31")
}

fn minimum_user_limit_divides_a_queue(product: Product) -> Result<()> {
    let settings = "root.queues=a root.a.capacity=100 root.a.minimum-user-limit-percent=25";
    let jobs = [job("ann", "a"), job("bob", "a"), job("cat", "a")];
    Trial::contest(product, settings, jobs)?.settles_at("root.a=35 root.a=34 root.a=31")
}

fn minimum_user_limit_leaves_late_users_waiting(product: Product) -> Result<()> {
    let settings = "root.queues=a root.a.capacity=100 root.a.minimum-user-limit-percent=40";
    let jobs = [job("ann", "a"), job("bob", "a"), job("cat", "a"), job("dan", "a")];
    Trial::contest(product, settings, jobs)?.settles_at("root.a=41 root.a=41 root.a=18 root.a=0")
}

fn user_weights(product: Product) -> Result<()> {
    let settings = "root.queues=a root.a.capacity=100 root.a.minimum-user-limit-percent=10
        root.a.user-settings.ann.weight=0.5 root.a.user-settings.bob.weight=2.5";
    let jobs = [job("ann", "a"), job("bob", "a"), job("cat", "a")];
    Trial::contest(product, settings, jobs)?.settles_at("root.a=13 root.a=63 root.a=24")
}

fn first_in_first_out(product: Product) -> Result<()> {
    let jobs = [job("ann", "a").asks(70), job("bob", "a").asks(70), job("ann", "a").asks(70)];
    Trial::contest(product, "root.queues=a root.a.capacity=100", jobs)?.settles_at("root.a=70 root.a=30 root.a=0")
}

fn fair_ordering(product: Product) -> Result<()> {
    let settings = "root.queues=a root.a.capacity=100 root.a.ordering-policy=fair";
    let jobs = [job("ann", "a"), job("ann", "a").size(2048, 1), job("ann", "a").asks(20)];
    Trial::contest(product, settings, jobs)?.settles_at("root.a=40 root.a=20 root.a=20")
}

fn application_priorities(product: Product) -> Result<()> {
    let settings = "yarn.cluster.max-application-priority=5
        root.queues=a root.a.capacity=100 root.a.default-application-priority=3";
    let jobs = [
        job("ann", "a").priority(1),
        job("ann", "a").asks(30),
        job("ann", "a").priority(5).asks(60),
        job("ann", "a").priority(9).asks(20),
    ];
    Trial::contest(product, settings, jobs)?.settles_at("root.a=0 root.a=20 root.a=60 root.a=20")
}
