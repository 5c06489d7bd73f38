//! Aggregated logs: one node's logs of one application, in the layout and the TFile format of Hadoop's `yarn logs`.
//!
//! A TFile is a magic number, blocks of records, named blocks that index them, and a directory of the named blocks.
//! The records are `VERSION`, `APPLICATION_ACL`, `APPLICATION_OWNER`, then one for each container, whose value is each
//! of its files as a name, a decimal length and the bytes. Hadoop's other format, IFile, is only read.

mod encoding;
mod indexed;
mod java;
mod layout;
mod read;
mod retention;
#[cfg(test)]
mod tests;
mod write;

pub use self::layout::{UNFINISHED, file_name, find, folders, roots};
pub use self::read::{LogEntry, read_logs};
pub use self::retention::{Expired, remove_expired};
pub use self::write::{ContainerWriter, LogWriter};

const MAGIC: [u8; 16] = 0xd111_d368_91b5_d7b6_39df_4140_92ba_e150_u128.to_be_bytes();
/// Major 1 and minor 0, of the container format and of TFile alike.
const VERSION: [u8; 4] = [0, 1, 0, 0];
const BLOCK_INDEX: &str = "data:BCFile.index";
const KEY_INDEX: &str = "data:TFile.index";
