//! Listeners and destructors that own a resource.

use crate::support::*;
use plimsoll::{Cache, CacheBuilder, Clock, Op, RemovalCause, WeakCache};
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::time::Duration;

/// Its listener stops until the sender is dropped.
fn with_held_listener(builder: CacheBuilder<u64, u64>) -> (Numbers, mpsc::Sender<()>) {
    let (go, told) = mpsc::channel();
    let told = Mutex::new(told);
    (builder.load_after_removal().on_removal(move |_, _, _| _ = told.lock().unwrap().recv()).build().unwrap(), go)
}

#[test]
fn each_entry_has_its_file_after_every_kind_of_removal() {
    let removals: [fn(&Numbers, &Clock, u64); 5] = [
        |cache, _, key| _ = cache.remove(&key),
        |cache, _, _| cache.clear(),
        |cache, _, key| cache.retain(|&other, _| other != key),
        |_, clock, _| clock.advance(SECOND),
        |cache, _, _| (1000..1200).for_each(|key| cache.insert(key, 0).unwrap()),
    ];
    for (number, remove) in removals.into_iter().enumerate() {
        let (clock, files) = (Clock::manual(), Arc::new(Mutex::new(BTreeSet::new())));
        let deleted = files.clone();
        let cache: Numbers = (builder(&clock).max_entries(100).policy(plimsoll::Policy::AllKeysLru))
            .time_to_live(SECOND)
            .on_removal(move |key, _, _| _ = deleted.lock().unwrap().remove(key))
            .load_after_removal()
            .build()
            .unwrap();
        let create = |key| files.lock().unwrap().insert(key).into();
        for key in 0..100 {
            cache.get_or_insert_with(&key, || create(key));
            remove(&cache, &clock, key);
            let was_gone = match key % 3 {
                0 => cache.get_or_insert_with(&key, || create(key)),
                1 => pollster::block_on(cache.get_or_insert_with_async(&key, || async { create(key) })),
                _ => pollster::block_on(cache.compute_async(key, |_| async { (put(1).0, create(key)) })).unwrap(),
            };
            assert_eq!(was_gone, 1, "removal {number} of key {key}");
        }
        cache.settle();
        let keys: BTreeSet<_> = cache.iter().map(|(key, _)| key).filter(|&key| key < 100).collect();
        assert_eq!(*files.lock().unwrap(), keys, "removal {number}");
        assert!(number != 0 || keys.len() == 100);
    }
}

#[test]
fn only_the_removed_key_waits_and_a_task_awaits() {
    without_hanging(|| {
        let (cache, go) = with_held_listener(builder(&Clock::manual()).shards(1));
        cache.insert(1, 10).unwrap();
        cache.remove(&1);
        let mut load = waiter(&cache, 1, 20);
        assert_eq!(cache.get_or_insert_with(&2, || 30), 30);
        assert!(load.poll().is_pending() && cache.stats().loads == 1);
        drop(go);
        wait_until("the load ends", || load.was_woken() && load.poll().is_ready());
        assert_eq!(cache.get(&1), Some(20));
    });
}

#[test]
fn a_refresh_whose_entry_goes_meanwhile_is_neither_stored_nor_shared() {
    for loads_meanwhile in [false, true] {
        let clock = Clock::manual();
        let (cache, _) = with_held_listener(builder(&clock).refresh_after(SECOND).time_to_live(2 * SECOND));
        cache.insert(1, 10).unwrap();
        clock.advance(SECOND);
        let refresh = HeldLoad::start(&cache, 1);
        clock.advance(SECOND);
        cache.settle();
        let loaded = loads_meanwhile.then(|| at_once(cache.get_or_insert_with_async(&1, || async { 30 })));
        assert_eq!((refresh.release(Ok(20)), cache.get(&1)), (Ok(20), loaded));
    }
}

