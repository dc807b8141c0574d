//! Who frees a retired value. Its [`Route`] is noted in its batch, and the first row that fits the
//! batch decides:
//!
//! | If | It is freed by | Because |
//! |---|---|---|
//! | The cache has a removal listener | A worker | The listener hears of each key in order |
//! | It holds a big or unweighed value, and that cause's `lazyfree-lazy-*` is `yes` | A worker | Dropping it would hold a caller up |
//! | It has destructors, and the writer holds a claim | A worker | One might write to the claimed key |
//! | It has destructors, and the writer is maintenance or another cache's | A worker | A slow one must not hold that up |
//! | It holds a big value, and the setting is `no` | The writer that retired it, at once | The setting asks for that |
//! | It has destructors, and the writer is inside a read, a destructor or one of our threads | A worker | Others may be waiting for that thread |
//! | Otherwise | A later writer of the shard, once it has unlocked | Its thread reuses the memory |
//!
//! A writer that would otherwise wait for the backlog takes batches from its own cache's queue, unless
//! there is a listener. If the system refuses us a thread, the workers' share goes to writers.

use super::caller;

/// What one retired item asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    /// Nothing.
    Small,
    /// The worker, when its batch is full.
    Unweighed,
    /// The worker, now. It holds this many values.
    Lazy(u64),
    /// This writer, now, if no reader is in the way.
    Eager,
}

impl Route {
    /// For an item of `values` values. `is_lazy` gives the setting for the cause of its removal.
    #[inline(always)]
    pub(crate) fn of(is_big: bool, is_unweighed: bool, values: u64, is_lazy: impl FnOnce() -> bool) -> Self {
        match (is_big, (is_big || is_unweighed) && is_lazy()) {
            (true, true) => Self::Lazy(values),
            (true, false) => Self::Eager,
            (false, true) => Self::Unweighed,
            (false, false) => Self::Small,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Freer {
    Worker,
    ThisWriter,
    AnyWriter,
}

/// What a batch holds.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(super) struct Contents {
    pub(super) bytes: u64,
    /// Its largest value, if that is of a size that needs a permit.
    pub(super) largest: u64,
    /// How many of its values ask for the worker.
    pub(super) lazy: u64,
    /// Whether one asks for the writer that retired it.
    pub(super) is_eager: bool,
}

impl Contents {
    /// Notes an item's route, and says whether the batch must be sealed for it now.
    #[cold]
    #[inline(never)]
    pub(super) fn add(&mut self, route: Route) -> bool {
        match route {
            Route::Small => {}
            Route::Unweighed => self.lazy += 1,
            Route::Lazy(values) => self.lazy += values,
            Route::Eager => self.is_eager = true,
        }
        matches!(route, Route::Lazy(_) | Route::Eager)
    }

    /// The table above, as the calling thread sees it.
    #[inline]
    pub(super) fn freer(&self, has_listener: bool, has_destructors: bool) -> Freer {
        match () {
            () if has_listener || self.lazy != 0 => Freer::Worker,
            () if has_destructors && caller::is_offloading() => Freer::Worker,
            () if self.is_eager => Freer::ThisWriter,
            () if has_destructors && !caller::may_wait() => Freer::Worker,
            () => Freer::AnyWriter,
        }
    }
}
