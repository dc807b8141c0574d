//! What a shard publishes, for statistics and for the choice of a victim shard.

use crate::clock::NEVER;
use crate::ledger::Usage;
use crate::policy::{Access, Facts};
use crate::settings::Scope;
use crate::sync::RelaxedU64;

/// Written only under the shard's lock.
#[derive(Debug)]
#[repr(C, align(64))]
pub(crate) struct ShardStats {
    // The first line stays still while a full cache exchanges like for like.
    pub(crate) entries: RelaxedU64,
    pub(crate) volatile_entries: RelaxedU64,
    /// Entries and table.
    pub(crate) bytes: RelaxedU64,
    pub(crate) volatile_bytes: RelaxedU64,
    /// No entry is due before this.
    pub(crate) earliest: RelaxedU64,
    pub(crate) expired: RelaxedU64,
    _line: [u64; 2],
    pub(crate) evicted: RelaxedU64,
    pub(crate) evicted_bytes: RelaxedU64,
    /// The facts of a candidate as cold as the shard has: facts, as a score could go stale.
    /// A torn pair only misleads one choice.
    /// The access word, with the charge above it.
    hint_access: RelaxedU64,
    hint_deadline: RelaxedU64,
}

const NO_HINT: u64 = u64::MAX;

impl Default for ShardStats {
    fn default() -> Self {
        Self {
            entries: RelaxedU64::default(),
            volatile_entries: RelaxedU64::default(),
            bytes: RelaxedU64::default(),
            volatile_bytes: RelaxedU64::default(),
            earliest: RelaxedU64::new(NEVER),
            expired: RelaxedU64::default(),
            _line: [0; 2],
            evicted: RelaxedU64::default(),
            evicted_bytes: RelaxedU64::default(),
            hint_access: RelaxedU64::new(NO_HINT),
            hint_deadline: RelaxedU64::default(),
        }
    }
}

impl ShardStats {
    /// How many entries `scope` covers.
    #[inline]
    pub(crate) fn candidates(&self, scope: Scope) -> u64 {
        match scope {
            Scope::Nothing => 0,
            Scope::Volatile => self.volatile_entries.get(),
            Scope::AllKeys => self.entries.get(),
        }
    }

    /// What would be left after evicting all that `scope` covers. An empty table takes nothing.
    pub(crate) fn beyond_eviction(&self, scope: Scope) -> Usage {
        let entries = self.entries.get().saturating_sub(self.candidates(scope));
        let evictable = if scope == Scope::Volatile { self.volatile_bytes.get() } else { 0 };
        Usage { bytes: if entries == 0 { 0 } else { self.bytes.get().saturating_sub(evictable) }, entries }
    }

    /// `None` if somebody must look.
    #[inline]
    pub(crate) fn hint(&self) -> Option<Facts> {
        let word = Some(self.hint_access.get()).filter(|&word| word != NO_HINT)?;
        Some(Facts {
            access: Access(word as u32),
            charge: f32::from_bits((word >> 32) as u32),
            deadline: self.hint_deadline.get(),
        })
    }

    #[inline]
    pub(super) fn set_hint(&self, facts: Facts) {
        self.hint_access.set(u64::from(facts.charge.to_bits()) << 32 | u64::from(facts.access.0));
        self.hint_deadline.set(facts.deadline);
    }

    #[inline]
    pub(crate) fn forget_hint(&self) {
        self.hint_access.publish(NO_HINT);
    }
}
