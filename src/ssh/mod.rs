//! SSH keys and host keys.

mod algorithms;
mod command;
mod key;
mod known_hosts;
mod other_key;
mod scan;

pub use command::{Command, Failure, Login};
pub use key::{ALGORITHMS, Key, why_flux_cannot_read};
pub use known_hosts::{Host, check_known_hosts, knows, mentions};
pub use other_key::OtherKey;
pub use scan::scan;
