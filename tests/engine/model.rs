//! Seeded runs of random calls, each checked against a plain map.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::time::{Duration, SystemTime};

use plimsoll::{Cache, Clock, HeapSize, InsertOptions, Op, Policy, RejectReason, Sizer, Ttl, Written};
use rand::prelude::*;

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Value {
    version: u64,
    bytes: u64,
}

impl HeapSize for Value {
    fn heap_size(&self, sizer: &mut Sizer) {
        sizer.total(self.bytes, 1);
    }
}

#[derive(Clone, Copy)]
struct Row {
    value: Value,
    deadline: Option<SystemTime>,
    idle_time: Option<Duration>,
    used_at: SystemTime,
    refresh_at: SystemTime,
    failed_refreshes: u32,
}

/// A sixteenth of it is below the least back-off.
const REFRESH_AFTER: Duration = Duration::from_millis(15);
const FIRST_BACK_OFF: Duration = Duration::from_millis(10);

impl Row {
    fn new(value: Value, deadline: Option<SystemTime>, idle_time: Option<Duration>, now: SystemTime) -> Self {
        Self { value, deadline, idle_time, used_at: now, refresh_at: now + REFRESH_AFTER, failed_refreshes: 0 }
    }

    fn is_volatile(&self) -> bool {
        self.deadline.is_some() || self.idle_time.is_some()
    }

    fn is_live(&self, now: SystemTime) -> bool {
        [self.deadline, self.idle_time.map(|idle| self.used_at + idle)].into_iter().flatten().all(|end| end > now)
    }
}

fn is_pinned(value: &Value) -> bool {
    !value.version.is_multiple_of(8)
}

#[derive(Clone, Copy, Debug, Default)]
struct Plan {
    seed: u64,
    keys: u64,
    steps: u64,
    max_memory: Option<u64>,
    max_entries: Option<u64>,
    switches_policy: bool,
    refreshes: bool,
    pins: bool,
}

/// A cache beside the live rows that it must hold. The model does not predict victims: it learns
/// which rows went, and checks that the cache was entitled to evict them and counted them.
struct Run<S> {
    plan: Plan,
    cache: Cache<u64, Value, S>,
    clock: Clock,
    rng: StdRng,
    rows: BTreeMap<u64, Row>,
    step: u64,
    hits: u64,
    misses: u64,
    evicted: u64,
    rejected: u64,
    refreshes: u64,
    refresh_failures: u64,
}

impl<S> Drop for Run<S> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("failed at step {} of {:?}", self.step, self.plan);
        }
    }
}

