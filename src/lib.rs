//! A concurrent in-process cache with Redis's memory management, and a limit that means real bytes.
//!
//! ```
//! use plimsoll::Cache;
//! use std::sync::Arc;
//! use std::time::Duration;
//!
//! let cache: Cache<String, Arc<[u8]>> = Cache::builder().max_memory(256 << 20).build()?;
//! cache.insert("a".into(), Arc::from(*b"alpha"))?;
//! cache.insert_with_ttl("b".into(), Arc::from(*b"beta"), Duration::from_secs(60))?;
//! assert_eq!(cache.get("a").as_deref(), Some(&b"alpha"[..]));
//! assert_eq!(cache.read("b", |value| value.len()), Some(4));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! - The limit covers entries, tables and the allocator's rounding. [`HeapSize`] tells the cache
//!   what a value owns.
//! - The process's [resident memory](BudgetBuilder::max_resident_memory) has a limit too, which is on by default.
//! - Reads take no lock, and big values are dropped on a background thread.
//! - Redis's eviction [`Policy`] and settings can be changed while the cache runs.
//! - A running cache can [forecast](Cache::forecast) what more or less memory would do for its hits.
//! - Caches of different types can share one [`Budget`].
//!
//! # jemalloc
//!
//! With `plimsoll::Jemalloc` as the `#[global_allocator]`, charges use jemalloc's exact size
//! classes, and its statistics keep the whole process under
//! [`max_process_memory`](CacheBuilder::max_process_memory) and say which pages are sparse. On another
//! allocator sizes are rounded to 16 bytes and the resident limit has to guess; turn off the default
//! `jemalloc` feature there.
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `jemalloc` (default) | `Jemalloc`, exact size classes, `max_process_memory` and defragmentation |
//! | `derive` (default) | `#[derive(HeapSize)]` |
//! | `bytes`, `chrono`, `hashbrown`, `http`, `indexmap`, `serde_json`, `smallvec`, `time`, `url`, `uuid` | [`HeapSize`] for those crates' types |
//! | `metrics` | `CacheBuilder::export_metrics` and `Cache::publish_metrics`, for `metrics` 0.24 and 0.25. [`PrometheusText`] needs no feature |
//! | `rayon` | `ParallelExtend`, for warming a cache up |

#[cfg(not(target_pointer_width = "64"))]
compile_error!("plimsoll supports only 64-bit targets");

// Each module uses only those listed after it: cache, report, budget, forecast, shard, table, budget_state,
// tap, lazyfree, lru_clock, policy, heap, ledger, settings, clock, activity, arch, sync.
mod activity;
mod arch;
mod budget;
mod budget_state;
mod cache;
mod clock;
mod forecast;
mod heap;
mod lazyfree;
mod ledger;
mod lru_clock;
mod policy;
mod report;
mod settings;
mod shard;
mod sync;
mod table;
mod tap;

pub use budget::{Budget, BudgetBuilder, RejectReason, Rejected};
pub use cache::{
    Cache, CacheBuilder, DefaultHashBuilder, DefaultHasher, EntryInfo, InsertOptions, Iter, Loaded, Op, Refresh, ToKey,
    Ttl, WeakCache, Written,
};
pub use clock::Clock;
pub use equivalent::Equivalent;
pub use forecast::{Forecast, NoForecast};
#[cfg(feature = "jemalloc")]
pub use heap::allocator::Jemalloc;
pub use heap::{ExemptMemory, HeapSize, ProcessMemory, Sizer, available_memory};
/// ```
/// use plimsoll::{HeapSize, Sizer};
/// use std::sync::Arc;
///
/// #[derive(HeapSize)]
/// struct Page {
///     body: Vec<u8>,
///     #[heap_size(skip)]
///     shared_template: Arc<str>,
/// }
///
/// let page = Page { body: vec![0; 4096], shared_template: "<html>".into() };
/// assert_eq!(Sizer::of(&page).bytes(), 4096);
/// ```
///
#[cfg(feature = "derive")]
pub use plimsoll_derive::HeapSize;
pub use report::{Finding, Info, PrometheusText, Stats};
pub use settings::{ConfigError, Policy};
pub use shard::{Change, RemovalCause};
#[cfg(plimsoll_loom)]
pub use sync::{barrier::system::set_membarrier_available, model::set_patient_batches};

#[cfg(doctest)]
#[doc = include_str!("../docs/forecast.md")]
#[doc = include_str!("../docs/guide.md")]
#[doc = include_str!("../docs/migrating.md")]
struct Manual;

#[cfg(all(doctest, feature = "jemalloc"))]
#[doc = include_str!("../README.md")]
struct Readme;
