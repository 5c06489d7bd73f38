//! State and leadership for several managers. Everything lies under one znode that only Heddle uses:
//!
//! | Znode | Holds |
//! |---|---|
//! | `.` | The format |
//! | `leader` | Who holds the lease. Its holder writes it again and again, and others take over when that stops |
//! | `epoch` | Nothing. Its version rises whenever the lease changes hands, and every write checks it |
//! | `question` | Nothing. A standby writes it to have the leader show that it is alive |
//! | `candidates/ID-N` | Nothing. It lasts as long as a manager's session |
//! | `records/BUCKET/KEY.N` | Piece `N` of a record |
//! | `journal/N` | A commit that is too large for one transaction, while it is applied |
//! | `damaged/KEY.N-N` | What could not be read |
//!
//! Safety rests on versions and on each manager's own clock, never on the expiry of a session.

mod election;
mod layout;
mod lease;
mod records;
mod session;

pub use election::{Election, Leader, Leadership, Witness};
pub use lease::Lease;
pub use records::{ZooKeeperStore, snapshot};
