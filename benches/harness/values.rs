//! Value types. A value follows from its key's id, so every subject stores the same bytes.

use std::sync::Arc;

use plimsoll::HeapSize;

pub trait Value: HeapSize + Clone + Send + Sync + 'static {
    fn of(id: u64) -> Self;
    /// Reads from the value, as whoever asked for it would.
    fn glance(self) -> u64;
}

impl Value for u64 {
    #[inline]
    fn of(id: u64) -> Self {
        id
    }

    #[inline]
    fn glance(self) -> u64 {
        self
    }
}

pub type Buffer = Arc<[u8]>;

const SHORTEST: usize = 64;
const LONGEST: usize = 2048;

/// Evenly spaced on a log scale, since small values are the commoner in a service.
static LENGTHS: [u16; 256] = {
    // The 255th root of `LONGEST / SHORTEST`.
    const STEP: f64 = 1.013_683_9;
    let (mut lengths, mut length, mut index) = ([0; 256], SHORTEST as f64, 0);
    while index < lengths.len() {
        lengths[index] = (length + 0.5) as u16;
        length *= STEP;
        index += 1;
    }
    assert!(lengths[255] as usize == LONGEST);
    lengths
};

impl Value for Buffer {
    #[inline]
    fn of(id: u64) -> Self {
        static SOURCE: [u8; LONGEST] = [1; LONGEST];
        SOURCE[..usize::from(LENGTHS[id as usize % LENGTHS.len()])].into()
    }

    #[inline]
    fn glance(self) -> u64 {
        self[0].into()
    }
}

/// The bytes that an entry really takes, for the peers that accept a weigher.
///
/// Lengths alone would let them hold a quarter more than the limit. It is plain arithmetic, so
/// that they do not pay for a call to the allocator.
#[inline]
pub fn real_bytes(key: &str, value: &Buffer) -> u64 {
    /// An allowance for the pair itself, its links and its slot in a table.
    const ENTRY: usize = 80;
    const ARC_COUNTS: usize = 2 * size_of::<usize>();
    (ENTRY + size_class(key.len()) + size_class(ARC_COUNTS + value.len())) as u64
}

/// jemalloc has four sizes to each doubling, at least 16 bytes apart.
#[inline]
fn size_class(bytes: usize) -> usize {
    let spacing = (bytes.next_power_of_two() / 8).max(16);
    (bytes + spacing - 1) & !(spacing - 1)
}
