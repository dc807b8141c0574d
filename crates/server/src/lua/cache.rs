//! The compiled scripts, bounded in number and in bytes.

use super::sha::Sha;
use super::shebang::Flags;
use crate::error::{Error, Outcome};
use foldhash::HashMap;
use mlua::RegistryKey;

const MOST_EVICTABLE: usize = 500;

pub(super) struct Script {
    /// Not a `Function`, since mlua has room for only 8,000 of those and all other live values.
    pub(super) function: RegistryKey,
    pub(super) flags: Flags,
    pub(super) bytes: usize,
}

#[derive(Default)]
pub(super) struct Cache {
    kept: HashMap<Sha, Script>,
    kept_bytes: usize,
    /// Each with the time of its last use.
    evictable: HashMap<Sha, (Script, u64)>,
    evictable_bytes: usize,
    clock: u64,
    evictions: u64,
}

impl Cache {
    pub(super) fn get(&self, sha: Sha) -> Option<&Script> {
        self.kept.get(&sha).or_else(|| self.evictable.get(&sha).map(|(script, _)| script))
    }

    pub(super) fn touch(&mut self, sha: Sha) -> Option<&Script> {
        let Some((script, used)) = self.evictable.get_mut(&sha) else { return self.kept.get(&sha) };
        self.clock += 1;
        *used = self.clock;
        Some(script)
    }

    /// An evictable script is let in even if it alone goes past `share`, so that EVAL always works.
    pub(super) fn insert(&mut self, sha: Sha, script: Script, is_kept: bool, share: usize) -> Outcome {
        if is_kept {
            self.check_room(script.bytes, share)?;
        }
        while self.bytes() + script.bytes > share || !is_kept && self.evictable.len() >= MOST_EVICTABLE {
            let Some((&oldest, _)) = self.evictable.iter().min_by_key(|(_, (_, used))| *used) else { break };
            self.take_evictable(oldest);
            self.evictions += 1;
        }
        if is_kept {
            self.kept_bytes += script.bytes;
            self.kept.insert(sha, script);
        } else {
            self.clock += 1;
            self.evictable_bytes += script.bytes;
            self.evictable.insert(sha, (script, self.clock));
        }
        Ok(())
    }

    /// Exempts a cached script from eviction.
    pub(super) fn keep(&mut self, sha: Sha, share: usize) -> Outcome {
        if let Some((script, _)) = self.evictable.get(&sha) {
            self.check_room(script.bytes, share)?;
        }
        self.take_evictable(sha).map_or(Ok(()), |script| self.insert(sha, script, true, share))
    }

    fn check_room(&self, bytes: usize, share: usize) -> Outcome {
        if self.kept_bytes + bytes <= share {
            return Ok(());
        }
        Err(Error::new(format!(
            "OOM the script does not fit in the script cache, which holds {share} bytes. SCRIPT FLUSH empties it."
        )))
    }

    fn take_evictable(&mut self, sha: Sha) -> Option<Script> {
        let (script, _) = self.evictable.remove(&sha)?;
        self.evictable_bytes -= script.bytes;
        Some(script)
    }

    pub(super) fn clear(&mut self) {
        *self = Self { evictions: self.evictions, ..Self::default() };
    }

    pub(super) fn len(&self) -> usize {
        self.kept.len() + self.evictable.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.kept_bytes + self.evictable_bytes
    }

    pub(super) fn evictions(&self) -> u64 {
        self.evictions
    }
}
