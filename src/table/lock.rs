//! The writer lock: one byte, released by a plain store.
//!
//! A parking mutex must release with an exchange, to learn of sleepers, and that makes a writer
//! wait for all its stores to reach their cache lines. Here waiters poll instead: they spin, then
//! yield, then sleep for up to a millisecond. Holds last well under a microsecond as a rule.

#[cfg(plimsoll_loom)]
pub(super) use crate::sync::{Mutex as Lock, MutexGuard as Guard};
#[cfg(not(plimsoll_loom))]
pub(super) use polling::{Guard, Lock};

#[cfg(not(plimsoll_loom))]
mod polling {
    use crate::sync::{AtomicBool, Ordering, Patience};
    use std::cell::UnsafeCell;
    use std::marker::PhantomData;
    use std::ops::{Deref, DerefMut};

    /// A few microseconds: longer than any hold but that of a table step or a user's closure.
    const SPINS: usize = 128;

    #[repr(C)]
    pub(in crate::table) struct Lock<T> {
        is_held: AtomicBool,
        value: UnsafeCell<T>,
    }

    // SAFETY: the value is reached only through a guard, and there is one guard at a time.
    unsafe impl<T: Send> Sync for Lock<T> {}

    pub(in crate::table) struct Guard<'a, T> {
        lock: &'a Lock<T>,
        _value: PhantomData<&'a mut T>,
    }

    impl<T> Lock<T> {
        pub(in crate::table) fn new(value: T) -> Self {
            Self { is_held: AtomicBool::new(false), value: UnsafeCell::new(value) }
        }

        #[inline(always)]
        pub(in crate::table) fn lock(&self) -> Guard<'_, T> {
            if !self.try_take() {
                self.wait();
            }
            Guard { lock: self, _value: PhantomData }
        }

        #[inline(always)]
        fn try_take(&self) -> bool {
            // Acquire: pairs with the Release store in `Guard::drop`.
            !self.is_held.swap(true, Ordering::Acquire)
        }

        #[cold]
        fn wait(&self) {
            let mut patience = Patience::default();
            loop {
                for _ in 0..SPINS {
                    std::hint::spin_loop();
                    // Relaxed: only a hint for when to try.
                    if !self.is_held.load(Ordering::Relaxed) && self.try_take() {
                        return;
                    }
                }
                patience.pause();
            }
        }
    }

    impl<T> Deref for Guard<'_, T> {
        type Target = T;

        #[inline(always)]
        fn deref(&self) -> &T {
            // SAFETY: this is the only guard.
            unsafe { &*self.lock.value.get() }
        }
    }

    impl<T> DerefMut for Guard<'_, T> {
        #[inline(always)]
        fn deref_mut(&mut self) -> &mut T {
            // SAFETY: this is the only guard, and it is borrowed exclusively.
            unsafe { &mut *self.lock.value.get() }
        }
    }

    impl<T> Drop for Guard<'_, T> {
        #[inline(always)]
        fn drop(&mut self) {
            // Release: pairs with the Acquire exchange in `try_take`.
            self.lock.is_held.store(false, Ordering::Release);
        }
    }
}
