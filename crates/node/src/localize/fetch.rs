//! One download: checking a resource's source, then copying or unpacking it into a folder.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use flate2::bufread::MultiGzDecoder;
use heddle_files::{Access, Download, FileSystem, Location, Status};
use heddle_model::ResourceKind;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::unpack::{Limits, READ_BUFFER_BYTES, Tree, inside};
use crate::disk::Context;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// A source folder can hold itself, through a link.
const DEEPEST_FOLDER: usize = 64;
/// Where a remote zip archive waits to be unpacked. No archive has this name, as it has no archive's ending.
const DOWNLOADED_ZIP: &str = ".download";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fetch {
    pub source: Location,
    /// What the source's modification time must be, in milliseconds.
    pub timestamp: u64,
    pub kind: ResourceKind,
    pub pattern: Option<String>,
    pub public: bool,
    /// An empty folder. The result appears in it under the source's name.
    pub folder: PathBuf,
    pub limits: Limits,
}

pub fn modified_ms(location: &Location, access: &Access) -> io::Result<u64> {
    Ok(heddle_files::connect(location, access)?.status(&location.path)?.modified_ms.try_into().unwrap_or(0))
}

impl Fetch {
    /// Returns the bytes written.
    pub fn run(&self, access: &Access, cancelled: &AtomicBool) -> io::Result<u64> {
        let name = Path::new(self.source.name());
        if !self.source.path.starts_with('/') || !inside(Path::new(""), name).is_ok_and(|path| path != Path::new("")) {
            return Err(io::Error::other("its path must be absolute, and end in a name"));
        }
        let files = heddle_files::connect(&self.source, access)?;
        let status = self.checked_status(&*files)?;
        if self.public {
            self.check_public(&*files, &status)?;
        }
        // A plain file cannot grow on its way here, so only archives and folders are limited.
        let limits = Limits { bytes: self.limits.bytes.max(status.length), ..self.limits };
        let mut tree = Tree::new(&self.folder, self.public, limits, cancelled);
        let lower_name = self.source.name().to_lowercase();
        let is_archive_named = |endings: &[&str]| {
            self.kind != ResourceKind::File && !status.is_folder && endings.iter().any(|end| lower_name.ends_with(end))
        };
        if is_archive_named(&[".tar", ".tar.gz", ".tgz"]) {
            untar(&mut tree, name, files.open(&self.source.path)?)?;
        } else if is_archive_named(&[".zip", ".jar"]) {
            let is_pattern = self.kind == ResourceKind::Pattern && lower_name.ends_with(".jar");
            self.unzip(&mut tree, name, files.open(&self.source.path)?, is_pattern)?;
        } else {
            self.copy(&*files, &mut tree, &self.source, &status, name)?;
        }
        // What was replaced during the copy must not be cached under the old time.
        self.checked_status(&*files).map(|_| tree.bytes())
    }

    fn checked_status(&self, files: &dyn FileSystem) -> io::Result<Status> {
        let status = files.status(&self.source.path)?;
        let actual = u64::try_from(status.modified_ms).unwrap_or(0);
        // Some Java 8 clients see local times in whole seconds.
        if actual == self.timestamp || (self.source.is_local() && actual / 1000 * 1000 == self.timestamp) {
            return Ok(status);
        }
        let shown = |time: u64| {
            let date = i64::try_from(time).ok().and_then(|time| jiff::Timestamp::from_millisecond(time).ok());
            date.map_or_else(|| time.to_string(), |date| format!("{time} ({date})"))
        };
        Err(io::Error::other(format!(
            "it changed on src filesystem: expected modification time {}, was {}",
            shown(self.timestamp),
            shown(actual)
        )))
    }

    fn check_public(&self, files: &dyn FileSystem, status: &Status) -> io::Result<()> {
        check_readable_by_all(&self.source.path, status)?;
        for folder in Path::new(&self.source.path).ancestors().skip(1).filter_map(Path::to_str) {
            if files.status(folder)?.mode & 0o001 == 0 {
                return Err(io::Error::other(format!("it is marked public, but not everyone may enter {folder}")));
            }
        }
        Ok(())
    }

    fn copy(
        &self,
        files: &dyn FileSystem,
        tree: &mut Tree,
        from: &Location,
        status: &Status,
        to: &Path,
    ) -> io::Result<()> {
        if !status.is_folder {
            return match files.open(&from.path)? {
                Download::Local(mut file) => tree.add_file(to, &mut file).map(drop),
                Download::Remote(stream) => {
                    tree.add_file(to, &mut BufReader::with_capacity(READ_BUFFER_BYTES, stream)).map(drop)
                }
            };
        }
        if to.components().count() > DEEPEST_FOLDER {
            return Err(io::Error::other(format!("its folders nest more than {DEEPEST_FOLDER} deep")));
        }
        tree.add_folder(to)?;
        for name in files.list(&from.path)? {
            let child = from.join(&name);
            let status = files.status(&child.path).context(|| child.path.clone())?;
            if self.public {
                check_readable_by_all(&child.path, &status)?;
            }
            let outcome = self.copy(files, tree, &child, &status, &inside(to, Path::new(&name))?);
            if status.is_folder { outcome } else { outcome.context(|| child.path.clone()) }?;
        }
        Ok(())
    }

    /// With `is_pattern`, only matching entries are unpacked and the archive lies beside them, as MapReduce expects.
    fn unzip(&self, tree: &mut Tree, name: &Path, download: Download, is_pattern: bool) -> io::Result<()> {
        let mut archive = match download {
            Download::Local(file) => file,
            Download::Remote(stream) => {
                let path = self.folder.join(DOWNLOADED_ZIP);
                let mut file = File::create_new(&path)?;
                fs::remove_file(&path)?;
                io::copy(&mut BufReader::with_capacity(READ_BUFFER_BYTES, stream), &mut file).map(|_| file)?
            }
        };
        let pattern = self.pattern.as_ref().filter(|_| is_pattern).map(|pattern| {
            Regex::new(&format!("^(?:{pattern})$"))
                .map_err(|error| io::Error::other(format!("its pattern {pattern:?} is not understood: {error}")))
        });
        tree.unzip(name, &archive, pattern.transpose()?.as_ref())?;
        if is_pattern {
            archive.rewind()?;
            tree.add_file(&name.join(name), &mut archive)?;
        }
        Ok(())
    }
}

/// As with `tar` itself, the content says whether it is compressed.
fn untar(tree: &mut Tree, name: &Path, download: Download) -> io::Result<()> {
    let mut stream = BufReader::with_capacity(READ_BUFFER_BYTES, download.into_source());
    if stream.fill_buf()?.starts_with(&GZIP_MAGIC) {
        tree.untar(name, MultiGzDecoder::new(stream))
    } else {
        tree.untar(name, stream)
    }
}

fn check_readable_by_all(path: &str, status: &Status) -> io::Result<()> {
    let needed = if status.is_folder { 0o005 } else { 0o004 };
    if status.mode & needed == needed {
        return Ok(());
    }
    Err(io::Error::other(format!("it is marked public, but not everyone may read {path}")))
}
