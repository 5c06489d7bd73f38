//! `file://`: this machine's own file system.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, BufWriter, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use rustix::fs::{AtFlags, FileType, Mode, OFlags};

use crate::{Download, FileSystem, Status, Upload};

pub(crate) struct Local;

/// Opens a regular file of this machine for reading. A pipe or a device is refused, and never waited for.
pub fn open_local(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    if !file.metadata()?.is_file() {
        return Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file"));
    }
    Ok(file)
}

impl FileSystem for Local {
    fn status(&self, path: &str) -> io::Result<Status> {
        fs::metadata(path).map(|metadata| describe(&metadata))
    }

    fn entries(&self, path: &str) -> io::Result<Vec<(String, Status)>> {
        let named = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok().filter(|metadata| !metadata.is_symlink())?;
            Some((entry.file_name().into_string().ok()?, describe(&metadata)))
        };
        fs::read_dir(path)?.filter_map(|entry| entry.map(named).transpose()).collect()
    }

    fn list(&self, path: &str) -> io::Result<Vec<String>> {
        let name = |entry: io::Result<fs::DirEntry>| {
            entry?.file_name().into_string().map_err(|name| io::Error::other(format!("{name:?} is not UTF-8")))
        };
        fs::read_dir(path)?.map(name).collect()
    }

    fn open(&self, path: &str) -> io::Result<Download> {
        open_local(Path::new(path)).map(Download::Local)
    }

    fn create(&self, path: &str, mode: u32) -> io::Result<Box<dyn Upload>> {
        // Removing first, and creating anew, never writes through a link that someone left there.
        match fs::remove_file(path) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        let file = File::options().write(true).create_new(true).mode(mode).open(path)?;
        file.set_permissions(Permissions::from_mode(mode))?;
        Ok(Box::new(BufWriter::new(file)))
    }

    fn create_folder(&self, path: &str, mode: u32) -> io::Result<()> {
        if let Some(parent) = Path::new(path).parent() {
            fs::create_dir_all(parent)?;
        }
        match DirBuilder::new().mode(mode).create(path) {
            Ok(()) => fs::set_permissions(path, Permissions::from_mode(mode)),
            Err(error) if error.kind() == ErrorKind::AlreadyExists && Path::new(path).is_dir() => Ok(()),
            Err(error) => Err(error),
        }
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(from, to)?;
        // A caller may delete its own copy next, so the new name must survive a crash.
        Path::new(to).parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        if fs::symlink_metadata(path)?.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
    }

    fn remove_beneath(&self, root: &str, way: &[&str]) -> io::Result<()> {
        let (name, parents) = way.split_last().ok_or(ErrorKind::InvalidInput)?;
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let mut folder = rustix::fs::open(root, flags, Mode::empty())?;
        for parent in parents {
            folder = rustix::fs::openat(&folder, *parent, flags | OFlags::NOFOLLOW, Mode::empty())?;
        }
        let kind = FileType::from_raw_mode(rustix::fs::statat(&folder, *name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode);
        Ok(rustix::fs::unlinkat(&folder, *name, if kind.is_dir() { AtFlags::REMOVEDIR } else { AtFlags::empty() })?)
    }
}

fn describe(metadata: &fs::Metadata) -> Status {
    Status {
        is_folder: metadata.is_dir(),
        length: metadata.len(),
        modified_ms: metadata.mtime() * 1000 + metadata.mtime_nsec() / 1_000_000,
        mode: metadata.mode() & 0o7777,
    }
}

impl Upload for BufWriter<File> {
    fn finish(self: Box<Self>) -> io::Result<()> {
        self.into_inner()?.sync_all()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_written_with_its_exact_mode_and_not_through_a_link() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| format!("{}/{name}", folder.path().display());
        fs::write(path("other"), "kept").unwrap();
        Local.create_folder(&path("a/b"), 0o1777).unwrap();
        std::os::unix::fs::symlink(path("other"), path("a/b/new")).unwrap();

        let mut upload = Local.create(&path("a/b/new"), 0o660).unwrap();
        upload.write_all(b"text").unwrap();
        upload.finish().unwrap();
        Local.rename(&path("a/b/new"), &path("a/b/final")).unwrap();

        assert_eq!(Local.status(&path("a/b")).unwrap().mode, 0o1777);
        assert_eq!(Local.list(&path("a/b")).unwrap(), ["final"]);
        let status = Local.status(&path("a/b/final")).unwrap();
        assert_eq!((status.mode, status.length, status.is_folder), (0o660, 4, false));
        assert_eq!(fs::read_to_string(path("other")).unwrap(), "kept");
    }

    #[test]
    fn a_device_is_not_opened_for_download() {
        assert!(Local.open("/dev/zero").err().unwrap().to_string().contains("not a regular file"));
    }
}
