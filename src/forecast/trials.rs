//! The set of miniatures, and what each request does to them.

use super::fills::{Fills, Miniatures};
use super::miniature::Miniature;
use crate::budget_state::BudgetState;
use crate::clock::Nanos;
use crate::heap::size_class;
use crate::ledger::Usage;
use crate::policy::scramble;
use crate::settings::Ranking;
use crate::tap::{KeyId, Kind, Outline, Request, Steps};

/// The multiples of the limit at which the present policy is tried. The first is the real cache's *likeness*.
const MULTIPLES: [f64; 5] = [1.0, 0.25, 0.5, 2.0, 4.0];

/// The rankings that are tried at the present limit.
const RANKINGS: [Ranking; 3] = [Ranking::Lru, Ranking::Lfu, Ranking::Adaptive];

pub(super) const TRIALS: usize = MULTIPLES.len() + RANKINGS.len();
const _: () = assert!(TRIALS <= Miniatures::BITS as usize);

/// By chance, the likeness may hold this much less than its share of the real bytes.
const CHANCE_SHORTFALL: f64 = 1.25;

pub(super) struct Trials {
    /// Those of [`MULTIPLES`], and then of the [`RANKINGS`] other than the present one.
    miniatures: Vec<Miniature>,
    /// Which of them makes each trial.
    makers: [usize; TRIALS],
    /// All that they may allocate.
    pub(super) bytes: u64,
    /// Keys whose hashes are below this are followed.
    pub(super) threshold: u64,
    /// The real bytes that no followed key stands for: values that are too few to be among them, or too big for a
    /// miniature. They are taken to stay at any limit.
    unseen_bytes: u64,
    fills: Fills,
    sifts: u64,
}

impl Trials {
    /// The largest that fit in `allowed` bytes. They follow no keys yet.
    pub(super) fn new(real: &BudgetState, allowed: u64) -> Self {
        let present = real.settings.policy();
        let mut plans = MULTIPLES.map(|multiple| (present, multiple)).to_vec();
        let makers = std::array::from_fn(|trial| match trial.checked_sub(MULTIPLES.len()) {
            None => trial,
            Some(other) if present.ranked_by(RANKINGS[other]) == present => 0,
            Some(other) => {
                plans.push((present.ranked_by(RANKINGS[other]), 1.0));
                plans.len() - 1
            }
        });
        let slots = |unit: usize, multiple: f64| (unit as f64 * multiple) as usize;
        let bytes = |unit| {
            let each = plans.iter().map(|&(_, multiple)| Miniature::bytes(slots(unit, multiple)));
            size_class(plans.len() * size_of::<Miniature>()) + each.sum::<u64>()
        };
        let unit = (2..256).map(|step| step * 16).rfind(|&unit| bytes(unit) <= allowed).unwrap_or(32);
        let build = |&(policy, multiple): &_| Miniature::new(real, policy, multiple, slots(unit, multiple));
        let miniatures = plans.iter().map(build).collect();
        Self { miniatures, makers, bytes: bytes(unit), threshold: 0, unseen_bytes: 0, fills: Fills::new(), sifts: 0 }
    }

    pub(super) fn share_followed(&self) -> f64 {
        self.threshold as f64 / u64::MAX as f64
    }

    /// Raises the threshold at the start, and when the real cache has far fewer entries than it had.
    pub(super) fn follow_more_if_few(&mut self, real: &BudgetState) {
        let affordable = u64::MAX / real.ledger.live().entries.max(1);
        let affordable = affordable.saturating_mul(self.miniatures[0].capacity() as u64);
        if affordable / 16 > self.threshold {
            (self.threshold, self.unseen_bytes) = (affordable, 0);
            self.set_limits(real);
        }
    }

    fn follow_fewer_if_crowded(&mut self, real: &BudgetState) {
        while self.miniatures.iter().any(Miniature::is_crowded) {
            self.threshold -= self.threshold.div_ceil(16);
            self.miniatures
                .iter_mut()
                .for_each(|miniature| miniature.remove_where(|slot| slot.key.0 >= self.threshold));
            self.set_limits(real);
        }
    }