impl<S: BuildHasher + Send + Sync + 'static> Run<S> {
    fn check(plan: Plan, cache: Cache<u64, Value, S>, clock: Clock) {
        let empty = cache.stats().used_memory;
        let mut run = Self {
            plan,
            cache,
            clock,
            rng: StdRng::seed_from_u64(plan.seed),
            rows: BTreeMap::new(),
            step: 0,
            hits: 0,
            misses: 0,
            evicted: 0,
            rejected: 0,
            refreshes: 0,
            refresh_failures: 0,
        };
        while run.step < plan.steps {
            run.random_call();
            run.step += 1;
        }
        run.settle_and_compare();
        let limited = plan.max_memory.or(plan.max_entries).is_some();
        assert_eq!(run.evicted + run.rejected > 0, limited, "the limit was at work");
        assert_eq!(run.refresh_failures > 0, plan.refreshes);

        for key in run.rows.keys() {
            assert!(run.cache.remove(key));
        }
        run.cache.settle();
        assert_eq!(run.cache.stats().used_memory, empty);
    }

    fn random_call(&mut self) {
        let key = self.rng.random_range(0..self.plan.keys);
        // Growing and shrinking phases take turns, so that tables split and merge.
        let growing = (self.step * 6 / self.plan.steps).is_multiple_of(2);
        match self.rng.random_range(0..1000) {
            0..400 if growing => self.write(key),
            0..400 => self.remove(key),
            400..480 => self.write(key),
            480..520 => self.remove(key),
            520..620 => self.change_ttl(key),
            620..660 if growing || self.rows.contains_key(&key) => self.load(key),
            620..990 => self.read(key),
            _ if self.rng.random_ratio(500, self.plan.keys.max(500) as u32) => {
                self.whole_cache_call(growing);
            }
            _ => {}
        }
        self.compare_key(key);
    }

    fn random_ttl(&mut self) -> Duration {
        let longest = *[3, 50, 5_000, 5_000_000].choose(&mut self.rng).unwrap();
        Duration::from_millis(self.rng.random_range(0..longest))
    }

    fn random_instant(&mut self) -> SystemTime {
        self.clock.now() + self.random_ttl() - MILLISECOND
    }

    fn random_value(&mut self) -> Value {
        let largest = if self.rng.random_ratio(1, 200) { 100_000 } else { 4_000 };
        Value { version: self.step, bytes: self.rng.random_range(0..largest) }
    }

    fn write(&mut self, key: u64) {
        let value = self.random_value();
        let now = self.clock.now();
        let old = self.rows.get(&key).copied();
        let (ttl, instant) = (self.random_ttl(), self.random_instant());
        let plain = InsertOptions::default();

        let lifetime = self.rng.random_range(0..6);
        let (options, deadline) = match lifetime {
            0 => (plain, None),
            1 | 2 => (plain.ttl(ttl), Some(now + ttl)),
            3 => (plain.expires_at(instant), Some(instant)),
            4 => (plain.keep_ttl(), old.and_then(|row| row.deadline)),
            _ => (plain.no_ttl(), None),
        };
        let own_idle_time = self.rng.random_ratio(1, 8).then(|| self.random_ttl());
        let options = own_idle_time.map_or(options, |idle| options.time_to_idle(idle));
        let row = Row::new(
            value,
            deadline,
            own_idle_time.or(old.filter(|_| lifetime == 4).and_then(|row| row.idle_time)),
            now,
        );
        let condition = self.rng.random_range(0..6);
        let (options, allowed) = match condition {
            0 => (options.if_absent(), old.is_none()),
            1 => (options.if_present(), old.is_some()),
            _ => (options, true),
        };
        let expected = match old {
            _ if !allowed => Written::Skipped,
            _ if !row.is_live(now) => Written::Expired,
            Some(_) => Written::Replaced,
            None => Written::Inserted,
        };

        let result = match (lifetime, condition) {
            _ if self.rng.random_ratio(1, 5) => {
                let call = self.cache.compute_async(key, |seen| async move { (Op::Put(value, options), seen) });
                pollster::block_on(call).map(|seen| assert_eq!(seen, old.map(|row| row.value)))
            }
            (0, 3..) if own_idle_time.is_none() => self.cache.insert(key, value),
            (1, 3..) if own_idle_time.is_none() => self.cache.insert_with_ttl(key, value, ttl),
            _ => (self.cache.insert_with_options(key, value, options)).map(|written| assert_eq!(written, expected)),
        };
        match (result, expected) {
            (Ok(()), Written::Skipped) => self.note_use(key),
            (Ok(()), Written::Expired) => _ = self.rows.remove(&key),
            (Ok(()), _) => _ = self.rows.insert(key, row),
            (Err(rejected), _) => {
                assert!(matches!(expected, Written::Inserted | Written::Replaced));
                self.learn_refusal(key, value, rejected.reason());
                if old.is_some_and(|row| self.may_evict(&row)) {
                    self.rows.remove(&key);
                }
            }
        }
        self.compare_key(key);
        self.learn_victims();
    }

    /// By a loading call, or by the job that `get_with_refresh` gives.
    fn load(&mut self, key: u64) {
        let (value, fails, now) = (self.random_value(), self.rng.random_ratio(1, 3), self.clock.now());
        let old = self.rows.get(&key).copied();
        let is_refresh = self.plan.refreshes && old.is_some_and(|row| row.refresh_at <= now);
        let (mut has_run, outcome) = (false, if fails { Err(()) } else { Ok(value) });
        let loader = || {
            has_run = true;
            outcome
        };
        let mut refusal = None;
        if let Some(row) = old.filter(|row| value.bytes <= row.value.bytes && self.rng.random()) {
            let (seen, job) = self.cache.get_with_refresh(&key).unwrap();
            assert_eq!((seen, job.map(|job| job.run(loader))), (row.value, is_refresh.then_some(outcome.map(drop))));
        } else {
            let loaded = self.cache.load(&key, loader).inspect(|loaded| refusal = loaded.rejected());
            let expected = old.filter(|_| fails || !is_refresh).map_or(outcome, |row| Ok(row.value));
            assert_eq!(loaded.map(|loaded| loaded.into_value()), expected);
        }
        assert_eq!(has_run, is_refresh || old.is_none());
        self.count_read(key);
        self.refreshes += u64::from(is_refresh);
        refusal.inspect(|rejected| self.learn_refusal(key, value, rejected.reason()));
        if has_run && !fails && refusal.is_none() {
            self.rows
                .insert(key, Row::new(value, old.and_then(|row| row.deadline), old.and_then(|row| row.idle_time), now));
        } else if let Some(row) = self.rows.get_mut(&key).filter(|_| is_refresh) {
            row.refresh_at = now + FIRST_BACK_OFF * (1 << row.failed_refreshes.min(6));
            row.failed_refreshes += 1;
            self.refresh_failures += 1;
        }
        self.learn_victims();
    }

    fn may_evict(&self, row: &Row) -> bool {
        let policy = self.cache.policy();
        let is_covered = ALLKEYS.contains(&policy) || (VOLATILE.contains(&policy) && row.is_volatile());
        is_covered && !(self.plan.pins && is_pinned(&row.value))
    }

    fn learn_refusal(&mut self, key: u64, value: Value, reason: RejectReason) {
        let policy = self.cache.policy();
        match reason {
            RejectReason::NoEviction => assert_eq!(policy, Policy::NoEviction),
            RejectReason::NoVolatileKeys => assert!(VOLATILE.contains(&policy)),
            RejectReason::Pinned => {
                let evictable = self.rows.iter().filter(|&(&other, row)| other != key && self.may_evict(row));
                let bytes: u64 = evictable.map(|(_, row)| row.value.bytes + 32).sum();
                // A write may have to pay for a step of the table's growth too.
                let needed = self.plan.max_memory.map_or(1, |_| value.bytes + 16 * KIB);
                assert!(self.plan.pins && bytes < needed, "{bytes} bytes could have been evicted");
            }
            other => panic!("{policy} refused a value that fits: {other:?}"),
        }
        assert_eq!(self.cache.stats().evicted, self.evicted, "a refusal evicted");
        self.rejected += 1;
    }

    fn learn_victims(&mut self) {
        let stats = self.cache.stats();
        assert!(stats.used_memory <= self.plan.max_memory.unwrap_or(u64::MAX));
        assert!(stats.entries <= self.plan.max_entries.unwrap_or(u64::MAX));
        if stats.evicted == self.evicted {
            return;
        }
        let keys = self.rows.keys().copied();
        let victims: Vec<u64> = keys.filter(|key| !self.cache.contains_key(key)).collect();
        assert_eq!(victims.len() as u64, stats.evicted - self.evicted);
        for victim in victims {
            let row = self.rows.remove(&victim).unwrap();
            assert!(self.may_evict(&row), "{} evicted {victim}", self.cache.policy());
        }
        self.evicted = stats.evicted;
    }

    fn remove(&mut self, key: u64) {
        let old = self.rows.remove(&key).map(|row| row.value);
        if self.rng.random() {
            assert_eq!(self.cache.remove(&key), old.is_some());
        } else {
            assert_eq!(self.cache.take(&key), old);
        }
    }

    fn change_ttl(&mut self, key: u64) {
        let now = self.clock.now();
        let old = self.rows.remove(&key);
        let mut used_at = now;
        let deadline = match self.rng.random_range(0..3) {
            0 => {
                let ttl = self.random_ttl();
                assert_eq!(self.cache.expire(&key, ttl), old.is_some());
                Some(now + ttl)
            }
            1 => {
                let instant = self.random_instant();
                assert_eq!(self.cache.expire_at(&key, instant), old.is_some());
                Some(instant)
            }
            _ => {
                let had_ttl = old.is_some_and(|row| row.deadline.is_some());
                assert_eq!(self.cache.persist(&key), had_ttl);
                used_at = old.filter(|_| !had_ttl).map_or(now, |row| row.used_at);
                None
            }
        };
        if let Some(row) = old
            && deadline.is_none_or(|deadline| deadline > now)
        {
            self.rows.insert(key, Row { deadline, used_at, ..row });
        }
    }

    fn ttl_of(&self, row: &Row) -> Ttl {
        row.deadline.map_or(Ttl::Never, |deadline| Ttl::In(deadline.duration_since(self.clock.now()).unwrap()))
    }

    fn read(&mut self, key: u64) {
        let row = self.rows.get(&key);
        let value = row.map(|row| row.value);
        match self.rng.random_range(0..3) {
            0 => assert_eq!(self.cache.get(&key), value),
            1 => assert_eq!(self.cache.read(&key, |value| *value), value),
            _ => {
                let expected = row.map(|row| (row.value, self.ttl_of(row)));
                assert_eq!(self.cache.get_with_ttl(&key), expected);
            }
        }
        self.count_read(key);
    }

    fn count_read(&mut self, key: u64) {
        *(if self.rows.contains_key(&key) { &mut self.hits } else { &mut self.misses }) += 1;
        self.note_use(key);
    }

    fn note_use(&mut self, key: u64) {
        self.rows.entry(key).and_modify(|row| row.used_at = self.clock.now());
    }

    fn whole_cache_call(&mut self, growing: bool) {
        match self.rng.random_range(0..100) {
            0..50 => {
                self.clock.advance(MILLISECOND * self.rng.random_range(1..40));
                let now = self.clock.now();
                self.rows.retain(|_, row| row.is_live(now));
            }
            50..65 => self.compare_listings(),
            65..80 => self.settle_and_compare(),
            80..90 if self.plan.switches_policy => {
                let policy = all_policies().choose(&mut self.rng).unwrap();
                self.cache.set_policy(policy);
            }
            90..97 if !growing => self.retain(),
            97.. if !growing => {
                self.cache.clear();
                self.rows.clear();
                assert!(self.cache.is_empty());
            }
            _ => {}
        }
    }

    fn retain(&mut self) {
        let divisor = self.rng.random_range(2..6);
        let keep = move |value: &Value| !value.version.is_multiple_of(divisor);
        if self.rng.random() {
            self.cache.remove_where(move |_, value| !keep(value));
        } else {
            self.cache.retain(|key, value| {
                assert_eq!(self.rows.get(key).map(|row| &row.value), Some(value));
                keep(value)
            });
        }
        self.rows.retain(|_, row| keep(&row.value));
    }

    /// Uses only calls that do not count as an access.
    fn compare_key(&self, key: u64) {
        let row = self.rows.get(&key);
        let value = row.map(|row| row.value);
        assert_eq!(self.cache.peek(&key), value);
        assert_eq!(self.cache.peek_with(&key, |value| *value), value);
        assert_eq!(self.cache.contains_key(&key), row.is_some());
        assert_eq!(self.cache.ttl(&key), row.map(|row| self.ttl_of(row)));
        let info = self.cache.inspect(&key);
        assert_eq!(info.map(|info| info.expires_at), row.map(|row| row.deadline));
    }

    fn compare_listings(&mut self) {
        let listed: BTreeMap<_, _> = self.cache.iter().collect();
        let expected = self.rows.iter().map(|(key, row)| (*key, row.value));
        assert!(listed.into_iter().eq(expected), "iter differs from the model");

        let (mut cursor, mut scanned) = (0, BTreeSet::new());
        loop {
            let (next, keys) = self.cache.scan(cursor, self.rng.random_range(1..100));
            scanned.extend(keys);
            cursor = next;
            if cursor == 0 {
                break;
            }
        }
        assert!(scanned.iter().eq(self.rows.keys()), "scan differs from the model");

        match self.cache.random_key() {
            Some(key) => assert!(self.rows.contains_key(&key)),
            None => assert!(self.rows.is_empty()),
        }
    }

    fn settle_and_compare(&mut self) {
        self.cache.settle();
        self.learn_victims();
        self.compare_listings();

        let stats = self.cache.stats();
        let volatile = self.rows.values().filter(|row| row.is_volatile());
        assert_eq!(self.cache.len(), self.rows.len());
        assert_eq!(stats.entries, self.rows.len() as u64);
        assert_eq!(stats.entries_with_ttl, volatile.count() as u64);
        assert_eq!((stats.hits, stats.misses), (self.hits, self.misses));
        assert_eq!(stats.rejected, self.rejected);
        assert_eq!((stats.refreshes, stats.refresh_failures), (self.refreshes, self.refresh_failures));
        assert_eq!(stats.lazyfree_pending_bytes, 0);
        assert!(stats.used_memory >= self.rows.values().map(|row| row.value.bytes).sum());
    }
}

