//! `HeapSize` for std's scalars, strings, pointers and wrappers.

use super::size::address_of;
use super::{HeapSize, Sizer};
use std::alloc::Layout;
use std::borrow::Cow;
use std::sync::{Arc, LockResult, Mutex, OnceLock, PoisonError, RwLock, TryLockResult, Weak, atomic};
use std::{cmp, ffi, marker, net, num, ops, path, time};

macro_rules! owns_nothing {
    ($($(for<$parameter:ident>)? ($kind:ty)),* $(,)?) => {$(
        impl$(<$parameter: ?Sized>)? HeapSize for $kind {
            #[inline]
            fn heap_size(&self, _: &mut Sizer) {}
        }
    )*};
}
#[cfg(any(feature = "chrono", feature = "http", feature = "time", feature = "uuid"))]
pub(super) use owns_nothing;

owns_nothing! {
    (()), (bool), (char), (f32), (f64),
    (u8), (u16), (u32), (u64), (u128), (usize), (i8), (i16), (i32), (i64), (i128), (isize),
    (num::NonZeroU8), (num::NonZeroU16), (num::NonZeroU32), (num::NonZeroU64), (num::NonZeroU128), (num::NonZeroUsize),
    (num::NonZeroI8), (num::NonZeroI16), (num::NonZeroI32), (num::NonZeroI64), (num::NonZeroI128), (num::NonZeroIsize),
    (atomic::AtomicBool), (atomic::AtomicU8), (atomic::AtomicU16), (atomic::AtomicU32), (atomic::AtomicU64), (atomic::AtomicUsize),
    (atomic::AtomicI8), (atomic::AtomicI16), (atomic::AtomicI32), (atomic::AtomicI64), (atomic::AtomicIsize),
    (time::Duration), (time::Instant), (time::SystemTime),
    (net::IpAddr), (net::Ipv4Addr), (net::Ipv6Addr), (net::SocketAddr), (net::SocketAddrV4), (net::SocketAddrV6),
    (cmp::Ordering), (std::any::TypeId), (std::convert::Infallible),
    (str), (ffi::CStr), (ffi::OsStr), (path::Path),
    for<T> (&T), for<T> (marker::PhantomData<T>), for<T> (Weak<T>),
}

macro_rules! one_buffer {
    ($($kind:ty => |$this:ident| $contents:expr, $bytes:expr);* $(;)?) => {$(
        impl HeapSize for $kind {
            #[inline]
            fn heap_size(&self, sizer: &mut Sizer) {
                let $this = self;
                // SAFETY: the contents begin the buffer, even if they are empty.
                unsafe { sizer.allocation_at($contents.as_ptr(), $bytes) };
            }
        }
    )*};
}

one_buffer! {
    String => |text| text, text.capacity();
    ffi::OsString => |text| text.as_encoded_bytes(), text.capacity();
    ffi::CString => |text| text, text.as_bytes_with_nul().len();
    path::PathBuf => |path| path.as_os_str().as_encoded_bytes(), path.capacity();
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: HeapSize, $($rest: HeapSize),*> HeapSize for ($first, $($rest,)*) {
            #[inline]
            #[allow(non_snake_case)]
            fn heap_size(&self, sizer: &mut Sizer) {
                let ($first, $($rest,)*) = self;
                $first.heap_size(sizer);
                $($rest.heap_size(sizer);)*
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L);

macro_rules! inline_items {
    ($($kind:ty => |$this:ident| $items:expr),* $(,)?) => {$(
        impl<T: HeapSize> HeapSize for $kind {
            #[inline]
            fn heap_size(&self, sizer: &mut Sizer) {
                let $this = self;
                $items.into_iter().for_each(|item: &T| item.heap_size(sizer));
            }
        }
    )*};
}

inline_items! {
    Option<T> => |option| option.as_ref(),
    OnceLock<T> => |cell| cell.get(),
    cmp::Reverse<T> => |reverse| [&reverse.0],
    num::Wrapping<T> => |wrapping| [&wrapping.0],
    num::Saturating<T> => |saturating| [&saturating.0],
    ops::Range<T> => |range| [&range.start, &range.end],
    ops::RangeInclusive<T> => |range| [range.start(), range.end()],
}

impl<T: HeapSize> HeapSize for ops::Bound<T> {
    fn heap_size(&self, sizer: &mut Sizer) {
        if let Self::Included(value) | Self::Excluded(value) = self {
            value.heap_size(sizer);
        }
    }
}

impl<T: HeapSize, E: HeapSize> HeapSize for Result<T, E> {
    fn heap_size(&self, sizer: &mut Sizer) {
        match self {
            Ok(value) => value.heap_size(sizer),
            Err(error) => error.heap_size(sizer),
        }
    }
}

impl<T: HeapSize> HeapSize for [T] {
    #[inline]
    fn heap_size(&self, sizer: &mut Sizer) {
        sizer.items(self);
    }
}

impl<T: HeapSize, const N: usize> HeapSize for [T; N] {
    #[inline]
    fn heap_size(&self, sizer: &mut Sizer) {
        sizer.items(self);
    }
}

impl<T: HeapSize + ?Sized> HeapSize for Box<T> {
    #[inline]
    fn heap_size(&self, sizer: &mut Sizer) {
        // SAFETY: the contents are the allocation.
        unsafe { sizer.allocation_at::<T>(&raw const **self, size_of_val::<T>(self)) };
        T::heap_size(self, sizer);
    }
}

impl<T: HeapSize + ?Sized> HeapSize for Arc<T> {
    #[inline]
    fn heap_size(&self, sizer: &mut Sizer) {
        let counts = Layout::new::<[usize; 2]>();
        let whole = counts.extend(Layout::for_value::<T>(self));
        let bytes = whole.map_or(usize::MAX, |(layout, _)| layout.pad_to_align().size());
        // std's default strings and slices are static, and are no longer than a C string's NUL.
        let contents = Some::<&T>(self).filter(|contents| size_of_val(*contents) > 1);
        // SAFETY: any other contents are in an allocation.
        unsafe { sizer.allocation_at(address_of(contents), bytes) };
        T::heap_size(self, sizer);
    }
}

impl<B: ToOwned<Owned: HeapSize> + ?Sized> HeapSize for Cow<'_, B> {
    fn heap_size(&self, sizer: &mut Sizer) {
        if let Cow::Owned(owned) = self {
            owned.heap_size(sizer);
        }
    }
}

/// Compaction measures stored values unasked, so it passes over one that is locked.
fn measure_locked<G: ops::Deref<Target: HeapSize>>(
    sizer: &mut Sizer,
    lock: impl FnOnce() -> LockResult<G>,
    try_lock: impl FnOnce() -> TryLockResult<G>,
) {
    let guard = if sizer.wants_gaps() { try_lock().ok() } else { Some(lock().unwrap_or_else(PoisonError::into_inner)) };
    guard.inspect(|guard| G::Target::heap_size(guard, sizer));
}

/// Takes the lock, so do not hold it while inserting or updating the value.
impl<T: HeapSize + ?Sized> HeapSize for Mutex<T> {
    fn heap_size(&self, sizer: &mut Sizer) {
        measure_locked(sizer, || self.lock(), || self.try_lock());
    }
}

/// Takes the read lock, so do not hold the write lock while inserting or updating the value.
impl<T: HeapSize + ?Sized> HeapSize for RwLock<T> {
    fn heap_size(&self, sizer: &mut Sizer) {
        measure_locked(sizer, || self.read(), || self.try_read());
    }
}
