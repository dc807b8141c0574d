//! The classic test of approximate LRU: fill a cache, touch its keys in order, and add half as many
//! again. Exact LRU evicts the older half and nothing else.

use crate::engine::{Engine, Limit, Subject, Tuning};
use crate::exact_lru::ExactLru;
use anyhow::{Result, ensure};
use plimsoll::Policy;
use std::time::Duration;

/// Long enough for the LRU clock to tick, so that no two keys have the same age.
const BETWEEN_TOUCHES: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Evicted,
    Kept,
    New,
}

pub(crate) struct Panel {
    pub(crate) title: &'static str,
    /// From the key that was touched first to the one that was added last.
    pub(crate) fates: Vec<Fate>,
}

impl Panel {
    /// The share of victims that exact LRU would have chosen too.
    pub(crate) fn right_victims(&self) -> f64 {
        let victims = |fates: &[Fate]| fates.iter().filter(|&&fate| fate == Fate::Evicted).count();
        let all = victims(&self.fates);
        victims(&self.fates[..all]) as f64 / all as f64
    }
}

pub(crate) fn panels(keys: u32, shards: u64, seed: u64) -> Result<Vec<Panel>> {
    let (limit, tuning) = (Limit::Entries(keys.into()), Tuning { shards: Some(shards), ..Tuning::with_seed(seed) });
    let total = keys + keys / 2;
    let sampled = |samples: u8| tuning.clone().and("maxmemory-samples", samples);
    let mut panels =
        vec![Panel { title: "exact LRU", fates: fates(ExactLru::new(limit, total, &tuning)?, keys, total)? }];
    for (title, tuning) in [
        ("10 samples", sampled(10)),
        ("5 samples", sampled(5)),
        ("5 samples, no pool", sampled(5).and("eviction-pool-size", 0)),
        ("1 sample", sampled(1)),
    ] {
        panels.push(Panel { title, fates: fates(Engine::new(limit, Policy::AllKeysLru, &tuning)?, keys, total)? });
    }
    Ok(panels)
}

fn fates(mut subject: impl Subject, old: u32, total: u32) -> Result<Vec<Fate>> {
    for key in 0..old {
        ensure!(subject.store(key, 0, None), "the cache refused key {key}");
    }
    for key in 0..total {
        subject.engine().clock.advance(BETWEEN_TOUCHES);
        ensure!(if key < old { subject.read(key) } else { subject.store(key, 0, None) }, "the cache lost key {key}");
    }
    let fate = |key| match subject.engine().cache.contains_key(&u64::from(key)) {
        false => Fate::Evicted,
        true if key < old => Fate::Kept,
        true => Fate::New,
    };
    Ok((0..total).map(fate).collect())
}
