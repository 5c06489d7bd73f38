//! How long a container waits for an archive to be unpacked.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::write::GzEncoder;
use heddle_compat::{Cluster, Product, simulated};
use heddle_model::{LocalResource, ResourceKind, ResourceUrl, Visibility};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::containers::{granted, launch_all, stamping, time_until_stamp};
use crate::meter::median_milliseconds;
use crate::setup::Setup;
use crate::table::{Figure, Unit, grouped};

/// How many files, and the kilobytes of each: a jar of classes and a model, each at the usual size and at ten times it.
const SHAPES: [(usize, usize); 4] = [(5_000, 4), (50_000, 4), (4, 10_000), (4, 100_000)];
const FILES_IN_A_FOLDER: usize = 50;

pub fn measure(setup: Setup) -> Result<Vec<Figure>> {
    let (cluster, mut figures) = (setup.quick_plan().start()?, Vec::new());
    // Stock forks for each file of a zip, and would take many minutes over more.
    let is_stock = setup.product == Product::Stock;
    let shapes = Vec::from_iter(SHAPES.into_iter().filter(|(count, _)| !is_stock || *count <= 5_000));
    let shapes = setup.size(&shapes[..], &[(100, 4)]);
    let text = text(shapes.iter().map(|(_, kilobytes)| kilobytes * 2000).max().unwrap_or(0));
    for (number, &(count, kilobytes)) in shapes.iter().enumerate() {
        let bytes = kilobytes * 1000;
        let file = |number: usize| {
            let start = number * 7919 % (text.len() - bytes);
            (format!("lib/{}/{number}", number / FILES_IN_A_FOLDER), &text[start..start + bytes])
        };
        for kind in ["tar.gz", "zip"] {
            let path = cluster.folder().join(format!("{count}-{kilobytes}.{kind}"));
            let (out, files) = (BufWriter::new(File::create(&path)?), (0..count).map(file));
            if kind == "zip" { write_zip(out, files) } else { write_tar(out, files) }?;
            // The first archive warms the node up.
            let runs = if number == 0 && !is_stock { setup.size(3, 1) } else { 1 };
            let times = (0..runs).map(|_| localize(&cluster, &path)).collect::<Result<_>>()?;
            let work = format!("A {kind} of {} files of {} KB", grouped(count as u64), grouped(kilobytes as u64));
            let work = work + ", from the launch to the command";
            figures.push(Figure::new(work, median_milliseconds(times), Unit::Milliseconds).target("1x"));
        }
    }
    Ok(figures)
}

/// Random words, which compress to under half.
fn text(bytes: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    let words: Vec<String> = (0..1000).map(|_| format!("{:x} ", random.u32(..))).collect();
    std::iter::repeat_with(|| words[random.usize(..words.len())].bytes()).flatten().take(bytes).collect()
}

fn write_tar<'a>(out: impl Write, files: impl Iterator<Item = (String, &'a [u8])>) -> Result<()> {
    let mut archive = tar::Builder::new(GzEncoder::new(out, Compression::fast()));
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, name, content)?;
    }
    Ok(archive.into_inner()?.finish()?.flush()?)
}

fn write_zip<'a>(out: BufWriter<File>, files: impl Iterator<Item = (String, &'a [u8])>) -> Result<()> {
    let mut archive = ZipWriter::new(out);
    for (name, content) in files {
        archive.start_file(name, SimpleFileOptions::default().compression_level(Some(1)))?;
        archive.write_all(content)?;
    }
    Ok(archive.finish()?.flush()?)
}

/// Each time for a new application, so that no cache has it.
fn localize(cluster: &Cluster, archive: &Path) -> Result<Duration> {
    let url = ResourceUrl::parse(&archive.to_string_lossy()).context("the path is not absolute")?;
    let (size, timestamp) = (archive.metadata()?.len(), archive.metadata()?.modified()?.into());
    let (kind, visibility) = (ResourceKind::Archive, Visibility::Application);
    simulated::run(async {
        let master = granted(cluster, 1).await?;
        let stamp = cluster.folder().join(master.attempt.to_string());
        let mut launch = stamping(&stamp);
        launch
            .resources
            .insert("a".to_owned(), LocalResource { url, size, timestamp, kind, visibility, pattern: None });
        let start = SystemTime::now();
        launch_all(&master, &launch).await?;
        time_until_stamp(start, &stamp)
    })
}
