//! Making a key from what it is looked up by.

use std::sync::Arc;

/// What a loading call can make its key from: whatever has [`ToOwned`], and also `str` and slices for keys that
/// hold them in a `Box` or an `Arc`.
///
/// ```
/// let sizes: plimsoll::Cache<std::sync::Arc<str>, usize> = plimsoll::Cache::with_max_entries(100);
/// assert_eq!(sizes.get_or_insert_with("logo", || 4), 4);
/// ```
pub trait ToKey<K> {
    /// A key that is [equivalent](crate::Equivalent) to `self`.
    fn to_key(&self) -> K;
}

impl<Q: ToOwned + ?Sized, K> ToKey<K> for Q
where
    Q: Conversion<Q::Owned, K>,
{
    #[inline]
    fn to_key(&self) -> K {
        self.convert()
    }
}

/// The compiler can tell these impls apart only if the owned form is a parameter. `Into` would do without them,
/// but then the type of an integer literal could no longer be inferred from the cache's.
#[diagnostic::on_unimplemented(
    message = "a key of type `{K}` cannot be made from `{Self}`",
    note = "pass a reference to the key itself, and give it `Clone`"
)]
pub trait Conversion<Owned, K> {
    fn convert(&self) -> K;
}

impl<Q: ToOwned<Owned = K> + ?Sized, K> Conversion<K, K> for Q {
    #[inline]
    fn convert(&self) -> K {
        self.to_owned()
    }
}

macro_rules! by_pointer {
    ($($pointer:ident),*) => {$(
        impl Conversion<String, $pointer<str>> for str {
            fn convert(&self) -> $pointer<str> {
                self.into()
            }
        }

        impl<T: Clone> Conversion<Vec<T>, $pointer<[T]>> for [T] {
            fn convert(&self) -> $pointer<[T]> {
                self.into()
            }
        }
    )*};
}

by_pointer!(Arc, Box);
