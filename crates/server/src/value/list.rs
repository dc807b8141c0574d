//! Lists, with constant-time access at both ends and by index.

use super::blob::{Blob, Owned};
use super::chunked::{Chunked, End};
use super::pack::Pack;
use plimsoll::{HeapSize, Sizer};
use std::ops::Range;

#[derive(Clone)]
pub(crate) enum List {
    Packed(Pack),
    Long(Box<LongList>),
}

#[derive(Clone, Default)]
pub(crate) struct LongList {
    items: Chunked<Blob>,
    owned: Owned,
}

impl Default for List {
    fn default() -> Self {
        Self::Packed(Pack::default())
    }
}

impl LongList {
    fn push(&mut self, end: End, item: &[u8]) {
        let item = Blob::from(item);
        self.owned.add(&item);
        self.items.push(end, item);
    }
}

impl List {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Packed(pack) => pack.len(),
            Self::Long(list) => list.items.len(),
        }
    }

    /// The items at these positions, which must exist.
    pub(crate) fn range(&self, range: Range<usize>) -> Box<dyn DoubleEndedIterator<Item = &[u8]> + '_> {
        match self {
            Self::Packed(pack) => {
                Box::new(pack.iter().take(range.end).skip(range.start).collect::<Vec<_>>().into_iter())
            }
            Self::Long(list) => Box::new(range.map(|index| &*list.items[index])),
        }
    }

    pub(crate) fn get(&self, index: usize) -> Option<&[u8]> {
        match self {
            Self::Packed(pack) => pack.iter().nth(index),
            Self::Long(list) => (index < list.items.len()).then(|| &*list.items[index]),
        }
    }

    pub(crate) fn peek(&self, end: End) -> Option<&[u8]> {
        self.get(if end == End::Front { 0 } else { self.len().checked_sub(1)? })
    }

    pub(crate) fn push(&mut self, end: End, item: &[u8]) {
        self.insert(if end == End::Front { 0 } else { self.len() }, item);
    }

    /// Takes time in proportion to the distance from the nearer end.
    pub(crate) fn insert(&mut self, index: usize, item: &[u8]) {
        let len = self.len();
        self.unpack_unless_suited(len + 1, item);
        match self {
            Self::Packed(pack) => pack.splice(index, 0, &[item]),
            Self::Long(list) => {
                let end = if index < len / 2 { End::Front } else { End::Back };
                list.push(end, item);
                // Each item on the way moves one place towards that end, and the new one follows.
                let mut at = if end == End::Front { 0 } else { len };
                while at != index {
                    let next = if end == End::Front { at + 1 } else { at - 1 };
                    let moved = std::mem::replace(&mut list.items[next], Blob::from(&[][..]));
                    list.items[next] = std::mem::replace(&mut list.items[at], moved);
                    at = next;
                }
            }
        }
    }

    pub(crate) fn set(&mut self, index: usize, item: &[u8]) {
        self.unpack_unless_suited(self.len(), item);
        match self {
            Self::Packed(pack) => pack.splice(index, 1, &[item]),
            Self::Long(list) => {
                list.owned.subtract(&std::mem::replace(&mut list.items[index], item.into()));
                list.owned.add(&list.items[index]);
            }
        }
    }

    /// Drops `count` items, which must exist, from one end.
    pub(crate) fn discard(&mut self, end: End, count: usize) {
        match self {
            Self::Packed(pack) => pack.splice(if end == End::Front { 0 } else { pack.len() - count }, count, &[]),
            Self::Long(list) => {
                (0..count).filter_map(|_| list.items.pop(end)).for_each(|item| list.owned.subtract(&item));
            }
        }
    }

    /// The items from one end to the other.
    pub(crate) fn from(&self, end: End) -> Box<dyn Iterator<Item = &[u8]> + '_> {
        let items = self.range(0..self.len());
        if end == End::Front { Box::new(items) } else { Box::new(items.rev()) }
    }

    /// Removes up to `most` copies of an item, nearest to `end` first, and counts them. It touches
    /// nothing beyond the last of them.
    pub(crate) fn remove(&mut self, end: End, item: &[u8], most: usize) -> usize {
        let copies = self.from(end).enumerate().filter(|(_, other)| *other == item).take(most);
        let (removed, reach) = copies.fold((0, 0), |(removed, _), (distance, _)| (removed + 1, distance + 1));
        let kept: Vec<Blob> = self.from(end).take(reach).filter(|other| *other != item).map(Blob::from).collect();
        self.discard(end, reach);
        kept.iter().rev().for_each(|item| self.push(end, item));
        removed
    }

    fn unpack_unless_suited(&mut self, len: usize, item: &[u8]) {
        if let Self::Packed(pack) = self
            && !Pack::suits(len, &[item])
        {
            let mut list = Box::<LongList>::default();
            pack.iter().for_each(|item| list.push(End::Back, item));
            *self = Self::Long(list);
        }
    }
}

impl HeapSize for List {
    fn heap_size(&self, sizer: &mut Sizer) {
        match self {
            Self::Packed(pack) => pack.heap_size(sizer),
            Self::Long(list) => {
                sizer.allocation(size_of::<LongList>());
                list.items.heap_size(sizer);
                list.owned.heap_size(sizer);
            }
        }
    }
}
