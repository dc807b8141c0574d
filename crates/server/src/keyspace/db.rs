//! One database, as a command sees it while it holds its keys' locks.
//!
//! No other command can touch those keys, but eviction and expiry can remove one between any two
//! calls. So a change that depends on the old value is always one call to the cache.

use super::{Keyspace, Store};
use crate::config::Limits;
use crate::error::{Error, NEVER_FITS, OUT_OF_MEMORY, Outcome};
use crate::stats::Counters;
use crate::value::{Collection, Object, Value};
use plimsoll::{EntryInfo, InsertOptions, Op, RejectReason, Rejected, Sizer, Written};

#[derive(Clone, Copy)]
pub(crate) struct Db<'a> {
    pub(crate) keyspace: &'a Keyspace,
    pub(crate) index: usize,
    pub(crate) counters: &'a Counters,
    pub(crate) limits: &'a Limits,
    /// The bytes that the command brings, if it is one that the limit can refuse. Otherwise 0.
    pub(crate) incoming: u64,
}

impl From<Rejected> for Error {
    fn from(rejected: Rejected) -> Self {
        match rejected.reason() {
            RejectReason::ProcessLimit => {
                Self::fixed("OOM command not allowed when used memory > 'maxmemory-process' or 'maxmemory-resident'.")
            }
            _ => OUT_OF_MEMORY,
        }
    }
}

