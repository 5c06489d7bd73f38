//! What a Heddle node can do for a container beyond YARN's launch context.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaunchExtras {}
