//! A cache of any type, as the operators' commands see it.

use plimsoll::{Cache, Info, Stats};
use std::hash::{BuildHasher, Hash};

pub(crate) trait Observed: Send + Sync {
    fn stats(&self) -> Stats;
    fn info(&self) -> Info;
    fn findings(&self) -> Vec<String>;
    fn reset_stats(&self);
    fn clear(&self);
    fn settle(&self);
    fn release_memory(&self);
}

impl<K, V, S> Observed for Cache<K, V, S>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Send + Sync + 'static,
    S: BuildHasher + Send + Sync,
{
    fn stats(&self) -> Stats {
        self.stats()
    }

    fn info(&self) -> Info {
        self.info()
    }

    fn findings(&self) -> Vec<String> {
        self.doctor().iter().map(ToString::to_string).collect()
    }

    fn reset_stats(&self) {
        self.reset_stats();
    }

    fn clear(&self) {
        self.clear();
    }

    fn settle(&self) {
        self.settle();
    }

    fn release_memory(&self) {
        self.release_memory();
    }
}
