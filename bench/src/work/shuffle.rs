//! The node's CPU for serving maps' output, in small parts and in large.

use std::io;
use std::ops::Range;
use std::time::Instant;

use anyhow::{Result, ensure};
use heddle_compat::{Port, Reducer, simulated, wait_until};

use crate::containers::{granted, launch_all};
use crate::meter::Processes;
use crate::setup::Setup;
use crate::table::{Figure, Unit};

const GIGABYTE: usize = 1 << 30;
/// As `mapreduce.reduce.shuffle.parallelcopies` is by default.
const FETCHERS: usize = 5;

struct Output {
    name: &'static str,
    /// One request takes a part of each. Reducers ask for 20 at most.
    maps: Range<usize>,
    reduces: usize,
    part_bytes: usize,
}

const OUTPUTS: [Output; 2] = [
    Output { name: "8 KB", maps: 0..20, reduces: 200, part_bytes: 8 << 10 },
    Output { name: "4 MB", maps: 20..22, reduces: 10, part_bytes: 4 << 20 },
];

pub fn measure(setup: Setup) -> Result<Vec<Figure>> {
    let port = Port::free()?;
    let plan = setup.plan().with_shuffle();
    let cluster = plan.site(|site| site.set("mapred-site.xml", "mapreduce.shuffle.port", port.number())).start()?;
    let started = cluster.folder().join("started");
    let application = simulated::run(async {
        let master = granted(&cluster, 1).await?;
        launch_all(&master, &Reducer::launch(&format!("touch {}", started.display()))).await?;
        Ok(master.attempt.application)
    })?;
    wait_until("the node to know the job", || Ok(started.exists()))?;
    let reducer = Reducer::new(&cluster.nodes[0], &port, "bench", application);
    for output in &OUTPUTS {
        let part = vec![7; output.part_bytes];
        output.maps.clone().try_for_each(|map| reducer.write_map(map, output.reduces, &part))?;
    }

    let (bytes, start) = (setup.size(GIGABYTE, GIGABYTE / 32), Instant::now());
    while !setup.short && start.elapsed() < setup.warm_up() {
        OUTPUTS.iter().try_for_each(|output| output.fetch(&reducer, bytes / 8).map(drop))?;
    }
    let node = Processes::of(&cluster.nodes[0].daemon)?;
    let cost = |output: &Output| {
        let before = node.cpu()?;
        let gigabytes = output.fetch(&reducer, bytes)? as f64 / GIGABYTE as f64;
        let milliseconds = (node.cpu()? - before).as_secs_f64() * 1e3 / gigabytes;
        let work = format!("Node CPU to shuffle a gigabyte in parts of {}", output.name);
        Ok(Figure::new(work, milliseconds, Unit::Milliseconds).target("2x"))
    };
    OUTPUTS.iter().map(cost).collect()
}

impl Output {
    /// Fetches at least `bytes`, and gives the exact number.
    fn fetch(&self, reducer: &Reducer, bytes: usize) -> Result<usize> {
        let request_bytes = self.maps.len() * self.part_bytes;
        let requests = bytes.div_ceil(request_bytes * FETCHERS);
        let fetcher = |number: usize| {
            for request in number * requests..(number + 1) * requests {
                let received =
                    io::copy(&mut reducer.fetch(self.maps.clone(), request % self.reduces)?, &mut io::sink())?;
                ensure!(received > request_bytes as u64, "only {received} bytes came");
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let threads = Vec::from_iter((0..FETCHERS).map(|number| scope.spawn(move || fetcher(number))));
            threads.into_iter().try_for_each(|thread| thread.join().expect("a fetcher does not panic"))
        })?;
        Ok(requests * FETCHERS * request_bytes)
    }
}
