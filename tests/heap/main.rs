//! Every `HeapSize` impl, against what jemalloc really allocated.

#![cfg(feature = "jemalloc")]

#[cfg(feature = "bytes")]
mod bytes_types;
#[cfg(feature = "chrono")]
mod chrono_types;
mod collections;
#[cfg(feature = "derive")]
mod derived;
#[cfg(feature = "hashbrown")]
mod hashbrown_types;
#[cfg(feature = "http")]
mod http_types;
#[cfg(feature = "indexmap")]
mod indexmap_types;
#[cfg(feature = "serde_json")]
mod json;
#[cfg(feature = "smallvec")]
mod smallvec_types;
mod std_types;
#[cfg(feature = "time")]
mod time_types;
#[cfg(feature = "url")]
mod url_types;
#[cfg(feature = "uuid")]
mod uuid_types;

use plimsoll::{HeapSize, Sizer};
use std::hint::black_box;
use tikv_jemalloc_ctl::thread;

#[global_allocator]
static ALLOCATOR: plimsoll::Jemalloc = plimsoll::Jemalloc;

/// Lengths on both sides of size classes, table sizes and node sizes.
const LENGTHS: [usize; 19] = [0, 1, 2, 3, 4, 7, 8, 9, 11, 12, 14, 15, 28, 29, 100, 129, 1000, 4097, 20_000];

/// The bytes that this thread has allocated and not freed.
#[expect(unsafe_code)]
fn held() -> u64 {
    let (taken, freed) = black_box((thread::allocatedp::read().unwrap(), thread::deallocatedp::read().unwrap()));
    // SAFETY: the counters are this thread's own, and this thread is running.
    unsafe { taken.get().wrapping_sub(freed.get()) }
}

/// What a value is charged, and what making it left allocated.
fn charged_and_real<T: HeapSize>(make: impl FnOnce() -> T) -> (u64, u64) {
    let before = held();
    let value = black_box(make());
    let real = held().wrapping_sub(before);
    (Sizer::of(&value).bytes(), real)
}

#[track_caller]
fn assert_exact<T: HeapSize>(make: impl FnOnce() -> T) {
    let (charged, real) = charged_and_real(make);
    assert_eq!(charged, real, "charged and real bytes of {}", std::any::type_name::<T>());
}

#[track_caller]
fn assert_exact_at_every_length<T: HeapSize>(make: impl Fn(usize) -> T) {
    for length in LENGTHS {
        let (charged, real) = charged_and_real(|| make(length));
        assert_eq!(charged, real, "charged and real bytes of {} of {length}", std::any::type_name::<T>());
    }
}

/// Distinct strings of several size classes, in no order.
fn text(seed: usize) -> String {
    format!("{}{}", seed.wrapping_mul(0x9e37_79b9_7f4a_7c15), "x".repeat(seed % 50))
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(align(128))]
struct Aligned(usize);

impl HeapSize for Aligned {
    fn heap_size(&self, _: &mut Sizer) {}
}

#[test]
fn the_yardstick_sees_rounding_and_not_what_was_freed() {
    assert_eq!(charged_and_real(|| black_box(Vec::<u8>::with_capacity(5000)).len()), (0, 0));
    assert_eq!(charged_and_real(|| Vec::<u8>::with_capacity(100)), (112, 112));
}
