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
    /// Whatever turns an id into a key without allocating.
    type Names: Sync;
    const HEAP_BYTES: u64;

    fn names(count: u32) -> Self::Names;
    fn query<'a>(names: &'a Self::Names, id: &'a u64) -> &'a Self::Query;
}

impl Key for u64 {
    type Query = u64;
    type Names = ();
    const HEAP_BYTES: u64 = 0;

    fn names(_count: u32) {}

    #[inline]
    fn query<'a>((): &'a (), id: &'a u64) -> &'a u64 {
        id
    }
}

impl Key for String {
    type Query = str;
    /// All keys end to end, so that fetching one costs the harness a single cache line.
    type Names = String;
    const HEAP_BYTES: u64 = STRING_KEY_BYTES as u64;

    fn names(count: u32) -> String {
        (0..count).map(|id| format!("user:{id:011}")).collect()
    }

    #[inline]
    fn query<'a>(names: &'a String, id: &'a u64) -> &'a str {
        let start = *id as usize * STRING_KEY_BYTES;
        &names[start..start + STRING_KEY_BYTES]
    }
}

/// One seeded Zipf stream of key ids for each thread. Every subject is given the same streams.
pub struct Streams(Vec<Vec<u32>>);

impl Streams {
    pub fn generate(workload: Workload, threads: usize) -> Self {
        let keys = workload.keys();
        if keys == 0 {
            return Self(vec![Vec::new(); threads]);
        }
        // Caches are filled in order of id. Were that also the order of popularity, the hot
        // entries would be neighbours in memory, which flatters a cache that boxes its entries.
        let mut id_of_rank: Vec<u32> = (0..keys).collect();
        id_of_rank.shuffle(&mut SmallRng::seed_from_u64(u64::MAX));

        // Streams repeat, so they are long enough that no cache gains from the repetition.
        let length = (4 * keys as usize).next_power_of_two().max(1024 * BATCH);
        let zipf = Zipf::new(f64::from(keys), ZIPF_EXPONENT).expect("valid Zipf parameters");
        Self(on_pinned_threads("keygen", 0..threads, |thread| {
            zipf.sample_iter(SmallRng::seed_from_u64(thread as u64))
                .map(|rank| id_of_rank[rank as usize - 1])
                .take(length)
                .collect()
        }))
    }

    /// The ids of a thread's `batch`th batch.
    #[inline]
    pub fn batch(&self, thread: usize, batch: u64) -> &[u32] {
        let stream = &self.0[thread];
        &stream[batch as usize * BATCH % stream.len()..][..BATCH]
    }

    pub fn threads(&self) -> usize {
        self.0.len()
    }
}