#[test]
fn the_listener_may_load_the_key_that_another_caller_waits_to_load() {
    without_hanging(|| {
        let handle: Arc<OnceLock<WeakCache<u64, u64>>> = Arc::default();
        let own = handle.clone();
        let reload =
            move |key: &u64, _: &u64, _| _ = own.get().unwrap().upgrade().unwrap().get_or_insert_with(key, || 20);
        let cache: Numbers = builder(&Clock::manual()).on_removal(reload).load_after_removal().build().unwrap();
        handle.set(cache.downgrade()).unwrap();
        cache.insert(1, 10).unwrap();
        cache.remove(&1);
        assert_eq!(cache.get_or_insert_with(&1, || 30), 20);
    });
}

#[test]
fn the_listener_may_wait_for_a_loader_that_loads_the_removed_key() {
    without_hanging(|| {
        let handle: Arc<OnceLock<WeakCache<u64, u64>>> = Arc::default();
        let own = handle.clone();
        let join = move |_: &u64, _: &u64, _| _ = own.get().unwrap().upgrade().unwrap().get_or_insert_with(&2, || 0);
        let cache: Numbers = builder(&Clock::manual()).on_removal(join).load_after_removal().build().unwrap();
        handle.set(cache.downgrade()).unwrap();
        cache.insert(1, 10).unwrap();
        let loader = || {
            cache.remove(&1);
            cache.get_or_insert_with(&1, || 20)
        };
        assert_eq!(cache.get_or_insert_with(&2, loader), 20);
    });
}

#[test]
fn the_order_needs_a_listener() {
    let error = Numbers::builder().load_after_removal().build().unwrap_err().to_string();
    assert!(error.contains("load_after_removal") && error.contains("on_removal"), "{error}");
}

#[test]
fn listeners_hooks_and_destructors_can_spawn_on_any_thread() {
    struct Spawns(mpsc::Sender<&'static str>);
    fn spawn(heard: &mpsc::Sender<&'static str>, who: &'static str) {
        let heard = heard.clone();
        tokio::spawn(async move { heard.send(who) });
    }
    impl Drop for Spawns {
        fn drop(&mut self) {
            spawn(&self.0, "drop");
        }
    }
    // With no listener, this thread drops the value.
    for has_listener in [true, false] {
        let (runtime, (sender, heard)) = (tokio::runtime::Runtime::new().unwrap(), mpsc::channel());
        let (handle, to_hook) = (runtime.handle().clone(), sender.clone());
        let mut builder = Cache::builder_with_weigher(|_: &u64, _: &Spawns| 0)
            .on_change(move |_| spawn(&to_hook, "hook"))
            .callback_context(move |work| {
                let _entered = handle.enter();
                work();
            });
        if has_listener {
            builder = builder.on_removal(|_, value, _: RemovalCause| spawn(&value.0, "listener"));
        }
        let cache = builder.build().unwrap();
        (1..=2).for_each(|key| cache.insert(key, Spawns(sender.clone())).unwrap());
        cache.compute(1, |_| (Op::Remove, ())).unwrap();
        cache.settle();
        drop(cache);
        let expected = &["drop", "drop", "hook", "hook", "hook", "listener"][..5 + usize::from(has_listener)];
        let mut all: Vec<_> = expected.iter().map(|_| heard.recv_timeout(Duration::from_secs(20)).unwrap()).collect();
        all.sort_unstable();
        assert_eq!(all, expected);
    }
}

#[test]
fn the_listener_hears_once_whatever_the_context_does() {
    let contexts: [fn(&mut dyn FnMut()); 3] = [|_| (), |work| (0..2).for_each(|_| work()), |_| blow_up()];
    for context in contexts {
        let (journal, builder) = (Journal::new(), builder::<u64, u64>(&Clock::manual()).callback_context(context));
        let heard = journal.clone();
        let cache = builder.on_removal(move |&key, _, _| heard.push(key)).build().unwrap();
        cache.insert(1, 10).unwrap();
        cache.remove(&1);
        cache.settle();
        assert_eq!((journal.take(), cache.stats().lazyfree_pending_bytes), (vec![1], 0));
    }
}
