//! Redis's data types as cache values. Each weighs itself in constant time.

mod blob;
mod chunked;
mod list;
mod members;
mod pack;
mod sorted;
mod table;
mod tree;

use crate::error::{Outcome, WRONG_TYPE};
use crate::number::parse_integer;
pub(crate) use blob::Blob;
pub(crate) use chunked::End;
pub(crate) use list::List;
pub(crate) use members::{Hash, Members, Nothing, Payload, Set};
use parking_lot::RwLock;
use plimsoll::{HeapSize, Sizer};
pub(crate) use sorted::SortedSet;
use std::sync::Arc;
pub(crate) use tree::Scored;

/// A longer string is changed in place, and renamed without a copy.
const LONGEST_PLAIN_STRING: usize = 4096;

/// Redis's bound for the encoding that it calls `embstr`.
const LONGEST_EMBSTR: usize = 44;

/// A clone shares its object with the original: see [`Value::duplicate`].
#[derive(Clone)]
pub(crate) enum Value {
    Plain(Box<[u8]>),
    /// The key's lock already keeps writers apart, so they wait for this one only while it is measured or copied.
    Shared(Arc<RwLock<Object>>),
}

// With a 24-byte key, an entry then fills the 64-byte size class exactly.
const _: () = assert!(size_of::<Value>() == 16);

#[derive(Clone)]
pub(crate) enum Object {
    String(Vec<u8>),
    Hash(Hash),
    Set(Set),
    List(List),
    SortedSet(SortedSet),
}

/// A type whose key exists only while it has elements.
pub(crate) trait Collection: Default {
    fn within(object: &Object) -> Outcome<&Self>;
    fn within_mut(object: &mut Object) -> Outcome<&mut Self>;
    fn into_value(self) -> Value;
    fn count(&self) -> usize;
}

macro_rules! collections {
    ($($name:ident),*) => {$(
        impl Collection for $name {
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

collections!(Hash, Set, List, SortedSet);

impl Value {
    #[inline]
    pub(crate) fn string(bytes: impl Into<Vec<u8>>) -> Self {
        let bytes = bytes.into();
        if bytes.len() > LONGEST_PLAIN_STRING { Self::shared(Object::String(bytes)) } else { Self::Plain(bytes.into()) }
    }

    fn shared(object: Object) -> Self {
        Self::Shared(Arc::new(RwLock::new(object)))
    }

    pub(crate) fn duplicate(&self) -> Self {
        self.object().map_or_else(|_| self.clone(), |object| Self::shared(object.read().clone()))
    }

    pub(crate) fn object(&self) -> Outcome<&RwLock<Object>> {
        if let Self::Shared(object) = self { Ok(object) } else { Err(WRONG_TYPE) }
    }

    #[inline]
    pub(crate) fn with_string<R>(&self, read: impl FnOnce(&[u8]) -> R) -> Outcome<R> {
        match self {
            Self::Plain(bytes) => Ok(read(bytes)),
            Self::Shared(object) => match &*object.read() {
                Object::String(bytes) => Ok(read(bytes)),
                _ => Err(WRONG_TYPE),
            },
        }
    }

    pub(crate) fn with<T: Collection, R>(&self, read: impl FnOnce(&T) -> R) -> Outcome<R> {
        T::within(&self.object()?.read()).map(read)
    }

    pub(crate) fn type_name(&self) -> &'static str {
        match self.object().map(RwLock::read).as_deref() {
            Err(_) | Ok(Object::String(_)) => "string",
            Ok(Object::Hash(_)) => "hash",
            Ok(Object::Set(_)) => "set",
            Ok(Object::List(_)) => "list",
            Ok(Object::SortedSet(_)) => "zset",
        }
    }

    /// The name of Redis's nearest encoding.
    pub(crate) fn encoding(&self) -> &'static str {
        match self {
            Self::Plain(bytes) if parse_integer(bytes).is_some() => "int",
            Self::Plain(bytes) if bytes.len() <= LONGEST_EMBSTR => "embstr",
            Self::Plain(_) => "raw",
            Self::Shared(object) => match &*object.read() {
                Object::String(_) => "raw",
                Object::Hash(Members::Table(_)) | Object::Set(Members::Table(_)) => "hashtable",
                Object::List(List::Long(_)) => "quicklist",
                Object::SortedSet(SortedSet::Indexed(_)) => "skiplist",
                _ => "listpack",
            },
        }
    }
}

impl HeapSize for Value {
    #[inline]
    fn heap_size(&self, sizer: &mut Sizer) {
        match self {
            Self::Plain(bytes) => bytes.heap_size(sizer),
            Self::Shared(object) => {
                // An `Arc` keeps its two counts beside the contents.
                sizer.allocation(size_of::<([usize; 2], RwLock<Object>)>());
                match &*object.read() {
                    Object::String(bytes) => bytes.heap_size(sizer),
                    Object::Hash(hash) => hash.heap_size(sizer),
                    Object::Set(set) => set.heap_size(sizer),
                    Object::List(list) => list.heap_size(sizer),
                    Object::SortedSet(set) => set.heap_size(sizer),
                }
            }
        }
    }
}
