//! YARN's tokens, and Heddle's own for the cluster's secret.
//!
//! A token's password is the HMAC-SHA1 of its identifier under a key that the verifier has, exactly as in stock YARN,
//! so either kind of node can verify either kind of manager's tokens. The bytes that arrived are what is verified.

mod cluster;
mod credentials;
mod delegation;
mod grant;
mod identity;
mod issuer;
mod key;
mod node_keys;

pub use cluster::ClusterSecret;
pub use credentials::{Credentials, put_length, read_writable_token};
pub use delegation::{
    delegation_password, delegation_secret, delegation_token, read_delegation, read_hdfs_delegation,
    verify_delegation_token,
};
pub use identity::{ContainerPermit, MasterIdentity, NodeIdentity, claimed_container};
pub use issuer::{Issuer, ManagerKeys};
pub use key::{Key, KeyRing, Password};
pub use node_keys::{KnownKeys, NodeKeys};

pub const MASTER_KIND: &str = "YARN_AM_RM_TOKEN";
pub const NODE_KIND: &str = "NMToken";
pub const CONTAINER_KIND: &str = "ContainerToken";
pub const CLIENT_KIND: &str = "YARN_CLIENT_TOKEN";
pub const DELEGATION_KIND: &str = "RM_DELEGATION_TOKEN";
pub const HDFS_KIND: &str = "HDFS_DELEGATION_TOKEN";
pub const CLUSTER_KIND: &str = "HEDDLE_CLUSTER_TOKEN";
