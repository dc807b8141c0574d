//! Key types, and the order in which each thread asks for keys. All of it is made before timing.

use std::borrow::Borrow;
use std::hash::Hash;

use plimsoll::HeapSize;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand_distr::{Distribution, Zipf};

use super::{BATCH, Workload, on_pinned_threads};

const ZIPF_EXPONENT: f64 = 0.99;
const STRING_KEY_BYTES: usize = 16;

/// A key type whose values are numbered, so that one stream of ids serves every type.
pub trait Key: Borrow<Self::Query> + HeapSize + Hash + Eq + Clone + Send + Sync + 'static {
    /// The borrowed form that lookups take.
    type Query: ToOwned<Owned = Self> + Hash + Eq + ?Sized;
    const HEAP_BYTES: u64;

    fn of(id: u64) -> Self;
    /// The key at `place` in a batch, whose id is `id`, without allocating.
    fn query<'a>(batch: Batch<'a>, place: usize, id: &'a u64) -> &'a Self::Query;
}

impl Key for u64 {
    type Query = u64;
    const HEAP_BYTES: u64 = 0;

    #[inline]
    fn of(id: u64) -> u64 {
        id
    }

    #[inline]
    fn query<'a>(_: Batch<'a>, _: usize, id: &'a u64) -> &'a u64 {
        id
    }
}

impl Key for String {
    type Query = str;
    const HEAP_BYTES: u64 = STRING_KEY_BYTES as u64;

    fn of(id: u64) -> String {
        // A copy has no spare capacity, like the keys that a miss inserts.
        format!("user:{id:011}").as_str().to_owned()
    }

    #[inline]
    fn query<'a>(batch: Batch<'a>, place: usize, _: &'a u64) -> &'a str {
        &batch.text[place * STRING_KEY_BYTES..][..STRING_KEY_BYTES]
    }
}

#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub ids: &'a [u32],
    text: &'a str,
}

#[derive(Clone, Default)]
struct Stream {
    ids: Vec<u32>,
    /// The same keys spelled out end to end, if they are strings. A program has its key in hand,
    /// whereas finding it in a table would add a wait for memory to every subject's figure.
    text: String,
}

/// One seeded Zipf stream of keys for each thread. Every subject is given the same streams.
pub struct Streams(Vec<Stream>);

impl Streams {
    pub fn generate(workload: Workload, threads: usize) -> Self {
        let keys = workload.keys();
        if keys == 0 {
            return Self(vec![Stream::default(); threads]);
        }
        // Caches are filled in order of id. Were that also the order of popularity, the hot
        // entries would be neighbours in memory, which flatters a cache that boxes its entries.
        let mut id_of_rank: Vec<u32> = (0..keys).collect();
        id_of_rank.shuffle(&mut SmallRng::seed_from_u64(u64::MAX));

        // Streams repeat, so they are long enough that no cache gains from the repetition.
        let length = (4 * keys as usize).next_power_of_two().max(1024 * BATCH);
        let zipf = Zipf::new(f64::from(keys), ZIPF_EXPONENT).expect("valid Zipf parameters");
        let names: Option<Vec<_>> = workload.has_string_keys().then(|| (0..keys.into()).map(String::of).collect());
        Self(on_pinned_threads("keygen", 0..threads, |thread| {
            let ids: Vec<_> = zipf
                .sample_iter(SmallRng::seed_from_u64(thread as u64))
                .map(|rank| id_of_rank[rank as usize - 1])
                .take(length)
                .collect();
            let text = names.iter().flat_map(|names| ids.iter().map(|&id| names[id as usize].as_str())).collect();
            Stream { ids, text }
        }))
    }

    /// A thread's `batch`th batch.
    #[inline]
    pub fn batch(&self, thread: usize, batch: u64) -> Batch<'_> {
        let Stream { ids, text } = &self.0[thread];
        let start = batch as usize * BATCH % ids.len();
        Batch { ids: &ids[start..][..BATCH], text: text.get(start * STRING_KEY_BYTES..).unwrap_or_default() }
    }

    pub fn threads(&self) -> usize {
        self.0.len()
    }
}