fn builder_for(plan: Plan, clock: &Clock) -> plimsoll::CacheBuilder<u64, Value> {
    let mut builder = seeded(clock).seed(plan.seed);
    if let Some(bytes) = plan.max_memory {
        builder = builder.max_memory(bytes);
    }
    if let Some(entries) = plan.max_entries {
        builder = builder.max_entries(entries);
    }
    if plan.refreshes {
        builder = builder.refresh_after(REFRESH_AFTER);
    }
    if plan.pins {
        builder = builder.pinned_if(|_, value| is_pinned(value));
    }
    builder
}

fn check(plan: Plan, policy: Policy, shards: usize) {
    let clock = Clock::manual();
    let builder = builder_for(plan, &clock).policy(policy).shards(shards);
    Run::check(plan, builder.build().unwrap(), clock);
}

fn check_every_policy(plan: Plan) {
    let cases = all_policies().flat_map(|policy| [1, 4, 64].map(|shards| (policy, shards)));
    for (seed, (policy, shards)) in (0..).zip(cases) {
        check(Plan { seed, ..plan }, policy, shards);
    }
}

fn plan(keys: u64, steps: u64) -> Plan {
    Plan { keys, steps, ..Plan::default() }
}

#[test]
fn a_few_keys_without_a_limit() {
    check_every_policy(plan(12, 5_000));
}

