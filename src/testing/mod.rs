//! What the property tests share: their seed and length, their inputs, and a measure of cost that needs no clock.

mod allocation;
mod mutation;
pub mod values;

use std::env;

pub use allocation::{allocated_by, within};
pub use mutation::{Syntax, noise, sizes};
use proptest::{
    strategy::Strategy,
    test_runner::{Config, RngSeed, TestRunner},
};

const DEFAULT_SEED: u64 = 6;
const LONG_RUN_FACTOR: u32 = 100;

/// What the environment asks of the seeded tests.
pub struct Settings {
    pub seed: u64,
    /// The usual number of cases is multiplied by this.
    pub factor: u32,
}

/// Reads `FLUX_SEED`, which picks the seed, and `FLUX_LONG_RUN`, which asks for a hundred times as many cases.
pub fn settings() -> Settings {
    let seed = env::var("FLUX_SEED").map_or(DEFAULT_SEED, |seed| seed.parse().expect("FLUX_SEED must be a u64"));
    Settings { seed, factor: if env::var_os("FLUX_LONG_RUN").is_some() { LONG_RUN_FACTOR } else { 1 } }
}

/// Fails, with the seed and a shrunken input, if `property` panics on any of the inputs.
#[track_caller]
pub fn check<S: Strategy>(cases: u32, inputs: S, property: impl Fn(S::Value)) {
    let Settings { seed, factor } = settings();
    let config = Config {
        cases: cases * factor,
        rng_seed: RngSeed::Fixed(seed),
        // The seed replays a failure, so no file has to.
        failure_persistence: None,
        max_shrink_iters: 2000,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&inputs, |input| {
        property(input);
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("with FLUX_SEED={seed}: {failure}");
    }
}
