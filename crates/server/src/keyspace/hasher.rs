//! The databases' hash function. Keys come from the network, so it is SipHash-1-3 with a secret key, as in std. This
//! takes a key's bytes in one step, for half the instructions.

use siphasher::sip::SipHasher13;
use std::hash::{BuildHasher, Hasher};

#[derive(Clone, Copy)]
pub(crate) struct KeyHasher([u64; 2]);

impl KeyHasher {
    pub(super) fn random() -> Self {
        Self(rand::random())
    }
}

impl BuildHasher for KeyHasher {
    type Hasher = Self;

    #[inline]
    fn build_hasher(&self) -> Self {
        *self
    }
}

impl Hasher for KeyHasher {
    /// The hash takes the place of half the secret.
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0[0] = SipHasher13::new_with_keys(self.0[0], self.0[1]).hash(bytes);
    }

    /// A slice writes its length first, which SipHash covers anyway.
    #[inline]
    fn write_usize(&mut self, _: usize) {}

    #[inline]
    fn finish(&self) -> u64 {
        self.0[0]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    #[test]
    fn a_hash_depends_on_the_secret_and_the_length() {
        let hashes = [KeyHasher([1, 2]), KeyHasher([1, 3]), KeyHasher([2, 2])]
            .map(|hasher| (0..300).map(move |len| hasher.hash_one(&vec![0_u8; len][..])));
        assert_eq!(hashes.into_iter().flatten().collect::<HashSet<_>>().len(), 900);
    }
}
