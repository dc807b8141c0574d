//! The removals that have been sealed, and that the listener has yet to hear of.

use crate::sync::Mutex;
use std::collections::HashMap;

/// Whose removal an item stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    /// Some bits of a key's hash. Keys that share them only wait for one another's removals.
    Key(u32),
    Everyone,
}

#[derive(Default)]
pub(crate) struct Unheard(Mutex<HashMap<Subject, usize, foldhash::fast::RandomState>>);

impl Unheard {
    pub(super) fn add(&self, subjects: impl Iterator<Item = Subject>) {
        let mut counts = self.0.lock();
        subjects.for_each(|subject| *counts.entry(subject).or_default() += 1);
    }

    /// The lock orders what the listener did before a later [`concerns`](Self::concerns) that says no.
    pub(super) fn remove(&self, subjects: Vec<Subject>) {
        let mut counts = self.0.lock();
        for subject in subjects {
            if let Some(count) = counts.remove(&subject).filter(|&count| count > 1) {
                counts.insert(subject, count - 1);
            }
        }
        if counts.len() < counts.capacity() / 8 {
            counts.shrink_to_fit();
        }
    }

    pub(super) fn concerns(&self, subjects: [Subject; 2]) -> bool {
        let counts = self.0.lock();
        subjects.iter().any(|subject| counts.contains_key(subject))
    }
}