    /// For when the miniatures are up to date.
    pub(super) fn measure_unseen(&mut self, real: &BudgetState) {
        let seen = self.miniatures[0].usage().bytes as f64 / self.share_followed() * CHANCE_SHORTFALL;
        self.unseen_bytes = real.ledger.live().bytes.saturating_sub(real.fixed_bytes.get()).saturating_sub(seen as u64);
    }

    fn set_limits(&mut self, real: &BudgetState) {
        let (share, limit) = (self.share_followed(), real.ledger.limit());
        for miniature in &mut self.miniatures {
            let scaled =
                |limit: u64, taken: u64| ((limit as f64 * miniature.multiple - taken as f64) * share).round() as u64;
            let bytes = scaled(limit.bytes, real.fixed_bytes.get() + self.unseen_bytes);
            miniature.set_limit(Usage { bytes, entries: scaled(limit.entries, 0) });
        }
    }

    /// Moves on from the time `before` to `time`, which is `now` in steps, and to the real limits as they are.
    pub(super) fn advance(&mut self, real: &BudgetState, before: Nanos, time: Nanos, now: Steps) {
        self.miniatures.iter_mut().for_each(|miniature| miniature.advance(before, time, now));
        self.set_limits(real);
    }

    /// Takes in an entry that the real cache had before its key was followed.
    pub(super) fn adopt(&mut self, real: &BudgetState, key: KeyId, outline: Outline) {
        self.follow_fewer_if_crowded(real);
        if key.0 < self.threshold {
            let having = self.each(|miniature| miniature.contains(key));
            self.write(key, outline, having);
        }
    }

    /// For a lookup of a followed key, says in which trials it hit.
    pub(super) fn replay(
        &mut self,
        real: &BudgetState,
        Request { kind, key, outline }: Request,
    ) -> Option<[bool; TRIALS]> {
        self.follow_fewer_if_crowded(real);
        match kind {
            Kind::Clear => {
                self.miniatures.iter_mut().for_each(|it| it.remove_where(|slot| slot.key.cache() == key.cache()))
            }
            Kind::Sift => self.sift(key.cache(), outline.charge),
            _ if key.0 >= self.threshold => {}
            Kind::Remove => _ = self.each(|miniature| miniature.remove(key).is_some()),
            Kind::Write => {
                let spared = self.fills.note_write(key, outline.ttl != Steps::MAX);
                self.write(key, outline, spared);
            }
            Kind::Hit | Kind::Miss => {
                let hit_in = self.look_up(key, (kind == Kind::Hit).then_some(outline));
                return Some(self.makers.map(|maker| hit_in >> maker & 1 != 0));
            }
        }
        None
    }

    /// Returns those for which `act` was true.
    fn each(&mut self, mut act: impl FnMut(&mut Miniature) -> bool) -> Miniatures {
        (0..)
            .zip(&mut self.miniatures)
            .fold(0, |set, (index, miniature)| set | Miniatures::from(act(miniature)) << index)
    }

    fn write(&mut self, key: KeyId, outline: Outline, spared: Miniatures) {
        let written = (0..).zip(&mut self.miniatures).filter(|(index, _)| spared >> index & 1 == 0);
        written.for_each(|(_, miniature)| miniature.write(key, outline));
    }

    /// `real` is the real cache's entry, if it had one.
    fn look_up(&mut self, key: KeyId, real: Option<Outline>) -> Miniatures {
        // A miniature's outline has the whole TTL, and the real one's only what is left.
        let mut ttl = 0;
        let hit_in = self.each(|miniature| miniature.read(key).inspect(|known| ttl = ttl.max(known.ttl)).is_some());
        match real {
            Some(real) if self.fills.are_usual() => self.write(key, Outline { ttl: ttl.max(real.ttl), ..real }, hit_in),
            Some(_) => {}
            None => self.fills.note_miss(key, hit_in),
        }
        hit_in
    }

    /// The predicate has not seen the keys that the real cache lacked. It is taken to refuse the same share of them.
    fn sift(&mut self, cache: u8, share: f32) {
        self.sifts += 1;
        let is_refused = |key: KeyId| (scramble(key.0 ^ scramble(self.sifts)) as f32) < share * u64::MAX as f32;
        let (likeness, others) = self.miniatures.split_first_mut().expect("there are several");
        for miniature in others {
            miniature
                .remove_where(|slot| slot.key.cache() == cache && is_refused(slot.key) && !likeness.contains(slot.key));
        }
    }
}
