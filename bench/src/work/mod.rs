//! The kinds of work that are measured.

mod adopt;
mod allocate;
mod applications;
mod archives;
mod churn;
mod commands;
mod flood;
mod jobs;
mod large_services;
mod launch;
mod logs;
mod pages;
mod placement;
mod priorities;
mod queues;
mod recovery;
mod reload;
mod run;
mod services;
mod shape;
mod shuffle;
mod start;
mod watch;

use anyhow::Result;
use heddle_compat::Product;

use crate::setup::Setup;
use crate::table::Figure;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Work {
    /// Manager CPU for a container, at 1,000 nodes, 200 masters and 20 queues
    Allocate,
    /// The same at 2,500 nodes, 1,000 masters and 200 queues
    AllocateLarge,
    /// Short real containers a second, and the time from a submission to its master's first command
    Launch,
    /// The start of a manager and a node
    Start,
    /// Node CPU and daemons' memory with 100 quiet containers
    Watch,
    /// Manager CPU and memory when each container has a priority of its own
    Priorities,
    /// A service's launch and flex, and manager CPU with 1,000 stable services
    Services,
    /// Heddle's pages and listings at 10,000 nodes and 10,000 applications, and `allocate` meanwhile
    Pages,
    /// Heddle's scheduler alone, without RPC
    Placement,
    /// Only when named: submissions a second, and listing and recovering 10,000 applications
    Applications,
    /// Only when named: Heddle's CPU for a container at 10,000 nodes, 10,000 masters and 1,000 queues
    AllocateHuge,
    /// Only when named: the cost and the delay of awkward work, at the size of `allocate-large`
    Awkward,
    /// Only when named: 50,000 nodes and a million live containers
    Vast,
    /// Only when named: memory, open files and the store over an hour of churn
    Churn,
    /// Only when named: the life of one service of 200 instances, and of 2,000
    LargeService,
    /// Only when named: creating, listing, recovering and destroying 1,000 services, and 10,000
    ManyServices,
    /// Only when named: a restart with 10,000 and 100,000 stored applications, and a hand-over with 1,000 and 10,000
    Reload,
    /// Only when named: checking, starting, refreshing and listing 500 and 5,000 queues
    Queues,
    /// Only when named: Heddle's commands beside `yarn`, at 1,000 and 10,000 applications and nodes
    Commands,
    /// `allocate` during another user's flood of listings
    Flood,
    /// `heddle run` beside the machine's own rate of spawning
    Run,
    /// The pause in grants at a restart and at a failover
    Recovery,
    /// Node CPU for a gigabyte of shuffle, in small parts and in large
    Shuffle,
    /// A node's restart, with 100 and 1,000 containers to adopt
    Adopt,
    /// Only when named: localizing archives of many small files and of a few large ones
    Archives,
    /// Only when named: reading and aggregating logs
    Logs,
    /// Only when named: the wall time of a small Spark job
    Spark,
    /// Only when named: the wall time of a small MapReduce job
    MapReduce,
    /// Only when named: the wall time of a small Tez job
    Tez,
    /// Only when named: the wall time of a small Flink job
    Flink,
}

impl Work {
    pub fn runs_by_default(self) -> bool {
        !matches!(
            self,
            Self::Spark
                | Self::Archives
                | Self::Logs
                | Self::MapReduce
                | Self::Tez
                | Self::Flink
                | Self::Applications
                | Self::Queues
                | Self::Commands
                | Self::AllocateHuge
                | Self::Awkward
                | Self::Vast
                | Self::Churn
                | Self::LargeService
                | Self::ManyServices
                | Self::Reload
        )
    }

    /// Stock's scheduler is tried both ways wherever the scheduler is what is measured.
    pub fn setups(self, short: bool) -> Vec<Setup> {
        let stock: &[bool] = match self {
            Self::Pages
            | Self::Adopt
            | Self::Placement
            | Self::AllocateHuge
            | Self::Awkward
            | Self::Vast
            | Self::Churn
            | Self::LargeService
            | Self::ManyServices
            | Self::Reload
            | Self::Run => &[],
            Self::Allocate | Self::AllocateLarge | Self::Launch if !short => &[false, true],
            Self::Recovery if short => &[],
            _ => &[false],
        };
        let stock = stock.iter().map(|&asynchronous| Setup { product: Product::Stock, asynchronous, short });
        stock.chain([Setup { product: Product::Heddle, asynchronous: false, short }]).collect()
    }

    pub fn measure(self, setup: Setup) -> Result<Vec<Figure>> {
        use allocate::Load;
        let sized = |load: Load| setup.size(load, load.reduced());
        match self {
            Self::Allocate => sized(Load::MEDIUM).cost(setup, "10x"),
            Self::AllocateLarge => sized(Load::LARGE).cost(setup, "10x"),
            Self::AllocateHuge => sized(Load::HUGE).cost(setup, "10 µs"),
            Self::Awkward => sized(Load::LARGE).awkward(setup),
            Self::Vast => sized(Load::VAST).weight(setup),
            Self::Churn => churn::measure(setup),
            Self::LargeService => large_services::one(setup),
            Self::ManyServices => large_services::many(setup),
            Self::Reload => reload::measure(setup),
            Self::Queues => queues::measure(setup),
            Self::Commands => commands::measure(setup),
            Self::Flood => flood::measure(setup),
            Self::Recovery => recovery::measure(setup),
            Self::Run => run::measure(setup),
            Self::Applications => applications::measure(setup),
            Self::Launch => launch::measure(setup),
            Self::Shuffle => shuffle::measure(setup),
            Self::Adopt => adopt::measure(setup),
            Self::Archives => archives::measure(setup),
            Self::Logs => logs::measure(setup),
            Self::Spark => jobs::spark(setup),
            Self::MapReduce => jobs::map_reduce(setup),
            Self::Tez => jobs::tez(setup),
            Self::Flink => jobs::flink(setup),
            Self::Start => start::measure(setup),
            Self::Watch => watch::measure(setup),
            Self::Priorities => priorities::measure(setup),
            Self::Services => services::measure(setup),
            Self::Pages => pages::measure(setup),
            Self::Placement => placement::measure(setup),
        }
    }
}