impl<'a> Db<'a> {
    /// `None` until the first write.
    #[inline]
    pub(crate) fn existing(self) -> Option<&'a Store> {
        self.keyspace.stores.get(self.index)?.get()
    }

    pub(crate) fn other(self, index: i64) -> Outcome<Self> {
        let index = usize::try_from(index).ok().filter(|&index| index < self.keyspace.databases().max(1));
        Ok(Self { index: index.ok_or(Error::fixed("ERR DB index is out of range"))?, ..self })
    }

    /// Refuses a value that could not fit even alone.
    #[inline]
    pub(crate) fn check_fits(self, bytes: u64) -> Outcome {
        let capacity = self.keyspace.capacity(self.limits.process_memory);
        // Rounding adds at most a quarter, so most values need no closer look.
        if bytes < capacity / 2 {
            return Ok(());
        }
        let mut rounded = Sizer::default();
        rounded.allocation(bytes as usize);
        if rounded.bytes() <= capacity { Ok(()) } else { Err(if capacity == 0 { OUT_OF_MEMORY } else { NEVER_FITS }) }
    }

    /// Refuses to grow a value past what could fit alone, which would evict all else and then it.
    fn check_growth(self, value: &Value, more: u64) -> Outcome {
        let fits = || Sizer::of(value).bytes() + more <= self.keyspace.capacity(self.limits.process_memory);
        if self.incoming == 0 || fits() { Ok(()) } else { Err(OUT_OF_MEMORY) }
    }

    /// Counts as an access, and as a hit or a miss.
    #[inline]
    pub(crate) fn read<R>(self, key: &[u8], read: impl FnOnce(&Value) -> R) -> Option<R> {
        self.counted(self.touch(key, read))
    }

    /// Counts as an access only, like the lookup that a write makes.
    #[inline]
    pub(crate) fn touch<R>(self, key: &[u8], read: impl FnOnce(&Value) -> R) -> Option<R> {
        self.existing()?.read(key, read)
    }

    /// Counts as nothing.
    pub(crate) fn peek<R>(self, key: &[u8], read: impl FnOnce(&Value) -> R) -> Option<R> {
        self.existing()?.peek_with(key, read)
    }

    pub(crate) fn contains(self, key: &[u8]) -> bool {
        self.peek(key, |_| ()).is_some()
    }

    pub(crate) fn inspect(self, key: &[u8]) -> Option<EntryInfo> {
        self.existing()?.inspect(key)
    }

    /// Counts a lookup as a hit or a miss.
    #[inline]
    pub(crate) fn counted<R>(self, found: Option<R>) -> Option<R> {
        if found.is_some() { &self.counters.hits } else { &self.counters.misses }.add(1);
        found
    }

    #[inline]
    pub(crate) fn read_string<R>(self, key: &[u8], read: impl FnOnce(&[u8]) -> R) -> Outcome<Option<R>> {
        self.read(key, |value| value.with_string(read)).transpose()
    }

    /// Reads a collection. A missing one is empty.
    pub(crate) fn view<T: Collection, R>(self, key: &[u8], mut read: impl FnMut(&T) -> R) -> Outcome<R> {
        self.read(key, |value| value.with(&mut read)).unwrap_or_else(|| Ok(read(&T::default())))
    }

    /// Changes a collection, which is created as it gains elements and removed as it loses the
    /// last. `change` says whether it changed anything, and must fail only before it does.
    pub(crate) fn edit<T: Collection>(self, key: &[u8], mut change: impl FnMut(&mut T) -> Outcome<bool>) -> Outcome {
        let edited = self.update(key, |value| {
            let object = value.object()?;
            self.check_growth(value, self.incoming)?;
            let mut object = object.write();
            let collection = T::within_mut(&mut object)?;
            Outcome::Ok((change(collection)?, collection.count()))
        });
        match edited.transpose()? {
            Some((_, 0)) => _ = self.remove(key),
            Some((true, _)) => self.announce_write(key),
            Some((false, _)) => {}
            None => {
                let mut collection = T::default();
                change(&mut collection)?;
                if collection.count() != 0 {
                    self.put(key, collection.into_value(), InsertOptions::default())?;
                }
            }
        }
        Ok(())
    }

    /// Changes a value in place. The caller announces the write.
    pub(crate) fn update<R>(self, key: &[u8], change: impl FnOnce(&Value) -> R) -> Option<R> {
        self.existing()?.update(key, change)
    }

    /// Says whether the options' condition held.
    #[inline]
    pub(crate) fn put(self, key: &[u8], value: Value, options: InsertOptions) -> Outcome<bool> {
        if matches!(value, Value::Shared(_)) {
            self.check_growth(&value, key.len() as u64).map_err(|_| NEVER_FITS)?;
        }
        let written = self.keyspace.store(self.index).insert_with_options(key.into(), value, options.overdraft())?;
        if written != Written::Skipped {
            self.announce_write(key);
        }
        Ok(written != Written::Skipped)
    }

    /// Replaces a string with one made from it, and keeps its TTL.
    pub(crate) fn replace_string(self, key: &[u8], make: impl FnOnce(Option<&[u8]>) -> Outcome<Value>) -> Outcome {
        self.keyspace.store(self.index).compute(key.into(), |old| {
            let made = match old {
                Some(old) => old.with_string(|old| make(Some(old))).and_then(|made| made),
                None => make(None),
            };
            match made {
                Ok(value) => (Op::Put(value, InsertOptions::default().keep_ttl().overdraft()), Ok(())),
                Err(error) => (Op::Keep, Err(error)),
            }
        })??;
        self.announce_write(key);
        Ok(())
    }

    /// A big value is freed in the background.
    pub(crate) fn remove(self, key: &[u8]) -> bool {
        let was_present = self.existing().is_some_and(|store| store.remove(key));
        if was_present {
            self.announce_write(key);
        }
        was_present
    }

    /// As [`remove`](Self::remove), but the value is freed before this returns.
    pub(crate) fn remove_now(self, key: &[u8]) -> bool {
        let contents = self.update(key, |value| {
            value.object().map(|object| std::mem::replace(&mut *object.write(), Object::String(Vec::new())))
        });
        self.remove(key);
        contents.is_some()
    }

    /// Fails the transactions that watch the key.
    #[inline]
    pub(crate) fn announce_write(self, key: &[u8]) {
        self.keyspace.locks.announce_write(self.index, key);
    }
}
