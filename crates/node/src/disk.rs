//! Small file operations that the rest of the node shares, with errors that name the path.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};

use crate::account::Account;

/// Puts what was being done in front of an error's cause.
pub trait Context<T> {
    fn context(self, what: impl FnOnce() -> String) -> io::Result<T>;

    /// "cannot VERB PATH".
    fn cannot(self, verb: &str, path: &Path) -> io::Result<T>
    where
        Self: Sized,
    {
        self.context(|| format!("cannot {verb} {}", path.display()))
    }
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn context(self, what: impl FnOnce() -> String) -> io::Result<T> {
        self.map_err(|error| {
            let error = error.into();
            io::Error::new(error.kind(), format!("{}: {error}", what()))
        })
    }
}

/// Runs file work off the threads that serve calls.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

/// Creates a folder that only its owner can enter, unless it exists.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    ignoring(ErrorKind::AlreadyExists, DirBuilder::new().mode(0o700).create(path)).cannot("create", path)
}

/// Creates a folder and its parents so that every account can pass through them, whatever the umask.
pub fn create_passable_folders(path: &Path) -> io::Result<()> {
    let missing: Vec<&Path> = path.ancestors().take_while(|folder| !folder.exists()).collect();
    missing.into_iter().rev().try_for_each(|folder| create_folder_for(&Account::default(), folder, 0o755))
}

/// Creates a folder for `owner`, or gives it one that exists. Only the daemon may be able to write to its parent.
pub fn create_folder_for(owner: &Account, path: &Path, mode: u32) -> io::Result<()> {
    create_private_folder(path)?;
    if !fs::symlink_metadata(path)?.is_dir() {
        return Err(io::Error::other(format!("{} is not a folder", path.display())));
    }
    if let Some(identity) = owner.identity() {
        lchown(path, Some(identity.user_id), Some(identity.group_id)).cannot("change the owner of", path)?;
    }
    fs::set_permissions(path, Permissions::from_mode(mode)).cannot("change the mode of", path)
}

/// Writes a file that must not exist yet.
pub fn write_new(path: &Path, mode: u32, content: &[u8]) -> io::Result<()> {
    let file = File::options().write(true).create_new(true).mode(mode).open(path);
    file.and_then(|mut file| file.write_all(content)).cannot("write", path)
}

/// Takes a lock that lasts as long as the returned file is open, so that two daemons never share a folder.
pub fn lock(folder: &Path, name: &str) -> io::Result<File> {
    let path = folder.join(name);
    let file =
        File::options().write(true).create(true).truncate(false).mode(0o600).open(&path).cannot("open", &path)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => {
            Err(io::Error::new(ErrorKind::ResourceBusy, format!("another node is using {}", folder.display())))
        }
        Err(TryLockError::Error(error)) => Err(error).cannot("lock", &path),
    }
}

/// The paths in a folder; none if it is missing.
pub fn children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    match fs::read_dir(folder) {
        Ok(entries) => entries.map(|entry| Ok(entry?.path())).collect(),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(error),
    }
    .cannot("list", folder)
}

/// Removes a file or a whole folder, read-only folders included, and never follows a link. Missing is fine.
pub fn remove(path: &Path) -> io::Result<()> {
    let outcome = match fs::remove_dir_all(path) {
        Err(error) if error.kind() == ErrorKind::NotADirectory => fs::remove_file(path),
        Err(error) if error.kind() == ErrorKind::PermissionDenied && !rustix::process::geteuid().is_root() => {
            open_up(path);
            fs::remove_dir_all(path)
        }
        outcome => outcome,
    };
    ignoring(ErrorKind::NotFound, outcome).cannot("remove", path)
}

/// Removes a folder of `owner`'s from a parent that is not: its content with the owner's rights, then the empty shell.
pub fn remove_folder_of(owner: &Account, path: &Path) -> io::Result<()> {
    owner.act(|| {
        // A container may have taken away its own rights to the folder. If that is not it, the listing says what is.
        fs::set_permissions(path, Permissions::from_mode(0o700)).ok();
        children(path)?.iter().try_for_each(|child| remove(child))
    })?;
    ignoring(ErrorKind::NotFound, fs::remove_dir(path)).cannot("remove", path)
}

/// Makes every folder of a tree writable, as far as it can; the removal that follows reports what is left.
fn open_up(root: &Path) {
    let mut pending = vec![root.to_owned()];
    while let Some(path) = pending.pop() {
        if fs::symlink_metadata(&path).is_ok_and(|metadata| metadata.is_dir())
            && fs::set_permissions(&path, Permissions::from_mode(0o700)).is_ok()
        {
            pending.extend(children(&path).unwrap_or_default());
        }
    }
}

/// Treats one kind of error as success.
pub fn ignoring(kind: ErrorKind, outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == kind { Ok(()) } else { Err(error) })
}

/// Logs a failure of clean-up work, which has nobody else to tell.
pub fn warn_on_failure(outcome: io::Result<()>) {
    if let Err(error) = outcome {
        tracing::warn!("{error}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removal_takes_read_only_folders_and_spares_what_links_point_to() {
        let root = tempfile::tempdir().unwrap();
        let (tree, other) = (root.path().join("tree"), root.path().join("other"));
        fs::create_dir_all(tree.join("locked/deep")).unwrap();
        fs::create_dir(&other).unwrap();
        fs::write(other.join("kept"), "").unwrap();
        std::os::unix::fs::symlink(&other, tree.join("locked/link")).unwrap();
        fs::set_permissions(tree.join("locked"), Permissions::from_mode(0o000)).unwrap();

        remove(&tree).unwrap();
        remove(&tree).unwrap();

        assert!(!tree.exists());
        assert!(other.join("kept").exists());
    }
}
