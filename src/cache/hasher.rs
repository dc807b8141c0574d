//! The default hasher, wrapped so that its algorithm can change.

use foldhash::SharedSeed;
use foldhash::fast::{FoldHasher, RandomState};
use std::hash::{BuildHasher, Hasher};

/// The default way to hash keys: fast, and seeded at random unless
/// [`seed`](crate::CacheBuilder::seed) is set.
///
/// It does not resist an attacker who can choose keys and time the results. For keys from the
/// network, pass [`std::hash::RandomState`] to [`hasher`](crate::CacheBuilder::hasher).
#[derive(Clone, Debug)]
pub struct DefaultHashBuilder {
    seed: u64,
    shared: &'static SharedSeed,
}

/// The hasher of [`DefaultHashBuilder`].
#[derive(Clone)]
pub struct DefaultHasher(FoldHasher<'static>);

pub(super) fn random_seed() -> u64 {
    RandomState::default().hash_one(())
}

impl DefaultHashBuilder {
    pub(super) fn new(seed: Option<u64>) -> Self {
        match seed {
            Some(seed) => Self {
                seed: foldhash::quality::FixedState::default().hash_one(seed),
                shared: SharedSeed::global_fixed(),
            },
            None => Self { seed: random_seed(), shared: SharedSeed::global_random() },
        }
    }
}

impl BuildHasher for DefaultHashBuilder {
    type Hasher = DefaultHasher;

    #[inline(always)]
    fn build_hasher(&self) -> DefaultHasher {
        DefaultHasher(FoldHasher::with_seed(self.seed, self.shared))
    }
}

macro_rules! forward {
    ($($method:ident: $kind:ty),*) => {$(
        #[inline(always)]
        fn $method(&mut self, value: $kind) {
            self.0.$method(value);
        }
    )*};
}

impl Hasher for DefaultHasher {
    forward!(write: &[u8], write_u8: u8, write_u16: u16, write_u32: u32, write_u64: u64, write_u128: u128, write_usize: usize);

    #[inline(always)]
    fn finish(&self) -> u64 {
        self.0.finish()
    }
}

impl std::fmt::Debug for DefaultHasher {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("DefaultHasher").finish_non_exhaustive()
    }
}
