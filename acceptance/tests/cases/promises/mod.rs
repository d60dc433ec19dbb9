//! The tests behind `docs/guides/proof.md`. They share a pool of clusters.

mod found;
mod histories;
mod referee;
mod stand_ins;
mod sweep;

use crate::Generated;

pub fn generated() -> Vec<Generated> {
    [found::cases(), sweep::cases(), histories::cases(), referee::cases(), stand_ins::cases()]
        .into_iter()
        .flatten()
        .collect()
}

/// This is the first seed of the random histories. It also chooses the part of the sweep that CI runs.
pub fn seed() -> u64 {
    std::env::var("FLUX_SEED").map_or(0, |seed| seed.parse().expect("FLUX_SEED is a number"))
}
