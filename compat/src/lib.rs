//! Runs stock Hadoop and its workloads against the Heddle binary, or against stock YARN for comparison.
//!
//! A [`Plan`] describes a cluster in Hadoop's XML, and starts it as a [`Cluster`] on free loopback ports in a
//! temporary folder. Every call blocks. When the cluster is dropped, or this process dies, all that it started ends.
//!
//! ```no_run
//! use heddle_compat::{Plan, Product, Run};
//!
//! let cluster = Plan::new(Product::Heddle).nodes(2).yarn("yarn.nodemanager.resource.cpu-vcores", 4).start()?;
//! let listing = cluster.yarn("node -list")?.succeed()?;
//! assert!(listing.stdout.contains("Total Nodes:2"));
//! # anyhow::Ok(())
//! ```
//!
//! | Variable | Effect |
//! |---|---|
//! | `HEDDLE_BINARY` | Runs this binary, instead of building one for the current profile |
//! | `HEDDLE_COMPAT_PRODUCT=stock` | Makes [`Product::under_test`] stock YARN, to check a test itself |
//! | `HEDDLE_COMPAT_KEEP=1` | Keeps each cluster's folder |

mod clients;
mod cluster;
mod daemon;
mod failover;
mod hdfs;
mod jobs;
mod kdc;
mod network;
mod plan;
mod ports;
mod reducer;
mod rest;
mod run;
mod scratch;
pub mod simulated;
mod site;
mod software;
mod turn;
mod wait;
mod zookeeper;

pub use cluster::{Cluster, ManagerPorts, Node};
pub use daemon::{Daemon, Signal};
pub use failover::{Standby, ZOOKEEPER_LOGIN};
pub use hdfs::Hdfs;
pub use kdc::Kdc;
pub use network::{Host, Network, SUBNET, with_network_rights};
pub use plan::{Plan, Product};
pub use ports::Port;
pub use reducer::Reducer;
pub use rest::{Reply, http};
pub use run::{Finished, Run, Running, is_alive, own_user};
pub use scratch::Scratch;
pub use site::Site;
pub use software::{Bundle, heddle_binary, repository};
pub use wait::{PATIENCE, wait_for, wait_until, wait_within};
pub use zookeeper::ZooKeeper;
