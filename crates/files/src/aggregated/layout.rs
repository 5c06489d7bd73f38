//! Where aggregated logs lie: `ROOT/USER/bucket-SUFFIX/NNNN/APPLICATION/NODE`, and before Hadoop 3.3
//! `ROOT/USER/SUFFIX/APPLICATION/NODE`.

use std::io::{self, ErrorKind};

use heddle_model::settings::NodeSettings;
use heddle_model::{ApplicationId, NodeId};

use crate::{FileSystem, Location};

/// The ending of a file that is still being written.
pub const UNFINISHED: &str = ".tmp";
pub(super) const BUCKETED: &str = "bucket-";

/// The folder that nodes write to, and those that only stock nodes write other formats to.
pub fn roots(settings: &NodeSettings) -> (Location, Vec<Location>) {
    let locate = |folder: &String| Location::parse(folder, &settings.default_file_system);
    (locate(&settings.logs.remote_folder), settings.logs.other_remote_folders.iter().map(locate).collect())
}

/// The folders from the user's own, beneath `root`, down to the one that holds an application's files.
pub fn folders(root: &Location, suffix: &str, user: &str, application: ApplicationId) -> [Location; 4] {
    let user = root.join(user);
    let format = user.join(&format!("{BUCKETED}{suffix}"));
    let bucket = format.join(&bucket(application));
    let own = bucket.join(&application.to_string());
    [user, format, bucket, own]
}

fn bucket(application: ApplicationId) -> String {
    format!("{:04}", application.sequence % 10_000)
}

/// The name of a node's file. Rolling uploads add an underscore and their time.
pub fn file_name(node: &NodeId) -> String {
    node.to_string().replace(':', "_")
}

/// An application's finished files, in every format and layout, sorted.
pub fn find(
    files: &dyn FileSystem,
    root: &Location,
    user: &str,
    application: ApplicationId,
) -> io::Result<Vec<Location>> {
    let entries = |folder: &Location| match files.entries(&folder.path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries.map_err(|error| io::Error::new(error.kind(), format!("cannot list {folder}: {error}"))),
    };
    let (user, mut found) = (root.join(user), Vec::new());
    for (format, _) in entries(&user)?.into_iter().filter(|(_, status)| status.is_folder) {
        let parent = user.join(&format);
        let parent = if format.starts_with(BUCKETED) { parent.join(&bucket(application)) } else { parent };
        let folder = parent.join(&application.to_string());
        // Hadoop keeps checksums beside local files, and a note beside an IFile while it adds to it.
        let is_log = |name: &str| !(name.starts_with('.') || name.ends_with(UNFINISHED) || name.ends_with("-checksum"));
        found.extend(entries(&folder)?.iter().filter(|(name, _)| is_log(name)).map(|(name, _)| folder.join(name)));
    }
    found.sort();
    Ok(found)
}
