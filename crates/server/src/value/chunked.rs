//! A deque in small chunks. It grows and shrinks a chunk at a time, so a big collection never
//! copies itself or doubles its charge in one command.

use super::blob::report_many;
use plimsoll::{HeapSize, Sizer};
use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

const CHUNK: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum End {
    Front,
    Back,
}

/// No chunk is empty, and all but the first and the last are full.
#[derive(Clone)]
pub(super) struct Chunked<T> {
    chunks: VecDeque<VecDeque<T>>,
    len: usize,
}

impl<T> Default for Chunked<T> {
    fn default() -> Self {
        Self { chunks: VecDeque::new(), len: 0 }
    }
}

impl<T> Chunked<T> {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    fn outer_chunk(&mut self, end: End) -> Option<&mut VecDeque<T>> {
        if end == End::Front { self.chunks.front_mut() } else { self.chunks.back_mut() }
    }

    pub(super) fn push(&mut self, end: End, item: T) {
        match self.outer_chunk(end).filter(|chunk| chunk.len() < CHUNK) {
            Some(chunk) => {
                if chunk.len() == chunk.capacity() {
                    // Doubling stops at exactly `CHUNK`, which is what a full chunk is charged.
                    chunk.reserve_exact(chunk.len().min(CHUNK - chunk.len()));
                }
                push(chunk, end, item);
            }
            None => push(&mut self.chunks, end, VecDeque::from([item])),
        }
        self.len += 1;
    }

    pub(super) fn pop(&mut self, end: End) -> Option<T> {
        let chunk = self.outer_chunk(end)?;
        let item = pop(chunk, end);
        if chunk.is_empty() {
            pop(&mut self.chunks, end);
            if self.chunks.len() * 4 < self.chunks.capacity() {
                self.chunks.shrink_to(self.chunks.len() * 2);
            }
        }
        self.len -= 1;
        item
    }

    #[inline]
    fn locate(&self, index: usize) -> (usize, usize) {
        index.checked_sub(self.chunks[0].len()).map_or((0, index), |rest| (1 + rest / CHUNK, rest % CHUNK))
    }
}

fn push<T>(deque: &mut VecDeque<T>, end: End, item: T) {
    if end == End::Front { deque.push_front(item) } else { deque.push_back(item) }
}

fn pop<T>(deque: &mut VecDeque<T>, end: End) -> Option<T> {
    if end == End::Front { deque.pop_front() } else { deque.pop_back() }
}

impl<T> Index<usize> for Chunked<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: usize) -> &T {
        let (chunk, offset) = self.locate(index);
        &self.chunks[chunk][offset]
    }
}

impl<T> IndexMut<usize> for Chunked<T> {
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut T {
        let (chunk, offset) = self.locate(index);
        &mut self.chunks[chunk][offset]
    }
}

/// Only the chunks: their owner keeps a total of what the items own.
impl<T> HeapSize for Chunked<T> {
    fn heap_size(&self, sizer: &mut Sizer) {
        sizer.allocation(self.chunks.capacity() * size_of::<VecDeque<T>>());
        let mut chunks = self.chunks.iter();
        for outer in [chunks.next(), chunks.next_back()].into_iter().flatten() {
            sizer.allocation(outer.capacity() * size_of::<T>());
        }
        report_many(sizer, CHUNK * size_of::<T>(), chunks.len());
    }
}
