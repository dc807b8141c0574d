//! Loom's atomics, with loads that its search does not overlook.
//!
//! Loom looks for a store's races only with the last access to the same atomic. Our writers load
//! before they store, which hides every reader's load, and the schedules around it. So each load
//! first updates a shadow, which makes it conflict with other loads and orders no memory.

use super::{Ordering, RelaxedU64};
use loom::sync::atomic;
pub(crate) use loom::sync::atomic::fence;

macro_rules! shadowed {
    ($name:ident $(<$item:ident>)?, $value:ty) => {
        #[derive(Debug, Default)]
        pub(crate) struct $name$(<$item>)? {
            real: atomic::$name$(<$item>)?,
            shadow: atomic::AtomicBool,
            is_freed: RelaxedU64,
        }

        impl$(<$item>)? $name$(<$item>)? {
            pub(crate) fn new(value: $value) -> Self {
                Self { real: atomic::$name::new(value), shadow: atomic::AtomicBool::default(), is_freed: RelaxedU64::default() }
            }

            pub(crate) fn load(&self, ordering: Ordering) -> $value {
                self.shadow.swap(false, Ordering::Relaxed);
                let value = self.real.load(ordering);
                assert!(self.is_freed.get() == 0, "load after free");
                value
            }
        }

        impl$(<$item>)? std::ops::Deref for $name$(<$item>)? {
            type Target = atomic::$name$(<$item>)?;

            fn deref(&self) -> &Self::Target {
                &self.real
            }
        }
    };
}

shadowed!(AtomicBool, bool);
shadowed!(AtomicU32, u32);
shadowed!(AtomicU64, u64);
shadowed!(AtomicPtr<T>, *mut T);

// These fail the model unless every load, earlier or later, happens before them.
impl AtomicU64 {
    pub(crate) fn mark_freed(&mut self) {
        self.is_freed.set(1);
        self.real.with_mut(|_| ());
    }
}

impl<T> AtomicPtr<T> {
    pub(crate) fn mark_freed(&mut self) {
        self.is_freed.set(1);
        self.real.with_mut(|_| ());
    }
}
