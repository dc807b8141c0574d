//! The doctor, the forecast, `release_memory`, metrics and warm-up.

mod doctor;
#[cfg(feature = "metrics")]
mod exporting;
mod forecast;
#[cfg(feature = "jemalloc")]
mod process;
mod prometheus;
mod warm_up;

use plimsoll::{Cache, CacheBuilder, Clock, HeapSize};
use std::sync::{Mutex, MutexGuard, PoisonError};

#[cfg(feature = "jemalloc")]
#[global_allocator]
static ALLOCATOR: plimsoll::Jemalloc = plimsoll::Jemalloc;

const KIB: usize = 1 << 10;
const MIB: u64 = 1 << 20;

/// The doctor reads figures of the whole process, so these tests take turns.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn builder<V: HeapSize + Send + Sync + 'static>() -> CacheBuilder<u64, V> {
    Cache::builder().clock(Clock::manual()).seed(1).shards(4)
}

fn fill(cache: &Cache<u64, Vec<u8>>, keys: std::ops::Range<u64>, bytes: usize) {
    keys.for_each(|key| cache.insert(key, vec![1; bytes]).unwrap());
}

/// Asserts that the doctor has just one finding, of this shape, whose advice has these words.
macro_rules! assert_finds {
    ($cache:expr, $finding:pat $(if $guard:expr)?, $advice:expr) => {{
        let findings = $cache.doctor();
        assert!(matches!(findings[..], [$finding] $(if $guard)?), "{findings:?}");
        assert!(findings[0].to_string().contains($advice), "{}", findings[0]);
    }};
}
use assert_finds;
