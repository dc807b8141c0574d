//! `HeapSize` for the `http` crate.
//!
//! Its text is in `Bytes`, which may be static or a slice of anything, so no address of text is reported. Tests
//! compare the layouts here with what jemalloc really allocated, and so notice a change.

use super::collections::{hash_table_bytes, slots_for};
use super::size::address_of;
use super::std_types::owns_nothing;
use super::{HeapSize, Sizer};
use http::uri::{self, Authority, PathAndQuery, Scheme};
use http::{Extensions, HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri, Version};
use http::{request, response};
use std::alloc::Layout;
use std::any::{Any, TypeId};
use std::hash::{Hash, Hasher};

/// The size of a `Bytes`, and of a hash table with no hasher.
const FOUR_WORDS: usize = size_of::<[usize; 4]>();

owns_nothing! { (StatusCode), (Version) }

impl HeapSize for Method {
    fn heap_size(&self, sizer: &mut Sizer) {
        const LONGEST_INLINE: usize = 15;
        if self.as_str().len() > LONGEST_INLINE {
            sizer.allocation(self.as_str().len());
        }
    }
}

/// A standard name is charged nothing, and any other as a [`HeaderValue`] is.
impl HeapSize for HeaderName {
    fn heap_size(&self, sizer: &mut Sizer) {
        if is_custom(self) {
            sizer.shared_buffer(self.as_str().len());
        }
    }
}

/// Nothing public tells, but a custom name hashes its text and a standard one only its number.
fn is_custom(name: &HeaderName) -> bool {
    struct Watcher {
        text: *const u8,
        saw_text: bool,
    }

    impl Hasher for Watcher {
        fn write(&mut self, bytes: &[u8]) {
            self.saw_text |= bytes.as_ptr() == self.text;
        }

        fn finish(&self) -> u64 {
            0
        }
    }

    let mut watcher = Watcher { text: name.as_str().as_ptr(), saw_text: false };
    name.hash(&mut watcher);
    watcher.saw_text
}

/// Charged its length and a reference count, even if it is static.
///
/// One that a client or server has parsed is often a slice of the connection's read buffer, which it keeps alive and
/// is not charged for: store [`HeaderValue::from_bytes`] of such a value.
impl HeapSize for HeaderValue {
    #[inline]
    fn heap_size(&self, sizer: &mut Sizer) {
        sizer.shared_buffer(self.len());
    }
}

/// Charged as if it had grown by insertion. A clone has no spare entries, and is charged for them all the same.
impl<T: HeapSize> HeapSize for HeaderMap<T> {
    fn heap_size(&self, sizer: &mut Sizer) {
        /// From version 1.6, the vector of repeated names' values is in a box, with the hasher.
        const BOXES_REPEATS: bool = size_of::<HeaderMap>() <= size_of::<[usize; 6]>();
        if self.capacity() == 0 {
            return;
        }
        // Three quarters of the slots are used, and each holds an index and a hash.
        sizer.allocation(self.capacity().next_power_of_two() * size_of::<[u16; 2]>());
        let entry = size_of::<(u16, HeaderName, T, Option<[usize; 2]>)>();
        // SAFETY: a name is in the vector of entries.
        unsafe { sizer.allocation_at(address_of(self.keys().next()), self.capacity() * entry) };
        let repeats = self.len() - self.keys_len();
        if repeats != 0 {
            sizer.allocation(repeats.next_power_of_two().max(4) * size_of::<(T, [Option<usize>; 2])>());
            if BOXES_REPEATS {
                sizer.allocation(size_of::<(Vec<T>, Option<[u64; 2]>)>());
            }
        }
        sizer.items(self.keys());
        sizer.items(self.values());
    }
}

/// `http` and `https` are charged nothing.
impl HeapSize for Scheme {
    fn heap_size(&self, sizer: &mut Sizer) {
        if is_boxed(self) {
            sizer.allocation(FOUR_WORDS);
            sizer.shared_buffer(self.as_str().len());
        }
    }
}

fn is_boxed(scheme: &Scheme) -> bool {
    !matches!(scheme.as_str(), "http" | "https")
}

/// Charged its own length and a reference count, even if it is a slice of a whole URI.
impl HeapSize for Authority {
    fn heap_size(&self, sizer: &mut Sizer) {
        sizer.shared_buffer(self.as_str().len());
    }
}

/// Charged its own length and a reference count, even if it is a slice of a whole URI.
impl HeapSize for PathAndQuery {
    fn heap_size(&self, sizer: &mut Sizer) {
        sizer.shared_buffer(self.as_str().len());
    }
}

/// Charged as a [`HeaderValue`] of its text is. A fragment that the parser cut off is hidden.
impl HeapSize for Uri {
    fn heap_size(&self, sizer: &mut Sizer) {
        let path = self.path_and_query().map_or("", PathAndQuery::as_str);
        // For a missing path, or a URI of one character, the parser puts in static text.
        let has_path = path.len() > 1;
        let Some(authority) = self.authority().map(Authority::as_str) else {
            return sizer.shared_buffer(if has_path { path.len() } else { 0 });
        };
        let path_follows = authority.as_bytes().as_ptr_range().end == path.as_ptr();
        if has_path && !path_follows {
            // It was built from parts, each with a buffer of its own.
            sizer.items(self.scheme());
            sizer.shared_buffer(authority.len());
            return sizer.shared_buffer(path.len());
        }
        if self.scheme().is_some_and(is_boxed) {
            sizer.allocation(FOUR_WORDS);
        }
        let prefix = self.scheme_str().map_or(0, |scheme| scheme.len() + "://".len());
        sizer.shared_buffer(prefix + authority.len() + if path_follows { path.len() } else { 0 });
    }
}

/// Each part is charged on its own.
impl HeapSize for uri::Parts {
    fn heap_size(&self, sizer: &mut Sizer) {
        self.scheme.heap_size(sizer);
        self.authority.heap_size(sizer);
        self.path_and_query.heap_size(sizer);
    }
}

/// The extensions' table is charged, but not their values, whose types are hidden.
impl HeapSize for request::Parts {
    fn heap_size(&self, sizer: &mut Sizer) {
        self.method.heap_size(sizer);
        self.uri.heap_size(sizer);
        self.headers.heap_size(sizer);
        extensions_table(&self.extensions, sizer);
    }
}

/// The extensions' table is charged, but not their values, whose types are hidden.
impl HeapSize for response::Parts {
    fn heap_size(&self, sizer: &mut Sizer) {
        self.headers.heap_size(sizer);
        extensions_table(&self.extensions, sizer);
    }
}

/// The extensions' table is charged, but not their values, whose types are hidden.
impl<B: HeapSize> HeapSize for Request<B> {
    fn heap_size(&self, sizer: &mut Sizer) {
        self.method().heap_size(sizer);
        self.uri().heap_size(sizer);
        self.headers().heap_size(sizer);
        extensions_table(self.extensions(), sizer);
        self.body().heap_size(sizer);
    }
}

/// The extensions' table is charged, but not their values, whose types are hidden.
impl<B: HeapSize> HeapSize for Response<B> {
    fn heap_size(&self, sizer: &mut Sizer) {
        self.headers().heap_size(sizer);
        extensions_table(self.extensions(), sizer);
        self.body().heap_size(sizer);
    }
}

fn extensions_table(extensions: &Extensions, sizer: &mut Sizer) {
    if !extensions.is_empty() {
        sizer.allocation(FOUR_WORDS);
        sizer.allocation(hash_table_bytes(Layout::new::<(TypeId, Box<dyn Any>)>(), slots_for(extensions.len())));
    }
}
