//! Writing a resource's files into a new folder: copied one by one, or out of a zip or tar archive.
//!
//! Nothing is ever written outside that folder. Names may not be absolute or hold `..`, files are only created anew,
//! and no path passes through a symbolic link: the [`Tree`] descends only into folders that it made itself.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, BufReader, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use regex::Regex;
use serde::{Deserialize, Serialize};
use tar::EntryType;

use crate::disk::Context;

/// How much is copied between two looks at the limits and at cancellation.
const STEP_BYTES: u64 = 16 << 20;
pub const READ_BUFFER_BYTES: usize = 256 << 10;
const LONGEST_LINK_TARGET: u64 = 4096;
/// The tar reader holds a long name or an extended header in memory whole, before we see the entry.
const LARGEST_TAR_HEADER: u64 = 16 << 20;

/// The most that one resource may put on disk.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    pub bytes: u64,
    pub entries: u64,
}

/// A folder being filled.
pub struct Tree<'a> {
    root: &'a Path,
    public: bool,
    limits: Limits,
    cancelled: &'a AtomicBool,
    folders: HashSet<PathBuf>,
    bytes: u64,
    entries: u64,
}

impl<'a> Tree<'a> {
    /// `root` exists and is empty. A `public` tree is readable by every account.
    pub fn new(root: &'a Path, public: bool, limits: Limits, cancelled: &'a AtomicBool) -> Self {
        Self { root, public, limits, cancelled, folders: HashSet::new(), bytes: 0, entries: 0 }
    }