#[test]
fn tables_that_grow_and_shrink() {
    for (seed, shards) in (0..).zip([1, 2, 256]) {
        check(Plan { seed, ..plan(20_000, 300_000) }, Policy::AllKeysLru, shards);
    }
}

#[test]
fn under_a_memory_limit() {
    check_every_policy(Plan { max_memory: Some(MIB), ..plan(1_500, 15_000) });
}

#[test]
fn under_an_entry_limit() {
    check_every_policy(Plan { max_entries: Some(60), ..plan(200, 10_000) });
}

#[test]
fn under_both_limits_while_the_policy_changes() {
    check_every_policy(Plan {
        max_memory: Some(MIB),
        max_entries: Some(420),
        switches_policy: true,
        ..plan(1_000, 15_000)
    });
}

#[test]
fn with_refreshes_and_most_entries_pinned() {
    let services = Plan { refreshes: true, pins: true, ..Plan::default() };
    check_every_policy(Plan { max_entries: Some(60), keys: 200, steps: 10_000, ..services });
    check_every_policy(Plan { max_memory: Some(MIB), switches_policy: true, keys: 1_500, steps: 12_000, ..services });
}

#[test]
fn when_every_key_has_the_same_hash() {
    for (seed, hash) in (0..).zip([0, u64::MAX, 0x1234_5678_9abc_def0]) {
        let unlimited = Plan { seed, ..plan(2_500, 25_000) };
        let limited = Plan { seed, max_entries: Some(100), switches_policy: true, ..plan(400, 15_000) };
        for plan in [unlimited, limited] {
            let clock = Clock::manual();
            let builder = builder_for(plan, &clock).hasher(ConstantHash(hash));
            Run::check(plan, builder.build().unwrap(), clock);
        }
    }
}
