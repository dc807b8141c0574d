//! A key's value: a short string, or an object that is changed in place.

use super::key::Key;
use super::list::List;
use super::long::{Loan, LongString};
use super::members::{Hash, Members, Set};
use super::sorted::SortedSet;
use super::word::{View, Word};
use crate::error::{Outcome, WRONG_TYPE};
use crate::number::parse_integer;
use parking_lot::RwLock;
use plimsoll::{HeapSize, Sizer};
use std::ops::{Deref, Range};

/// Redis's bound for the encoding that it calls `embstr`.
const LONGEST_EMBSTR: usize = 44;

/// A clone shares its object with the original: see [`Value::duplicate`].
///
/// The key's lock already keeps writers apart, so they wait for an object's only while it is measured or copied.
pub(crate) struct Value(Word<RwLock<Object>>);

// With the cache's own 24 bytes, an entry then fills the 48-byte size class exactly.
const _: () = assert!(size_of::<(Key, Value)>() == 24);

/// A stored string.
#[derive(Clone, Copy)]
pub(crate) enum Text<'a> {
    Short(&'a [u8]),
    Long(&'a LongString),
}

impl Text<'_> {
    pub(crate) fn lend(self, range: Range<usize>) -> Option<Loan> {
        if let Self::Long(string) = self { Some(string.lend(range)) } else { None }
    }
}

impl Deref for Text<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Short(bytes) => bytes,
            Self::Long(string) => string,
        }
    }
}

#[derive(Clone)]
pub(crate) enum Object {
    /// One of over 4096 bytes.
    String(LongString),
    Hash(Hash),
    Set(Set),
    List(List),
    SortedSet(SortedSet),
}

/// A type whose key exists only while it has elements.
pub(crate) trait Collection: Default {
    const TYPE_NAME: &str;

    fn within(object: &Object) -> Outcome<&Self>;
    fn within_mut(object: &mut Object) -> Outcome<&mut Self>;
    fn into_value(self) -> Value;
    fn count(&self) -> usize;
}

macro_rules! collections {
    ($($name:ident $type_name:literal),*) => {$(
        impl Collection for $name {
            const TYPE_NAME: &str = $type_name;

            fn within(object: &Object) -> Outcome<&Self> {
                if let Object::$name(collection) = object { Ok(collection) } else { Err(WRONG_TYPE) }
            }

            fn within_mut(object: &mut Object) -> Outcome<&mut Self> {
                if let Object::$name(collection) = object { Ok(collection) } else { Err(WRONG_TYPE) }
            }

            fn into_value(self) -> Value {
                Value::shared(Object::$name(self))
            }

            fn count(&self) -> usize {
                self.len()
            }
        }
    )*};
}

collections!(Hash "hash", Set "set", List "list", SortedSet "zset");

impl Value {
    #[inline]
    pub(crate) fn string(bytes: impl AsRef<[u8]> + Into<Vec<u8>>) -> Self {
        Word::bytes(bytes.as_ref()).map_or_else(|| Self::shared(Object::String(LongString::new(bytes.into()))), Self)
    }

    fn shared(object: Object) -> Self {
        Self(Word::shared(RwLock::new(object)))
    }

    pub(crate) fn duplicate(&self) -> Self {
        match self.0.view() {
            View::Bytes(bytes) => Self::string(bytes),
            View::Shared(object) => Self::shared(object.read().clone()),
        }
    }

    #[inline]
    pub(crate) fn object(&self) -> Outcome<&RwLock<Object>> {
        if let View::Shared(object) = self.0.view() { Ok(object) } else { Err(WRONG_TYPE) }
    }

    #[inline]
    pub(crate) fn with_text<R>(&self, read: impl FnOnce(Text) -> R) -> Outcome<R> {
        match self.0.view() {
            View::Bytes(bytes) => Ok(read(Text::Short(bytes))),
            View::Shared(object) => match &*object.read() {
                Object::String(string) => Ok(read(Text::Long(string))),
                _ => Err(WRONG_TYPE),
            },
        }
    }

    #[inline]
    pub(crate) fn with_string<R>(&self, read: impl FnOnce(&[u8]) -> R) -> Outcome<R> {
        self.with_text(|text| read(&text))
    }

    pub(crate) fn with<T: Collection, R>(&self, read: impl FnOnce(&T) -> R) -> Outcome<R> {
        T::within(&self.object()?.read()).map(read)
    }

    pub(crate) fn type_name(&self) -> &'static str {
        match self.object().map(RwLock::read).as_deref() {
            Err(_) | Ok(Object::String(_)) => "string",
            Ok(Object::Hash(_)) => Hash::TYPE_NAME,
            Ok(Object::Set(_)) => Set::TYPE_NAME,
            Ok(Object::List(_)) => List::TYPE_NAME,
            Ok(Object::SortedSet(_)) => SortedSet::TYPE_NAME,
        }
    }

    /// The name of Redis's nearest encoding.
    pub(crate) fn encoding(&self) -> &'static str {
        match self.0.view() {
            View::Bytes(bytes) if parse_integer(bytes).is_some() => "int",
            View::Bytes(bytes) if bytes.len() <= LONGEST_EMBSTR => "embstr",
            View::Bytes(_) => "raw",
            View::Shared(object) => match &*object.read() {
                Object::String(_) => "raw",
                Object::Hash(Members::Table(_)) | Object::Set(Members::Table(_)) => "hashtable",
                Object::List(List::Long(_)) => "quicklist",
                Object::SortedSet(SortedSet::Indexed(_)) => "skiplist",
                _ => "listpack",
            },
        }
    }
}

impl Clone for Value {
    fn clone(&self) -> Self {
        self.0.share().map_or_else(|| self.duplicate(), Self)
    }
}

impl HeapSize for Value {
    #[inline]
    fn heap_size(&self, sizer: &mut Sizer) {
        self.0.report_allocation(sizer);
        if let View::Shared(object) = self.0.view() {
            match &*object.read() {
                Object::String(string) => string.heap_size(sizer),
                Object::Hash(hash) => hash.heap_size(sizer),
                Object::Set(set) => set.heap_size(sizer),
                Object::List(list) => list.heap_size(sizer),
                Object::SortedSet(set) => set.heap_size(sizer),
            }
        }
    }
}
