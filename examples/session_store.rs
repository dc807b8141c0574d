//! A session store under `volatile-lru`. Guests' sessions have a TTL, so they may be evicted.
//! Members' sessions have none, so they never are: when only those are left, writes are refused.

use plimsoll::{Cache, Clock, InsertOptions, Policy, Rejected};
use std::time::Duration;

const LIMIT: u64 = 1 << 20;
const GUEST_TTL: Duration = Duration::from_secs(30 * 60);

struct Sessions(Cache<u64, String>);

impl Sessions {
    fn new(clock: Clock) -> Self {
        let builder = Cache::builder().max_memory(LIMIT).policy(Policy::VolatileLru).clock(clock);
        Self(builder.build().expect("the settings are valid"))
    }

    fn open_as_guest(&self, id: u64) -> Result<(), Rejected> {
        self.0.insert_with_ttl(id, " ".repeat(500), GUEST_TTL)
    }

    /// Says whether there was a guest's session to make a member's.
    fn sign_in(&self, id: u64) -> bool {
        self.0.persist(&id)
    }

    /// Changes a session's data, but not when it ends. One that has ended stays ended.
    fn save(&self, id: u64, data: String) -> Result<(), Rejected> {
        self.0.insert_with_options(id, data, InsertOptions::default().if_present().keep_ttl()).map(drop)
    }

    fn data(&self, id: u64) -> Option<String> {
        self.0.get(&id)
    }

    fn close(&self, id: u64) {
        self.0.remove(&id);
    }

    /// Signs members in until there is no room for another.
    fn fill_with_members(&self, first_id: u64) -> Rejected {
        let join = |id| self.open_as_guest(id).map(|()| self.sign_in(id));
        (first_id..).find_map(|id| join(id).err()).expect("the limit comes before the last id")
    }
}

fn main() -> Result<(), Rejected> {
    let sessions = Sessions::new(Clock::system());
    sessions.open_as_guest(0)?;
    sessions.sign_in(0);
    sessions.save(0, "basket: 3 items".to_owned())?;
    (1..10_000).try_for_each(|id| sessions.open_as_guest(id))?;
    println!("{} guests were evicted, and the member still has {:?}", sessions.0.stats().evicted, sessions.data(0));
    sessions.close(0);

    let refusal = sessions.fill_with_members(10_000);
    println!("with {} members: {refusal}", sessions.0.len());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use plimsoll::RejectReason;

    #[test]
    fn a_crowd_evicts_only_idle_guests() {
        let sessions = Sessions::new(Clock::manual());
        let (member, active, idle) = (0, 1, 2);
        (0..3).for_each(|id| sessions.open_as_guest(id).unwrap());
        assert!(sessions.sign_in(member));
        for id in 3..10_000 {
            sessions.open_as_guest(id).unwrap();
            assert!(sessions.data(active).is_some());
        }
        assert!(sessions.data(member).is_some() && sessions.data(idle).is_none());
        assert!(sessions.0.stats().used_memory <= LIMIT);
    }

    #[test]
    fn saving_neither_extends_nor_revives_a_session() {
        let clock = Clock::manual();
        let sessions = Sessions::new(clock.clone());
        sessions.open_as_guest(1).unwrap();
        for expected in [Some("saved"), None] {
            clock.advance(GUEST_TTL / 2);
            sessions.save(1, "saved".to_owned()).unwrap();
            assert_eq!(sessions.data(1).as_deref(), expected);
        }
    }

    #[test]
    fn a_store_full_of_members_refuses_newcomers_and_loses_nobody() {
        let sessions = Sessions::new(Clock::manual());
        assert_eq!(sessions.fill_with_members(0).reason(), RejectReason::NoVolatileKeys);
        assert_eq!(sessions.0.stats().evicted, 0);
        (0..100).for_each(|id| sessions.close(id));
        sessions.open_as_guest(u64::MAX).unwrap();
    }
}
