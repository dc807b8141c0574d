//! Caches come and go without leaving memory or threads behind. It reads the whole process's
//! figures, so it has a binary to itself.

use plimsoll::Cache;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

#[cfg(feature = "jemalloc")]
#[global_allocator]
static ALLOCATOR: plimsoll::Jemalloc = plimsoll::Jemalloc;

/// Every cache starts the maintenance thread, and one in ten a worker too.
fn use_and_drop_caches(count: u64, token: &Arc<()>) {
    let heard = Arc::new(AtomicU64::new(0));
    for round in 0..count {
        let mut builder = Cache::builder_with_weigher(|_: &u64, _: &Arc<()>| 0).max_entries(4);
        if round % 10 == 0 {
            let (token, heard) = (token.clone(), heard.clone());
            builder =
                builder.on_removal(move |_, value, _| _ = heard.fetch_add(Arc::ptr_eq(value, &token).into(), Relaxed));
        }
        let cache = builder.time_to_live(Duration::from_secs(60)).build().unwrap();
        (0..8).for_each(|key| drop(cache.get_or_insert_with(&key, || token.clone())));
        assert_eq!(cache.len(), 4);
    }
    assert_eq!(heard.load(Relaxed), count / 10 * 4, "each listener hears of four evictions");
}

#[cfg(target_os = "linux")]
fn threads() -> usize {
    std::fs::read_dir("/proc/self/task").unwrap().count()
}

#[cfg(feature = "jemalloc")]
fn allocated() -> usize {
    // Settling returns this thread's cached blocks, which jemalloc counts as allocated.
    Cache::<u64, u64>::with_max_entries(1).settle();
    tikv_jemalloc_ctl::epoch::advance().unwrap();
    tikv_jemalloc_ctl::stats::allocated::read().unwrap()
}

#[test]
fn ten_thousand_caches_leave_nothing_behind() {
    #[cfg(target_os = "linux")]
    let threads_before = threads();
    let token = Arc::new(());
    use_and_drop_caches(100, &token);
    #[cfg(feature = "jemalloc")]
    let allocated_before = allocated();

    use_and_drop_caches(10_000, &token);

    assert_eq!(Arc::strong_count(&token), 1, "values and listeners are dropped");
    #[cfg(feature = "jemalloc")]
    {
        let kept = allocated().saturating_sub(allocated_before);
        assert!(kept < 64 << 10, "{kept} bytes were kept, where one word for each cache would be 80,000");
    }
    // The kernel lists a thread for a moment after it has been joined.
    #[cfg(target_os = "linux")]
    {
        let has_ended = |_| {
            std::thread::sleep(Duration::from_millis(1));
            threads() == threads_before
        };
        assert!((0..10_000).any(has_ended), "{} threads run, and {threads_before} did before", threads());
    }
}