    /// The size of all files written.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Creates a folder and its parents.
    pub fn add_folder(&mut self, name: &Path) -> io::Result<()> {
        if name.as_os_str().is_empty() || self.folders.contains(name) {
            return Ok(());
        }
        let path = self.claim(name)?;
        let mode = if self.public { 0o755 } else { 0o700 };
        match DirBuilder::new().mode(mode).create(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                return Err(io::Error::other(format!("{name:?} is a link or a file, and also used as a folder")));
            }
            outcome => outcome?,
        }
        fs::set_permissions(&path, Permissions::from_mode(mode))?;
        self.folders.insert(name.to_owned());
        Ok(())
    }

    /// Writes a file. As on stock YARN, every file is executable and none is writable.
    pub fn add_file(&mut self, name: &Path, content: &mut impl Read) -> io::Result<File> {
        let path = self.claim(name)?;
        let mut file = replacing(&path, || File::create_new(&path))?;
        loop {
            let step = STEP_BYTES.min(self.limits.bytes.saturating_sub(self.bytes).saturating_add(1));
            let copied = io::copy(&mut content.take(step), &mut file)?;
            self.bytes += copied;
            self.check()?;
            if copied < step {
                break;
            }
        }
        file.set_permissions(Permissions::from_mode(if self.public { 0o555 } else { 0o500 }))?;
        Ok(file)
    }

    /// The target may be anywhere, as in a Python environment: only the container follows it, with its own rights.
    fn add_symbolic_link(&mut self, name: &Path, target: &Path) -> io::Result<()> {
        let path = self.claim(name)?;
        replacing(&path, || symlink(target, &path))
    }

    fn add_hard_link(&mut self, name: &Path, original: &Path) -> io::Result<()> {
        if !original.parent().is_some_and(|folder| self.folders.contains(folder)) {
            return Err(io::Error::other(format!("it links to {original:?}, which is not in the archive")));
        }
        let path = self.claim(name)?;
        if name == original {
            return Ok(());
        }
        let original = self.root.join(original);
        replacing(&path, || fs::hard_link(&original, &path))
    }

    /// Counts an entry, makes its parents, and gives its full path.
    fn claim(&mut self, name: &Path) -> io::Result<PathBuf> {
        self.entries += 1;
        self.check()?;
        let is_missing = |folder: &&Path| !folder.as_os_str().is_empty() && !self.folders.contains(*folder);
        let missing: Vec<&Path> = name.ancestors().skip(1).take_while(is_missing).collect();
        for folder in missing.into_iter().rev() {
            self.add_folder(folder)?;
        }
        Ok(self.root.join(name))
    }

    fn check(&self) -> io::Result<()> {
        let Limits { bytes, entries } = self.limits;
        if self.cancelled.load(Ordering::Relaxed) {
            Err(io::Error::other("no container needs it any more"))
        } else if self.bytes > bytes {
            Err(io::Error::other(format!("it holds more than {bytes} bytes (heddle.node.archive.max-unpacked-mb)")))
        } else if self.entries > entries {
            Err(io::Error::other(format!("it holds more than {entries} entries (heddle.node.archive.max-entries)")))
        } else {
            Ok(())
        }
    }

    /// Unpacks into `folder` all of a zip archive, or the entries whose whole name matches `only`.
    pub fn unzip(&mut self, folder: &Path, archive: &File, only: Option<&Regex>) -> io::Result<()> {
        // The buffer is small, as each entry begins with seeks that empty it.
        let mut archive = zip::ZipArchive::new(BufReader::new(archive))?;
        self.add_folder(folder)?;
        for index in 0..archive.len() {
            let name = archive.name_for_index(index).expect("the index is in range")?.into_owned();
            if only.is_some_and(|pattern| !pattern.is_match(&name)) {
                continue;
            }
            let mut entry = archive.by_index(index)?;
            let outcome = inside(folder, Path::new(&name)).and_then(|path| {
                if entry.is_dir() {
                    self.add_folder(&path)
                } else if entry.is_symlink() {
                    let mut target = Vec::new();
                    (&mut entry).take(LONGEST_LINK_TARGET).read_to_end(&mut target)?;
                    self.add_symbolic_link(&path, Path::new(OsStr::from_bytes(&target)))
                } else {
                    self.add_file(&path, &mut BufReader::with_capacity(buffer_for(entry.size()), &mut entry)).map(drop)
                }
            });
            outcome.context(|| format!("entry {name:?}"))?;
        }
        Ok(())
    }

    /// Unpacks a tar archive into `folder`, keeping links and times: Python compares them with its caches.
    pub fn untar(&mut self, folder: &Path, archive: impl Read) -> io::Result<()> {
        let allowance = std::cell::Cell::new(LARGEST_TAR_HEADER);
        let reader = Rationed { inner: BufReader::with_capacity(READ_BUFFER_BYTES, archive), allowance: &allowance };
        let mut archive = tar::Archive::new(reader);
        self.add_folder(folder)?;
        for entry in archive.entries()? {
            let mut entry = entry?;
            allowance.set(entry.size().saturating_add(LARGEST_TAR_HEADER));
            let name = entry.path()?.into_owned();
            self.add_tar_entry(folder, &name, &mut entry).context(|| format!("entry {name:?}"))?;
            allowance.set(LARGEST_TAR_HEADER);
        }
        // A compressed stream's checksum comes after the last entry.
        io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop)
    }

    fn add_tar_entry(&mut self, folder: &Path, name: &Path, entry: &mut tar::Entry<impl Read>) -> io::Result<()> {
        let path = inside(folder, name)?;
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        match entry.header().entry_type() {
            EntryType::Directory => self.add_folder(&path),
            EntryType::Symlink => self.add_symbolic_link(&path, &target),
            EntryType::Link => self.add_hard_link(&path, &inside(folder, &target)?),
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let (size, before) = (entry.size(), self.bytes);
                let file = self.add_file(&path, &mut BufReader::with_capacity(buffer_for(size), &mut *entry))?;
                if self.bytes - before < size {
                    return Err(io::Error::other("the archive ends in the middle of it"));
                }
                let modified = SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(entry.header().mtime()?));
                modified.map_or(Ok(()), |time| file.set_modified(time))
            }
            // Devices, pipes and global headers mean nothing to a container, but they count as entries.
            _ => self.claim(&path).map(drop),
        }
    }
}

fn buffer_for(size: u64) -> usize {
    usize::try_from(size).map_or(READ_BUFFER_BYTES, |size| size.clamp(8192, READ_BUFFER_BYTES))
}

/// `name` beneath `folder`, unless it would leave it.
pub fn inside(folder: &Path, name: &Path) -> io::Result<PathBuf> {
    let mut path = folder.to_owned();
    for component in name.components() {
        match component {
            Component::Normal(part) => path.push(part),
            Component::CurDir => {}
            _ => return Err(io::Error::other(format!("{name:?} would leave its folder"))),
        }
    }
    Ok(path)
}

/// An archive may hold a name twice, and then the later entry wins.
fn replacing<T>(path: &Path, create: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match create() {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => fs::remove_file(path).and_then(|()| create()),
        outcome => outcome,
    }
}

/// A reader that fails once it has given more than its allowance.
struct Rationed<'a, R> {
    inner: R,
    allowance: &'a std::cell::Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        let complaint = || io::Error::other(format!("over {LARGEST_TAR_HEADER} bytes lie between two entries"));
        self.allowance.set(left.ok_or_else(complaint)?);
        Ok(count)
    }
}
