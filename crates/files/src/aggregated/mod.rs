//! Aggregated logs: one node's logs of one application, in the layout and the TFile format of Hadoop's `yarn logs`.
//!
//! A TFile is a magic number, blocks of records, named blocks that index them, and a directory of the named blocks.
//! The records are `VERSION`, `APPLICATION_ACL`, `APPLICATION_OWNER`, then one for each container, whose value is each
//! of its files as a name, a decimal length and the bytes.

mod encoding;
mod read;
#[cfg(test)]
mod tests;
mod write;

use heddle_model::{ApplicationId, NodeId};

pub use self::read::{LogEntry, read_logs};
pub use self::write::{ContainerWriter, LogWriter};
use crate::Location;

const MAGIC: [u8; 16] = 0xd111_d368_91b5_d7b6_39df_4140_92ba_e150_u128.to_be_bytes();
/// Major 1 and minor 0, of the container format and of TFile alike.
const VERSION: [u8; 4] = [0, 1, 0, 0];
const BLOCK_INDEX: &str = "data:BCFile.index";

/// The ending of a file that is still being written.
pub const UNFINISHED: &str = ".tmp";

/// The folders from the user's own, beneath `root`, down to the one that holds an application's files.
pub fn folders(root: &Location, suffix: &str, user: &str, application: ApplicationId) -> [Location; 4] {
    let user = root.join(user);
    let format = user.join(&format!("bucket-{suffix}-tfile"));
    let bucket = format.join(&format!("{:04}", application.sequence % 10_000));
    let own = bucket.join(&application.to_string());
    [user, format, bucket, own]
}

/// Where nodes before Hadoop 3.3 put an application's files.
pub fn older_folder(root: &Location, suffix: &str, user: &str, application: ApplicationId) -> Location {
    root.join(user).join(suffix).join(&application.to_string())
}

/// The name of a node's file. Rolling uploads add an underscore and their time.
pub fn file_name(node: &NodeId) -> String {
    node.to_string().replace(':', "_")
}
