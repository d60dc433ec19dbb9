//! The algorithms that we offer to an SSH server.

use russh::{Preferred, kex};
use ssh_key::Algorithm;

/// russh leaves the NIST curves out, and a host in FIPS mode may have nothing else. They come before Diffie-Hellman,
/// which is far slower.
const CURVES: [kex::Name; 5] = [
    kex::CURVE25519,
    kex::CURVE25519_PRE_RFC_8731,
    kex::ECDH_SHA2_NISTP256,
    kex::ECDH_SHA2_NISTP384,
    kex::ECDH_SHA2_NISTP521,
];

pub(super) fn offering(host_keys: Vec<Algorithm>) -> Preferred {
    let defaults = Preferred::default();
    let others = defaults.kex.iter().filter(|name| !CURVES.contains(name));
    Preferred { kex: CURVES.iter().chain(others).copied().collect(), key: host_keys.into(), ..defaults }
}
