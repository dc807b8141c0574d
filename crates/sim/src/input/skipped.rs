//! Counting what a trace holds that is not replayed.

use crate::units::{grouped, quoted};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// This many names are kept, and the commonest few are shown.
const MAX_NAMES: usize = 1000;
const SHOWN_NAMES: usize = 8;

#[derive(Default)]
pub(super) struct Skipped(BTreeMap<Vec<u8>, u64>);

impl Skipped {
    pub(super) fn count(&mut self, name: &[u8]) {
        let is_named = self.0.len() < MAX_NAMES || self.0.contains_key(name);
        *self.0.entry(if is_named { name } else { b"other" }.to_vec()).or_default() += 1;
    }

    pub(super) fn note(self, what: &str) -> Option<String> {
        let mut counts = Vec::from_iter(self.0);
        counts.sort_by_key(|&(_, count)| Reverse(count));
        let shown =
            counts.iter().take(SHOWN_NAMES).map(|(name, count)| format!("{} {}", grouped(*count), quoted(name)));
        let shown = shown.collect::<Vec<_>>().join(", ");
        let more = if counts.len() > SHOWN_NAMES { " and others" } else { "" };
        (!counts.is_empty()).then(|| format!("{what} not replayed: {shown}{more}"))
    }
}
