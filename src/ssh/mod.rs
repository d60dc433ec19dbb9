//! SSH keys and host keys.

mod algorithms;
mod command;
mod key;
mod known_hosts;
mod scan;

pub use command::{Command, Login};
pub use key::{ALGORITHMS, Key, why_flux_cannot_read};
pub use known_hosts::{Host, check_known_hosts, knows};
pub use scan::scan;
