//! Scalars, strings, pointers and wrappers.

use crate::{Aligned, assert_exact, assert_exact_at_every_length, charged_and_real, text};
use plimsoll::{HeapSize, Sizer};
use std::borrow::Cow;
use std::ffi::{CString, OsString};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, RwLock, Weak, atomic};
use std::{cmp, net, num, ops, time};

#[test]
fn scalars_own_nothing() {
    macro_rules! numbers {
        ($($kind:ty),*) => {$(assert_exact(|| (1 as $kind, num::NonZero::<$kind>::MAX));)*};
    }
    macro_rules! atomics {
        ($($kind:ident),*) => {$(assert_exact(atomic::$kind::default);)*};
    }
    numbers!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);
    atomics!(AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize);
    atomics!(AtomicI8, AtomicI16, AtomicI32, AtomicI64, AtomicIsize, AtomicBool);
    assert_exact(|| ((), true, 'c', 1f32, 1f64, cmp::Ordering::Less, std::any::TypeId::of::<u8>()));
    assert_exact(|| (time::Duration::MAX, time::Instant::now(), time::SystemTime::now()));
    assert_exact(|| (std::marker::PhantomData::<String>, None::<std::convert::Infallible>));
    let (v4, v6) = (net::Ipv4Addr::LOCALHOST, net::Ipv6Addr::LOCALHOST);
    assert_exact(|| (v4, v6, net::IpAddr::V4(v4), net::SocketAddr::from((v4, 1))));
    assert_exact(|| (net::SocketAddrV4::new(v4, 1), net::SocketAddrV6::new(v6, 1, 0, 0)));
}

#[test]
fn borrowers_own_nothing() {
    let owner = Arc::new(text(1));
    assert_exact(|| (&owner, "text", Cow::Borrowed("text"), Arc::downgrade(&owner), Weak::<u8>::new()));
}

#[test]
fn strings_are_charged_their_capacity() {
    assert_exact_at_every_length(String::with_capacity);
    assert_exact_at_every_length(OsString::with_capacity);
    assert_exact_at_every_length(PathBuf::with_capacity);
    assert_exact_at_every_length(|length| CString::new("x".repeat(length)).unwrap());
    assert_exact_at_every_length(|length| Cow::<str>::Owned("x".repeat(length)));
    assert_exact(|| String::with_capacity((40 << 20) + 1));
}

#[test]
fn boxes() {
    assert_exact(|| (Box::new(()), Box::new(1u8), Box::new(Aligned(1)), Box::new(Box::new(text(1)))));
    assert_exact(|| Box::new(text(1)) as Box<dyn HeapSize>);
    assert_exact_at_every_length(|length| (0..length).map(text).collect::<Box<[_]>>());
    assert_exact_at_every_length(|length| "x".repeat(length).into_boxed_str());
    assert_exact_at_every_length(|length| OsString::from("x".repeat(length)).into_boxed_os_str());
    assert_exact_at_every_length(|length| PathBuf::from("x".repeat(length)).into_boxed_path());
    assert_exact_at_every_length(|length| CString::new("x".repeat(length)).unwrap().into_boxed_c_str());
}

#[test]
fn arcs_include_their_counts() {
    assert_exact(|| (Arc::new(()), Arc::new(1u8), Arc::new(Aligned(1)), Arc::new(text(1))));
    assert_exact(|| Arc::new(text(1)) as Arc<dyn HeapSize>);
    assert_exact_at_every_length(|length| Arc::<str>::from("x".repeat(length)));
    assert_exact_at_every_length(|length| (0..length).map(text).collect::<Arc<[_]>>());
}

#[test]
fn a_shared_arc_is_charged_to_each_holder() {
    let (charged, real) = charged_and_real(|| {
        let shared = Arc::new(text(1));
        (shared.clone(), shared)
    });
    assert_eq!(charged, 2 * real);
}

#[test]
fn wrappers_are_charged_their_contents() {
    assert_exact(|| (Some(text(1)), None::<String>, Ok::<_, u8>(text(2)), Err::<u8, _>(text(3))));
    assert_exact(|| (OnceLock::from(text(1)), OnceLock::<String>::new(), Mutex::new(text(2)), RwLock::new(text(3))));
    assert_exact(|| (cmp::Reverse(text(1)), num::Wrapping(text(2)), num::Saturating(text(3))));
    assert_exact(|| (text(1)..text(20), text(3)..=text(40)));
    assert_exact(|| [ops::Bound::Included(text(1)), ops::Bound::Excluded(text(2)), ops::Bound::Unbounded]);
    assert_exact(|| (text(1),));
    assert_exact(|| (text(1), 2, 3, 4, 5, text(6), 7, 8, 9, 10, 11, text(12)));
}

#[test]
fn a_poisoned_lock_is_still_measured() {
    let locks = (Mutex::new(text(1)), RwLock::new(text(2)));
    let before = Sizer::of(&locks).bytes();
    let _ = std::panic::catch_unwind(|| {
        let _guards = (locks.0.lock(), locks.1.write());
        panic!("poison");
    });
    assert!(locks.0.is_poisoned() && locks.1.is_poisoned());
    assert_eq!(Sizer::of(&locks).bytes(), before);
}
