//! The flags of `notify-keyspace-events`.

use std::ops::BitOr;

/// Which events are published, and on which channels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Events(u32);

/// A letter for each bit, in the order of `CONFIG GET`. Those with no constant select nothing here.
const LETTERS: &[u8] = b"g$lshzxetdanocKEmSTIV";

impl Events {
    pub(crate) const KEYSPACE: Self = Self::of(b"K");
    pub(crate) const KEYEVENT: Self = Self::of(b"E");
    pub(crate) const GENERIC: Self = Self::of(b"g");
    pub(crate) const STRING: Self = Self::of(b"$");
    pub(crate) const LIST: Self = Self::of(b"l");
    pub(crate) const SET: Self = Self::of(b"s");
    pub(crate) const HASH: Self = Self::of(b"h");
    pub(crate) const SORTED_SET: Self = Self::of(b"z");
    pub(crate) const EXPIRED: Self = Self::of(b"x");
    pub(crate) const EVICTED: Self = Self::of(b"e");
    pub(crate) const MISS: Self = Self::of(b"m");
    pub(crate) const NEW: Self = Self::of(b"n");
    /// What `A` stands for in Redis 7.4, and in later versions.
    const ALL: Self = Self::of(b"g$lshzxetd");
    const ALL_LATER: Self = Self::of(b"g$lshzxetda");

    const fn of(mut letters: &[u8]) -> Self {
        let mut bits = 0;
        while let [letter, rest @ ..] = letters {
            let mut index = 0;
            while LETTERS[index] != *letter {
                index += 1;
            }
            (bits, letters) = (bits | 1 << index, rest);
        }
        Self(bits)
    }

    #[inline]
    pub(crate) const fn from_bits(bits: u32) -> Self {
        Self(bits)
    }

    #[inline]
    pub(crate) const fn bits(self) -> u32 {
        self.0
    }

    #[inline]
    pub(crate) const fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    #[inline]
    pub(crate) const fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub(super) fn parse(letters: &[u8]) -> Option<Self> {
        letters.iter().try_fold(Self::default(), |events, &letter| match letter {
            b'A' => Some(events | Self::ALL_LATER),
            _ => LETTERS.contains(&letter).then(|| events | Self::of(&[letter])),
        })
    }

    /// The shortest spelling that selects the same events.
    pub(super) fn letters(self) -> String {
        let (all, rest) = if self.contains(Self::ALL) { ("A", Self(self.0 & !Self::ALL_LATER.0)) } else { ("", self) };
        let rest = LETTERS.iter().filter(|&&letter| rest.contains(Self::of(&[letter])));
        all.chars().chain(rest.map(|&letter| char::from(letter))).collect()
    }

    /// Beside `A`, Redis's `CONFIG GET` leaves out three flags that are still in force.
    pub(super) fn reported(self) -> Self {
        if self.contains(Self::ALL) { Self(self.0 & !Self::of(b"noc").0) } else { self }
    }
}

impl BitOr for Events {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
