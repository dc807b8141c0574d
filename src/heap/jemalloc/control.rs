//! jemalloc's `mallctl`. Every name that we use is in jemalloc 5.3.0, and so in tikv-jemalloc-sys 0.5.

use std::ffi::CStr;
use std::ptr::{from_mut, null_mut};
use tikv_jemalloc_sys::{mallctl, mallctlbymib, mallctlnametomib};

/// A type for which any bytes are a value.
pub(super) trait Plain: Copy + Default {}
impl Plain for u8 {}
impl Plain for u32 {}
impl Plain for u64 {}
impl Plain for usize {}
impl Plain for [usize; 3] {}
impl Plain for *const u64 {}

/// A name that has been looked up.
#[derive(Clone, Copy)]
pub(super) struct Control {
    path: [usize; 6],
    len: usize,
}

impl Control {
    pub(super) fn named(name: &CStr) -> Option<Self> {
        let mut control = Self { path: [0; 6], len: 6 };
        // SAFETY: the name ends in NUL, and `len` says how much of the path may be written.
        let status = unsafe { mallctlnametomib(name.as_ptr(), control.path.as_mut_ptr(), &raw mut control.len) };
        (status == 0).then_some(control)
    }

    /// With another number in one place of the name.
    pub(super) fn with_index(mut self, place: usize, index: usize) -> Self {
        self.path[place] = index;
        self
    }

    pub(super) fn read<T: Plain>(self) -> Option<T> {
        // SAFETY: nothing is written.
        unsafe { self.call(null_mut::<u8>(), 0) }
    }

    /// Writes a value, and gives the answer.
    ///
    /// # Safety
    /// The control takes an `I`, and this one is valid for it.
    pub(super) unsafe fn exchange<I, T: Plain>(self, mut input: I) -> Option<T> {
        // SAFETY: the caller's guarantee.
        unsafe { self.call(from_mut(&mut input).cast(), size_of::<I>()) }
    }

    /// # Safety
    /// `input` is null, or `bytes` that are valid for the control.
    unsafe fn call<T: Plain>(self, input: *mut u8, bytes: usize) -> Option<T> {
        let (mut output, mut len) = (T::default(), size_of::<T>());
        // SAFETY: jemalloc writes at most `len` bytes, and fails if its value has another size.
        let status = unsafe {
            mallctlbymib(self.path.as_ptr(), self.len, (&raw mut output).cast(), &raw mut len, input.cast(), bytes)
        };
        (status == 0).then_some(output)
    }
}

pub(super) fn read<T: Plain>(name: &CStr) -> Option<T> {
    Control::named(name)?.read()
}

/// For a control that neither reads nor writes a value. It fails only where the thing is switched off.
pub(super) fn command(name: &CStr) {
    // SAFETY: the name ends in NUL, and no value is passed.
    unsafe { mallctl(name.as_ptr(), null_mut(), null_mut(), null_mut(), 0) };
}
