//! The messages of Hadoop RPC and of YARN's protocols, generated from `proto/`.
//!
//! Names are ours; numbers, types and defaults are Hadoop's. Fields that Heddle neither reads nor writes are left out.

use std::fmt;

include!(concat!(env!("OUT_DIR"), "/heddle.rs"));

/// These definitions as an encoded `FileDescriptorSet`, for holding them to Hadoop's.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").field("kind", &self.kind).field("service", &self.service).finish_non_exhaustive()
    }
}

impl fmt::Debug for MasterKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MasterKey").field("id", &self.id).finish_non_exhaustive()
    }
}
