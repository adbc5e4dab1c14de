//! Makes property tests try the same cases in every run. Set `WEIR_TEST_SEED` to try other cases.

use proptest::test_runner::{Config, RngSeed};

pub fn config() -> Config {
    let seed = std::env::var("WEIR_TEST_SEED").map_or(1, |seed| seed.parse().expect("WEIR_TEST_SEED is a number"));
    Config { rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() }
}
