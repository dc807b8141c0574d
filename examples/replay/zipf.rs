//! The workload that runs when no trace is given.

use std::fmt::Write;

use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand_distr::{Distribution, Zipf};

pub const DESCRIPTION: &str = "Zipf (0.99) over a million keys, with values of 64 bytes to 4 KiB";
const REQUESTS_PER_THREAD: usize = 3_000_000;

/// Calls `serve` with the key and size of each request of one thread.
pub fn generate(seed: u64, mut serve: impl FnMut(&str, u64)) {
    let zipf = Zipf::new(1e6, 0.99).expect("valid Zipf parameters");
    let mut key = String::new();
    for rank in zipf.sample_iter(SmallRng::seed_from_u64(seed)).take(REQUESTS_PER_THREAD) {
        let rank = rank as u64;
        key.clear();
        write!(key, "object:{rank}").expect("a String takes any text");
        // A key keeps its size. Each doubling is equally common, and few sizes fill a size class.
        let size = (64 + rank % 64) << (rank % 6);
        serve(&key, size);
    }
}
