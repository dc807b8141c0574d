//! How values become the bytes of a Redis string, and back.

use plimsoll::HeapSize;
use std::borrow::Cow;
use std::sync::Arc;

/// Why a [`Codec`] failed. It becomes the source of an [`Error`](crate::Error) that names the key.
pub type CodecError = Box<dyn std::error::Error + Send + Sync>;

/// Converts between values and the bytes that Redis holds.
///
/// A value is decoded once for each fetch, and local hits share the result.
///
/// ```
/// use plimsoll_near::{Codec, CodecError};
/// use std::{borrow::Cow, sync::Arc};
///
/// /// Counters as `INCR` writes them.
/// struct Decimal;
///
/// impl Codec for Decimal {
///     type Value = i64;
///
///     fn encode<'a>(&self, value: &'a i64) -> Result<Cow<'a, [u8]>, CodecError> {
///         Ok(value.to_string().into_bytes().into())
///     }
///
///     fn decode(&self, bytes: &[u8]) -> Result<Arc<i64>, CodecError> {
///         Ok(Arc::new(str::from_utf8(bytes)?.parse()?))
///     }
/// }
/// assert_eq!(*Decimal.decode(b"42").unwrap(), 42);
/// ```
pub trait Codec: Send + Sync + 'static {
    /// The decoded value. Its [`HeapSize`] is charged to the local limit.
    type Value: HeapSize + Send + Sync + ?Sized + 'static;

    /// The bytes to store for `value`.
    ///
    /// # Errors
    /// If the value has no encoding.
    fn encode<'a>(&self, value: &'a Self::Value) -> Result<Cow<'a, [u8]>, CodecError>;

    /// The value that `bytes` stand for.
    ///
    /// # Errors
    /// If they stand for none.
    fn decode(&self, bytes: &[u8]) -> Result<Arc<Self::Value>, CodecError>;
}

/// Values are `[u8]`, stored as they are.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bytes;

impl Codec for Bytes {
    type Value = [u8];

    fn encode<'a>(&self, value: &'a [u8]) -> Result<Cow<'a, [u8]>, CodecError> {
        Ok(value.into())
    }

    fn decode(&self, bytes: &[u8]) -> Result<Arc<[u8]>, CodecError> {
        Ok(bytes.into())
    }
}

/// Values are `str`, stored as UTF-8.
#[derive(Clone, Copy, Debug, Default)]
pub struct Utf8;

impl Codec for Utf8 {
    type Value = str;

    fn encode<'a>(&self, value: &'a str) -> Result<Cow<'a, [u8]>, CodecError> {
        Ok(value.as_bytes().into())
    }

    fn decode(&self, bytes: &[u8]) -> Result<Arc<str>, CodecError> {
        Ok(str::from_utf8(bytes)?.into())
    }
}

#[cfg(feature = "json")]
pub use json::Json;

#[cfg(feature = "json")]
mod json {
    use super::{Arc, Codec, CodecError, Cow, HeapSize};
    use serde::{Serialize, de::DeserializeOwned};
    use std::fmt;
    use std::marker::PhantomData;

    /// Values are `T`, stored as JSON. Text nested 128 deep or more does not decode.
    pub struct Json<T>(PhantomData<fn() -> T>);

    impl<T> Json<T> {
        /// The codec.
        pub const fn new() -> Self {
            Self(PhantomData)
        }
    }

    impl<T> Default for Json<T> {
        fn default() -> Self {
            Self::new()
        }
    }

    impl<T> fmt::Debug for Json<T> {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("Json")
        }
    }

    impl<T: Serialize + DeserializeOwned + HeapSize + Send + Sync + 'static> Codec for Json<T> {
        type Value = T;

        fn encode<'a>(&self, value: &'a T) -> Result<Cow<'a, [u8]>, CodecError> {
            Ok(serde_json::to_vec(value)?.into())
        }

        fn decode(&self, bytes: &[u8]) -> Result<Arc<T>, CodecError> {
            Ok(Arc::new(serde_json::from_slice(bytes)?))
        }
    }
}
