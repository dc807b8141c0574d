//! The compact form of small collections: strings end to end in one allocation, each after a
//! length byte. Its size is bounded, so walking it counts as constant time.

use plimsoll::{HeapSize, Sizer};

const MOST_ELEMENTS: usize = 128;
const LONGEST_STRING: usize = 64;

#[derive(Clone, Default)]
pub(crate) struct Pack {
    bytes: Box<[u8]>,
    len: usize,
}

impl Pack {
    /// Whether a collection of so many elements, which include these strings, may stay packed.
    pub(super) fn suits(elements: usize, strings: &[&[u8]]) -> bool {
        elements <= MOST_ELEMENTS && strings.iter().all(|string| string.len() <= LONGEST_STRING)
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &*self.bytes;
        std::iter::from_fn(move || {
            let len = *rest.split_off_first()?;
            rest.split_off(..usize::from(len))
        })
    }

    /// The strings taken `width` at a time, which is 1 or 2. With 1 the second is empty.
    pub(super) fn rows(&self, width: usize) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut strings = self.iter();
        std::iter::from_fn(move || Some((strings.next()?, if width == 2 { strings.next()? } else { &[] })))
    }

    /// Replaces `removed` strings from position `at` with `added`, which must [suit](Self::suits).
    pub(super) fn splice(&mut self, at: usize, removed: usize, added: &[&[u8]]) {
        let skip = |from: usize, count| (0..count).fold(from, |offset, _| offset + 1 + usize::from(self.bytes[offset]));
        let start = skip(0, at);
        let end = skip(start, removed);
        let added_bytes: usize = added.iter().map(|string| 1 + string.len()).sum();
        let mut bytes = Vec::with_capacity(self.bytes.len() - (end - start) + added_bytes);
        bytes.extend_from_slice(&self.bytes[..start]);
        for string in added {
            bytes.push(string.len() as u8);
            bytes.extend_from_slice(string);
        }
        bytes.extend_from_slice(&self.bytes[end..]);
        *self = Self { bytes: bytes.into(), len: self.len - removed + added.len() };
    }
}

impl HeapSize for Pack {
    fn heap_size(&self, sizer: &mut Sizer) {
        self.bytes.heap_size(sizer);
    }
}
