//! A miniature's entries: a table of fixed size with linear probing, so that its memory is known in advance.

use crate::policy::{Access, scramble};
use crate::tap::{KeyId, Outline, Steps};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Slot {
    /// The default in a free slot.
    pub(super) key: KeyId,
    pub(super) outline: Outline,
    pub(super) access: Access,
    /// When its TTL ends; and when it expires unless it is used first.
    pub(super) deadline: Steps,
    pub(super) due: Steps,
}

impl Slot {
    fn is_free(&self) -> bool {
        self.key == KeyId::default()
    }
}

pub(super) struct Slots {
    slots: Box<[Slot]>,
    len: usize,
}

/// One of `count` places, by the top half of the scrambled key. The bottom half makes its ghost.
pub(super) fn place(key: KeyId, count: usize) -> usize {
    (((scramble(key.0) >> 32) * count as u64) >> 32) as usize
}

impl Slots {
    pub(super) fn new(capacity: usize) -> Self {
        Self { slots: vec![Slot::default(); capacity].into(), len: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn capacity(&self) -> usize {
        self.slots.len()
    }

    /// Past this, probes get long.
    pub(super) fn is_full(&self) -> bool {
        self.len * 8 >= self.capacity() * 7
    }

    pub(super) fn after(&self, index: usize) -> usize {
        if index + 1 == self.capacity() { 0 } else { index + 1 }
    }

    pub(super) fn get(&self, index: usize) -> Option<&Slot> {
        Some(&self.slots[index]).filter(|slot| !slot.is_free())
    }

    /// The key's slot, or else the free one that it would take.
    fn probe(&self, key: KeyId) -> usize {
        let mut index = place(key, self.capacity());
        while self.get(index).is_some_and(|slot| slot.key != key) {
            index = self.after(index);
        }
        index
    }

    pub(super) fn find(&mut self, key: KeyId) -> Option<&mut Slot> {
        Some(&mut self.slots[self.probe(key)]).filter(|slot| !slot.is_free())
    }

    /// The key is absent, and the table is not full.
    pub(super) fn insert(&mut self, slot: Slot) {
        self.slots[self.probe(slot.key)] = slot;
        self.len += 1;
    }

    /// Later entries move back into the gap, so there are no tombstones.
    pub(super) fn remove(&mut self, key: KeyId) -> Option<Slot> {
        let mut gap = self.probe(key);
        let removed = *self.get(gap)?;
        let mut index = self.after(gap);
        while let Some(&slot) = self.get(index) {
            let steps_to = |from: usize| if from <= index { index - from } else { index + self.capacity() - from };
            if steps_to(place(slot.key, self.capacity())) >= steps_to(gap) {
                (self.slots[gap], gap) = (slot, index);
            }
            index = self.after(index);
        }
        self.slots[gap] = Slot::default();
        self.len -= 1;
        Some(removed)
    }

    /// `goes` may be asked twice about an entry that it keeps.
    pub(super) fn remove_where(&mut self, mut goes: impl FnMut(&Slot) -> bool) {
        for index in 0..self.capacity() {
            while let Some(&slot) = self.get(index).filter(|slot| goes(slot)) {
                self.remove(slot.key);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};
    use std::collections::BTreeSet;

    #[test]
    fn it_holds_what_a_set_would_through_removals_of_both_kinds() {
        let (mut slots, mut model, mut rng) = (Slots::new(24), BTreeSet::new(), SmallRng::seed_from_u64(1));
        for step in 0..20_000 {
            let key = KeyId(rng.random_range(1..45));
            if step % 50 == 0 {
                slots.remove_where(|slot| slot.key.0 % 3 == key.0 % 3);
                model.retain(|held| held % 3 != key.0 % 3);
            } else if model.remove(&key.0) {
                assert_eq!(slots.remove(key).map(|slot| slot.key), Some(key));
            } else if !slots.is_full() {
                slots.insert(Slot { key, ..Slot::default() });
                model.insert(key.0);
            }
            let held: BTreeSet<_> = (1..45).filter(|&key| slots.find(KeyId(key)).is_some()).collect();
            assert_eq!((&held, slots.len()), (&model, model.len()), "step {step}");
        }
    }
}
